"""A monitoring run: from a table of new rows to findings and advice."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import itemgetter

import numpy as np
import polars as pl

from fitwell.core.arrays import Ints
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.task import Task
from fitwell.core.words import counted, listed
from fitwell.deploy.monitor.alarms import advise, alarms, later_dates
from fitwell.deploy.monitor.concept import ConceptDrift
from fitwell.deploy.monitor.data import DataDrift, Scored
from fitwell.deploy.monitor.outcomes import UnknownOutcomes, outcomes_of, unknown_labels
from fitwell.deploy.monitor.periods import periods
from fitwell.deploy.monitor.power import Power
from fitwell.deploy.monitor.results import AlarmLimits, Batch, Monitoring
from fitwell.deploy.monitor.sums import ErrorScale
from fitwell.deploy.monitor.survival import followed
from fitwell.design.nodes import columns_of
from fitwell.fitted.model import Model, by_class, checked_weights, has_volume, require_possible
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.profile import Performance, Profile
from fitwell.fitted.survival import follow_up_task, over_follow_up
from fitwell.table.reading.scan import OpenedTable
from fitwell.table.schema import find_column, match_column
from fitwell.table.source import WEIGHT, WHEN, Source, Y

MAX_EXPOSURE_RATIO = 1.1  # a row's loss depends on its exposure, so beyond this the mix of rows has changed


def monitor(
    model: Model,
    table: OpenedTable,
    limits: AlarmLimits,
    time: str | None = None,
    period: str | None = None,
    runs: int = 1,
) -> Monitoring:
    """The chance of a false alarm is shared with other models, if there are several `runs` on the same rows."""
    profile = model.profile
    task = follow_up_task(model.task)
    present = dict.fromkeys(table.schema)
    if profile is None or profile.performance is None:
        raise FitwellError(
            "This model keeps no profile of its training rows, as only a study's models do. Give those rows, with "
            "their outcomes, as the reference: --reference FILE, or reference= in Python."
        )
    if period is not None and time is None:
        raise FitwellError("A period needs a column of dates. Name one with --time.")
    time = None if time is None else find_column(time, present, "given as the time")
    # Time moves on by its nature, so the columns that tell it are not tested.
    features = [name for name in profile.columns if name != task.time and not (time and match_column(name, [time]))]
    needed = dict.fromkeys(model.columns)
    absent = dict.fromkeys(name for name in features if name not in needed and not match_column(name, present))
    names = [name for name in features if name not in absent]
    targets = [*columns_of(model.response), *([task.survival.duration] if task.survival else [])]
    targets = targets if all(match_column(name, present) for name in targets) else []
    wanted = [*needed, *names, *filter(None, [task.weights]), *targets]
    located = model.inputs.locate(dict.fromkeys(wanted), present, task.roles)
    read = list(dict.fromkeys([*located.values(), *filter(None, [time])])) or list(present)[:1]
    results = table.rows(read).map(_Score(model, located, targets, time)).cache()
    blocks = results.map(itemgetter(0))

    used, unscored, *known = blocks.reduce(lambda block: _counts(task, block)).tolist()
    if not used:
        raise FitwellError("No new row has a positive exposure and weight, so there is nothing to compare. Give some.")
    strays = [f for f in table.findings if f.code == "stray-values" and any(located[n] in f.columns for n in targets)]
    unread = sum(int(finding.evidence["count"]) for finding in strays)
    unknown = UnknownOutcomes(model, results.reduce(itemgetter(1)), unread, known)
    warnings = unknown.findings(profile, profile.performance, limits)
    notes = _notes(task, table.count, used, unscored, sum(known), unknown.count, list(absent))
    parts: list[tuple[str, Source[Scored]]] = []
    if time:
        cut, labels = periods(blocks.map(lambda block: block.frame[WHEN].alias(time)), period)
        keyed = blocks.map(lambda block: (block, cut(block.frame[WHEN]))).cache()
        parts = [(label, keyed.map(_Within(key))) for key, label in labels.items()]
        if undated := keyed.reduce(lambda pair: pair[1].null_count()):
            message = f"`{time}` is missing in {counted(undated, 'row')}, which count overall but in no period."
            notes.append(Finding("rows-undated", "info", message, columns=(time,)))

    # The data, the level and the relations have equal parts of the chance of a false alarm. The periods share half.
    kinds = runs * (3 if any(known) else 1)
    examine = _BatchTester(model, profile, profile.performance, names, limits)
    whole = examine("all rows", blocks, 2 * kinds if parts else kinds)
    by_period = tuple(examine(label, part.cache(), 2 * kinds * len(parts)) for label, part in parts)
    source = "cross-validated" if profile.performance.cross_validated else "reference"
    if source == "reference" and whole.concept:
        message = "The reference scores are not cross-validated, so they flatter a model that was fitted to those rows."
        notes.append(Finding("reference-in-sample", "info", message, "Give the fitted estimator, or held-out rows."))
    power = Power(ErrorScale(task, profile.performance.dispersion), limits, whole)
    findings = (
        *warnings,
        *alarms(task, source, whole, by_period),
        *power.findings(),
        *later_dates(whole),
        *notes,
        *(replace(finding, severity="info") for finding in table.findings),
    )
    advice, reason = advise(whole, by_period, warnings)
    if advice in ("keep", "watch"):
        reason = f"{reason} {power.caveat()}".strip()
    return Monitoring(task, limits, source, whole, by_period, findings, advice, reason)


@dataclass(frozen=True)
class _Score:
    """Gives a block's rows that have exposure and weight, with their means; and its outcomes that the model does not
    know. Y is NaN for those, and for all rows if the table lacks the `targets`.
    """

    model: Model
    located: dict[str, str]
    targets: list[str]
    time: str | None

    def __call__(self, block: pl.DataFrame) -> tuple[Scored, Counter[str | None]]:
        model = self.model
        frame = model.conform(block, self.located)
        y = np.full(len(frame), np.nan)
        unknown = Counter[str | None]()
        if self.targets:
            y = outcomes_of(model, frame)
            unknown = unknown_labels(model, block[[self.located[name] for name in self.targets]], frame, y)
        require_possible(model.task, frame, y, ~np.isnan(y))
        weight = checked_weights(model.task, frame)
        times = [block[self.time].alias(WHEN)] if self.time else []
        frame = frame.hstack([pl.Series(Y, y), pl.Series(WEIGHT, weight), *times])
        frame = frame.filter(has_volume(frame))
        return Scored(frame, by_class(model.mean(frame))), unknown


@dataclass(frozen=True)
class _Within:
    key: object

    def __call__(self, pair: tuple[Scored, pl.Series]) -> Scored:
        block = pair[0]
        inside = pair[1].eq_missing(self.key)
        return Scored(block.frame.filter(inside), block.mean[inside.to_numpy()])


@dataclass(frozen=True)
class _BatchTester:
    model: Model
    profile: Profile
    performance: Performance
    names: Sequence[str]
    limits: AlarmLimits

    def __call__(self, label: str, blocks: Source[Scored], parts: int) -> Batch:
        model = self.model
        batch = DataDrift(model, self.profile, self.names, self.limits, parts).examine(label, blocks)
        exposure = blocks.reduce(lambda block: float(Outcomes(model.task, block.frame).volume.sum())) / batch.rows
        same_exposure = 1 / MAX_EXPOSURE_RATIO < exposure / self.profile.exposure < MAX_EXPOSURE_RATIO
        same_mix = same_exposure and not batch.moved and not any(shift.is_later for shift in batch.predictions)
        if model.task.survival:  # whose loss depends on how long the rows were followed
            model = over_follow_up(model)
            blocks = blocks.map(partial(followed, model))
            same_mix = False
        concept = ConceptDrift(model, self.profile, self.performance, self.names, self.limits, parts)
        return replace(batch, concept=concept.examine(blocks, same_mix))


def _counts(task: Task, block: Scored) -> Ints:
    """The rows, those that have no prediction, and those that have an outcome: by class, if there are classes."""
    y = block.frame[Y].drop_nans().to_numpy()
    known = np.bincount(y.astype(int), minlength=len(task.classes)) if task.classes else [len(y)]
    return np.array([len(block.frame), np.isnan(block.mean[:, 0]).sum(), *known])


def _notes(
    task: Task, read: int, used: int, unscored: int, known: int, unknown: int, absent: list[str]
) -> list[Finding]:
    notes = []
    if read > used:
        message = f"Left out {counted(read - used, 'row')} with no exposure, no weight or a missing offset."
        notes.append(Finding("rows-weightless", "info", message))
    if unscored:
        message = f"The model cannot score {counted(unscored, 'row')}, which count only in the columns' shares."
        notes.append(Finding("rows-unscored", "info", message, "`fitwell predict` flags them."))
    if known < MIN_CELL:
        outcomes = f"only {counted(known, 'outcome')}" if known else "no outcome"
        message = f"The new rows have {outcomes} `{task.target}`, so concept drift was not tested."
        notes.append(Finding("no-outcomes", "info", message, "Run again once more outcomes are known."))
    elif (missing := used - known - unknown) > 0:
        message = f"`{task.target}` is missing in {counted(missing, 'row')}, which count only for data drift."
        notes.append(Finding("outcomes-missing", "info", message, columns=(task.target,)))
    if absent:
        message = f"The table lacks {listed(absent)}, which this model does not need. No drift is tested there."
        notes.append(Finding("columns-absent", "info", message, columns=tuple(absent)))
    return notes
