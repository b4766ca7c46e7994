"""From a user's table to training rows: refusing what cannot be right, and leaving out what is incomplete."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.core.families.distribution import is_whole
from fitwell.core.families.family import WeightKind
from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.core.words import listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Formula
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import Node, evaluate
from fitwell.design.response import learn_response
from fitwell.fitted.model import offsets, weights
from fitwell.learn.training import Training
from fitwell.table.keys import keys
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.reading.convert import standardised
from fitwell.table.reading.hints import NO_HINTS, Hints
from fitwell.table.reading.levels import are_tidy
from fitwell.table.source import KEY, OFFSET, RESERVED, WEIGHT, WHEN, Rows, Y
from fitwell.table.splits.timeline import with_times

_Faults = dict[tuple[str, str], OffendingRows]  # by what is wrong, and in which column


def intake(
    rows: Rows,
    formula: Formula,
    family: Family,
    roles: dict[str, str],
    *,
    positive: object = None,
    keep_missing: bool = False,
    hints: Hints = NO_HINTS,
    carry: tuple[str, ...] = (),
    trusting: bool = False,
) -> Training:
    """Rows that lack the target or a column of the Task are left out, and so are those that lack a predictor unless
    the estimator will `keep_missing`. `carry` names further columns that the estimator needs.

    If `trusting`, numbers that go straight into the model matrix are not searched for NaN and infinity. The caller must
    then notice those in its sums, and ask again. The search is bound by the speed of memory, so it adds a fifth to a
    fit that reads its rows only once, as least squares does.
    """
    assert formula.response is not None
    given = rows
    task = Task(formula.response.label, family, **roles)  # type: ignore[arg-type]
    needed = [*formula.response.columns, *roles.values()]
    names = list(dict.fromkeys([*needed, *formula.columns, *carry]))
    schema = rows.first().schema
    inputs = Inputs.of(schema, names, hints)
    for role, name in roles.items():
        if role != "group" and inputs.kinds[name] not in (("number", "date") if role == "time" else ("number",)):
            raise FitwellError(
                f"The {role} `{name}` must hold {'dates or numbers' if role == 'time' else 'numbers'}, but it holds "
                f"{'text' if inputs.kinds[name] == 'text' else 'dates'}. Correct the values that are not."
            )
    kept = [*names, *(name for name in schema if name in RESERVED - {Y, WEIGHT, OFFSET})]
    rows = rows.map(lambda frame: frame[kept])
    if narrow := [name for name in names if schema[name] == pl.Float32]:
        rows = standardised(rows, narrow).cache()
    response, classes = learn_response(formula.response, ColumnStatistics(rows), family, positive)
    task = replace(task, classes=classes)

    floats = {name: schema[name].is_float() for name in names}
    trusted = _plain_terms(formula) - {*needed, *carry} if trusting else set()
    checked = rows.map(_Check(task, response, floats, set(needed if keep_missing else names), trusted)).cache()
    faults = checked.reduce(lambda pair: pair[1], _merge)
    _refuse(task, faults)
    rows = checked.map(lambda pair: pair[0])
    findings = _left_out(task, faults)
    if task.time and WHEN not in schema:
        rows = with_times(rows, task.time, task.group)[0].cache()
    training = Training(task, formula, inputs, response, rows, findings)
    if not training.count:
        raise FitwellError(" ".join(["There is no row to fit.", *(finding.message for finding in findings)]))
    if task.weights and len(task.weight_kinds) > 1:
        training = replace(training, task=replace(task, weight_kind=_weight_kind(rows)))
    # The levels are counted for the design anyway, so the usual table, whose text is tidy, costs no further pass.
    texts = [name for name in formula.columns if inputs.kinds[name] == "text"]
    if untidy := [name for name in texts if not are_tidy(training.column_stats.levels(name))]:
        return intake(
            standardised(given, untidy),
            formula,
            family,
            roles,
            positive=positive,
            keep_missing=keep_missing,
            hints=hints,
            carry=carry,
            trusting=trusting,
        )
    return replace(training, inputs=inputs.learn(training.column_stats, {*formula.response.columns, *formula.columns}))


def _plain_terms(formula: Formula) -> set[str]:
    """The columns that are terms by themselves, and that no function reads."""
    computed = {name for term in formula.terms for atom in term if not atom.is_column for name in atom.columns}
    return {term[0].label for term in formula.terms if len(term) == 1 and term[0].is_column} - computed


def _weight_kind(rows: Rows) -> WeightKind:
    """What the weights of counts mean. A rate over w units is seldom whole, so where the counts all are, the weights
    count rows. But where some weights are below 1 and every rate gives a whole count, they are units after all.
    """

    def facts(frame: pl.DataFrame) -> Mask:
        y = frame[Y].to_numpy()
        weight = frame[WEIGHT].to_numpy()
        return np.array([is_whole(y), (weight >= 1).all(), is_whole(y * weight)])

    are_whole, are_at_least_one, are_rates = rows.only([Y, WEIGHT]).reduce(facts, lambda a, b: a & b)
    return "frequency" if are_whole and (are_at_least_one or not are_rates) else "precision"


@dataclass(frozen=True)
class _Check:
    """Gives a block's usable rows, with the Task's columns added, and what was wrong with the others."""

    task: Task
    response: Node
    floats: dict[str, bool]  # the user's columns, which lead the frame, and whether each holds floats
    required: set[str]
    trusted: set[str]

    def __call__(self, frame: pl.DataFrame) -> tuple[pl.DataFrame, _Faults]:
        task = self.task
        marks: dict[tuple[str, str], Mask] = {}
        with np.errstate(all="ignore"):
            for (name, is_float), column in zip(self.floats.items(), frame.get_columns(), strict=False):
                marks |= self._gaps(name, column, is_float and name not in self.trusted)
        incomplete = np.zeros(len(frame), bool)
        for (fault, _), mask in marks.items():
            incomplete |= mask & (fault == "missing")
        y = evaluate(self.response, frame)
        weight = weights(task, frame)
        offset = offsets(task, frame)
        used = ~incomplete & (weight != 0)
        marks["incomplete", ""] = incomplete
        marks["target", task.target] = used & ~task.family.accepts(y)
        if task.weights:
            marks["negative", task.weights] = weight < 0
            marks["weightless", task.weights] = ~incomplete & ~used
        if task.exposure:
            idle = used & (offset == -np.inf)
            marks["impossible", task.exposure] = idle & (y != 0)
            marks["idle", task.exposure] = idle
            used &= ~idle
        if self.trusted and not used.all():  # no sum would show what is wrong in the rows that are left out
            return replace(self, trusted=set())(frame)
        added = {Y: y, WEIGHT: weight, OFFSET: offset}
        if task.group and KEY not in frame.columns:
            added[KEY] = keys([frame[task.group]], 0)
        ready = frame.hstack([pl.Series(name, values) for name, values in added.items()])
        faults = {key: OffendingRows.of(frame, mask) for key, mask in marks.items() if mask.any()}
        return ready if used.all() else ready.filter(used), faults

    def _gaps(self, name: str, column: pl.Series, is_float: bool) -> dict[tuple[str, str], Mask]:
        wanted = name in self.required
        if not is_float:
            return {("missing", name): column.is_null().to_numpy()} if wanted and column.has_nulls() else {}
        x = column.to_numpy()
        if x @ x < np.inf:  # the quickest way to learn that there is no NaN or infinity
            return {}
        return {("infinite", name): np.isinf(x), ("missing", name): np.isnan(x) & wanted}


def _merge(a: _Faults, b: _Faults) -> _Faults:
    return a | {key: a.get(key, OffendingRows()) + found for key, found in b.items()}


def _refuse(task: Task, faults: _Faults) -> None:
    for (fault, name), rows in faults.items():
        problem = {
            "infinite": f"`{name}` is infinite in {rows}",
            "negative": f"The weights `{name}` are negative in {rows}",
            "impossible": f"The exposure `{name}` is 0, yet `{task.target}` is not, in {rows}",
        }.get(fault)
        if problem:
            raise FitwellError(f"{problem}. Correct them, or leave them out.")
        if fault == "target":
            raise FitwellError(
                f"The {task.family.name} family models {task.family.targets}, and the target `{name}` is none of "
                f"these in {rows}. Correct them, or choose another family."
            )


def _left_out(task: Task, faults: _Faults) -> tuple[Finding, ...]:
    findings = []
    if rows := faults.get(("incomplete", "")):
        columns = tuple(name for fault, name in faults if fault == "missing")
        message = f"Left out {rows} with missing values in {listed(columns)}."
        findings.append(Finding("rows-missing", "warning", message, "Fill them in to use those rows.", columns))
    if task.exposure and (rows := faults.get(("idle", task.exposure))):
        message = f"Left out {rows} whose exposure `{task.exposure}` is 0, and which so carry no information."
        findings.append(Finding("zero-exposure", "info", message, columns=(task.exposure,)))
    if task.weights and (rows := faults.get(("weightless", task.weights))):
        message = f"Left out {rows} whose weight `{task.weights}` is 0."
        findings.append(Finding("zero-weight", "info", message, columns=(task.weights,)))
    return tuple(findings)
