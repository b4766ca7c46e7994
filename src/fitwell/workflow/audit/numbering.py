"""Whether whole numbers name things or measure them."""

import numpy as np
import polars as pl
from scipy.special import chdtrc

from fitwell.core.arrays import Floats
from fitwell.table.values import numbers

MIN_LABELS = 15  # among fewer, a curve with a few turns is as ragged as labels are
MAX_SPREAD = 1.5  # of the range over the number of labels, in a numbering that has lost a few
MAX_SHARE = 0.25  # of the rows at one value: more is the usual number of something
ALPHA = 1e-6  # every column of whole numbers is tested, and a false call spoils a predictor


def whole_numbers(column: pl.Series) -> Floats | None:
    """The values that are not missing, if there are any and they are all whole."""
    if not column.dtype.is_numeric():
        return None
    x = numbers(column)
    x = x[~np.isnan(x)]
    return x if len(x) and np.isfinite(x).all() and (x == np.round(x)).all() else None


def are_years(x: Floats) -> bool:
    return bool(x.min() >= 1600 and x.max() <= 2100)


def looks_numbered(x: Floats) -> bool:
    """The values run 1, 2, 3 and so on, or they are equally long, with three digits or more, and not round."""
    labels = np.unique(x)
    if labels[0] < 0 or are_years(labels):
        return False
    if labels[0] <= 1:
        return bool(labels[-1] <= MAX_SPREAD * len(labels))
    is_long = labels[0] >= 100 and np.ptp(np.floor(np.log10(labels))) == 0
    return bool(is_long and np.mean(labels % 5 == 0) < 0.5)


def is_arbitrary(x: Floats, y: Floats) -> bool:
    """Whether the target differs between the values of `x`, and between neighbouring values as much as between any.

    This is von Neumann's mean square successive difference, of the target's means by value. Along a measurement it is
    the variance within values, whatever the effect. Along labels it is as large as the variance between them.
    """
    known = ~np.isnan(x + y)
    y = y[known]
    _, label, rows = np.unique(x[known], return_inverse=True, return_counts=True)
    if len(rows) < MIN_LABELS or len(y) < 2 * len(rows) or rows.max() > MAX_SHARE * len(y):
        return False
    if rows.var() > max(rows.mean(), np.mean(np.square(np.diff(rows)))):
        return False  # the counts vary, and smoothly, as in a histogram
    means = np.bincount(label, y) / rows
    within = np.square(y - means[label]).sum() / (len(y) - len(rows))
    between = rows @ np.square(means - y.mean()) / (len(rows) - 1)
    successive = np.mean(np.square(np.diff(means)) / (1 / rows[1:] + 1 / rows[:-1]))
    if not within or successive < max(2 * within, between / 2):
        return False
    freedom = 2 * (len(rows) - 1) / 3  # successive differences overlap
    return bool(chdtrc(freedom, freedom * successive / within) < ALPHA)
