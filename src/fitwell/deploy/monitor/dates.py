"""Columns that tell the time. New rows are later by their nature, so that is no drift."""

from collections.abc import Sequence

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.deploy.monitor.results import Shift
from fitwell.fitted.model import Model
from fitwell.fitted.profile import TrainingDistribution
from fitwell.table.schema import Kind

FIRST_YEAR = 1900  # whole numbers that all lie between these two are taken for calendar years
LAST_YEAR = 2100  # a judgement: whole numbers beyond it are not taken for years
MAX_YEARS_LATER = 50  # a date further past the last of training is a placeholder, such as 9999-12-31
DAYS_A_YEAR = 365.25  # on average, with leap years


def latest_credible(seen: TrainingDistribution, kind: Kind) -> float | None:
    """For a column of dates or calendar years, the latest value that the passing of time explains."""
    if not seen.quantiles:
        return None
    if kind == "date":
        return seen.most + MAX_YEARS_LATER * DAYS_A_YEAR
    are_whole = all(float(value).is_integer() for value in seen.quantiles)
    return seen.most + MAX_YEARS_LATER if are_whole and FIRST_YEAR <= seen.least <= seen.most <= LAST_YEAR else None


def follows_time(model: Model, columns: Sequence[Shift]) -> bool:
    """Whether the prediction moves with the time alone: the model reads dates that have moved on, or the column that
    is not tested since it tells the time.
    """
    steady = {shift.name for shift in columns if not shift.is_later}
    return not steady.issuperset(model.predictor.columns)


def time_sums(seen: TrainingDistribution, latest: float, x: Floats, volume: Floats) -> Floats:
    """The exposure that is later than all of training, yet credible; and the exposure times its rank among the values
    of training, from -1 to 1, which is positive if the dates have moved on.
    """
    credible = (x >= seen.least) & (x <= latest)
    side = np.searchsorted(seen.quantiles, x, "left") + np.searchsorted(seen.quantiles, x, "right")
    return np.array([volume @ (credible & (x > seen.most)), volume @ (credible * (side / len(seen.quantiles) - 1))])
