"""The base and the tables of a linear model, with the effects of all its classes together."""

from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.design.underlying import renamed, underlying, underlying_variables
from fitwell.fitted.dimensions import Dimension, look_up
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.rating import Rating, RatingTable
from fitwell.fitted.tariff import Tariff

MAX_POINTS = 10_000  # at which a smooth curve is traced; straight lines between them miss it by parts in a million


@dataclass(frozen=True, eq=False)
class SourceTable:
    """`effects` has an axis for each dimension, and a last one for the classes."""

    name: str
    dimensions: tuple[Dimension, ...]
    effects: Floats

    def look_up(self, frame: pl.DataFrame) -> Floats:
        """A column for each class."""
        return look_up(self.dimensions, self.effects, frame)


def sources_of(model: Model, rating: Rating | None) -> tuple[Floats, list[SourceTable]]:
    """A readable model is its tables. Any other linear model needs its `rating`."""
    predictor = model.predictor
    if isinstance(predictor, Tariff):
        pairs = zip(predictor.plan.tables, predictor.effects, strict=True)
        return predictor.base, [
            SourceTable(t.name, t.dimensions, effects.reshape(*t.shape, -1)) for t, effects in pairs
        ]
    if rating is None or predictor.linear is None:
        raise FitwellError(
            "This model keeps no rating tables. Give its training rows as `data` in fw.to_csv, or export a study's."
        )
    sources: dict[tuple[Dimension, ...], SourceTable] = {}
    for table in rating.tables:
        column = rating.column(table)
        dimensions, effect = (
            (table.dimensions, table.effect) if table.exact else _traced(table, predictor.linear, column)
        )
        empty = SourceTable(table.name, dimensions, np.zeros((*effect.shape, len(rating.base))))
        sources.setdefault(dimensions, empty).effects[..., column] = effect
    return np.array(rating.base), list(sources.values())


def _traced(table: RatingTable, linear: Linear, column: int) -> tuple[tuple[Dimension], Floats]:
    """A smooth curve through many more points than its table shows."""
    curve = next(dimension for dimension in table.dimensions if not dimension.exact)
    node = underlying(curve.value)
    terms = [(term, span) for term, span in linear.design if node in underlying_variables(term)]
    if node is None or any(len(underlying_variables(term)) > 1 for term, _ in terms):
        raise FitwellError(
            f"`{curve.name}` has a smooth curve that interacts with another variable, which tables can only approach. "
            "Export the readable model, use bands() or hinge() for it, or export this model as SQL."
        )
    low = curve.points[0]
    high = curve.points[-1]
    whole = curve.whole if high - low < MAX_POINTS else None
    grid = np.arange(ceil(low), floor(high) + 1.0) if whole else np.linspace(low, high, MAX_POINTS)
    points = np.sort(np.r_[curve.points, np.setdiff1d(grid, curve.points)])
    is_under = np.r_[points[:-1] == points[1:], False]
    blanks = [] if curve.blank is None else [np.nan]
    frame = pl.DataFrame({"x": np.r_[np.where(is_under, np.nextafter(points, -np.inf), points), blanks]})
    beta = linear.coefficients.reshape(len(linear.coefficients), -1)[:, column]
    effect = np.sum([renamed(term, {node: "x"}).effect(frame, beta[span]) for term, span in terms], axis=0)
    traced = replace(
        curve,
        labels=("",) * len(frame),
        points=tuple(points.tolist()),
        blank=len(points) if blanks else None,
        whole=whole,
    )
    known = np.flatnonzero(np.isfinite(table.effect))[0]
    shift = table.effect[known] - effect[np.searchsorted(points, curve.points[known])]
    return (traced,), effect + shift
