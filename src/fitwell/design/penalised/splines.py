"""Cubic regression splines, whose coefficients are their values at the knots (Wood, 2017, section 5.3)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline

from fitwell.core.arrays import Floats
from fitwell.design.nodes import Curve, Node

_GAUSS_POINTS = 4  # in each piece, which integrate the product of two cubics exactly
_STRETCHES = 4  # of each piece, on which the slope is bounded; more would allow only slightly more curves


@dataclass(frozen=True, eq=False)
class Spline:
    """A natural spline, which is straight beyond its knots. If it is `cyclic`, its last knot is its first again."""

    argument: Node
    knots: Floats
    cyclic: bool = False

    @property
    def size(self) -> int:
        return len(self.knots) - self.cyclic

    @property
    def unpenalised(self) -> int:
        """The dimension of the curves that do not bend: the constant and, unless it is cyclic, the line."""
        return 1 if self.cyclic else 2

    def basis(self, x: Floats, derivative: int = 0) -> Floats:
        """A row for each value within the knots."""
        return np.asarray(self._cardinal(x, derivative))

    def integral_root(self, derivative: int, density: Callable[[Floats], Floats] = np.ones_like) -> Floats:
        """Q with |Qβ|² the integral, between the knots, of the `density` times the square of that derivative."""
        points, weights = np.polynomial.legendre.leggauss(_GAUSS_POINTS)
        halves = np.diff(self.knots)[:, None] / 2
        x = (self.knots[:-1, None] + halves * (1 + points)).ravel()
        return np.asarray(np.sqrt((halves * weights).ravel() * density(x))[:, None] * self.basis(x, derivative))

    def slope_bounds(self) -> Floats:
        """Rows A such that Aβ ≥ 0 makes the curve rise everywhere.

        On any stretch the slope is a parabola, which lies between its three Bernstein coefficients.
        """
        places = np.arange((len(self.knots) - 1) * _STRETCHES + 1) / _STRETCHES
        x = np.interp(places, np.arange(len(self.knots)), self.knots)
        slopes = self.basis(x, 1)
        middles = slopes[:-1] + np.diff(x)[:, None] / 2 * self.basis(x[:-1], 2)
        return np.vstack([slopes, middles])

    def curves(self) -> tuple[Node, ...]:
        """The basis as nodes."""
        inner = self._cardinal.c[::-1].transpose(2, 1, 0)  # by basis function, piece and rising power
        ends = self.knots[[0, -1]]
        lines = np.zeros((self.size, 2, 4))
        lines[:, :, 0] = self.basis(ends).T
        lines[:, :, 1] = self.basis(ends, 1).T
        pieces = np.concatenate([lines[:, :1], inner, lines[:, 1:]], axis=1)
        breaks = tuple(self.knots.tolist())
        origins = (breaks[0], *breaks)
        return tuple(Curve(self.argument, breaks, origins, tuple(map(tuple, one.tolist()))) for one in pieces)

    @cached_property
    def _cardinal(self) -> CubicSpline:
        values = np.eye(self.size)
        if self.cyclic:
            return CubicSpline(self.knots, np.vstack([values, values[0]]), bc_type="periodic")
        return CubicSpline(self.knots, values, bc_type="natural")
