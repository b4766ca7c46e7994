"""A GLM's rows as a solver sees them: sums that add over blocks."""

from dataclasses import dataclass
from math import inf

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.block import Block, Layout
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.engine.cholesky import stacked_qr
from fitwell.engine.matrix import Matrix
from fitwell.engine.working import working
from fitwell.table.source import Source

_QR_CELLS = 1_000_000  # of the dense rows that are factored at once: 8 MB


@dataclass(frozen=True)
class Sums:
    """At some coefficients: the deviance, X' score, X'WX, and Pearson's χ² if W is the expected information.

    But for least squares, it also has the sums of the `squared_scores` and of W, the `information`.
    """

    deviance: float
    gradient: Floats
    gram: Floats
    pearson: float
    squared_scores: float = 0.0
    information: float = 0.0

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.deviance + other.deviance,
            self.gradient + other.gradient,
            self.gram + other.gram,
            self.pearson + other.pearson,
            self.squared_scores + other.squared_scores,
            self.information + other.information,
        )


@dataclass(frozen=True)
class Problem:
    """Blocks as matrices whose numbers have lost `shift`, a typical value of each.

    A column that is huge beside its spread, like a timestamp, would otherwise be lost in X'X. The shift moves only the
    intercept: coefficients of the shifted columns are called centred, and `raw` and `centred` convert.
    """

    blocks: Source[Block]
    matrices: Source[Matrix]
    layout: Layout
    shift: Floats

    @classmethod
    def of(cls, blocks: Source[Block], keep: bool = True) -> "Problem":
        """`keep` holds the matrices for later passes; a single pass is quicker without."""
        head = blocks.first().take(slice(255))
        shift = np.zeros(head.layout.width)
        if head.layout.intercept and head.numbers and len(head):
            shift[list(head.layout.numbers)] = np.median(head.numbers, axis=1)
        matrices = blocks.map(lambda block: Matrix(block, shift))
        return cls(blocks, matrices.cache() if keep else matrices, head.layout, shift)

    def raw(self, centred: Floats) -> Floats:
        """Coefficients, or a matrix with a row for each, in terms of the columns as the design gives them."""
        return self._moved(centred, -1)

    def centred(self, raw: Floats) -> Floats:
        return self._moved(raw, 1)

    def sums(self, family: Family, beta: Floats, observed: bool = False) -> Sums:
        """One pass over the rows, at centred coefficients."""

        def one(x: Matrix) -> Sums:
            eta = x.times(beta)
            eta += x.offset
            deviance, score, weight = working(family, x.y, x.weight, eta, observed)
            if deviance == inf:
                return Sums(inf, np.zeros(1), np.zeros(1), inf)
            if family.is_least_squares:
                return Sums(deviance, *x.products(score, weight), deviance)
            pearson = deviance
            if family.estimates_dispersion:
                pearson = float(score @ (score / np.maximum(weight, np.finfo(float).tiny)))
            with np.errstate(over="ignore"):  # at a trial step that will be halved
                squared_scores = float(score @ score)
            return Sums(deviance, *x.products(score, weight), pearson, squared_scores, float(weight.sum()))

        return self.matrices.reduce(one)

    def score_products(self, family: Family, beta: Floats) -> Floats:
        """X' diag(score²) X, the middle of White's sandwich, at centred coefficients."""

        def one(x: Matrix) -> Floats:
            score = working(family, x.y, x.weight, x.times(beta) + x.offset, False).score
            return x.products(score, score**2)[1]

        return self.matrices.reduce(one)

    def means(self, family: Family, beta: Floats) -> Source[tuple[Floats, Floats, Floats]]:
        """Each block's targets, weights and means, at centred coefficients."""
        return self.matrices.map(lambda x: (x.y, x.weight, family.mean(x.times(beta) + x.offset))).cache()

    def triangle(self, family: Family, beta: Floats, observed: bool = False) -> Floats:
        """R with R'R = X'WX, by QR, which loses half as many digits as X'WX does. Triangles merge by another QR."""
        width = self.layout.width
        step = max(4 * width, _QR_CELLS // width)

        def one(x: Matrix) -> Floats:
            root = np.sqrt(working(family, x.y, x.weight, x.times(beta) + x.offset, observed).weight)
            upper = np.zeros((width, width))
            for start in range(0, len(x), step):
                rows = slice(start, start + step)
                upper = stacked_qr(x.dense(rows) * root[rows, None], upper)
            return upper

        return self.matrices.reduce(one, stacked_qr)

    def _moved(self, values: Floats, sign: int) -> Floats:
        moved = values.copy()
        if self.layout.intercept:
            moved[0] += sign * (self.shift @ values)
        return moved


def require_squarable(squares: Floats) -> None:
    if not np.isfinite(squares).all():
        raise FitwellError("A predictor is too large to square. Rescale it, or take its logarithm.")
