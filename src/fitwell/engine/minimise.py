"""Newton's method for any deviance that comes with its gradient and information, along chosen directions."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.engine.factor import cholesky
from fitwell.engine.problem import Sums

Objective = Callable[[Floats], Sums]

_MOST_STEPS, _MOST_HALVINGS = 300, 30
_CONVERGED, _NOISE = 1e-16, 1e-12  # shares of the first deviance
_COLLAPSED = 1e-8  # the share of its first information that is left in the direction of a runaway step


@dataclass(frozen=True)
class Minimum:
    """`root` is S with SS' the inverse information. `diverging` marks the directions in which there is no minimum."""

    beta: Floats
    sums: Sums
    root: Floats
    steps: int
    converged: bool
    diverging: Mask


def minimise(objective: Objective, beta: Floats, basis: Floats | None = None) -> Minimum:
    """From `beta`, and only along the columns of `basis` if there is one. Steps are halved until they help."""
    sums = objective(beta)
    size, nothing = abs(sums.deviance), np.zeros(len(beta) if basis is None else basis.shape[1], bool)
    if sums.deviance == inf:
        return Minimum(beta, sums, np.zeros((len(beta), 0)), 0, False, nothing)
    for steps in range(_MOST_STEPS):
        gradient = sums.gradient if basis is None else sums.gradient @ basis
        gram = sums.gram if basis is None else basis.T @ sums.gram @ basis
        if not steps:
            first = gram
        root = _root(gram)
        step = root @ (gradient @ root)
        gain, reach = float(step @ gradient), float(step @ first @ step)
        if gain < _COLLAPSED * reach:
            moves = np.abs(step) * np.sqrt(np.diag(first))
            return Minimum(beta, sums, root, steps, False, moves > 1e-3 * np.sqrt(reach))
        step = step if basis is None else basis @ step
        if gain <= _CONVERGED * size + 1e-24 * np.abs(beta) @ np.abs(sums.gram) @ np.abs(beta):
            return Minimum(beta + step, sums, root, steps, True, nothing)
        for _ in range(_MOST_HALVINGS):
            trial = objective(beta + step)
            # Near the minimum, rounding hides an overshoot from the deviance, but not from its slope.
            if trial.deviance <= sums.deviance - 0.1 * gain + _NOISE * size and trial.gradient @ step > -0.5 * gain:
                break
            step, gain = step / 2, gain / 2
        else:
            break
        beta, sums = beta + step, trial
    return Minimum(beta, sums, root, steps, False, nothing)


def _root(gram: Floats) -> Floats:
    """On the way to separation, the matrix is too near singular for Cholesky's method."""
    if factor := cholesky(gram, np.ones(len(gram), bool)):
        return factor.root()
    lengths = np.sqrt(np.maximum(np.diag(gram), np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    return np.asarray(vectors / np.sqrt(np.maximum(values, 1e-15)) / lengths[:, None])
