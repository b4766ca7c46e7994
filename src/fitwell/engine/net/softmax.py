"""The fits' losses for more than two classes."""

from itertools import combinations

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.engine.net.curvature import Curvature, DenseHessian
from fitwell.engine.net.fold_sorted_block import FoldSortedBlock
from fitwell.engine.net.losses import Losses, LossValues, NullModel
from fitwell.table.source import Source
from fitwell.table.splits.folds import Folds

MAX_COEFFICIENTS = 2500  # each fold keeps a Hessian, which at this size takes 50 MB


class MultinomialLosses(Losses):
    """Every class has coefficients, so that the penalty favours none. Those of one column lie side by side."""

    def __init__(self, blocks: Source[Block], family: Family, folds: Folds | None, classes: int):
        super().__init__(blocks, family, folds)
        if (count := classes * len(self._shift)) > MAX_COEFFICIENTS:
            raise FitwellError(
                f"{classes} classes and {len(self._shift):,} columns make {count:,} coefficients, and the most is "
                f"{MAX_COEFFICIENTS:,}. Merge classes or levels, or leave terms out."
            )
        self.outputs = classes
        self.patience = classes * (1 + len(self._typical) / 60)
        self._cache_and_standardise()
        totals = self.sorted_blocks.reduce(
            lambda sorted_block: np.bincount(sorted_block.block.y.astype(int), sorted_block.block.weight, classes)
        )
        self._shares = shares = np.maximum(totals / totals.sum(), 1e-9)
        self.null = NullModel(0.0, -2 * float(shares @ np.log(shares)), float(shares @ (1 - shares)) / classes)

    def start(self) -> Floats:
        return np.outer(np.eye(1, len(self._shift)), np.log(self._shares) * self.intercept).ravel()

    def at(self, fits: Ints, b: Floats) -> LossValues:
        classes = self.outputs
        forward = self.forward
        repeated = np.repeat(fits, self.outputs)
        betas = self.scaling.shifted(repeated, self.by_class(b))

        def one(sorted_block: FoldSortedBlock) -> Floats:
            sums = []
            own = (sorted_block.block.y.astype(int), np.arange(len(sorted_block)))
            for first in range(0, len(fits), batch := max(1, 40 // classes)):
                scores = sorted_block.times(betas[first * classes : (first + batch) * classes])
                deviances = np.zeros((len(scores), 2))
                for place, fit in enumerate(fits[first : first + batch]):
                    score = scores[place * classes : (place + 1) * classes]
                    surprise = -score[own]
                    surprise += _normalise(score)
                    weight = sorted_block.weights(fit, forward)
                    tested = sorted_block.rows(fit, forward)[1]
                    deviances[place * classes] = weight @ surprise, sorted_block.block.weight[tested] @ surprise[tested]
                    score[own] -= 1
                    score *= -weight
                sums.append(np.hstack([deviances, sorted_block.transposed_times(scores)]))
            return np.vstack(sums)

        sums = self.sorted_blocks.reduce(one)
        slope = self.scaling.slope(repeated, sums[:, 2:]).reshape(len(fits), classes, -1).swapaxes(1, 2)
        return LossValues(
            sums[::classes, 0] / self.scaling.weight[fits], slope.reshape(b.shape), 2 * sums[::classes, 1]
        )

    def curvature(self, fit: int, b: Floats) -> DenseHessian:
        """Classes k and l share -X' diag(w μ_k μ_l) X, and each class's own block cancels those that it shares."""
        classes = self.outputs
        forward = self.forward
        width = len(self._shift)
        betas = self.scaling.shifted(np.full(classes, fit), self.by_class(b[None]))
        pairs = list(combinations(range(classes), 2))

        def one(sorted_block: FoldSortedBlock) -> Floats:
            mu = sorted_block.times(betas)
            weight = sorted_block.weights(fit, forward)
            _normalise(mu)
            return np.array([sorted_block.sandwich(weight * mu[k] * mu[other]) for k, other in pairs])

        gram = np.zeros((width, classes, width, classes))
        for (k, other), sums in zip(pairs, self.sorted_blocks.reduce(one), strict=True):
            shared = self.scaling.hessian(fit, sums)
            gram[:, k, :, other] = gram[:, other, :, k] = -shared
            gram[:, k, :, k] += shared
            gram[:, other, :, other] += shared
        return DenseHessian(gram.reshape(len(b), -1))

    def curvatures(self, b: Floats) -> list[Curvature]:
        """At the start every row has the same probabilities, so each Hessian is a Kronecker product."""
        mu = self._shares if self.intercept else np.full(self.outputs, 1 / self.outputs)
        grams = np.tensordot(
            self._trains,
            self.sorted_blocks.reduce(lambda sorted_block: sorted_block.grams(sorted_block.block.weight)),
            1,
        )
        spread = np.diag(mu) - np.outer(mu, mu)
        return [DenseHessian(np.kron(self.scaling.hessian(fit, gram), spread)) for fit, gram in enumerate(grams)]


def _normalise(eta: Floats) -> Floats:
    """Overwrite a row of η for each class with probabilities, and give log Σ exp η."""
    top = eta.max(axis=0)
    eta -= top
    total = np.exp(eta, out=eta).sum(axis=0)
    eta /= total
    return np.asarray(top + np.log(total))
