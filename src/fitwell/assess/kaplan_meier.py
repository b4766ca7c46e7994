"""The Kaplan-Meier estimate of survival, and the weights that undo censoring."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import Z95

TAIL = 0.025  # of a 95% interval, on each side


@dataclass(frozen=True, eq=False)
class KaplanMeier:
    """Of rows with these times, events (1, or 0 if censored) and weights. At one time, events come first."""

    time: Floats
    event: Floats
    weight: Floats

    @cached_property
    def _distinct(self) -> tuple[Floats, Ints]:
        return np.unique(self.time, return_inverse=True)

    def _sums(self, values: Floats | None) -> Floats:
        return np.asarray(np.bincount(self._distinct[1], values), float)

    def _at_risk(self, values: Floats | None) -> Floats:
        return self._sums(values)[::-1].cumsum()[::-1]

    @cached_property
    def _hazard(self) -> Floats:
        return np.minimum(self._sums(self.weight * self.event) / self._at_risk(self.weight), 1)

    @cached_property
    def _survival(self) -> Floats:
        """Before the first of the distinct times, and then after each."""
        return np.append(1.0, np.cumprod(1 - self._hazard))

    def survival(self, times: Floats) -> Floats:
        """NaN past the last time, unless every row has had its event by then."""
        survival = self._survival[np.searchsorted(self._distinct[0], times, side="right")]
        return np.where((times > self.time.max()) & (survival > 0), np.nan, survival)

    def rows_at_risk(self, times: Floats) -> Floats:
        return np.asarray(np.r_[self._at_risk(None), 0][np.searchsorted(self._distinct[0], times)])

    def interval(self, times: Floats) -> tuple[Floats, Floats, Floats]:
        """Greenwood's standard error, and 95% bounds on the log-log scale. At 0 and 1, they are a binomial's."""
        survival = self.survival(times)
        effective_rows = self._at_risk(self.weight) ** 2 / self._at_risk(self.weight**2)
        with np.errstate(all="ignore"):
            variances = np.r_[0, np.cumsum(self._hazard / (1 - self._hazard) / effective_rows)]
            log_error = np.sqrt(variances[np.searchsorted(self._distinct[0], times, side="right")])
            power = np.exp(-Z95 * log_error / np.log(survival))
            low = np.where(survival == 1, TAIL ** (1 / self.rows_at_risk(times)), survival**power)
            high = np.where(survival == 0, 1 - TAIL ** (1 / len(self.time)), survival ** (1 / power))
            return np.where(survival == 0, 0, survival * log_error), np.where(survival == 0, 0, low), high

    def known_by(self, horizon: float) -> tuple[Floats, Floats]:
        """Whether each row had the event by then, and its weight over its chance of not having been censored first.

        A row whose fate is unknown has the weight 0. The weights are NaN if no row was followed so far.
        """
        place = self._distinct[1]
        had_event = (self.event > 0) & (self.time <= horizon)
        lasted = ~had_event & (self.time >= horizon)
        of_events = (self._survival[:-1] / self._at_risk(self.weight))[place]
        of_lasting = self.survival(np.array([horizon]))[0] / (self.weight[lasted].sum() or 1)
        return had_event.astype(float), self.weight * (had_event * of_events + lasted * of_lasting)
