"""The directions in which a network's arrays descend: Adam (Kingma and Ba, 2015) and SOAP (Vyas and others, 2024)."""

import numpy as np
from numpy.typing import NDArray

from fitwell.core.arrays import Ints
from fitwell.engine.kernels import kernel

Singles = NDArray[np.float32]

MOMENTUM = 0.9  # Adam's β₁, as published
MEMORY = 0.95  # its β₂, which SOAP and RealMLP both lower to this
MIN_SQUARE = 1e-24  # keeps a gradient that is always 0 from being divided by 0
COVARIANCE_STEPS = 4  # between updates of the covariances, which each cost as much as the rotation itself
BASIS_STEPS = 40  # between eigendecompositions, which then take a small part of the time
EARLY_BASES = (2, 6, 14)  # the steps of the first ones, while the gradients still change quickly
MAX_ROTATED = 512  # the eigenvectors of a longer side would take longer than the rest of the fit


class Adam:
    """The running mean of an array's gradients, over the root of the running mean of their squares."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.steps = 0
        self.mean = np.zeros(shape, np.float32)
        self.square = np.zeros(shape, np.float32)

    def direction(self, gradient: Singles) -> Singles:
        self.steps += 1
        correction = (1 - MEMORY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps)
        squared = self._squared(gradient).ravel()
        direction = _adam(self.mean.ravel(), self.square.ravel(), gradient.ravel(), squared, np.float32(correction))
        return direction.reshape(gradient.shape)

    def _squared(self, gradient: Singles) -> Singles:
        return gradient * gradient


class PooledAdam(Adam):
    """The rows of a matrix that are in one of the `pools` share their mean square, so a row that few cases inform moves
    little.
    """

    def __init__(self, shape: tuple[int, ...], pools: Ints) -> None:
        super().__init__(shape)
        self.pools = pools
        self.sizes = np.maximum(np.bincount(pools), 1) * shape[1]

    def _squared(self, gradient: Singles) -> Singles:
        totals = np.bincount(self.pools, np.einsum("ij,ij->i", gradient, gradient))
        return np.repeat(np.asarray(totals / self.sizes, np.float32)[self.pools], gradient.shape[1])


class Soap(Adam):
    """Adam on a matrix, in the eigenvectors of the covariances of its gradient's rows and of its columns."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(shape)
        self.bases = {axis: np.eye(size, dtype=np.float32) for axis, size in enumerate(shape) if size <= MAX_ROTATED}
        self.covariances = {axis: np.zeros(basis.shape) for axis, basis in self.bases.items()}

    def direction(self, gradient: Singles) -> Singles:
        for axis in self.bases:
            if self.steps % COVARIANCE_STEPS == EARLY_BASES[0]:
                along = gradient.T if axis else gradient
                self.covariances[axis] = MEMORY * self.covariances[axis] + along @ along.T
            if self.steps % BASIS_STEPS == EARLY_BASES[0] or self.steps in EARLY_BASES:
                self._change_basis(axis)
        for axis, basis in self.bases.items():
            gradient = _transformed(gradient, basis.T, axis)
        direction = super().direction(gradient)
        for axis, basis in self.bases.items():
            direction = _transformed(direction, basis, axis)
        return direction

    def _change_basis(self, axis: int) -> None:
        basis = np.linalg.eigh(self.covariances[axis]).eigenvectors.astype(np.float32)
        change = basis.T @ self.bases[axis]
        self.mean = _transformed(self.mean, change, axis)
        self.square = _transformed(self.square, change * change, axis)
        self.bases[axis] = basis


def _transformed(matrix: Singles, by: Singles, axis: int) -> Singles:
    return matrix @ by.T if axis else by @ matrix


@kernel
def _adam(mean: Singles, square: Singles, gradient: Singles, squared: Singles, correction: np.float32) -> Singles:
    """Update the running `mean` and `square` in place, and give the direction."""
    direction = np.empty_like(mean)
    for i in range(len(mean)):
        mean[i] += np.float32(1 - MOMENTUM) * (gradient[i] - mean[i])
        square[i] += np.float32(1 - MEMORY) * (squared[i] + np.float32(MIN_SQUARE) - square[i])
        direction[i] = correction * mean[i] / np.sqrt(square[i])
    return direction


@kernel
def descend(array: Singles, average: Singles, direction: Singles, rate: float, decay: float, share: float) -> None:
    """Take AdamW's step in place, and move the running `average` by its `share` of the way to the result."""
    for i in range(len(array)):
        array[i] -= np.float32(rate) * direction[i] + np.float32(decay) * array[i]
        average[i] += np.float32(share) * (array[i] - average[i])
