"""Choosing one of a sequence of models by their cross-validated losses."""

import numpy as np

from fitwell.core.arrays import Floats

RULES = ("min", "1se")  # the least loss, or the simplest model within one standard error of it


def pooled_over_folds(totals: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """The mean loss and its standard error, from each fold's total loss, or its row of them, and its total weight.

    As in glmnet, the error is the weighted standard deviation of the folds' means over the root of one less than their
    number.
    """
    tested = weight > 0
    shares = weight[tested] / weight.sum()
    with np.errstate(all="ignore"):
        means = (totals[tested].T / weight[tested]).T
        loss = shares @ means
        return loss, np.sqrt(shares @ (means - loss) ** 2 / max(len(shares) - 1, 1))


def chosen_by(rule: str, loss: Floats, se: Floats, sizes: Floats | None = None) -> int:
    """The place of the smallest model whose loss is the least or, by "1se", within a standard error of the least.

    The latter is the rule of Breiman, Friedman, Olshen and Stone (1984). Models come from the smallest up, unless their
    `sizes` are given. One whose loss is unknown is chosen only if all are.
    """
    loss = np.where(np.isnan(loss), np.inf, loss)
    best = np.argmin(loss)
    margin = np.nan_to_num(se[best]) if rule == "1se" else 0.0
    good = np.flatnonzero(loss <= loss[best] + margin)
    return int(good[0] if sizes is None else good[np.argmin(sizes[good])])
