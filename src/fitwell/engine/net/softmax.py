"""The lanes' losses for more than two classes."""

from itertools import combinations

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.engine.net.curvature import Curvature, Gram
from fitwell.engine.net.losses import Losses, Null, Values
from fitwell.engine.net.slab import Slab
from fitwell.table.source import Source
from fitwell.table.splits.folds import Folds

MAX_COEFFICIENTS = 2500


class Softmax(Losses):
    """Every class has coefficients, so that the penalty favours none. Those of one column lie side by side."""

    def __init__(self, blocks: Source[Block], family: Family, folds: Folds | None, classes: int):
        super().__init__(blocks, family, folds)
        if (count := classes * len(self._shift)) > MAX_COEFFICIENTS:
            raise FitwellError(
                f"{classes} classes and {len(self._shift):,} columns make {count:,} coefficients, and the most is "
                f"{MAX_COEFFICIENTS:,}. Merge classes or levels, or leave terms out."
            )
        self.outputs, self.patience = classes, classes * (1 + len(self._typical) / 60)
        self._hold()
        totals = self.slabs.reduce(lambda slab: np.bincount(slab.block.y.astype(int), slab.block.weight, classes))
        self._shares = shares = np.maximum(totals / totals.sum(), 1e-9)
        self.null = Null(0.0, -2 * float(shares @ np.log(shares)), float(shares @ (1 - shares)) / classes)

    def start(self) -> Floats:
        return np.outer(np.eye(1, len(self._shift)), np.log(self._shares) * self.intercept).ravel()

    def at(self, lanes: Ints, b: Floats) -> Values:
        classes = self.outputs
        forward = self.forward
        repeated = np.repeat(lanes, self.outputs)
        betas = self.scaling.shifted(repeated, self.by_class(b))

        def one(slab: Slab) -> Floats:
            sums = []
            own = (slab.block.y.astype(int), np.arange(len(slab)))
            for first in range(0, len(lanes), batch := max(1, 40 // classes)):
                scores = slab.times(betas[first * classes : (first + batch) * classes])
                deviances = np.zeros((len(scores), 2))
                for place, lane in enumerate(lanes[first : first + batch]):
                    score = scores[place * classes : (place + 1) * classes]
                    surprise = -score[own]
                    surprise += _normalise(score)
                    weight = slab.weights(lane, forward)
                    tested = slab.rows(lane, forward)[1]
                    deviances[place * classes] = weight @ surprise, slab.block.weight[tested] @ surprise[tested]
                    score[own] -= 1
                    score *= -weight
                sums.append(np.hstack([deviances, slab.transposed_times(scores)]))
            return np.vstack(sums)

        sums = self.slabs.reduce(one)
        slope = self.scaling.slope(repeated, sums[:, 2:]).reshape(len(lanes), classes, -1).swapaxes(1, 2)
        return Values(sums[::classes, 0] / self.scaling.weight[lanes], slope.reshape(b.shape), 2 * sums[::classes, 1])

    def curvature(self, lane: int, b: Floats) -> Gram:
        """Classes k and l share -X' diag(w μ_k μ_l) X, and each class's own block cancels those that it shares."""
        classes = self.outputs
        forward = self.forward
        width = len(self._shift)
        betas = self.scaling.shifted(np.full(classes, lane), self.by_class(b[None]))
        pairs = list(combinations(range(classes), 2))

        def one(slab: Slab) -> Floats:
            mu = slab.times(betas)
            weight = slab.weights(lane, forward)
            _normalise(mu)
            return np.array([slab.sandwich(weight * mu[k] * mu[other]) for k, other in pairs])

        gram = np.zeros((width, classes, width, classes))
        for (k, other), sums in zip(pairs, self.slabs.reduce(one), strict=True):
            shared = self.scaling.hessian(lane, sums)
            gram[:, k, :, other] = gram[:, other, :, k] = -shared
            gram[:, k, :, k] += shared
            gram[:, other, :, other] += shared
        return Gram(gram.reshape(len(b), -1))

    def curvatures(self, b: Floats) -> list[Curvature]:
        """At the start every row has the same probabilities, so each Hessian is a Kronecker product."""
        mu = self._shares if self.intercept else np.full(self.outputs, 1 / self.outputs)
        grams = np.tensordot(self._trains, self.slabs.reduce(lambda slab: slab.grams(slab.block.weight)), 1)
        spread = np.diag(mu) - np.outer(mu, mu)
        return [Gram(np.kron(self.scaling.hessian(lane, gram), spread)) for lane, gram in enumerate(grams)]


def _normalise(eta: Floats) -> Floats:
    """Overwrite a row of η for each class with probabilities, and give log Σ exp η."""
    top = eta.max(axis=0)
    eta -= top
    total = np.exp(eta, out=eta).sum(axis=0)
    eta /= total
    return np.asarray(top + np.log(total))
