"""The explanations that a report gives of one model."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fitwell.assess.explain.dependence import Dependence, dependence_of
from fitwell.assess.explain.importance import Importance, importance_of
from fitwell.assess.explain.interactions import Interactions, interactions_of
from fitwell.fitted.model import Model

_CURVES = 6  # leading columns that get a chart; a judgement of what a report's reader will look at
_PAIRED = 5  # leading columns that are tested for interactions, which makes 10 pairs
_MIN_H = 0.05  # Friedman's H; a judgement of when an interaction is worth a chart


@dataclass(frozen=True, eq=False)
class Explanations:
    """`dependence` is on each leading column, and then on the pair that interacts most, if any does."""

    importance: Importance
    dependence: tuple[Dependence, ...]
    interactions: Interactions


def explanations_of(
    model: Model, frame: pl.DataFrame, held: Sequence[tuple[Model, pl.DataFrame]], seed: int = 0, effort: float = 1.0
) -> Explanations:
    """Importance and the bands come from the folds' models and `held` rows, and the rest from the final model and its
    rows. `effort` scales the work that each may spend, and so its sample.
    """
    importance = importance_of(held, effort=effort, seed=seed)
    used = [one.column for one in importance.columns if one.rise.se > 0 and one.column in model.predictor.columns]
    used = [name for name in used if frame[name].null_count() < len(frame)]
    interactions = interactions_of(model, frame, used[:_PAIRED], effort=effort, seed=seed)
    groups = [[name] for name in used[:_CURVES]]
    groups += [[pair.first, pair.second] for pair in interactions.pairs[:1] if pair.h >= _MIN_H]
    # Folds in time train on nested rows, whose scatter measures nothing.
    refits = [] if model.task.time else [refit for refit, _ in held]
    curves = (dependence_of(model, frame, group, effort=effort, seed=seed, refits=refits) for group in groups)
    return Explanations(importance, tuple(curves), interactions)
