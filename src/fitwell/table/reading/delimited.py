"""Text files, split into cells.

Polars splits a file whose rows are all alike. It can neither name a faulty line nor tell a short row from one that
ends in missing values, so any other file is split record by record.
"""

import re
from codecs import iterdecode
from collections import Counter
from dataclasses import replace
from io import BytesIO
from itertools import islice

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.table.reading.dialect import CsvDialect, QuoteError, sniff, to_utf8
from fitwell.table.reading.encoding import find_encoding
from fitwell.table.reading.hints import NO_HINTS, Hints
from fitwell.table.reading.layout import HEAD_ROWS, NOTE, Grid, find_header, left_out, name_columns
from fitwell.table.reading.limits import require_width
from fitwell.table.reading.options import ReadOptions

_BATCH_CELLS = 500_000  # held as Python strings at once, which take far more memory than a frame's


def read_delimited(
    raw: bytes, options: ReadOptions, mark_bare_na: bool, hints: Hints = NO_HINTS, skipped: int = 0
) -> Grid:
    """A file's cells. R quotes the level "NA" but not the missing value; `mark_bare_na` keeps the two apart.

    `raw` may be a file's header and then a later part of it. Line numbers count the lines `skipped` between the two.
    """
    encoding, findings = (options.encoding, ()) if options.encoding else find_encoding(raw, hints.encoding)
    raw = to_utf8(raw, encoding, skipped)
    separator = options.delimiter
    if declared := re.match(rb'(?i)(?:\xef\xbb\xbf)?"?sep=([\t -!#-~])"?[,;]*(?=\r?\n)', raw):
        separator = separator or declared[1].decode()
        raw = raw[declared.end() :]
    head = _head(raw, options)
    dialect = sniff(head[max(0, (options.header_line or 0) - 1) :], separator)
    lines, rows = zip(*dialect.records(head or [""]), strict=True)
    require_width(max(map(len, rows)))
    at, titles = find_header(rows, lines, options, "line")
    if at is None:
        first_line = 1
        header = [""] * len(next(row for row in rows if any(row)))
    else:
        first_line = lines[at + 1] if at + 1 < len(lines) else len(head) + 1
        header = _header(rows[at], rows[at + 1 :], head[lines[at] - 1 : first_line + 1])
    markers: frozenset[str] = frozenset()
    if at is not None and head[lines[at] - 1].startswith('"'):
        if b'"NA"' not in raw:
            markers = frozenset(["NA"])
        elif mark_bare_na:
            edge = re.escape(dialect.separator.encode()) + rb"\r\n"
            marked = re.sub(rb'("[^"]*")|(?<![^%b])NA(?![^%b])' % (edge, edge), lambda m: m[1] or b"<NA>", raw)
            raw, markers = marked, frozenset(["<NA>"] if len(marked) > len(raw) else [])
    if (grid := _split_even(raw, first_line, len(header), dialect, skipped)) is None:
        padding = re.search(f"{re.escape(dialect.separator)} +{dialect.quote}".encode(), raw)
        dialect = replace(dialect, padded=dialect.separator == " " or bool(padding))
        try:
            grid = _split_records(raw, first_line, len(header), dialect, options, skipped)
        except QuoteError:
            if b'\\"' not in raw:
                raise
            grid = _split_records(raw, first_line, len(header), replace(dialect, escape="\\"), options, skipped)
    grid = replace(
        grid,
        findings=(*findings, *titles, *grid.findings),
        favours_point=dialect.separator in ", " or len(header) == 1,
        markers=markers,
        encoding=encoding,
    )
    return name_columns(grid, header, f"line {lines[at or 0]}")


def _head(raw: bytes, options: ReadOptions) -> list[str]:
    """The lines that show the layout: enough to get past long comments, and few if they are very wide."""
    head: list[str] = []
    rows = size = 0
    for line in iterdecode(BytesIO(raw), "utf-8-sig"):
        head.append(line)
        if len(head) >= (options.header_line or 0) and line.strip() and not line.startswith("#"):
            rows = rows + 1
            size = size + len(line)
        if rows >= HEAD_ROWS or (rows >= 12 and size > 200_000):
            break
    return head


def _header(names: list[str], below: tuple[list[str], ...], text: list[str]) -> list[str]:
    """The names, with a blank one for R's row names, which `write.table` quotes and leaves out of the header."""
    widths = Counter(len(row) for row in below if row)
    if (
        set(widths) == {len(names) + 1}
        and all(line.startswith('"') for line in text)
        and any(r[-1] for r in below if r)
    ):
        return ["", *names]
    return names


def _split_even(raw: bytes, first_line: int, width: int, dialect: CsvDialect, skipped: int) -> Grid | None:
    """The cells, if every line is one whole row, and every quotation mark is where Polars expects it."""
    quote = dialect.quote.encode()
    quoted = quote in raw
    if dialect.separator == " " or (quoted and b"\\" in raw and b"\\" + quote in raw):  # one byte is quicker to find
        return None
    try:
        cells = pl.read_csv(
            raw,
            has_header=False,
            skip_lines=first_line - 1,
            schema={str(j): pl.String for j in range(width)},
            separator=dialect.separator,
            quote_char=dialect.quote,
        )
    except pl.exceptions.PolarsError:
        return None
    above = sum(map(len, islice(BytesIO(raw), first_line - 1)))
    lines = pl.int_range(first_line, first_line + cells.height, eager=True) + skipped
    # Only an empty cell and one that starts with white space sort before "!", and comparing is quick.
    for column in [column for column in cells if quoted and (column < "!").any()]:
        if column.str.contains(f"^ +{dialect.quote}").any():
            return None
        cells = cells.with_columns(column.replace("", None))
    if cells.is_empty():
        return None
    if cells[:, -1].has_nulls() and width > 1:
        inside = sum(c.str.count_matches(dialect.separator, literal=True).sum() for c in cells) if quoted else 0
        end = raw[-1000:]
        blank_lines = max(0, end[len(end.rstrip(b"\r\n")) :].count(b"\n") - 1)
        if raw.count(dialect.separator.encode(), above) != (cells.height - blank_lines) * (width - 1) + inside:
            return None
    if quoted and raw.count(b"\n", above) + (raw[-1:] != b"\n") != cells.height:
        return None
    return Grid(cells, lines)


def _split_records(
    raw: bytes, first_line: int, width: int, dialect: CsvDialect, options: ReadOptions, skipped: int
) -> Grid:
    blocks: list[pl.DataFrame] = []
    batch: list[list[str]] = []
    lines: list[int] = []
    notes: list[int] = []
    uneven: list[tuple[int, int]] = []
    footer: list[tuple[int, int]] = []
    after_blank = False
    lines_read = iterdecode(BytesIO(raw), "utf-8-sig")
    text = (line if number >= first_line else "\n" for number, line in enumerate(lines_read, 1))
    for line, fields in dialect.records(text, strict=True, start=1 + skipped):
        if line < first_line + skipped:
            continue
        blank = not any(map(str.strip, fields))
        if not blank and len(fields) != width and (len(fields) < width or any(map(str.strip, fields[width:]))):
            if NOTE.match(fields[0]) or (fields[0].startswith("#") and len(fields) == 1 and " " in fields[0]):
                notes.append(line)
                continue
            if len(fields) == 1 and after_blank and " " in fields[0].strip():
                footer.append((line, 1))
                continue
            uneven.append((line, len(fields)))
            if options.ragged != "pad" or len(fields) > width:
                continue
        if footer and not blank:
            # Prose under a blank line is a footer only if no rows follow it.
            uneven = uneven + footer
            footer = []
        after_blank = blank
        lines.append(line)
        batch.append(fields if len(fields) == width else (fields + [""] * width)[:width])
        if len(batch) * width >= _BATCH_CELLS:
            blocks.append(_block(batch, width))
            batch = []
    grid = Grid(pl.concat([*blocks, _block(batch, width)]), pl.Series(lines, dtype=pl.Int64))
    if notes := sorted(notes + [line for line, _ in footer]):
        grid = replace(grid, findings=(left_out("note-rows", "of comments or notes", notes, "line"),))
    return _account_for(sorted(uneven), grid, options) if uneven else grid


def _block(rows: list[list[str]], width: int) -> pl.DataFrame:
    columns = zip(*rows, strict=True) if rows else [()] * width
    return pl.DataFrame([pl.Series(str(j), [cell or None for cell in c], pl.String) for j, c in enumerate(columns)])


def _account_for(uneven: list[tuple[int, int]], grid: Grid, options: ReadOptions) -> Grid:
    """Report the rows with the wrong number of fields, or refuse them if no option says what to do."""
    lines = [line for line, _ in uneven]
    if options.ragged == "skip":
        finding = left_out("ragged-rows", "with the wrong number of fields", lines, "line", warns=True)
        return replace(grid, findings=(*grid.findings, finding))
    kept = set(grid.lines)
    if refused := [(line, fields) for line, fields in uneven if line not in kept]:
        line, fields = refused[0]
        width = grid.cells.width
        pad = "`--ragged pad` to fill short rows with missing values, " if fields < width else ""
        cause = " A decimal comma or a separator inside a value needs quotation marks." if fields > width else ""
        raise FitwellError(
            f"Line {line:,} has {counted(fields, 'field')}, but the header has {width:,} "
            f"({counted(len(refused), 'such row')} in all).{cause} Correct the file, or give {pad}"
            f"`--ragged skip` to leave such rows out, or the right `--separator MARK` or "
            f"`--header-line N`."
        )
    message = f"Filled {counted(len(lines), 'short row')} with missing values, the first in line {lines[0]:,}."
    finding = Finding("ragged-rows", "info", message, evidence={"count": len(lines)})
    return replace(grid, findings=(*grid.findings, finding))
