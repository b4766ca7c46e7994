"""The strengths of penalties, by restricted maximum likelihood, for a deviance that is quadratic in the coefficients.

With H = X'WX + S and D the deviance plus β'Sβ at its least, the criterion is

    D / φ + log |H| - log |S|    or, if φ is estimated,    (n - m) log D + log |H| - log |S|,

for n rows and m unpenalised coefficients (Wood, 2011). It needs X'WX alone, and no pass over the rows. Its steps use
the average information in place of the second derivatives (Gilmour, Thompson and Cullis, 1995).
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.engine.penalised.gram import Factors, Gram, NotPositiveError, block_inverse, block_whitener, by_blocks
from fitwell.engine.penalised.penalties import Penalty

_MAX_STEPS = 100  # a few dozen is the most that has been seen
_MAX_HALVINGS = 8  # a step of under 1% of the proposed one shows only rounding
_ROUNDING = 1e-14  # of the deviance without the penalised terms, below which what they leave of it is not known


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Deviance(`origin` + δ) = `deviance` - 2 δ'`gradient` + δ'`gram` δ. The origin's penalised coefficients are 0.

    `dispersion` is φ, or None to estimate it from so many `spare_rows`. `tilt` is the gradient in β of log |H|, which
    arises where the weights depend on β. Columns that are not `kept` are aliased.
    """

    origin: Floats
    deviance: float
    gradient: Floats
    gram: Gram
    kept: Mask
    penalties: Sequence[Penalty]
    dispersion: float | None
    spare_rows: float
    tilt: Floats | None = None

    @cached_property
    def limits(self) -> list[Floats]:
        return [penalty.limits(self.gram.diagonal_blocks(penalty.columns)) for penalty in self.penalties]

    def split(self, theta: Floats) -> list[Floats]:
        """Each penalty's own parameters."""
        return np.split(theta, np.cumsum([limits.shape[1] for limits in self.limits]))[:-1]


class Posterior:
    """The coefficients `beta` at some θ, with the `factors` of their precision, and the REML criterion there."""

    def __init__(self, quadratic: Quadratic, theta: Floats):
        self.quadratic = quadratic
        self.theta = theta
        self.thetas = quadratic.split(theta)
        penalties = quadratic.penalties
        self.blocks = [penalty.blocks(own) for penalty, own in zip(penalties, self.thetas, strict=True)]
        placed = [(penalty.columns, blocks) for penalty, blocks in zip(penalties, self.blocks, strict=True)]
        self.factors = Factors(quadratic.gram, placed, quadratic.kept)
        step = self.factors.solve(quadratic.gradient)
        self.beta = quadratic.origin + step
        least = max(_ROUNDING * quadratic.deviance, np.finfo(float).tiny ** 0.5)
        self.penalised_deviance = max(quadratic.deviance - float(step @ quadratic.gradient), least)
        if quadratic.dispersion is None:
            self.dispersion = self.penalised_deviance / quadratic.spare_rows
            self.criterion = quadratic.spare_rows * log(self.penalised_deviance)
        else:
            self.dispersion = quadratic.dispersion
            self.criterion = self.penalised_deviance / self.dispersion
        self.criterion += self.factors.log_determinant
        for columns, blocks in placed:
            logs = np.log(np.diagonal(block_whitener(blocks), axis1=1, axis2=2))
            self.criterion += 2 * float(logs.sum()) * len(columns) / len(blocks)
        if quadratic.tilt is not None:
            self.criterion += float(quadratic.tilt @ step)

    def pull(self, beta: Floats) -> Floats:
        """Sβ."""
        pull = np.zeros(len(beta))
        for penalty, blocks in zip(self.quadratic.penalties, self.blocks, strict=True):
            columns = penalty.columns.ravel()
            pull[columns] = by_blocks(blocks, beta[columns])
        return pull

    @cached_property
    def covariance_blocks(self) -> list[Floats]:
        """Each penalty's blocks of H⁻¹."""
        return [self.factors.inverse_blocks(penalty.columns) for penalty in self.quadratic.penalties]

    @cached_property
    def freedom(self) -> Floats:
        """Each coefficient's effective degrees of freedom: the diagonal of H⁻¹X'WX = I - H⁻¹S."""
        freedom = np.ones(len(self.beta))
        freedom[np.flatnonzero(~self.quadratic.kept)] = 0
        for penalty, blocks, inverse in zip(self.quadratic.penalties, self.blocks, self.covariance_blocks, strict=True):
            freedom[penalty.columns] -= (inverse * blocks).sum(axis=2)
        return freedom

    @cached_property
    def _pulls(self) -> tuple[Floats, Floats, Floats]:
        """With S_j = ∂S/∂θ_j: a column u_j = S_j β for each j, the same of S⁻¹u_j, and tr(H⁻¹S_j) - tr(S⁻¹S_j)."""
        pulls = np.zeros((len(self.beta), len(self.theta)))
        spread = np.zeros_like(pulls)
        traces: list[float] = []
        for penalty, theta, blocks, posterior in zip(
            self.quadratic.penalties, self.thetas, self.blocks, self.covariance_blocks, strict=True
        ):
            columns = penalty.columns.ravel()
            prior = block_inverse(blocks)
            for derivative in penalty.derivatives(theta):
                pulls[columns, len(traces)] = pull = by_blocks(derivative, self.beta[columns])
                spread[columns, len(traces)] = by_blocks(prior, pull)
                traces.append(float(((posterior - prior) * derivative).sum()))
        return pulls, spread, np.array(traces)

    @cached_property
    def gradient(self) -> Floats:
        """Of the criterion in θ: β'u_j / φ + tr(H⁻¹S_j) - tr(S⁻¹S_j)."""
        pulls, _, traces = self._pulls
        gradient: Floats = self.beta @ pulls / self.dispersion + traces
        if self.quadratic.tilt is not None and self.quadratic.tilt.any():
            gradient -= self.factors.solve(self.quadratic.tilt) @ pulls
        return gradient

    @cached_property
    def information(self) -> Floats:
        """The average information of θ, u_j'(S⁻¹ - H⁻¹)u_k / φ, with a last row and column for log φ."""
        pulls, spread, _ = self._pulls
        of_theta = pulls.T @ (spread - self.factors.solve(pulls)) / self.dispersion
        mixed = -self.beta @ pulls / self.dispersion
        return np.block([[of_theta, mixed[:, None]], [mixed, self.quadratic.spare_rows]])

    @property
    def curvature(self) -> Floats:
        """The information of θ, with any φ at its best for each."""
        information = self.information
        if self.quadratic.dispersion is not None:
            return information[:-1, :-1]
        mixed = information[-1, :-1]
        return np.asarray(information[:-1, :-1] - np.outer(mixed, mixed) / information[-1, -1])


def best_posterior(quadratic: Quadratic, start: Floats | None, tolerance: float) -> tuple[Posterior, bool]:
    """The posterior at the best θ, and whether a further step would gain less than `tolerance` in the criterion."""
    least, usual, greatest = np.hstack([np.zeros((3, 0)), *quadratic.limits])
    current = Posterior(quadratic, usual if start is None else np.clip(start, least, greatest))
    for _ in range(_MAX_STEPS if len(usual) else 0):
        gradient = current.gradient
        free = np.where(gradient > 0, current.theta > least, current.theta < greatest) & (gradient != 0)
        # Far from the optimum, half the gradient's size on the diagonal makes this about the Fellner-Schall step, the
        # logarithm of a ratio. That step is at most 2, and does not dwindle as a penalty heads for infinity.
        curvature = (current.curvature + np.diag(np.abs(gradient) / 2))[np.ix_(free, free)]
        lengths = np.sqrt(np.maximum(np.diag(curvature), np.abs(gradient[free]) / 2))  # despite any rounding
        step = np.zeros(len(free))
        step[free] = -np.linalg.lstsq(curvature / lengths / lengths[:, None], gradient[free] / lengths)[0] / lengths
        if abs(step @ gradient) < tolerance:
            break
        if step @ gradient > 0:  # rounding has made the information indefinite
            step[free] = -gradient[free] / lengths**2
        if (better := _halved(current, step, least, greatest)) is None:
            break
        current = better
    else:
        return current, not len(usual)
    return current, True


def _halved(current: Posterior, step: Floats, least: Floats, greatest: Floats) -> Posterior | None:
    """The end of the step, halved until it gains a tenth of what the gradient promises (Armijo's rule)."""
    for _ in range(_MAX_HALVINGS):
        theta = np.clip(current.theta + step, least, greatest)
        with suppress(NotPositiveError):
            trial = Posterior(current.quadratic, theta)
            if trial.criterion < current.criterion + 0.1 * min(float(current.gradient @ (theta - current.theta)), 0):
                return trial
        step = step / 2
    return None
