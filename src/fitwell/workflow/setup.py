"""From a table and options to sealed test rows and checked training rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Mask
from fitwell.core.claims import Claims
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option
from fitwell.core.words import counted, listed
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Atom, Formula
from fitwell.fitted.premiums import require_one_output
from fitwell.fitted.product import claims_of
from fitwell.learn.intake import intake
from fitwell.learn.roles import find_roles, given_roles
from fitwell.learn.survival.baseline import with_baseline
from fitwell.learn.training import Training
from fitwell.table.keys import keys
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.reading.hints import Hints
from fitwell.table.reading.scan import OpenedTable, open_table
from fitwell.table.samples import ordered_by_value, sampled
from fitwell.table.schema import Kind, find_column, find_columns, is_usable, kind_of
from fitwell.table.source import RESERVED, ROW, WEIGHT, Rows, Y, collect, where
from fitwell.table.splits.seal import Seal
from fitwell.workflow.audit.audited_table import set_aside
from fitwell.workflow.audit.current import current_column
from fitwell.workflow.audit.duplicates import duplicates, keyed_columns
from fitwell.workflow.audit.entities import with_unknown_entity
from fitwell.workflow.audit.infinities import infinities
from fitwell.workflow.audit.kinds import declared_kinds, find_codes, with_kinds
from fitwell.workflow.audit.protected import protect
from fitwell.workflow.audit.run import Repaired, audit, repair
from fitwell.workflow.audit.splitting import find_split
from fitwell.workflow.claims.capping import with_cap
from fitwell.workflow.claims.figures import ClaimFigures
from fitwell.workflow.claims.options import cost_family, reconciled_claims
from fitwell.workflow.controls import control_columns, controlled, with_control_effect
from fitwell.workflow.family import choose_family
from fitwell.workflow.options import ColumnNote, Options
from fitwell.workflow.order import has_declared_order, with_order
from fitwell.workflow.rare_classes import without_rare_classes
from fitwell.workflow.record import Record
from fitwell.workflow.sealing import Sealed, seal_rows
from fitwell.workflow.survival import survival_roles, survival_training
from fitwell.workflow.timing import with_time_as_predictor

MIN_ROWS = 20  # a judgement: with fewer, cross-validation says nothing
SAMPLE_ROWS = 20_000  # enough to tell what kind of values a column holds
MAX_LABELS = 1_000_000  # of a column, that can be counted in memory


@dataclass(frozen=True)
class Setup:
    """The `protected` columns, the `current` premium and the `controls` are in the training rows, but no formula.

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
    current: str | None = None
    claims: ClaimFigures | None = None
    controls: tuple[str, ...] = ()
    has_order: bool = False  # of the target's classes

    @property
    def rows_digest(self) -> str:
        """Of the training rows' outcomes and predictors, in whatever order they come."""
        names = [Y, WEIGHT, *self.training.task.roles.values(), *self.training.formula.columns]

        def total(frame: pl.DataFrame) -> int:
            return int(keys([frame[name] for name in frame.columns if name in names], 0).view(np.uint64).sum())

        return f"{self.training.rows.reduce(total) % 2**64:016x}"


@dataclass(frozen=True)
class _ColumnChoices:
    """What the user says of the columns, under the table's own names. `usable` are those that can be read."""

    usable: list[str]
    target: str
    roles: dict[str, str]
    dropped: list[str]
    kept: list[str]
    protected: list[str]
    kinds: dict[str, Kind]
    notes: dict[str, ColumnNote]
    current: tuple[str, ...] = ()
    claims: tuple[str, ...] = ()
    controls: tuple[str, ...] = ()
    has_order: bool = False  # of the target's classes

    @property
    def carried(self) -> tuple[str, ...]:
        """The columns that the training rows have, and that no model reads."""
        return (*self.protected, *self.current, *self.claims, *self.controls)

    @property
    def features(self) -> list[str]:
        others = {self.target, *self.roles.values(), *self.dropped, *self.carried}
        return sorted(name for name in self.usable if name not in others)

    @property
    def exempt(self) -> set[str]:
        """The columns that are not taken for an identifier, an entity or the time."""
        return {self.target, *self.roles.values(), *self.kept, *self.carried}


def set_up(data: Any, options: Options, earlier: Record | None, sealed_keys: Floats, losses: Any = None) -> Setup:
    """The test rows are sealed first. Everything after that sees the training rows alone."""
    table = _opened(data, options)
    findings = list(table.findings)
    if claims := reconciled_claims(table, losses, options):
        table = claims.table
        findings += claims.findings
    columns = _columns(table.schema, options, findings)
    columns = _with_claims(columns, claims.count, options) if claims else columns
    target = columns.target
    columns = replace(columns, has_order=bool(options.order) or has_declared_order(data, table, target))
    # A placeholder in the time would decide which rows are the latest, so it is repaired before the seal.
    times = [name for role, name in columns.roles.items() if role == "time" and not table.schema[name].is_float()]
    timed = repair(table.rows(columns.usable), times, columns.kept, None, [])
    findings += timed.findings
    rows = _complete(timed.rows, target, columns.roles, findings)
    sample = collect(sampled(rows, SAMPLE_ROWS))
    findings += protect(sample, columns.protected)

    open_to_roles = sorted(set(columns.usable) - columns.exempt)
    split = find_split(rows, sample, target, columns.roles, open_to_roles, earlier)
    findings += split.findings
    if "group" in split.roles:
        rows = with_unknown_entity(rows, split.roles["group"])
    if "time" in split.roles:
        rows = _complete(rows, target, split.roles, findings)
    columns = replace(columns, roles=columns.roles | split.roles, dropped=[*columns.dropped, *split.dropped])
    group = columns.roles.get("group")
    time = columns.roles.get("time")

    keyed = (group,) if group else keyed_columns(sample, columns.usable, columns.exempt)
    wanted = Seal(options.test_size, options.seed, target, keyed, group, time)
    sealed = seal_rows(rows, wanted, earlier, sealed_keys, options.seal)
    findings += duplicates(rows, sealed.seal, columns.usable)
    if (count := sealed.training.length) < MIN_ROWS:
        raise FitwellError(
            f"A study needs at least {MIN_ROWS} training rows, and there would be {count}. Add rows, lower "
            "--test-size, or fit one model with `fitwell fit`."
        )
    if count > MAX_LABELS:
        countless = {
            name: found for name in columns.features if name not in columns.kept and (found := _countless(sample[name]))
        }
        findings += countless.values()
        columns = replace(columns, dropped=[*columns.dropped, *countless])

    names = [target, *columns.features, *columns.protected]
    ordered = ordered_by_value(sealed.training, [target, *columns.features])
    undecided = [name for name in names if name not in (*columns.kept, *columns.kinds)]
    codes = find_codes(collect(sampled(ordered, SAMPLE_ROWS)), undecided, columns.roles, options, target)
    typed, unfit = with_kinds(ordered, columns.kinds, codes.levels, table.options)
    findings += unfit
    names += [*columns.current, *(name for name in columns.controls if name != time)]
    repaired = repair(typed, names, columns.kept, target, infinities(rows, names))
    repaired = replace(repaired, repairs=timed.repairs | repaired.repairs)
    training = _training(repaired, columns, options, table.options, findings)
    findings += [*sealed.findings, *training.findings]
    dated = [name for name, note in columns.notes.items() if note.known]
    training, audited = audit(training, repaired, columns.kept, dated, options)
    findings += [*codes.findings(training.inputs.kinds), *audited]
    findings += controlled(training.task, columns.controls)
    if time and time not in (*columns.dropped, *columns.controls):
        training, reasons = with_time_as_predictor(training, time in columns.kept)
        findings += reasons
    if not training.formula.columns:
        raise _nothing_left(target, [*split.findings, *audited])
    if training.task.survival:
        training, reasons = with_baseline(training, options.seed)
        findings += reasons

    figures = None
    if claims:
        training, thresholds, notes = with_cap(training, claims, options.cap)
        findings += notes
        figures = replace(claims.figures(rows), thresholds=thresholds)
        sealed = replace(sealed, test=claims.capped(sealed.test, claims_of(training.task).cap))

    training = with_control_effect(training, columns.controls)
    labels = {name: _label(name, note) for name, note in columns.notes.items()}
    used = tuple(name for name in columns.usable if name in training.formula.columns)
    current = next(iter(columns.current), None)
    return Setup(
        table.count,
        sealed,
        training,
        findings,
        labels,
        used,
        tuple(columns.protected),
        current,
        figures,
        columns.controls,
    )


def _opened(data: Any, options: Options) -> OpenedTable:
    """A category or a key is read again as text if, as numbers, it lost a label such as `U` among 1, 2 and 3."""
    reading = options.reading
    table = open_table(data, reading, prefer_memory=True, parse_text=True)
    kinds = declared_kinds(options, table.schema, {})
    lossy = [finding.columns[0] for finding in table.findings if finding.code == "stray-values"]
    kinds |= dict.fromkeys(find_columns(options.key, table.schema, "given as the key"), "text")
    if labels := [name for name in lossy if kinds.get(name) == "text"]:
        reading = replace(reading, text=",".join([*reading.text_columns(table.schema), *labels]))
        return open_table(data, reading, prefer_memory=True, parse_text=True)
    return table


def _columns(schema: Mapping[str, pl.DataType], options: Options, findings: list[Finding]) -> _ColumnChoices:
    if clash := RESERVED.intersection(schema):
        raise FitwellError(f"Fitwell uses the name {listed(clash)} itself. Rename that column.")
    target = find_column(options.target, schema, "given as the target")
    roles = find_roles(given_roles(dict(options)), list(schema))
    if target in roles.values():
        raise FitwellError(f"`{target}` is the target, so it cannot have another role too.")
    target, roles = survival_roles(options, list(schema), target, roles)
    dropped = find_columns(options.drop, schema, "to be dropped")
    essential = [target, *(name for role, name in roles.items() if role != "time")]
    if needed := [name for name in dropped if name in essential]:
        raise FitwellError(f"{listed(needed)} cannot be dropped, since the study needs it. Remove it from --drop.")
    notes = {find_column(name, schema, "described in the config"): note for name, note in options.columns.items()}
    if dropped:
        findings.append(Finding("dropped", "info", f"Left out {listed(dropped)}, as was asked.", "", tuple(dropped)))
    unusable = [name for name in schema if name not in (target, *roles.values()) and not is_usable(name, schema[name])]
    if odd := tuple(name for name in unusable if name not in dropped):
        message = f"Left out {listed(odd)}, which holds neither numbers, text nor dates."
        findings.append(Finding("unusable-type", "warning", message, "Convert it to use it.", odd))
    usable = [name for name in schema if name not in unusable]
    postcode = (options.location or ())[2:]  # which could pass for an identifier
    kept = find_columns((*options.keep, *postcode), schema, "to be kept")
    protected = find_columns(options.protected, usable, "given as protected")
    if both := [name for name in kept if name in (*dropped, *protected)]:
        raise FitwellError(f"{listed(both)} cannot be both kept and left out. Remove it from --keep or the other.")
    if needed := [name for name in protected if name in (target, *roles.values())]:
        raise FitwellError(
            f"{listed(needed)} cannot be protected, since the study needs it. Remove it from --protected."
        )
    kinds = declared_kinds(options, usable, roles)
    current = current_column(options, schema, [target, *roles.values(), *kept, *protected], findings)
    controls = control_columns(options, usable, [*essential, *dropped, *kept, *protected, *current])
    return _ColumnChoices(usable, target, roles, dropped, kept, protected, kinds, notes, current, controls=controls)


def _with_claims(columns: _ColumnChoices, count: str, options: Options) -> _ColumnChoices:
    """A key of one column labels the policies, and so is no predictor unless it is kept."""
    if count in (*columns.roles.values(), *columns.dropped, *columns.kept, *columns.carried):
        raise FitwellError(f"`{count}` counts the claims, so it cannot be kept or dropped, or have another role too.")
    key = find_columns(options.key, columns.usable)
    labels = [name for name in key if len(key) == 1 and name not in (*columns.kept, *columns.roles.values())]
    return replace(columns, claims=(count,), dropped=[*columns.dropped, *labels])


def _training(
    repaired: Repaired, columns: _ColumnChoices, options: Options, hints: Hints, findings: list[Finding]
) -> Training:
    """The rows, checked for the family that suits their target."""
    target = columns.target
    formula = Formula(Atom.of(target), tuple((Atom.of(name),) for name in columns.features))
    if options.event:
        training, reasons = survival_training(repaired.rows, formula, columns.roles, options, hints, columns.carried)
        findings += reasons
        return training
    rows, rare = without_rare_classes(repaired.rows, target, options)
    if options.order:
        rows = with_order(rows, target, options.order)
    if columns.claims:
        family, positive, why = cost_family(target, columns.claims[0], options)
    else:
        family, positive, why = choose_family(ColumnStatistics(rows), target, columns.roles, options, columns.has_order)
    if isinstance(positive, str) and target in repaired.repairs:
        positive = repaired.repairs[target].spellings.get(positive, positive)
    training = intake(
        rows, formula, family, columns.roles, positive=positive, keep_missing=True, hints=hints, carry=columns.carried
    )
    for name in columns.current:
        require_one_output(training.task, name)
    if len(classes := training.task.classes) == 2:
        message = f"{why.message} The event is `{classes[1]}`."
        remedy = "Change these with --family and --positive."
        why = replace(why, message=message, remedy=remedy, options=(*why.options, Option("positive")))
    if training.task.family.is_ordered:
        why = replace(why, message=f"{why.message} The order is {' < '.join(classes)}.")
    for count in columns.claims:
        training = replace(training, task=replace(training.task, claims=Claims(count)))
    findings += [*rare, why]
    return training


def _label(name: str, note: ColumnNote) -> str:
    return (note.label or name) + (f" ({note.unit})" if note.unit else "")


def _nothing_left(target: str, findings: list[Finding]) -> FitwellError:
    """With the first few reasons that `--keep` would override."""
    reasons = [one for one in findings if one.columns and one.options == (Option("keep", one.columns[0]),)][:5]
    advice = [f"To use one anyway, give for example {reasons[0].options[0]}."] if reasons else []
    messages = [reason.message for reason in reasons]
    return FitwellError(" ".join([f"No column is left to predict `{target}` from.", *messages, *advice]))


def _countless(column: pl.Series) -> Finding | None:
    """Text with a million labels or more, which the audit could not count in bounded memory."""
    known = column.drop_nulls()
    if kind_of(column.name, column.dtype) != "text" or known.n_unique() < max(0.99 * len(known), SAMPLE_ROWS / 4):
        return None
    reason = "nearly every row has a label of its own, as an identifier or free text does"
    return set_aside("identifier", "info", column.name, reason, "If it has levels that recur, give")


def _complete(rows: Rows, target: str, roles: dict[str, str], findings: list[Finding]) -> Rows:
    """Rows without the target, or without a column that has a role, can neither train nor test."""
    schema = rows.first().schema
    if "time" in roles and kind_of(roles["time"], schema[roles["time"]]) == "text":
        raise FitwellError(f"The time `{roles['time']}` must hold dates or numbers, but it holds text.")

    def is_known(frame: pl.DataFrame, name: str) -> Mask:
        column = frame.get_column(name)
        return np.isfinite(column.to_numpy()) if schema[name].is_float() else column.is_not_null().to_numpy()

    def lacking(frame: pl.DataFrame, name: str) -> OffendingRows:
        return OffendingRows.of(frame, ~is_known(frame, name))

    for role, name in ({"target": target} | roles).items():
        if found := rows.only([name, ROW]).reduce(partial(lacking, name=name)):
            state = "missing or infinite" if infinities(rows, [name]) else "missing"
            if found.count == rows.length:
                raise FitwellError(f"The {role} `{name}` is {state} in all {counted(found.count, 'row')}.")
            message = f"Left out {found} in which the {role} `{name}` is {state}."
            findings.append(Finding("rows-missing", "warning", message, "Fill it in to use those rows.", (name,)))
            rows = where(rows, partial(is_known, name=name)).cache()
    return rows
