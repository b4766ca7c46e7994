"""From a model of log(y) or sqrt(y) back to the mean of y, by Duan's (1983) smearing estimate.

The inverse of a prediction understates that mean. Duan averages the inverse of the prediction plus each training
residual instead, which for these transforms takes one stored number, whatever the errors' distribution.
"""

from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.design.nodes import Call, Constant, Node, call


@dataclass(frozen=True)
class LogTransform:
    """The response is log(`argument` + `shift`) / `scale`, as it is for `log`, `log10`, `log2` and `log1p`."""

    argument: Node
    scale: float = 1.0
    shift: float = 0.0

    def smeared(self, residuals: Floats) -> Floats:
        """The values whose mean is the smearing estimate."""
        return np.exp(self.scale * residuals)

    def normal_smearing(self, variance: Floats) -> Floats:
        """The mean of `smeared` normal residuals."""
        return np.exp(self.scale**2 * variance / 2)

    def mean(self, prediction: Floats, smearing: float | Floats) -> Floats:
        return np.asarray(np.exp(self.scale * prediction) * smearing - self.shift)

    def mean_expression(self, prediction: Node, smearing: float) -> Node:
        return call("-", call("*", call("exp", call("*", self.scale, prediction)), smearing), self.shift)


@dataclass(frozen=True)
class SquareRootTransform:
    argument: Node

    def smeared(self, residuals: Floats) -> Floats:
        return residuals**2

    def normal_smearing(self, variance: Floats) -> Floats:
        return variance

    def mean(self, prediction: Floats, smearing: float | Floats) -> Floats:
        return prediction**2 + smearing

    def mean_expression(self, prediction: Node, smearing: float) -> Node:
        return call("+", call("*", prediction, prediction), smearing)


def logarithm(response: Node) -> LogTransform | None:
    match response:
        case Call("/", (Call("log", _) as natural, Constant(scale))) if inner := logarithm(natural):
            return LogTransform(inner.argument, scale, inner.shift)
        case Call("log", (Call("+", (argument, Constant(shift))),)):
            return LogTransform(argument, shift=shift)
        case Call("log", (argument,)):
            return LogTransform(argument)
    return None


def transform_of(response: Node) -> LogTransform | SquareRootTransform | None:
    match response:
        case Call("sqrt", (argument,)):
            return SquareRootTransform(argument)
    return logarithm(response)
