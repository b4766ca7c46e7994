"""A robust measure of the level of skewed amounts.

A few huge claims can hide any inflation in a total. The number of claims times their geometric mean moves just as the
total does when claims grow dearer or more frequent, and is much steadier: it is the delta-lognormal estimate of the
total (Aitchison, 1955), up to a factor that depends on the spread of the amounts alone.
"""

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.metrics import Estimate
from fitwell.core.task import Task


def has_skewed_amounts(task: Task) -> bool:
    return task.family.support.is_amount


def amount_sums(actual: Floats, expected: Floats) -> Floats:
    """Sums of the products of four terms by row: 1, whether there is an amount, its log, and the expected amount."""
    is_positive = actual > 0
    terms = np.array([np.ones(len(actual)), is_positive, np.log(np.where(is_positive, actual, 1)), expected])
    return np.asarray(terms @ terms.T)


def log_robust_ratio(sums: Floats, inflation: float) -> Estimate | None:
    """log(number × geometric mean / expected total), with the delta method's error, if there is any amount."""
    _, count, logs, expected = sums[0]
    if not count:
        return None
    mean_log = logs / count
    gradient = np.array([0, (1 - mean_log) / count, 1 / count, -1 / expected])
    variance = inflation * max(gradient @ sums @ gradient, 0)
    return Estimate(float(np.log(count / expected) + mean_log), float(np.sqrt(variance)))
