"""Choosing the members of `best`, and their weights, from out-of-fold predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.families import Family
from fitwell.core.words import listed
from fitwell.fitted.blend import blend_of
from fitwell.fitted.log_probabilities import unordered
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.blend import blend_weights, blended, cross_weights
from fitwell.table.splits.folds import Folds
from fitwell.workflow.controls import controlled_means

DOMINANT_WEIGHT = 0.8  # with which a blend is much the same as that one model, and far larger


@dataclass(frozen=True)
class Ensemble:
    """`weights` has the members, from the heaviest down.

    A blend is scored in each fold with the weights that the other folds choose. `fold_weights` has those for every
    model that was offered.
    """

    weights: dict[str, float]
    fold_weights: dict[str, Floats]

    @classmethod
    def of(cls, outcomes: Outcomes, means: Mapping[str, Floats], folds: Folds) -> "Ensemble":
        """The blend, unless out of fold one model beats it by a standard error, or matches it and nearly makes it up.

        The model that does best is partly the luckiest, so on new rows a blend that is close behind it does better.
        """
        labels = folds.of(outcomes.frame)
        means = {name: controlled_means(outcomes, mean) for name, mean in means.items()}
        offered = list(means.values())
        shares = dict(zip(means, blend_weights(outcomes, offered).tolist(), strict=True))
        weights = {name: shares[name] for name in sorted(shares, key=lambda name: -shares[name]) if shares[name]}
        blend = cls(weights, dict(zip(means, cross_weights(outcomes, offered, labels, folds.count).T, strict=True)))
        winner = min(means, key=lambda name: outcomes.loss(means[name]).value)
        if blend.is_blend:
            gap = outcomes.gap(blend.mean(outcomes.task.family, means, labels), means[winner])
            if gap.value < 0 or (gap.value < gap.se and shares[winner] < DOMINANT_WEIGHT):
                return blend
        return cls({winner: 1.0}, {})

    @property
    def is_blend(self) -> bool:
        return len(self.weights) > 1

    def mean(self, family: Family, means: Mapping[str, Floats], labels: Ints) -> Floats:
        """Out-of-fold means, from those of each model and the rows' folds."""
        if not self.is_blend:
            return means[next(iter(self.weights))]
        by_row = [weights[labels] for weights in self.fold_weights.values()]
        return blended(family, [means[name] for name in self.fold_weights], by_row)

    def model(self, models: Mapping[str, Model]) -> Model:
        return blended_model([models[name] for name in self.weights], list(self.weights.values()))


def described(weights: Mapping[str, float]) -> str:
    shares = [f"{share:.0%} `{member}`" for member, share in weights.items()]
    return f"a blend of {listed(shares, len(shares), '')}" if len(shares) > 1 else f"`{next(iter(weights))}`"


def blended_model(models: Sequence[Model], weights: Sequence[float] | Floats) -> Model:
    """The models' weighted mean on the scale of the link, on which any ordered classes have an η each."""
    return averaged_model(list(map(unordered, models)) if len(models) > 1 else models, weights)


def averaged_model(models: Sequence[Model], weights: Sequence[float] | Floats) -> Model:
    """The weighted mean of models of one family: of their η, and of any thresholds. The weights may have any sum."""
    task = models[0].task
    if task.family.is_ordered:
        thresholds = np.average([model.task.family.thresholds for model in models], axis=0, weights=weights)
        task = replace(task, family=task.family.with_thresholds(thresholds))
    return replace(models[0], task=task, predictor=blend_of([model.predictor for model in models], weights))
