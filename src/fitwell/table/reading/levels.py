"""Other ways of writing a level: with outer spaces, as 3.0 for 3, as t for true, or as the code of its label."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from unicodedata import normalize

import polars as pl

from fitwell.table.reading.markers import BOOLEANS, MARKERS

# A number, captured without the zeros that pad it, so that 03 and 3.0 match 3.
_NUMERAL = re.compile(r"(-?)0*(\d+?)(?:[.,]0{1,2}|\.0*|(\.\d*?[1-9])0*)?")
# An ISO date, a time of day or both, captured by part.
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)?[T ]?(?:(\d\d?):(\d\d)(?::(\d\d)(?:\.0+)?)?)?")


@dataclass(frozen=True)
class Levels:
    """The levels that a model knows of one column, the `labels` of its codes, and further words for `missing`."""

    known: Collection[str]
    labels: Mapping[str, str] = field(default_factory=dict)
    missing: Collection[str] = ()

    def match(self, text: str) -> str | None:
        """The level that the text stands for. Text that is a level stays as it is, and so does a new one, but tidied.

        Otherwise it is the one level that it equals, once outer spaces are dropped and numerals are compared by value.
        A code stands for its label. Of just two levels that say yes and no, any such word stands for its own. Blank
        text, and a word such as NA or ? that is not a level, is missing.
        """
        if text in self.known:
            return text
        if (tidied := tidy(text)) is None or tidied in self.known:
            return tidied
        level = self._by_key.get(_key(tidied))
        if level is None and (truth := BOOLEANS.get(_key(tidied).lower())) is not None:
            level = self._by_truth.get(truth)
        if level is None and tidied not in MARKERS and tidied not in self.missing:
            return tidied
        return level

    @cached_property
    def are_codes(self) -> bool:
        """Whether a program may well hold these levels as numbers or booleans."""
        return bool(self.labels or self._by_truth) or all(_NUMERAL.fullmatch(level.strip()) for level in self.known)

    @cached_property
    def _by_key(self) -> dict[str, str]:
        keys = {level: _key(tidy(level) or "") for level in self.known}
        counts = Counter(keys.values())
        by_code = {_key(code): level for code, label in self.labels.items() if (level := tidy(label))}
        return by_code | {key: level for level, key in keys.items() if counts[key] == 1}

    @cached_property
    def _by_truth(self) -> dict[bool, str]:
        """Several levels may say one thing, where a repair then merges them."""
        truths = {level: BOOLEANS.get(level.strip().lower()) for level in sorted(self.known)}
        by_truth = {truth: level for level, truth in truths.items() if truth is not None}
        return by_truth if len(by_truth) == 2 and None not in truths.values() else {}


def tidy(text: str) -> str | None:
    """Text as a file's cells are read: with no outer spaces, with its accents composed, and missing if it is blank."""
    return normalize("NFC", text).strip() or None


def are_tidy(levels: Iterable[str | None]) -> bool:
    return all(level is None or tidy(level) == level for level in levels)


def relabelled(column: pl.Series, level_of: Callable[[str], str | None]) -> pl.Series:
    """Text with each of its labels replaced: the very column, if none changes. An Enum keeps its order."""
    dtype = column.dtype
    labels = dtype.categories if isinstance(dtype, pl.Enum) else column.unique() if len(column) > 1 else column
    levels = {label: level_of(label) for label in labels.to_list() if label is not None}
    changes = {label: level for label, level in levels.items() if level != label}
    if not changes and dtype != pl.Categorical:
        return column
    text = column.cast(pl.String).replace(changes)
    if isinstance(dtype, pl.Enum):
        return text.cast(pl.Enum([level for level in dict.fromkeys(levels.values()) if level is not None]))
    return text


def _key(text: str) -> str:
    """One spelling for all those of a number, and of a date or time as programs write them."""
    if numeral := _NUMERAL.fullmatch(text):
        return "".join(numeral.groups(""))
    if moment := _MOMENT.fullmatch(text):
        day, *clock = moment.groups("")
        return f"{day} {':'.join(part.zfill(2) for part in clock)}"
    return text
