"""The ways of writing a value that a model accepts, as tables that a query or a sheet can look them up in."""

from contextlib import suppress
from dataclasses import dataclass
from unicodedata import normalize

from fitwell.core.words import exact
from fitwell.table.reading.hints import Notation
from fitwell.table.reading.levels import Levels, tidy
from fitwell.table.reading.markers import BOOLEANS, MARKERS

MAX_NUMERAL = 1e15  # longer codes are compared as text, since a double would not tell them apart


@dataclass(frozen=True)
class Spellings:
    """`Levels.match`, as three tables to try in turn. Text that is in none stands for itself, without outer spaces.

    Attributes:
        untidy: Levels that have outer spaces or the like, as those of format 1 may. They match only as they are.
        words: The level that text stands for once its outer spaces are gone, or "" if it is missing.
        numbers: The level that a numeral of each value stands for.
    """

    untidy: list[str]
    words: dict[str, str]
    numbers: dict[float, str]

    @classmethod
    def of(cls, levels: Levels) -> "Spellings":
        known = sorted(levels.known)
        values = sorted({value for text in (*known, *levels.labels, "0", "1") if (value := _value(text)) is not None})
        matches = {value: levels.match(exact(value)) for value in values}
        numbers = {value: level for value, level in matches.items() if level and level in levels.known}
        tried = {*MARKERS, *levels.missing, *levels.labels}
        tried |= {spelled for word in BOOLEANS for spelled in (word, word.title(), word.upper())}
        tried |= {spelled for level in known for spelled in _respelled(level.strip())}
        words = {text: levels.match(text) or "" for text in sorted(tried)}
        words = {text: level for text, level in words.items() if level != text and _value(text) not in numbers}
        if numbers:  # a level such as 03 or 1e1 must not be taken for another of its value
            by_value = set(numbers.values())
            words |= {level: level for level in known if any(map(str.isdigit, level)) and level not in by_value}
        return cls([level for level in known if tidy(level) != level], words, numbers)


def number_words(notation: Notation) -> dict[str, float]:
    """The words, in lower case, that stand for numbers in a column: true and false, and the labels of its codes."""
    truths = BOOLEANS if notation.type == "boolean" else {"true": True, "false": False}
    words = {word: float(truth) for word, truth in truths.items()}
    words |= {label.strip().lower(): float(code) for code, label in notation.labels.items()}
    return {word: value for word, value in words.items() if not word.isdecimal()}


def _value(text: str) -> float | None:
    with suppress(ValueError):
        if abs(value := float(text)) < MAX_NUMERAL:
            return value
    return None


def _respelled(level: str) -> list[str]:
    """How a database may write the level: with its accents apart, or as a full date and time."""
    moments = [f"{level} 00:00:00", f"{level}:00", f"0{level}:00", level.partition(".")[0].replace("T", " ")]
    return [level, normalize("NFD", level), *moments]
