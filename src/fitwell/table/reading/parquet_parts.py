"""Parquet files as one table, in parts of about equal size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.threads import each
from fitwell.table.reading.containers import decoding
from fitwell.table.reading.hints import Hints
from fitwell.table.reading.limits import require_width
from fitwell.table.reading.listing import File, require_same_columns
from fitwell.table.reading.options import ReadOptions
from fitwell.table.reading.parts import OpenedTable, Start, as_schema, common_type, part_rows, row_bytes, with_numbers
from fitwell.table.schema import kind_of, with_usable_names
from fitwell.table.source import Rows


@dataclass(frozen=True)
class _RowRange:
    file: File
    start: int
    count: int


@dataclass(frozen=True)
class _ParquetPart:
    before: int
    stretches: list[_RowRange]


@dataclass(frozen=True)
class ParquetFiles:
    """What the files' footers say."""

    files: Sequence[File]
    counts: Sequence[int]
    schema: pl.Schema

    @classmethod
    def of(cls, files: Sequence[File]) -> "ParquetFiles":
        schemas, counts = zip(*each(_footer, files), strict=True)
        if not sum(counts):
            raise FitwellError("The file has no rows. Give one with rows of data.")
        distinct: dict[tuple[tuple[str, pl.DataType], ...], File] = {}
        for file, schema in zip(files, schemas, strict=True):
            require_same_columns(file, list(schema), files[0], list(schemas[0]))
            distinct.setdefault(tuple(schema.items()), file)
        if len(distinct) == 1:
            return cls(files, counts, pl.Schema(schemas[0]))
        kinds = [(file, dict(schema)) for schema, file in distinct.items()]
        return cls(files, counts, pl.Schema({name: _agreed(name, kinds) for name in schemas[0]}))

    @cached_property
    def size(self) -> int:
        """About what the table takes in memory. Long text shows only in the size of the files."""
        return max(sum(self.counts) * row_bytes(self.schema), 2 * sum(file.path.stat().st_size for file in self.files))

    def opened(self, start: Start, part_size: int, options: ReadOptions) -> OpenedTable:
        """The columns keep the types that they were stored with."""
        total = sum(self.counts)
        parts = start(self._parts(part_rows(part_size, self.size // total)))

        def rows(names: list[str]) -> Rows:
            return parts.map(partial(_read, {name: self.schema[name] for name in names}, total))

        columns = list(self.schema)
        return OpenedTable(
            self.schema, total, rows, lambda: rows(columns).map(lambda x: (x[columns], x)), (), Hints.of(options)
        )

    def _parts(self, most: int) -> list[_ParquetPart]:
        """Large files are cut, and small ones joined."""
        parts = list[_ParquetPart]()
        before = 0
        for file, count in zip(self.files, self.counts, strict=True):
            for start in range(0, count, most):
                stretch = _RowRange(file, start, min(most, count - start))
                if not parts or before + stretch.count - parts[-1].before > most:
                    parts.append(_ParquetPart(before, []))
                parts[-1].stretches.append(stretch)
                before += stretch.count
        return parts


def _scan(file: File) -> pl.LazyFrame:
    return with_usable_names(pl.scan_parquet(file.path, glob=False, hive_partitioning=False))


def _footer(file: File) -> tuple[dict[str, pl.DataType], int]:
    with file.blamed(), decoding("Parquet"):
        scan = _scan(file)
        require_width(len(schema := scan.collect_schema()))
        labels = {name: _label_type(value) for name, value in file.labels.items() if name not in schema}
        return dict(schema) | labels, scan.select(pl.len()).collect().item()


def _label_type(value: str | None) -> pl.DataType:
    if value is None:
        return pl.Null()
    return pl.Int64() if value.isdecimal() and len(value) < 18 and str(int(value)) == value else pl.String()


def _agreed(name: str, schemas: list[tuple[File, dict[str, pl.DataType]]]) -> pl.DataType:
    """Whole numbers in one file and fractions in another agree. Numbers and text do not."""
    (first, expected), *others = [(f, s[name]) for f, s in schemas if s[name] != pl.Null] or [
        (schemas[0][0], pl.Null())
    ]
    for file, dtype in others:
        if dtype != expected and name not in file.labels and not _alike(name, dtype, expected):
            raise FitwellError(
                f"The files' columns disagree: `{name}` holds {expected} in `{first.name}`, and {dtype} in "
                f"`{file.name}`. Give it one type in every file."
            )
    return common_type([schema[name] for _, schema in schemas])


def _alike(name: str, one: pl.DataType, other: pl.DataType) -> bool:
    try:
        common_type([one, other])
        return kind_of(name, one) == kind_of(name, other) and one.is_temporal() == other.is_temporal()
    except (FitwellError, pl.exceptions.PolarsError):
        return False


def _read(schema: dict[str, pl.DataType], total: int, part: _ParquetPart) -> pl.DataFrame:
    frames = []
    for stretch in part.stretches:
        with stretch.file.blamed():
            stretch.file.path.stat()  # a worker may not see what the client does
            with decoding("Parquet"):
                scan = _scan(stretch.file)
                stored = scan.collect_schema().names()
                places = [place for place, name in enumerate(stored) if name in schema] or [0]
                frame = scan.select(pl.nth(places)).slice(stretch.start, stretch.count).collect()
            if len(frame) != stretch.count:
                raise FitwellError("The file changed while it was read. Run again once it is whole.")
        frames.append(as_schema(stretch.file.labelled(frame), schema))
    return with_numbers(pl.concat(frames, rechunk=True), part.before, total)
