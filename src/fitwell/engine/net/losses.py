"""The fits' losses as functions of standardised coefficients. Fit k leaves fold k out, and the last has every row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, sqrt
from typing import Any

import numpy as np
from scipy import sparse

from fitwell.core.arrays import Floats, Ints
from fitwell.core.block import Block, Layout
from fitwell.core.families import Family
from fitwell.engine.net.curvature import Curvature, DenseHessian, SparseHessian
from fitwell.engine.net.fold_sorted_block import FoldSortedBlock
from fitwell.engine.net.sparse_block import SortedSparseBlock, SparseBlock
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem, require_squarable
from fitwell.engine.working import working
from fitwell.table.source import Source
from fitwell.table.splits.folds import Folds

MAX_GRAM_COLUMNS = 1000  # each fold keeps a Gram matrix, which at this size takes 8 MB


@dataclass(frozen=True)
class LossValues:
    """For some fits: half the mean deviance of their own rows, minus its gradient, and their test rows' deviance."""

    loss: Floats
    slope: Floats
    tested: Floats


@dataclass(frozen=True)
class Scaling:
    """Each fit's own standardisation: shifted column j becomes (x - mean[fit, j]) × scale[fit, j].

    A constant column has scale 0, and so has column 0 in a model without an intercept. `weight` is each fit's total.
    """

    mean: Floats
    scale: Floats
    weight: Floats

    @classmethod
    def of(cls, shift: Floats, sums: Floats, squares: Floats, intercept: bool) -> "Scaling":
        require_squarable(squares)
        mean = sums / sums[:, :1]
        square = squares / sums[:, :1]
        variance = square - mean**2
        variance = np.where(variance > 1e-13 * square + (1e-15 * shift) ** 2, variance, 0 if intercept else square)
        scale = np.divide(1, np.sqrt(variance), out=np.zeros_like(mean), where=variance > 0)
        scale[:, 0] = intercept
        mean[:, 0] = 0
        return cls(mean * intercept, scale, sums[:, 0])

    def shifted(self, fits: Ints, b: Floats) -> Floats:
        """Coefficients of the shifted columns."""
        beta = b * self.scale[fits]
        beta[:, 0] -= (beta * self.mean[fits]).sum(axis=1)
        return beta

    def slope(self, fits: Ints, sums: Floats) -> Floats:
        return np.asarray((sums - sums[:, :1] * self.mean[fits]) * self.scale[fits] / self.weight[fits, None])

    def hessian(self, fit: int, gram: Floats) -> Floats:
        mean = self.mean[fit]
        scale = self.scale[fit]
        half = gram - np.outer(mean, gram[0])
        return np.asarray((half - np.outer(half[:, 0], mean)) * np.outer(scale, scale / self.weight[fit]))


@dataclass(frozen=True)
class NullModel:
    """The model with one mean: its intercept, its mean deviance, and the information in a unit of weight."""

    intercept: float
    deviance: float
    information: float

    @property
    def unit(self) -> float:
        """The standard deviation of a row's score, which no standardised slope exceeds by much."""
        return sqrt(self.deviance * self.information) + 1e-6 * abs(self.intercept) * self.information or 1.0


class Losses(ABC):
    """`tested_weight` is each fold's weight. `patience` is how many slow steps a fresh Hessian is worth, and is
    infinite if the loss is a quadratic. Each column has `outputs` coefficients.
    """

    scaling: Scaling
    null: NullModel
    tested_weight: Floats
    patience: float = inf
    outputs = 1

    def __init__(self, blocks: Source[Block], family: Family, folds: Folds | None):
        self._head = head = blocks.first().take(slice(255))
        self.family = family
        self.intercept = head.layout.intercept
        self.folds = folds.count if folds else 0
        self.forward = bool(folds and folds.forward)
        labels = np.arange(-1, self.folds)
        trains = [folds.trains(fold, labels) for fold in range(folds.count)] if folds else []
        self._trains = np.array([*trains, labels >= -1], float)
        self._typical = np.median(head.numbers, axis=1) * self.intercept if head.numbers else np.zeros(0)
        self._shift = np.zeros(head.layout.width + (not self.intercept))
        self._shift[list(head.layout.numbers)] = self._typical
        typical = self._typical
        count = self.folds
        kind = SortedSparseBlock if isinstance(head, SparseBlock) else FoldSortedBlock
        self.sorted_blocks = blocks.map(lambda block: kind.of(block, typical, count))

    @abstractmethod
    def at(self, fits: Ints, b: Floats) -> LossValues:
        """A row of `b` for each of the fits."""

    @abstractmethod
    def curvature(self, fit: int, b: Floats) -> Curvature:
        """One fit's, at its coefficients."""

    def curvatures(self, b: Floats) -> list[Curvature]:
        """Every fit's, at the start."""
        return [self.curvature(fit, b) for fit in range(self.folds + 1)]

    def start(self) -> Floats:
        return np.asarray(np.eye(1, len(self._shift))[0] * self.null.intercept * self.intercept)

    def by_class(self, b: Floats) -> Floats:
        """Each row of coefficients as a row for each output."""
        return b.reshape(len(b), -1, self.outputs).swapaxes(1, 2).reshape(len(b) * self.outputs, -1)

    def raw(self, b: Floats) -> Floats:
        """Fits to all rows, in terms of the design's own columns. Those of several classes have an axis for them."""
        beta = self.scaling.shifted(np.array([-1]), self.by_class(b))
        beta[:, 0] -= beta @ self._shift
        table = beta.reshape(len(b), self.outputs, -1).swapaxes(1, 2) + 0.0  # which turns -0 into 0
        if self.outputs > 1:
            table[:, 0] -= table[:, 0].mean(axis=1, keepdims=True)
        return np.asarray(table[:, int(not self.intercept) :, slice(None) if self.outputs > 1 else 0])

    def _cache_and_standardise(self) -> None:
        """Cache the sorted blocks for many passes, and standardise."""
        self.sorted_blocks = self.sorted_blocks.cache()
        with np.errstate(over="ignore", invalid="ignore"):
            self._standardise(*self.sorted_blocks.reduce(lambda block: block.moments()))

    def _standardise(self, sums: Floats, squares: Floats) -> None:
        """From Σ wx and Σ wx² by part."""
        self.tested_weight = sums[1:, 0]
        with np.errstate(invalid="ignore"):
            self.scaling = Scaling.of(self._shift, self._trains @ sums, self._trains @ squares, self.intercept)


class LeastSquaresLosses(Losses):
    """Least squares. One pass makes each part's Gram matrix of X and y, and all else follows from those."""

    def __init__(self, blocks: Source[Block], family: Family, folds: Folds | None):
        super().__init__(blocks, family, folds)
        head = self._head
        count = self.folds
        self._level = float(np.median(head.y - head.offset))
        typical = np.r_[self._typical, self._level]
        layout = replace(head.layout, numbers=(*head.layout.numbers, head.layout.width))

        def grams(block: Block) -> Floats:
            sorted_block = FoldSortedBlock.of(
                replace(block, layout=layout, numbers=(*block.numbers, block.y - block.offset)), typical, count
            )
            with np.errstate(over="ignore", invalid="ignore"):
                return sorted_block.grams(sorted_block.block.weight)

        parts = blocks.reduce(grams)
        self._standardise(parts[:, 0, :-1], np.diagonal(parts, axis1=1, axis2=2)[:, :-1])
        self._own = np.tensordot(self._trains, parts, 1)
        self._tested = np.roll(parts, -1, axis=0)
        mean, square = self._own[-1, [0, -1], -1] / self._own[-1, 0, 0]
        self.null = NullModel(self._level + mean, max(0.0, square - mean**2), 1.0)

    def at(self, fits: Ints, b: Floats) -> LossValues:
        residual = np.ones((self.folds + 1, b.shape[1] + 1))  # the combination of X and y that is y - Xβ
        residual[fits, :-1] = -self.scaling.shifted(fits, b)
        residual[:, 0] += self._level
        sums = np.matvec(self._own, residual)[fits]
        loss = np.vecdot(sums, residual[fits]) / (2 * self.scaling.weight[fits])
        tested = np.vecdot(np.matvec(self._tested, residual), residual)[fits]
        return LossValues(np.maximum(loss, 0), self.scaling.slope(fits, sums[:, :-1]), np.maximum(tested, 0))

    def curvature(self, fit: int, b: Floats) -> DenseHessian:
        return DenseHessian(self.scaling.hessian(fit, self._own[fit, :-1, :-1]))


class DevianceLosses(Losses):
    """Any family. Each call is one pass over the rows, however many fits it serves."""

    def __init__(self, blocks: Source[Block], family: Family, folds: Folds | None):
        super().__init__(blocks, family, folds)
        self._cache_and_standardise()
        self.null = self._null()
        self.patience = 2 + len(self._typical) / 30

    def at(self, fits: Ints, b: Floats) -> LossValues:
        betas = self.scaling.shifted(fits, b)
        family = self.family
        forward = self.forward

        def one(sorted_block: FoldSortedBlock) -> Floats:
            block = sorted_block.block
            deviances = np.zeros((len(fits), 2))
            etas = sorted_block.times(betas)  # each is overwritten by its scores
            for fit, eta, deviance in zip(fits, etas, deviances, strict=True):
                eta += block.offset
                own, tested = sorted_block.rows(fit, forward)
                if tested.start < tested.stop:
                    deviance[1] = working(family, block.y[tested], block.weight[tested], eta[tested]).deviance
                eta[tested.start : None if forward else tested.stop] = 0
                for rows in own:
                    here = working(family, block.y[rows], block.weight[rows], eta[rows])
                    deviance[0] += here.deviance
                    eta[rows] = here.score if here.deviance < inf else 0
            return np.hstack([deviances, sorted_block.transposed_times(etas)])

        with np.errstate(over="ignore", invalid="ignore"):
            sums = self.sorted_blocks.reduce(one)
            slope = self.scaling.slope(fits, sums[:, 2:])
        loss = np.where(np.isfinite(slope).all(axis=1), sums[:, 0] / (2 * self.scaling.weight[fits]), inf)
        return LossValues(loss, slope, sums[:, 1])

    def curvature(self, fit: int, b: Floats) -> Curvature:
        gram = self._weighted(fit, b).reduce(lambda pair: pair[0].sandwich(pair[1]))
        return DenseHessian(self.scaling.hessian(fit, gram))

    def curvatures(self, b: Floats) -> list[Curvature]:
        """The fits start at one point, so their Gram matrices are sums of the same parts."""
        weighted = self._weighted(self.folds, b)
        parts = weighted.reduce(lambda pair: pair[0].grams(pair[1]))
        return [
            DenseHessian(self.scaling.hessian(fit, gram))
            for fit, gram in enumerate(np.tensordot(self._trains, parts, 1))
        ]

    def _weighted(self, fit: int, b: Floats) -> Source[tuple[FoldSortedBlock, Floats]]:
        """Each sorted block with a fit's working weights, which are 0 in the rows that it leaves out."""
        beta = self.scaling.shifted(np.array([fit]), b[None])
        family = self.family
        forward = self.forward
        most = 1e9 * self.null.information  # weights grow without bound at the edge of the possible means

        def one(sorted_block: FoldSortedBlock) -> tuple[FoldSortedBlock, Floats]:
            block = sorted_block.block
            weight = np.zeros(len(sorted_block))
            eta = sorted_block.times(beta)[0] + block.offset
            for rows in sorted_block.rows(fit, forward)[0]:
                weight[rows] = working(family, block.y[rows], block.weight[rows], eta[rows], observed=True).weight
            return sorted_block, np.minimum(weight, most * block.weight)

        return self.sorted_blocks.map(one)

    def _null(self) -> NullModel:
        problem = Problem.of(
            self.sorted_blocks.map(
                lambda sorted_block: replace(sorted_block.block, layout=Layout(), numbers=(), codes=())
            )
        )
        level = solve(problem, self.family).coefficients
        weight = self.scaling.weight[-1]
        sums = problem.sums(self.family, level)
        return NullModel(float(level[0]), max(0.0, sums.deviance) / weight, float(sums.gram[0, 0]) / weight)


class WideDevianceLosses(DevianceLosses):
    """More columns than a Gram matrix is good for. The Hessian's root, X itself, is gathered once as sparse
    columns.
    """

    def __init__(self, blocks: Source[Block], family: Family, folds: Folds | None):
        super().__init__(blocks, family, folds)
        self.patience = inf if family.is_least_squares else 1

    @cached_property
    def x(self) -> Any:
        return sparse.vstack(self.sorted_blocks.reduce(lambda sorted_block: [sorted_block.sparse()]), format="csc")

    def curvature(self, fit: int, b: Floats) -> SparseHessian:
        weight = np.concatenate(self._weighted(fit, b).reduce(lambda pair: [pair[1]])) / self.scaling.weight[fit]
        return SparseHessian(self.x, weight, self.scaling.mean[fit], self.scaling.scale[fit])

    def curvatures(self, b: Floats) -> list[Curvature]:
        return Losses.curvatures(self, b)
