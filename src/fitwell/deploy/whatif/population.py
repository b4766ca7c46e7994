"""The rows that a what-if is about, as they are and as a scenario would have them."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from fitwell.core.arrays import Floats, Mask
from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.finding import Finding
from fitwell.core.words import counted
from fitwell.deploy.labels import outside
from fitwell.deploy.whatif.scenarios import Change, Condition, Scenario, Value
from fitwell.design.binning import Bands
from fitwell.fitted.model import Model, by_class, checked_weights, offsets
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.reading.read import as_kind
from fitwell.table.schema import Kind, find_column, kind_of, match_column
from fitwell.table.source import OFFSET, WEIGHT, collect, rows_of
from fitwell.table.values import numbers

_MAX_SEGMENTS = 20  # levels of one column; a judgement of what a table can show
# The comparisons that a condition may use.
_SIGNS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True, eq=False)
class Segmentation:
    """All the rows, then the segments of each column: their (column, label), and a matrix that sums rows into them."""

    labels: list[tuple[str, str]]
    members: csc_array

    def sums(self, values: Floats, rows: slice = slice(None)) -> Floats:
        flat = self.members[:, rows] @ values.reshape(len(values), -1)
        return np.asarray(flat).reshape(len(self.labels), *values.shape[1:])


@dataclass(frozen=True, eq=False)
class Population:
    """`frame` has the table's rows, with the model's columns conformed and repaired, and with WEIGHT and OFFSET."""

    model: Model
    frame: pl.DataFrame

    @classmethod
    def of(cls, model: Model, table: pl.DataFrame) -> "Population":
        if table.is_empty():
            raise FitwellError("The table has no rows. Give some.")
        task = model.task
        known = [name for name in model.inputs.kinds if match_column(name, table.columns)]
        wanted = dict.fromkeys([*model.columns, *filter(None, [task.weights]), *known])
        located = model.inputs.locate(wanted, table.columns, task.roles)
        frame = collect(rows_of(table).map(lambda block: model.conform(block, located)))
        others = [column for column in table if column.name not in (*located.values(), *frame.columns)]
        return cls(model, frame.hstack(others))._weighed()

    @property
    def weight(self) -> Floats:
        return numbers(self.frame[WEIGHT])

    @property
    def variance_weight(self) -> Floats:
        task = self.model.task
        return task.variance_weight(self.weight, Outcomes(task, self.frame).exposure)

    def means(self) -> Floats:
        """By row and class; NaN for a row that cannot be scored, or has no weight."""
        means = by_class(np.concatenate(list(rows_of(self.frame).map(self.model.mean))))
        return np.where(np.isnan(self.weight)[:, None], np.nan, means)

    def column(self, name: str, role: str) -> pl.Series:
        return self.frame[find_column(name, [c for c in self.frame.columns if not c.startswith("__")], role)]

    def amounts(self, amount: float | str, role: str) -> Floats:
        """A number for every row, or a column's."""
        if not isinstance(amount, str):
            return np.full(len(self.frame), amount)
        column = self.column(amount, f"given as the {role}")
        values = numbers(as_kind(column, "number"))
        if wrong := OffendingRows.of(self.frame, ~np.isfinite(values)):
            raise FitwellError(f"The {role} `{column.name}` is missing or no number in {wrong}. Fill it in.")
        return values

    def under(self, scenario: Scenario) -> tuple["Population", Mask, list[Finding]]:
        """The changed rows, which rows the scenario applies to, and what is doubtful about it."""
        chosen = np.ones(len(self.frame), bool)
        frame = self.frame
        role = f"named in `{scenario.name}`"
        for condition in scenario.conditions:
            chosen &= self._meets(self.column(condition.column, role), condition)
        names = [self.column(change.column, role).name for change in scenario.changes]
        for name, change in zip(names, scenario.changes, strict=True):
            old, new = self._changed(frame[name], change)
            frame = frame.with_columns(new.zip_with(pl.Series(chosen), old).alias(name))
        changed = Population(self.model, frame)._weighed()
        findings = [
            found for name in dict.fromkeys(names) for found in self._findings(scenario.name, name, frame[name])
        ]
        if not chosen.any():
            message = f"No row meets the conditions of `{scenario.name}`."
            findings.append(Finding("scenario-idle", "warning", message, "Check their values and spelling."))
        return changed, chosen, findings

    def segments(self, by: Sequence[str]) -> Segmentation:
        labels = [("", "all rows")]
        places = [np.zeros(len(self.frame), int)]
        for name in by:
            column = self.column(name, "given to segment by")
            bands = segmented(column)
            places.append(bands.index + len(labels))
            labels += [(column.name, label) for label in bands.labels]
        rows = np.tile(np.arange(len(self.frame)), len(places))
        size = (len(labels), len(self.frame))
        return Segmentation(labels, csc_array((np.ones(len(rows)), (np.concatenate(places), rows)), size))

    def _weighed(self) -> "Population":
        task = self.model.task
        added = pl.Series(WEIGHT, checked_weights(task, self.frame)), pl.Series(OFFSET, offsets(task, self.frame))
        return Population(self.model, self.frame.with_columns(added))

    def _typed(self, column: pl.Series, value: Value) -> tuple[pl.Series, pl.Series]:
        """The column and a value, in one type. The value is read and repaired as one in a table would be."""
        name = column.name
        inputs = self.model.inputs
        kind = kind_of(column.name, column.dtype)
        if kind == "number" and isinstance(value, str) and value.lower() in ("true", "false"):
            value = value.lower() == "true"
        one = pl.Series(name, [value]) if value is None else as_kind(pl.Series(name, [value]), kind)
        if value is not None and one.null_count():
            raise FitwellError(f"`{name}` holds {kind}s, and `{value}` is not one. Correct it, or write `missing`.")
        one = inputs.repairs[name].apply(one) if name in inputs.repairs else one
        return _plain(column, kind), _plain(one, kind)

    def _changed(self, column: pl.Series, change: Change) -> tuple[pl.Series, pl.Series]:
        kind = kind_of(column.name, column.dtype)
        if change.verb == "set":
            old, one = self._typed(column, change.value)
            return old, one.new_from_index(0, len(old))
        if kind == "text" or (kind, change.verb) == ("date", "scale"):
            raise FitwellError(
                f"`{column.name}` holds {'dates' if kind == 'date' else kind}, so it has no {change.verb}. Set it."
            )
        assert isinstance(change.value, float)
        old = _plain(column, kind)
        if kind == "date":
            return old, old.dt.offset_by(f"{round(change.value * 86_400)}s")
        return old, old + change.value if change.verb == "shift" else old * change.value

    def _meets(self, column: pl.Series, condition: Condition) -> Mask:
        values, one = self._typed(column, condition.value)
        if (condition.value is None or values.dtype == pl.String) and condition.sign not in ("=", "!="):
            raise FitwellError(f"Text and missing values of `{column.name}` have no order. Compare with = or !=.")
        if condition.value is None:
            return (values.is_null() if condition.sign == "=" else values.is_not_null()).to_numpy()
        return np.asarray(_SIGNS[condition.sign](values, one).fill_null(condition.sign == "!=").to_numpy())

    def _findings(self, scenario: str, name: str, new: pl.Series) -> list[Finding]:
        model = self.model
        if name not in (*model.columns, model.task.weights):
            message = f"`{scenario}` changes `{name}`, which the model does not use, so that has no effect here."
            return [Finding("scenario-idle", "warning", message, "That is not evidence of no effect.", (name,))]
        if (seen := model.profile.columns.get(name) if model.profile else None) is None:
            return []
        kind = model.inputs.kinds[name]
        old = self.frame[name]
        moved = _plain(new, kind).ne_missing(_plain(old, kind)).to_numpy()
        findings = []
        for flag, rows in seen.flags(new).items():
            if not (count := int((rows & moved).sum())) or (flag == "missing" and seen.shares[-1]):
                continue
            what = "a missing value, which training never had"
            remedy = "The model fills it by a rule."
            if flag.endswith("unseen level"):
                what = f"a level that training {'seldom or never' if seen.withholds_levels else 'never'} saw"
                remedy = suggestion(str(new.filter(rows & moved)[0]), seen.levels or ())
            elif flag == "out of range":
                what = outside(seen, kind)
                remedy = "No data supports the predictions there."
            message = f"`{scenario}` gives `{name}` {what}, in {counted(count, 'row')} ({count / len(new):.1%})."
            findings.append(Finding("outside-training", "warning", message, remedy, (name,), {"rows": count}))
        return findings


def segmented(column: pl.Series) -> Bands:
    """The commonest levels, a few distinct numbers, or fifths. The rows are the user's own, so none is too few."""
    return Bands.of(column, max_bands=5, max_levels=_MAX_SEGMENTS, min_rows=1, max_values=12)


def _plain(column: pl.Series, kind: Kind) -> pl.Series:
    if kind == "number":
        return pl.Series(column.name, numbers(column), nan_to_null=True)
    if kind == "text":
        return column.cast(pl.String)
    return (column.dt.replace_time_zone(None) if column.dtype == pl.Datetime else column).cast(pl.Datetime("us"))
