"""The readable model as an estimator."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.finding import Finding
from fitwell.core.threads import serial_blas
from fitwell.core.words import counted, listed
from fitwell.design.nodes import columns_of
from fitwell.design.preparation import MISSING
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.plan import Plan
from fitwell.fitted.rating import Rating
from fitwell.fitted.tabulation import rating_tables
from fitwell.fitted.tariff import Tariff, free_parameters
from fitwell.learn.estimator import Estimator
from fitwell.learn.readable.backfit import Backfit
from fitwell.learn.readable.fitting import fitted_model, one_mean
from fitwell.learn.readable.line_penalty import SizeLimits
from fitwell.learn.readable.rules import MAX_ORDER, Rules
from fitwell.learn.readable.search import EFFORTS, PlanSearch
from fitwell.learn.readable.sizes import size_curve
from fitwell.learn.readable.variables import axes_of
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits

# Beyond these a model is no longer readable, and one Newton step takes seconds.
_UPPER_LIMITS = {"max_tables": 200, "max_lines": 3000, "max_parameters": 3000}
_NO_EFFECT = 1e-6  # of its standard error, which is what the solver leaves of an effect that a constraint rules out
_MAX_VALUES = 30_000_000  # rows × variables that the search holds in memory


@dataclass(eq=False, repr=False)
class Readable(Estimator):
    """A few rating tables, whose curves, bands, groups of levels, zones and interactions are found from the data.

    Each table, and each of its lines, must add enough to the fit. The model scores every row.

    Parameters
    ----------
    monotone : dict, optional
        For some numbers, "increasing" or "decreasing". It holds in every row, interactions included. It is refused
        for more than two unordered classes, which all share each table's lines.
    bands : dict, optional
        For some numbers or dates, their break points, as in `{"age": [25, 60]}`. A band includes its lower end. Bands
        that would break `monotone` get one value.
    groups : dict, optional
        For some categories, lists of the levels that share a line. All other levels make one more group.
    force, forbid : list, optional
        Terms such as "age" and "age:region", which must be in the model, or may not be even in an interaction. An
        interaction in the formula is forced too.
    bands_only : bool, default=False
        Whether to rule out curves, as for a rating engine that takes only bands.
    location : list of str, optional
        The columns of a longitude, a latitude and any postcode. By default they are found by their ranges and by
        names such as `long` and `pickup_latitude`. An empty list finds none.
    control : list of str, optional
        Columns, such as the year, that are fitted but get no table. The base value is for the rows' own mix of them.
    order : int, optional
        The most variables in one table, from 1 to 3. By default 2, or 3 if such a term is forced.
    max_tables : int, default=40
        At most 200.
    max_lines : int, default=600
        Of all the tables together, and at most 3,000. Each cell of an interaction counts as a line.
    max_parameters : int, default=3000
        Of all the classes together, and at most 3,000.
    effort : {"quick", "normal", "thorough"}, default="normal"
        The search makes 4, 5 or 8 sweeps, of at most 200,000, 400,000 or 1,000,000 rows and 30 million values.
    seed : int, default=0
        Draws the rows that are searched, if there are too many to search them all.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`, but the `thin` and `most_levels` of a preparation are ignored.

    Examples
    --------
    >>> formula = "claims ~ age + bonus + region"
    >>> fw.Readable(formula, family="poisson", exposure="years", monotone={"bonus": "increasing"}).fit(policies)
    """

    _: KW_ONLY
    monotone: Mapping[str, str | int] | None = None
    bands: Mapping[str, Sequence[Any]] | None = None
    groups: Mapping[str, Sequence[Sequence[Any]] | Mapping[str, Sequence[Any]]] | None = None
    force: Sequence[str | Sequence[str]] | None = None
    forbid: Sequence[str | Sequence[str]] | None = None
    bands_only: bool = False
    location: Sequence[str] | None = None
    control: Sequence[str] | None = None
    order: int | None = None
    max_tables: int = 40
    max_lines: int = 600
    max_parameters: int = 3000
    effort: str = "normal"
    seed: int = 0

    _fits_thresholds: ClassVar[bool] = True

    def _keeps_missing(self) -> bool:
        return True

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        rules = self.rules(training)
        effort = EFFORTS[self.effort]
        limits = SizeLimits(self.max_tables, self.max_lines, self.max_parameters)
        training, base = one_mean(training)
        sample = training.sample(min(effort.rows, _MAX_VALUES // max(len(training.formula.columns), 1)), self.seed)
        frame = sample.frame()
        with serial_blas():
            search = PlanSearch(
                Backfit(Outcomes(sample.task, frame), base), axes_of(sample, frame, rules), rules, effort
            )
            plan = search.plan(limits)
            self._require_room(plan, len(search.line_penalty.forced), len(base))
            self.sizes_ = pl.DataFrame() if training.is_only_scored else size_curve(search, limits)
        model = fitted_model(training, plan, base)
        assert isinstance(model.predictor, Tariff)
        return model, list(_findings(model.predictor, rules, training, sample))

    def rules(self, training: Training) -> Rules:
        """The options, checked against the variables of some rows."""
        require_choice("effort", self.effort, EFFORTS)
        for name, most in (_UPPER_LIMITS | ({} if self.order is None else {"order": MAX_ORDER})).items():
            if not isinstance(value := getattr(self, name), int | np.integer) or not 1 <= value <= most:
                raise FitwellError(f"`{name}` must be a whole number from 1 to {most:,}, not {value!r}.")
        if not isinstance(self.bands_only, bool | np.bool_):
            raise FitwellError(f"`bands_only` must be true or false, not {self.bands_only!r}.")
        if not training.formula.intercept:
            raise FitwellError("The readable model needs an intercept for its base value. Remove `- 1` or `0 +`.")
        terms = [frozenset(atom.label for atom in term) for term in training.formula.terms]
        names = [atom.label for term in training.formula.terms for atom in term]
        if self.monotone and training.task.linear_predictors > 1:
            raise FitwellError("`monotone` has no meaning for more than two classes. Leave it out, or model one class.")
        rules = Rules.of(self, dict.fromkeys(names), [term for term in terms if len(term) > 1])
        slope = int(np.sign(training.task.family.slope(np.ones(1))[0]))  # under an inverse link, μ falls as η rises
        return replace(rules, directions={name: slope * sign for name, sign in rules.directions.items()})

    def _require_room(self, plan: Plan, forced: int, classes: int) -> None:
        """Only what was asked for can keep a plan from its limits."""
        shapes = [table.shape for table in plan.tables]
        needs = {"table": forced, "line": int(sum(map(np.prod, shapes))), "parameter": free_parameters(shapes, classes)}
        for unit, least in needs.items():
            if least > (most := getattr(self, f"max_{unit}s")):
                raise FitwellError(
                    f"The base value and the given bands, groups and forced terms take {counted(least, unit)}, and "
                    f"`max_{unit}s` is {most}. Raise it, or ask for less."
                )

    @property
    def tariff(self) -> Tariff:
        """The plan of the tables, and their effects."""
        assert isinstance(self.model.predictor, Tariff)
        return self.model.predictor

    @property
    def linear(self) -> Linear:
        """The same model as a design, with a coefficient for each line."""
        return self.tariff.linear

    @property
    def parameters(self) -> int:
        """The number of fitted numbers, the base value among them."""
        return self.tariff.parameters

    def tables(self, X: Any, y: Any = None, refits: int = 0) -> Rating:
        """The rating tables, with their exposure, observed rates and intervals.

        Parameters
        ----------
        X, y
            The rows that the model was fitted to, as for `fit`.
        refits
            The search is repeated without each of so many folds, to count how often each table is chosen.

        Returns
        -------
        Rating
            With the `base_value`, and each table by its name, as in `tables["age"]`. A point of a curve has the rows
            whose values it `covers`. `exposure` includes the weights, and `observed` is empty for under 5 rows. With
            more than two unordered classes, name one: `tables.table("age", outcome="high")`.

        Examples
        --------
        >>> fw.Readable("premium ~ age + bonus").fit(policies).tables(policies).table("age")
        """
        model = self.model
        training = self.training(X, y)
        models = FoldFits.of(self, training, training.folds(refits, self.seed)).models if refits else []
        return rating_tables(model, training.rows, models)

    def levels(self, name: str) -> pl.DataFrame:
        """Each level of a category, or each area of a place, with its own estimate and credibility, and its line."""
        return self.tariff.plan.table(name).level_frame(self.model.task)

    def sizes(self) -> pl.DataFrame:
        """What a smaller model costs.

        For each size: its `tables`, `lines` and `parameters`, its estimated `loss` and `skill` on new rows, and the
        `cost` against the `chosen` size with its paired `std_error`. The loss is estimated on the training rows, as in
        AIC, so use `cross_validate` for an unbiased score. `plot.size_curve` draws it.
        """
        assert self.model  # which refuses an estimator that was not fitted
        return self.sizes_


def _findings(tariff: Tariff, rules: Rules, training: Training, sample: Training) -> Iterator[Finding]:
    tables = zip(tariff.plan.tables, tariff.effects, tariff.errors, strict=True)
    present = [table for table, effect, error in tables if (np.abs(effect) > _NO_EFFECT * error).any()]
    names = [{dimension.name for dimension in table.dimensions} for table in present]
    placed = {column for table in present if table.is_place for column in columns_of(table.dimensions[0].value)}
    if absent := [term for term in rules.forced if term not in names and not term & placed]:
        message = (
            f"{listed(':'.join(sorted(term)) for term in absent)} was forced, but has no effect that the rows and the "
            "other rules allow: it is constant, repeats other terms, or runs against `monotone`."
        )
        yield Finding("forced-term-absent", "warning", message, "Check the term and the rules on it.")
    column_stats = sample.column_stats
    for name, groups in rules.groups.items():
        seen = column_stats.levels(name) if name in column_stats.schema and column_stats.is_text(name) else groups
        if unseen := [level for level in groups if level != MISSING and level not in seen]:
            message = f"The `groups` of `{name}` list {listed(unseen)}, which no training row has."
            yield Finding("group-level-unseen", "warning", message, "Check the spelling.", (name,))
    if sample is not training:
        message = (
            f"The readable model's lines were chosen on a sample of {sample.count:,} rows, and their effects "
            f"fitted on all {training.count:,}."
        )
        yield Finding("readable-sampled", "info", message, "A higher `effort` searches more rows.")
