"""A network's layers as SQL, with a sum for each unit."""

from collections.abc import Sequence

from fitwell.deploy.sql.expressions import Expressions
from fitwell.fitted.network import Layer, Perceptron


def perceptron_outputs(sql: Expressions, perceptron: Perceptron, inputs: Sequence[str]) -> list[str]:
    """Embeddings are bounded, so nothing can overflow, and values are flushed so that nothing underflows."""
    *hidden, last = perceptron.layers
    values = list(map(sql.flushed, inputs))
    for layer in hidden:
        sums = map(sql.flushed, _sums(sql, layer, values))
        values = [sql.name(f"{z} * (1 + {z} / SQRT(1 + {z} * {z})) / 2") for z in sums]
    return _sums(sql, last, values)


def _sums(sql: Expressions, layer: Layer, values: Sequence[str]) -> list[str]:
    sums = []
    for weights, bias in zip(layer.weights.T.tolist(), layer.biases.tolist(), strict=True):
        products = [f"{sql.value(weight)} * {x}" for weight, x in zip(weights, values, strict=True)]
        sums.append(sql.program.sum([sql.value(bias), *products]))
    return sums
