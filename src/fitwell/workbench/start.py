"""A table that has no study yet: its columns, and the options that the user picks for them."""

from typing import Annotated, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

from fitwell.core.families import FAMILIES
from fitwell.deploy.service.schema import Json
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.samples import sampled
from fitwell.table.schema import kind_of
from fitwell.table.source import collect
from fitwell.workflow.options import Effort
from fitwell.workflow.setup import SAMPLE_ROWS

EXAMPLES = 4  # of a column's values, which fit one line


class Choices(BaseModel):
    """The options that the page may give a first study. None names a file or a host."""

    model_config = ConfigDict(extra="forbid")

    target: Annotated[str, Field(min_length=1)]
    exposure: str | None = None
    weights: str | None = None
    offset: str | None = None
    group: str | None = None
    time: str | None = None
    claims: str | None = None
    current: str | None = None
    drop: list[str] | None = None
    categorical: list[str] | None = None
    control: list[str] | None = None
    protected: list[str] | None = None
    family: str | None = None
    goal: Literal["auto", "explain", "predict"] | None = None
    effort: Effort | None = None


def columns(table: OpenedTable) -> Json:
    """Each column alone, so that nothing is shown of how it goes with a target before the test rows are sealed."""
    sample = collect(sampled(table.rows(list(table.schema)), SAMPLE_ROWS))
    return {
        "rows": table.count,
        "sampled": len(sample),
        "columns": [_column(sample[name]) for name in table.schema if not sample[name].dtype.is_nested()],
        "findings": table.findings,
        "families": list(FAMILIES),
    }


def _column(column: pl.Series) -> Json:
    distinct = column.drop_nulls().unique(maintain_order=True)
    return {
        "name": column.name,
        "kind": kind_of(column.name, column.dtype),
        "missing": column.null_count() / max(len(column), 1),
        "distinct": len(distinct),
        "examples": list(map(str, distinct.head(EXAMPLES))),
    }
