"""How well probabilities of classes fit, rank and classify. Every figure is weighted."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.assess.calibration import Band, calibration
from fitwell.assess.ranking import Ranking
from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError
from fitwell.core.metrics import Estimate, from_influence, ratio, weighted_mean
from fitwell.core.words import figure
from fitwell.fitted.outcomes import Outcomes

_MAX_POINTS = 200  # on a stored curve: smooth when drawn, and small when saved
_THRESHOLDS = 100  # steps of a decision curve
# Round ends for the axis of a decision curve, so that a rare event's still fills it.
_THRESHOLD_ENDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0)
_UNKNOWN = Estimate(np.nan, np.nan)  # for a score that these rows cannot give


@dataclass(frozen=True, eq=False, repr=False)
class Confusion(Result):
    """The weight of the rows of each actual class (down) and predicted class (across).

    Of two classes, the event is predicted from the `cutoff` up; of more, the likeliest is. The rates have a value for
    each class against the rest, which is NaN where there is nothing to divide by.
    """

    classes: tuple[str, ...]
    matrix: Floats
    cutoff: float | None

    @property
    def accuracy(self) -> float:
        return float(np.trace(self.matrix) / self.matrix.sum())

    @property
    def sensitivity(self) -> Floats:
        return _share(np.diag(self.matrix), self.matrix.sum(axis=1))

    @property
    def specificity(self) -> Floats:
        wrongly_named = self.matrix.sum(axis=0) - np.diag(self.matrix)
        return 1 - _share(wrongly_named, self.matrix.sum() - self.matrix.sum(axis=1))

    @property
    def precision(self) -> Floats:
        return _share(np.diag(self.matrix), self.matrix.sum(axis=0))

    @property
    def f1(self) -> Floats:
        return _share(2 * np.diag(self.matrix), self.matrix.sum(axis=0) + self.matrix.sum(axis=1))

    @property
    def rates(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in ("sensitivity", "specificity", "precision", "f1")}

    def summary(self) -> dict[str, float]:
        """The event's rates or, with no cut-off, their plain means over the classes that occur or are predicted.

        In a mean, a rate with nothing to divide by counts as 0.
        """
        if self.cutoff is not None:
            return {name: float(values[1]) for name, values in self.rates.items()}
        return {name: float(np.nan_to_num(values[~np.isnan(self.f1)]).mean()) for name, values in self.rates.items()}

    def table(self) -> pl.DataFrame:
        predicted = {f"predicted {name}": self.matrix[:, place] for place, name in enumerate(self.classes)}
        return pl.DataFrame({"actual": self.classes} | predicted)

    def _view(self) -> View:
        return [self.table()]

    def by_class(self) -> pl.DataFrame:
        return pl.DataFrame({"class": self.classes, "weight": self.matrix.sum(axis=1)} | self.rates, nan_to_null=True)


@dataclass(frozen=True, eq=False)
class ClassCurve:
    """One class against the rest, at up to 200 falling cut-offs. The areas come from all cut-offs."""

    name: str
    share: float
    auc: Estimate
    average_precision: float
    cutoffs: Floats
    sensitivity: Floats
    specificity: Floats
    precision: Floats
    net_benefit: pl.DataFrame

    def table(self) -> pl.DataFrame:
        rates = {name: getattr(self, name) for name in ("sensitivity", "specificity", "precision")}
        return pl.DataFrame({"class": self.name, "cutoff": self.cutoffs} | rates)


@dataclass(frozen=True, eq=False, repr=False)
class Classification(Result):
    """`curves` has the event's or, for more than two classes, one for each class that occurs; `auc` is their mean."""

    log_loss: Estimate
    brier: Estimate
    auc: Estimate
    accuracy: Estimate
    curves: tuple[ClassCurve, ...]
    calibration: tuple[Band, ...]
    confusion: Confusion

    @property
    def scores(self) -> dict[str, Estimate]:
        precision = float(np.mean([curve.average_precision for curve in self.curves] or np.nan))
        plain = {"average_precision": precision} | self.confusion.summary()
        scores = {"log_loss": self.log_loss, "brier": self.brier, "auc": self.auc, "accuracy": self.accuracy}
        return scores | {name: Estimate(value, np.nan) for name, value in plain.items()}

    def decision_curve(self) -> pl.DataFrame:
        """The net benefit of acting on the rows whose probability reaches each `threshold` t, and on all of them.

        It is (true positives - false positives × t / (1 - t)) / rows, as in Vickers and Elkin (2006). Acting on none
        has 0.
        """
        if self.confusion.cutoff is None or not self.curves:
            raise FitwellError("A decision curve needs a target of two classes, and rows of both.")
        return self.curves[0].net_benefit

    def _view(self) -> View:
        scores = ", ".join(f"{name} {figure(score.value)}" for name, score in self.scores.items())
        return [scores, self.confusion.table()]


def classification(outcomes: Outcomes, mean: Floats, cutoff: float | None = None) -> Classification:
    """A proportion counts as its trials, each an event or not. The cut-off is 0.5 unless one is given."""
    actual = class_shares(outcomes)
    weight = outcomes.weight
    cluster = outcomes.cluster
    table = confusion(outcomes, mean, cutoff)
    curves = []
    influence = np.zeros(len(weight))
    for place, ranking in rankings(outcomes, mean).items():
        area, own = ranking.concordance()
        curves.append(_curve(table.classes[place], ranking, from_influence(area, own, cluster)))
        influence += own
    areas = [curve.auc.value for curve in curves]
    right = (actual * predicted_classes(mean, table.cutoff)).sum(axis=1)
    return Classification(
        outcomes.loss(mean),
        weighted_mean(brier_scores(outcomes, mean), weight, cluster),
        from_influence(float(np.mean(areas)), influence / len(areas), cluster) if areas else _UNKNOWN,
        ratio(weight * right, weight, cluster),
        tuple(curves),
        calibration(replace(outcomes, task=replace(outcomes.task, exposure=None)), mean),
        table,
    )


def rankings(outcomes: Outcomes, mean: Floats) -> dict[int, Ranking]:
    """Each class against the rest, by its place, or of two classes only the event. Both sides must occur."""
    events = outcomes.weight[:, None] * class_shares(outcomes)
    chances = every_class(mean)
    places = range(chances.shape[1]) if mean.ndim == 2 else [1]
    found = {at: Ranking.of(chances[:, at], events[:, at], outcomes.weight - events[:, at]) for at in places}
    return {place: ranking for place, ranking in found.items() if ranking.has_both}


def brier_scores(outcomes: Outcomes, mean: Floats) -> Floats:
    """Each row's squared error, for the event or summed over more than two classes."""
    actual = class_shares(outcomes)
    chances = every_class(mean)
    squares = (actual * (1 - chances) ** 2 + (1 - actual) * chances**2).sum(axis=1)
    return np.asarray(squares if mean.ndim == 2 else squares / 2)


def confusion(outcomes: Outcomes, mean: Floats, cutoff: float | None = None) -> Confusion:
    cutoff = None if mean.ndim == 2 else 0.5 if cutoff is None else cutoff
    matrix = (outcomes.weight[:, None] * class_shares(outcomes)).T @ predicted_classes(mean, cutoff)
    return Confusion(outcomes.task.classes or ("0", "1"), matrix, cutoff)


def class_shares(outcomes: Outcomes) -> Floats:
    """A column for each class, with the share of each row that belongs to it."""
    task = outcomes.task
    if not task.family.has_classes:
        raise FitwellError(f"The target `{task.target}` has no classes: its family is {task.family.name}.")
    return every_class(outcomes.observed)


def every_class(chances: Floats) -> Floats:
    """Probabilities with a column for each class, even of two."""
    return chances if chances.ndim == 2 else np.c_[1 - chances, chances]


def predicted_classes(mean: Floats, cutoff: float | None) -> Floats:
    """A column for each class, with 1 where it is the likeliest or, of two, on its side of the cut-off."""
    if cutoff is None or mean.ndim == 2:
        return np.asarray(np.eye(mean.shape[1])[mean.argmax(axis=1)])
    return np.column_stack([mean < cutoff, mean >= cutoff]).astype(float)


def _curve(name: str, ranking: Ranking, auc: Estimate) -> ClassCurve:
    recall = ranking.recall
    precision = ranking.precision
    fallout = ranking.false_alarms / ranking.false_alarms[-1]
    kept = np.arange(len(recall))
    if len(kept) > _MAX_POINTS:  # evenly along the ROC curve
        kept = np.unique(np.searchsorted(recall + fallout, np.linspace(0, 2, _MAX_POINTS)))
    share = float(precision[-1])
    average = ranking.average_precision()[0]
    rates = recall[kept], 1 - fallout[kept], precision[kept]
    return ClassCurve(name, share, auc, average, ranking.scores[kept], *rates, _net_benefit(ranking))


def _net_benefit(ranking: Ranking) -> pl.DataFrame:
    """At even thresholds up to a round one that no row reaches, so that a rare event gets as many."""
    top = next((end for end in _THRESHOLD_ENDS if end >= ranking.scores[0]), 1.0)
    thresholds = np.arange(1, _THRESHOLDS) * top / _THRESHOLDS
    reached = np.searchsorted(-ranking.scores, -thresholds, side="right")
    total = ranking.hits[-1] + ranking.false_alarms[-1]
    hits = np.r_[0, ranking.hits] / total
    alarms = np.r_[0, ranking.false_alarms] / total
    odds = thresholds / (1 - thresholds)
    benefits = {"model": hits[reached] - odds * alarms[reached], "all": hits[-1] - odds * alarms[-1]}
    return pl.DataFrame({"threshold": thresholds} | benefits)


def _share(part: Floats, whole: Floats) -> Floats:
    return np.asarray(np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0))
