"""Training one network on batches of rows."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.soap import Adam, PooledAdam, Singles, Soap, descend
from fitwell.learn.network.parameters import ForwardPass, InputTables, Parameters, Positions
from fitwell.learn.trees.objective import Objective

EMBEDDING_RATE = 3  # times the layers' learning rate
SCALE_RATE = 6  # as in RealMLP, so that a useless feature is soon turned down
WARM_UP_STEPS = 20  # while the mean squares of the gradients are still rough
AVERAGED_SHARE = 0.2  # the averaged weights remember about this share of the steps so far
CHECKS = 60  # of the held rows in a whole schedule, at most
MIN_CHECK_STEPS = 8  # between checks, each of which costs a step or more
PATIENCE = 0.25  # the share of the schedule without a gain, after which training stops
MAX_SLOPE = 1e12  # of the loss; the squares of a steeper one's gradients would overflow
THRESHOLD_STEPS = 16  # between updates of the thresholds of ordered classes
THRESHOLD_ROWS = 4096  # which place each threshold to about 0.03


@dataclass(frozen=True, eq=False)
class Descent:
    """Descends an `objective`, whose rows have `positions` in the tables of the `inputs`.

    The learning rate falls in a line to 0 over a schedule of so many `steps`, and weights decay as in AdamW. The result
    is a running average of the weights (Polyak and Juditsky, 1992).
    """

    inputs: InputTables
    positions: Positions
    objective: Objective
    hidden: tuple[int, ...]
    learning_rate: float
    weight_decay: float
    dropout: float
    batch_size: int
    steps: int
    seed: int

    def until_no_better(self, train: Ints, held: Ints) -> tuple[Parameters, int]:
        """The weights at which the `held` rows have least deviance, and their step."""
        interval = max(self.steps // CHECKS, len(held) // self.batch_size, MIN_CHECK_STEPS)
        watched = self.objective.take(held)
        path = self._path(train)
        best = deepcopy(next(path))
        best_step = 0
        least = watched.deviance(self.scores(best, held))
        for step, averaged in enumerate(path, 1):
            if step % interval and step < self.steps:
                continue
            deviance = watched.deviance(self.scores(averaged, held))
            if deviance < least:
                best = deepcopy(averaged)
                best_step = step
                least = deviance
            elif step - best_step > PATIENCE * self.steps:
                break
        return best, best_step

    def until_step(self, train: Ints, last: int) -> Parameters:
        *_, averaged = islice(self._path(train), last + 1)
        return averaged

    def scores(self, parameters: Parameters, rows: Ints) -> Floats:
        return _scores(self.objective.take(rows), parameters.outputs(self.inputs, self.positions[rows]))

    def _path(self, train: Ints) -> Iterator[Parameters]:
        """The averaged weights at the start and after each step, in arrays that the next step overwrites. It ends early
        if a mean overflows.
        """
        rng = np.random.default_rng(self.seed)
        parameters = Parameters.drawn(self.inputs, self.hidden, len(self.objective.base), rng)
        averaged = deepcopy(parameters)
        updates = self._updates(parameters)
        objective = self.objective
        yield averaged
        for step, rows in zip(range(1, self.steps + 1), _batches(train, self.batch_size, rng), strict=False):
            if self.objective.classes and step % THRESHOLD_STEPS == 1:
                objective = self._at_thresholds(parameters, train[:THRESHOLD_ROWS])
            batch = objective.take(rows)
            forward = ForwardPass(parameters, self.inputs, self.positions[rows], self._kept(len(rows), rng))
            slope = batch.derivatives(_scores(batch, forward.outputs))[0].reshape(len(rows), -1) / len(rows)
            if not np.abs(slope).max() < MAX_SLOPE:
                return
            gradients = forward.gradients(slope.astype(np.float32))
            rate = self.learning_rate * min(step / WARM_UP_STEPS, 1) * (1 - (step - 1) / self.steps)
            share = min(1 / (AVERAGED_SHARE * step), 1)
            arrays = zip(updates, parameters.arrays, gradients.arrays, averaged.arrays, strict=True)
            for update, array, gradient, average in arrays:
                direction = update.optimiser.direction(gradient).ravel()
                descend(array.ravel(), average.ravel(), direction, rate * update.speed, rate * update.decay, share)
            yield averaged

    def _kept(self, rows: int, rng: np.random.Generator) -> Singles | None:
        """For each row and feature, 0 if it drops out, and otherwise the factor that makes up for those that do."""
        if not self.dropout:
            return None
        is_kept = rng.random((rows, len(self.inputs.encodings), 1), np.float32) >= self.dropout
        return is_kept.astype(np.float32) / (1 - self.dropout)

    def _updates(self, parameters: Parameters) -> list["_Update"]:
        """One for each of the `arrays`."""
        decay = self.weight_decay
        return [
            _Update(PooledAdam(parameters.coefficients.shape, self.inputs.pools), EMBEDDING_RATE, decay),
            _Update(Adam(parameters.scales.shape), SCALE_RATE, decay),
            *(_Update(Soap(weights.shape), 1, decay) for weights in parameters.weights[:-1]),
            _Update(Adam(parameters.weights[-1].shape), 1, decay),
            *(_Update(Adam(biases.shape), 1, 0) for biases in parameters.biases),
        ]

    def _at_thresholds(self, parameters: Parameters, rows: Ints) -> Objective:
        """With fixed thresholds for ordered classes, since a batch has too few rows to place its own."""
        family = self.objective.take(rows)._family_at(self.scores(parameters, rows))
        return replace(self.objective, family=family, classes=0)


@dataclass(frozen=True)
class _Update:
    """How an array moves: in its `optimiser`'s direction, at `speed` times the learning rate."""

    optimiser: Adam
    speed: float
    decay: float


def _scores(objective: Objective, outputs: Singles) -> Floats:
    start = objective.start
    return start + outputs.reshape(start.shape)


def _batches(rows: Ints, size: int, rng: np.random.Generator) -> Iterator[Ints]:
    """Without end, in a new order for each pass over the rows."""
    while True:
        yield from np.array_split(rng.permutation(rows), max(len(rows) // size, 1))
