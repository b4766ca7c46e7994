"""One model from several searches.

Where a search bends a curve, and which of some like features it takes, is partly luck. A ridge fit to the features of
all the searches averages that luck away, but is large. So it serves as a reference, and the model is the few features
that come closest to its η, as in projection predictive selection.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.engine.products import moments
from fitwell.engine.relevance import FIXED, Terms
from fitwell.engine.working import Working
from fitwell.learn.readable.equations import Equation, polished, response
from fitwell.learn.readable.hierarchy import select_whole
from fitwell.learn.readable.path import Path
from fitwell.learn.readable.pieces import Feature, axes_of
from fitwell.learn.readable.prices import RENT
from fitwell.table.source import Local

_WIDER = 1.4  # of the reference's priors, since the folds' searches saw fewer rows
_LEAST_SHARE = 0.1  # of the price, by which a feature must bring the model closer to the reference
_SLIGHT = 1e-6  # a ridge, as a share of the rows' weight, that only tells collinear features apart


def consensus(path: Path, others: Sequence[Sequence[Equation]], price: float) -> list[Equation]:
    """`path` has searched all the rows down to the `price`, and each of the `others` a part of them."""
    search, rows = path.search, path.rows
    pools = [_pooled(equations) for equations in zip(path.equations, *others, strict=True)]
    reference = polished(search.space, search.family, Local([rows]), pools)
    etas = [equation.eta(rows) for equation in reference]
    responses = [response(search.family, rows, etas, k) for k in range(len(etas))]
    if not all(now.deviance < inf and 0 < now.weight.sum() < inf for now in responses):
        return path.equations
    return [_projected(path, *its, price) for its in zip(path.equations, reference, responses, strict=True)]


def _pooled(equations: Sequence[Equation]) -> Equation:
    """The mean of the equations, with each feature's mean prior variance. The first's features come first."""
    beta, variance = defaultdict[Feature, float](float), defaultdict[Feature, float](float)
    for equation in equations:
        for feature, effect, penalty in zip(equation.features, equation.beta, equation.penalty, strict=True):
            beta[feature] += effect / len(equations)
            variance[feature] += _WIDER / penalty / len(equations) if penalty else inf
    return Equation(tuple(beta), np.array(list(beta.values())), 1 / np.array(list(variance.values())))


def _projected(path: Path, own: Equation, reference: Equation, now: Working, price: float) -> Equation:
    """Starts from the features of the path's `own` equation, and takes its share of the parameters that are spare."""
    space, rows, pool = path.search.space, path.rows, list(reference.features)
    sums, dispersion = moments(reference.columns, rows.bins, rows.values, now.score, now.weight), path.dispersion(now)
    gram, required = sums.gram / dispersion, set(space.required)
    target = gram @ reference.beta + (sums.gradient - reference.penalty * reference.beta) / dispersion
    saving = target @ reference.beta - target[0] ** 2 / gram[0, 0]
    toll = np.maximum(price * _shares(own, pool), RENT * saving)
    terms = Terms(
        price=toll / 100,  # the reference is shrunk already
        toll=toll,
        least=np.array([_SLIGHT * gram[0, 0] * bool(feature) for feature in pool]),
        sign=np.array([space.sign(feature) for feature in pool], float),
        status=FIXED * np.array([feature in required for feature in pool], np.int64),
    )
    start = np.where(np.arange(len(pool)) < len(own.features), terms.least, inf)
    most = len(own.features) + (path.search.most - path.size) // len(path.equations)
    chosen = select_whole(space, pool, gram, target, start, terms, most)
    kept = np.flatnonzero(chosen.precision < inf)
    # Penalties that balance what the rows still ask of each coefficient, so that a penalised fit gives it again.
    pull, beta = (sums.gradient + sums.gram @ (reference.beta - chosen.beta))[kept], chosen.beta[kept]
    penalty = np.maximum(np.divide(pull, beta, out=0 * beta, where=beta != 0), dispersion * terms.least[kept])
    return Equation(tuple(pool[i] for i in kept), beta, np.r_[own.penalty[0], penalty[1:]])


def _shares(own: Equation, pool: Sequence[Feature]) -> Floats:
    """A variable with little to show for itself is most often noise, so its features share one price between them.
    Those of an interaction share half of one.
    """
    uses = Counter(piece.axis for feature in own.features for piece in feature)
    lines = Counter(map(axes_of, own.features))
    shares = [1 / max(uses[term[0]], 1) if len(term) == 1 else 0.5 / max(lines[term], 1) for term in map(axes_of, pool)]
    return np.maximum(shares, _LEAST_SHARE)
