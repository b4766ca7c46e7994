"""A smooth's values on a grid, with bands."""

from collections.abc import Collection
from itertools import product
from math import inf

import numpy as np
import polars as pl
from scipy import sparse
from scipy.spatial import KDTree

from fitwell.core.arrays import Floats, Mask
from fitwell.design.penalised.smooths import Smooth, row_products
from fitwell.design.terms import Factor
from fitwell.fitted.coefficients import critical
from fitwell.learn.penalised.fitting import PenalisedModelFit

_POINTS = {1: 200, 2: 80, 3: 15}  # along each variable of a smooth with so many, which draws as a smooth line or map
_MIN_POINTS_A_PIECE = 5  # of a curve, however many knots it has
_NEAR = {1: 0.1, 2: 0.1, 3: 0.2}  # of each variable's range, as in mgcv's plots; rows lie further apart in three
_NEAR_ON_MAP = 0.05  # of its longer side, which keeps the outline of a country
_MILLISECONDS_A_DAY = 86_400_000  # a model holds dates as days


def curve_table(
    fitted: PenalisedModelFit, smooth: Smooth, classes: tuple[str, ...], dates: Collection[str], level: float, df: float
) -> pl.DataFrame:
    """A smooth on a grid over its knots, on the scale of the link. Variables among the `dates` are given as dates.

    The band includes the error of the overall level, without which it would pinch where a nearly straight curve
    crosses 0 (Marra and Wood, 2012).
    """
    grid = _grid(smooth)
    products = row_products([spline.basis(values) for spline, values in zip(smooth.splines, grid, strict=True)])
    is_centred = smooth.scale is None and fitted.design.plain.intercept
    level_variance = fitted.dispersion / fitted.posterior.quadratic.gram.dense[0, 0] if is_centred else 0.0
    places = [_labelled(name, values, name in dates) for name, values in zip(smooth.names, grid, strict=True)]
    stored = fitted.design.stored
    size = products.shape[1]
    tables = []
    for outcome, copy in product(range(1, len(classes)) if len(classes) > 2 else [0], range(len(smooth.copies))):
        start = outcome * stored.layout.width + stored.groups[smooth.label].start + copy * size
        rows = sparse.csr_array(products) @ fitted.to_stored[start : start + size]
        error = np.sqrt(fitted.errors(rows) ** 2 + level_variance)
        table = estimates(rows @ fitted.fit.beta, error, level, df).with_columns(near_data=_near(smooth, grid, copy))
        if outcome:
            table.insert_column(0, pl.lit(classes[outcome]).alias("class"))
        labels = list(places)
        if isinstance(smooth.by, Factor):
            labels.append(pl.Series(smooth.by.label, [smooth.by.levels[copy]] * len(table)))
        labels = [label.alias(f"{label.name}_") if label.name in table.columns else label for label in labels]
        tables.append(pl.DataFrame(labels).hstack(table))
    return pl.concat(tables)


def estimates(value: Floats, error: Floats, level: float, df: float = inf) -> pl.DataFrame:
    margin = critical(level, df) * error
    return pl.DataFrame(
        {"estimate": value, "std_error": error, "conf_low": value - margin, "conf_high": value + margin}
    )


def _grid(smooth: Smooth) -> list[Floats]:
    """The last variable changes fastest. A curve has as many points in each piece, so most are where the rows are."""
    count = _POINTS[len(smooth.splines)]
    if len(smooth.splines) == 1:
        knots = smooth.splines[0].knots
        steps = np.linspace(0, len(knots) - 1, max(count, _MIN_POINTS_A_PIECE * len(knots)))
        return [np.interp(steps, np.arange(len(knots)), knots)]
    axes = [np.linspace(spline.knots[0], spline.knots[-1], count) for spline in smooth.splines]
    return [values.ravel() for values in np.meshgrid(*axes, indexing="ij")]


def _labelled(name: str, values: Floats, is_date: bool) -> pl.Series:
    if not is_date:
        return pl.Series(name, values)
    return pl.Series(name, np.round(values * _MILLISECONDS_A_DAY).astype("datetime64[ms]"))


def _near(smooth: Smooth, grid: list[Floats], copy: int) -> Mask:
    """Which points of the grid lie near some row of the training data, or of that level of `by`."""
    cells = np.column_stack([axis.values[at] for axis, at in zip(smooth.cells.axes, smooth.cells.places, strict=True)])
    if isinstance(smooth.by, Factor):
        cells = cells[cells[:, -1] == copy, :-1]
    ranges = np.ptp(grid, axis=1)
    reach = _NEAR[len(ranges)] * ranges
    if smooth.function == "geo":
        lengths = np.array([np.cos(np.radians(grid[1].mean())), 1])
        reach = _NEAR_ON_MAP * np.max(ranges * lengths) / lengths
    return np.asarray(KDTree(cells / reach).query(np.column_stack(grid) / reach)[0] < 1)
