"""The column of today's premiums, which the models are compared with and never see."""

from collections.abc import Collection, Mapping

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.fitted.premiums import require_numbers
from fitwell.table.schema import find_column
from fitwell.workflow.options import Options


def current_column(
    options: Options, schema: Mapping[str, pl.DataType], taken: Collection[str], findings: list[Finding]
) -> tuple[str, ...]:
    """The table's name for it, if there is one. `taken` are the columns that have another part to play."""
    if options.current is None:
        return ()
    name = find_column(options.current, schema, "given as the current premium")
    if name in taken:
        raise FitwellError(
            f"`{name}` is the current premium, which no model may use, so it cannot be kept or have another role too. "
            "Copy the column, if it is needed twice."
        )
    require_numbers(name, schema[name])
    message = f"Kept the current premium `{name}` out of the models, to compare them with it."
    findings.append(Finding("current", "info", message, "", (name,)))
    return (name,)
