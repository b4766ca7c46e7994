"""The readable model as an estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Ints
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.families import Family, NegativeBinomial
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.design.terms import Design
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.rating import Rating
from fitwell.fitted.tabulation import rating_tables
from fitwell.learn.estimator import Estimator
from fitwell.learn.likelihood import fit_design
from fitwell.learn.readable.consensus import consensus
from fitwell.learn.readable.effort import EFFORTS, Effort
from fitwell.learn.readable.equations import Equation, frozen, polished
from fitwell.learn.readable.path import Path, Search
from fitwell.learn.readable.prices import PROHIBITIVE
from fitwell.learn.readable.rules import Rules
from fitwell.learn.readable.sizing import SizeCurve, size_curve
from fitwell.learn.readable.space import Space
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits
from fitwell.table.source import OFFSET, Local, Y
from fitwell.table.values import numbers

MOST_PARAMETERS = 1000
_MOST_CELLS = 30_000_000  # rows × variables that the search holds in memory
_CAUTIOUS_PRICE = 4.0  # where the rows are too few to split


@dataclass(eq=False, repr=False)
class Readable(Estimator):
    """A small GLM whose bands, curves, level groups and interactions are found from the data.

    η is a sum of products of up to `order` steps, ramps and level groups. Each must earn a price, which is chosen by
    cross-validation, and is shrunk by how narrowly it earns it. The model scores every row.

    `monotone` maps columns to "increasing" or "decreasing", `bands` to break points, and `groups` to lists of levels.
    `force` and `forbid` list terms such as "age" and "age:region". `bands_only` rules out curves.

        Readable("claims ~ .", family="poisson", exposure="years", monotone={"bonus": "increasing"}).fit(data)
    """

    _: KW_ONLY
    monotone: Mapping[str, str | int] | None = None
    bands: Mapping[str, Sequence[Any]] | None = None
    groups: Mapping[str, Sequence[Sequence[Any]] | Mapping[str, Sequence[Any]]] | None = None
    force: Sequence[str | Sequence[str]] | None = None
    forbid: Sequence[str | Sequence[str]] | None = None
    bands_only: bool = False
    order: int = 3
    max_parameters: int = 250
    effort: str = "normal"
    seed: int = 0

    def _keeps_missing(self) -> bool:
        return True

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        rules, effort = self.rules(training), EFFORTS[self.effort]
        sample = training.sample(min(effort.rows, _MOST_CELLS // max(len(training.formula.columns), 1)), self.seed)
        frame = sample.frame()
        space = Space.of(sample, frame, rules, self.order)
        family, null = _null(sample)
        search = Search(space, family, null, effort, self._cap(space, len(null)), self.seed)
        rows, splits = space.encode(frame), _splits(sample, frame, effort, self.seed)

        self.curve_: SizeCurve | None = None
        prices, others = [PROHIBITIVE, _CAUTIOUS_PRICE], list[list[Equation]]()
        if splits:
            self.curve_, others = size_curve(search, rows, splits, Outcomes(training.task, frame).cluster)
            prices = self.curve_.prices[: self.curve_.chosen + 1].tolist()
        path = Path(search, rows)
        for price in prices:
            path.lower(price, settle=price == prices[-1])
        equations = consensus(path, others, prices[-1]) if others and prices[-1] < PROHIBITIVE else path.equations

        used = {piece.axis for equation in equations for feature in equation.features for piece in feature}
        blocks = Local([rows]) if sample is training else training.rows.map(partial(space.encode, only=used))
        linear = frozen(space, polished(space, family, blocks, equations))
        if isinstance(family, NegativeBinomial):
            family = _null(_offset_by(sample, linear))[0]
            linear = frozen(space, polished(space, family, blocks, equations))
        model = replace(training.model(linear), task=replace(training.task, family=family))
        return model, [*space.unseen_levels(sample.survey), *_doubts(space, equations, training, sample)]

    def rules(self, training: Training) -> Rules:
        """The options, checked against the variables of some rows."""
        require_choice("effort", self.effort, EFFORTS)
        for name, most in (("order", 3), ("max_parameters", MOST_PARAMETERS)):
            if not isinstance(value := getattr(self, name), int | np.integer) or not 1 <= value <= most:
                raise FitwellError(f"`{name}` must be a whole number from 1 to {most:,}, not {value!r}.")
        if not isinstance(self.bands_only, bool | np.bool_):
            raise FitwellError(f"`bands_only` must be true or false, not {self.bands_only!r}.")
        if not training.formula.intercept:
            raise FitwellError("The readable model needs an intercept for its base value. Remove `- 1` or `0 +`.")
        terms = [frozenset(atom.label for atom in term) for term in training.formula.terms]
        names = [atom.label for term in training.formula.terms for atom in term]
        if self.monotone and training.task.is_multiclass:
            raise FitwellError("`monotone` has no meaning for more than two classes. Leave it out, or model one class.")
        rules = Rules.of(self, dict.fromkeys(names), [term for term in terms if len(term) > 1])
        slope = int(np.sign(training.task.family.slope(np.ones(1))[0]))  # under an inverse link, μ falls as η rises
        return replace(rules, directions={name: slope * sign for name, sign in rules.directions.items()})

    def _cap(self, space: Space, equations: int) -> int:
        given = {(feature[0].axis,) for feature in space.required if feature}
        forced = {*space.forced, *((axis,) for term in space.forced for axis in term)} - given
        if self.max_parameters < (least := equations * (len(space.required) + len(forced))):
            raise FitwellError(
                f"The base value and the given bands, groups and forced terms take {counted(least, 'parameter')}, and "
                f"`max_parameters` is {self.max_parameters}. Raise it, or ask for less."
            )
        return int(self.max_parameters)

    @property
    def linear(self) -> Linear:
        assert isinstance(self.model.predictor, Linear)
        return self.model.predictor

    @property
    def parameters(self) -> int:
        """The number of fitted numbers, the base value among them."""
        return self.linear.parameters

    def tables(self, X: Any, y: Any = None, refits: int = 5) -> Rating:
        """Rating tables, given the rows that it was fitted to. For intervals that allow for the selection, the whole
        search is repeated without each of `refits` folds; 0 skips that.
        """
        model, training = self.model, self.training(X, y)
        if not refits:
            return rating_tables(model, training.rows)
        # The jackknife leaves out each part in turn, which folds that follow time would not do.
        folds = replace(training, task=replace(training.task, time=None)).folds(refits, self.seed)
        return rating_tables(model, training.rows, FoldFits.of(self, training, folds).models)

    def sizes(self) -> pl.DataFrame:
        """What a smaller model costs. For each price tried: the folds' mean `parameters`, their `loss` and `skill` on
        rows that they did not see, and the `cost` against the `chosen` size with its paired standard error `se`.
        """
        if self.model and self.curve_ is None:  # asking for the model refuses an estimator that was not fitted
            raise FitwellError("There were too few rows, groups or times to cross-validate, so there is no curve.")
        assert self.curve_ is not None
        return self.curve_.table()


def _null(training: Training) -> tuple[Family, list[Equation]]:
    """The model with one mean, and the family with any parameter of its own fitted."""
    task = training.task
    if task.is_multiclass:
        counts = np.bincount(Outcomes(task, training.frame()).y.astype(int), minlength=len(task.classes)) + 0.5
        family, levels, penalty = task.family, np.log(counts / counts.sum()), 1e-3
    else:
        fitted = fit_design(training, Design())
        family, levels, penalty = fitted.fit.family, fitted.linear.coefficients, 0.0
    return family, [Equation(((),), np.array([level]), np.array([penalty])) for level in levels]


def _offset_by(training: Training, linear: Linear) -> Training:
    def shifted(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(pl.Series(OFFSET, numbers(frame[OFFSET]) + linear.eta(frame)))

    return training.with_rows(training.rows.map(shifted))


def _splits(training: Training, frame: pl.DataFrame, effort: Effort, seed: int) -> list[tuple[Ints, Ints]]:
    """The rows that train and test each inner fold. On a large table a fold or two test enough rows, but rows count for
    less where most have the same outcome, as with rare events.
    """
    try:
        folds = training.folds(effort.folds, seed)
    except FitwellError:  # too few rows, groups or times
        return []
    labels, commonest = folds.of(frame), np.unique(numbers(frame[Y]), return_counts=True)[1].max()
    worth = min(1.0, 2 * (1 - commonest / len(frame)))
    splits: list[tuple[Ints, Ints]] = []
    for fold in reversed(range(folds.count)):  # in time, the latest folds have the most to learn from
        train, test = np.flatnonzero(folds.trains(fold, labels)), np.flatnonzero(labels == fold)
        if len(train) and len(test) and worth * sum(len(rows) for _, rows in splits) < effort.tested:
            splits.append((train, test))
    return splits


def _doubts(space: Space, equations: list[Equation], training: Training, sample: Training) -> list[Finding]:
    findings = []
    present = [{space.sources[piece.axis] for piece in f} for equation in equations for f in equation.features]
    if absent := [term for term in space.rules.forced if term not in present]:
        message = (
            f"{listed(':'.join(sorted(term)) for term in absent)} was forced, but has no effect that the rows and the "
            "other rules allow: it is constant, repeats other terms, or runs against `monotone`."
        )
        findings.append(Finding("forced-term-absent", "warning", message, "Check the term and the rules on it."))
    if sample is not training:
        message = (
            f"The readable model's terms were chosen on a sample of {sample.count:,} rows, and their coefficients "
            f"fitted on all {training.count:,}."
        )
        findings.append(Finding("readable-sampled", "info", message, "A higher `effort` searches more rows."))
    return findings
