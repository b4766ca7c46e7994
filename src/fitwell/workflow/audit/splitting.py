"""The group and the time that the rows call for, where the user declared neither."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fitwell.core.finding import Finding
from fitwell.table.samples import has_distinct
from fitwell.table.source import ROW, Rows
from fitwell.workflow.audit.entities import ENTITY_CODE, find_entities, grouped, too_few, ungrouped
from fitwell.workflow.audit.series import SERIES_CODE, find_series, serial_rows, timed, untimed
from fitwell.workflow.record import Record

MIN_GROUPS = 13  # with fewer, ten folds cannot be made of those that are not sealed


@dataclass(frozen=True)
class DetectedRoles:
    """The `roles` that were found, and the columns to be `dropped` since it is too late to give them one."""

    findings: list[Finding] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()


def find_split(
    rows: Rows, sample: pl.DataFrame, target: str, roles: dict[str, str], names: Sequence[str], earlier: Record | None
) -> DetectedRoles:
    """What an earlier run found stays, whatever rows were added, since the seal depends on it.

    A series is not looked for among groups, whose rows are never each other's neighbours across a split.
    """
    if "group" in roles:
        return DetectedRoles()
    if earlier and (found := _found_before(earlier, rows, target, roles, names)):
        return found
    seal = earlier.seal if earlier and earlier.seal.share else None
    findings = []
    entity = None
    for name in find_entities(rows, sample, target, names):
        if has_distinct(rows, name, MIN_GROUPS):
            entity = name
            break
        findings.append(too_few(name))
    if entity and seal and seal.group is None:
        return DetectedRoles([*findings, ungrouped(entity)], dropped=(entity,))
    if entity:
        return DetectedRoles([*findings, grouped(rows, entity)], {"group": entity})
    if "time" in roles:
        return DetectedRoles(findings)
    if time := find_series(sample, target, names):
        if seal and seal.time is None:
            return DetectedRoles([*findings, untimed(time, target)])
        return DetectedRoles([*findings, timed(time, target)], {"time": time})
    # A user who keeps the time as a predictor has said that new rows fall between these.
    is_meant = find_series(sample, target, [name for name in sample.columns if name not in (*names, target, ROW)])
    return DetectedRoles(findings if is_meant else [*findings, *serial_rows(sample, target, names)])


def _found_before(
    earlier: Record, rows: Rows, target: str, roles: dict[str, str], names: Sequence[str]
) -> DetectedRoles | None:
    codes = {finding.code for finding in earlier.findings}
    group = earlier.seal.group
    time = earlier.seal.time
    if group and group in names and ENTITY_CODE in codes:
        return DetectedRoles([grouped(rows, group)], {"group": group})
    if time and time in names and SERIES_CODE in codes and "time" not in roles:
        return DetectedRoles([timed(time, target)], {"time": time})
    return None
