"""Stepwise selection of whole terms."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.learn.selection.candidates import Candidates
from fitwell.learn.selection.criteria import require_suitable
from fitwell.learn.selection.search import SelectionStep, StepwisePath, StepwiseRules
from fitwell.learn.selection.selected import SelectedGLM
from fitwell.learn.sizes import LossCurve, ModelSequence
from fitwell.learn.training import Training

DIRECTIONS = ("both", "forward", "backward")  # as in R's `step`
CRITERIA = ("aic", "bic", "cp", "adj_r2", "p_value", "cv")  # the values of `criterion`


@dataclass(eq=False, repr=False)
class Stepwise(SelectedGLM):
    """Stepwise selection: adds or drops the term that most improves the criterion, until none does.

    A main effect stays for as long as its interactions do.

    Parameters
    ----------
    direction
        "forward" and "both" start from the intercept, and "backward" from every term.
    criterion
        "aic", "bic", "p_value", "cv" or, for least squares, "cp" or "adj_r2". By "cv", the AIC orders the steps, and
        cross-validation of the whole search says how many to take.
    p_enter, p_remove
        By "p_value", a term enters below the first and leaves above the second, by F or likelihood ratio.
    screen
        Whether score and Wald statistics may spare the fits of terms that cannot win.
    keep, max_size, folds, rule, seed
        As for `BestSubset`.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.
    cov, cluster, lags, ridge, firth
        As for `GLM`. They apply to the fit of the chosen terms.

    Attributes
    ----------
    selected_
        The labels of the chosen terms.

    Examples
    --------
    >>> fw.Stepwise("claims ~ age * region + power", family="poisson", criterion="bic").fit(policies).steps()
    """

    _: KW_ONLY
    direction: str = "both"
    criterion: str = "aic"
    p_enter: float = 0.05
    p_remove: float = 0.10
    screen: bool = True

    def _select(self, training: Training, candidates: Candidates) -> tuple[frozenset[int], list[Finding]]:
        rules = self._rules(training)
        walk = StepwisePath(training, candidates, rules)
        steps = list(walk)
        chosen = len(steps) - 1
        table = self._table(training, candidates, steps)
        if self.criterion == "cv":

            def build(train: Training) -> ModelSequence:
                own = Candidates.of(train, self.preparation, self.keep)
                taken = zip(steps, StepwisePath(train, own, rules), strict=False)
                return ModelSequence(own.design, np.array([step.coefficients for _, step in taken]))

            family = max(steps, key=lambda step: step.size).family
            curve = LossCurve.of(build, training, family, len(steps), self.folds, self.seed)
            sizes = table["size"].to_numpy()
            too_large = sizes > max(sizes.min(), sizes.max() if self.max_size is None else self.max_size)
            chosen = LossCurve(np.where(too_large, np.inf, curve.loss), curve.se).choose(self.rule, sizes)
            table = table.with_columns(**curve.columns)
        self.steps_ = table.with_columns(chosen=pl.col("step") == chosen)
        capped = walk.capped and chosen == len(steps) - 1
        return steps[chosen].terms, [self._capped(walk.most, training.count)] if capped else []

    def steps(self) -> pl.DataFrame:
        """A row for the first model and for each step: its `action` and `term`, the `size` in coefficients beside the
        intercept, the `deviance`, the criterion under its own name, and whether it is the `chosen` one.
        """
        self._require_fitted()
        return self.steps_

    def _rules(self, training: Training) -> StepwiseRules:
        require_choice("direction", self.direction, DIRECTIONS)
        require_choice("criterion", self.criterion, CRITERIA)
        require_suitable(self.criterion, training)
        ordered = self.direction != "both" or self.p_enter <= self.p_remove
        if not (0 < self.p_enter < 1 and 0 < self.p_remove < 1 and ordered):
            raise FitwellError(
                f"`p_enter` ({self.p_enter}) and `p_remove` ({self.p_remove}) must lie between 0 and 1, with `p_enter` "
                "no larger, or a term could leave as soon as it entered."
            )
        return StepwiseRules(self.direction, self.criterion, self.p_enter, self.p_remove, self.max_size, self.screen)

    def _table(self, training: Training, candidates: Candidates, steps: list[SelectionStep]) -> pl.DataFrame:
        name = self.criterion if self.criterion in ("bic", "cp", "adj_r2") else "aic"
        labels = candidates.formula.labels
        columns = {
            "step": range(len(steps)),
            "action": ["start" if s.term is None else "add" if s.term in s.terms else "drop" for s in steps],
            "term": pl.Series([None if step.term is None else labels[step.term] for step in steps], dtype=pl.String),
            "size": [step.size for step in steps],
            "deviance": [float(step.deviance) for step in steps],
            name if training.task.family.has_likelihood else f"q{name}": [step.value for step in steps],
        }
        if self.criterion == "p_value":
            columns["p_value"] = pl.Series([step.p_value for step in steps], dtype=pl.Float64)
        return pl.DataFrame(columns)

    def _capped(self, most: int, rows: int) -> Finding:
        message = f"Selection stopped at its limit of {counted(most, 'coefficient')}, though it would have gone on."
        if self.max_size is not None:
            return Finding("size-capped", "info", message, "Raise `max_size` to let it.")
        message += f" On {counted(rows, 'row')}, a search that long is probably fitting noise."
        return Finding("size-capped", "warning", message, "Use criterion='cv' or fw.ElasticNet, or set `max_size`.")
