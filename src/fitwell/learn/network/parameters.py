"""A network while it learns: its arrays in single precision, its outputs and their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from fitwell.core.arrays import Floats, Ints
from fitwell.engine.soap import Singles
from fitwell.fitted.network import MAX_BATCH_ROWS, Embedding, Layer, NeuralNetwork, activated, activation_slope
from fitwell.learn.network.encodings import Encoding

INPUT_WIDTH = 128  # the embeddings share about so many columns; three times as many predicted no better
MIN_EMBEDDING = 2  # columns, so that a feature can act in more than one way
MAX_EMBEDDING = 8  # columns, which bounds the size of a factor's table
WEIGHT_SCALE = 0.7  # of LeCun's starting weights, so that the network starts nearly linear


@dataclass(frozen=True, eq=False)
class InputTables:
    """Every feature's table, one below another."""

    encodings: Sequence[Encoding]

    @property
    def width(self) -> int:
        """That of each embedding."""
        return min(max(INPUT_WIDTH // len(self.encodings), MIN_EMBEDDING), MAX_EMBEDDING)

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

    def interpolation(self, positions: Floats) -> sparse.csr_array:
        """The matrix that takes the tables to the embedding of each row's each feature."""
        below = positions.astype(np.int32)
        fractions = (positions - below).astype(np.float32).ravel()
        rows = (below + self.starts).ravel()
        values = np.column_stack([1 - fractions, fractions]).ravel()
        columns = np.column_stack([rows, rows + (fractions > 0)]).ravel()
        return sparse.csr_array((values, columns, np.arange(0, len(values) + 1, 2)), (len(rows), len(self.features)))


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

    def outputs(self, inputs: InputTables, positions: Floats) -> Singles:
        batches = np.array_split(positions, 1 + len(positions) // MAX_BATCH_ROWS)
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
    """The `outputs` of some rows, and what backpropagation needs of the way there."""

    def __init__(self, parameters: Parameters, inputs: InputTables, positions: Floats) -> None:
        self.parameters = parameters
        self.inputs = inputs
        self.tables = inputs.basis @ parameters.coefficients
        self.scales = parameters.scales[inputs.features, None]
        self.interpolation = inputs.interpolation(positions)
        self.values = [(self.interpolation @ (self.tables * self.scales)).reshape(len(positions), -1)]
        self.sums = []
        for weights, biases in zip(parameters.weights[:-1], parameters.biases[:-1], strict=True):
            self.sums.append(self.values[-1] @ weights + biases)
            self.values.append(activated(self.sums[-1]))
        self.outputs: Singles = self.values[-1] @ parameters.weights[-1] + parameters.biases[-1]

    def gradients(self, slope: Singles) -> Parameters:
        """Those of a loss that has this `slope` by each output."""
        weights: list[Singles] = []
        biases: list[Singles] = []
        for layer in reversed(range(len(self.values))):
            weights.insert(0, self.values[layer].T @ slope)
            biases.insert(0, slope.sum(axis=0))
            slope = np.dot(slope, self.parameters.weights[layer].T)
            if layer:
                slope *= activation_slope(self.sums[layer - 1])
        by_table = self.interpolation.T @ slope.reshape(-1, self.inputs.width)
        scales = np.add.reduceat(np.einsum("ij,ij->i", by_table, self.tables), self.inputs.starts)
        return Parameters(self.inputs.transposed_basis @ (by_table * self.scales), scales, weights, biases)
