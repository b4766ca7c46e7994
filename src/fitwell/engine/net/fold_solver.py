"""Proximal Newton steps for every fold's fit at once, until the optimality (KKT) conditions hold."""

from collections.abc import Sequence
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError
from fitwell.engine.minimise import MAX_HALVINGS
from fitwell.engine.net.losses import Losses
from fitwell.engine.net.penalty import ElasticNetPenalty

_MAX_STEPS = 200  # from the last penalty's fit, a few are usual
_MAX_INVALID = 50  # trials with impossible means, after which the minimum is taken to lie on their edge
_SLOW = 0.1  # the share of its violation that a step with a good Hessian leaves


class FoldSolver:
    """Fit k leaves fold k out, and the last fit has every row. Each has standardised coefficients `b`, and there its
    `loss`, its `slope` (minus the gradient) and the deviance of the rows that it is `tested` on.

    Gradients are always exact, so the answer does not depend on the Hessians. Those are kept from one penalty to the
    next, updated by BFGS, and recomputed only when slow steps have cost as much as that would.
    """

    def __init__(self, losses: Losses):
        start = losses.start()
        self.losses = losses
        self.b = np.tile(start, (losses.folds + 1, 1))
        values = losses.at(np.arange(len(self.b)), self.b)
        if not np.isfinite(values.loss).all():
            raise FitwellError(
                f"With coefficients of 0, the {losses.family.link} link gives no valid {losses.family.name} means, "
                "so there is nothing to shrink towards. Add an intercept, or use the family's usual link."
            )
        self.loss = values.loss
        self.slope = values.slope
        self.tested = values.tested
        self._curvatures = losses.curvatures(start)
        self._slow = np.zeros(len(self.b))
        self._invalid = np.zeros(len(self.b), int)

    def copy_from(self, other: "FoldSolver", fits: Mask) -> None:
        self.b[fits] = other.b[fits]
        self.slope[fits] = other.slope[fits]
        self.loss[fits] = other.loss[fits]
        self.tested[fits] = other.tested[fits]

    def solve(self, penalties: Sequence[ElasticNetPenalty], goals: Floats) -> Mask:
        """Move each fit until no violation exceeds its goal, and say which got there."""

        def violation(fit: int) -> float:
            return penalties[fit].max_violation(self.slope[fit], self.b[fit])

        violations = np.array([violation(fit) for fit in range(len(goals))])
        stuck = np.zeros(len(goals), bool)
        self._invalid[:] = 0
        for _ in range(_MAX_STEPS):
            fits = np.flatnonzero((violations > goals) & ~stuck & (self._invalid < _MAX_INVALID))
            if not len(fits):
                break
            fresh = fits[self._slow[fits] >= self.losses.patience]
            for fit in fresh:
                self._curvatures[fit] = self.losses.curvature(fit, self.b[fit])
                self._slow[fit] = 0
            # Unless the quadratic is the loss itself, it is not worth minimising far beyond its own error.
            inner = np.maximum(goals / 10, violations * (0 if self.losses.patience == inf else 1e-3))
            targets = [
                self._curvatures[k].minimum(self.slope[k], self.b[k], penalties[k], inner[k]) for k in fits.tolist()
            ]
            failed = self._advance(fits, np.array(targets), penalties)
            expected = np.maximum(goals, _SLOW * violations)
            violations[fits] = [violation(fit) for fit in fits.tolist()]
            self._slow[fits] += (violations > expected)[fits]
            for fit in failed:
                stuck[fit] = fit in fresh or self.losses.patience == inf
                self._slow[fit] = self.losses.patience
        return violations <= goals

    def _advance(self, fits: Ints, targets: Floats, penalties: Sequence[ElasticNetPenalty]) -> Ints:
        """Move towards the targets, halving each step until it helps. Gives the fits that could not move."""
        null = self.losses.null
        exact = self.losses.patience == inf
        for _ in range(MAX_HALVINGS):
            values = self.losses.at(fits, targets)
            steps = targets - self.b[fits]
            if exact:
                good = steps.any(axis=1)
            else:
                penalty_changes = [
                    penalties[k].value(to) - penalties[k].value(self.b[k]) for k, to in zip(fits, targets, strict=True)
                ]
                expected = np.minimum(penalty_changes - np.vecdot(self.slope[fits], steps), 0)
                noise = 1e-12 * (self.loss[fits] + null.deviance) + 1e-14 * null.information * (1 + null.intercept**2)
                good = values.loss + penalty_changes <= self.loss[fits] + 0.01 * expected + noise
                for place in np.flatnonzero(good):
                    self._curvatures[fits[place]].learn(steps[place], self.slope[fits[place]] - values.slope[place])
                self._invalid[fits] += values.loss == inf
            moved = fits[good]
            self.b[moved] = targets[good]
            self.slope[moved] = values.slope[good]
            self.loss[moved] = values.loss[good]
            self.tested[moved] = values.tested[good]
            fits = fits[~good]
            targets = (targets - steps / 2)[~good]
            if exact or not len(fits):
                break
            self._slow[fits] += 1
        return fits
