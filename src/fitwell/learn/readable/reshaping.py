"""Changing the shape of a planned table's effect, or holding it at the analyst's values, on the same lines."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import brentq

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.fitted.plan import PlannedTable

_TOLERANCE = 1e-12  # of a table's largest value, by which rounding may make a level stretch seem to turn
_MIN_STRENGTH = -20.0  # the log of a penalty that changes nothing
_MAX_STRENGTH = 60.0  # the log of one that leaves only the straight line


def with_values(table: PlannedTable, values: Mapping[int, float]) -> PlannedTable:
    """These cells are held at these effects: against the base line or, in an interaction, as they stand."""
    prior = table.prior.copy()
    fixed = np.zeros((len(prior), 1)) if table.fixed is None else table.fixed.copy()
    approximation_variances = table.approximation_variances.copy()
    is_alone = len(table.shape) == 1
    for cell, value in values.items():
        prior[cell] = prior[table.base[0]] if is_alone else 0
        fixed[cell] = value + (fixed[table.base[0]] if is_alone else 0)
        approximation_variances[cell : cell + 1] = 0
    held = tuple(sorted({*table.held, *values}))
    return _checked(
        replace(table, prior=prior, fixed=fixed, held=held, approximation_variances=approximation_variances)
    )


def frozen(table: PlannedTable, effects: Floats, freedom: float) -> PlannedTable:
    """Every cell is held at its effect, which took so many degrees of freedom from the data."""
    return _checked(
        replace(
            table,
            prior=np.zeros((len(effects), 1)),
            fixed=effects,
            held=tuple(range(len(effects))),
            approximation_variances=np.zeros(0),
            freedom=max(table.freedom, freedom),
        )
    )


def directed(table: PlannedTable, name: str, direction: int) -> PlannedTable:
    """Monotone along one variable, if the table has it. A direction of 0 lifts the constraint."""
    directions = list(table.directions if table.imposed else (0,) * len(table.shape))
    for axis, dimension in enumerate(table.dimensions):
        if dimension.name == name:
            if dimension.kind == "levels":
                raise FitwellError(f"`{name}` has levels, so it has no order in which to be monotone.")
            directions[axis] = direction
            return _checked(replace(table, directions=tuple(directions), imposed=any(directions)))
    return table


def _checked(table: PlannedTable) -> PlannedTable:
    """Values that are held overrule a direction that the search chose, and may not break one that was imposed."""
    if table.fixed is None or not table.imposed:
        return table if table.fixed is None else replace(table, directions=(0,) * len(table.shape))
    if len(table.shape) > 1:
        return table
    dimension = table.dimensions[0]
    lines = sorted({*table.held, table.base[0]} - {dimension.blank}) if table.held else []
    rises = table.directions[0] * np.diff(table.fixed[lines, 0])
    for place in np.flatnonzero(rises < -_TOLERANCE * np.abs(table.fixed).max()):
        first, second = (dimension.labels[line] for line in lines[place : place + 2])
        way = "increasing" if table.directions[0] > 0 else "decreasing"
        raise FitwellError(
            f"`{table.name}` must be {way}, but its values at {first} and at {second} would run the other way. Change "
            'one of them, or lift the constraint with monotone="none".'
        )
    return table


def smoothed(table: PlannedTable, share: float, information: Floats) -> PlannedTable:
    """With this share fewer of the degrees of freedom that it has beyond a straight line, given each line's
    information.

    The prior gains a penalty on the changes of slope (Whittaker and Henderson). At a share of 1, it allows none.
    """
    dimension = table.dimensions[0]
    if len(table.shape) > 1 or dimension.kind == "levels":
        raise FitwellError(
            f"Only the table of one number can be made smoother or straight, and `{table.name}` is none."
        )
    if table.held:
        raise FitwellError(f"`{table.name}` has values that were set. Smooth it first, and then set them.")
    count = len(dimension.labels) - (dimension.blank is not None)
    x = np.array(dimension.points) if dimension.points else np.arange(float(count))
    widths = np.diff(x) / np.ptp(x) if count > 1 else np.zeros(0)
    slopes = np.diff(np.eye(count, len(information)), axis=0) / widths[:, None]
    bends = np.diff(slopes, axis=0) / np.sqrt((widths[1:] + widths[:-1]) / 2)[:, None]
    if not len(bends):
        return table
    # What is straight keeps at least the spread that the table had, so that no smoothing flattens the slope.
    straight = null_space(bends) * np.linalg.norm(table.prior)
    if share == 1:
        return replace(table, prior=straight, approximation_variances=np.zeros(0), freedom=0.0)
    prior = np.hstack([straight, table.prior])
    roughness, vectors = np.linalg.eigh((bends @ prior).T @ (bends @ prior))
    roughness = np.where(roughness > _TOLERANCE * roughness[-1], roughness / roughness[-1], 0)

    def penalised(strength: float) -> Floats:
        return np.asarray(prior @ vectors / np.sqrt(1 + np.exp(strength) * roughness))

    def freedom(strength: float) -> float:
        signal = np.linalg.svd(np.sqrt(information)[:, None] * penalised(strength), compute_uv=False) ** 2
        return float((signal / (1 + signal)).sum())

    wanted = (1 - share) * freedom(_MIN_STRENGTH) + share * freedom(_MAX_STRENGTH)
    strength = _MIN_STRENGTH
    if freedom(strength) > wanted:
        strength = brentq(lambda one: freedom(one) - wanted, _MIN_STRENGTH, _MAX_STRENGTH)
    return replace(table, prior=penalised(strength), freedom=(1 - share) * table.freedom)
