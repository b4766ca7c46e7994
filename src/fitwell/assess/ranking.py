"""How well a score orders rows: the sums behind the ROC, precision-recall and Lorenz curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitwell.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Ranking:
    """Each row holds some weight of `events` and of `others`. Its `place` is among the distinct, falling `scores`."""

    scores: Floats
    place: Ints
    events: Floats
    others: Floats

    @classmethod
    def of(cls, score: Floats, events: Floats, others: Floats) -> "Ranking":
        negated, place = np.unique(-score, return_inverse=True)
        return cls(-negated, place, events, others)

    @cached_property
    def hits(self) -> Floats:
        """The events that score at least each of the `scores`."""
        return np.cumsum(np.bincount(self.place, self.events), dtype=float)

    @cached_property
    def false_alarms(self) -> Floats:
        return np.cumsum(np.bincount(self.place, self.others), dtype=float)

    @property
    def has_both(self) -> bool:
        return bool(self.hits[-1] > 0 and self.false_alarms[-1] > 0)

    @property
    def recall(self) -> Floats:
        return np.asarray(self.hits / self.hits[-1])

    @property
    def precision(self) -> Floats:
        return self.hits / (self.hits + self.false_alarms)

    def concordance(self) -> tuple[float, Floats]:
        """The chance that an event scores above another, a tie counting half; and each row's influence on it.

        With equal weights, the influences give DeLong's standard error.
        """
        events, others = self.events / self.hits[-1], self.others / self.false_alarms[-1]
        beats = 1 - _midpoints(self.false_alarms)[self.place]
        value = float(events @ beats)
        return value, events * (beats - value) + others * (_midpoints(self.hits)[self.place] - value)


def _midpoints(running: Floats) -> Floats:
    return np.asarray((running + np.r_[0, running[:-1]]) / (2 * running[-1]))
