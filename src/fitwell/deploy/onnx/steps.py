"""The steps of a graph as ONNX nodes."""

from collections.abc import Mapping, Sequence
from math import nan

import numpy as np

from fitwell.core.errors import FitwellError
from fitwell.deploy.onnx.builder import DOUBLE, Builder, Tensor
from fitwell.deploy.onnx.columns import TextColumn, number, place_among
from fitwell.deploy.onnx.functions import FUNCTIONS, polynomial
from fitwell.deploy.onnx.perceptron import perceptron_outputs
from fitwell.deploy.onnx.trees import tree_totals
from fitwell.design.graph import Operator, Step, Sum
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Call, Column, Constant, Curve, Cut, Lookup, Node
from fitwell.fitted.model import Model
from fitwell.fitted.network import Perceptron
from fitwell.fitted.trees import TreeSum


class OnnxTranslation:
    """Adds steps to a builder, and knows the tensor of each value. `inputs` names the input of each column."""

    def __init__(self, builder: Builder, model: Model, inputs: Mapping[str, str]) -> None:
        self.builder = builder
        self._numbers: dict[Node, Tensor] = {}
        self._texts: dict[Node, TextColumn] = {}
        for column in model.columns:
            x = Tensor(builder, inputs[column])
            repair = model.inputs.repairs.get(column, Repair())
            if model.inputs.kinds[column] == "text":
                self._texts[Column(column)] = TextColumn.of(x, model.levels[column], repair)
            else:
                self._numbers[Column(column)] = number(x, repair)

    def write(self, steps: Sequence[Step]) -> None:
        for step in steps:
            self._numbers.update(zip(step.results, self._written(step.operation), strict=True))

    def of(self, value: Node) -> Tensor:
        """The tensor of a constant, a column of numbers or the result of a step that has been written."""
        return self.builder.tensor(value.value) if isinstance(value, Constant) else self._numbers[value]

    def _written(self, operation: Node | Operator) -> list[Tensor]:
        builder = self.builder
        match operation:
            case Call(function, arguments) if function in FUNCTIONS:
                return [FUNCTIONS[function](*map(self.of, arguments))]
            case Lookup(argument) if argument in self._texts:
                return [self._texts[argument].looked_up(operation)]
            case Lookup(argument, keys, values, other, missing):
                place = place_among(self.of(argument), list(map(float, keys)))
                return [place.take(np.array([*values, other, missing], float))]
            case Cut(argument, breaks):
                x = self.of(argument)
                return [x.then("IsNaN").choose(nan, builder.reached(x, breaks).cast(DOUBLE))]
            case Curve(argument, breaks, origins, coefficients):
                x = self.of(argument)
                band = builder.reached(x, breaks)
                by_power = [band.take(power) for power in np.array(coefficients, float).T]
                return [polynomial(x - band.take(np.array(origins, float)), by_power)]
            case Sum(arguments, weights, constant):
                total = builder.tensor(constant)
                for argument, weight in zip(arguments, weights, strict=True):
                    total = total + (self.of(argument) if weight == 1 else self.of(argument) * weight)
                return [total]
            case Perceptron(arguments):
                return perceptron_outputs(builder, operation, [self.of(argument) for argument in arguments])
            case TreeSum():
                return tree_totals(builder, operation, [self.of(argument) for argument in operation.arguments])
        name = operation.function if isinstance(operation, Call) else type(operation).__name__
        raise FitwellError(
            f"This model needs `{name}`, which cannot be written in ONNX. Score it with Fitwell instead."
        )
