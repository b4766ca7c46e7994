"""Keeping an effect from turning: the constraints that a plan's directions put on its coefficients."""

from dataclasses import replace

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.engine.penalised.solver import Constraint, PenalisedFit, constrained
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.plan import Plan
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
    prior = np.moveaxis(table.prior.reshape(*table.shape, -1), axis, 0)
    rises = [np.diff(np.tensordot(dimension.shares(x), prior.reshape(len(prior), -1, prior.shape[-1]), 1), axis=0)]
    for main in (plan.tables[at] for at in mains):
        own = np.diff(main.dimensions[0].shares(x) @ main.prior, axis=0) / (len(holders) - 1)
        rises.append(np.repeat(own[:, None], rises[0].shape[1], axis=1))
    columns = np.concatenate([joint.spans[at] for at in (place, *mains)])
    return Constraint(columns, direction * np.concatenate(rises, axis=2).reshape(-1, len(columns)))


def _marks(dimensions: list[Dimension], everywhere: bool) -> Floats:
    """Every point and break, and the value before each break: just under it, or else the whole number before it."""
    points = np.concatenate([dimension.points for dimension in dimensions])
    breaks = np.concatenate([dimension.breaks for dimension in dimensions])
    before = np.nextafter(breaks, -np.inf) if everywhere or not dimensions[0].whole else np.ceil(breaks) - 1
    return np.unique(np.r_[points, breaks, before])
