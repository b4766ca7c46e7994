"""Numbers as people write them: decimal commas, thousands marks, currency and percent signs, accountants' minus."""

import polars as pl

# Each currency's code, and the signs that it is written with.
_CURRENCIES = {
    "USD": "$ US$",
    "CAD": "$ C$ CA$",
    "AUD": "$ A$ AU$",
    "NZD": "$ NZ$",
    "BRL": "R$",
    "EUR": "€",
    "GBP": "£",
    "JPY": "¥",
    "CNY": "¥",
    "INR": "₹",
    "SEK": "kr kr.",
    "NOK": "kr kr.",
    "DKK": "kr kr.",
    "PLN": "zł",
    "CZK": "Kč",
    "CHF": "",
    "ZAR": "",
}
# A currency's sign, such as $ or US$, or its code.
_CURRENCY = rf"(?:(?:US|AU|CA|NZ|HK|[ACRS])?\p{{Sc}}|{'|'.join(_CURRENCIES)}|kr\.?|zł|Kč)"
_UNIT = rf"(?:{_CURRENCY}|%)"  # what may stand before or after a number
# Excel's accounting format writes 0 as a dash beside the currency sign, or padded for the decimals and a bracket.
ACCOUNTING_ZERO = rf"^\s*(?:{_CURRENCY}\s*[-–]\s*|[-–]\s*{_CURRENCY}\s*|[-–] {{3}})$"
_PLAIN = r"(?i)^[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|inf|infinity)$"  # a number as programs write it
# East Asian full-width digits and signs, to ASCII.
_FULL_WIDTH = {chr(ord(sign) + 0xFEE0): sign for sign in "0123456789.,+-"}
LEADING_ZERO = r"^0\d"  # marks a code, such as a postcode, that a number would spoil


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """The numbers under this decimal mark, or null. They are Int64 if all are written as whole numbers that fit it."""
    plain = _plain(text, decimal)
    numbers = plain.cast(pl.Float64, strict=False)
    whole = plain.cast(pl.Int64, strict=False)
    return whole if whole.null_count() == numbers.null_count() else numbers


def are_codes(text: pl.Series, numbers: pl.Series) -> bool:
    """Whether reading these as numbers would lose leading zeros or digits, or make amounts of telephone numbers."""
    text = text.filter(numbers.is_not_null())
    if text.str.contains(LEADING_ZERO).any() or text.str.contains(r"^\+\d[\d ]{8,}$").all():
        return True
    return numbers.dtype.is_float() and text.str.contains(r"^[+-]?\d+$").all()


def units(text: pl.Series, numbers: pl.Series) -> set[str]:
    """The currency and percent signs in use. Bare numbers beside percentages count as another unit, apart from 0."""
    found = set(text.filter(numbers.fill_null(0) != 0).str.extract(f"({_UNIT})").fill_null("").unique())
    return found if "%" in found else found - {""}


def currencies(text: pl.Series) -> pl.Series:
    """Each amount's currency sign or code, or null."""
    return text.str.extract(rf"^[\s(+−–-]*({_CURRENCY})").fill_null(text.str.extract(rf"({_CURRENCY})[\s)-]*$"))


def in_other_currency(text: pl.Series, currency: str) -> pl.Series:
    """Which amounts have a sign that cannot mean this currency. USD and $ can be the same, but not USD and C$."""
    spellings = [{code, *signs.split()} for code, signs in _CURRENCIES.items()]
    alike = {currency}.union(*(signs for signs in spellings if currency in signs))
    return (~currencies(text).is_in(list(alike))).fill_null(False) & text.str.contains(r"\d").fill_null(False)


def _plain(text: pl.Series, decimal: str) -> pl.Series:
    """Each number respelt as a program writes it."""
    point, group = (r"\.", r"[,\s'’]") if decimal == "." else (",", r"[.\s'’]")
    # Groups of three, or India's groups of two before the last three.
    grouped = rf"^[+-]?[1-9](?:\d{{0,2}}(?:{group}\d{{3}})+|\d?(?:,\d\d)+,\d{{3}})(?:{point}\d*)?$"
    cell = pl.col("cell")
    steps = [
        cell.str.replace_many(_FULL_WIDTH).str.replace("[−–]", "-").str.replace(r"^\((.*\d.*)\)$", "-$1"),
        cell.str.replace(rf"^([+-]?)\s*{_UNIT}\s*|\s*{_UNIT}$", "$1").str.replace(r"^(.*\d)-$|^\((.*)\)$", "-$1$2"),
        pl.when(cell.str.contains(grouped)).then(cell.str.replace_all(group, "")).otherwise(cell),
        cell if decimal == "." else pl.when(~cell.str.contains(".", literal=True)).then(cell.str.replace(",", ".")),
        pl.when(cell.str.contains(_PLAIN)).then(cell),
        # An exponent gives the float nearest to 0.07, which 7 / 100 need not be.
        pl.when("percent").then(cell + "e-2").otherwise(cell),
    ]
    frame = pl.LazyFrame({"cell": text, "percent": text.str.contains("%", literal=True)})
    for step in steps:
        frame = frame.with_columns(cell=step)
    return frame.collect()["cell"]
