"""A monitoring run: from a table of new rows to findings and advice."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.deploy.monitor.alarms import advise, alarms
from fitwell.deploy.monitor.concept import ConceptDrift
from fitwell.deploy.monitor.data import DataDrift, Scored
from fitwell.deploy.monitor.periods import periods
from fitwell.deploy.monitor.results import Batch, Limits, Monitoring
from fitwell.design.nodes import columns_of, evaluate
from fitwell.fitted.model import Model, by_class, checked_weights, require_possible
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.profile import Performance, Profile
from fitwell.table.scan import Opened
from fitwell.table.schema import find_column, match_column
from fitwell.table.source import OFFSET, WEIGHT, WHEN, Source, Y

_SAME_EXPOSURE = 1.1


def monitor(
    model: Model, table: Opened, limits: Limits, time: str | None = None, period: str | None = None
) -> Monitoring:
    profile, task, present = model.profile, model.task, list(table.schema)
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
    names = [name for name in features if name in model.columns or match_column(name, present)]
    known = all(match_column(name, present) for name in columns_of(model.response))
    wanted = [*model.columns, *names, *filter(None, [task.weights]), *(columns_of(model.response) if known else ())]
    located = model.inputs.locate(dict.fromkeys(wanted), present, task.roles)
    read = list(dict.fromkeys([*located.values(), *filter(None, [time])])) or present[:1]
    blocks = table.rows(read).map(_Score(model, located, known, time)).cache()

    counts = blocks.reduce(lambda b: np.array([len(b.frame), np.isnan(b.mean[:, 0]).sum(), b.frame[Y].is_nan().sum()]))
    used, unscored, unknown = counts.tolist()
    if not used:
        raise FitwellError("No new row has a positive exposure and weight, so there is nothing to compare. Give some.")
    notes = _notes(model, table.count, used, unscored, unknown, [name for name in features if name not in names])
    parts: list[tuple[str, Source[Scored]]] = []
    if time:
        cut, labels = periods(blocks.map(lambda block: block.frame[WHEN].alias(time)), period)
        keyed = blocks.map(lambda block: (block, cut(block.frame[WHEN]))).cache()
        parts = [(label, keyed.map(_Within(key))) for key, label in labels.items()]
        if undated := keyed.reduce(lambda pair: pair[1].null_count()):
            message = f"`{time}` is missing in {counted(undated, 'row')}, which count overall but in no period."
            notes.append(Finding("rows-undated", "info", message, columns=(time,)))

    # The periods share half of the chance of a false alarm.
    tests = len(names) + len(profile.predicted) + known * (len(names) + 2)
    examine = _Examiner(model, profile, profile.performance, names, limits)
    whole = examine("all rows", blocks, tests * (2 if parts else 1))
    by_period = tuple(examine(label, part.cache(), 2 * tests * len(parts)) for label, part in parts)
    source = "cross-validated" if profile.performance.cross_validated else "reference"
    if source == "reference" and whole.concept:
        message = "The reference scores are not cross-validated, so they flatter a model that was fitted to those rows."
        notes.append(Finding("reference-in-sample", "info", message, "Give the fitted estimator, or held-out rows."))
    findings = (*alarms(task, source, whole, by_period), *notes, *(replace(f, severity="info") for f in table.findings))
    return Monitoring(task, limits, source, whole, by_period, findings, *advise(whole, by_period))


@dataclass(frozen=True)
class _Score:
    """Gives a block's rows that have exposure and weight, with their means. Y is NaN where no outcome is `known`."""

    model: Model
    located: dict[str, str]
    known: bool
    time: str | None

    def __call__(self, block: pl.DataFrame) -> Scored:
        model, task = self.model, self.model.task
        frame = model.conform(block, self.located)
        y = evaluate(model.response, frame) if self.known else np.full(len(frame), np.nan)
        require_possible(task, frame, y, ~np.isnan(y))
        weight = checked_weights(task, frame)
        times = [block[self.time].alias(WHEN)] if self.time else []
        frame = frame.hstack([pl.Series(Y, y), pl.Series(WEIGHT, weight), *times])
        frame = frame.filter((weight > 0) & np.isfinite(frame[OFFSET].to_numpy()))
        return Scored(frame, by_class(model.mean(frame)))


@dataclass(frozen=True)
class _Within:
    key: object

    def __call__(self, pair: tuple[Scored, pl.Series]) -> Scored:
        block, inside = pair[0], pair[1].eq_missing(self.key)
        return Scored(block.frame.filter(inside), block.mean[inside.to_numpy()])


@dataclass(frozen=True)
class _Examiner:
    model: Model
    profile: Profile
    performance: Performance
    names: Sequence[str]
    limits: Limits

    def __call__(self, label: str, blocks: Source[Scored], tests: int) -> Batch:
        model, profile = self.model, self.profile
        count = blocks.reduce(lambda block: len(block.frame))
        columns, predictions, means = DataDrift(model, profile, self.names, self.limits, tests).examine(blocks, count)
        batch = Batch(label, count, tuple(columns), tuple(predictions), tuple(means), None)
        exposure = blocks.reduce(lambda block: float(Outcomes(model.task, block.frame).volume.sum())) / count
        same_mix = not batch.moved and 1 / _SAME_EXPOSURE < exposure / profile.exposure < _SAME_EXPOSURE
        concept = ConceptDrift(model, profile, self.performance, self.names, self.limits, tests)
        return replace(batch, concept=concept.examine(blocks, same_mix))


def _notes(model: Model, read: int, used: int, unscored: int, unknown: int, absent: list[str]) -> list[Finding]:
    notes, target = [], model.task.target
    if read > used:
        message = f"Left out {counted(read - used, 'row')} with no exposure, no weight or a missing offset."
        notes.append(Finding("rows-weightless", "info", message))
    if unscored:
        message = f"The model cannot score {counted(unscored, 'row')}, which count only in the columns' shares."
        notes.append(Finding("rows-unscored", "info", message, "`fitwell predict` flags them."))
    if unknown == used:
        message = f"The new rows have no outcome `{target}`, so concept drift was not tested."
        notes.append(Finding("no-outcomes", "info", message, "Run again once the outcomes are known."))
    elif unknown:
        what = "missing, or an unknown class," if model.task.classes else "missing"
        message = f"`{target}` is {what} in {counted(unknown, 'row')}, which count only for data drift."
        notes.append(Finding("outcomes-missing", "info", message, columns=(target,)))
    if absent:
        message = f"The table lacks {listed(absent)}, which this model does not need. No drift is tested there."
        notes.append(Finding("columns-absent", "info", message, columns=tuple(absent)))
    return notes
