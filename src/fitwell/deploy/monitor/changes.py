"""Tests of the change in bins' calibration errors since the reference, and the least changes that they can show."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, chdtri, chndtrinc, ndtr, ndtri

from fitwell.core.arrays import Floats
from fitwell.fitted.profile import ResidualSums

POWER = 0.8  # the usual chance with which a test must find a change, to be said to show it
TYPICAL_DF = 9  # of a column in deciles
MAX_VARIANCE = 1.0  # a bin whose calibration error has more says nothing, and is far from normal
MIN_VARIANCE = 1e-12  # a model that fits exactly leaves only rounding, which is no evidence


@dataclass(frozen=True)
class Spread:
    """Whether bins changed by different amounts. `size` is their root mean square difference, less noise, and
    `strength` is Cochran's Q less its degrees of freedom.
    """

    p_value: float = 1.0
    size: float = 0.0
    strength: float = 0.0


def calibration_errors(sums: ResidualSums) -> tuple[Floats, Floats]:
    """Each bin's calibration error and its variance, which is infinite for an empty bin."""
    some = sums.scale > 0
    scale = np.where(some, sums.scale, 1)
    return (sums.actual - sums.expected) / scale, np.where(some, sums.variance / scale**2, np.inf)


def changes(before: ResidualSums, now: ResidualSums, noise: float) -> tuple[Floats, Floats]:
    """Each bin's change and its variance, with the reference's times `noise`. A bin that the reference lacked is
    expected to have no calibration error.
    """
    old, old_variance = calibration_errors(before)
    new, variance = calibration_errors(now)
    return new - old, np.maximum(variance + noise * np.where(np.isinf(old_variance), 0, old_variance), MIN_VARIANCE)


def normal_p(change: float, variance: float) -> float:
    return float(2 * ndtr(-abs(change) / np.sqrt(variance))) if 0 < variance < np.inf else 1.0


def spread(change: Floats, variance: Floats, scale: Floats, ranked: int) -> Spread:
    """By Cochran's Q. The first `ranked` bins are in order, and get a test for trend too."""
    places = np.flatnonzero(np.isfinite(variance) & (variance < np.maximum(MAX_VARIANCE, change**2 / 9)))
    if len(places) < 2:
        return Spread()
    change = change[places]
    precision = 1 / variance[places]
    share = scale[places] / scale[places].sum()
    q = float(precision @ (change - np.average(change, weights=precision)) ** 2)
    p = float(chdtrc(len(places) - 1, q))
    if (ordered := places < ranked).sum() > 2:
        centred = places[ordered] - np.average(places[ordered], weights=precision[ordered])
        contrast = precision[ordered] * centred
        p = 2 * min(p, normal_p(float(contrast @ change[ordered]), float(contrast @ centred)))
    excess = share @ (change - share @ change) ** 2 - share * (1 - share) @ variance[places]
    return Spread(p, float(np.sqrt(max(excess, 0))), q - len(places) + 1)


def least_shift(se: float, alpha: float) -> float:
    """The change that a two-sided normal test at `alpha` finds with the chance `POWER`."""
    return float(se * (ndtri(POWER) - ndtri(alpha / 2)))


def least_spread(se: float, alpha: float) -> float:
    """The same for a χ² test of a typical column's bins, as a root mean square. `se` is that of all the bins together.

    A column of numbers gives half of its `alpha` to the test for trend.
    """
    return float(se * np.sqrt(chndtrinc(chdtri(TYPICAL_DF, alpha / 2), TYPICAL_DF, 1 - POWER)))
