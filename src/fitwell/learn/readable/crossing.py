"""An interaction as the search sees it: the cells of its sides together, and then a few lines of each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import prod

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.learn.readable.axes import Lines, Side
from fitwell.learn.readable.smoothing import STRONG, CellSums, Smoothed, Spectrum, averaged

MAX_FEATURES = 80  # of the smoothest products, whose eigenvectors take a millisecond
_FULL = 0.4  # of their degrees of freedom; an interaction that uses more is fitted again with finer products too
_LEADING = 0.005  # the share of a side's prior variance in a feature that its own table is sure to follow
_FIRST_LINES = 3  # that the other sides are taken to have, until they are known


@dataclass(frozen=True, eq=False)
class Crossing:
    """The cells of several sides together, with the last side's changing fastest."""

    sides: tuple[Side, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(side.size for side in self.sides)

    @property
    def size(self) -> int:
        return prod(self.shape)

    @cached_property
    def code(self) -> Ints:
        code = self.sides[0].code
        for side in self.sides[1:]:
            code = code * np.uint32(side.size) + side.code
        return code

    def smoothed(self, sums: CellSums, least: float) -> Smoothed:
        """The prior is the product of the sides'. What tables of fewer sides could hold is left out."""
        smooth = self._smoothed(sums, least, MAX_FEATURES)
        is_sharp = smooth.freedom > _FULL * MAX_FEATURES * sums.classes * sums.share
        return self._smoothed(sums, least, 3 * MAX_FEATURES) if is_sharp else smooth

    def _smoothed(self, sums: CellSums, least: float, count: int) -> Smoothed:
        weights = sums.weight.sum(axis=1).reshape(self.shape)
        priors = [components(side, _margin(weights, axis)) for axis, side in enumerate(self.sides)]
        shapes = kronecker([own for _, own in priors])
        kept = np.argsort(-shapes.max(axis=0), kind="stable")[:count]
        places = np.unravel_index(kept, [own.shape[1] for _, own in priors])
        cells = np.indices(self.shape).reshape(len(self.sides), -1)
        features = np.prod(
            [own[0][cell][:, place] for own, cell, place in zip(priors, cells, places, strict=True)], axis=0
        )
        features = np.reshape(features, (self.size, len(kept)))
        fixed = lower_order([np.eye(size) for size in self.shape])
        spectrum = Spectrum(sums, features, shapes[:, kept], fixed, least)
        only_jumps = not shapes[-1].all() and spectrum.evidence[-1] > spectrum.evidence.max() - STRONG
        smooth, _ = averaged([Spectrum(sums, features, shapes[-1:, kept], fixed, least) if only_jumps else spectrum])
        # Only a smooth part is taken from the effect, which would otherwise follow each cell's chance mix of rows.
        leading = [own[:, variances[-1 if only_jumps else 0] > _LEADING] for own, variances in priors]
        design = lower_order([np.c_[np.ones(len(own)), own] for own in leading])
        values, root = (one - projected(one, weights.ravel(), design) for one in (smooth.values, smooth.root))
        return replace(smooth, values=values, root=root)

    def along(self, axis: int, smoothed: Smoothed, sums: CellSums) -> Floats:
        """Each row's multiplier of the curve along one side, in the best product of such a curve and the others."""
        weights = sums.weight.sum(axis=1).reshape(self.shape)
        own = _margin(weights, axis)
        others = weights.sum(axis=axis).ravel()
        values = np.moveaxis(smoothed.values.reshape(*self.shape, -1), axis, -2).reshape(len(others), -1)
        scaled = values * np.sqrt(np.repeat(own, sums.classes))
        curve = np.linalg.svd(np.sqrt(others)[:, None] * scaled, full_matrices=False)[2][0]
        multipliers = (scaled @ curve).reshape(*self.shape[:axis], 1, *self.shape[axis + 1 :])
        return np.broadcast_to(multipliers / (np.abs(multipliers).max() or 1), self.shape).ravel().take(self.code)

    def lines(self, effects: Floats, weights: Floats, penalty: float) -> tuple[Lines, ...]:
        """Each side's in turn, twice over. A line of one side costs a cell for each line of the others."""
        counts = [min(size, _FIRST_LINES) for size in self.shape]
        found: dict[int, Lines] = {}
        for axis in [*range(len(self.sides))] * 2:
            own = [
                np.moveaxis(values.reshape(*self.shape, -1), axis, 0).reshape(self.shape[axis], -1)
                for values in (effects, weights)
            ]
            found[axis] = self.sides[axis].lines(own[0], own[1], penalty * prod(counts) / counts[axis])
            counts[axis] = max(len(found[axis]), 2)
        return tuple(found.values())


def components(side: Side, weights: Floats) -> tuple[Floats, Floats]:
    """A side's features with a weighted mean of 0 and a mean square of 1, and the variances that they then have."""
    features, shapes = side.prior()
    shares = weights / weights.sum()
    features = features - shares @ features
    squares = shares @ features**2
    kept = squares > 1e-12 * squares.max(initial=0)
    shapes = shapes[:, kept] * squares[kept]
    return features[:, kept] / np.sqrt(squares[kept]), shapes / np.maximum(
        shapes.sum(axis=1, keepdims=True), np.finfo(float).tiny
    )


def kronecker(matrices: Sequence[Floats]) -> Floats:
    """The last one's rows and columns change fastest."""
    return reduce(lambda one, other: np.asarray(np.kron(one, other)), matrices)


def lower_order(bases: Sequence[Floats]) -> Floats:
    """The columns of all the tables that lack one of the sides, given a basis for each side."""
    return np.hstack(
        [kronecker([np.ones((len(basis), 1)) if basis is lacking else basis for basis in bases]) for lacking in bases]
    )


def projected(values: Floats, weights: Floats, design: Floats) -> Floats:
    """The weighted least-squares fit to each column of values."""
    weighted = design.T * weights
    gram = weighted @ design
    gram += 1e-10 * np.diag(np.diag(gram) + gram.max() * 1e-6)  # the tables share their means
    return np.asarray(design @ np.linalg.solve(gram, weighted @ values))


def _margin(weights: Floats, axis: int) -> Floats:
    return np.asarray(np.moveaxis(weights, axis, 0).reshape(weights.shape[axis], -1).sum(axis=1))
