"""The question that data cannot answer: is a dominant column known before the outcome?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families import NegativeBinomial, family_named
from fitwell.core.finding import Finding
from fitwell.design.formula import Atom, Formula
from fitwell.design.preparation import Preparation
from fitwell.learn.glm import GLM
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, tested
from fitwell.table.source import RESERVED, rows_of
from fitwell.workflow.audit.strength import quick_skill, ranks, views
from fitwell.workflow.audit.subject import Feature, Subject, keep, option

_MOST_ASKED, _MOST_TRIED, _MOST_COLUMNS, _MOST_ROWS, _FOLDS = 3, 5, 15, 6000, 3
_NOTABLE, _STRONG, _SHARE = 0.03, 0.8, 0.25  # skill alone to be tried; to be asked anyway; share of the model's skill


def dominant(subject: Subject) -> Iterator[Finding]:
    """A column dominates if a quick model loses a quarter of its skill without it, or if it is very strong alone."""
    view = next(views(subject))
    alone = {feature: quick_skill(subject, feature, view) for feature in subject.features}
    strongest = sorted(alone, key=lambda feature: -alone[feature].value)[:_MOST_COLUMNS]
    suspects = [f for f in strongest if alone[f].value >= max(_NOTABLE, 2 * alone[f].se)][:_MOST_TRIED]
    if not (suspects := [feature for feature in suspects if feature.name not in subject.answered]):
        return
    if len(alone) > _MOST_COLUMNS:  # the best of many columns of noise would flatter the model
        strongest = [feature for feature in strongest if alone[feature].value >= alone[feature].se]
    training, terms = _quick_training(subject, strongest)
    try:
        folds = training.folds(_FOLDS, subject.seed)
        outcomes, parts = tested(training, folds), [part for part, _ in training.splits(folds)]

        def means(features: Sequence[Feature]) -> Floats:
            formula = Formula(training.formula.response, tuple((Atom.of(t),) for f in features for t in terms[f]))
            model = GLM(ridge=1, preparation=Preparation())
            fits = tuple(model.refit(replace(part, formula=formula)) for part in parts)
            return FoldFits(folds, fits).mean(outcomes.frame)

        baseline, full = means([]), means(strongest)
        reduced = {suspect: means([f for f in strongest if f is not suspect]) for suspect in suspects}
    except FitwellError:  # too few groups or times to fold; the strongest columns are still asked about
        for feature in [feature for feature in suspects if alone[feature].value >= _STRONG][:_MOST_ASKED]:
            yield _question(subject, feature, f"Alone, it removes {alone[feature].value:.0%} of the error.", {})
        return
    whole = outcomes.skill(full, baseline).value
    without = {feature: outcomes.skill(mean, baseline).value for feature, mean in reduced.items()}
    asked = [
        feature
        for feature in sorted(suspects, key=without.__getitem__)
        if alone[feature].value >= _STRONG
        or (without[feature] <= (1 - _SHARE) * whole > 0 and outcomes.gap(reduced[feature], full).low > 0)
    ]
    for feature in asked[:_MOST_ASKED]:
        scores = (
            f"In cross-validation on {training.count:,} rows, a quick additive model has a skill of {whole:.1%} with "
            f"it and {without[feature]:.1%} without."
        )
        yield _question(subject, feature, scores, {"skill_with": whole, "skill_without": without[feature]})


def _question(subject: Subject, feature: Feature, scores: str, evidence: dict[str, float]) -> Finding:
    message = f"Is `{feature.name}` known before `{subject.target}` is? {scores}"
    remedy = f"If it is, say so with {keep(feature.name)}. If not, give {option('drop', feature.name)}."
    return Finding("possible-leak", "info", message, remedy, (feature.name,), evidence)


def _quick_training(subject: Subject, features: list[Feature]) -> tuple[Training, dict[Feature, list[str]]]:
    """The sample, with each number as a line through its ranks that bends at a few of them if there are rows enough."""
    frame, task = subject.sample.frame, subject.training.task
    knots = [0.0] if len(frame) < 200 else [0.0, 0.2, 0.4, 0.6, 0.8, 0.95]
    columns: dict[Feature, list[pl.Series]] = {}
    for place, feature in enumerate(features):
        if feature.kind == "text":
            parts = [feature.sample]
        elif feature.distinct <= len(knots):
            parts = [pl.Series(feature.bands).cast(pl.String)]
        else:
            rank = ranks(feature.x)
            parts = [pl.Series(np.nan_to_num(np.maximum(rank - knot, 0))) for knot in knots]
            parts += [pl.Series(np.isnan(rank) * 1.0)] * bool(feature.missing)
        columns[feature] = [part.alias(f"x{place}_{index}") for index, part in enumerate(parts)]
    own = [name for name in frame.columns if name in RESERVED or name in (task.target, *task.roles.values())]
    frame = frame[own].with_columns(part for parts in columns.values() for part in parts)
    if isinstance(task.family, NegativeBinomial):  # whose deviances compare only at one θ
        task = replace(task, family=family_named("poisson", task.family.link))
    training = replace(subject.training, task=task, rows=rows_of(frame)).sample(_MOST_ROWS, subject.seed + 1)
    return training, {feature: [part.name for part in parts] for feature, parts in columns.items()}
