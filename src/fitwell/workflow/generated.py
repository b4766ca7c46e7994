"""The boosters' generated features that tell something which the readable model misses."""

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.design.nodes import evaluate
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.trees import Trees, by_place, feature_matrix
from fitwell.learn.trees.features import bands
from fitwell.learn.trees.objective import Objective
from fitwell.workflow.search import Search

MAX_NAMED = 3  # as many as a reader will follow up
MAX_ROWS = 50_000  # enough to measure a gain that matters
MIN_ERRORS = 3.5  # which the best of 50 useless features reaches about once in a hundred
MIN_GAIN = 0.02  # as a share of the skill of `best`
PRIOR_ROWS = 20  # by which a band's step is shrunk, so that a thin band does no harm


def telling_features(search: Search) -> list[Finding]:
    """Forward selection of features of two columns, each as a table of bands on the readable model's residuals.

    A fold is scored with the table of the other folds, so the gains are cross-validated.
    """
    if not search.scores["readable"].gap.low > 0:
        return []
    rows = np.arange(len(search.outcomes.frame)) % (1 + len(search.outcomes.frame) // MAX_ROWS) == 0
    outcomes = Outcomes(search.outcomes.task.unordered, search.outcomes.frame.filter(rows))
    labels = search.folds.of(outcomes.frame)
    features, columns = _held_out_bands(search, outcomes, labels)
    objective = Objective.of(outcomes, outcomes.task.family)
    baseline = search.scores["baseline"].loss.value
    least = MIN_GAIN * (baseline - search.scores["best"].loss.value)
    mean = search.means["readable"][rows]
    gains: dict[str, float] = {}
    while features and len(gains) < MAX_NAMED:
        losses = {name: outcomes.loss(_stepped(objective, mean, own, labels)).value for name, own in features.items()}
        label = min(losses, key=lambda name: np.nan_to_num(losses[name], nan=np.inf))
        improved = _stepped(objective, mean, features.pop(label), labels)
        gain = outcomes.gap(mean, improved)
        if not gain.value > max(least, MIN_ERRORS * gain.se):
            break
        gains[label] = gain.value / baseline
        mean = improved
    return [_finding(gains, columns)] if gains else []


def _held_out_bands(search: Search, outcomes: Outcomes, labels: Ints) -> tuple[dict[str, Ints], dict[str, list[str]]]:
    """Of the features that one booster of `best` uses in every fold: each row's band, and the columns behind them."""
    for name in search.weights:
        folds = [model.predictor for model in search.entries[name].fits.models]
        boosters = [trees for trees in folds if isinstance(trees, Trees)]
        pairs = [_pairs(trees) for trees in boosters]
        shared = [label for label in (pairs[0] if pairs else ()) if all(label in own for own in pairs)]
        if len(boosters) < len(folds) or not shared:
            continue
        values = np.empty((len(shared), len(labels)))
        for fold, trees in enumerate(boosters):
            frame = by_place(feature_matrix(trees.variables, outcomes.frame.filter(labels == fold)))
            nodes = {feature.label: feature.nodes[0] for feature in trees.generated}
            values[:, labels == fold] = [evaluate(nodes[label], frame) for label in shared]
        codes = (np.unique(bands(own), return_inverse=True)[1] for own in values)
        return dict(zip(shared, codes, strict=True)), pairs[0]
    return {}, {}


def _pairs(trees: Trees) -> dict[str, list[str]]:
    columns = {
        feature.label: [name for source in trees.sources(j) for name in trees.variables[source].columns]
        for j, feature in enumerate(trees.generated, len(trees.variables))
    }
    return {label: names for label, names in columns.items() if len(set(names)) > 1}


def _stepped(objective: Objective, mean: Floats, codes: Ints, labels: Ints) -> Floats:
    """The means after a Newton step in each band, taken from the other folds."""
    with np.errstate(all="ignore"):
        score = objective.family.eta(mean) / objective.unit
        slopes, curvatures = (part.reshape(len(codes), -1).T for part in objective.derivatives(score))
    shape = (labels.max() + 1, codes.max() + 1)
    cells = np.ravel_multi_index((labels, codes), shape)

    def in_other_folds(values: Floats) -> Floats:
        by_fold = np.bincount(cells, values, np.prod(shape)).reshape(shape)
        return np.asarray((by_fold.sum(axis=0) - by_fold).take(cells), float)

    steps = [
        in_other_folds(slope) / (in_other_folds(curvature) + PRIOR_ROWS * curvature.mean())
        for slope, curvature in zip(slopes, curvatures, strict=True)
    ]
    return objective.family.mean(objective.eta(score - np.transpose(steps).reshape(score.shape)))


def _finding(gains: dict[str, float], columns: dict[str, list[str]]) -> Finding:
    named = listed((f"`{label}` ({100 * gain:.1f})" for label, gain in gains.items()), quote="")
    message = (
        f"The boosters found combinations of columns that `readable` misses. Added in turn as tables, they would raise "
        f"its cross-validated skill by about these points: {named}."
    )
    remedy = "If one makes sense, add it to the table as a column, or for two factors force their pair in `readable`."
    involved = tuple(dict.fromkeys(name for label in gains for name in columns[label]))
    return Finding("generated-features", "info", message, remedy, involved, gains)
