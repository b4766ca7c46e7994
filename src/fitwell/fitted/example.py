"""A row to rate by hand."""

import polars as pl

from fitwell.design.nodes import columns_of
from fitwell.fitted.rating import Rating
from fitwell.table.source import ROW

_QUANTILE = 0.3  # of each number, which is usual but seldom on its table's base line
_DIGITS = 3  # of a measurement, so that the example is no one's own


def example_row(rating: Rating, frame: pl.DataFrame) -> pl.DataFrame:
    """Usual values of conformed rows, each chosen alone. Only the columns of a place are chosen together."""
    values: dict[str, pl.Series] = {}
    for dimension in (side for table in rating.tables for side in table.dimensions if columns_of(side.value)):
        own = frame.select(pl.selectors.by_name(columns_of(dimension.value))).fill_nan(None)
        own = own.drop_nulls() if len(own.drop_nulls()) else own
        if dimension.kind == "levels":
            counts = own.group_by(own.columns).agg(pl.len().alias("\0rows"))
            usual = counts.sort(["\0rows", *own.columns], descending=True).select(pl.selectors.by_name(own.columns))[0]
        else:
            usual = own.quantile(_QUANTILE, "lower")
            is_measured = not dimension.dates and isinstance(usual.item(), float) and usual.item() % 1
            usual = usual.select(pl.all().round_sig_figs(_DIGITS)) if is_measured else usual
        values = usual.to_dict() | values
    return pl.DataFrame(values or {ROW: [1]})
