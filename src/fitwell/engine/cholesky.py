"""Triangular factors of X'WX: Cholesky where it is accurate, and otherwise QR, which also finds aliased columns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, lapack, qr, qr_delete, solve_triangular

from fitwell.core.arrays import Floats, Mask

WORST_CONDITION = 1e10  # of X'WX scaled to a unit diagonal, in the 1-norm; standard errors keep about 7 digits

# A column is aliased if those before it leave less than a share of it unexplained. A Gram matrix squares the condition,
# so it can resolve far less than the rows themselves can.
ALIASED = 1 / WORST_CONDITION  # of its sum of squares, in a Gram matrix
_ALIASED_IN_QR = 1e-9  # of its length
_ROUNDING = 1e-13  # of its length before the shift, below which only rounding errors remain


@dataclass(frozen=True)
class Cholesky:
    """`upper` is R with R'R = X'WX over the `kept` columns. The others are aliased, and their coefficients stay 0."""

    upper: Floats
    kept: Mask
    condition: float

    def solve(self, gradient: Floats) -> Floats:
        step = np.zeros_like(gradient)
        if self.kept.any():
            step[self.kept] = cho_solve((self.upper, False), gradient[self.kept], check_finite=False)
        return step

    def root(self) -> Floats:
        """S with SS' = (X'WX)⁻¹, and rows of zeros for the aliased columns."""
        root = np.zeros((len(self.kept), len(self.upper)))
        if self.kept.any():
            root[self.kept] = lapack.dtrtri(self.upper)[0]
        return root


def cholesky(gram: Floats, kept: Mask) -> Cholesky | None:
    """None if the kept columns are too ill-conditioned to be factored from their Gram matrix."""
    if not kept.any():
        return Cholesky(np.zeros((0, 0)), kept, 1.0)
    gram = gram if kept.all() else gram[np.ix_(kept, kept)]
    lengths = np.sqrt(np.diag(gram))
    if not lengths.all():
        return None
    scaled = gram / lengths / lengths[:, None]
    upper, failed = lapack.dpotrf(scaled)
    reciprocal = 0.0 if failed else lapack.dpocon(upper, np.abs(scaled).sum(axis=0).max())[0]
    return Cholesky(upper * lengths, kept, 1 / reciprocal) if reciprocal * WORST_CONDITION > 1 else None


def stacked_qr(*parts: Floats) -> Floats:
    """The QR triangle of matrices set one above the other. A triangle stands for all the rows that it came from."""
    return np.asarray(qr(np.vstack(parts), mode="r", check_finite=False)[0][: parts[0].shape[1]])


def without_aliased(upper: Floats, kept: Mask, shift: Floats | None = None) -> Cholesky:
    """Reduce a QR triangle to the kept columns. Given the `shift`, also drop each that those before it explain."""
    kept = kept.copy()
    lengths = np.linalg.norm(upper, axis=0)
    least = None if shift is None else np.maximum(_ALIASED_IN_QR * lengths, _ROUNDING * np.abs(shift) * lengths[0])
    identity = np.eye(len(upper))
    place = 0
    for column in range(len(kept)):
        if kept[column] and (least is None or abs(upper[place, place]) > least[column]):
            place += 1
        else:
            kept[column] = False
            upper = qr_delete(identity, upper, place, which="col", check_finite=False)[1]
    return Cholesky(upper[:place], kept, np.inf)


def null_space(gram: Floats, factor: Cholesky) -> Floats:
    """For each aliased column, the combination of it and the kept columns that is 0 in every row."""
    aliased = np.flatnonzero(~factor.kept)
    lengths = np.sqrt(np.diag(gram))
    basis = np.zeros((len(gram), len(aliased)))
    if len(aliased) and factor.kept.any():
        half = solve_triangular(factor.upper, gram[np.ix_(factor.kept, aliased)], trans="T")
        basis[factor.kept] = -solve_triangular(factor.upper, half)
        basis[np.abs(basis) * lengths[:, None] < 1e-7 * lengths[aliased]] = 0
    basis[aliased, np.arange(len(aliased))] = 1
    return basis
