"""A network while it learns: its arrays in single precision, its outputs and their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl
from scipy import sparse

from fitwell.core.arrays import Ints
from fitwell.design.nodes import evaluate
from fitwell.engine.layers import activate, add_embedded, embedded
from fitwell.engine.soap import Singles
from fitwell.fitted.network import MAX_BATCH_ROWS, Embedding, Layer, NeuralNetwork
from fitwell.learn.network.encodings import Encoding

MIN_EMBEDDING = 2  # columns, so that a feature can act in more than one way
MAX_EMBEDDING = 8  # columns, which bounds the size of a factor's table
WEIGHT_SCALE = 0.7  # of LeCun's starting weights, so that the network starts nearly linear


@dataclass(frozen=True, eq=False)
class InputTables:
    """Every feature's table, one below another. Their embeddings share about so many `columns`."""

    encodings: Sequence[Encoding]
    columns: int

    @property
    def width(self) -> int:
        """That of each embedding."""
        return min(max(self.columns // len(self.encodings), MIN_EMBEDDING), MAX_EMBEDDING)

    @cached_property
    def basis(self) -> sparse.csr_array:
        return sparse.block_diag([encoding.basis for encoding in self.encodings], "csr", np.float32)

    @cached_property
    def transposed_basis(self) -> sparse.csr_array:
        return self.basis.T.tocsr()

    @cached_property
    def features(self) -> Ints:
        """The feature of each row, of the tables and of their coefficients alike."""
        return np.repeat(np.arange(len(self.encodings)), [len(encoding.shares) for encoding in self.encodings])

    @cached_property
    def starts(self) -> Ints:
        return np.searchsorted(self.features, np.arange(len(self.encodings)))

    @property
    def pools(self) -> Ints:
        """For `PooledAdam`: the levels of a factor are one pool, and each coefficient of a number is its own."""
        is_number = np.array([encoding.is_number for encoding in self.encodings])
        return np.where(is_number[self.features], np.arange(len(self.features)), self.starts[self.features])

    def positions(self, frame: pl.DataFrame) -> "Positions":
        places = np.column_stack([evaluate(encoding.position, frame) for encoding in self.encodings])
        whole = np.floor(places)
        return Positions((whole + self.starts).astype(np.uint32), (places - whole).astype(np.float32))


@dataclass(frozen=True, eq=False)
class Positions:
    """For each row and feature, the row of the tables that it lies at or `below`, and its fraction of the way on."""

    below: Ints
    fractions: Singles

    def __len__(self) -> int:
        return len(self.below)

    def __getitem__(self, rows: Ints | slice) -> "Positions":
        return Positions(self.below[rows], self.fractions[rows])


@dataclass(frozen=True, eq=False)
class Parameters:
    """The `coefficients` of the tables, a scale for each feature, and each layer's weights and biases."""

    coefficients: Singles
    scales: Singles
    weights: list[Singles]
    biases: list[Singles]

    @classmethod
    def drawn(cls, inputs: InputTables, hidden: Sequence[int], outputs: int, rng: np.random.Generator) -> "Parameters":
        """The last layer starts at 0, so the network starts as the model of one mean."""
        spread = np.concatenate([encoding.spread for encoding in inputs.encodings])
        draws = rng.normal(size=(len(spread), inputs.width))
        coefficients = spread[:, None] * draws / np.sqrt(np.mean(draws**2, axis=1, keepdims=True))
        widths = [len(inputs.encodings) * inputs.width, *hidden]
        weights = [rng.normal(0, WEIGHT_SCALE / np.sqrt(shape[0]), shape) for shape in pairwise(widths)]
        weights.append(np.zeros((widths[-1], outputs)))
        return cls(
            coefficients.astype(np.float32),
            np.ones(len(inputs.encodings), np.float32),
            [matrix.astype(np.float32) for matrix in weights],
            [np.zeros(width, np.float32) for width in (*hidden, outputs)],
        )

    @property
    def arrays(self) -> list[Singles]:
        return [self.coefficients, self.scales, *self.weights, *self.biases]

    def outputs(self, inputs: InputTables, positions: Positions) -> Singles:
        batches = (positions[start : start + MAX_BATCH_ROWS] for start in range(0, len(positions), MAX_BATCH_ROWS))
        return np.concatenate([ForwardPass(self, inputs, batch).outputs for batch in batches])

    def frozen(self, inputs: InputTables) -> NeuralNetwork:
        """Each table is centred, and the first layer's biases make up for that."""
        stacked = (inputs.basis @ self.coefficients * self.scales[inputs.features, None]).astype(float)
        embeddings = []
        means = []
        for encoding, table in zip(inputs.encodings, np.split(stacked, inputs.starts[1:]), strict=True):
            means.append(encoding.shares @ table)
            embeddings.append(Embedding(encoding.position, table - means[-1], encoding.is_number))
        pairs = zip(self.weights, self.biases, strict=True)
        first, *later = (Layer(weights.astype(float), biases.astype(float)) for weights, biases in pairs)
        first = Layer(first.weights, first.biases + np.concatenate(means) @ first.weights)
        return NeuralNetwork(tuple(embeddings), (first, *later))


class ForwardPass:
    """The `outputs` of some rows, and what backpropagation needs of the way there.

    If `kept` is given, it multiplies each row's embedding of each feature.
    """

    def __init__(
        self, parameters: Parameters, inputs: InputTables, positions: Positions, kept: Singles | None = None
    ) -> None:
        self.parameters = parameters
        self.inputs = inputs
        self.positions = positions
        self.kept = kept
        self.tables = inputs.basis @ parameters.coefficients
        self.scales = parameters.scales[inputs.features, None]
        embeddings = embedded(self.tables * self.scales, positions.below, positions.fractions)
        self.values = [self._dropped(embeddings).reshape(len(positions), -1)]
        self.slopes = []
        for weights, biases in zip(parameters.weights[:-1], parameters.biases[:-1], strict=True):
            self.values.append(self.values[-1] @ weights)
            self.slopes.append(activate(self.values[-1], biases))
        self.outputs: Singles = self.values[-1] @ parameters.weights[-1] + parameters.biases[-1]

    def gradients(self, slope: Singles) -> Parameters:
        """Those of a loss that has this `slope` by each output."""
        weights: list[Singles] = []
        biases: list[Singles] = []
        ones = np.ones(len(slope), slope.dtype)
        for layer in reversed(range(len(self.values))):
            weights.insert(0, self.values[layer].T @ slope)
            biases.insert(0, ones @ slope)
            slope = np.dot(slope, self.parameters.weights[layer].T)
            if layer:
                slope *= self.slopes[layer - 1]
        by_table = np.zeros_like(self.tables)
        by_embedding = self._dropped(slope.reshape(len(slope), -1, self.inputs.width))
        add_embedded(by_table, by_embedding, self.positions.below, self.positions.fractions)
        scales = np.add.reduceat(np.einsum("ij,ij->i", by_table, self.tables), self.inputs.starts)
        return Parameters(self.inputs.transposed_basis @ (by_table * self.scales), scales, weights, biases)

    def _dropped(self, embeddings: Singles) -> Singles:
        return embeddings if self.kept is None else embeddings * self.kept
