"""A network's layers as products of matrices."""

from collections.abc import Sequence

from fitwell.deploy.onnx.builder import Builder, Tensor
from fitwell.fitted.network import Perceptron


def perceptron_outputs(builder: Builder, perceptron: Perceptron, inputs: Sequence[Tensor]) -> list[Tensor]:
    *hidden, last = perceptron.layers
    values = builder.stacked(inputs)
    for layer in hidden:
        z = values.then("MatMul", layer.weights) + layer.biases
        values = z * (z / (z * z + 1).then("Sqrt") + 1) / 2
    return builder.unstacked(values.then("MatMul", last.weights) + last.biases, len(last.biases))
