"""From cells of text to typed columns.

Each column is first read in every way that fits it best: under either decimal mark, or with the day or the month
first. A column with one such reading proves its convention, and that settles the columns that have two.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeVar

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option, Severity
from fitwell.core.words import counted, listed
from fitwell.table.reading.dates import DATE_LIKE, SHORT_YEAR, parse_dates, zones
from fitwell.table.reading.hints import Hints, Notation
from fitwell.table.reading.layout import Grid
from fitwell.table.reading.markers import BOOLEANS, MARKERS, SPREADSHEET_ERRORS, MissingStyle
from fitwell.table.reading.numbers import (
    ACCOUNTING_ZERO,
    are_codes,
    currencies,
    in_other_currency,
    parse_numbers,
    units,
)
from fitwell.table.reading.options import ReadOptions
from fitwell.table.reading.plain import plain_dates, plain_numbers, proves_point
from fitwell.table.reading.times import MICROSECONDS, TIME_LIKE, as_durations, parse_times
from fitwell.table.schema import Kind
from fitwell.table.values import numbers

# The two readings of each setting that a file may leave ambiguous.
_CONVENTIONS = {"decimal": (".", ","), "dates": ("day-first", "month-first")}
_EITHER = ""  # the key of a reading that holds under both
_MAX_STRAY_WORDS = 0.05  # the share of a column that may be words, such as "unknown", and be blanked
_MAX_STRAY_CODES = 0.01  # less where they have a digit, as 12B has, since such values are often levels
_MIN_MOSTLY = 0.8  # the share of numbers or dates from which a column that stays text is worth a warning
_MIN_DISTINCT = 20  # fewer distinct numbers may well be levels
_MIN_ROWS_FOR_A_TYPO = 50  # in fewer rows, a level may well occur just once
_OPEN_ENDED = r"^[<>≤≥]|\d\s*\+$|\d\s*(?:-|to|or|and|&)\s"  # a level such as 5+, <1 or "5 or more"
# Short, and a number but for one or two signs. Only such strays are quoted, as no personal value looks like this.
_TYPO = r"^[\d.,-]{0,6}(?:\D{1,2}[\d.,]{0,2}\d|\d\D{1,2})$"
_WARNING_CODES = ("two-digit-years", "changed-currency")  # the assumptions that are warnings
_SAMPLE = 200  # cells that are looked at first, to guess cheaply what a column holds
_ROWS_WORTH_THREADS = 20_000  # a judgement: with fewer, threads cost more than they save

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Column:
    """A column's cells, its distinct values as written and as tidied, and their readings by convention."""

    cells: pl.Series
    written: pl.Series
    values: pl.Series
    readings: dict[str, pl.Series] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()

    def count(self, chosen: pl.Series) -> int:
        """How many cells hold the chosen distinct values."""
        return int(self.cells.is_in(self.written.filter(chosen).implode()).sum()) if chosen.any() else 0

    def typos(self, chosen: pl.Series) -> list[str]:
        """Those of the chosen distinct values that are nearly numbers."""
        return sorted(self.values.filter(chosen & self.values.str.contains(_TYPO)))

    def spread(self, reading: pl.Series) -> pl.Series:
        """A reading of the distinct values, for every cell."""
        if reading.dtype == pl.String and reading.equals(self.written):
            return self.cells
        if self.written.is_empty():
            return self.cells.cast(reading.dtype)
        return reading.gather(self.cells.cast(pl.Enum(self.written)).to_physical())

    def finding(
        self, code: str, message: str, remedy: str, count: int, *options: Option, warns: bool = True
    ) -> Finding:
        name = self.cells.name
        severity: Severity = "warning" if warns else "info"
        return Finding(code, severity, f"`{name}` {message}", remedy, (name,), {"count": count}, options)


def type_columns(
    grid: Grid, options: ReadOptions, kinds: Mapping[str, Kind], hints: Hints
) -> tuple[pl.DataFrame, list[Finding], Hints]:
    """The typed table, what was changed in it, and the options with the conventions that the file proved.

    `kinds` and the notations of `hints` are under the grid's own names.
    """
    cells = grid.cells.to_dict()
    wanted: dict[str, Kind] = dict.fromkeys(options.text_columns(cells), "text")
    wanted |= kinds
    plain = _each(lambda name: _plain(cells[name], wanted.get(name), options), list(cells), len(grid.cells))
    typed = {column.name: column for column, _ in plain if column is not None}
    proved = {"." for _, proof in plain if proof}
    others = [name for name in cells if name not in typed]
    columns = _each(
        lambda name: _column_stats(cells[name], wanted.get(name), options, hints.notation(name)),
        others,
        len(grid.cells),
    )
    proved.update(key for column in columns if len(column.readings) == 1 for key in column.readings)
    options = replace(
        options,
        decimal=options.decimal or _only(proved, "decimal"),
        dates=options.dates or _only(proved, "dates"),
    )
    markers = {word for c in columns if c.readings for word in c.values.filter(c.values.is_in(list(MARKERS)))}
    style = MissingStyle(frozenset(markers) | grid.markers, any(column.has_nulls() for column in cells.values()))
    # A model's text column keeps every word as a level, unless the file's own quoting marks it as missing.
    quoting = MissingStyle(grid.markers, True) if grid.markers else None

    def finish(column: _Column) -> tuple[pl.Series, list[Finding]]:
        if column.readings:
            reading = _settle(column, grid, options, hints)
            found = _losses(column, reading, options) + _assumptions(column, reading, hints.notation(column.cells.name))
        else:
            reading, found = _levels(column, quoting if column.cells.name in kinds else style, options)
        return column.spread(reading), [*found, *column.findings]

    finished = _each(finish, columns, len(grid.cells))
    typed |= {name: column for name, (column, _) in zip(others, finished, strict=True)}
    notations = {column.cells.name: _notation(column) for column in columns if column.readings}
    return (
        pl.DataFrame({name: typed[name] for name in cells}),
        [finding for _, findings in finished for finding in findings],
        Hints.of(
            options, encoding=grid.encoding, notations={n: its for n, its in notations.items() if its != Notation()}
        ),
    )


def _each(work: Callable[[Item], Result], columns: Sequence[Item], rows: int) -> list[Result]:
    """Polars works on a single column with one thread, so long columns are taken side by side."""
    if rows < _ROWS_WORTH_THREADS:
        return list(map(work, columns))
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        return list(pool.map(work, columns))


def _only(proved: set[str], setting: str) -> str | None:
    found = proved.intersection(_CONVENTIONS[setting])
    return found.pop() if len(found) == 1 else None


def _plain(cells: pl.Series, kind: Kind | None, options: ReadOptions) -> tuple[pl.Series | None, bool]:
    """A column of plain values that can be read in one way only, and whether it proves the decimal point."""
    if kind in (None, "date") and not options.names_a_value and (dates := plain_dates(cells)) is not None:
        return dates, False
    if kind not in (None, "number") or not options.allow_plain_numbers:
        return None, False
    if (values := plain_numbers(cells)) is None or values.dtype.is_integer():
        return values, False
    proof = proves_point(cells)
    return values if proof or options.decimal else None, proof


def _column_stats(cells: pl.Series, kind: Kind | None, options: ReadOptions, trained: Notation) -> _Column:
    written = cells.unique().drop_nulls()
    values = written.str.strip_chars().str.normalize("NFC").replace("", None)
    column = _Column(cells, written, values)
    if kind == "text":
        return column
    words = values.replace(list(MARKERS.union(options.missing_words)), None)
    is_zero = written.str.contains(ACCOUNTING_ZERO) & ~values.is_in(options.missing_words).fill_null(False)
    amounts = words.set(is_zero, "0")
    filled = words.drop_nulls()
    if kind == "number":
        return replace(column, readings=_as_numbers(amounts, options, trained))
    if filled.is_empty():
        if kind is None and values.count():
            return column
        return replace(column, readings={_EITHER: words.cast(pl.Date if kind == "date" else pl.Float64)})
    if kind == "date":
        words = words.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "$1-$2-$3")
        return replace(column, readings=_best(words, partial(parse_dates, zone=trained.zone), "dates", options))
    if booleans := _as_booleans(words):
        return replace(column, readings=booleans)
    # Where most values are numbers, dates or times, an even sample of the rows cannot fail to hold one.
    sample = cells.drop_nulls()
    sample = sample.gather_every(len(sample) // _SAMPLE + 1).str.strip_chars()
    sample = sample.filter(~sample.is_in([*MARKERS, "", *options.missing_words]))
    sample = filled if len(sample) < 20 or is_zero.any() else sample
    if sample.str.contains(DATE_LIKE).any():
        as_dates = _judge(column, words, _best(words, parse_dates, "dates", options), "dates")
        if as_dates.readings or as_dates.findings:
            return as_dates
    if sample.str.contains(TIME_LIKE).any() and not _mixes_minutes_and_hours(filled):
        as_times = _judge(column, words, {_EITHER: parse_times(words)}, "times")
        if as_times.readings or as_times.findings:
            return as_times
    if sample.str.contains(r"^\D{0,5}\d[\d\W]*(?:[eE][+-]?\d+)?\D{0,5}$").any():
        return _judge(column, amounts, _best(amounts, parse_numbers, "decimal", options), "numbers")
    return column


def _as_booleans(words: pl.Series) -> dict[str, pl.Series]:
    """The reading of words that are all true or false, if they are."""
    are_booleans = words.count() and words.str.contains("(?i)^(?:true|false)$").all()
    return {_EITHER: words.str.to_lowercase() == "true"} if are_booleans else {}


def _as_numbers(words: pl.Series, options: ReadOptions, trained: Notation) -> dict[str, pl.Series]:
    """The readings of a column that must be numbers. Only a boolean takes T for 1: elsewhere it may be a trace."""
    if booleans := _as_booleans(words):
        return booleans
    truths = BOOLEANS if trained.type == "boolean" else {"true": True, "false": False}
    digits = {word: str(int(truth)) for word, truth in truths.items()}
    digits |= {label.strip().lower(): code for code, label in trained.labels.items() if not label.isdecimal()}
    words = words.str.to_lowercase().replace_strict(digits, default=words, return_dtype=pl.String)
    readings = _best(words, parse_numbers, "decimal", options)
    if not words.str.contains(TIME_LIKE).any():
        return readings
    if trained.type not in MICROSECONDS:
        # A duration counts days, as in a frame. A clock's reading might count anything.
        spans = parse_times(words.set(words.str.contains(r"^-?\d+:").fill_null(False), None))
        days = pl.Series(numbers(spans), nan_to_null=True)
        return {mark: x.cast(pl.Float64).fill_null(days) for mark, x in readings.items()}
    times = parse_times(words)
    if not any(x.count() for x in readings.values()):
        return {_EITHER: times}
    unit = MICROSECONDS[trained.type]
    return {mark: as_durations(x, unit).fill_null(times.cast(pl.Duration("us"))) for mark, x in readings.items()}


def _mixes_minutes_and_hours(words: pl.Series) -> bool:
    """Beside 1:02:03, as in the results of a race, 59:30 may count minutes."""
    return words.str.contains(r"^\d+:\d\d$").any() and words.str.contains(r"^\d:\d\d:\d\d").any()


def _best(
    words: pl.Series, parse: Callable[[pl.Series, str], pl.Series], setting: str, options: ReadOptions
) -> dict[str, pl.Series]:
    """The readings that fit most values. Dates that contradict each other leave both orders open."""
    if given := getattr(options, setting):
        return {given: parse(words, given)}
    readings = {convention: parse(words, convention) for convention in _CONVENTIONS[setting]}
    first, second = readings.values()
    if first.dtype == second.dtype and first.equals(second):
        return {_EITHER: first}
    contradict = (first.is_null() & second.is_not_null()).any() and (second.is_null() & first.is_not_null()).any()
    if contradict and setting == "dates":
        return readings
    most = max(first.count(), second.count())
    return {convention: reading for convention, reading in readings.items() if reading.count() == most}


def _judge(column: _Column, words: pl.Series, readings: dict[str, pl.Series], what: str) -> _Column:
    """Accept the readings if all but a few strays fit them. Otherwise the column stays text."""
    first, *others = readings.values()
    fits = first.is_not_null() | others[0].is_not_null() if others else first.is_not_null()
    if not fits.any() or (what == "numbers" and are_codes(words, first)):
        return column
    if what == "dates" and words.str.contains(r"^\d\.\d\d?\.\d\d$|^\d\d\.\d\.\d\d$").any():
        return column  # more likely versions or sections, such as 1.2.10
    if what == "numbers" and len(signs := units(words, first)) > 1:
        named = listed(sorted(sign or "none" for sign in signs))
        message = f"mixes units ({named}), so it is read as text."
        return replace(column, findings=(column.finding("mixed-signs", message, "Use one unit.", len(signs)),))
    stray = words.is_not_null() & ~fits
    if not stray.any():
        return replace(column, readings=readings)
    strays = column.count(stray)
    filled = strays + column.count(fits)
    # A stray with a digit, such as 5+ or 12B, is more often a level than a slip, unless among many distinct values.
    # So is a single letter, such as the grade U among 1, 2 and 3.
    are_many = fits.sum() >= _MIN_DISTINCT
    is_code = stray & words.str.contains(r"\d" if are_many else r"\d|^\p{Lu}$")
    codes = column.count(is_code)
    are_slips = (
        codes == is_code.sum()  # none recurs
        and filled >= _MIN_ROWS_FOR_A_TYPO
        and not words.filter(is_code).str.contains(_OPEN_ENDED).any()
    )
    few_codes = codes == 0 or ((are_many or are_slips) and codes <= max(1, _MAX_STRAY_CODES * filled))
    if few_codes and strays <= max(filled >= 10, _MAX_STRAY_WORDS * filled):
        return replace(column, readings=readings)
    if strays > (1 - _MIN_MOSTLY) * filled or (codes and not are_many and not are_slips):
        return column
    message = (
        f"holds mostly {what}, but also {counted(strays, 'other value')}{_such_as(column.typos(stray))}, "
        "so it is read as text."
    )
    remedy = "If those mean missing, name them with `--missing WORDS`."
    return replace(column, findings=(column.finding("mixed-column", message, remedy, strays, Option("missing")),))


def _such_as(examples: list[str]) -> str:
    return f" (such as {listed(examples[:3])})" if examples else ""


def _settle(column: _Column, grid: Grid, options: ReadOptions, hints: Hints) -> pl.Series:
    """The one reading that the column, the rest of the file or the hints call for."""
    readings = column.readings
    if len(readings) == 1:
        return next(iter(readings.values()))
    first, second = readings.values()
    contradict = (first.is_null() != second.is_null()).any()
    if "." in readings:
        point = "." if grid.favours_point and not column.values.str.contains(",").any() else None
        dollars = "." if column.values.str.contains(r"^-?[$£]").any() else None
        by_layout = point if grid.cells.width > 1 else None
        choice = options.decimal or by_layout or hints.decimal or point or dollars
        doubt = "its decimal mark could be a point or a comma"
        remedy = "`--decimal .` or `--decimal ,`"
    else:
        choice = options.dates or hints.dates
        doubt = "the day or the month could come first"
        remedy = "`--dates day-first` or `--dates month-first`"
    if choice and not contradict:
        return readings[choice]
    differ = first.is_null() != second.is_null() if contradict else first.ne_missing(second)
    row = column.cells.is_in(column.written.filter(differ).implode()).arg_max() or 0
    why = "the column's values contradict each other" if contradict else "nothing else in the table settles it"
    raise FitwellError(
        f"`{column.cells.name}` has `{column.cells[row].strip()}` in {grid.place(row)}: {doubt}, and {why}. "
        f"Give {remedy}."
    )


def _losses(column: _Column, reading: pl.Series, options: ReadOptions) -> list[Finding]:
    """What was blanked in reading a column as numbers, dates or times."""
    values = column.values
    findings = []
    lost = values.is_not_null() & reading.is_null()
    meant = values.is_in([*(MARKERS - SPREADSHEET_ERRORS), *options.missing_words])
    if count := column.count(lost & meant):
        findings.append(_markers_finding(column, set(values.filter(lost & meant)), count, ""))
    if count := column.count(lost & ~meant):
        examples = sorted(SPREADSHEET_ERRORS.intersection(values.filter(lost))) + column.typos(lost & ~meant)
        what = "a date" if _are_dates(reading) else "a time" if reading.dtype.is_temporal() else "a number"
        message = f"has {counted(count, 'value')} that cannot be read as {what}{_such_as(examples)}, now missing."
        as_text = Option("text", column.cells.name)
        remedy = f"Correct the data if a value was meant. If the column holds labels, give {as_text}."
        findings.append(column.finding("stray-values", message, remedy, count, as_text))
    dashes = lost & values.is_in(["-", "–"]) & ~values.is_in(options.missing_words)
    if dashes.any() and _look_like_accounts(values, reading):
        count = column.count(dashes)
        message = f"has amounts but no zero, and {counted(count, 'dash', 'dashes')} read as missing."
        as_missing = Option("missing", "-")
        remedy = f"If a dash means zero, as in accounts, write 0. If not, give {as_missing}."
        findings.append(column.finding("possible-zeros", message, remedy, count, as_missing))
    return findings


def _look_like_accounts(values: pl.Series, reading: pl.Series) -> bool:
    if not reading.dtype.is_numeric() or (reading == 0).any():
        return False
    return bool(currencies(values).count()) or values.str.contains(r"\d[,.'\s]\d{3}[,.]\d\d$|^\(|\d,\d{3}$").any()


def _assumptions(column: _Column, reading: pl.Series, trained: Notation) -> list[Finding]:
    """What was assumed in reading a column as numbers, dates or times."""
    values = column.values
    findings = []

    def note(rows: pl.Series, code: str, noun: str, how: str, remedy: str = "", *options: Option) -> None:
        if count := column.count(rows & reading.is_not_null()):
            message = f"has {counted(count, noun)} {how}."
            findings.append(column.finding(code, message, remedy, count, *options, warns=code in _WARNING_CODES))

    if _are_dates(reading):
        how = "with a two-digit year, read as 1969 to 2068"
        note(values.str.contains(SHORT_YEAR), "two-digit-years", "date", how, "Write earlier years in full.")
        note(zones(values).is_not_null(), "time-zones", "time", f"with a zone, moved to {trained.zone or 'UTC'}")
    elif reading.dtype.is_temporal():
        how = "read as times of day" if reading.dtype == pl.Time else "read as durations"
        as_text = Option("text", column.cells.name)
        note(values.is_not_null(), "text-times", "value", how, f"If they are labels, give {as_text}.", as_text)
    elif reading.dtype.is_numeric():
        note(values.str.ends_with("%"), "percentages", "percentage", "read as fractions: 5% is 0.05")
        note(column.written.str.contains(ACCOUNTING_ZERO), "accounting-zeros", "value", "written as a dash, read as 0")
        if trained.currency:
            how = f"in another currency than the training rows' {trained.currency}, taken as written"
            note(in_other_currency(values, trained.currency), "changed-currency", "amount", how, "Convert them.")
    return findings


def _notation(column: _Column) -> Notation:
    reading = next(iter(column.readings.values()))
    values = column.values.filter(reading.is_not_null())
    if _are_dates(reading):
        return Notation(zone="UTC" if zones(values).count() else None)
    return Notation(currency=min(currencies(values).drop_nulls().unique(), default=None))


def _are_dates(reading: pl.Series) -> bool:
    return reading.dtype in (pl.Date, pl.Datetime)


def _levels(column: _Column, style: MissingStyle | None, options: ReadOptions) -> tuple[pl.Series, list[Finding]]:
    """A text column's values, without those that mean missing. With no style, only the user's words do."""
    values = column.values
    findings = []
    if count := column.count(values.ne_missing(column.written)):
        message = f"has {counted(count, 'value')} tidied of outer spaces or of accents typed apart from their letters."
        findings.append(column.finding("tidied-text", message, "", count, warns=False))
    if options.missing is not None or style is None:
        missing = set(values.filter(values.is_in(options.missing_words)))
    else:
        missing = style.missing_among(values.drop_nulls())
    if missing:
        remedy = "If that is a level, list only the words that mean missing with `--missing WORDS`."
        count = column.count(values.is_in(list(missing)))
        findings.append(_markers_finding(column, missing, count, remedy, Option("missing")))
        values = values.replace(list(missing), None)
    return values, findings


def _markers_finding(column: _Column, words: set[str], count: int, remedy: str, *options: Option) -> Finding:
    message = f"has {listed(sorted(words))} in {counted(count, 'row')}, read as missing."
    return column.finding("missing-markers", message, remedy, count, *options, warns=False)
