"""Text in a table that stores its types, read as a file's cells are.

Other programs' readers leave dates and times as text, and so too numbers with a currency sign, a `?` or one typo. Text
that is nothing but plain numerals was made text on purpose, and stays so.
"""

from dataclasses import replace

import polars as pl

from fitwell.core.finding import Finding, Option
from fitwell.core.words import listed
from fitwell.table.reading.columns import type_columns
from fitwell.table.reading.convert import grid_of
from fitwell.table.reading.hints import NO_HINTS, Hints, notation_of
from fitwell.table.reading.parts import OpenedTable, as_schema, common_type, merged
from fitwell.table.samples import sampled
from fitwell.table.schema import kind_of
from fitwell.table.source import ROW, Rows, collect

_SAMPLE_ROWS = 100_000  # of a streamed table, which settle its types


def parsed(frame: pl.DataFrame, options: Hints) -> tuple[pl.DataFrame, list[Finding], Hints]:
    """The table with such columns read, what was changed, and the options with what they proved."""
    kept = options.text_columns(frame.columns)
    texts = [column for column in frame if column.name not in kept and _may_hold_values(column)]
    if not texts:
        return frame, [], options
    typed, findings, proved = type_columns(grid_of(pl.DataFrame(texts)), replace(options, text=None), {}, NO_HINTS)
    columns = [column for column in typed if column.dtype not in (pl.String, pl.Boolean) and column.count()]
    names = {column.name for column in columns}
    findings = [one for one in findings if one.columns[0] in names or one.code in ("mixed-column", "mixed-signs")]
    hints = replace(
        proved, text=options.text, encoding=options.encoding, notations=options.notations | proved.notations
    )
    return frame.with_columns(columns), [*_conversions(columns), *findings], hints


def parsed_in_parts(table: OpenedTable) -> OpenedTable:
    """As `parsed`, for a streamed table. A sample settles the types, and one more pass counts what is lost."""
    kept = table.options.text_columns(table.schema)
    texts = [name for name, dtype in table.schema.items() if dtype == pl.String and name not in kept]
    if not texts:
        return table
    sample = collect(sampled(table.rows(texts), _SAMPLE_ROWS)).drop(ROW)
    sample, warnings, proved = parsed(sample, replace(table.options, text=None))
    dtypes = {name: dtype for name, dtype in sample.schema.items() if dtype != pl.String}
    warnings = [finding for finding in warnings if not dtypes.keys() & finding.columns]
    if not dtypes:
        return replace(table, findings=(*table.findings, *warnings))
    kinds = {name: kind_of(name, dtype) for name, dtype in dtypes.items()}
    hints = Hints(notations={name: notation_of(dtype, NO_HINTS.notation(name)) for name, dtype in dtypes.items()})

    def read(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[Finding], Hints]:
        grid = grid_of(frame[[name for name in kinds if name in frame.columns]])
        return type_columns(replace(grid, lines=frame[ROW]), proved, kinds, hints)

    def inspected(frame: pl.DataFrame) -> tuple[dict[str, pl.DataType], list[Finding]]:
        typed, findings, _ = read(frame)
        return {column.name: column.dtype for column in typed if column.count()}, findings

    found = list(table.rows(list(dtypes)).map(inspected))
    for name, dtype in dtypes.items():
        dtypes[name] = common_type([dtype, *(types[name] for types, _ in found if name in types)])

    def rows(names: list[str]) -> Rows:
        if not (wanted := {name: dtype for name, dtype in dtypes.items() if name in names}):
            return table.rows(names)
        return table.rows(names).map(lambda frame: frame.with_columns(as_schema(read(frame)[0], wanted)))

    losses = merged(("the first rows that have any", finding) for _, findings in found for finding in findings)
    findings = (*table.findings, *_conversions(sample[list(dtypes)].get_columns()), *warnings, *losses)
    return replace(table, schema=pl.Schema(table.schema | dtypes), rows=rows, findings=findings, options=proved)


def _may_hold_values(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return False
    cells = column.unique().str.strip_chars().replace("", None).drop_nulls()
    return cells.str.contains(r"\d").any() and cells.cast(pl.Float64, strict=False).has_nulls()


def _conversions(columns: list[pl.Series]) -> list[Finding]:
    """Times of day and durations have a finding of their own in every table."""
    dates = tuple(column.name for column in columns if column.dtype in (pl.Date, pl.Datetime))
    numbers = tuple(column.name for column in columns if column.dtype.is_numeric())
    findings = []
    for code, what, names in [("text-dates", "dates", dates), ("text-numbers", "numbers", numbers)]:
        if names:
            message = f"Read the text in {listed(names)} as {what}."
            remedy = "If they are labels, give `--text COLUMN`."
            options = tuple(Option("text", name) for name in names)
            findings.append(Finding(code, "info", message, remedy, names, options=options))
    return findings
