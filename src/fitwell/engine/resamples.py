"""Resamples as counts: how often each unit (a row, or a group of rows) is taken in each.

A count depends only on the seed, the resample and the unit, so the way in which rows are partitioned does not matter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import pdtr

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.kernels import kernel

MAX_LISTED = 20_000  # units; with more, independent Poisson counts vary a resample's size by under 1%
_OWN = 0xF17E11  # arbitrary: it keeps these streams apart from any that a user makes from the same seed


def stream(seed: int, index: int) -> np.random.Generator:
    """Random numbers for one of many draws. They are never those of `default_rng(seed)`, from which a simulated table
    may have come: a response drawn with the numbers that made a predictor would depend on it.
    """
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_OWN, index)))


@dataclass(frozen=True)
class BootstrapResamples:
    """Draws with replacement. If the units are `listed` (in order), a resample takes exactly as many as there are.

    Otherwise each count is Poisson with mean 1: the limit of those draws, which needs no list.
    """

    seed: int
    listed: Floats | None

    def counts(self, units: Floats, resamples: Sequence[int]) -> Ints:
        """A row for each of `units`, and a column for each resample."""
        if self.listed is None:
            streams = [stream(self.seed, each).integers(2**64, dtype=np.uint64) for each in resamples]
            return _looked_up(units.view(np.uint64), np.array(streams), _poisson_quantiles())
        size = len(self.listed)
        drawn = (stream(self.seed, each).integers(size, size=size) for each in resamples)
        counts = np.stack([np.bincount(picks, minlength=size).astype(np.uint8) for picks in drawn], axis=1)
        return counts[np.searchsorted(self.listed, units)]


@dataclass(frozen=True)
class JackknifeResamples:
    """Resample k leaves out the kth of `parts` random parts of the units: a single unit, if there are no more."""

    parts: int
    listed: Floats | None

    def counts(self, units: Floats, resamples: Sequence[int]) -> Ints:
        if self.listed is None:
            table = (np.arange(1 << 16) % self.parts).astype(np.uint8)
            part = _looked_up(units.view(np.uint64), np.zeros(1, np.uint64), table)[:, 0]
        else:
            order = stream(0, self.parts).permutation(len(self.listed))
            part = order[np.searchsorted(self.listed, units)] % self.parts
        return np.not_equal.outer(part, resamples).astype(np.uint8)


Resamples = BootstrapResamples | JackknifeResamples


@cache
def _poisson_quantiles() -> Ints:
    return np.searchsorted(pdtr(np.arange(12), 1), (np.arange(1 << 16) + 0.5) / (1 << 16)).astype(np.uint8)


@kernel
def _looked_up(units: Ints, streams: Ints, table: Ints) -> Ints:
    """The entry of `table` at the top 16 bits of a hash of each unit and stream."""
    result = np.empty((len(units), len(streams)), np.uint8)
    for i in range(len(units)):
        unit = _scrambled(units[i])
        for resample in range(len(streams)):
            result[i, resample] = table[_scrambled(unit ^ streams[resample]) >> np.uint64(48)]
    return result


@kernel
def _scrambled(x: np.uint64) -> np.uint64:
    """The mixing steps of MurmurHash3's finaliser."""
    x = (x ^ (x >> np.uint64(33))) * np.uint64(0xFF51AFD7ED558CCD)
    return (x ^ (x >> np.uint64(33))) * np.uint64(0xC4CEB9FE1A85EC53)
