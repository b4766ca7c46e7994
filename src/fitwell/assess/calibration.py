"""Actual against predicted, in bands of equal exposure."""

from dataclasses import dataclass

import numpy as np

from fitwell.assess.cuts import even_parts
from fitwell.core.arrays import Floats, Ints
from fitwell.core.metrics import Estimate, ratio
from fitwell.fitted.outcomes import Outcomes


@dataclass(frozen=True)
class Band:
    """Rates per unit of exposure. The error of `actual` is that of its gap from `predicted`."""

    rows: int
    volume: float
    predicted: float
    actual: Estimate


def calibration(outcomes: Outcomes, mean: Floats, bands: int = 10) -> tuple[Band, ...]:
    """Rows in order of their predicted rate, cut into bands; equal predictions share a band.

    For more than two classes, every pair of a row and a class is one yes/no prediction.
    """
    y, weight, volume, cluster = outcomes.y, outcomes.weight, outcomes.volume, outcomes.cluster
    if mean.ndim == 2:
        classes = mean.shape[1]
        cluster = np.repeat(np.arange(len(y)) if cluster is None else cluster, classes)
        y, mean = outcomes.observed.ravel(), mean.ravel()
        weight = volume = np.repeat(weight, classes)
    # Rates are rounded, so that those which differ only through dividing by the exposure count as equal.
    _, rank = np.unique((weight * mean / volume).astype(np.float32), return_inverse=True)
    shares = np.bincount(rank, volume) / volume.sum()
    band = even_parts(shares, max(2, min(bands, len(y) // 8)))[rank]

    def summary(rows: Ints) -> Band:
        groups = None if cluster is None else np.unique(cluster[rows], return_inverse=True)[1]
        gap = ratio(weight[rows] * (y[rows] - mean[rows]), volume[rows], groups)
        predicted = float(weight[rows] @ mean[rows] / volume[rows].sum())
        return Band(len(rows), float(volume[rows].sum()), predicted, Estimate(predicted + gap.value, gap.se))

    return tuple(summary(np.flatnonzero(band == index)) for index in np.unique(band))
