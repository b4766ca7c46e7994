"""Keeping an effect from turning: the constraints that a plan's directions put on its coefficients."""

from dataclasses import replace

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.engine.penalised.solver import Constraint, PenalisedFit, constrained
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.plan import Plan, PlannedTable
from fitwell.learn.readable.joint import Joint
from fitwell.learn.readable.numbers import TURN


def constraints_of(plan: Plan, joint: Joint) -> list[Constraint]:
    return [
        constraint
        for place, table in enumerate(plan.tables)
        for axis, direction in enumerate(table.directions)
        if direction and len((constraint := _constraint(plan, joint, place, axis, direction)).rows)
    ]


def without_false_turns(plan: Plan, joint: Joint, fit: PenalisedFit) -> Plan:
    """A variable that never turns alone keeps its direction in an interaction too, unless the data clearly turn."""
    alone = {table.name: table.directions[0] for table in plan.tables if len(table.shape) == 1}
    posterior = fit.posterior
    held = constraints_of(plan, joint)

    def cost(constraints: list[Constraint]) -> float:
        step = constrained(posterior, constraints) - posterior.beta
        return float(step @ (posterior.quadratic.gram @ step + posterior.pull(step))) / plan.dispersion

    tables = list(plan.tables)
    for place, table in enumerate(plan.tables):
        directions = list(table.directions)
        for axis, dimension in enumerate(table.dimensions):
            if (wanted := alone.get(dimension.name, 0)) and not directions[axis]:
                more = [*held, _constraint(plan, joint, place, axis, wanted)]
                if len(more[-1].rows) and cost(more) - cost(held) < TURN * table.inflation:
                    directions[axis] = wanted
                    held = more
        tables[place] = replace(table, directions=tuple(directions))
    return replace(plan, tables=tuple(tables))


def _constraint(plan: Plan, joint: Joint, place: int, axis: int, direction: int) -> Constraint:
    """Along one axis of one table. For an interaction it holds in the sum with the variable's own table, of whose
    slope each interaction may use up an equal share.
    """
    table = plan.tables[place]
    dimension = table.dimensions[axis]
    holders = [at for at, other in enumerate(plan.tables) if dimension.name in [one.name for one in other.dimensions]]
    mains = [at for at in holders if len(plan.tables[at].shape) == 1 < len(table.shape)]
    x = _marks([dimension, *(plan.tables[at].dimensions[0] for at in mains)], table.imposed)

    def rises(own: PlannedTable, at: int, values: Floats) -> Floats:
        """From each mark to the next, by the lines of the other dimensions and the columns of `values`."""
        grid = np.moveaxis(values.reshape(*own.shape, values.shape[1]), at, 0)
        grid = grid.reshape(len(grid), len(values) // len(grid), values.shape[1])
        steps = np.diff(np.tensordot(own.dimensions[at].shares(x), grid, 1), axis=0)
        if own is not table:
            steps = np.repeat(steps / (len(holders) - 1), len(table.prior) // table.shape[axis], axis=1)
        return np.asarray(direction * steps.reshape(len(steps) * steps.shape[1], values.shape[1]))

    parts = [(table, axis), *((plan.tables[at], 0) for at in mains)]
    rows = np.hstack([rises(own, at, own.prior) for own, at in parts])
    fixed = sum(rises(own, at, own.fixed)[:, 0] for own, at in parts if own.fixed is not None)
    return Constraint(np.concatenate([joint.spans[at] for at in (place, *mains)]), rows, -fixed)


def _marks(dimensions: list[Dimension], everywhere: bool) -> Floats:
    """Every point and break, and the value before each break: just under it, or else the whole number before it."""
    points = np.concatenate([dimension.points for dimension in dimensions])
    breaks = np.concatenate([dimension.breaks for dimension in dimensions])
    before = np.nextafter(breaks, -np.inf) if everywhere or not dimensions[0].whole else np.ceil(breaks) - 1
    return np.unique(np.r_[points, breaks, before])
