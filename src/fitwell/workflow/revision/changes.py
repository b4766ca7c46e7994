"""Making an edit's changes to a plan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from itertools import product

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.task import Task
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.plan import Plan, PlannedTable, measure_of
from fitwell.learn.readable.relining import line_sums, members_of, merged, regrouped, relined, remarked
from fitwell.learn.readable.reshaping import directed, frozen, smoothed, with_values
from fitwell.workflow.revision.edits import Edit
from fitwell.workflow.revision.refits import Refit, Refitter

_DIRECTIONS = {"increasing": 1, "decreasing": -1, "none": 0}  # the sign of a curve's slope
_EPOCH = date(1970, 1, 1)  # from which a date counts as a number of days


def table_named(plan: Plan, name: str) -> PlannedTable | None:
    """An interaction's variables may come in any order."""
    parts = sorted(part.strip() for part in name.split(":"))
    return next(
        (one for one in plan.tables if one.name == name or sorted(d.name for d in one.dimensions) == parts), None
    )


def edited(refitter: Refitter, fit: Refit, edit: Edit) -> Refit:
    """The plan is fitted again after any step whose result a later step needs."""
    table = table_named(fit.plan, edit.table)
    if edit.add:
        if table is not None:
            raise FitwellError(f"The model has the table `{table.name}` already.")
        table = refitter.additions(fit.controlled).table(edit.table)
        fit = refitter.refit(replace(fit.plan, tables=(*fit.plan.tables, table)))
    elif table is None:
        hint = suggestion(edit.table, [one.name for one in fit.plan.tables])
        raise FitwellError(f"The model has no table `{edit.table}`. {hint} To give it one, use add=True.")
    name = table.name
    if edit.drop:
        return refitter.refit(replace(fit.plan, tables=tuple(one for one in fit.plan.tables if one.name != name)))
    plan = _reshaped(refitter, fit, fit.plan.table(name), edit)
    if edit.freeze or edit.round is not None:
        fit = fit if plan is fit.plan else refitter.refit(plan)
        table = fit.plan.table(name)
        effects = _rounded(fit.tariff.effects[fit.plan.tables.index(table)], edit.round, fit.model.task)
        plan = _with(fit.plan, frozen(table, effects, fit.freedom[name]))
    return fit if plan is fit.plan else refitter.refit(plan)


def _with(plan: Plan, table: PlannedTable) -> Plan:
    if table in plan.tables:
        return plan
    return replace(plan, tables=tuple(table if one.name == table.name else one for one in plan.tables))


def _reshaped(refitter: Refitter, fit: Refit, table: PlannedTable, edit: Edit) -> Plan:
    task = fit.model.task
    plan = fit.plan
    if task.linear_predictors > 1 and (edit.monotone or edit.set):
        raise FitwellError("With more than two classes, a line has no one value to be set or to be kept monotone.")
    if len(table.shape) > 1 and (alone := edit.changes.keys() & {"groups", "merge", "split", "base", "monotone"}):
        raise FitwellError(f"`{alone.pop()}` is for the table of one variable, and `{table.name}` is an interaction.")
    table = _relined(refitter, fit, table, edit)
    if edit.monotone:
        direction = _DIRECTIONS[edit.monotone] * int(np.sign(task.family.slope(np.ones(1))[0]))
        plan = replace(plan, tables=tuple(directed(one, table.name, direction) for one in _with(plan, table).tables))
        table = plan.table(table.name)
    if edit.smooth or edit.straight:
        sums = line_sums(table.dimensions, refitter.residuals(fit.controlled, table.name))
        table = smoothed(table, 1.0 if edit.straight else edit.smooth or 0.0, sums.weight.mean(axis=1))
    if edit.base is not None:
        table = replace(
            table,
            base=(_cell(table, edit.base),),
            approximation_variances=_rebased(table.approximation_variances, _cell(table, edit.base)),
        )
    if edit.set:
        table = with_values(table, _values(table, edit.set, task))
    return _with(plan, table)


def _relined(refitter: Refitter, fit: Refit, table: PlannedTable, edit: Edit) -> PlannedTable:
    dimensions = table.dimensions
    for marks, is_curve in ((edit.bands, False), (edit.points, True)):
        if marks is not None:
            dimensions = _remarked(dimensions, marks, is_curve)
    if edit.groups is not None:
        dimensions = (regrouped(table, edit.groups, rest=True),)
    if dimensions is not table.dimensions:
        table = relined(table, dimensions, refitter.residuals(fit.controlled, table.name))
    # A level that is set must have a line to itself.
    members = members_of(table) if len(table.shape) == 1 else {}
    grouped = [[level] for level in edit.set or () if level in members and level not in table.dimensions[0].labels]
    for groups in (edit.merge, [[level] for level in edit.split or ()], grouped):
        if groups:
            table = merged(table, regrouped(table, groups, rest=False), refitter.residuals(fit.controlled, table.name))
    return table


def _remarked(
    dimensions: tuple[Dimension, ...],
    marks: Sequence[float | date] | Mapping[str, Sequence[float | date]],
    is_curve: bool,
) -> tuple[Dimension, ...]:
    """An interaction's marks are given by variable, unless it has only one number."""
    names = [dimension.name for dimension in dimensions]
    if not isinstance(marks, Mapping):
        numbers = [dimension.name for dimension in dimensions if dimension.kind != "levels"] or names[:1]
        if len(numbers) > 1:
            raise FitwellError(f"Say which variable these are for, as in {{{numbers[0]!r}: [...]}}.")
        marks = {numbers[0]: marks}
    for name in marks.keys() - set(names):
        raise FitwellError(f"`{name}` is not a variable of `{':'.join(names)}`. {suggestion(name, names)}")
    days = {name: [(x - _EPOCH).days if isinstance(x, date) else x for x in own] for name, own in marks.items()}
    return tuple(remarked(one, days[one.name], is_curve) if one.name in days else one for one in dimensions)


def _cell(table: PlannedTable, name: str) -> int:
    """A line by its label or by one of its levels. A cell of an interaction has its lines between semicolons."""
    cells = ["; ".join(labels) for labels in product(*(dimension.labels for dimension in table.dimensions))]
    if name in cells:
        return cells.index(name)
    if len(table.shape) == 1 and name in (members := members_of(table)):
        return members[name]
    what = "level" if table.dimensions[0].kind == "levels" and len(table.shape) == 1 else "line"
    raise FitwellError(f"`{table.name}` has no {what} `{name}`. {suggestion(name, [*cells, *members_of(table)])}")


def _rebased(approximation_variances: Floats, base: int) -> Floats:
    return np.where(
        np.arange(len(approximation_variances)) == base,
        0,
        approximation_variances + approximation_variances[base : base + 1].sum(),
    )


def _values(table: PlannedTable, given: Mapping[str, float], task: Task) -> dict[int, float]:
    """On the scale of the link, by cell."""
    measure = measure_of(task)
    values = {}
    for name, value in given.items():
        if measure != "effect" and value <= 0:
            raise FitwellError(f"The {measure} of `{name}` must be above 0, not {value:g}.")
        cell = _cell(table, name)
        values[cell] = value if measure == "effect" else float(np.log(value))
        if table.base == (cell,) and values[cell]:
            raise FitwellError(
                f"`{name}` is the base line of `{table.name}`, against which the others are set. Choose another `base`."
            )
    return values


def _rounded(effects: Floats, digits: int | None, task: Task) -> Floats:
    """As the table shows them."""
    if digits is None:
        return effects
    if measure_of(task) == "effect":
        return effects.round(digits)
    ratios = np.exp(effects).round(digits)
    if not ratios.all():
        raise FitwellError(f"Rounding to {digits} decimals would make a {measure_of(task)} 0. Keep more of them.")
    return np.asarray(np.log(ratios))
