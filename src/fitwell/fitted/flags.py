"""What was unusual about a scored row, and what was used instead: as a column of flags, or as warnings."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from fitwell.core.arrays import Mask
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.design.inputs import Inputs
from fitwell.design.preparation import MISSING, OTHER
from fitwell.fitted.predictor import Predictor
from fitwell.fitted.profile import Profile
from fitwell.fitted.substitutes import TYPICAL, Substitutes
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.reading.dates import zones
from fitwell.table.reading.levels import Levels
from fitwell.table.reading.numbers import in_other_currency
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.values import coded, numbers

NOT_SCORED = "not scored"  # the flag of a row without a prediction
SCORED_AS = "scored as"  # begins the flag that says what was used instead

_FOUND_IN_CELLS = ("changed-currency", "time-zones")  # the reader's findings that become flags
_MAX_WARNINGS = 10  # more would bury the first
# The ways of writing that zone, in lower case.
_UTC = ["z", "utc", "gmt", "+00", "+0000", "+00:00", "-00:00", "etc/utc"]
# Each flag, as a warning words it.
_FAULTS = {
    "missing": "is missing",
    "unseen level": "has a level that training did not",
    "rare or unseen level": "has a level that training had rarely or never",
    "out of range": "is outside the training range",
    "changed currency": "has another currency sign than in training",
    "time zone": "has a time zone, which it lacked in training,",
}
# Each substitute, as a warning words it.
_RULES = {
    OTHER: "with the rare levels",
    MISSING: "by the model's rule for missing values",
    TYPICAL: "as a typical value",
    None: "as written",
    "(UTC)": "in UTC",
}


@dataclass(frozen=True)
class Flag:
    """One of `_FAULTS` in a column. `used` is the value, or one of `_RULES`, that such rows are scored by."""

    kind: str
    column: str
    used: str | None = None

    @property
    def fault(self) -> str:
        return _FAULTS[self.kind]

    @property
    def rule(self) -> str:
        return _RULES.get(self.used, f"as `{self.used}`")


Marks = dict[Flag, Mask]  # the flags that some row has, each with its rows


@dataclass(frozen=True, eq=False)
class Flagger:
    """Finds the flags of a model's rows. An ordinary column costs one pass over its values."""

    inputs: Inputs
    predictor: Predictor
    profile: Profile | None
    levels: Mapping[str, Levels]
    _substitutes: dict[str, Substitutes] = field(default_factory=dict, init=False, repr=False)

    def marks(self, frame: pl.DataFrame, written: Mapping[str, pl.Series]) -> Marks:
        """Of conformed rows. `written` has the columns to look at, each as it was before it was conformed."""
        marks: Marks = {}
        for name, cells in written.items():
            find = self._of_text if self.inputs.kinds[name] == "text" else self._of_numbers
            marks.update(find(frame.get_column(name)))
            marks.update(self._of_signs(name, cells))
        return {flag: rows for flag, rows in marks.items() if rows.any()}

    def _of_text(self, column: pl.Series) -> Iterator[tuple[Flag, Mask]]:
        name = column.name
        instead = self._instead(name)
        if column.has_nulls():
            yield Flag("missing", name, instead.missing), column.is_null().to_numpy()
        # A model of format 1 without a profile does not know which levels it pooled.
        if instead.seen is None and name not in self.inputs.hints.notations:
            return
        labels, places = coded(column)
        if any(is_new := [label not in self.levels[name].known for label in labels]):
            kind = "rare or unseen level" if self.inputs.hints.notation(name).has_rare_levels else "unseen level"
            yield Flag(kind, name, instead.unseen), np.array([*is_new, False]).take(places)

    def _of_numbers(self, column: pl.Series) -> Iterator[tuple[Flag, Mask]]:
        name = column.name
        instead = self._instead(name)
        seen = instead.seen
        if not (seen or column.has_nulls() or column.dtype.is_float()):
            return
        x = numbers(column)
        least = x.min(initial=np.inf)  # which is NaN if any value is
        if np.isnan(least):
            yield Flag("missing", name, instead.missing), np.isnan(x)
        if seen is None or (least >= seen.least and x.max(initial=-np.inf) <= seen.most):
            return
        outside = (x < seen.least) | (x > seen.most)
        for limit, beyond in ((instead.floor, np.less), (instead.ceiling, np.greater)):
            if limit is not None and (held := beyond(x, limit)).any():
                yield Flag("out of range", name, instead.text(limit)), held
                outside &= ~held
        yield Flag("out of range", name), outside

    def _of_signs(self, name: str, cells: pl.Series) -> Iterator[tuple[Flag, Mask]]:
        notation = self.inputs.hints.notations.get(name)
        if notation is None:
            return
        dtype = cells.dtype
        is_text = dtype in (pl.String, pl.Categorical, pl.Enum)
        if notation.currency and is_text:
            yield Flag("changed currency", name), in_other_currency(cells.cast(pl.String), notation.currency).to_numpy()
        if self.inputs.kinds[name] == "date" and not notation.zone:
            flag = Flag("time zone", name, "(UTC)")
            if is_text:
                is_local = ~zones(cells.cast(pl.String)).str.to_lowercase().is_in(_UTC)
                yield flag, is_local.fill_null(False).to_numpy()
            elif isinstance(dtype, pl.Datetime) and (dtype.time_zone or "utc").lower() not in _UTC:
                yield flag, cells.is_not_null().to_numpy()

    def _instead(self, name: str) -> Substitutes:
        if name not in self._substitutes:
            seen = self.profile.columns.get(name) if self.profile else None
            self._substitutes[name] = Substitutes(self.predictor, name, self.inputs.kinds[name], seen)
        return self._substitutes[name]


def needs_cells(table: OpenedTable) -> bool:
    """Whether some cells as they were written earn a flag, which their values no longer show."""
    return any(finding.code in _FOUND_IN_CELLS for finding in table.findings)


def reading_findings(table: OpenedTable, located: Mapping[str, str]) -> list[Finding]:
    """What reading found in the whole table or in the located columns, and no flag says."""
    used = set(located.values())
    findings = (finding for finding in table.findings if finding.code not in _FOUND_IN_CELLS)
    return [finding for finding in findings if not finding.columns or used.intersection(finding.columns)]


def flag_column(marks: Marks, unscored: Mask) -> pl.Series:
    """Such as "missing: age; unseen level: region; scored as: age = 41; scored as: region = north", or null."""
    items = [(f"{flag.kind}: {flag.column}", rows) for flag, rows in marks.items()]
    items.append((NOT_SCORED, unscored))
    items += [
        (f"{SCORED_AS}: {flag.column} = {flag.used}", rows & ~unscored) for flag, rows in marks.items() if flag.used
    ]
    # Rows share few combinations of flags, so each row holds only the number of its combination.
    texts = [""]
    combination = np.zeros(len(unscored), np.uint32)
    for item, rows in items:
        if rows.any():
            before, place = np.unique(combination[rows], return_inverse=True)
            combination[rows] = len(texts) + place
            texts += [f"{texts[old]}; {item}" if old else item for old in before]
    return pl.Series([None, *texts[1:]], dtype=pl.String).gather(combination)


def flag_warnings(flagged: Mapping[Flag, OffendingRows]) -> list[str]:
    """A message for each column, given the scored rows that have each flag."""
    sentences: dict[str, list[str]] = {}
    for flag, rows in flagged.items():
        if rows:
            sentence = f"`{flag.column}` {flag.fault} in {rows}, scored {flag.rule}."
            sentences.setdefault(flag.column, []).append(sentence)
    messages = [" ".join(own) for own in sentences.values()][:_MAX_WARNINGS]
    if others := list(sentences)[_MAX_WARNINGS:]:
        messages.append(f"There are such values in {counted(len(others), 'more column')}: {listed(others)}.")
    return messages
