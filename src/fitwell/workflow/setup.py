"""From a table and options to sealed test rows and checked training rows."""

from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.design.formula import Atom, Formula
from fitwell.design.survey import Survey
from fitwell.learn.intake import find_roles, intake
from fitwell.learn.training import Training
from fitwell.table.culprits import Culprits
from fitwell.table.read import with_dates
from fitwell.table.samples import ordered_by_value, sampled
from fitwell.table.scan import open_table
from fitwell.table.schema import find_column, find_columns, kind_of
from fitwell.table.seal import Seal
from fitwell.table.source import RESERVED, ROW, Rows, collect, where
from fitwell.workflow.audit.duplicates import duplicates, keyed_columns
from fitwell.workflow.audit.entities import ENTITY_CODE, find_entity, grouped, ungrouped, with_unknown_entity
from fitwell.workflow.audit.protected import protect
from fitwell.workflow.audit.run import audit, repair
from fitwell.workflow.audit.subject import keep, set_aside
from fitwell.workflow.family import choose_family
from fitwell.workflow.options import Options
from fitwell.workflow.rare_classes import without_rare_classes
from fitwell.workflow.record import Record
from fitwell.workflow.sealing import Sealed, seal_rows
from fitwell.workflow.timing import with_time_as_predictor

FEWEST_ROWS = 20
_SAMPLE, _MOST_LABELS = 20_000, 1_000_000


@dataclass(frozen=True)
class Setup:
    """The `protected` columns are in the training rows, and in neither their formula nor their inputs.

    The formula has its columns in the order of their names, so that the table's order changes no model. `features` has
    them in the table's.
    """

    rows_read: int
    sealed: Sealed
    training: Training
    findings: list[Finding]
    labels: dict[str, str]
    features: tuple[str, ...]
    protected: tuple[str, ...] = ()


def set_up(data: Any, options: Options, earlier: Record | None, witnesses: Floats) -> Setup:
    """The test rows are sealed first. Everything after that sees the training rows alone."""
    table = open_table(with_dates(data), options.reading, prefer_memory=True)
    schema, findings = table.schema, list(table.findings)
    if clash := RESERVED.intersection(schema):
        raise FitwellError(f"Fitwell uses the name {listed(clash)} itself. Rename that column.")
    target, roles = find_column(options.target, schema, "given as the target"), find_roles(options, list(schema))
    if target in roles.values():
        raise FitwellError(f"`{target}` is the target, so it cannot have another role too.")
    dropped = find_columns(options.drop, schema, "to be dropped")
    essential = [target, *(name for role, name in roles.items() if role != "time")]
    if needed := [name for name in dropped if name in essential]:
        raise FitwellError(f"{listed(needed)} cannot be dropped, since the study needs it. Remove it from --drop.")
    notes = {find_column(name, schema, "described in the config"): note for name, note in options.columns.items()}
    labels = {name: (note.label or name) + (f" ({note.unit})" if note.unit else "") for name, note in notes.items()}
    if dropped:
        findings.append(Finding("dropped", "info", f"Left out {listed(dropped)}, as was asked.", "", tuple(dropped)))
    unusable = [name for name in schema if name not in (target, *roles.values()) and not _is_usable(name, schema[name])]
    if odd := tuple(name for name in unusable if name not in dropped):
        message = f"Left out {listed(odd)}, which holds neither numbers, text nor dates."
        findings.append(Finding("unusable-type", "warning", message, "Convert it to use it.", odd))
    columns = [name for name in schema if name not in unusable]
    kept = find_columns(options.keep, schema, "to be kept")
    protected = find_columns(options.protected, columns, "given as protected")
    if both := [name for name in kept if name in (*dropped, *protected)]:
        raise FitwellError(f"{listed(both)} cannot be both kept and left out. Remove it from --keep or the other.")
    if needed := [name for name in protected if name in (target, *roles.values())]:
        raise FitwellError(
            f"{listed(needed)} cannot be protected, since the study needs it. Remove it from --protected."
        )

    rows = _complete(table.rows(columns).cache(), target, roles, findings)
    sample = collect(sampled(rows, _SAMPLE))
    findings += protect(sample, protected)
    exempt = {target, *roles.values(), *kept, *protected}
    if "group" not in roles and (entity := _entity(rows, sample, [n for n in columns if n not in exempt], earlier)):
        if earlier and earlier.seal.share and earlier.seal.group is None:
            findings.append(ungrouped(entity))
            dropped.append(entity)
        else:
            findings.append(grouped(rows, entity))
            rows, roles = with_unknown_entity(rows, entity), roles | {"group": entity}
    group = roles.get("group")
    keyed = (group,) if group else keyed_columns(sample, columns, exempt)
    wanted = Seal(options.test_size, options.seed, target, keyed, group, roles.get("time"))
    sealed = seal_rows(rows, wanted, earlier, witnesses, options.seal)
    findings += duplicates(rows, sealed.seal, columns)
    if (count := sealed.training.length) < FEWEST_ROWS:
        raise FitwellError(
            f"A study needs at least {FEWEST_ROWS} training rows, and there would be {count}. Add rows, lower "
            "--test-size, or fit one model with `fitwell fit`."
        )

    features = sorted(name for name in columns if name not in (target, *roles.values(), *dropped, *protected))
    if count > _MOST_LABELS:
        findings += (
            countless := [found for name in features if name not in kept and (found := _countless(sample[name]))]
        )
        features = [name for name in features if (name,) not in [finding.columns for finding in countless]]
    if not features:
        hint = f" `{group}` was taken for a repeated entity: give {keep(group)}." if group and not options.group else ""
        raise FitwellError(f"No column is left to predict `{target}` from.{hint}")
    repaired = repair(ordered_by_value(sealed.training, [target, *features]), [target, *features, *protected], kept)
    common, rare = without_rare_classes(repaired.rows, target, options)
    findings += rare
    family, positive, why = choose_family(Survey(common), target, roles, options)
    if isinstance(positive, str) and target in repaired.repairs:
        positive = repaired.repairs[target].spellings.get(positive, positive)
    formula = Formula(Atom.of(target), tuple((Atom.of(name),) for name in features))
    training = intake(
        common,
        formula,
        family,
        roles,
        positive=positive,
        keep_missing=True,
        hints=table.options,
        carry=tuple(protected),
    )
    if len(classes := training.task.classes) == 2:
        why = replace(
            why,
            message=f"{why.message} The event is `{classes[1]}`.",
            remedy="Change these with --family and --positive.",
        )
    findings += [why, *sealed.findings, *training.findings]
    dated = [name for name, note in notes.items() if note.known]
    training, audited = audit(training, repaired, kept, dated, options.seed)
    findings += audited
    if training.task.time and training.task.time not in dropped:
        training, timed = with_time_as_predictor(training, training.task.time in kept)
        findings += timed
    used = tuple(name for name in columns if name in training.formula.columns)
    return Setup(table.count, sealed, training, findings, labels, used, tuple(protected))


def _countless(column: pl.Series) -> Finding | None:
    """Text with a million labels or more, which the audit could not count in bounded memory."""
    known = column.drop_nulls()
    if kind_of(column.name, column.dtype) != "text" or known.n_unique() < max(0.99 * len(known), _SAMPLE / 4):
        return None
    reason = "nearly every row has a label of its own, as an identifier or free text does"
    return set_aside("identifier", "info", column.name, reason, "If it has levels that recur, give")


def _entity(rows: Rows, sample: pl.DataFrame, names: list[str], earlier: Record | None) -> str | None:
    """An entity that an earlier run found stays one, whatever rows were added, since the seal is keyed on it."""
    if earlier and earlier.seal.group in names and any(finding.code == ENTITY_CODE for finding in earlier.findings):
        return earlier.seal.group
    return find_entity(rows, sample, names)


def _is_usable(name: str, dtype: pl.DataType) -> bool:
    try:
        return bool(kind_of(name, dtype))
    except FitwellError:
        return False


def _complete(rows: Rows, target: str, roles: dict[str, str], findings: list[Finding]) -> Rows:
    """Rows without the target, or without a column that has a role, can neither train nor test."""
    schema = rows.first().schema
    if "time" in roles and kind_of(roles["time"], schema[roles["time"]]) == "text":
        raise FitwellError(f"The time `{roles['time']}` must hold dates or numbers, but it holds text.")

    def lacking(frame: pl.DataFrame, name: str) -> Any:
        return (frame[name].fill_nan(None) if schema[name].is_float() else frame[name]).is_null().to_numpy()

    for role, name in ({"target": target} | roles).items():
        if found := rows.only([name, ROW]).reduce(lambda frame, name=name: Culprits.of(frame, lacking(frame, name))):  # type: ignore[misc]
            if found.count == rows.length:
                raise FitwellError(f"The {role} `{name}` is missing in all {counted(found.count, 'row')}.")
            message = f"Left out {found} in which the {role} `{name}` is missing."
            findings.append(Finding("rows-missing", "warning", message, "Fill it in to use those rows.", (name,)))
            rows = where(rows, lambda frame, name=name: ~lacking(frame, name)).cache()  # type: ignore[misc]
    return rows
