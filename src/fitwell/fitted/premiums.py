"""A column that stands in for a model: today's premiums, or the predictions of a model that is not at hand."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.metrics import ratio
from fitwell.core.task import Task
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.schema import kind_of
from fitwell.table.values import numbers

MAX_POWER_GAP = 0.25  # from 0 or 1; short policies are often worse risks, which moves the power by about 0.1
MAX_CHANCE = 0.999  # of a premium that is scaled to a probability, which at 1 would have an infinite loss


@dataclass(frozen=True, eq=False)
class Premiums:
    """`values` are as written, or NaN. Times `scale` they are on the basis of a prediction, which covers the row's
    whole exposure and one unit of its weight.
    """

    name: str
    values: Floats
    scale: Floats
    is_per_weight: bool = True
    findings: tuple[Finding, ...] = ()

    @classmethod
    def of(cls, column: pl.Series, rows: Outcomes) -> "Premiums":
        """The basis is told from the power of the exposure, or of the weight, that the values are in proportion to."""
        task = rows.task
        name = column.name
        require_one_output(task, name)
        require_numbers(name, column.dtype)
        values = numbers(column)
        values = np.where(np.isfinite(values), values, np.nan)
        if task.exposure and _has_power(values, rows.exposure, 0):
            message = f"`{name}` does not grow with `{task.exposure}`, so it is taken as an amount for one unit of it."
            return cls(name, values, rows.exposure, findings=(Finding("premium-basis", "info", message, "", (name,)),))
        if task.weights and _has_power(values, rows.weight, 1):
            message = f"`{name}` is in proportion to `{task.weights}`, so it is taken as a total over that weight."
            scale = 1 / np.where(rows.weight > 0, rows.weight, np.nan)
            return cls(name, values, scale, False, (Finding("premium-basis", "info", message, "", (name,)),))
        return cls(name, values, np.ones(len(values)))

    @property
    def means(self) -> Floats:
        return self.values * self.scale


def require_one_output(task: Task, name: str) -> None:
    if task.outputs > 1:
        raise FitwellError(
            f"`{task.target}` has more than two classes, so the one column `{name}` cannot stand for a model of it. "
            "Model one class with `positive`."
        )


def require_numbers(name: str, dtype: pl.DataType) -> None:
    if kind_of(name, dtype) != "number":
        raise FitwellError(f"`{name}` must hold premiums or predictions, but it does not hold numbers. Correct it.")


def rebased(rows: Outcomes, premiums: Floats, mean: Floats) -> Floats:
    """Positive premiums, scaled to the total of a model's means. That takes out their loadings and their currency."""
    scaled = premiums * (rows.weight @ mean) / (rows.weight @ premiums)
    return np.asarray(np.minimum(scaled, MAX_CHANCE) if rows.task.family.support.is_proportion else scaled)


def _has_power(values: Floats, size: Floats, power: int) -> bool:
    """Whether the slope of log(values) on log(size) is near that power, beyond noise."""
    known = (values > 0) & (size > 0) & np.isfinite(size)
    if len(np.unique(size[known])) < 2:
        return False
    x, y = (logs - logs.mean() for logs in (np.log(size[known]), np.log(values[known])))
    slope = ratio(x * y, x * x)
    return abs(slope.value - power) < MAX_POWER_GAP and power - 0.5 < slope.low and slope.high < power + 0.5
