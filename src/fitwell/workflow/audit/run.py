"""Running the rules on the training rows, and doing what they say."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import polars as pl

from fitwell.core.finding import Finding
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Atom, Formula
from fitwell.design.inputs import Repair
from fitwell.learn.training import Training
from fitwell.table.keys import keys
from fitwell.table.reading.convert import standardised
from fitwell.table.source import Rows
from fitwell.workflow.audit import REPAIRS, REPORTS, SCREENS
from fitwell.workflow.audit.audited_table import AuditedTable
from fitwell.workflow.audit.personal import personal_kind
from fitwell.workflow.options import Options


@dataclass(frozen=True)
class Repaired:
    rows: Rows
    repairs: dict[str, Repair]
    findings: list[Finding]


def repair(
    rows: Rows, names: Sequence[str], kept: Collection[str], target: str | None, infinite: list[Finding]
) -> Repaired:
    """`infinite` are the findings of `infinities`. No model can use those values, so they go even where `kept`."""
    repairs = {finding.columns[0]: Repair(blanks_infinity=True) for finding in infinite}
    rows = (_mended(standardised(rows, names), repairs) if names else rows).cache()
    column_stats = ColumnStatistics(rows)
    in_training = {}
    findings = list(infinite)
    for name in names:
        for mending in filter(None, (rule(column_stats, name, name == target) for rule in REPAIRS)):
            if name in kept:
                findings.append(_overridden(mending.finding))
                continue
            repairs[name] = replace(mending.repair, blanks_infinity=name in repairs)
            in_training[name] = mending.in_training or mending.repair
            findings.append(mending.finding)
    return Repaired(_mended(rows, in_training).cache() if in_training else rows, repairs, findings)


def _mended(rows: Rows, repairs: dict[str, Repair]) -> Rows:
    def mended(column: pl.Series) -> pl.Series:
        result = repairs[column.name].apply(column)
        return result.cast(column.dtype) if isinstance(column.dtype, pl.Enum) else result  # whose order is the user's

    return rows.map(lambda frame: frame.with_columns(mended(frame.get_column(name)) for name in repairs))


def audit(
    training: Training, repaired: Repaired, kept: Collection[str], dated: Collection[str], options: Options
) -> tuple[Training, list[Finding]]:
    """The training rows without what was set aside, and the findings. Nothing is asked about the `dated` columns,
    since the user has said when they become known.
    """
    training = training.with_rows(training.rows)  # kept as frames, whose columns can be read one at a time
    audited = AuditedTable.of(training, frozenset({*kept, *dated}), options.seed, options.preparation)
    aside: dict[str, Finding] = {}
    findings = []
    for screen in SCREENS:
        for finding in screen(audited):
            if finding.columns[0] in kept:
                findings.append(_overridden(finding))
            else:
                aside[finding.columns[0]] = finding
        audited = replace(audited, features=tuple(f for f in audited.features if f.name not in aside))
    # The finding of a repair quotes values, which may be personal in a column that is set aside.
    repairs = [finding for finding in repaired.findings if finding.columns[0] not in aside]
    findings = [*aside.values(), *findings, *repairs, *(finding for rule in REPORTS for finding in rule(audited))]
    return _narrowed(audited, aside.keys(), repaired.repairs), findings


def _overridden(finding: Finding) -> Finding:
    message = f"`{finding.columns[0]}` is used as it stands, as was asked. The rule `{finding.code}` would have acted."
    return Finding("kept", "info", message, "", finding.columns)


def _narrowed(audited: AuditedTable, aside: Collection[str], repairs: dict[str, Repair]) -> Training:
    """Text becomes an Enum once, since every fold looks its levels up. A group's labels are hidden if personal."""
    training = audited.training
    task = audited.training.task
    seed = audited.seed
    names = [feature.name for feature in audited.features]
    schema = training.column_stats.schema
    enums = {
        feature.name: pl.Enum(sorted(feature.levels))
        for feature in audited.features
        if feature.kind == "text" and not isinstance(schema[feature.name], pl.Enum)
    }
    hidden = task.group if task.group and personal_kind(audited.sample.frame[task.group]) else None
    kinds = training.inputs.kinds
    aside = set(aside)

    def narrow(frame: pl.DataFrame) -> pl.DataFrame:
        frame = frame[[name for name in frame.columns if name not in aside]]
        frame = frame.with_columns(frame[name].cast(pl.String).cast(enum) for name, enum in enums.items())
        if hidden is None:
            return frame
        labels = pl.Series(hidden, keys([frame[hidden]], seed))
        return frame.with_columns(labels.cast(pl.String) if kinds[hidden] == "text" else labels)

    used = {task.target, *task.roles.values(), *names, task.claims and task.claims.count}
    for name, named in training.inputs.repairs.items():  # the values that the user named as missing
        found = repairs.get(name, Repair())
        repairs = repairs | {name: replace(found, missing_codes=(*found.missing_codes, *named.missing_codes))}
    inputs = replace(
        training.inputs,
        kinds={name: kind for name, kind in kinds.items() if name in used},
        repairs={name: mend for name, mend in repairs.items() if name in used},
    )
    formula = Formula(training.formula.response, tuple((Atom.of(name),) for name in names))
    return replace(training, formula=formula, inputs=inputs, rows=training.rows.map(narrow).cache(), findings=())
