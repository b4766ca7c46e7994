"""How far each column's shift, alone, moves the mean prediction."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.deploy.monitor.sums import quantiles
from fitwell.fitted.model import Model, by_class
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.profile import MISSING, Profile, TrainingDistribution
from fitwell.table.values import numbers

DRAWN_ROWS = 2000  # enough to place each of the 40 quantiles 50 times


def effects(model: Model, profile: Profile, shares: Mapping[str, Floats], sample: pl.DataFrame) -> dict[str, Floats]:
    """The mean prediction of some new rows with a column drawn from its new distribution, less that with the column
    drawn from its distribution in training. Both draws take the same quantiles, so no shift gives exactly no effect.

    A column for which the model can then score no row is left out.
    """
    volume = Outcomes(model.task, sample).volume
    rng = np.random.default_rng(0)
    places = (np.arange(DRAWN_ROWS) + 0.5) / DRAWN_ROWS
    rows = sample[rng.permutation(quantiles(np.arange(len(sample), dtype=float), volume, places)).astype(int)]
    exposure = Outcomes(model.task, rows).exposure[:, None]
    found = {}
    for name, now in shares.items():
        seen = profile.columns[name]
        if seen.levels is None:
            known = ~np.isnan(x := numbers(sample[name]))
            slices = (np.arange(len(seen.quantiles)) + 0.5) / max(len(seen.quantiles), 1)
            values = quantiles(x[known], volume[known], slices) if known.any() else np.zeros(0)
            pair = [_numbers(np.array(seen.quantiles), seen.shares[MISSING], places)]
            pair.append(_numbers(values, now[MISSING], places))
        else:
            pair = [_levels(seen, np.array(seen.shares), places), _levels(seen, now, places)]
        old, new = (by_class(model.mean(rows.with_columns(column.alias(name)))) / exposure for column in pair)
        if (scored := ~np.isnan(old[:, 0] + new[:, 0])).any():
            found[name] = (new - old)[scored].mean(axis=0)
    return found


def _numbers(values: Floats, missing: float, places: Floats) -> pl.Series:
    slices = np.minimum(places / max(1 - missing, 1e-12) * len(values), len(values)).astype(int)
    return pl.Series(np.append(values, np.nan)[slices], nan_to_null=True)


def _levels(seen: TrainingDistribution, shares: Floats, places: Floats) -> pl.Series:
    """One rare level stands for all, and a label longer than any known one for the new levels."""
    levels = seen.levels or ()
    new = "?" + max(levels, key=len, default="")
    rare = next((level for level in levels if level not in seen.common), new)
    bins = np.minimum(np.searchsorted(np.cumsum(shares), places), seen.size - 1)
    return pl.Series([*seen.common, rare, new, None], dtype=pl.String).gather(bins)
