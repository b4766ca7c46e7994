"""The stored form of a neural network: a table of embeddings for each feature, and dense layers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.design.graph import Graph
from fitwell.design.nodes import Curve, Lookup, Node, columns_of, evaluate
from fitwell.fitted.contributions import MIN_MOVE, Contributions
from fitwell.fitted.predictor import Predictor

MAX_BATCH_ROWS = 1024  # at a time, so that a layer's values stay in the cache
WEIGHTS_PER_STEP = 24  # BLAS multiplies about so many in the time of one step down a tree
STEPS_PER_UNIT = 5  # and an activation, or a column of an embedding, takes about so many steps


def activated(z: NDArray[Any]) -> NDArray[Any]:
    """z (1 + z / √(1 + z²)) / 2. It has the shape of GELU, and needs only what every database has."""
    return np.asarray(z * (0.5 + 0.5 * z / np.sqrt(1 + z * z)))


def activation_slope(z: NDArray[Any]) -> NDArray[Any]:
    square = 1 + z * z
    return np.asarray(0.5 + 0.5 * z / np.sqrt(square) * (1 + 1 / square))


@dataclass(frozen=True, eq=False)
class Embedding:
    """A feature as a row of a `table`, which has one for each level or knot, and a last one for a missing value.

    `position` is never missing. That of a number lies between two knots, whose rows are then interpolated.
    """

    position: Node
    table: Floats
    is_number: bool

    def at(self, position: Floats) -> Floats:
        below = position.astype(np.intp)
        rows = self.table.take(below, axis=0, mode="clip")
        if self.is_number:
            rows += (position - below)[:, None] * self._slopes.take(below, axis=0, mode="clip")
        return rows

    def lower(self, graph: Graph) -> list[Node]:
        position = graph.add(self.position)
        places = tuple(map(float, range(len(self.table))))
        if not self.is_number:
            return [graph.add(Lookup(position, places, tuple(column))) for column in self.table.T.tolist()]
        columns = np.stack([self.table.T, self._slopes.T], axis=2).tolist()
        return [graph.add(Curve(position, places[1:], places, tuple(map(tuple, pieces)))) for pieces in columns]

    @cached_property
    def _slopes(self) -> Floats:
        return np.diff(self.table, axis=0, append=self.table[-1:])


@dataclass(frozen=True, eq=False)
class Layer:
    """x `weights` + `biases`."""

    weights: Floats
    biases: Floats


@dataclass(frozen=True, eq=False)
class Perceptron:
    """A step of a graph: dense layers, each but the last of which is `activated`."""

    arguments: tuple[Node, ...]
    layers: tuple[Layer, ...]

    @property
    def weights(self) -> int:
        return sum(layer.weights.size for layer in self.layers)

    def evaluate(self, frame: pl.DataFrame) -> list[Floats]:
        x = np.column_stack([evaluate(argument, frame) for argument in self.arguments])
        return list(_sums(self.layers, x)[-1].T)


@dataclass(frozen=True, eq=False)
class NeuralNetwork(Predictor):
    """η is a `Perceptron` of the embeddings side by side, held within `limits` if there are any.

    Each embedding averages 0 over the training rows.
    """

    embeddings: tuple[Embedding, ...]
    layers: tuple[Layer, ...]
    limits: tuple[float, float] | None = None
    kind: Literal["network"] = "network"

    def __post_init__(self) -> None:
        tables = [embedding.table for embedding in self.embeddings]
        if not (tables and self.layers and all(table.ndim == 2 and table.size for table in tables)):
            raise ValueError("a network needs embeddings and layers")
        widths = [sum(table.shape[1] for table in tables), *(layer.biases.size for layer in self.layers)]
        for layer, shape in zip(self.layers, pairwise(widths), strict=True):
            if layer.weights.shape != shape or layer.biases.ndim != 1:
                raise ValueError("the layers do not fit together")

    @property
    def expressions(self) -> list[Node]:
        return [embedding.position for embedding in self.embeddings]

    @property
    def parameters(self) -> int:
        in_layers = sum(layer.weights.size + layer.biases.size for layer in self.layers)
        return in_layers + sum(embedding.table.size for embedding in self.embeddings)

    @property
    def cost(self) -> float:
        in_layers = sum(layer.weights.size for layer in self.layers) / WEIGHTS_PER_STEP
        return in_layers + STEPS_PER_UNIT * sum(len(layer.weights) for layer in self.layers)

    def eta(self, frame: pl.DataFrame) -> Floats:
        outputs = np.concatenate([_sums(self.layers, x)[-1] for x in self._embedded(frame)])
        return self._limited(self._squeezed(outputs))

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        """By DeepLIFT's rescale rule (Shrikumar and others, 2017), from the row whose embeddings are all average."""
        reference = _sums(self.layers, np.zeros((1, len(self.layers[0].weights))))
        credits = np.concatenate([self._credits(x, reference) for x in self._embedded(frame)])
        parts: dict[str, Floats] = {}
        columns = {}
        for j, node in enumerate(self.expressions):
            name = ", ".join(columns_of(node))
            columns[name] = columns_of(node)
            parts[name] = parts.get(name, 0) + self._squeezed(credits[:, j])
        contributions = Contributions(self._squeezed(reference[-1][0]), parts, columns)
        return contributions.through(self._limited, len(frame)) if self.limits else contributions

    def shifted(self, shift: Floats, stretch: float, family: Family) -> "NeuralNetwork":
        *hidden, last = self.layers
        moved = replace(self, layers=(*hidden, Layer(stretch * last.weights, stretch * last.biases + shift)))
        if self.limits is None:
            return moved
        low, high = sorted(float(stretch * end + shift) for end in self.limits)
        return replace(moved, limits=(low, high))

    def lower(self, graph: Graph) -> list[Node]:
        inputs = tuple(value for embedding in self.embeddings for value in embedding.lower(graph))
        outputs = graph.apply(Perceptron(inputs, self.layers), len(self.layers[-1].biases))
        if self.limits is None:
            return list(outputs)
        low, high = self.limits
        return [graph.call("min", graph.call("max", output, low), high) for output in outputs]

    def _embedded(self, frame: pl.DataFrame) -> Iterator[Floats]:
        """The embeddings side by side, a batch of rows at a time."""
        positions = [evaluate(embedding.position, frame) for embedding in self.embeddings]
        for start in range(0, max(len(frame), 1), MAX_BATCH_ROWS):
            pairs = zip(self.embeddings, positions, strict=True)
            yield np.hstack([embedding.at(position[start : start + MAX_BATCH_ROWS]) for embedding, position in pairs])

    def _credits(self, x: Floats, reference: list[Floats]) -> Floats:
        """By row, feature and output. This is the chain rule, with each activation's chord in place of its slope."""
        chords = list(map(_chord, _sums(self.layers, x)[:-1], reference))
        starts = np.cumsum([0, *(embedding.table.shape[1] for embedding in self.embeddings[:-1])])
        credits = []
        for multipliers in self.layers[-1].weights.T:
            for layer, chord in zip(self.layers[-2::-1], chords[::-1], strict=True):
                multipliers = (multipliers * chord) @ layer.weights.T
            credits.append(np.add.reduceat(multipliers * x, starts, axis=1))
        return np.stack(credits, axis=2)

    def _limited(self, eta: Floats) -> Floats:
        return eta if self.limits is None else np.clip(eta, *self.limits)

    def _squeezed(self, values: Floats) -> Floats:
        return values if values.shape[-1] > 1 else values[..., 0]


def _sums(layers: tuple[Layer, ...], x: Floats) -> list[Floats]:
    """Each layer's values before its activation."""
    sums: list[Floats] = []
    for layer in layers:
        sums.append((activated(sums[-1]) if sums else x) @ layer.weights + layer.biases)
    return sums


def _chord(z: Floats, start: Floats) -> Floats:
    is_near = np.abs(z - start) < MIN_MOVE
    rise = activated(z) - activated(start)
    return np.where(is_near, activation_slope(start), rise / np.where(is_near, 1, z - start))
