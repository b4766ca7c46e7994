"""Proximal Newton steps for all lanes at once, until the optimality conditions hold."""

from collections.abc import Sequence
from math import inf

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError
from fitwell.engine.minimise import MAX_HALVINGS
from fitwell.engine.net.losses import Losses
from fitwell.engine.net.penalty import Penalty

_MAX_STEPS = 200  # from the last penalty's fit, a few are usual
_MAX_INVALID = 50  # trials with impossible means, after which the minimum is taken to lie on their edge
_SLOW = 0.1  # the share of its violation that a step with a good Hessian leaves


class Lanes:
    """Each lane's standardised coefficients `b`, with its `loss`, `slope` and `tested` deviance there.

    Slopes are always exact, so the answer does not depend on the Hessians. Those are kept from one penalty to the next,
    mended by what each step shows, and made afresh only when steps have been slow for as long as that would take.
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
        self._curvatures, self._slow = losses.curvatures(start), np.zeros(len(self.b))
        self._invalid = np.zeros(len(self.b), int)

    def copy_from(self, other: "Lanes", lanes: Mask) -> None:
        self.b[lanes] = other.b[lanes]
        self.slope[lanes] = other.slope[lanes]
        self.loss[lanes] = other.loss[lanes]
        self.tested[lanes] = other.tested[lanes]

    def solve(self, penalties: Sequence[Penalty], goals: Floats) -> Mask:
        """Move each lane until no violation exceeds its goal, and say which got there."""

        def gap(lane: int) -> float:
            return penalties[lane].gap(self.slope[lane], self.b[lane])

        gaps = np.array([gap(lane) for lane in range(len(goals))])
        stuck = np.zeros(len(goals), bool)
        self._invalid[:] = 0
        for _ in range(_MAX_STEPS):
            lanes = np.flatnonzero((gaps > goals) & ~stuck & (self._invalid < _MAX_INVALID))
            if not len(lanes):
                break
            fresh = lanes[self._slow[lanes] >= self.losses.patience]
            for lane in fresh:
                self._curvatures[lane] = self.losses.curvature(lane, self.b[lane])
                self._slow[lane] = 0
            # Unless the quadratic is the loss itself, it is not worth minimising far beyond its own error.
            inner = np.maximum(goals / 10, gaps * (0 if self.losses.patience == inf else 1e-3))
            targets = [
                self._curvatures[k].minimum(self.slope[k], self.b[k], penalties[k], inner[k]) for k in lanes.tolist()
            ]
            failed = self._advance(lanes, np.array(targets), penalties)
            hoped = np.maximum(goals, _SLOW * gaps)
            gaps[lanes] = [gap(lane) for lane in lanes.tolist()]
            self._slow[lanes] += (gaps > hoped)[lanes]
            for lane in failed:
                stuck[lane] = lane in fresh or self.losses.patience == inf
                self._slow[lane] = self.losses.patience
        return gaps <= goals

    def _advance(self, lanes: Ints, targets: Floats, penalties: Sequence[Penalty]) -> Ints:
        """Move towards the targets, halving each step until it helps. Gives the lanes that could not move."""
        null = self.losses.null
        exact = self.losses.patience == inf
        for _ in range(MAX_HALVINGS):
            values = self.losses.at(lanes, targets)
            steps = targets - self.b[lanes]
            if exact:
                good = steps.any(axis=1)
            else:
                prices = [
                    penalties[k].price(to) - penalties[k].price(self.b[k]) for k, to in zip(lanes, targets, strict=True)
                ]
                hoped = np.minimum(prices - np.vecdot(self.slope[lanes], steps), 0)
                noise = 1e-12 * (self.loss[lanes] + null.deviance) + 1e-14 * null.information * (1 + null.intercept**2)
                good = values.loss + prices <= self.loss[lanes] + 0.01 * hoped + noise
                for place in np.flatnonzero(good):
                    self._curvatures[lanes[place]].learn(steps[place], self.slope[lanes[place]] - values.slope[place])
                self._invalid[lanes] += values.loss == inf
            moved = lanes[good]
            self.b[moved] = targets[good]
            self.slope[moved] = values.slope[good]
            self.loss[moved] = values.loss[good]
            self.tested[moved] = values.tested[good]
            lanes = lanes[~good]
            targets = (targets - steps / 2)[~good]
            if exact or not len(lanes):
                break
            self._slow[lanes] += 1
        return lanes
