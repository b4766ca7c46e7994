"""Values that identify a person. A model stores the levels that it saw, so these must never become levels."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.finding import Finding
from fitwell.table.schema import kind_of
from fitwell.workflow.audit.audited_table import AuditedTable, set_aside
from fitwell.workflow.audit.names import CATEGORY, PERSON, vocabulary, words
from fitwell.workflow.audit.numbering import whole_numbers

BIRTH_DATES = "dates of birth"  # a kind of personal data, as the findings word it
NAMES = "people's names"  # likewise
ADDRESSES = "street addresses"  # likewise
_MAX_CHECKED = 1000  # values that are matched against a pattern, which measures a share to about 3 points
_MIN_MATCHES = 5  # a judgement: fewer may have the shape by chance
_SHORTEST_NUMBER = 1e5  # six digits; a phone or identity number has at least so many

# Some common ones, in no way complete: a share of matches is enough.
_GIVEN_NAMES = """
    aaron adam ahmed alan alex alexander ali alice amanda amy ana andrea andrew angela ann anna anne anthony antonio
    ashley barbara ben benjamin betty bob brian carlos carmen carol catherine charles chen chloe chris christopher
    claire daniel david deborah diana donald donna dorothy edward elena elizabeth emily emma eric eva fatima francesco
    frank gary george giuseppe grace hannah hans helen henry hiroshi ivan jack jacob james jan jane jason jean jeffrey
    jennifer jessica joao john jonathan jorge jose joseph joshua juan julia julie karen kate kenneth kevin kimberly
    laura li linda lisa liam lucas lucy luis marco margaret maria marie mark mary matthew melissa michael michelle
    miguel mohamed mohammed muhammad nancy nicholas nicole noah olga oliver olivia omar patricia patrick paul pedro
    peter pierre priya rachel rahul raj rebecca richard robert ronald ruth ryan sam samuel sandra sara sarah scott
    sharon sofia sophie stephanie stephen steven susan thomas timothy tom wei william yuki
"""
_GIVEN = "|".join(_GIVEN_NAMES.split())  # the same, as a pattern
# The words that end an English street's name.
_STREET = "street|st|road|rd|avenue|ave|lane|ln|drive|dr|boulevard|blvd|way|court|ct|place|pl|close|terrace|square"


def _passes_luhn(text: str) -> bool:
    digits = [int(letter) for letter in reversed(text) if letter.isdecimal()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _could_be_dialled(text: str) -> bool:
    """Dates, amounts, ranges of amounts and long ZIP codes are digits and marks too."""
    if re.fullmatch(r"[1-9]\d*(00|01) ?- ?[1-9]\d*(00|99)|\d{5}-\d{4}|\d{4}-\d\d-\d\d \d+", text):
        return False
    digits = sum(map(str.isdecimal, text))
    return 9 <= digits <= 15 and text.count(".") != 1 and (text[0] in "+0" or digits < len(text))


@dataclass(frozen=True)
class _Shape:
    """A column holds `what` if this `share` of its distinct values match. With a share of 0, one match is enough."""

    what: str
    pattern: str
    share: float
    confirms: Callable[[str], bool] = bool


# Personal data that is told by its values, whatever the column is called.
_SHAPES = (
    _Shape("e-mail addresses", r"[\w.+-]+@[\w-]+(\.[\w-]+)*\.[A-Za-z]{2,}", 0),
    _Shape("national identity numbers", r"(^|\s)\d{3}-\d{2}-\d{4}($|[\s.,;])", 0),
    _Shape("national identity numbers", r"^[A-Z]{2} ?\d{2} ?\d{2} ?\d{2} ?[A-D]$", 0.5),
    _Shape("bank account numbers", r"^[A-Z]{2}\d{2}( ?[A-Z0-9]){11,30}$", 0.3),
    _Shape("card numbers", r"^[2-6]\d{3}([ -]?\d){9,15}$", 0.8, _passes_luhn),
    _Shape("card numbers", r"^[\dXx*]{4}([ -][\dXx*]{4}){2}[ -]\d{4}$", 0.5),
    _Shape("IP addresses", r"^(\d{1,3}\.){3}\d{1,3}$|(?i)^([0-9a-f]{0,4}:){3,7}[0-9a-f]{1,4}$", 0.5),
    _Shape("phone numbers", r"^\+?\(?\d{1,5}\)?([ ./-]{0,3}\(?\d{1,8}\)?){1,5}$", 0.5, _could_be_dialled),
    _Shape(ADDRESSES, rf"(?i)^\d+\w?,? (\S+ ){{1,4}}({_STREET})\b", 0.4),
    _Shape(ADDRESSES, r"(?i)(stra(ss|ß)e|str\.|straat|weg|laan|gatan) \d|^\d+,? rue |^(calle|via|rua) .+ \d", 0.4),
    _Shape(NAMES, rf"(?i)^({_GIVEN})( [\p{{L}}.'-]+){{0,3}}$|^[\p{{L}}' -]+, ({_GIVEN})\b", 0.2),
    _Shape(NAMES, r"\b(Mr|Mrs|Ms|Miss)\.? \p{L}", 0.3),
)

# Counties, products and versions can have these shapes too, so a name that says as much prevails.
_VAGUE = (NAMES, "phone numbers", "bank account numbers", "IP addresses")

# Personal data that is told by the column's name.
_NAMED = {
    "e-mail addresses": vocabulary("email mail"),
    "phone numbers": vocabulary("phone telephone tel mobile cellphone fax msisdn phonenumber"),
    "national identity numbers": vocabulary("ssn nino passport nhs mrn bsn cpf aadhaar"),
    "bank account numbers": vocabulary("iban"),
    "IP addresses": vocabulary("ip"),
    ADDRESSES: vocabulary("address addr street"),
    NAMES: vocabulary("surname forename firstname lastname fullname username"),
}
# Words that make `name` a person's.
_WHOSE_NAME = PERSON | vocabulary("family first last full given household middle maiden")
# Words that make a column about such data without holding it, as in `email_domain`.
_ABOUT_NOT_OF = vocabulary(
    "amount brand carrier city cost count country domain kind model provider region revenue sales spend state status "
    "type usage zip postcode"
)


def personal(audited: AuditedTable) -> Iterator[Finding]:
    for feature in audited.features:
        values = pl.Series(feature.name, sorted(feature.levels), pl.String) if feature.levels else feature.sample
        if what := personal_kind(values):
            reason = f"it seems to hold {what}, which a saved model would carry with it"
            remedy = ("Give an age instead. " if what == BIRTH_DATES else "") + "If it is not personal, give"
            yield set_aside("personal-data", "warning", feature.name, reason, remedy)


def personal_kind(column: pl.Series) -> str | None:
    """What personal values the column holds, in words, if it does."""
    kind = kind_of(column.name, column.dtype)
    found = words(column.name)
    born = bool(found & {"dob", "birthdate", "birthday", "dateofbirth", "birth", "born"})
    if kind == "date":
        return BIRTH_DATES if born else None
    if kind == "number":
        x = whole_numbers(column)
        if x is None or np.median(x) < _SHORTEST_NUMBER:
            return None
        column = column.cast(pl.Int128, strict=False) if column.dtype.is_float() else column
    values = column.drop_nulls().cast(pl.String).unique().sort().str.strip_chars()
    some = values.gather_every(1 + len(values) // _MAX_CHECKED)
    for shape in _SHAPES:
        if shape.what in _VAGUE and found & (CATEGORY | {"version"}):
            continue
        if not shape.share:
            if values.str.contains(shape.pattern).any():
                return shape.what
            continue
        matches = sum(map(shape.confirms, some.filter(some.str.contains(shape.pattern))))
        if matches >= max(_MIN_MATCHES, shape.share * len(some)):
            return shape.what
    if len(values) < 2 * _MIN_MATCHES or found & _ABOUT_NOT_OF:
        return None
    if born and some.str.contains(r"\d+\D+\w+\D+\d+|^\d{8}$").sum() > len(some) / 2:
        return BIRTH_DATES
    if kind == "text" and "name" in found and found & _WHOSE_NAME:
        return NAMES
    if {"social", "security"} <= found or {"national", "id"} <= found:
        return "national identity numbers" if kind == "text" or len(values) > 0.9 * len(column) else None
    if "card" in found and found & {"no", "number", "num", "nr"}:
        return "card numbers"
    return next((what for what, names in _NAMED.items() if found & names), None)
