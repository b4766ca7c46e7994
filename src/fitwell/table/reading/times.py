"""Times of day and durations as people and programs write them."""

import re

import polars as pl

MICROSECONDS = {"duration": 86_400_000_000, "time": 3_600_000_000}  # in the units that models count: days and hours
# What every spelling has, to pass over other columns cheaply.
TIME_LIKE = r"(?i)\d:\d\d|\d days?\b|^-?P[\dT]"

_AMOUNT = r"\d+(?:[.,]\d+)?"  # a number, with a decimal point or comma
_CLOCK = r"(?<hours>\d+):(?<minutes>[0-5]\d)(?::(?<seconds>[0-5]\d(?:[.,]\d+)?))?"  # hours, minutes and any seconds
# Of a time of day or a duration.
_SPELLINGS = (
    rf"(?<sign>-)?{_CLOCK}(?:\s*(?<half>[ap])\.?m\.?)?",
    # pandas, Python and PostgreSQL give the days and the clock a sign each: "-1 days +21:00:00" is minus three hours.
    rf"(?<days>-?{_AMOUNT}) days?(?:,? (?<clock_sign>[+-])?{_CLOCK})?",
    # ISO 8601, without years and months, which have no fixed length.
    rf"(?<sign>-)?p(?:(?<days>{_AMOUNT})d)?"
    rf"(?:t(?:(?<hours>{_AMOUNT})h)?(?:(?<minutes>{_AMOUNT})m)?(?:(?<seconds>{_AMOUNT})s)?)?",
)
# All of them without their groups' names, which Python's `re` would refuse.
_ANY_SPELLING = re.compile("|".join(re.sub(r"\?<\w+>", "?:", spelling) for spelling in _SPELLINGS), re.ASCII)
_PARTS = ("sign", "days", "clock_sign", "hours", "minutes", "seconds", "half")  # the groups that a spelling may capture


def parse_times(text: pl.Series) -> pl.Series:
    """The durations, or null. They are times of day if all are written as a clock shows them."""
    text = text.str.to_lowercase()
    durations = pl.repeat(None, len(text), dtype=pl.Duration("us"), eager=True)
    for spelling in _SPELLINGS:
        if text.str.contains(f"^{spelling}$").any():
            parts = text.str.extract_groups(f"^{spelling}$").struct.unnest()
            absent = {name: pl.lit(None, pl.String) for name in _PARTS if name not in parts.columns}
            durations = durations.fill_null(parts.with_columns(**absent).select(_duration()).to_series())
    on_clock = text.filter(durations.is_not_null()).str.contains(r"^(?:[01]?\d|2[0-3]):").all()
    return (durations.dt.total_microseconds() * 1000).cast(pl.Time) if on_clock else durations


def is_time(text: str) -> bool:
    """Whether `parse_times` knows this spelling. For one value, this is far quicker."""
    return any(map(str.isdigit, text)) and _ANY_SPELLING.fullmatch(text.lower()) is not None


def as_durations(numbers: pl.Series, unit: int) -> pl.Series:
    """Numbers that count units of so many microseconds."""
    return (numbers.cast(pl.Float64) * unit).round().cast(pl.Int64, strict=False).cast(pl.Duration("us"))


def _duration() -> pl.Expr:
    def amount(name: str) -> pl.Expr:
        return pl.col(name).str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    def sign(name: str) -> pl.Expr:
        return pl.when(pl.col(name) == "-").then(-1).otherwise(1)

    half = pl.col("half")
    hours = pl.when(half.is_null()).then(amount("hours")).otherwise(amount("hours") % 12 + 12 * (half == "p"))
    clock = 3600 * hours + 60 * amount("minutes") + amount("seconds")
    seconds = sign("sign") * (86_400 * amount("days") + sign("clock_sign") * clock)
    is_written = pl.any_horizontal(pl.col("days", "hours", "minutes", "seconds").is_not_null())
    return pl.when(is_written).then((seconds * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Duration("us")))
