"""A Cox model's baseline hazard: for its survival curves, and as the frozen model keeps it."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.privacy import MIN_CELL
from fitwell.core.survival import Baseline
from fitwell.design.terms import Design, Term
from fitwell.engine.cox import RiskSets
from fitwell.fitted.linear import Linear

MAX_PIECES = 200  # of a saved baseline, which is then within half a percent of the steps
MAX_JOINT_STRATA = 1000  # whose covariance a saved model keeps, as it grows with their square
MIN_HAZARD = 1e-12  # stands for 0 in a stratum with no event by the horizon, since its logarithm is a coefficient
ROUNDING = 1e-9  # of a sum, beside the size of its terms


@dataclass(frozen=True, eq=False)
class StepHazards:
    """At each time at which a stratum has `events`, in order of both: the cumulative `hazard` of a row whose columns
    are at `centre`, its `variance` if β were known, and the `means` of the centred columns that it was met at.

    The first entry stands for all the times before a stratum's first event.
    """

    stratum: Ints
    time: Floats
    events: Floats
    hazard: Floats
    variance: Floats
    means: Floats
    centre: Floats

    @classmethod
    def of(cls, sets: RiskSets, centre: Floats) -> "StepHazards":
        cells = sets.cells
        places = np.r_[0, np.flatnonzero(cells.is_event)]
        hazard = sets.cumulative_hazard()[places]
        variance = sets.hazard_variance()[places]
        means = sets.hazard_moments()[places]
        means[1:] /= hazard[1:, None]
        stratum = cells.stratum[places]
        stratum[0] = -1
        hazard[0] = variance[0] = means[0] = 0
        time = cells.event_times[cells.reached[places] - 1]
        return cls(stratum, time, cells.events[places], hazard, variance, means, centre)

    def places(self, strata: Ints, times: Floats) -> Ints:
        """The entry that holds for each of some strata, by row, at each of some times, by column."""
        known, rank = np.unique(self.time, return_inverse=True)
        reached = np.searchsorted(known, times, side="right")
        places = np.searchsorted(self.stratum * len(known) + rank, strata[:, None] * len(known) + reached) - 1
        return np.where(self.stratum[places] == strata[:, None], np.maximum(places, 0), 0)

    def log_errors(self, places: Ints, x: Floats, root: Floats) -> Floats:
        """The standard error of the log of each row's cumulative hazard at its `places`, by Tsiatis's formula."""
        spread = (x - self.centre) @ root
        of_beta = [np.square(spread - self.means[column] @ root).sum(axis=1) for column in places.T]
        return np.asarray(np.sqrt(self._relative_variance(places) + np.transpose(of_beta)))

    def predictor(self, effects: Linear, strata: Term | None, present: Ints, horizon: float) -> Linear:
        """η is the log of the cumulative hazard by the horizon. It has a level for each stratum, before the `effects`.

        Only the strata that are `present` can be scored.
        """
        assert effects.root is not None
        count = 1 if strata is None else strata.width
        places = self.places(np.arange(count), np.array([horizon]))[:, 0]
        levels = np.log(np.maximum(self.hazard[places], MIN_HAZARD)) - self.centre @ effects.coefficients
        means = self.means[places] + self.centre
        root = None
        if count <= MAX_JOINT_STRATA:
            own = np.diag(np.sqrt(self._relative_variance(places)))
            root = np.block([[own, -means @ effects.root], [np.zeros((len(effects.root), count)), effects.root]])

        # Aliased columns are constant within a stratum, and any of its means show at what.
        last = self.places(np.arange(count), np.array([np.inf]))[:, 0]
        typical = self.means[last] + self.centre
        constants = typical @ effects.null_space
        size = (np.abs(self.means[last]) + np.abs(self.centre)) @ np.abs(effects.null_space)
        constants[np.abs(constants) < ROUNDING * size] = 0
        absent = np.setdiff1d(np.arange(count), present)
        levels[absent] = 0
        unknown = np.zeros((count + len(self.centre), len(absent)))
        unknown[absent, np.arange(len(absent))] = 1
        return Linear(
            Design((*filter(None, [strata]), *effects.design.terms), intercept=strata is None),
            np.r_[levels, effects.coefficients],
            root,
            (*absent.tolist(), *(count + column for column in effects.aliased)),
            np.hstack([unknown, np.vstack([-constants, effects.null_space])]),
        )

    def baselines(self, count: int, origin: float, horizon: float, longest: float) -> tuple[Baseline, ...]:
        """Lines through the steps, with too many events between two knots for a knot to tell of one row."""
        ends = np.searchsorted(self.stratum, np.arange(count + 1))
        baselines = []
        for start, end in pairwise(ends):
            events = self.events[start:end].cumsum()
            piece = max(MIN_CELL, ceil(self.events[start:end].sum() / MAX_PIECES))
            is_knot = np.diff(events // piece, prepend=0) > 0
            times = np.union1d(self.time[start:end][is_knot], [horizon, longest])
            hazard = np.r_[0, self.hazard[start:end]][np.searchsorted(self.time[start:end], times, side="right")]
            baseline = Baseline((origin, *times.tolist()), (0.0, *np.maximum(hazard, MIN_HAZARD).tolist()))
            baselines.append(baseline.scaled_at(horizon))
        return tuple(baselines)

    def _relative_variance(self, places: Ints) -> Floats:
        return np.asarray(self.variance[places] / np.maximum(self.hazard[places], MIN_HAZARD) ** 2)
