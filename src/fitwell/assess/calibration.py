"""Actual against predicted, in bands of equal exposure."""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.metrics import Estimate
from fitwell.core.privacy import MIN_CELL
from fitwell.design.binning import quantile_bands
from fitwell.fitted.actual_expected import ActualExpectedRows, Interval
from fitwell.fitted.outcomes import Outcomes

MIN_MEAN_ROWS = 8  # a small table gets fewer bands, since more would show only noise


@dataclass(frozen=True)
class Band:
    """Rates per unit of exposure. Format 1 stored `actual` as an `Estimate`."""

    rows: int
    volume: float
    predicted: float
    actual: Interval | Estimate


def calibration(outcomes: Outcomes, mean: Floats, bands: int = 10, among: Mask | None = None) -> tuple[Band, ...]:
    """The rows, or those `among` them, in order of their predicted rate and cut into bands. Equal predictions share a
    band, and fewer than `MIN_CELL` rows make none.

    For more than two classes, every pair of a row and a class is one yes/no prediction.
    """
    among = np.ones(len(mean), bool) if among is None else among
    if among.sum() < MIN_CELL:
        return ()
    compared = ActualExpectedRows.of(outcomes, mean).take(among)
    volume = outcomes.volume[among]
    if mean.ndim == 2:
        compared = compared.by_row_and_class()
        volume = compared.weight
    # Rates are rounded, so that those which differ only through dividing by the exposure count as equal.
    rate = (compared.expected / volume).astype(np.float32).astype(float)
    count = max(2, min(bands, len(rate) // MIN_MEAN_ROWS))
    band = quantile_bands(rate, count, volume, MIN_CELL)
    totals = compared.totals(band)
    volumes = np.bincount(band, volume).astype(float)
    figures = (np.bincount(band), volumes, totals.expected / volumes)
    return tuple(map(Band, *(values.tolist() for values in figures), totals.intervals(volumes)))
