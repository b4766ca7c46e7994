"""Text files as one table, in parts that each take a copy of their file's header.

A first pass counts the rows and draws a sample, which also has each column's first blank, first code and so on. The
reader of whole files settles the types from that sample, and a second pass holds every part to them.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from io import BufferedReader, BytesIO
from itertools import accumulate, islice

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.table.reading.columns import type_columns
from fitwell.table.reading.containers import open_file
from fitwell.table.reading.delimited import read_delimited
from fitwell.table.reading.encoding import find_encoding
from fitwell.table.reading.hints import Hints, Notation, notation_of
from fitwell.table.reading.layout import Grid, trim
from fitwell.table.reading.listing import File, require_same_columns
from fitwell.table.reading.markers import MARKERS
from fitwell.table.reading.options import ReadOptions
from fitwell.table.reading.parts import OpenedTable, Start, as_schema, common_type, merged, with_numbers
from fitwell.table.schema import Kind, kind_of, matched
from fitwell.table.source import Rows

GROWTH = 4  # of text, once its cells are in memory
_SAMPLE_CELLS = 4_000_000  # from all parts together, to settle the columns' types; a judgement that bounds memory
_MIN_SAMPLED = 50  # rows from each part, however many parts there are; a judgement
_SMALLEST_PART = 16_384  # bytes; a judgement, so that a tight budget does not make parts of a few rows
_LONGEST_QUOTED = 2**20  # bytes; a quotation mark that stays open for longer is a stray one


@dataclass(frozen=True)
class _TextPart:
    """The bytes from `start` to `end`, or a whole file. `skipped` counts the lines between `header` and `start`."""

    file: File
    options: ReadOptions
    hints: Hints
    start: int = 0
    end: int | None = None
    header: bytes = b""
    skipped: int = 0
    findings: tuple[Finding, ...] = ()
    number: int = 0

    def grid(self, mark_bare_na: bool) -> Grid:
        with self.file.blamed():
            grid = read_delimited(self._bytes(), self.options, mark_bare_na, hints=self.hints, skipped=self.skipped)
            # Only the first part of a file speaks of the lines above the rows.
            findings = tuple(one for one in grid.findings if not self.start or one.code != "title-rows")
            grid = replace(grid, findings=self.findings + findings)
            grid = grid if grid.cells.is_empty() else trim(grid, self.options)
        return replace(grid, cells=self.file.labelled(grid.cells))

    def _bytes(self) -> bytes:
        if self.end is None:
            if (content := open_file(self.file.path)).format != "text":
                raise FitwellError(f"This is a {content.format} file. Several files must be all Parquet or all text.")
            return content.read()
        with self.file.path.open("rb") as file:
            file.seek(self.start)
            return self.header + file.read(self.end - self.start)


@dataclass(frozen=True)
class _Typing:
    """What the sample settled. `blanked` has the words that mean missing in each text column."""

    kinds: dict[str, Kind]
    blanked: dict[str, list[str]]
    options: Hints
    hints: Hints

    def __call__(self, part: _TextPart, grid: Grid) -> tuple[pl.DataFrame, list[Finding]]:
        with part.file.blamed():
            grid = replace(grid, cells=grid.cells[list(self.kinds)])
            frame, findings, _ = type_columns(grid, self.options, self.kinds, self.hints)
        for name, words in self.blanked.items():
            if count := int(frame[name].is_in(words).sum()):
                frame = frame.with_columns(frame[name].replace(words, None))
                message = f"`{name}` has {listed(words)} in {counted(count, 'row')}, read as missing."
                findings.append(Finding("missing-markers", "info", message, "", (name,), {"count": count}))
        return frame, findings


def open_text(
    files: Sequence[File],
    start: Start,
    part_size: int,
    options: ReadOptions,
    kinds: Mapping[str, Kind],
    hints: Hints,
) -> OpenedTable:
    """`kinds` are those to read some columns as. The second pass is kept, so no text is parsed a third time."""
    cut = (
        part
        for file in files
        for part in _cut(file, max(_SMALLEST_PART, part_size // GROWTH), options, Hints(encoding=hints.encoding))
    )
    parts = [replace(part, number=number) for number, part in enumerate(cut)]
    source = start(parts)
    cells_each = _SAMPLE_CELLS // len(parts)
    mark = not kinds
    counts = []
    samples = list[Grid]()
    for part, (count, sample) in zip(
        parts, source.map(lambda part: _sampled(part.grid(mark), cells_each)), strict=True
    ):
        counts.append(count)
        samples.append(sample)
        require_same_columns(part.file, sample.cells.columns, files[0], samples[0].cells.columns)
    *before, total = accumulate(counts, initial=0)
    if not total:
        raise FitwellError("The files have a header but no rows. Give some with rows of data.")
    columns = samples[0].cells.columns
    findings = [(p, one) for p, s in zip(parts, samples, strict=True) for one in s.findings]
    typing, schema, warnings = _settled(samples, options, matched(kinds, columns), hints.for_columns(columns))

    typed = source.map(lambda part: (part.number, *typing(part, part.grid(mark)))).cache()
    found = list(typed.map(lambda it: ({c.name: c.dtype for c in it[1] if c.null_count() < len(c)}, it[2])))
    schema = {n: common_type([t, *(its[n] for its, _ in found if n in its)]) for n, t in schema.items()}
    findings += [(part, one) for part, (_, more) in zip(parts, found, strict=True) for one in more]

    losses = merged((f"`{part.file.name}`", finding) for part, finding in findings)

    def rows(names: list[str]) -> Rows:
        wanted = {name: schema[name] for name in names}
        return typed.map(lambda it: with_numbers(as_schema(it[1], wanted), before[it[0]], total))

    def with_cells(it: tuple[int, pl.DataFrame, list[Finding]]) -> tuple[pl.DataFrame, pl.DataFrame]:
        return parts[it[0]].grid(False).cells[columns], with_numbers(it[1], before[it[0]], total)

    return OpenedTable(
        pl.Schema(schema), total, rows, lambda: typed.map(with_cells), (*losses, *warnings), typing.options
    )


def _cut(file: File, size: int, options: ReadOptions, hints: Hints) -> Iterator[_TextPart]:
    """A file that is compressed, or in UTF-16, cannot be cut."""
    can_be_cut = file.format == "text"
    with file.blamed(), file.path.open("rb") as stream:
        length = file.path.stat().st_size
        if length < 1.5 * size or not can_be_cut or b"\0" in stream.read(4096):
            yield _TextPart(file, options, hints)
            return
        stream.seek(0)
        spans: list[tuple[int, int, int]] = []
        header = b""
        lines = 0
        findings: tuple[Finding, ...] = ()
        while (begin := stream.tell()) < length:
            raw = _records(stream, size if length - begin >= 1.5 * size else length)
            if not options.encoding:
                encoding, findings = find_encoding(raw, hints.encoding)
                options = replace(options, encoding=encoding)
            if not begin:
                first_line = read_delimited(raw, options, False).lines.head(1).sum()
                header = b"".join(islice(BytesIO(raw), max(0, int(first_line) - 1)))
            spans.append((begin, stream.tell(), lines))
            lines += raw.count(b"\n")
    above = header.count(b"\n")
    yield _TextPart(file, options, hints, *spans[0][:2], findings=findings)
    yield from (_TextPart(file, options, hints, begin, end, header, lines - above) for begin, end, lines in spans[1:])


def _records(stream: BufferedReader, size: int) -> bytes:
    """About so many bytes, up to the end of a line that is not inside quotation marks."""
    raw = stream.read(size) + stream.readline()
    quotes = raw.count(b'"')
    more = bytearray()
    end = stream.tell()
    while quotes % 2:
        if len(more) > _LONGEST_QUOTED or not (line := stream.readline()):
            stream.seek(end)
            return raw
        more += line
        quotes += line.count(b'"')
    return raw + more


def _sampled(grid: Grid, cells: int) -> tuple[int, Grid]:
    count = len(grid.cells)
    step = 1 + count // max(_MIN_SAMPLED, cells // grid.cells.width)
    places = [pl.int_range(0, count, step, dtype=pl.UInt32, eager=True)]
    for column in grid.cells if step > 1 else ():
        marked = column.is_in(list(MARKERS)).arg_true()
        places.append(marked.gather(column.gather(marked).arg_unique()))
        telling = column.is_null(), column.is_not_null(), (column >= "00") & (column < "0:"), column >= "A"
        places += [mask.arg_true().head(1) for mask in telling]
    rows = pl.concat(places).unique().sort()
    return count, replace(grid, cells=grid.cells[rows], lines=grid.lines.gather(rows))


def _settled(
    samples: list[Grid], options: ReadOptions, kinds: dict[str, Kind], hints: Hints
) -> tuple[_Typing, dict[str, pl.DataType], list[Finding]]:
    """How to type each part, the types in the sample, and why some columns stay text."""
    cells = pl.concat([sample.cells[samples[0].cells.columns] for sample in samples])
    lines = pl.concat([sample.lines.cast(pl.Int64) for sample in samples])
    markers = frozenset(word for sample in samples for word in sample.markers)
    frame, findings, proved = type_columns(
        replace(samples[0], cells=cells, lines=lines, markers=markers), options, kinds, hints
    )
    schema = dict(frame.schema)
    # Each part is read as if a model had been trained on the sample.
    notations = {name: notation_of(dtype, Notation()) for name, dtype in schema.items() if name not in kinds}
    hints = replace(hints, notations=notations | hints.notations)
    blanked = {
        name: words
        for name, dtype in schema.items()
        if dtype == pl.String
        and (
            words := sorted(MARKERS.intersection(cells[name].filter(frame[name].is_null()).unique().str.strip_chars()))
        )
    }
    typing = _Typing({name: kind_of(name, dtype) for name, dtype in schema.items()}, blanked, proved, hints)
    warnings = [one for one in findings if one.code in ("mixed-signs", "mixed-column")]
    return (
        typing,
        schema,
        [replace(one, message=f"In a sample of {len(cells):,} rows, {one.message}") for one in warnings],
    )
