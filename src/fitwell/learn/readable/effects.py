"""A table while it is being searched for: its effect in fine cells, and the lines and prior that stand for that."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from fitwell.core.arrays import Floats, Ints
from fitwell.fitted.plan import PlannedTable
from fitwell.learn.readable.axes import Axis, Lines
from fitwell.learn.readable.crossing import Crossing, kronecker, lower_order, projected
from fitwell.learn.readable.smoothing import CellSums, Smoothed

_SCALES = np.geomspace(1e-3, 30, 31)  # of the lines' prior, from a grouping that is nearly all noise upwards
_SLACK = 0.1  # of an interaction's own spread, so that it stays nearly pure unless a constraint binds
EMPTY_WEIGHT = 1e-4  # of a cell with no rows, as a share of the mean: its lines then follow the smooth effect

Key = tuple[Axis, ...]


@dataclass(frozen=True, eq=False)
class FineEffect:
    """A table's effect in the fine cells of one axis, or of the `Crossing` of several."""

    axes: Key
    cells: Axis | Crossing
    sums: CellSums
    smoothed: Smoothed

    @cached_property
    def weights(self) -> Floats:
        """Of each cell and class, in units of deviance / φ."""
        return np.asarray(
            (self.sums.weight + EMPTY_WEIGHT * self.sums.weight.mean(axis=0))
            * self.sums.inflation
            / self.sums.dispersion
        )

    def simplified(self, penalty: float) -> "Simplified":
        effects = self.sums.centred(self.smoothed.values)
        if isinstance(self.cells, Crossing):
            return Simplified(self, self.cells.lines(effects, self.weights, penalty))
        return Simplified(self, (self.cells.lines(effects, self.weights, penalty, self.smoothed),))


@dataclass(frozen=True, eq=False)
class Simplified:
    """The lines of each side that stand for a fine effect."""

    fine: FineEffect
    lines: tuple[Lines, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.lines))

    @cached_property
    def shares(self) -> Floats:
        """The share of each of the table's cells in each fine cell's effect."""
        return kronecker([lines.shares for lines in self.lines])

    def __len__(self) -> int:
        return int(self.shares.shape[1])

    @cached_property
    def loss(self) -> float:
        """Of the closest that the lines come to the fine effect."""
        values = self.fine.smoothed.values
        return self.fine.sums.loss(values, self.shares @ self._projected(values))

    @property
    def gain(self) -> float:
        """What the lines keep of the fine effect's fall in deviance / φ."""
        return self.fine.sums.loss(self.fine.smoothed.values) - self.loss if min(self.shape) > 1 else 0.0

    def _projected(self, values: Floats) -> Floats:
        weighted = self.shares.T * self.fine.weights.sum(axis=1)
        gram = weighted @ self.shares
        return np.linalg.solve(gram + 1e-12 * gram.max() * np.eye(len(gram)), weighted @ values)

    def effect(self) -> "Effect":
        """The lines' prior is the one that the fine prior gives them, scaled so that their estimates come closest to
        the fine effect. Without that scale, groups that the data chose would look better known than their levels are.
        """
        sums = self.fine.sums
        smoothed = self.fine.smoothed
        weights = self.fine.weights.sum(axis=1)
        root = self._projected(smoothed.root)
        covariance = root @ root.T
        if smoothed.own_variance:
            means = self.shares.T * weights / (self.shares.T @ weights)[:, None]
            covariance += smoothed.own_variance * means @ means.T
        root = self._pure(_root(covariance))
        root = _root(root @ root.T)
        basis = self.shares @ root
        centred = basis - np.einsum("mc,mr->cr", sums.weight / sums.weight.sum(axis=0), basis)[:, None]
        values, vectors = np.linalg.eigh((centred * sums.weight.T[:, :, None]).transpose(0, 2, 1) @ centred)

        def components(by_cell: Floats) -> Floats:
            return np.asarray(np.einsum("crj,cr->cj", vectors, np.einsum("cmr,mc->cr", centred, by_cell)))

        variance = sums.dispersion * np.square(root).sum(axis=1).max() / sums.share
        scales = np.minimum(_SCALES, sums.widest**2 / variance)
        estimates = components(sums.total) / (values + 1 / scales[:, None, None])
        squared_errors = (estimates * (estimates * values - 2 * components(sums.weight * smoothed.values))).sum(
            axis=(1, 2)
        )
        # Where the data are strong, any wide prior gives the same estimates, so the fine prior's own scale is kept.
        best = int(np.argmin(squared_errors / sums.dispersion + 0.1 * np.log(scales) ** 2))
        scale = np.sqrt(scales[best] / sums.share)
        coefficients = np.einsum("crj,cj->rc", vectors, estimates[best]) / scale
        slack = self._slack() * np.std(scale * root @ coefficients) / np.sqrt(sums.dispersion)
        return Effect(self, np.hstack([scale * root, slack]), np.pad(coefficients, ((0, slack.shape[1]), (0, 0))))

    def _slack(self) -> Floats:
        """Columns by which an interaction can hold some of a side's own effect, if that side must be monotone.

        Without them, only a much weaker interaction could meet the constraint wherever the side's own table is level.
        """
        sides = self.fine.cells.sides if isinstance(self.fine.cells, Crossing) else ()
        lines = np.indices(self.shape).reshape(len(self.shape), -1)
        own = [
            np.eye(size)[line] - 1 / size
            for side, size, line in zip(sides, self.shape, lines, strict=False)
            if side.direction
        ]
        return np.asarray(_SLACK * np.hstack([np.zeros((len(self), 0)), *own]))

    def approximation_variances(self, base: int) -> Floats:
        """The mean square by which each point of a curve, against the base, misses the fine effect there.

        It has a part from that effect's estimate, and one from its posterior spread, which few points cannot follow.
        """
        sums = self.fine.sums
        smoothed = self.fine.smoothed
        cells = self.lines[0].cells
        if cells is None:
            return np.zeros(0)

        def squares(values: Floats) -> Floats:
            gaps = values[cells] - self._projected(values)
            return np.asarray((gaps - gaps[base]) ** 2)

        weight = sums.weight.mean(axis=1)
        root = smoothed.root - np.average(smoothed.root, axis=0, weights=weight)
        factor = np.linalg.cholesky(np.eye(root.shape[1]) + root.T * weight @ root)
        spread = solve_triangular(factor, root.T, lower=True).T
        return np.asarray(squares(smoothed.values).mean(axis=1) + sums.dispersion * squares(spread).sum(axis=1))

    def _pure(self, values: Floats) -> Floats:
        """Effects of the table's cells, less what smaller tables could hold, so that its means over the exposure are 0
        along every line (Hooker, 2007).
        """
        volume = self.shares.T @ self.fine.sums.volume
        design = lower_order([np.eye(size) for size in self.shape])
        return values - projected(values, volume + EMPTY_WEIGHT * volume.mean(), design)


@dataclass(frozen=True, eq=False)
class Effect:
    """The table's cells have the effects `prior` @ `coefficients`, with a column for each class."""

    table: Simplified
    prior: Floats
    coefficients: Floats

    @cached_property
    def coded(self) -> tuple[Ints, Floats]:
        """Each row's code, and the prior's columns at each code. Bands and groups need only a code for each line."""
        code = self.table.fine.cells.code
        shares = self.table.shares
        if (shares.max(axis=1) == 1).all():
            return shares.argmax(axis=1).astype(np.uint32).take(code), self.prior
        return code, shares @ self.prior

    @property
    def values(self) -> Floats:
        """The effects at each code."""
        return self.coded[1] @ self.coefficients

    @property
    def size(self) -> float:
        """Its fall in deviance / φ."""
        return self.table.fine.sums.loss(self.table.shares @ self.prior @ self.coefficients)

    def planned(self) -> PlannedTable:
        table = self.table
        fine = table.fine
        volume = np.bincount(table.shares.argmax(axis=1), fine.sums.volume, len(table)).reshape(table.shape)
        base = tuple(map(int, np.unravel_index(volume.argmax(), table.shape)))
        dimensions = tuple(lines.dimension() for lines in table.lines)
        planned = PlannedTable(dimensions, self.prior, base, (), fine.sums.inflation, freedom=fine.smoothed.freedom)
        if isinstance(fine.cells, Crossing):
            directions = tuple(side.direction for side in fine.cells.sides)
            return replace(planned, directions=directions, imposed=any(directions))
        return replace(
            planned,
            directions=(fine.smoothed.direction,),
            imposed=bool(fine.cells.direction),
            levels=fine.cells.level_effects(fine.smoothed, fine.sums, table.lines[0]),
            approximation_variances=table.approximation_variances(base[0]),
        )


def _root(covariance: Floats) -> Floats:
    """With as few columns as its rank."""
    values, vectors = np.linalg.eigh(covariance)
    kept = values > 1e-11 * values[-1]
    return np.asarray(vectors[:, kept] * np.sqrt(values[kept]))
