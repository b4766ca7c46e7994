"""What Fitwell needs to know of an engine."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import isinf, isnan
from typing import Literal

from fitwell.core.errors import FitwellError

try:
    from sqlglot import exp
except ImportError:
    raise FitwellError("Writing SQL needs sqlglot. Install it with: pip install 'fitwell[sql]'") from None


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """In each template, `{x}` is a column or a name, so it may be repeated. What cannot be read gives NULL.

    Attributes:
        number: A column of any type as a double, with a Float32 at its shortest spelling and NULL for NaN.
        single: A Float32 at its exact value, as a model of format 1 takes it.
        strict_casts: Whether `number` cannot be compiled for a column of times.
        text: A column of any type as text that is compared exactly.
        trim: Text without white space at its ends.
        pads: Whether every comparison ignores spaces at the end.
        was_word: As 1 or 0, a boolean that the engine may have made from a word, such as yes, as it loaded a file.
        seconds: The seconds in the text of a duration or a time of day.
        ticks: An error if a duration is a 64-bit integer, as one from Parquet is, since its unit is then unknown.
        clock: The microseconds from 1970 to a date or time, as its clock shows it.
        instant: Those to a time that has a zone, in UTC. `{had_zone}` says whether the times had one in training.
        infinity: NULL where the engine has none.
        not_nan: A double, with NULL for NaN.
        raises_on_underflow: Whether a result that is too small for a double is an error.
        layout: How named steps are kept out of the result: dropped from a chain of common table expressions (by the
            word `drop`), joined laterally (by `join`), or nested in a subquery. A `fence` keeps steps apart.
        search: The one of some `{values}` that goes with `{x}` among their `{keys}`, or NULL. `{pairs}` has both.
        interpret: The setting that keeps the engine from compiling a query.
        max_values: The most values that can be held at once.
        max_operands: The most names and constants in a query.
        naming: The rules for names of columns, in words. They lose their `banned` signs, are cut to `max_name` units
            of the `name_encoding`, and are compared after `fold`.
    """

    name: str
    title: str
    double: str
    number: str
    single: str = ""
    strict_casts: bool = False
    text: str
    trim: str
    pads: bool = False
    was_word: str = ""
    seconds: str
    ticks: str = ""
    clock: str
    instant: str
    infinity: str
    not_nan: str = "{x}"
    raises_on_underflow: bool = False
    literal: str = "{x}"
    log: str = "LN"
    substring: str = "SUBSTR"
    layout: Literal["chain", "lateral", "nested"]
    drop: str = "EXCEPT"
    join: str = ""
    fence: str = ""
    search: str = ""
    interpret: str = ""
    max_values: int = 10_000
    max_characters: int | None = None
    max_operands: int | None = None
    naming: str = "names ignore case"
    banned: str = ""
    max_name: int | None = None
    name_encoding: str = "utf-32-le"
    fold: Callable[[str], str] = str.lower

    @property
    def has_infinity(self) -> bool:
        return self.infinity != self.value(None)

    def value(self, number: float | None) -> str:
        """A double. Without an exponent, most engines would read a decimal."""
        if number is None or isnan(number):
            return f"CAST(NULL AS {self.double})"
        if isinf(number):
            return self.infinity if number > 0 else f"(-{self.infinity})"
        digits = repr(float(number))
        written = self.literal.format(x=digits if "e" in digits else f"{digits.removesuffix('.0')}e0")
        return f"({written})" if digits[0] == "-" else written

    def string(self, text: str) -> str:
        _require_writable(text)
        written = (exp.National(this=text) if self.name == "tsql" else exp.Literal.string(text)).sql(self.name)
        # Spark replaces ${...} even inside a string.
        return written.replace("$", r"\u0024") if self.name == "spark" else written

    def identifier(self, name: str) -> str:
        _require_writable(name)
        return exp.to_identifier(name, quoted=True).sql(self.name)

    def column(self, name: str) -> str:
        return self.identifier(self.stored(name))

    def stored(self, name: str, ending: str = "") -> str:
        """A column's name as the engine can hold it, with room for an ending."""
        allowed = re.sub(self.banned, "_", name) if self.banned else name
        if self.max_name is None:
            return allowed + ending
        room = (self.max_name - len(ending)) * len(" ".encode(self.name_encoding))
        return allowed.encode(self.name_encoding)[:room].decode(self.name_encoding, "ignore") + ending

    def compared(self, name: str) -> str:
        return self.fold(self.stored(name))


def ascii_lower(text: str) -> str:
    """All that some engines know of case."""
    return text.encode().lower().decode()


def _require_writable(text: str) -> None:
    if "\0" in text:
        raise FitwellError(f"{text!r} holds a null character, which SQL cannot. Remove it, and fit again.")
