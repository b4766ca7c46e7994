"""The metrics by which predictions are scored, compared and chosen.

Each gives its value and every row's influence on it: the first-order change in the value when the row is added. The
influences give a standard error by the delta method, and two models' differences give that of their paired comparison.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fitwell.assess.classification import brier_scores, class_shares, predicted_classes, rankings
from fitwell.assess.pricing import _ranking
from fitwell.assess.resampling.refits import by_row, row_losses
from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.metrics import Estimate, from_influence
from fitwell.core.task import Task
from fitwell.fitted.model import unscored
from fitwell.fitted.outcomes import Outcomes

USUAL_CUTOFF = 0.5  # predicts the likelier class
JACKKNIFE_PARTS = 50  # each costs a call of the metric, and so many give its error to about a tenth

Influenced = tuple[float, Floats]
Metric = str | Callable[..., float]


@dataclass(frozen=True)
class Scorer:
    """`compute` takes outcomes, their means and a cut-off. `label` is the name as a sentence has it."""

    name: str
    label: str
    compute: Callable[[Outcomes, Floats, float], Influenced]
    greater_is_better: bool = False
    cutoff: float = USUAL_CUTOFF

    @property
    def sign(self) -> int:
        """The factor that turns a value into a loss."""
        return -1 if self.greater_is_better else 1

    def score(self, outcomes: Outcomes, *repeats: Floats) -> Estimate:
        """The metric of the rows that have a mean, averaged over some sets of means."""
        return _estimate(outcomes, [self._influenced(outcomes, mean) for mean in repeats])

    def gap(self, outcomes: Outcomes, repeats: Sequence[Floats], others: Sequence[Floats]) -> Estimate:
        """By how much some means do worse than `others`, on the rows that both have."""
        gaps = []
        for mean, other in zip(repeats, others, strict=True):
            shared = ~unscored(mean) & ~unscored(other)
            value, influence = self._influenced(outcomes, only(mean, shared))
            other_value, other_influence = self._influenced(outcomes, only(other, shared))
            with np.errstate(invalid="ignore"):
                gaps.append((self.sign * (value - other_value), influence - other_influence))
        return _estimate(outcomes, gaps)

    def _influenced(self, outcomes: Outcomes, mean: Floats) -> Influenced:
        """A row that has no mean has no influence, but NaN."""
        known = ~unscored(mean)
        influence = np.full(len(mean), np.nan)
        if not known.any():
            return np.nan, influence
        with np.errstate(all="ignore"):
            value, influence[known] = self.compute(outcomes.where(known), mean[known], self.cutoff)
        return value, influence


def only(mean: Floats, rows: Mask) -> Floats:
    """The means of some rows, and NaN for the others."""
    return np.where(rows, mean.T, np.nan).T


def _estimate(outcomes: Outcomes, repeats: list[Influenced]) -> Estimate:
    values, influences = zip(*repeats, strict=True)
    value = float(np.mean(values))
    known = ~np.isnan(influences).all(axis=0)
    if not (np.isfinite(value) and known.any()):
        return Estimate(value, np.nan)
    influence = np.nansum(influences, axis=0)[known] / len(repeats)
    cluster = None if outcomes.cluster is None else np.unique(outcomes.cluster[known], return_inverse=True)[1]
    return from_influence(value, influence, cluster)


def _ratio(top: Floats, bottom: Floats) -> Influenced:
    value = top.sum() / bottom.sum()
    return float(value), (top - value * bottom) / bottom.sum()


def _mean(outcomes: Outcomes, values: Floats) -> Influenced:
    return _ratio(outcomes.weight * values, outcomes.weight)


def _averaged(parts: list[Influenced], rows: int) -> Influenced:
    """The plain mean of some classes' values."""
    if not parts:
        return np.nan, np.zeros(rows)
    return float(np.mean([value for value, _ in parts])), np.mean([influence for _, influence in parts], axis=0)


def _loss(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    return _mean(outcomes, row_losses(outcomes, mean))


def _mse(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    return _mean(outcomes, by_row((outcomes.observed - mean) ** 2))


def _rmse(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    square, influence = _mse(outcomes, mean, cutoff)
    return square**0.5, influence / (2 * square**0.5 or 1)


def _mae(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    return _mean(outcomes, by_row(np.abs(outcomes.observed - mean)))


def _mape(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    if not outcomes.y.all():
        raise FitwellError(f"`mape` divides by `{outcomes.task.target}`, which is 0 in some rows. Use `mae`.")
    return _mean(outcomes, np.abs(1 - mean / outcomes.y))


def _r2(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    y = outcomes.observed
    spread = by_row((y - np.average(y, axis=0, weights=outcomes.weight)) ** 2)
    if not spread.any():
        return np.nan, spread
    return _ratio(outcomes.weight * (spread - by_row((y - mean) ** 2)), outcomes.weight * spread)


def _gini(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    if not outcomes.y.any():
        return np.nan, np.zeros(len(mean))
    area, influence = _ranking(outcomes, mean).concordance()
    return 2 * area - 1, 2 * influence


def _brier(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    return _mean(outcomes, brier_scores(outcomes, mean))


def _auc(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    return _averaged([ranking.concordance() for ranking in rankings(outcomes, mean).values()], len(mean))


def _average_precision(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    return _averaged([ranking.average_precision() for ranking in rankings(outcomes, mean).values()], len(mean))


def _accuracy(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    return _mean(outcomes, by_row(class_shares(outcomes) * predicted_classes(mean, cutoff)))


def _balanced_accuracy(outcomes: Outcomes, mean: Floats, cutoff: float) -> Influenced:
    actual = outcomes.weight * class_shares(outcomes).T
    pairs = zip(actual, predicted_classes(mean, cutoff).T, strict=True)
    return _averaged([_ratio(rows * named, rows) for rows, named in pairs if rows.any()], len(mean))


def _rate(
    parts: Callable[[Floats, Floats], tuple[Floats, Floats]], outcomes: Outcomes, mean: Floats, cutoff: float
) -> Influenced:
    """The event's rate, or the mean of those of the classes that occur or are named. As in `Confusion.summary`, one
    that has nothing to divide by is NaN for the event, and counts as 0 in a mean.

    `parts` gives each row's numerator and denominator, from its share of a class and whether it is named as that.
    """
    pairs = list(zip(class_shares(outcomes).T, predicted_classes(mean, cutoff).T, strict=True))
    if mean.ndim == 1:
        return _ratio(*(outcomes.weight * part for part in parts(*pairs[1])))
    rates = [_ratio(*(outcomes.weight * part for part in parts(*pair))) for pair in pairs if np.any(pair)]
    return _averaged([(np.nan_to_num(value), np.nan_to_num(influence)) for value, influence in rates], len(mean))


# Metrics for any target.
_OF_ANY = [
    Scorer("mse", "mean squared error", _mse),
    Scorer("rmse", "root mean squared error", _rmse),
    Scorer("mae", "mean absolute error", _mae),
    Scorer("r2", "R²", _r2, True),
]
# For a numeric target.
_OF_NUMBERS = [
    Scorer("mape", "mean absolute percentage error", _mape),
    Scorer("gini", "Gini index", _gini, True),
]
# For a target with classes.
_OF_CLASSES = [
    Scorer("brier", "Brier score", _brier),
    Scorer("auc", "AUC", _auc, True),
    Scorer("average_precision", "average precision", _average_precision, True),
    Scorer("accuracy", "accuracy", _accuracy, True),
    Scorer("balanced_accuracy", "balanced accuracy", _balanced_accuracy, True),
    Scorer("sensitivity", "sensitivity", partial(_rate, lambda y, named: (y * named, y)), True),
    Scorer("specificity", "specificity", partial(_rate, lambda y, named: ((1 - y) * (1 - named), 1 - y)), True),
    Scorer("precision", "precision", partial(_rate, lambda y, named: (y * named, named)), True),
    Scorer("f1", "F1", partial(_rate, lambda y, named: (2 * y * named, y + named)), True),
]
# Every metric, by the name that a user gives.
SCORERS = {scorer.name: scorer for scorer in (*_OF_ANY, *_OF_NUMBERS, *_OF_CLASSES)}
# The metrics of predicted classes, rather than of probabilities.
AT_A_CUTOFF = ("accuracy", "balanced_accuracy", "sensitivity", "specificity", "precision", "f1")
# Other names in common use, such as scikit-learn's.
_SYNONYMS = {"deviance": "loss", "log_loss": "loss", "roc_auc": "auc", "recall": "sensitivity"}


def usual_scorers(task: Task, cutoff: float = USUAL_CUTOFF) -> list[Scorer]:
    """Those that are reported unasked."""
    others = _OF_CLASSES if task.family.has_classes else []
    return [replace(scorer, cutoff=cutoff) for scorer in (named_scorer("loss", task), *_OF_ANY, *others)]


def named_scorer(metric: object, task: Task) -> Scorer:
    name = str(metric).strip().lower().replace("-", "_").replace(" ", "_")
    name = _SYNONYMS.get(name, name)
    require_choice("metric", name, ["loss", *SCORERS])
    if name == "loss":
        return Scorer(name, task.loss_name, _loss)
    scorer = SCORERS[name]
    if scorer in _OF_CLASSES and not task.family.has_classes:
        raise FitwellError(
            f"`{name}` scores classes, and `{task.target}` has the {task.family.name} family. Use a metric such as "
            "`mae`, or a family of classes."
        )
    if scorer in _OF_NUMBERS and task.outputs > 1:
        raise FitwellError(f"`{name}` scores numbers, and `{task.target}` has classes. Use a metric such as `auc`.")
    return scorer


def scorer_of(
    metric: Metric, outcomes: Outcomes, cutoff: float = USUAL_CUTOFF, greater_is_better: bool | None = None
) -> Scorer:
    """The scorer for a name, or for a function of outcomes and predictions. One that cannot serve is refused now."""
    if not isinstance(cutoff, int | float) or not 0 <= cutoff <= 1:
        raise FitwellError(f"`cutoff` is a probability from 0 to 1, not {cutoff!r}. fw.cutoff chooses one by a rule.")
    observed = outcomes.observed
    flat = np.broadcast_to(np.average(observed, axis=0, weights=outcomes.weight), observed.shape).copy()
    if not callable(metric):
        scorer = replace(named_scorer(metric, outcomes.task), cutoff=cutoff)
        scorer.score(outcomes, flat)
        return scorer
    name = getattr(metric, "__name__", "metric").strip("<>")
    name = "own_loss" if name == "loss" else name  # which is the family's
    gain = _called(metric, name, outcomes, (observed + flat) / 2) - _called(metric, name, outcomes, flat)
    if greater_is_better is None:  # predictions that are nearer the outcomes must be better
        if not abs(gain) > 0:
            raise FitwellError(f"Say with `greater_is_better` whether a high or a low `{name}` is wanted.")
        greater_is_better = gain > 0
    return Scorer(name, name, partial(_jackknifed, metric, name), greater_is_better, cutoff)


def _called(function: Callable[..., float], name: str, outcomes: Outcomes, mean: Floats) -> float:
    weights = {"sample_weight": outcomes.weight} if outcomes.task.weights else {}
    try:
        return float(function(outcomes.y.copy(), mean.copy(), **weights))
    except (TypeError, ValueError) as error:
        takes = "(y, prediction, sample_weight)" if weights else "(y, prediction)"
        raise FitwellError(
            f"The metric `{name}` failed: {str(error).rstrip('.')}. It must take {takes} and give a number. A "
            "prediction is a mean or a probability, never a label."
        ) from error


def _jackknifed(
    function: Callable[..., float], name: str, outcomes: Outcomes, mean: Floats, cutoff: float
) -> Influenced:
    """The delete-a-group jackknife. Each part's influence is put on its first row."""
    units = np.arange(len(mean)) if outcomes.cluster is None else outcomes.cluster
    parts, first = np.unique(part := units % JACKKNIFE_PARTS, return_index=True)
    value = _called(function, name, outcomes, mean)
    influence = np.zeros(len(mean))
    try:
        others = np.array([_called(function, name, outcomes.where(part != one), mean[part != one]) for one in parts])
    except FitwellError:  # too few rows are left for it, so it has no error
        return value, influence + np.nan
    influence[first] = (others.mean() - others) * np.sqrt(1 - 1 / len(parts))
    return value, influence
