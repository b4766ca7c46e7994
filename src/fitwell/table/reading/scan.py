"""Opening a table by the route that suits it: in memory, streamed, or on a cluster."""

import os
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.outputs import protect
from fitwell.table.reading.hints import NO_HINTS, Hints
from fitwell.table.reading.limits import require_width
from fitwell.table.reading.listing import File, several_files
from fitwell.table.reading.parquet_parts import ParquetFiles
from fitwell.table.reading.parts import OpenedTable, part_rows, row_bytes, with_numbers
from fitwell.table.reading.read import ReadOptions, ReadResult, open_files, read_table
from fitwell.table.reading.stored_text import parsed_in_parts
from fitwell.table.reading.text_parts import GROWTH
from fitwell.table.scale.budget import current_budget
from fitwell.table.scale.resources import current_cluster
from fitwell.table.scale.spill import Quota, SpillCache
from fitwell.table.scale.streamed import Streamed
from fitwell.table.schema import Kind, kind_of, matched, with_usable_names
from fitwell.table.source import ROW, Local, Rows, rows_of

__all__ = ["OpenedTable", "open_table"]

_NO_OPTIONS = ReadOptions()  # the default, under which everything is worked out from the file


def open_table(
    data: Any,
    options: ReadOptions = _NO_OPTIONS,
    *,
    kinds: Mapping[str, Kind] | None = None,
    hints: Hints = NO_HINTS,
    prefer_memory: bool = False,
    parse_text: bool = False,
) -> OpenedTable:
    """As `read_table`, but files and lazy frames that would not fit the memory are streamed.

    With a cluster, its workers read the files, unless these fit the memory and the caller would `prefer_memory`. A
    streamed column that was stored as another kind than `kinds` has for it is left to `Inputs.conform`.
    """
    if isinstance(data, OpenedTable):
        return data
    cluster = current_cluster()
    if isinstance(data, pl.LazyFrame) and isinstance(data := _run(data, options), OpenedTable):
        return parsed_in_parts(data) if parse_text else data
    if files := several_files(data) or _one_file(data):
        parquet = ParquetFiles.of(files) if files[0].format == "Parquet" else None
        size = parquet.size if parquet else sum(map(_text_size, files))
        # New rows for a model are read once or twice, so nothing is gained by holding them.
        is_ready = parquet and kinds and _has_kinds(parquet.schema, kinds)
        if size > current_budget().largest_table or is_ready or (cluster and not prefer_memory):
            start = cluster.source if cluster else Streamed.of
            opened = open_files(parquet or files, start, options, kinds, hints)
            return parsed_in_parts(opened) if parquet and parse_text else opened
    table = read_table(data, options, kinds=kinds, hints=hints, parse_text=parse_text)

    def cells() -> pl.DataFrame:
        return read_table(data, options, kinds=kinds, hints=hints, verbatim=True).frame

    return _held(table, cells)


def _held(table: ReadResult, cells: Callable[[], pl.DataFrame]) -> OpenedTable:
    frame = table.frame

    def rows(names: list[str]) -> Rows:
        names = list(dict.fromkeys([*names, *([ROW] if ROW in frame.columns else [])]))
        return rows_of(frame if len(names) == frame.width else frame[:, names])

    def beside_cells() -> Local[tuple[pl.DataFrame, pl.DataFrame]]:
        written = cells()
        start = 0
        pairs = []
        for block in rows_of(frame):
            pairs.append((written.slice(start, len(block)), block))
            start += len(block)
        return Local(pairs)

    return OpenedTable(frame.schema, len(frame), rows, beside_cells, table.findings, table.options)


def _one_file(data: Any) -> list[File]:
    """A file that can be read in parts. Any other, and a pipe, is read whole."""
    if not isinstance(data, str | PathLike) or not os.path.isfile(name := os.path.expanduser(data)):  # noqa: PTH111, PTH113
        return []
    protect(name)
    file = File(Path(name).absolute(), str(data))
    return [file] if file.format in ("Parquet", "text") else []


def _has_kinds(schema: pl.Schema, kinds: Mapping[str, Kind]) -> bool:
    return all(kind_of(name, schema[name]) == kind for name, kind in matched(kinds, schema).items())


def _text_size(file: File) -> int:
    is_compressed = file.format != "text"
    return file.path.stat().st_size * GROWTH * (5 if is_compressed else 1)


def _run(query: pl.LazyFrame, options: ReadOptions) -> pl.DataFrame | OpenedTable:
    """A query is run once, since it may be costly and need not give its rows in one order twice."""
    budget = current_budget()
    frames: list[pl.DataFrame] = []
    befores = [0]
    cache = SpillCache(Quota(0))
    size = 0.0
    try:
        query = with_usable_names(query)
        require_width(len(schema := query.collect_schema()))
        for batch in query.collect_batches(chunk_size=part_rows(budget.part, row_bytes(schema))):
            frames.append(batch)
            size += max(batch.estimated_size(), len(batch) * row_bytes(schema))
            while size > budget.largest_table and frames:
                cache.put(number := len(befores) - 1, frame := frames.pop(0).rechunk())
                befores.append(befores[-1] + len(frame))
                if number not in cache:
                    raise FitwellError("The temporary folder has no room for the query's rows. Set TMPDIR to another.")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise FitwellError(f"The LazyFrame cannot be run: {str(error).splitlines()[0]}") from error
    if not len(cache):
        return pl.concat(frames, rechunk=True) if frames else pl.DataFrame(schema=schema)
    numbers = Streamed.of(range(len(cache)))
    total = befores[-1]
    columns = list(schema)

    def rows(names: list[str]) -> Rows:
        return numbers.map(lambda number: with_numbers(cache.get(number, names)[names], befores[number], total))

    return OpenedTable(
        schema, total, rows, lambda: rows(columns).map(lambda frame: (frame[columns], frame)), (), Hints.of(options)
    )
