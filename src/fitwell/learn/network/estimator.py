"""A neural network for every family."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar

import numpy as np
import polars as pl

from fitwell.core.arrays import Ints
from fitwell.core.errors import FitwellError, require_not_negative, require_share, require_whole
from fitwell.core.families import Family
from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.threads import each, serial_blas
from fitwell.design.preparation import Preparation
from fitwell.fitted.blend import blend_of
from fitwell.fitted.model import Model
from fitwell.fitted.network import NeuralNetwork
from fitwell.fitted.trees import by_place
from fitwell.learn.estimator import Estimator
from fitwell.learn.level import balanced
from fitwell.learn.network.descent import Descent
from fitwell.learn.network.encodings import Encoding
from fitwell.learn.network.parameters import InputTables, Parameters
from fitwell.learn.training import Training
from fitwell.learn.trees.estimator import MAX_LEVELS, TreeData, with_parameters
from fitwell.learn.trees.objective import Objective
from fitwell.table.keys import keys
from fitwell.table.source import KEY, OFFSET, ORDER, ROW, WEIGHT, WHEN, Y, rows_of

MIN_FOLDS = 8  # so a network learns from at least seven eighths of the rows
PILOT_FOLDS = 3  # so a third of the rows estimate a family's parameter, which an eighth leaves too noisy
TIME_FOLDS = 5  # so the latest sixth of the rows says when to stop
MIN_INPUTS = 128  # columns that the embeddings share; for narrow layers, three times as many predicted no better
INPUTS_PER_UNIT = 1.5  # for wide layers
MAX_DROPOUT = 0.9  # beyond which a row has hardly a feature left
MIN_BATCH = 32  # rows; with fewer, a step's time is nearly all overhead
MAX_BATCH = 512  # rows; beyond which a step gains little from more


@dataclass(eq=False, repr=False)
class Network(Estimator):
    """A neural network on the scale of the link: an embedding for each column, and then dense layers.

    It descends the family's deviance, with any weights, exposure and offset. The same rows and `seed` give the same
    model, in whatever order they come. It also takes the formula and the options that all estimators share.

    Parameters
    ----------
    width
        The units in each hidden layer.
    depth
        The number of hidden layers.
    knots
        The most knots of a number's embedding, which is linear between them.
    roughness
        From 0, at which a number's embedding starts as a straight line, to 1, at which it starts as a random walk. A
        rough start suits a target that has little noise and fine detail.
    learning_rate
        The first rate, which falls to 0 over the schedule.
    weight_decay
        The share of each weight that a step takes away, over the learning rate.
    dropout
        The chance that a feature is hidden from a row in a step of training.
    epochs
        The schedule's length, in passes over the rows.
    max_steps
        The most batches in the schedule, which bounds the time.
    early_stopping
        Whether each network keeps the weights that are best for a fold of rows that it did not learn from.
    bags
        How many networks are averaged.
    most_rows
        Above so many rows, a sample of that size is learned from.
    seed
        Seeds the folds, the starting weights and the batches.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.

    Attributes
    ----------
    steps_
        The mean number of steps that the networks kept.

    Examples
    --------
    >>> network = fw.Network("claims ~ .", family="poisson", exposure="years").fit(data)
    >>> network.predict(new)
    """

    _: KW_ONLY
    width: int = 64
    depth: int = 3
    knots: int = 13
    roughness: float = 0.0
    learning_rate: float = 0.008
    weight_decay: float = 0.3
    dropout: float = 0.0
    epochs: int = 100
    max_steps: int = 4000
    early_stopping: bool = True
    bags: int = 4
    most_rows: int = 1_000_000
    seed: int = 0

    _fits_thresholds: ClassVar[bool] = True

    def _keeps_missing(self) -> bool:
        return True

    def _usual_space(self, features: int) -> dict[str, Any]:
        return {"depth": (1, 4), "learning_rate": (0.001, 0.03, "log"), "weight_decay": (0.01, 2.0, "log")}

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        self._check()
        data = self._data(training)
        splits = self._splits(data, max(self.bags, MIN_FOLDS))
        descent = self._descent(data)
        with serial_blas():
            family = self._fitted_family(data, descent)
            descent = replace(descent, objective=Objective.of(data.outcomes, family))

            def trained(bag: int) -> tuple[Parameters, int]:
                own = replace(descent, seed=self.seed + bag)
                parameters, step = self._trained(own, *splits[bag % len(splits)])
                if training.task.time and self.early_stopping:  # the latest rows matter too much to be left out
                    parameters = own.until_step(np.arange(len(data.x)), step)
                return parameters, step

            bags = list(each(trained, range(self.bags)))
        self.steps_ = round(sum(step for _, step in bags) / self.bags)
        networks = [_frozen(descent, parameters) for parameters, _ in bags]
        model = data.training.model(blend_of(networks, np.ones(self.bags)))
        model = replace(model, task=replace(model.task, family=family))
        if descent.objective.limits is None:  # otherwise a shift could give a mean that the family cannot have
            model = balanced(model, data.training)
        return model, data.findings

    def _check(self) -> None:
        require_whole("width", self.width, 1, 4096)
        require_whole("depth", self.depth, 1, 20)
        require_whole("knots", self.knots, 2, 256)
        require_not_negative("roughness", self.roughness)
        require_not_negative("dropout", self.dropout)
        if self.roughness > 1 or self.dropout > MAX_DROPOUT:
            raise FitwellError(f"`roughness` can be at most 1, and `dropout` at most {MAX_DROPOUT}.")
        require_share("learning_rate", self.learning_rate)
        require_not_negative("weight_decay", self.weight_decay)
        require_whole("epochs", self.epochs, 1)
        require_whole("max_steps", self.max_steps, 1)
        require_whole("bags", self.bags, 1, 100)
        require_whole("most_rows", self.most_rows, 1)
        require_whole("seed", self.seed, 0, 2**30)
        if self.learning_rate * self.weight_decay >= 1:
            raise FitwellError("`learning_rate` times `weight_decay` must be below 1, or a step erases every weight.")

    def _data(self, training: Training) -> TreeData:
        """The features that trees have, with the rows in an order that only their values decide."""
        preparation = self.preparation or Preparation(thin=10, most_levels=MAX_LEVELS)
        preparation = replace(preparation, impute="none", thin=max(preparation.thin, MIN_CELL))
        data = TreeData.of(training, preparation, self.most_rows, self.seed)
        if not data.variables:
            raise FitwellError("A network needs a column to learn from. Add one to the formula, or use fw.GLM.")
        roles = [column for column in data.frame if column.name in (Y, WEIGHT, OFFSET, KEY, WHEN)]
        order = np.argsort(keys([*by_place(data.x), *roles], self.seed), kind="stable")
        frame = data.frame[order].drop(ORDER, strict=False).with_columns(pl.int_range(1, pl.len() + 1).alias(ROW))
        return replace(data, training=data.training.with_rows(rows_of(frame)), frame=frame, x=data.x[order])

    def _splits(self, data: TreeData, count: int) -> list[tuple[Ints, Ints]]:
        """The rows that a bag learns from, and those that stop it. In time, all bags share the last split."""
        if not self.early_stopping:
            return [(np.arange(len(data.x)), np.arange(0))]
        if data.separate < 2:
            raise FitwellError(
                "Early stopping needs at least 2 separate rows or groups. Add some, or give early_stopping=False."
            )
        count = TIME_FOLDS if data.training.task.time else count
        folds = data.training.folds(min(count, data.separate), self.seed)
        labels = folds.of(data.frame)
        chosen = np.unique(labels)[::-1][: 1 if folds.forward else self.bags]
        return [(np.flatnonzero(folds.trains(fold, labels)), np.flatnonzero(labels == fold)) for fold in chosen]

    def _descent(self, data: TreeData) -> Descent:
        """Of the family's pilot, which has no parameter to estimate. A batch has about 2√n rows."""
        columns = zip(data.variables, data.x.T, strict=True)
        encodings = [Encoding.of(variable, x, self.knots, self.roughness) for variable, x in columns]
        inputs = InputTables(encodings, max(round(INPUTS_PER_UNIT * self.width), MIN_INPUTS))
        rows = len(data.x)
        batch_size = int(np.clip(2 * rows**0.5, MIN_BATCH, MAX_BATCH))
        family = data.training.task.family
        return Descent(
            inputs=inputs,
            positions=inputs.positions(data.frame),
            objective=Objective.of(data.outcomes, family.pilot if family.estimates_parameter else family),
            hidden=(self.width,) * self.depth,
            learning_rate=float(self.learning_rate),
            weight_decay=float(self.weight_decay),
            dropout=float(self.dropout),
            batch_size=batch_size,
            steps=int(min(self.epochs * max(rows // batch_size, 1), self.max_steps)),
            seed=self.seed,
        )

    def _trained(self, descent: Descent, train: Ints, held: Ints) -> tuple[Parameters, int]:
        if self.early_stopping:
            return descent.until_no_better(train, held)
        return descent.until_step(train, descent.steps), descent.steps

    def _fitted_family(self, data: TreeData, pilot: Descent) -> Family:
        """The family's parameters from the spread about a pilot network's means, in its held rows if it has any."""
        family = data.training.task.family
        if not family.estimates_parameter:
            return family
        train, held = self._splits(data, PILOT_FOLDS)[0]
        rows = held if len(held) else train
        eta = pilot.objective.eta(pilot.scores(self._trained(pilot, train, held)[0], rows))
        return with_parameters(family, pilot.objective.y[rows], data.outcomes.weight[rows], family.mean(eta))


def _frozen(descent: Descent, parameters: Parameters) -> NeuralNetwork:
    """On the scale of η. The limits are on η with its offset, so they are kept only if there is none."""
    objective = descent.objective
    network = parameters.frozen(descent.inputs).shifted(objective.base, objective.unit, objective.family)
    return network if objective.offset.any() else replace(network, limits=objective.limits)
