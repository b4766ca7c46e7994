"""Rows that form a series in time, though no time was declared. This rule runs before the seal.

A row of a series is much like its neighbours. A random split tests it on a model that has seen them, so any column that
wanders slowly seems to predict it: Granger and Newbold's spurious regression. As they do, this looks at the serial
correlation of the target. A steady trend or a weekly pattern amid noise is no such dependence, and is taken out first.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.finding import Finding, Option
from fitwell.design.nodes import Column, call, evaluate
from fitwell.table.schema import kind_of
from fitwell.table.source import ROW
from fitwell.table.value_counts import ValueCounts
from fitwell.table.values import numbers
from fitwell.workflow.audit.names import CALENDAR, NUMBERING, TIME, words
from fitwell.workflow.audit.numbering import are_years, whole_numbers
from fitwell.workflow.audit.personal import personal_kind
from fitwell.workflow.audit.placeholders import find_placeholders
from fitwell.workflow.audit.strength import ranks, scores

SERIES_CODE = "series"  # the finding's code

MIN_TIMES = 10  # fewer are too few to test on later ones
MAX_MISSING = 0.02  # rows without a time are left out, so they must be few
MIN_DEPENDENCE = 0.5  # at which a row's two neighbours give away 40% of its variance
MIN_DRIFT = 0.8  # the same with the trend left in, for a series that is little else
MIN_Z = 3  # standard errors of a serial correlation
MIN_ROWS = 30  # in fewer, a variance ratio is mostly chance
LAG = 7  # long enough for a walk to leave its noise behind, and a whole week
SPANS = 50  # a longer table allows a longer lag, in which a steady trend still hardly moves
MIN_VARIANCE_RATIO = 2  # of changes over a lag to those over one step: the lag for a random walk, and 1 for noise
MIN_PERSISTENCE = 0.65  # the correlation at LAG: a walk of 200 steps has about 0.8, and neighbouring towns 0.5
MIN_TURNS = 0.1  # the share of steps at which the target turns: a half for a random walk, and none if it is sorted
ROWS_A_LEVEL = 10  # that it takes to estimate a calendar effect


def find_series(sample: pl.DataFrame, target: str, names: Sequence[str]) -> str | None:
    """The column along which the target is serially dependent. Dates come first, and then the finest."""
    y = scores(sample[target])
    if not y.std():
        return None
    columns = sorted(
        (sample[name] for name in names),
        key=lambda column: (not column.dtype.is_temporal(), -column.n_unique(), column.name),
    )
    for column in columns:
        if _is_time(column) and _is_dependent(sample, column.name, y, names):
            return column.name
        if _is_counter(column) and is_random_walk(y[np.argsort(numbers(column))], is_numbered=True):
            return column.name
    return None


def timed(name: str, target: str) -> Finding:
    message = (
        f"The rows form a series along `{name}`: `{target}` stays close to its earlier values. So `{name}` is taken "
        "as the time, and the models are tested on later rows than they learn from."
    )
    by_time = Option("time", name)
    keep = Option("keep", name)
    remedy = f"Confirm this with {by_time}. If new rows will fall between these, give {keep}."
    return Finding(SERIES_CODE, "warning", message, remedy, (name,), options=(by_time, keep))


def untimed(name: str, target: str) -> Finding:
    message = (
        f"The rows form a series along `{name}`, but this folder's test rows were sealed at random, and stay so. The "
        f"scores flatter the model, since `{target}` stays close to its values in the training rows on either side."
    )
    keep = Option("keep", name)
    remedy = f"Study in a new folder. If new rows will fall between these, give {keep}."
    return Finding("series-across-splits", "danger", message, remedy, (name,), options=(keep,))


def serial_rows(sample: pl.DataFrame, target: str, names: Sequence[str]) -> list[Finding]:
    """With no column for the time, the rows' order is all that shows a series, and nothing to split it by."""
    rows = sample.sort(ROW)
    if not is_random_walk(scores(rows[target])):
        return []
    if not any(is_random_walk(ranks(numbers(rows[name]))) for name in names if rows[name].dtype.is_numeric()):
        return []
    message = (
        f"The rows seem to be a series in time: `{target}` and some predictors stay close to their values in the row "
        "before. They were split at random, which makes even unrelated series seem to predict each other."
    )
    remedy = "Add a column with each row's time or number, and name it with `--time`. For subjects, give `--group`."
    return [Finding("serial-rows", "danger", message, remedy, (target,), options=(Option("time"), Option("group")))]


def _is_time(column: pl.Series) -> bool:
    """Dates, years, or periods that are named as such. A month or an hour that comes round again is no time."""
    is_date = kind_of(column.name, column.dtype) == "date"
    if not is_date and not column.dtype.is_numeric():
        return False
    value_counts = ValueCounts.of(numbers(column))
    if len(value_counts.values) < MIN_TIMES or value_counts.missing > MAX_MISSING * len(column):
        return False
    found = words(column.name)
    if is_date:
        is_time = personal_kind(column) is None
    elif found & CALENDAR and found <= CALENDAR | NUMBERING:
        never_recurs = len(value_counts.values) == value_counts.total or bool(found & {"date", "period", "timestamp"})
        is_time = never_recurs or are_years(value_counts.values)
    else:
        is_time = are_years(value_counts.values) and _is_counter(column)
    return is_time and bool(np.isfinite(value_counts.values).all()) and not find_placeholders(value_counts, is_date)


def _is_counter(column: pl.Series) -> bool:
    """Whole numbers without a tie, which is how row numbers look in a sample too, and evenly spread."""
    x = whole_numbers(column)
    if x is None or len(x) < max(len(column), MIN_TIMES) or len(np.unique(x)) < len(x):
        return False
    return bool(np.abs((x - x.min()) / np.ptp(x) - ranks(x)).max() < 0.03)


def _is_dependent(sample: pl.DataFrame, name: str, y: Floats, names: Sequence[str]) -> bool:
    """Several rows of one time count by their mean, unless each belongs to its own series, as in a panel."""
    known = ~np.isnan(numbers(sample[name]))
    sample = sample.filter(known)
    y = y[known]
    times, time = np.unique(numbers(sample[name]), return_inverse=True)
    calendar = _calendar(sample, name)
    detrended = y - np.polynomial.Polynomial.fit(time, y, 1)(time)
    whole = np.zeros(len(y), np.int64)
    if len(times) == len(y) and _exceeds(_within(y, calendar), whole, time, MIN_DRIFT):
        return True
    units = [whole, *_units(sample, time, [other for other in names if other != name])]
    return any(_exceeds(_within(detrended, [unit, *calendar]), unit, time, MIN_DEPENDENCE) for unit in units)


def _calendar(sample: pl.DataFrame, name: str) -> list[Ints]:
    """Each row's month, weekday and hour, where they come round often enough."""
    if kind_of(name, sample.schema[name]) != "date":
        return []
    days = np.ptp(numbers(sample[name]))
    parts = [part for part, cycle in {"month": 365, "weekday": 7, "hour": 1}.items() if days >= 2 * cycle]
    levels = [np.unique(evaluate(call(part, Column(name)), sample), return_inverse=True)[1] for part in parts]
    return [level for level in levels if len(level) >= ROWS_A_LEVEL * (level.max() + 1)]


def _units(sample: pl.DataFrame, time: Ints, names: Sequence[str]) -> Iterator[Ints]:
    """The columns whose labels have one row at each time, as countries or shops do."""
    if len(time) < 2 * (time.max() + 1):
        return
    for name in names:
        if not words(name) & TIME and sample[name].n_unique() <= len(time) / MIN_TIMES:
            unit = sample[name].rank("dense").fill_null(0).to_numpy().astype(np.int64)
            if len(np.unique(unit * len(time) + time)) == len(time):
                yield unit


def _within(y: Floats, groupings: Sequence[Ints]) -> Floats:
    """What is left after the mean, and then the means of each grouping in turn."""
    y = y - y.mean()
    for group in groupings:
        y = y - (np.bincount(group, y) / np.maximum(np.bincount(group), 1))[group]
    return np.asarray(y)


def _exceeds(residuals: Floats, unit: Ints, time: Ints, limit: float) -> bool:
    """Whether rows of one unit at successive times have so high a correlation, beyond chance."""
    cells, cell = np.unique(unit * len(time) + time, return_inverse=True)
    means = np.bincount(cell, residuals) / np.bincount(cell)
    products = (means[1:] * means[:-1])[np.diff(cells // len(time)) == 0]
    variance = np.mean(np.square(residuals))
    return bool(variance > 1e-12 and products.mean() >= variance * max(limit, MIN_Z / np.sqrt(len(products))))


def is_random_walk(y: Floats, is_numbered: bool = False) -> bool:
    """Lo and MacKinlay's variance ratio, which tells a walk from a table that was sorted by something.

    Sorted by the target, a table never turns back. Sorted by a predictor, it has the same noise at any short lag.
    Rows that someone numbered take less evidence: they need only be close to the next, and may spread over a longer
    lag, at which medians ignore the few jumps of a sorted table.
    """
    y = y[~np.isnan(y)]
    if len(y) < MIN_ROWS:
        return False

    def squares(lag: int) -> Floats:
        return np.square(y[lag:] - y[:-lag])

    if is_numbered:
        is_close = squares(1).mean() <= 2 * (1 - MIN_DRIFT) * y.var()
        spreads = np.median(squares(max(LAG, len(y) // SPANS))) > MIN_VARIANCE_RATIO * np.median(squares(1))
    else:
        is_close = squares(LAG).mean() <= 2 * (1 - MIN_PERSISTENCE) * y.var()
        spreads = squares(LAG).mean() > MIN_VARIANCE_RATIO * squares(1).mean()
    steps = np.diff(y)
    turns = np.mean(steps[1:] * steps[:-1] < 0) >= MIN_TURNS
    return bool(is_close and spreads and turns)
