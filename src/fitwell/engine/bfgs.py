"""The BFGS update of an estimate of the information, from a step and the fall in the gradient that it brought.

For a step s and a fall y, the information B becomes B + yy' / y's - Bss'B / s'Bs. Nocedal and Wright's "Numerical
Optimization" derives this, and the two-loop recursion that applies its inverse without forming it.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.engine.kernels import kernel

_MAX_SURPRISE = 5.0  # a curvature that is out by a larger factor shows that the step left the quadratic's reach


@dataclass
class InverseInformation:
    """`initial` multiplies by the inverse before any update, and is by default the identity.

    Steps and gradients may have a column for each of several searches, which then run side by side.
    """

    initial: Callable[[Floats], Floats] = np.copy
    _updates: list[tuple[Floats, Floats, Floats]] = field(default_factory=list)

    def update(self, step: Floats, fall: Floats) -> None:
        """A step that shows no positive curvature changes nothing."""
        curvature = (step * fall).sum(axis=0)
        self._updates.append((step, fall, 1 / np.where(curvature > 0, curvature, np.inf)))

    def solve(self, gradient: Floats) -> Floats:
        shares = []
        for step, fall, reciprocal in reversed(self._updates):
            shares.append(reciprocal * (step * gradient).sum(axis=0))
            gradient = gradient - shares[-1] * fall
        result = self.initial(gradient)
        for step, fall, reciprocal in self._updates:
            result += step * (shares.pop() - reciprocal * (fall * result).sum(axis=0))
        return result


@kernel
def update_information(information: Floats, step: Floats, fall: Floats) -> None:
    """In place, for coordinate descent, which needs the information itself. A drastic update is passed over."""
    image = np.zeros(len(step))
    for j in range(len(step)):
        if step[j] != 0:
            for k in range(len(step)):
                image[k] += step[j] * information[j, k]
    expected = (image * step).sum()
    seen = (fall * step).sum()
    if expected > 0 and expected / _MAX_SURPRISE < seen < expected * _MAX_SURPRISE:
        for j in range(len(step)):
            new = fall[j] / seen
            old = image[j] / expected
            for k in range(len(step)):
                information[j, k] += new * fall[k] - old * image[k]
