"""One column at a time: its distribution, and the target along it."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.assess.association import Association
from fitwell.core.arrays import Floats, Ints
from fitwell.core.families import QuasiPoisson
from fitwell.core.privacy import MIN_CELL
from fitwell.core.task import Task
from fitwell.design.binning import Bands
from fitwell.design.preparation import MISSING, OTHER
from fitwell.fitted.actual_expected import ActualExpectedRows
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.schema import Kind, kind_of
from fitwell.table.values import coded, level_counts, numbers, ordered

MAX_LEVELS = 20  # as many as one chart can label
_MAX_BINS = 30  # of a histogram: the customary number
_MAX_BANDS = 12  # along which the target is shown; a judgement, as more would be noisy
_TAIL = 0.01  # the share at each end that a histogram may leave out, so that outliers do not squash it


@dataclass(frozen=True, eq=False)
class Trend:
    """The target's mean, with a 95% interval, in each level or band of a column; or with more than two classes, a
    column of shares for each. `places` are the bands' mean values, or the levels' positions. Rows that lack a number
    come last, at NaN. Those of fewer than `MIN_CELL` rows are left out.
    """

    places: Floats
    rows: Ints
    means: Floats
    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class ColumnProfile:
    """`counts` are the rows of each of `levels`, or between each two `edges`, which leave `beyond` rows out.

    Numbers and dates have a `mean`, a `deviation` and five `quantiles`: the least, the quartiles and the greatest.
    """

    name: str
    kind: Kind
    rows: int
    missing: int
    distinct: int
    counts: Ints
    levels: tuple[str, ...] = ()
    edges: tuple[float, ...] = ()
    beyond: int = 0
    mean: float | None = None
    deviation: float | None = None
    quantiles: tuple[float, ...] = ()
    trend: Trend | None = None
    association: Association | None = None


def pooled(column: pl.Series) -> pl.Series:
    """Text with its largest levels alone. None that fewer than `MIN_CELL` rows have is ever named."""
    counts = level_counts(column)
    levels = ordered({level for level in counts if level is not None}, column.dtype)
    if len(levels) > MAX_LEVELS or any(counts[level] < MIN_CELL for level in levels):
        largest = set(sorted(levels, key=lambda level: -counts[level])[: MAX_LEVELS - 1])
        levels = [*(one for one in levels if one in largest and counts[one] >= MIN_CELL and one != OTHER), OTHER]
    text = column.cast(pl.String)
    named = text.cast(pl.Enum(levels), strict=False)
    return named.scatter((named.is_null() & text.is_not_null()).arg_true(), OTHER) if OTHER in levels else named


def profile_of(column: pl.Series, shown: pl.Series) -> ColumnProfile:
    """`shown` is the column after pooling."""
    name = column.name
    kind = kind_of(column.name, column.dtype)
    rows = len(column)
    if kind == "text":
        levels, places = coded(shown)
        names = (*levels, *([MISSING] if shown.has_nulls() else []))
        return ColumnProfile(
            name, kind, rows, shown.null_count(), column.drop_nulls().n_unique(), np.bincount(places), names
        )
    x = numbers(column)
    x = np.sort(x[np.isfinite(x)])
    if not len(x):
        return ColumnProfile(name, kind, rows, rows, 0, np.zeros(0, int))
    edges = _edges(x)
    counts = np.histogram(x, edges)[0]
    return ColumnProfile(
        name,
        kind,
        rows,
        missing=rows - len(x),
        distinct=1 + int(np.count_nonzero(np.diff(x))),
        counts=counts,
        edges=tuple(edges.tolist()),
        beyond=len(x) - int(counts.sum()),
        mean=float(x.mean()),
        deviation=float(x.std(ddof=1)) if len(x) > 1 else None,
        quantiles=tuple(np.quantile(x, np.linspace(0, 1, 5)).tolist()),
    )


def _edges(x: Floats) -> Floats:
    """Equal bins over sorted values, without a tail so long that it would squeeze all other rows into a few."""
    low, high = np.quantile(x, [_TAIL, 1 - _TAIL], method="nearest")
    reach = (high - low) or np.inf
    low = x[0] if low - x[0] < reach else low
    high = x[-1] if x[-1] - high < reach else high
    bins = int(np.clip(2 * np.sqrt(len(x)), 5, _MAX_BINS))
    if (x == np.round(x)).all() and max(-low, high) < 1e15:  # each bin then holds equally many whole numbers
        step = np.ceil((high - low + 1) / bins)
        return np.asarray(low - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1))
    return np.linspace(low, high, bins + 1) if low < high else np.array([low - abs(low) / 2, low + abs(low) / 2])


def trend_of(column: pl.Series, frame: pl.DataFrame, task: Task) -> Trend:
    """A band's mean is Σwy / Σwe, for weights w and exposures e."""
    bands, places = _bands(column)
    rows = np.bincount(bands)
    shown = rows >= MIN_CELL
    outcomes = Outcomes(task, frame)
    volume = np.bincount(bands, outcomes.volume)
    if task.outputs > 1:
        shares = np.column_stack([np.bincount(bands, outcomes.weight * y) / volume for y in outcomes.observed.T])[shown]
        return Trend(places[shown], rows[shown], shares, shares, shares)
    means = np.bincount(bands, outcomes.weight * outcomes.y) / volume
    if not task.family.support.is_proportion and outcomes.y.min() >= 0:
        # No model says how large an event is in a band that has none, so it is taken to be alike in all bands.
        outcomes = Outcomes(replace(task, family=QuasiPoisson(link="log")), frame)
    low, high = ActualExpectedRows.of(outcomes, means[bands] * outcomes.exposure).totals(bands).limits()
    return Trend(places[shown], rows[shown], means[shown], (low / volume)[shown], (high / volume)[shown])


def _bands(column: pl.Series) -> tuple[Ints, Floats]:
    if kind_of(column.name, column.dtype) == "text":
        places, levels = np.unique(coded(column)[1], return_inverse=True)
        return levels, places.astype(float)
    x = numbers(column)
    count = int(np.clip(np.count_nonzero(~np.isnan(x)) // 25, 3, _MAX_BANDS))
    bands = Bands.of(column, max_bands=count, max_values=_MAX_BANDS).index
    return bands, np.bincount(bands, x) / np.bincount(bands)
