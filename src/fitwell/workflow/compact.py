"""Smaller blends than `best`, for databases that cannot take a query of its size."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.fitted.model import Model
from fitwell.learn.blend import blend_weights, blended
from fitwell.learn.validation import FoldFits
from fitwell.workflow.ensemble import Ensemble, blended_model, described
from fitwell.workflow.entries import CandidateFitter, Entry, with_model

# The most parameters of each: what any engine plans in ordinary memory, and what BigQuery and SQL Server accept.
MAX_PARAMETERS = {"compact": 100_000, "small": 12_000}


def smaller_blends(fitter: CandidateFitter, members: Mapping[str, Entry], best: Model) -> dict[str, Entry]:
    """For each limit that the last blend exceeds, the best blend within it, unless that is a model already.

    A bagged member gives just one fold's model, which is what its cross-validated score is of.
    """
    single = {
        name: entry.fits.models[0] if fitter.is_bagged(entry.candidate) else entry.final.model
        for name, entry in members.items()
    }
    sizes = {name: model.predictor.parameters for name, model in single.items()}
    found = {}
    size = best.predictor.parameters
    for name, limit in MAX_PARAMETERS.items():
        if size <= limit or min(sizes.values()) > limit:
            continue
        subsets = ({member: members[member].mean for member in subset} for subset in _fullest(sizes, limit))
        ensemble = Ensemble.of(fitter.outcomes, min(subsets, key=lambda means: _loss(fitter, means)), fitter.folds)
        heaviest = members[next(iter(ensemble.weights))]
        model = ensemble.model(single)
        size = model.predictor.parameters
        if ensemble.is_blend or fitter.is_bagged(heaviest.candidate):
            description = f"for SQL, {described(ensemble.weights)}, with one model from each bag"
            candidate = replace(heaviest.candidate, name=name, description=description)
            fits = FoldFits(fitter.folds, [_in_fold(ensemble, members, fold) for fold in range(fitter.folds.count)])
            final = with_model(heaviest.candidate.estimator, fitter.balanced(model))
            found[name] = Entry(candidate, fits, final, fits.mean(fitter.outcomes.frame))
    return found


def _fullest(sizes: Mapping[str, int], limit: int) -> Iterator[tuple[str, ...]]:
    """The sets of members that are within the limit, and have no room for another."""
    for count in range(1, len(sizes) + 1):
        for subset in combinations(sizes, count):
            room = limit - sum(sizes[name] for name in subset)
            if room >= 0 and all(size > room for name, size in sizes.items() if name not in subset):
                yield subset


def _loss(fitter: CandidateFitter, means: Mapping[str, Floats]) -> float:
    outcomes = fitter.outcomes
    offered = list(means.values())
    weights = np.atleast_2d(blend_weights(outcomes, offered)).T
    return outcomes.loss(blended(outcomes.task.family, offered, weights)).value


def _in_fold(ensemble: Ensemble, members: Mapping[str, Entry], fold: int) -> Model:
    """With the weights that the other folds choose."""
    weights = {name: own[fold] for name, own in ensemble.fold_weights.items()} or ensemble.weights
    return blended_model([members[name].fits.models[fold] for name in weights], list(weights.values()))
