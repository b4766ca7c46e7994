"""Under the log link, the step that would fit each level of a factor exactly, if no other term moved."""

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.block import Layout

_REACH = 0.8  # of the way to where a logarithm below is infinite, as it is for a level whose outcomes are all 0


def exact_by_level(layout: Layout, power: float, gram: Floats, step: Floats) -> Floats:
    """A Newton step, corrected for the curve of the exponential. The model has an intercept, and variance μ^p.

    For a level whose outcomes are r times its means, Newton's step is s = (r - 1) / (2 - p + (p - 1) r), and the exact
    one is log r. Each s is measured from the factor's mean step, weighted by information, so that the reference level
    is treated like any other. The correction is of the order of s², and so fades near the minimum.
    """
    corrected = step.copy()
    information = np.diag(gram)
    for span in layout.codes:
        own = slice(span.start, span.stop)
        shares = np.append(information[0] - information[own].sum(), information[own]) / information[0]
        steps = np.append(0, step[own])
        steps -= shares @ steps
        steps /= np.maximum(1, np.maximum((power - 2) * steps, (power - 1) * steps) / _REACH)
        correction = np.log1p((2 - power) * steps) - np.log1p((1 - power) * steps) - steps
        corrected[0] += correction[0]
        corrected[own] += correction[1:] - correction[0]
    return corrected
