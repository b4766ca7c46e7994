"""Smooth terms: curves, tensor products and surfaces over the globe, each in a basis that makes its penalties diagonal.

The bases and penalties of `s`, `te` and `ti` are those of mgcv with `bs="cr"`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import polars as pl
from scipy.linalg import block_diag, null_space

from fitwell.core.arrays import Floats
from fitwell.design.nodes import Node, evaluate
from fitwell.design.penalised.cells import Cells
from fitwell.design.penalised.splines import Spline
from fitwell.design.terms import Factor, Numbers, Term


@dataclass(frozen=True, eq=False)
class Reduction:
    """The columns of `transform` are combinations of the splines' products, in which the penalties are diagonal.

    `eigenvalues` has a row for each penalty, and each has a strength of its own.
    """

    transform: Floats
    eigenvalues: Floats

    @property
    def width(self) -> int:
        return int(self.transform.shape[1])

    def selecting(self) -> "Reduction":
        """With one more penalty on all that the others leave free, so that the whole term can shrink to nothing
        (Marra and Wood, 2011).
        """
        free = ~self.eigenvalues.any(axis=0)
        return replace(self, eigenvalues=np.vstack([self.eigenvalues, free])) if free.any() else self

    def repeated(self, times: int) -> "Reduction":
        """A copy for each level of a factor, with penalties of its own."""
        return Reduction(block_diag(*[self.transform] * times), block_diag(*[self.eigenvalues] * times))


@dataclass(frozen=True, eq=False)
class Smooth:
    """A learned smooth. It is multiplied by a number `by`, or has a copy for each level of a factor `by`.

    `direction` is 1 if it must rise, -1 if it must fall, and otherwise 0.
    """

    label: str
    names: tuple[str, ...]
    splines: tuple[Spline, ...]
    cells: Cells
    reduction: Reduction
    by: Numbers | Factor | None = None
    direction: int = 0

    @property
    def function(self) -> str:
        return self.label.partition("(")[0]

    @property
    def width(self) -> int:
        return self.reduction.width

    @property
    def term(self) -> Term:
        """The term as a model stores it, with a coefficient for each combination of knots."""
        margins = [Numbers(name, spline.curves()) for name, spline in zip(self.names, self.splines, strict=True)]
        return Term(self.label, (*margins, *([self.by] if self.by else [])))

    @property
    def copies(self) -> dict[str, range]:
        """The label and the columns of each level's smooth, or of the only one."""
        if not isinstance(self.by, Factor):
            return {self.label: range(self.width)}
        each = self.width // len(self.by.levels)
        return {f"{self.label}[{level}]": range(i * each, i * each + each) for i, level in enumerate(self.by.levels)}

    @property
    def scale(self) -> Node | None:
        return self.by.nodes[0] if isinstance(self.by, Numbers) else None

    def basis(self) -> Floats:
        """A row for each cell."""
        products = spline_products(self.splines, self.cells)
        if isinstance(self.by, Factor):
            level = self.cells.axes[-1].values[self.cells.places[-1]].astype(int)
            products = row_products([products, np.eye(len(self.by.levels))[level]])
        return products @ self.reduction.transform

    def columns(self, frame: pl.DataFrame) -> Floats:
        """Its columns of the model matrix in some training rows, as the rows of a matrix."""
        columns: Floats = self.basis().T.take(self.cells.code(frame), axis=1)
        return columns if self.scale is None else columns * evaluate(self.scale, frame)

    def monotone_rows(self) -> Floats:
        """Rows A such that Aβ ≥ 0 keeps the curve to its direction."""
        bounds = block_diag(*[self.splines[0].slope_bounds()] * len(self.copies))
        return np.asarray(self.direction * bounds @ self.reduction.transform)


def row_products(bases: Sequence[Floats]) -> Floats:
    """The products of one column from each basis, with the first basis's changing fastest, as in a `Term`."""
    return reduce(lambda a, b: (b[:, :, None] * a[:, None, :]).reshape(len(a), -1), bases)


def spline_products(splines: Sequence[Spline], cells: Cells) -> Floats:
    pairs = zip(splines, cells.axes, cells.places, strict=False)
    return row_products([spline.basis(axis.values)[place] for spline, axis, place in pairs])


def interaction(splines: Sequence[Spline], cells: Cells, centred: bool = True) -> Reduction:
    """The products of curves that each sum to 0 over the rows. Of one spline, that is the usual curve."""
    margins = []
    for spline, axis in zip(splines, cells.axes, strict=False):
        allowed = null_space([axis.counts @ spline.basis(axis.values)]) if centred else np.eye(spline.size)
        margins.append(_diagonalised(spline.integral_root(2), allowed, spline.unpenalised - centred))
    return _crossed(margins)


def tensor(splines: Sequence[Spline], cells: Cells, centred: bool = True) -> Reduction:
    """All the products of the splines, with a penalty on the bending along each.

    No penalty sees a constant, so the constant's column is left out and the others are centred.
    """
    margins = []
    for spline in splines:
        constant = np.full((spline.size, 1), spline.size**-0.5)
        rest = _diagonalised(spline.integral_root(2), null_space(constant.T), spline.unpenalised - 1)
        margins.append(Reduction(np.hstack([constant, rest.transform]), np.c_[0, rest.eigenvalues]))
    whole = _crossed(margins)
    if not centred:
        return whole
    means = np.average(spline_products(splines, cells), axis=0, weights=cells.counts)
    transform = whole.transform[:, 1:]
    # A spline's basis sums to 1, so a constant is taken off a curve by taking it off every coefficient.
    return Reduction(transform - means @ transform, whole.eigenvalues[:, 1:])


def surface(splines: Sequence[Spline], cells: Cells, centred: bool = True) -> Reduction:
    totals = cells.counts @ spline_products(splines, cells)
    return thin_plate(splines, null_space([totals]) if centred else np.eye(len(totals)), centred)


def thin_plate(splines: Sequence[Spline], allowed: Floats, centred: bool) -> Reduction:
    """Products of splines in longitude and latitude, under the thin-plate penalty ∫∫ f_xx² + 2 f_xy² + f_yy².

    x and y are distances on the ground, and a degree of longitude is shorter than one of latitude by the cosine of the
    latitude. So the penalty is the same in every direction, and has one strength.
    """
    east, north = splines

    def root(eastward: int) -> Floats:
        def density(latitude: Floats) -> Floats:
            return np.asarray(np.cos(np.radians(latitude)) ** (1 - 2 * eastward))

        margins = north.integral_root(2 - eastward, density), east.integral_root(eastward)
        return np.kron(*(np.linalg.qr(margin, mode="r") for margin in margins)).astype(float)

    planes = 3
    return _diagonalised(np.vstack([root(2), np.sqrt(2) * root(1), root(0)]), allowed, planes - centred)


def _diagonalised(root: Floats, allowed: Floats, unpenalised: int) -> Reduction:
    """The eigenvectors of the penalty Q'Q among the `allowed` combinations, the unpenalised first.

    They come from Q itself, since squaring it would lose the small eigenvalues of unevenly spaced knots.
    """
    _, values, vectors = np.linalg.svd(np.linalg.qr(root @ allowed, mode="r"))
    eigenvalues = (values[::-1] / values[0]) ** 2
    eigenvalues[:unpenalised] = 0
    return Reduction(allowed @ vectors[::-1].T, eigenvalues[None])


def _crossed(margins: Sequence[Reduction]) -> Reduction:
    transform = reduce(lambda a, b: np.kron(b, a).astype(float), [margin.transform for margin in margins])
    grids = np.meshgrid(*(margin.eigenvalues[0] for margin in margins[::-1]), indexing="ij")
    return Reduction(transform, np.array([grid.ravel() for grid in grids[::-1]]))
