"""What a reviewer asks of the models beyond their scores. All that judges a model uses out-of-fold predictions."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from fitwell.assess import pricing
from fitwell.assess.classification import Classification, classification
from fitwell.assess.conformal import Conformal, conformal_of
from fitwell.assess.current import CurrentTariff, against_current
from fitwell.assess.cutoff import Cutoff, CutoffRule, choose_cutoff
from fitwell.assess.diagnostics.diagnosis import Diagnosis
from fitwell.assess.explain.segments import WeakSegments, gap_segments_of, weak_segments_of
from fitwell.assess.explain.summary import Explanations, explanations_of
from fitwell.assess.resampling.selection import SelectionFrequency
from fitwell.core.arrays import Floats, Mask
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.fitted.drivers import Driver, Wording, drivers
from fitwell.fitted.example import example_row
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.rating import Rating
from fitwell.fitted.tabulation import rating_tables
from fitwell.fitted.tariff import Tariff
from fitwell.learn.balance import Balanced
from fitwell.learn.estimator import Estimator
from fitwell.learn.readable.estimator import Readable
from fitwell.table.schema import find_column
from fitwell.workflow.audit.fairness import Fairness, fairness
from fitwell.workflow.checking import check_chosen
from fitwell.workflow.claims.parts import ClaimsPart, parts_of
from fitwell.workflow.controls import Controlled, controlled_means
from fitwell.workflow.generated import telling_features
from fitwell.workflow.options import Options
from fitwell.workflow.periods import OverTime, over_time
from fitwell.workflow.record import REVISED
from fitwell.workflow.search import Search
from fitwell.workflow.setup import Setup

_MIN_FOR_INTERVALS = 60  # rows; a judgement of how few can still set a conformal interval
_MAX_DRIVERS = 4  # as many as the report's first screen has room for
# Multiplies the explanations' budgets of work, by effort; a judgement.
_EXPLAINING = {"quick": 0.1, "normal": 0.5, "thorough": 2.0}


@dataclass(frozen=True)
class FitAnalysis:
    """Where the chosen model is right and wrong. What does not apply to the target is None."""

    classes: Classification | None
    lorenz: pricing.Lorenz | None
    lift: pricing.Lift | None
    by_factor: pricing.ActualExpected | None
    weak: WeakSegments
    intervals: Conformal | None
    coverage: Estimate | None
    fairness: Fairness


@dataclass(frozen=True)
class ReadabilityGap:
    """Where `readable` and `best` differ."""

    segments: WeakSegments
    double_lift: pricing.DoubleLift | None


@dataclass(frozen=True)
class Analysis:
    """`ratings` and `cutoffs` are by model. `uses` says in how many folds the readable model took each table.

    `example` is a row to be rated by hand, made up of usual values.
    """

    ratings: dict[str, Rating]
    wording: Wording
    drivers: list[Driver]
    example: pl.DataFrame
    sizes: pl.DataFrame
    cutoffs: dict[str, Cutoff]
    fit: FitAnalysis
    readability_gap: ReadabilityGap | None
    diagnosis: Diagnosis
    uses: SelectionFrequency
    explanations: Explanations
    findings: tuple[Finding, ...]
    current: CurrentTariff | None = None
    parts: dict[str, ClaimsPart] = field(default_factory=dict)
    over_time: list[OverTime] = field(default_factory=list)


def analyse(setup: Setup, search: Search, chosen: str, options: Options) -> Analysis:
    training = setup.training
    outcomes = search.outcomes
    means = search.means
    seed = options.seed
    factors = outcomes.frame[training.formula.columns]
    labels = search.folds.of(outcomes.frame)
    shown = REVISED if chosen == REVISED else "readable"
    readable = search.entries[shown]
    tabled = {name: search.model(name) for name in ("glm", "tweedie") if name in search.entries}
    inner = unwrapped(readable.final)
    assert isinstance(inner, Readable)

    rule = None if options.cutoff is None else CutoffRule.parse(options.cutoff)
    cutoffs = {name: choose_cutoff(outcomes, mean, rule) for name, mean in means.items()} if rule else {}
    fit = _fit(setup, search, chosen, factors, cutoffs[chosen].value if cutoffs else None, seed)

    readability_gap = None
    if list(search.weights) != [shown]:
        pair = means["readable"], means["best"]
        has_ratio = pricing.is_priceable(outcomes) and min(mean.min() for mean in pair) > 0
        readability_gap = ReadabilityGap(
            gap_segments_of(outcomes, *pair, factors, seed),
            pricing.double_lift_of(outcomes, *pair) if has_ratio else None,
        )

    held = [(search.model("best", fold), outcomes.frame.filter(labels == fold)) for fold in np.unique(labels)]
    warnings = [*_of_models(search, shown), *(cutoffs[chosen].findings if cutoffs else ()), *fit.fairness.findings]
    rating = rating_tables(readable.final.model, training.rows, readable.fits.models)
    wording = _wording(setup, options)
    explanations = explanations_of(search.model("best"), outcomes.frame, held, seed, _EXPLAINING[options.effort])
    confirmed = {one.column for one in explanations.importance.columns if one.rise.low > 0}
    current = None
    if setup.current:
        rated = [*factors.columns, *setup.protected]
        current, notes = against_current(outcomes, means[chosen], setup.current, rating, rated)
        warnings += notes
    by_period = over_time(training, readable.final.model, setup.controls, seed)
    warnings += [finding for result in by_period for finding in result.findings]
    warnings += telling_features(search) if shown == "readable" else []
    checked = {chosen: controlled_means(outcomes, means[chosen])}
    return Analysis(
        ratings={shown: rating} | {name: rating_tables(model, training.rows) for name, model in tabled.items()},
        wording=wording,
        drivers=drivers(rating, _MAX_DRIVERS, wording, confirmed),
        example=example_row(rating, outcomes.frame),
        sizes=inner.sizes(),
        cutoffs=cutoffs,
        fit=fit,
        readability_gap=readability_gap,
        diagnosis=check_chosen(training, replace(search, means=checked), chosen, seed),
        uses=SelectionFrequency((), tuple(map(_tables_of, readable.fits.models)), _tables_of(readable.final.model)),
        explanations=explanations,
        findings=tuple({str(finding): finding for finding in warnings}.values()),
        current=current,
        parts=parts_of(training, readable.final.model, readable.fits, seed),
        over_time=by_period,
    )


def _tables_of(model: Model) -> tuple[str, ...]:
    assert isinstance(model.predictor, Tariff)
    return tuple(table.name for table in model.predictor.plan.tables)


def unwrapped(estimator: Estimator) -> Estimator:
    return unwrapped(estimator.estimator_) if isinstance(estimator, Balanced | Controlled) else estimator


def _of_models(search: Search, readable: str) -> Iterator[Finding]:
    """The findings of the models that could be chosen, and any model's sampling, which bears on its rank."""
    offered = dict.fromkeys([readable, *search.weights])
    for name in offered | search.entries:
        for finding in search.entries[name].final.findings_:
            if finding.code in ("sampled", "sharded"):
                yield replace(finding, message=f"`{name}`: {finding.message}", remedy="")
            elif name in offered:
                yield finding


def _wording(setup: Setup, options: Options) -> Wording:
    notes = {find_column(name, setup.labels): note for name, note in options.columns.items()}
    return Wording(
        {name: note.label for name, note in notes.items()}, {name: note.unit for name, note in notes.items()}
    )


def _fit(
    setup: Setup, search: Search, chosen: str, factors: pl.DataFrame, cutoff: float | None, seed: int
) -> FitAnalysis:
    outcomes = search.outcomes
    mean = search.means[chosen]
    task = search.outcomes.task
    is_number = not (task.classes or task.survival)
    is_amount = is_number and pricing.is_priceable(outcomes)
    intervals = coverage = None
    if is_number and len(mean) >= _MIN_FOR_INTERVALS and task.family.accepts_mean(mean).all():
        # The rule is set on some folds and checked on the others.
        setting = search.folds.of(outcomes.frame) % 2 == 0
        if setting.any() and not setting.all():
            intervals = conformal_of(search.model(chosen), *_part(outcomes, mean, setting))
            coverage = intervals.coverage_of(*_part(outcomes, mean, ~setting))
    return FitAnalysis(
        classes=classification(outcomes, mean, cutoff) if task.classes else None,
        lorenz=pricing.lorenz_of(outcomes, mean) if is_amount else None,
        lift=pricing.lift_of(outcomes, mean) if is_amount else None,
        by_factor=None if task.outputs > 1 else pricing.actual_expected_of(outcomes, mean, factors),
        weak=weak_segments_of(outcomes, mean, factors, seed=seed),
        intervals=intervals,
        coverage=coverage,
        fairness=fairness(outcomes, mean, setup, cutoff, search.model(chosen)),
    )


def _part(outcomes: Outcomes, mean: Floats, rows: Mask) -> tuple[Outcomes, Floats]:
    return Outcomes(outcomes.task, outcomes.frame.filter(rows)), mean[rows]
