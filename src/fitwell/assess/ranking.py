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
        events = self.events / self.hits[-1]
        others = self.others / self.false_alarms[-1]
        beats = 1 - _midpoints(self.false_alarms)[self.place]
        value = float(events @ beats)
        return value, events * (beats - value) + others * (_midpoints(self.hits)[self.place] - value)

    def average_precision(self) -> tuple[float, Floats]:
        """The precision at each event's score, averaged over the events; and each row's influence on it."""
        precision = self.precision
        shares = np.diff(self.recall, prepend=0)
        value = float(shares @ precision)
        # A row is flagged at its own score and at every lower one, and so moves the precision at all of those.
        flagged = shares / (self.hits + self.false_alarms)
        as_hit = np.cumsum(flagged[::-1])[::-1][self.place]
        as_flagged = np.cumsum((flagged * precision)[::-1])[::-1][self.place]
        own = (precision[self.place] - value) / self.hits[-1]
        return value, self.events * (own + as_hit) - (self.events + self.others) * as_flagged


def _midpoints(running: Floats) -> Floats:
    return np.asarray((running + np.r_[0, running[:-1]]) / (2 * running[-1]))
