"""Writing blocks to one file as they come."""

import bz2
import gzip
import json
import lzma
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from contextvars import copy_context
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source

from fitwell.core.errors import FitwellError
from fitwell.core.outputs import written_whole

Blocks = Iterable[pl.DataFrame]
Writer = Callable[[Blocks, IO[bytes]], None]


def write_table(table: pl.DataFrame | Blocks, path: Path) -> None:
    """In the format that the name's ending gives. The file appears whole or not at all."""
    compress = _COMPRESSORS.get(path.suffix.lower())
    ending = Path(path.stem if compress else path.name).suffix.lower()
    write = _TEXT_WRITERS.get(ending) if compress else (_TEXT_WRITERS | _BINARY_WRITERS).get(ending)
    if write is None:
        raise FitwellError(
            f"The ending of `{path}` is of no format that Fitwell writes. Use .csv, .tsv, .json or .jsonl, with .gz, "
            ".bz2 or .xz after it if you like, or .parquet, .arrow or .xlsx."
        )
    with written_whole(path) as file, (compress or nullcontext)(file) as stream:
        write([table] if isinstance(table, pl.DataFrame) else table, stream)


def write_csv(blocks: Blocks, file: IO[bytes], separator: str = ",") -> None:
    for place, block in enumerate(blocks):
        flat = _flat(block).with_columns(pl.selectors.duration().dt.to_string())
        file.write(flat.write_csv(separator=separator, include_header=not place).encode())


def write_parquet(blocks: Blocks, file: IO[bytes]) -> None:
    _sink(pl.LazyFrame.sink_parquet, blocks, file)


def _write_arrow(blocks: Blocks, file: IO[bytes]) -> None:
    _sink(pl.LazyFrame.sink_ipc, blocks, file)


def _write_workbook(blocks: Blocks, file: IO[bytes]) -> None:
    from fitwell.table.writing.sheet import workbook_of

    file.write(workbook_of(map(_flat, blocks)))


def _write_json_lines(blocks: Blocks, file: IO[bytes]) -> None:
    for block in blocks:
        file.write(_json_lines(block))


def _write_json(blocks: Blocks, file: IO[bytes]) -> None:
    """An array with an object for each row."""
    file.write(b"[")
    for place, lines in enumerate(filter(None, map(_json_lines, blocks))):
        file.write(b",\n" if place else b"\n")
        file.write(lines.rstrip().replace(b"\n", b",\n"))
    file.write(b"\n]\n")


def _json_lines(block: pl.DataFrame) -> bytes:
    return block.with_columns(pl.selectors.binary().bin.encode("hex")).write_ndjson().encode()


def _flat(block: pl.DataFrame) -> pl.DataFrame:
    """With lists and structures as JSON and bytes as hexadecimal, since a cell holds one value."""

    def as_json(column: pl.Series) -> pl.Series:
        texts = (
            None if value is None else json.dumps(value, ensure_ascii=False, default=str) for value in column.to_list()
        )
        return pl.Series(column.name, texts, pl.String)

    nested = [as_json(column) for column in block if column.dtype.is_nested()]
    return block.with_columns(*nested, pl.selectors.binary().bin.encode("hex"))


def _sink(sink: Callable[[pl.LazyFrame, IO[bytes]], Any], blocks: Blocks, file: IO[bytes]) -> None:
    rest = iter(blocks)
    first = next(rest)
    context = copy_context()
    failures = list[BaseException]()

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        """Polars draws from this on threads of its own, and would wrap any error in one of its own."""
        yield first
        try:
            while (block := context.run(next, rest, None)) is not None:
                yield block
        except BaseException as error:
            failures.append(error)

    try:
        sink(register_io_source(source, schema=first.schema), file)
    except pl.exceptions.ComputeError as error:  # which is how a full disk is reported for Parquet
        raise OSError(str(error).rpartition("IO error: ")[2]) from error
    if failures:
        raise failures[0]


# By the file's ending; these may also be compressed.
_TEXT_WRITERS: dict[str, Writer] = {
    "": write_csv,  # such as /dev/stdout
    ".csv": write_csv,
    ".txt": write_csv,
    ".tsv": partial(write_csv, separator="\t"),
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".ndjson": _write_json_lines,
}
# By the file's ending.
_BINARY_WRITERS: dict[str, Writer] = {
    ".parquet": write_parquet,
    ".parq": write_parquet,
    ".pq": write_parquet,
    ".arrow": _write_arrow,
    ".feather": _write_arrow,
    ".ipc": _write_arrow,
    ".xlsx": _write_workbook,
}
# By the file's last ending.
_COMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file),  # which would otherwise record the draft's name
    ".bz2": partial(bz2.open, mode="wb"),
    ".xz": partial(lzma.open, mode="wb"),
}
