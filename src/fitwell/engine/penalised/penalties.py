"""Quadratic penalties β'Sβ, as functions of their free parameters θ.

S has a small block on its diagonal for each row of a penalty's `columns`. S / φ is the precision of a normal prior.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fitwell.core.arrays import Floats, Ints

# The logarithm of a penalty's ratio to the information, past which a coefficient is as good as free, or as good as 0.
_REACH = 16.0
# The same for a large variance: levels may differ by 10,000 times the residual's standard deviation.
_REACH_OF_VARIANCE = 24.0
_MAX_REGRESSION = 1e4  # of one standardised random effect on another, which only a variance of 0 asks for


class Penalty(Protocol):
    @property
    def columns(self) -> Ints: ...

    def limits(self, information: Floats) -> Floats:
        """The least θ, the θ to start from and the greatest, given the columns' own blocks of X'WX."""

    def blocks(self, theta: Floats) -> Floats:
        """S, as a block for each row of `columns` or one for them all."""

    def derivatives(self, theta: Floats) -> list[Floats]:
        """Those of `blocks` by each θ."""


@dataclass(frozen=True, eq=False)
class Smoothness:
    """S = diag(`fixed` + Σ_j exp(θ_j) `eigenvalues[j]`).

    Any one smooth's penalties can be made diagonal together by a change of basis. Its unpenalised columns are left out.
    """

    columns: Ints
    eigenvalues: Floats
    fixed: Floats | float = 0.0

    def limits(self, information: Floats) -> Floats:
        own = information[:, 0, 0]
        own = np.maximum(own, 1e-12 * own.max()) if own.any() else np.ones(len(own))
        ratios = [np.log(own[values > 0] / values[values > 0]) for values in self.eigenvalues]
        return np.reshape([(r.min() - _REACH, np.median(r), r.max() + _REACH) for r in ratios], (-1, 3)).T

    def blocks(self, theta: Floats) -> Floats:
        return np.asarray(self.fixed + np.exp(theta) @ self.eigenvalues)[:, None, None]

    def derivatives(self, theta: Floats) -> list[Floats]:
        return list((np.exp(theta)[:, None] * self.eigenvalues)[:, :, None, None])


@dataclass(frozen=True, eq=False)
class Precision:
    """The inverse covariance that all levels' random effects share: U'DU, with U a unit lower triangle.

    θ holds the logarithms of the diagonal of D, and then the entries of U, so any θ gives a valid covariance
    (Pourahmadi, 1999).
    """

    columns: Ints

    def limits(self, information: Floats) -> Floats:
        usual = np.log(np.diagonal(information, axis1=1, axis2=2).mean(axis=0))
        regressions = np.ones(len(self._below[0])) * _MAX_REGRESSION
        least = np.r_[usual - _REACH_OF_VARIANCE, -regressions]
        return np.array([least, np.r_[usual, 0 * regressions], np.r_[usual + _REACH, regressions]])

    def blocks(self, theta: Floats) -> Floats:
        precisions, triangle = self._parts(theta)
        return (triangle.T * precisions @ triangle)[None]

    def derivatives(self, theta: Floats) -> list[Floats]:
        precisions, triangle = self._parts(theta)
        found = [precision * np.outer(row, row) for precision, row in zip(precisions, triangle, strict=True)]
        for row, column in zip(*self._below, strict=True):
            half = precisions[row] * np.outer(triangle[row], np.eye(len(triangle))[column])
            found.append(half + half.T)
        return [block[None] for block in found]

    @property
    def _below(self) -> tuple[Ints, ...]:
        return np.tril_indices(self.columns.shape[1], -1)

    def _parts(self, theta: Floats) -> tuple[Floats, Floats]:
        size = self.columns.shape[1]
        triangle = np.eye(size)
        triangle[self._below] = theta[size:]
        return np.exp(theta[:size]), triangle
