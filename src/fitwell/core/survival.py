"""A time to an event, under proportional hazards: H(t | x) = H₀(t) exp(η).

With H₀ known, the likelihood of a row that was followed for the time t is that of a Poisson count of 0 or 1 whose
exposure is H₀(t). H₀ is scaled to 1 at the horizon, so the chance of the event by then is 1 - exp(-exp(η)).
"""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.words import exact

MIN_EXPOSURE = 1e-9  # an event at the very start must still be possible


@dataclass(frozen=True)
class Baseline:
    """A piecewise-constant hazard, by its `cumulative` values at rising `times`. The first of them is 0."""

    times: tuple[float, ...]
    cumulative: tuple[float, ...]

    @property
    def hazards(self) -> Floats:
        """The hazard in each piece."""
        return np.diff(self.cumulative) / np.diff(self.times)

    def hazard_at(self, time: Floats) -> Floats:
        return self.hazards[np.searchsorted(self.times[1:-1], time)]

    def cumulative_at(self, time: Floats) -> Floats:
        """The last piece's hazard goes on after its end."""
        return _extended(time, self.times, self.cumulative)

    def time_at(self, cumulative: Floats) -> Floats:
        """The inverse of `cumulative_at`, if no hazard is 0."""
        return _extended(cumulative, self.cumulative, self.times)

    def scaled_at(self, knot: float) -> "Baseline":
        """With a cumulative hazard of 1 at one of its times."""
        unit = self.cumulative[self.times.index(knot)]
        return Baseline(self.times, tuple(value / unit for value in self.cumulative))


@dataclass(frozen=True)
class Survival:
    """What a Task knows of a time to an event. Its target is the column that says whether the event was seen.

    Attributes
    ----------
    duration : The column of times to the event or to censoring.
    event : The target's value for an event.
    horizon : The time by which the chance of the event is predicted.
    resolution : The step in which durations are recorded. An event is taken to fall midway through its step.
    baselines : H₀, for each stratum.
    marginal : The hazard of all the training rows together, which a study's models have to beat.
    ends_at_horizon : Whether follow-up is censored at the horizon.
    """

    duration: str
    event: str
    horizon: float
    resolution: float
    baselines: tuple[Baseline, ...]
    marginal: Baseline | None = None
    ends_at_horizon: bool = False

    @property
    def by_horizon(self) -> str:
        return f"by `{self.duration}` = {exact(self.horizon)}"

    def described(self, status: str) -> str:
        return f"Event: `{status}` is `{self.event}`; its chance is predicted {self.by_horizon}"

    def follow_up(self, duration: Floats, event: Floats, baseline: Baseline) -> tuple[Floats, Floats]:
        """The exposure and the count of events of some rows. A negative duration stays negative, to be refused."""
        exposure, count = self.exposed(self.time_of(duration, event), event, baseline)
        return np.where(duration < 0, duration, exposure), count

    def time_of(self, duration: Floats, event: Floats) -> Floats:
        """With each event midway through its step, which for a duration of 0 is before 0."""
        return duration - np.nan_to_num(event) * self.resolution / 2

    def exposed(self, time: Floats, event: Floats, baseline: Baseline) -> tuple[Floats, Floats]:
        """As `follow_up`, from the `time_of` each row."""
        if self.ends_at_horizon:
            event = event * (time <= self.horizon)
            time = np.minimum(time, self.horizon)
        return np.maximum(baseline.cumulative_at(time), MIN_EXPOSURE), event


def _extended(x: Floats, xs: tuple[float, ...], ys: tuple[float, ...]) -> Floats:
    slope = (ys[-1] - ys[-2]) / (xs[-1] - xs[-2])
    return np.asarray(np.interp(x, xs, ys) + slope * np.maximum(x - xs[-1], 0))
