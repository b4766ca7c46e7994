"""Dates as people write them, with or without a time of day."""

import polars as pl

# English, German, French, Spanish, Italian, Dutch and Portuguese.
_MONTH_NAMES = (
    "jan january januar jänner janv janvier ene enero gen gennaio januari janeiro",
    "feb february februar févr février febrero febbraio februari fev fevereiro",
    "mar march mär mrz märz mars marzo mrt maart março",
    "apr april avr avril abr abril aprile",
    "may mai mayo mag maggio mei maio",
    "jun june juni juin junio giu giugno junho",
    "jul july juli juil juillet julio lug luglio julho",
    "aug august août ago agosto augustus",
    "sep sept september septembre septiembre set settembre setembro",
    "oct october okt oktober octobre octubre ott ottobre out outubro",
    "nov november novembre noviembre novembro",
    "dec december dez dezember déc décembre dic diciembre dicembre dezembro",
)
# Each name or number of a month, as its number.
_MONTHS = {name: str(month) for month, names in enumerate(_MONTH_NAMES, 1) for name in [*names.split(), str(month)]}
# A time of day after a date, with any am or pm and any zone.
_TIME = (
    r"(?:(?:t|,?\s+|:)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?\s*(?<half>[ap]m)?"
    r"\s*(?<zone>z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?$"
)
_DAY = r"(?<day>\d\d?)(?:st|nd|rd|th)?"  # such as 3 or 3rd
_YEAR = r"(?<year>\d{4}|\d\d)"  # of four digits or two
# Spellings that begin with the year or name the month.
_UNAMBIGUOUS = (
    r"(?<year>\d{4})[-/.](?<month>\d\d?|\pL{3,})[-/.](?<day>\d\d?)",
    rf"{_DAY}\.?[-/ ]?(?:de )?(?<month>\pL{{3,}})\.?,?[-/ ]?(?:de )?{_YEAR}",
    rf"(?<month>\pL{{3,}})\.?[-/ ]{_DAY},?[-/ ]{_YEAR}",
)
# Spellings in digits alone, under each order of day and month.
_ORDERED = {
    "day-first": rf"(?<day>\d\d?)[-/.](?<month>\d\d?)[-/.]{_YEAR}",
    "month-first": rf"(?<month>\d\d?)[-/.](?<day>\d\d?)[-/.]{_YEAR}",
}
# What every spelling has, to pass over other columns cheaply.
DATE_LIKE = r"\d[-/.]\d\d?[-/.]\d|\d\W*\pL{3,}\W*(?:de )?\d\d|\pL{3}\W+\d\d?\w*\W+\d\d|\d{4}\W\pL{3,}\W\d"
# A date whose year has two digits, so that its century is assumed.
SHORT_YEAR = r"^(?:\d\d?\W?\w+?|\pL+\W+\d\d?)\W*[\pL\W]\d\d(?:\s+\d\d?:.*)?$"
# Captures the zone that ends a time.
_ZONED = r"(?i):\d\d(?:[.,]\d+)?\s*(?:[ap]m)?\s*(z|utc|gmt|[+-]\d\d(?::?\d\d)?)\s*$"


def parse_dates(text: pl.Series, order: str, zone: str | None = None) -> pl.Series:
    """The dates under this order of day and month, or null.

    They are Date unless one has a time of day. A time with a zone is moved to the clock of `zone`, or else to UTC.
    Years 00 to 68 are 2000 to 2068, and 69 to 99 are 1969 to 1999, as in POSIX.
    """
    text = text.str.to_lowercase().str.replace(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", "")
    moments = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    for spelling in (*_UNAMBIGUOUS, _ORDERED[order]):
        if moments.has_nulls() and text.str.contains(f"^{spelling}{_TIME}").any():
            parts = text.str.extract_groups(f"^{spelling}{_TIME}").struct.unnest()
            moments = moments.fill_null(parts.select(_moment()).to_series())
    if zone:
        local = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone).dt.replace_time_zone(None)
        moments = local.zip_with(zones(text).is_not_null(), moments)
    days = moments.dt.date()
    return days if (moments == days.cast(pl.Datetime("us"))).all() else moments


def zones(text: pl.Series) -> pl.Series:
    """Each time's zone as it is written, such as Z or +01:00, or null."""
    return text.str.extract(_ZONED)


def _moment() -> pl.Expr:
    def number(text: pl.Expr) -> pl.Expr:
        return text.cast(pl.Int64, strict=False).fill_null(0)

    year = pl.col("year")
    half = pl.col("half")
    zone = pl.col("zone").str.replace(":", "")
    century = pl.when(year.str.len_chars() == 4).then(pl.lit("")).when(year < "69").then(pl.lit("20"))
    month = pl.col("month").str.strip_prefix("0").replace_strict(_MONTHS, default=None, return_dtype=pl.String)
    day = pl.format("{}{}-{}-{}", century.otherwise(pl.lit("19")), year, month, "day")
    hour = number(pl.col("hour"))
    minute = number(pl.col("minute"))
    second = pl.col("second").str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)
    valid = (hour < 24) & (minute < 60) & (second < 61)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "pm").cast(pl.Int64))
    sign = pl.when(zone.str.starts_with("-")).then(-1).otherwise(1)
    offset = sign * (60 * number(zone.str.slice(1, 2)) + number(zone.str.slice(3, 2)))
    time = pl.duration(hours=hour, minutes=minute - offset, microseconds=(second * 1e6).round().cast(pl.Int64))
    return pl.when(valid).then(day.str.to_date("%Y-%m-%d", strict=False).cast(pl.Datetime("us")) + time)
