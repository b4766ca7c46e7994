"""Regression on a few directions among the columns: principal components, and partial least squares.

Z stands for the centred and scaled columns, `times` for v ↦ Z'Zv, and `cross` for Z'y.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from fitwell.core.arrays import Floats

_EXHAUSTED = 1e-11  # the share of the variance below which a direction is rounding error


def principal_directions(gram: Floats, most: int) -> tuple[Floats, Floats]:
    """The largest eigenvalues of a Gram matrix that are not 0, in falling order, and their vectors."""
    if not (most := min(most, len(gram))):
        return np.zeros(0), np.zeros((len(gram), 0))
    values, vectors = eigh(gram, subset_by_index=[len(gram) - most, len(gram) - 1], check_finite=False)
    real = np.flatnonzero(values > _EXHAUSTED * values[-1])[::-1]
    return values[real], vectors[:, real]


def least_squares_directions(times: Callable[[Floats], Floats], cross: Floats, trace: float, most: int) -> Floats:
    """Directions R with R'Z'ZR = I whose scores have, in turn, the most covariance with what is left of the target.

    This is the kernel form of NIPALS. Each direction is made orthogonal twice, since once leaves rounding to grow.
    """
    directions = np.zeros((most, len(cross)))
    images = np.zeros((most, len(cross)))
    rest = cross.copy()
    for count in range(most):
        direction = rest.copy()
        for _ in range(2):
            direction -= (images[:count] @ direction) @ directions[:count]
        image = times(direction)
        length = float(direction @ image)
        if rest @ rest <= 1e-26 * (cross @ cross) or length <= _EXHAUSTED * trace / len(cross) * (rest @ rest):
            return directions[:count].T
        directions[count] = direction / np.sqrt(length)
        images[count] = image / np.sqrt(length)
        rest -= images[count] * (directions[count] @ rest)
    return directions.T
