"""A study's steps, in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from fitwell.assess.cutoff import require_two_classes
from fitwell.deploy.monitor.reference import Profiler
from fitwell.deploy.monitor.survival import SurvivalProfiler, profiler_of
from fitwell.fitted.model import Model
from fitwell.workflow.analysis import Analysis, analyse
from fitwell.workflow.candidates import FOLDS, candidates
from fitwell.workflow.checkpoints import Checkpoints
from fitwell.workflow.claims.parts import with_parts
from fitwell.workflow.counts import overdispersion_of
from fitwell.workflow.ensemble import described
from fitwell.workflow.folder import Folder
from fitwell.workflow.metrics import StudyMetrics
from fitwell.workflow.options import Options
from fitwell.workflow.parameters import with_parameters
from fitwell.workflow.record import ModelRecord, Record, Scores, SealedTest
from fitwell.workflow.rereading import set_up_under_seal
from fitwell.workflow.search import Search, search
from fitwell.workflow.setup import Setup
from fitwell.workflow.survival import validated
from fitwell.workflow.verdict import allowed_dispersion, choose, judged


@dataclass(frozen=True)
class StudyRun:
    """A run before it is saved. `models` are by the names of their files."""

    options: Options
    setup: Setup
    search: Search
    analysis: Analysis
    models: dict[str, Model]
    record: Record


def run_study(
    data: Any,
    options: Options,
    folder: Folder,
    earlier: Record | None,
    progress: Callable[[str], None],
    losses: Any = None,
) -> StudyRun:
    progress("Reading the table, sealing test rows and auditing the others")
    setup, options = set_up_under_seal(data, options, earlier, folder.sealed_keys(earlier), losses)
    training = replace(setup.training, task=replace(setup.training.task, rate_weighted=True))
    training, estimated = with_parameters(training, options)
    setup = replace(setup, training=training, findings=[*setup.findings, *estimated])
    if options.cutoff is not None:  # refused now, not after the search
        require_two_classes(training.task)
    metrics = StudyMetrics.checked(training, options)
    folds = training.folds(FOLDS[options.effort], options.seed)
    checkpoints = Checkpoints.of(folder, training, options)
    found = search(training, candidates(training, options), folds, checkpoints, options.seed, progress, metrics)
    progress("Checking and explaining the models")
    return concluded(
        setup, found, options, *choose(options.goal, found.scores, metrics.own.label if metrics.own else None)
    )


def concluded(setup: Setup, found: Search, options: Options, chosen: str, choice: str) -> StudyRun:
    """The run that a search amounts to, given the `chosen` model and the reason for that `choice`."""
    training = setup.training
    scores = found.scores
    analysis = analyse(setup, found, chosen, options)
    rare = sum(int(finding.evidence["rows"]) for finding in setup.findings if finding.code == "rare-classes")
    profiler = profiler_of(training.column_stats, training.formula.columns, found.outcomes, rare)
    files = {name: name for name in found.entries} | {
        "best": "best" if len(found.weights) > 1 else next(iter(found.weights))
    }
    is_overdispersed = bool(allowed_dispersion(analysis.diagnosis.findings))
    models = {name: _profiled(name, found, profiler, is_overdispersed) for name in dict.fromkeys(files.values())}
    models |= {name: cutoff.attach(models[name]) for name, cutoff in analysis.cutoffs.items() if name in models}
    models |= {name: replace(models[name], rating=rating) for name, rating in analysis.ratings.items()}
    models = with_parts(models, analysis.parts)
    listed_models = [_listed(name, file, models[file], scores[name], found) for name, file in files.items()]
    metrics = StudyMetrics.of(training.task, options.metric)
    bands, survival = validated(found.outcomes, found.means, chosen)
    record = Record(
        when=datetime.now(UTC).replace(microsecond=0),
        version=version("fitwell"),
        task=training.task,
        rows_read=setup.rows_read,
        rows_trained=training.count,
        folds=found.folds.count,
        forward=found.folds.forward,
        effort=options.effort,
        features=setup.features,
        findings=(*setup.findings, *found.findings, *analysis.findings, *analysis.diagnosis.findings),
        models=(*listed_models, *(part.record for part in analysis.parts.values())),
        chosen=chosen,
        choice=choice,
        metric=metrics.own.name if metrics.own else None,
        metrics=metrics.labels,
        minimum_skill=options.about.minimum_skill,
        calibration=bands,
        survival=survival,
        drivers=tuple(driver.sentence for driver in analysis.drivers),
        labels=setup.labels,
        test=SealedTest(setup.sealed.test.length, spent=setup.sealed.spent, last_time=setup.sealed.last_time),
        seal=setup.sealed.seal,
        claims=setup.claims,
        rows_digest=setup.rows_digest,
    )
    # A replay in a new folder would learn another seal than the one that this run was handed.
    options = options.model_copy(update={"seal": setup.sealed.seal if setup.sealed.inherited else None})
    return StudyRun(options, setup, found, analysis, models, judged(record))


def _profiled(name: str, found: Search, profiler: Profiler | SurvivalProfiler, is_overdispersed: bool) -> Model:
    """Folds that follow time train on nested sets of rows, so the scatter of their models measures nothing."""
    refits = [] if found.folds.forward else [found.model(name, fold) for fold in range(found.folds.count)]
    if is_overdispersed and isinstance(profiler, Profiler):
        shared = replace(profiler.shared, overdispersion=overdispersion_of(found.outcomes, found.means[name]))
        profiler = replace(profiler, shared=shared)
    return profiler.profiled(found.model(name).sketched(profiler.column_stats.rows), found.means[name], refits)


def _listed(name: str, file: str, model: Model, scores: Scores, found: Search) -> ModelRecord:
    if name != "best":
        description = found.entries[name].candidate.description
        if found.outcomes.task.family.is_ordered and not model.task.family.is_ordered:
            description += ", ignoring the classes' order"
    elif file != "best":
        description = f"the same as `{file}`"
    else:
        description = described(found.weights)
    tables, lines = model.rating.size if model.rating else (None, None)
    return ModelRecord(
        name,
        description,
        file,
        model.predictor.parameters,
        scores.loss.value,
        scores.loss.se,
        scores,
        found.fold_losses[name],
        tables=tables,
        lines=lines,
        cutoff=model.cutoff,
    )
