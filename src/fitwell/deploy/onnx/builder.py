"""ONNX nodes and constants, written as arithmetic on named tensors."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from fitwell.core.arrays import Floats

ML_DOMAIN = "ai.onnx.ml"  # ONNX's name for its operators of classical machine learning
DOUBLE = onnx.TensorProto.DOUBLE  # short names for ONNX's element types; this is of every number
FLOAT = onnx.TensorProto.FLOAT  # only where an operator takes no doubles
INTEGER = onnx.TensorProto.INT64  # of indices
STRING = onnx.TensorProto.STRING  # of text


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in the graph. Its operators add nodes."""

    builder: "Builder"
    name: str

    def __add__(self, other: "Operand") -> "Tensor":
        return self.builder.node("Add", self, other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return self.builder.node("Sub", self, other)

    def __mul__(self, other: "Operand") -> "Tensor":
        return self.builder.node("Mul", self, other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return self.builder.node("Div", self, other)

    def __neg__(self) -> "Tensor":
        return self.then("Neg")

    def __lt__(self, other: "Operand") -> "Tensor":
        return self.then("Less", other)

    def __le__(self, other: "Operand") -> "Tensor":
        return self.then("LessOrEqual", other)

    def __or__(self, other: "Tensor") -> "Tensor":
        return self.then("Or", other)

    def then(self, operator: str, *others: "Operand", **attributes: Any) -> "Tensor":
        """An operator whose first input is this tensor."""
        return self.builder.node(operator, self, *others, **attributes)

    def cast(self, to: int) -> "Tensor":
        return self.then("Cast", to=to)

    def choose(self, if_true: "Operand", if_false: "Operand") -> "Tensor":
        return self.then("Where", if_true, if_false)

    def take(self, table: NDArray[Any]) -> "Tensor":
        """The rows of a table at these places."""
        return self.builder.node("Gather", table, self)


Operand = Tensor | float | str | NDArray[Any]


class Builder:
    """Collects nodes in the order of computing. `first_input` has a value for each row, and `taken` are the names of
    the inputs and outputs.

    Any Python number is a double. Whole numbers, such as places and axes, are given as NumPy arrays.
    """

    def __init__(self, first_input: str, taken: Sequence[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._first_input = Tensor(self, first_input)
        self._names = (name for number in count(1) if (name := f"_fw_{number}") not in taken)
        self._written: dict[tuple[Any, ...], Tensor] = {}

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(node.ByteSize() for node in self.nodes) + sum(constant.ByteSize() for constant in self.constants)

    def node(self, operator: str, *inputs: Operand, width: int = 1, **attributes: Any) -> Tensor:
        """The first of an operator's `width` outputs. One that has no attributes is written only once."""
        names = [self.tensor(one).name for one in inputs]
        key = (operator, *names)
        if not attributes and key in self._written:
            return self._written[key]
        outputs = [next(self._names) for _ in range(width)]
        for name, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[name] = onnx.numpy_helper.from_array(value)
        self.nodes.append(onnx.helper.make_node(operator, names, outputs, **attributes))
        result = Tensor(self, outputs[0])
        if not attributes:
            self._written[key] = result
        return result

    def tensor(self, operand: Operand) -> Tensor:
        if isinstance(operand, Tensor):
            return operand
        array = np.array(float(operand)) if isinstance(operand, int | float) else np.asarray(operand)
        constant = onnx.numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array)
        key = (constant.SerializeToString(),)
        if key not in self._written:
            constant.name = next(self._names)
            self.constants.append(constant)
            self._written[key] = Tensor(self, constant.name)
        return self._written[key]

    def by_row(self, operand: Operand) -> Tensor:
        """With a value for each row, even if it is a constant."""
        return self.node("Expand", operand, self._first_input.then("Shape"))

    def stacked(self, columns: Sequence[Tensor]) -> Tensor:
        """A matrix of these columns."""
        upright = [self.by_row(column).then("Unsqueeze", np.array([1])) for column in columns]
        return self.node("Concat", *upright, axis=1)

    def unstacked(self, matrix: Tensor, width: int) -> list[Tensor]:
        return [matrix.then("Gather", np.array(column), axis=1) for column in range(width)]

    def reached(self, x: Tensor, breaks: Sequence[float] | Floats) -> Tensor:
        """How many of the rising breaks each value is at or above, by binary search. A NaN has reached none."""
        levels = len(breaks).bit_length()
        padded = np.full(2**levels, np.nan)
        padded[1 : len(breaks) + 1] = breaks
        place = self.by_row(np.array(0))
        for level in reversed(range(levels)):
            further = place + np.array(2**level)
            place = (further.take(padded) <= x).choose(further, place)
        return place

    def name_output(self, value: Tensor, name: str) -> None:
        self.nodes.append(onnx.helper.make_node("Identity", [self.by_row(value).name], [name]))
