"""The list of factors, and what is drawn for one of them."""

from dataclasses import replace

import numpy as np

from fitwell.assess.pricing import FactorExperience
from fitwell.core.arrays import Floats
from fitwell.core.errors import require_choice
from fitwell.deploy.service.schema import Json
from fitwell.design.binning import Bands
from fitwell.fitted.dimensions import Dimension, look_up
from fitwell.fitted.plan import PlannedTable
from fitwell.fitted.rating import RatingTable
from fitwell.learn.readable.relining import members_of
from fitwell.workbench.session import Snapshot
from fitwell.workbench.status import rate_name
from fitwell.workflow.revision.inspection import FineBands, FitInspection
from fitwell.workflow.revision.refits import Refit

MAX_MEMBERS = 60  # levels of one table that are listed, each to be split off by a click


def factor_list(snapshot: Snapshot, part: str = "") -> Json:
    """Each table, and each variable that has none. With several classes, a table has its greatest importance."""
    inspected = snapshot.inspection.parts[_part(snapshot, part)]
    factors = {row["factor"]: row for row in inspected.misfit().iter_rows(named=True)}
    for table in sorted(inspected.rating.tables, key=lambda table: table.importance):
        own = {"factor": table.name, "importance": table.importance}
        factors[table.name] = factors.get(table.name, {}) | own
    return {"factors": list(factors.values())}


def additions(snapshot: Snapshot, part: str = "") -> Json:
    inspection = snapshot.inspection
    name = _part(snapshot, part)
    inspected = inspection.parts[name]
    ranked = inspected.additions()
    gains = ranked.with_columns(gain=ranked["gain"] / inspection.baseline_loss(name))
    return {"additions": gains.to_dicts(), "variables": list(inspected.variables.axes)}


def factor(snapshot: Snapshot, name: str = "", part: str = "", outcome: str = "", by: str = "") -> Json:
    """By default the most important table. A variable without one has only its experience."""
    part = _part(snapshot, part)
    inspected = snapshot.inspection.parts[part]
    task = inspected.fit.model.task
    planned = {table.name: table for table in inspected.fit.plan.tables}
    names = [*(table.name for table in inspected.rating.tables), *inspected.variables.axes]
    name = name or next(iter(names), "")
    if name not in names:  # as is an interaction that has just been dropped
        return {"name": name, "is_absent": True}
    column = inspected.column(outcome)
    outcome = task.classes[column] if task.outputs > 1 else ""
    shown: Json = {
        "name": name,
        "outcome": outcome,
        "rate": rate_name(task, column if outcome else -1),
        "exposure": task.exposure or task.weights,
    }
    table = inspected.rating.table(name, outcome if task.linear_predictors > 1 else None) if name in planned else None
    if table:
        shown["table"] = _table(table, planned[name]) | {"can_set": task.linear_predictors == 1}
    if name not in inspected.variables.axes:
        return shown
    fine = inspected.variables.fine(name, is_split=bool(by))
    if table and table.dimensions[0].kind == "levels":
        fine, shown["band_lines"] = _by_line(fine, table.dimensions[0], inspected)
    if table:
        shown["original"] = _original(table, inspected, snapshot.history.start.fits[part], fine.bands)
    split = inspected.split(fine.bands, by, column) if by else []
    return shown | {
        "axis": {"labels": fine.bands.labels, "edges": fine.edges, "dates": fine.dates, "whole": fine.whole},
        "experience": _experience(fine.bands, inspected.experience(name, fine.bands, column)),
        "split": [_experience(*own) for own in split],
        "splitters": [other for other in inspected.variables.splitters if other != name],
    }


def _part(snapshot: Snapshot, part: str) -> str:
    parts = snapshot.inspection.parts
    require_choice("part", part := part or next(iter(parts)), parts)
    return part


def _table(table: RatingTable, planned: PlannedTable) -> Json:
    """The figures have an entry for each cell, with the last dimension changing fastest."""
    members = members_of(planned) if len(planned.shape) == 1 else {}
    areas = planned.levels if planned.is_place else None
    return {
        "dimensions": list(map(_dimension, table.dimensions)),
        "measure": table.measure,
        "values": table.shown(table.effect).ravel(),
        "low": table.shown(table.low).ravel(),
        "high": table.shown(table.high).ravel(),
        "exposure": table.exposure.ravel(),
        "observed": table.observed.ravel(),
        "fitted": table.fitted.ravel(),
        "base": table.reference[0] if len(planned.shape) == 1 else None,
        "held": table.held,
        "direction": planned.directions[0] if planned.imposed else 0,
        "members": list(members.items()) if len(members) <= MAX_MEMBERS else [],
        "map": areas and {"longitude": areas.places[:, 0], "latitude": areas.places[:, 1], "line": areas.line},
    }


def _dimension(dimension: Dimension) -> Json:
    return {
        "name": dimension.name,
        "kind": dimension.kind,
        "labels": dimension.labels,
        "marks": dimension.points or dimension.breaks,
        "blank": dimension.blank,
        "dates": dimension.dates,
        "note": dimension.note,
    }


def _by_line(fine: FineBands, dimension: Dimension, inspected: FitInspection) -> tuple[FineBands, list[int]]:
    """The levels in the order of their lines, and the line of each. Too many to be drawn give way to the lines."""
    line = dimension.nearest(inspected.variables.refitter.rows.frame)
    bands = fine.bands
    lines = np.zeros(len(bands.labels), int)
    lines[bands.index] = line
    if (lines[bands.index] != line).any():
        return FineBands(Bands(line, dimension.labels)), list(range(len(dimension.labels)))
    order = np.argsort(lines, stable=True)
    ordered = Bands(np.argsort(order)[bands.index], tuple(bands.labels[band] for band in order))
    return replace(fine, bands=ordered), lines[order].tolist()


def _original(table: RatingTable, inspected: FitInspection, unrevised: Refit, bands: Bands) -> Json | None:
    """The table as the study found it, against today's base line. Levels have a value for each of the `bands`."""
    before = next((one for one in unrevised.plan.tables if one.name == table.name), None)
    if before is None or inspected.fit is unrevised:
        return None
    effect = unrevised.tariff.effects[unrevised.plan.tables.index(before)][:, inspected.rating.column(table)]
    rows = inspected.variables.refitter.rows
    (old,) = before.dimensions
    (new,) = table.dimensions
    (base,) = table.reference

    def mean(index: Bands) -> Floats:
        with np.errstate(invalid="ignore"):
            return index.sums(rows.volume * look_up([old], effect, rows.frame)) / index.sums(rows.volume)

    if base < len(new.points):
        shift = (old.shares(np.array([new.points[base]])) @ effect)[0]
    else:
        shift = mean(Bands(new.nearest(rows.frame), new.labels))[base]
    values = mean(bands) if new.kind == "levels" else effect
    return {"dimension": _dimension(old), "values": table.shown(values - shift)}


def _experience(bands: Bands, found: FactorExperience) -> Json:
    return {
        "name": found.factor,
        "bands": bands.shown,
        "exposure": found.exposure,
        "observed": found.actual,
        "fitted": found.expected,
        "low": found.limits[0],
        "high": found.limits[1],
    }
