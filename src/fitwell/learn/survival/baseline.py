"""The piecewise-constant baseline hazard that makes a time to an event a Poisson target for any estimator."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl
from scipy.optimize import minimize

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding, Option
from fitwell.core.privacy import MIN_CELL
from fitwell.core.survival import Baseline, Survival
from fitwell.core.task import Task
from fitwell.design.nodes import Column
from fitwell.design.preparation import Preparation
from fitwell.fitted.model import with_offsets
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.survival import follow_up_task
from fitwell.learn.glm import GLM
from fitwell.learn.survival.events import choose_horizon, origin_of, resolution_of
from fitwell.learn.training import Training
from fitwell.learn.trees.boosting import Boosting
from fitwell.learn.validation import FoldFits
from fitwell.table.source import OFFSET, Y
from fitwell.table.splits.folds import Folds
from fitwell.table.values import numbers

MIN_PIECE_EVENTS = 20  # which give a piece's hazard to about a fifth
MAX_PIECES = 12  # on each side of the horizon; more change a survival curve by under a percent
FOLDS = 3  # few, since each costs a fit; a judgement
MAX_ROWS = 200_000  # from which the few numbers below are learned well enough
MAX_STRETCH = 4.0  # of a pilot's η, which the wrong baseline may have shrunk, but not so far
MIN_GAIN = 0.02  # of a GLM's skill, for which the follow-up past the horizon is given up

Risk = Callable[[pl.DataFrame], Floats]


def with_constant_hazard(training: Training, duration: str, event: str, horizon: object) -> Training:
    """From rows whose Y marks the event, and which carry the duration. That column becomes the exposure."""
    column_stats = training.column_stats
    event_times = column_stats.value_counts_of(lambda frame: numbers(frame[duration])[frame[Y].to_numpy() > 0]).values
    resolution = resolution_of(column_stats.value_counts(Column(duration)).values)
    horizon = choose_horizon(column_stats, duration, float(event_times[0]), horizon)
    constant = Baseline((origin_of(column_stats, duration, resolution), horizon), (0.0, 1.0))
    survival = Survival(duration, event, horizon, resolution, (constant,))
    task = follow_up_task(replace(training.task, classes=(), survival=survival))
    return _exposed(training, task, lambda frame: survival.time_of(numbers(frame[duration]), numbers(frame[Y])))


def with_baseline(training: Training, seed: int) -> tuple[Training, list[Finding]]:
    """The rows under the baseline that goes with their own risks, as a GLM and boosted trees find them out of fold.

    The hazard of all the rows together will not do: it falls as the frail leave, and so would shrink every effect.
    """
    folds = replace(training, task=replace(training.task, time=None)).folds(FOLDS, seed)  # every row needs a risk
    survival = _survival(training)
    if len(_event_times(training, survival.horizon, np.inf)) < MIN_CELL:
        return _fitted(_cut(training), folds, seed), []
    whole = _fitted(training, folds, seed)
    if not _is_better_cut(whole, folds, seed):
        return whole, []
    message = (
        f"The hazard ratios change with `{survival.duration}`: follow-up past the horizon made worse predictions of "
        f"the events {survival.by_horizon}. So every row is censored there, and the ratios are averages up to then."
    )
    remedy = "For another time, study again with --horizon."
    finding = Finding("censored-at-horizon", "info", message, remedy, options=(Option("horizon"),))
    return _fitted(_cut(whole), folds, seed), [finding]


def _fitted(training: Training, folds: Folds, seed: int) -> Training:
    knots = _knots(training)
    marginal = _baseline(training, knots, lambda frame: np.ones(len(frame)))
    survival = replace(_survival(training), marginal=marginal)
    training = _under(training, replace(survival, baselines=(marginal.scaled_at(survival.horizon),)))
    boosting = Boosting(seed=seed, bags=1, learning_rate=0.1)
    pilots = [FoldFits.of(estimator, training, folds) for estimator in (_glm(), boosting)]

    def etas(frame: pl.DataFrame) -> Floats:
        return np.asarray(np.log([pilot.mean(frame) for pilot in pilots]) - frame[OFFSET].to_numpy())

    sample = Outcomes(training.task, training.sample(MAX_ROWS, seed).frame())
    stretches = _stretches(sample, knots, etas(sample.frame))
    baseline = _baseline(training, knots, lambda frame: np.exp(stretches @ etas(frame)))
    return _under(training, replace(survival, baselines=(baseline.scaled_at(survival.horizon),)))


def _glm() -> GLM:
    return GLM(ridge=1, preparation=Preparation())


def _stretches(rows: Outcomes, knots: Floats, etas: Floats) -> Floats:
    """The multiples of the pilots' η that are likeliest, once each piece's hazard is at its best for them."""
    etas = etas - etas.mean(axis=1, keepdims=True)
    events = rows.weight * rows.y
    time = _times(rows)
    by_piece = _events_by_piece(rows, time, knots)
    seen = by_piece > 0

    def deviance(stretches: Floats) -> float:
        eta = stretches @ etas
        at_risk = _time_by_piece(rows, time, knots, np.exp(eta))
        return float((by_piece[seen] @ np.log(at_risk[seen]) - events @ eta) / (events.sum() or 1))

    start = np.full(len(etas), 1 / len(etas))
    return np.asarray(minimize(deviance, start, bounds=[(0, MAX_STRETCH)] * len(etas)).x)


def _baseline(training: Training, knots: Floats, risk: Risk) -> Baseline:
    """Each piece's events, over the time that the rows spent in it times their risk."""
    task = training.task

    def sums(frame: pl.DataFrame) -> Floats:
        rows = Outcomes(task, frame)
        time = _times(rows)
        return np.array([_events_by_piece(rows, time, knots), _time_by_piece(rows, time, knots, risk(frame))])

    events, at_risk = training.rows.reduce(sums)
    return Baseline(tuple(knots.tolist()), (0.0, *np.cumsum(events / at_risk * np.diff(knots)).tolist()))


def _events_by_piece(rows: Outcomes, time: Floats, knots: Floats) -> Floats:
    return np.asarray(np.bincount(np.searchsorted(knots[1:-1], time), rows.weight * rows.y, len(knots) - 1), float)


def _time_by_piece(rows: Outcomes, time: Floats, knots: Floats, risk: Floats) -> Floats:
    """A row spends part of its last piece at risk, and the whole of each before."""
    piece = np.searchsorted(knots[1:-1], time)
    risk = risk * rows.weight * np.exp(rows.offset) / rows.exposure
    ending = np.bincount(piece, risk, len(knots) - 1)
    passing = np.r_[ending[:0:-1].cumsum()[::-1], 0]
    return np.asarray(np.bincount(piece, risk * (time - knots[piece]), len(ending)) + passing * np.diff(knots))


def _knots(training: Training) -> Floats:
    """The ends of pieces with about equal numbers of events, on each side of the horizon. Each has some."""
    survival = _survival(training)
    (baseline,) = survival.baselines
    longest = float(baseline.time_at(np.array(training.column_stats.moments(Column(survival.duration)).most)))
    ends = [survival.horizon] if survival.ends_at_horizon else [survival.horizon, longest + survival.resolution / 2]
    knots = [baseline.times[0]]
    for end in ends:
        times = _event_times(training, knots[-1], end)
        count = int(np.clip(len(times) // MIN_PIECE_EVENTS, 1, MAX_PIECES))
        inner = np.unique(times[len(times) * np.arange(1, count) // count]) + survival.resolution / 2
        knots += [*inner[inner < times[-1]], end]
    return np.array(knots)


def _event_times(training: Training, after: float, until: float) -> Floats:
    """In order."""
    task = training.task

    def within(frame: pl.DataFrame) -> Floats:
        rows = Outcomes(task, frame)
        time = _times(rows)
        return time[(rows.y > 0) & (time > after) & (time <= until)]

    return np.sort(np.concatenate(list(training.rows.map(within))))


def _is_better_cut(training: Training, folds: Folds, seed: int) -> bool:
    """Whether a GLM predicts the events up to the horizon better, out of fold, if it learns from those alone."""
    cut = _cut(training)
    rows = Outcomes(cut.task, cut.sample(MAX_ROWS, seed).frame())
    from_all, from_cut = (FoldFits.of(_glm(), one, folds).mean(rows.frame) for one in (training, cut))
    scale = np.exp(rows.offset)
    average = scale * (rows.weight @ rows.y) / (rows.weight @ scale)
    gain = rows.gap(from_all, from_cut)
    return gain.low > 0 and gain.value > MIN_GAIN * rows.gap(average, from_cut).value > 0


def _cut(training: Training) -> Training:
    return _under(training, replace(_survival(training), ends_at_horizon=True))


def _under(training: Training, survival: Survival) -> Training:
    """The same rows under another baseline."""
    task = training.task
    return _exposed(training, replace(task, survival=survival), lambda frame: _times(Outcomes(task, frame)))


def _exposed(training: Training, task: Task, times: Callable[[pl.DataFrame], Floats]) -> Training:
    training = replace(training, task=task)
    survival = _survival(training)

    def exposed(frame: pl.DataFrame) -> pl.DataFrame:
        exposure, y = survival.exposed(times(frame), frame[Y].to_numpy(), survival.baselines[0])
        return with_offsets(task, frame.with_columns(pl.Series(survival.duration, exposure), pl.Series(Y, y)))

    return training.with_rows(training.rows.map(exposed))


def _survival(training: Training) -> Survival:
    assert training.task.survival is not None
    return training.task.survival


def _times(rows: Outcomes) -> Floats:
    assert rows.task.survival is not None
    return rows.task.survival.baselines[0].time_at(rows.exposure)
