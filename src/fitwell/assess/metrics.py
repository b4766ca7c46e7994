"""The usual scores of a model on a table, whatever its family."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.classification import Classification, class_shares, classification
from fitwell.assess.cutoff import CutoffRule, choose_cutoff
from fitwell.assess.inputs import Fitted, outcomes_and_means
from fitwell.assess.pricing import gini_of, is_priceable
from fitwell.assess.scorers import AT_A_CUTOFF, SCORERS, USUAL_CUTOFF, usual_scorers
from fitwell.assess.survival import CensoredRows
from fitwell.assess.survival_scores import SurvivalFit
from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.metrics import Estimate, weighted_mean
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.trees.estimator import null_eta


@dataclass(frozen=True, eq=False, repr=False)
class Metrics(Result):
    """`metrics["auc"]` is a score's value. A target with classes also has its curves and confusion matrix."""

    scores: dict[str, Estimate]
    classification: Classification | None = None
    survival: SurvivalFit | None = None

    def __getitem__(self, name: str) -> float:
        require_choice("metric", name, self.scores)
        return self.scores[name].value

    def table(self) -> pl.DataFrame:
        rows = [(name, score.value, score.se, score.low, score.high) for name, score in self.scores.items()]
        names = ["metric", "value", "std_error", "conf_low", "conf_high"]
        return pl.DataFrame(rows, names, orient="row").fill_nan(None)

    def _view(self) -> View:
        return [self.table()]


def metrics_of(outcomes: Outcomes, mean: Floats, cutoff: float | None = None) -> Metrics:
    """`skill` is the share of the loss removed from the model that has one mean, fitted to these same rows."""
    if outcomes.task.family.has_classes:
        result = classification(outcomes, mean, cutoff)
        scorers = usual_scorers(outcomes.task, USUAL_CUTOFF if cutoff is None else cutoff)
        rates = {
            one.name: one.score(outcomes, mean) for one in scorers if one.name in ("average_precision", *AT_A_CUTOFF)
        }
        return Metrics(result.scores | rates | {"skill": _skill(outcomes, mean)}, result)
    scores = {
        "deviance": outcomes.loss(mean),
        "skill": _skill(outcomes, mean),
        "rmse": SCORERS["rmse"].score(outcomes, mean),
        "mae": SCORERS["mae"].score(outcomes, mean),
        "bias": weighted_mean(mean - outcomes.y, outcomes.weight, outcomes.cluster),
    }
    if is_priceable(outcomes):
        scores |= {"actual_to_expected": outcomes.actual_to_expected(mean), "gini": gini_of(outcomes, mean)}
    return Metrics(scores)


def _skill(outcomes: Outcomes, mean: Floats) -> Estimate:
    family = outcomes.task.family
    y = outcomes.y
    if not np.ptp(y):
        return Estimate(np.nan, np.nan)
    if mean.ndim == 2:
        flat = np.broadcast_to(np.average(class_shares(outcomes), axis=0, weights=outcomes.weight), mean.shape)
    else:
        flat = family.mean(null_eta(family, y, outcomes.weight, outcomes.offset) + outcomes.offset)
    return outcomes.skill(mean, flat)


def metrics(model: Fitted, data: Any, *, cutoff: float | None = None) -> Metrics:
    """Weighted scores with their standard errors. They are honest only on rows that the model has not seen.

    `skill` is the share of the loss removed from a constant fitted to the same rows. `auc` counts a tie as half, and
    has DeLong's error. With more than two classes, `brier` is summed over them, and `auc`, `average_precision` and the
    rates are means of each class against the rest. Rows with no outcome, weight or prediction are left out, with a
    warning.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        Rows with their outcomes.
    cutoff
        The probability at which two classes are told apart: by default the model's own, or else 0.5.

    Returns
    -------
    Metrics
        With `table()`. `metrics["auc"]` is one score's value, and a target with classes also has its curves. A
        time to an event has `concordance`, and `brier` and `brier_skill` at the horizon.

    Examples
    --------
    >>> fw.metrics(classifier, held_out)["auc"]
    """
    if model_of(model).task.survival and cutoff is None:
        rows, hazard = CensoredRows.read(model_of(model), data)
        fit = rows.fit({"model": hazard}, "model")
        return Metrics(vars(fit.scores["model"]), survival=fit)
    outcomes, mean = outcomes_and_means(model, data)
    if cutoff is None:
        return metrics_of(outcomes, mean, model_of(model).cutoff)
    if (rule := CutoffRule.parse(cutoff)).kind != "fixed":
        raise FitwellError("Here `cutoff` is a probability. Choose it with fw.cutoff, on other rows than these.")
    return metrics_of(outcomes, mean, choose_cutoff(outcomes, mean, rule).value)
