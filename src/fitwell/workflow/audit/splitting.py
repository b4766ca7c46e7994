"""The group and the time that the rows call for, where the user declared neither."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from fitwell.core.finding import Finding
from fitwell.table.samples import has_distinct
from fitwell.table.source import ROW, Rows
from fitwell.workflow.audit.entities import ENTITY_CODE, find_entity, grouped, too_few, ungrouped
from fitwell.workflow.audit.series import SERIES_CODE, find_series, serial_rows, timed, untimed
from fitwell.workflow.record import Record

MIN_GROUPS = 13  # with fewer, ten folds cannot be made of those that are not sealed


@dataclass(frozen=True)
class Split:
    """The `roles` that were found, and the columns to be `dropped` since it is too late to give them one."""

    findings: list[Finding] = field(default_factory=list)
    roles: dict[str, str] = field(default_factory=dict)
    dropped: tuple[str, ...] = ()


def find_split(
    rows: Rows, sample: pl.DataFrame, target: str, roles: dict[str, str], names: Sequence[str], earlier: Record | None
) -> Split:
    """What an earlier run found stays, whatever rows were added, since the seal depends on it.

    A series is not looked for among groups, whose rows are never each other's neighbours across a split.
    """
    if "group" in roles:
        return Split()
    seal = earlier.seal if earlier else None
    codes = {finding.code for finding in earlier.findings} if earlier else set()
    is_sealed = bool(seal and seal.share)
    if seal and seal.time and seal.time in names and SERIES_CODE in codes and "time" not in roles:
        return Split([timed(seal.time, target)], {"time": seal.time})
    is_known = seal and seal.group in names and ENTITY_CODE in codes
    if entity := seal.group if seal and is_known else find_entity(rows, sample, target, names):
        if not is_known and not has_distinct(rows, entity, MIN_GROUPS):
            return Split([too_few(entity)])
        if seal and is_sealed and seal.group is None:
            return Split([ungrouped(entity)], dropped=(entity,))
        return Split([grouped(rows, entity)], {"group": entity})
    if "time" in roles:
        return Split()
    if time := find_series(sample, target, names):
        if seal and is_sealed and seal.time is None:
            return Split([untimed(time, target)])
        return Split([timed(time, target)], {"time": time})
    # A user who keeps the time as a predictor has said that new rows fall between these.
    is_meant = find_series(sample, target, [name for name in sample.columns if name not in (*names, target, ROW)])
    return Split([] if is_meant else serial_rows(sample, target, names))
