"""Ridge regression's exact leave-one-out loss, for every lambda from one decomposition.

Leaving a row out turns its residual r into r / (1 - h), where h is its leverage. The columns' scales, and the penalty's
weight against a row, stay those of the whole fit.
"""

import numpy as np
from scipy import linalg, sparse

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.engine.net.fold_sorted_block import FoldSortedBlock
from fitwell.engine.net.losses import MAX_GRAM_COLUMNS, LeastSquaresLosses, Losses, WideDevianceLosses
from fitwell.engine.net.path import Path

MAX_WIDE_ROWS = 3000  # a guard on time: a wide table's decomposition grows with the cube of its rows
_LAST = np.array([-1])  # the index of the fit to all rows


def leave_one_out(losses: Losses, factors: Floats, lambdas: Floats, rows: int) -> Path:
    if isinstance(losses, LeastSquaresLosses):
        b, sums = _by_columns(losses, factors, lambdas)
    elif isinstance(losses, WideDevianceLosses) and rows <= MAX_WIDE_ROWS:
        b, sums = _by_rows(losses, factors, lambdas)
    else:
        raise FitwellError(
            f"Exact leave-one-out takes at most {MAX_GRAM_COLUMNS:,} columns or at most {MAX_WIDE_ROWS:,} rows, and "
            f"there are {len(factors):,} and {rows:,}. Use folds=10."
        )
    deviance, loss, fourth, second, squared_weight = sums
    if not np.isfinite(loss).any():
        raise FitwellError(
            "Some row alone decides an unpenalised coefficient, so it cannot be left out. Penalise every term."
        )
    with np.errstate(invalid="ignore"):
        variance = np.maximum(fourth - 2 * loss * second + loss**2 * squared_weight, 0) * rows / max(rows - 1, 1)
    return Path(0.0, lambdas, b, deviance, loss, np.sqrt(variance), np.ones(len(lambdas), bool))


def _sums(weight: Floats, residual: Floats, room: Floats) -> Floats:
    """For each lambda, what the losses and the standard error need. `room` is 1 - h, and all weights add up to 1."""
    missed = np.divide(residual, room, out=np.full_like(room, np.inf), where=room > 1e-10) ** 2
    squared = weight**2
    return np.array(
        [residual**2 @ weight, missed @ weight, missed**2 @ squared, missed @ squared, np.ones_like(room) @ squared]
    )


def _by_columns(losses: LeastSquaresLosses, factors: Floats, lambdas: Floats) -> tuple[Floats, Floats]:
    """With V'(G + P)V = I and V'PV = diag(μ), the inverse of G + λP is V diag(1 / (1 - μ + λμ)) V'."""
    start = losses.start()
    scaling = losses.scaling
    values, vectors = linalg.eigh(losses.curvature(0, start).matrix + np.diag(factors))
    kept = values > 1e-13 * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    mu, turn = linalg.eigh(whitening.T * factors @ whitening)
    basis = whitening @ turn
    depths = 1 - mu + lambdas[:, None] * mu
    inverse = np.divide(1, depths, out=np.zeros_like(depths), where=depths > 1e-12)
    b = start + inverse * (losses.at(_LAST, start[None]).slope[0] @ basis) @ basis.T
    betas = scaling.shifted(_LAST, b)
    directions = scaling.shifted(_LAST, basis.T)

    def one(sorted_block: FoldSortedBlock) -> Floats:
        weight = sorted_block.block.weight / scaling.weight[-1]
        leverage = np.zeros((len(b), len(sorted_block)))
        for first in range(0, len(directions), 100):
            leverage += inverse[:, first : first + 100] @ sorted_block.times(directions[first : first + 100]) ** 2
        return _sums(
            weight, sorted_block.block.y - sorted_block.block.offset - sorted_block.times(betas), 1 - weight * leverage
        )

    return b, losses.sorted_blocks.reduce(one)


def _by_rows(losses: WideDevianceLosses, factors: Floats, lambdas: Floats) -> tuple[Floats, Floats]:
    """With U orthonormal, beside the free columns, such that U'ZP⁻¹Z'U = diag(d): I - H = U diag(λ / (d + λ)) U'."""
    if not lambdas.all():
        raise FitwellError("With so many columns, exact leave-one-out needs every lambda to be above 0.")
    scaling = losses.scaling
    free = factors == 0
    outcomes = losses.sorted_blocks.reduce(
        lambda sorted_block: [np.array([sorted_block.block.y - sorted_block.block.offset, sorted_block.block.weight])]
    )
    y, weight = np.hstack(outcomes) / [[1], [scaling.weight[-1]]]
    root = np.sqrt(weight)
    # Uncentred columns will do, because the intercept is among the free ones.
    z = sparse.csc_array(losses.x * root[:, None] * scaling.scale[-1])
    plain = z[:, free].toarray()
    paying = z[:, ~free] / np.sqrt(factors[~free])
    paying = paying.toarray() if 10 * paying.nnz > np.prod(paying.shape) else paying
    beside = linalg.null_space(plain.T)
    d, turn = linalg.eigh(beside.T @ (paying @ paying.T @ beside))
    basis = beside @ turn
    inverse = 1 / (np.maximum(d, 0) + lambdas[:, None])
    dual = inverse * (root * y @ basis) @ basis.T
    residual = lambdas[:, None] * dual
    b = np.zeros((len(lambdas), len(factors)))
    b[:, ~free] = dual @ paying / np.sqrt(factors[~free])
    b[:, free] = linalg.lstsq(plain, (root * y - residual - b @ z.T).T)[0].T
    b[:, 0] += b @ (scaling.mean[-1] * scaling.scale[-1])
    return b, _sums(weight, residual / root, lambdas[:, None] * inverse @ basis.T**2)
