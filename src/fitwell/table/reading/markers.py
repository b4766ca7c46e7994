"""Words that stand for a missing value, and when they are levels instead; and words for true and false."""

from dataclasses import dataclass

import polars as pl

# What a formula that failed leaves in its cell.
SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}
    | {"#CALC!", "#ERROR!", "#NV", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!"}
)
# For a missing value, as by R, pandas and databases.
_WRITTEN_BY_PROGRAMS = frozenset(["NA", "N/A", "n/a", "NULL", "null", "NaN", "nan", "NaT", "<NA>", "\\N"])
# For a missing value, though some can be real levels.
_WRITTEN_BY_PEOPLE = frozenset(
    {"None", "none", "NONE", "na", "Na", "n.a.", "N.A.", "NAN", "Null", "nil", "missing", "Missing"}
    | {".", "..", "-", "--", "–", "—", "?"}
)
# Every word that may stand for a missing value.
MARKERS = SPREADSHEET_ERRORS | _WRITTEN_BY_PROGRAMS | _WRITTEN_BY_PEOPLE
# In lower case. They are those of PostgreSQL's boolean type.
BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "on", "1"], True)
BOOLEANS |= dict.fromkeys(["false", "f", "no", "n", "off", "0"], False)


@dataclass(frozen=True)
class MissingStyle:
    """How a file writes a missing value.

    Attributes:
        proved: The markers that stand among numbers or dates, where they cannot be levels.
        blanks: Whether the file has empty cells.
    """

    proved: frozenset[str]
    blanks: bool

    def missing_among(self, levels: pl.Series) -> set[str]:
        """Those of a text column's distinct values that mean missing."""
        is_marker = levels.is_in(list(MARKERS))
        found = set(levels.filter(is_marker))
        others = levels.filter(~is_marker)
        missing = SPREADSHEET_ERRORS | self.proved
        if not self.blanks or others.is_empty():
            missing |= _WRITTEN_BY_PROGRAMS
        written_apart = "<NA>" in self.proved and "NA" not in self.proved
        if "NA" in found and (written_apart or _are_place_codes(others, strict="NA" in self.proved)):
            found.remove("NA")
        return found & missing


def _are_place_codes(levels: pl.Series, strict: bool) -> bool:
    """NA is Namibia among countries and North America among regions.

    In a file that writes missing values as NA, any two capitals will not do: they could be a country's states.
    """
    if levels.is_in(["EMEA", "APAC", "LATAM", "EU"]).any():
        return True
    if strict:
        return levels.is_in(["ZA", "BW", "ZM", "ZW", "AO"]).any()
    return not levels.is_empty() and levels.str.contains("^[A-Z]{2}$").all()
