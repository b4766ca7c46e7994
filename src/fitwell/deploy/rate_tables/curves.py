"""A curve as bands, for an engine that cannot interpolate."""

from dataclasses import dataclass, replace
from math import ceil, floor

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.design.nodes import Call, Constant, Cut, Lookup, Node, call
from fitwell.design.rounding import roundest
from fitwell.fitted.dimensions import Dimension

MIN_WIDTH = 0.7  # of the widest band that the tolerance allows, which leaves room to end it on a round number


@dataclass(frozen=True, eq=False)
class Banded:
    """The `dimension` is the curve, but reads one value for all of each band. No effect moves by more than `error`."""

    dimension: Dimension
    error: float


def whole_numbers(curve: Dimension) -> int | None:
    """How many there are along a curve of whole numbers."""
    return ceil(curve.points[-1]) - floor(curve.points[0]) + 1 if curve.whole else None


def banded(curve: Dimension, effects: Floats, tolerance: float) -> Banded:
    """`effects` has a row for each point. A curve of whole numbers may have a `tolerance` of 0, and is then exact.

    The curve's variation is the sum of the sizes of its rises and falls. Each band holds at most twice the tolerance of
    that, and takes the value halfway through it. A jump ends a band.
    """
    points = np.array(curve.points)
    steps = np.abs(np.diff(effects[: len(points)], axis=0)).reshape(len(points) - 1, -1).max(axis=1)
    is_jump = np.diff(points) == 0
    variation = np.r_[0, np.cumsum(np.where(is_jump, 0, steps))]
    jumps = points[1:][is_jump]
    if tolerance:
        cuts = np.array(_cuts(curve, variation, tolerance))
    else:
        numbers = np.arange(floor(points[0]), ceil(points[-1]) + 1.0)
        cuts = numbers[1:][np.diff(np.interp(numbers, points, variation)) > 0]
    cuts = np.union1d(cuts, np.ceil(jumps) if curve.whole else jumps)

    last = np.r_[cuts - 1 if curve.whole else np.nextafter(cuts, -np.inf), max(points[-1], *cuts[-1:], points[0])]
    first = np.r_[min(points[0], last[0]), cuts]
    low, high = (np.interp(ends, points, variation) for ends in (first, last))
    middles = np.clip(np.interp((low + high) / 2, variation, points), first, last)
    return Banded(replace(curve, value=_stepped(curve.value, cuts, middles)), float((high - low).max() / 2))


def _cuts(curve: Dimension, variation: Floats, tolerance: float) -> list[float]:
    points = np.array(curve.points)
    cuts = [float(floor(points[0]) if curve.whole else points[0])]
    while (reach := np.interp(cuts[-1], points, variation) + 2 * tolerance) < variation[-1]:
        far = float(np.interp(reach, variation, points))
        near = float(np.interp(reach - 2 * tolerance * (1 - MIN_WIDTH), variation, points))
        if curve.whole:  # whose band ends one before the cut
            near = floor(near)
            far = floor(far) + 1
        cut = roundest(near, far, curve.dates) if near < far else far
        cuts.append(max(cut, float(np.nextafter(cuts[-1], np.inf))))
    return cuts[1:]


def _stepped(value: Node, cuts: Floats, middles: Floats) -> Node:
    """A missing value keeps its own fill, which need not be the middle of any band."""
    match value:
        case Call("fill", (known, Constant() as fill)):
            return call("fill", _stepped(known, cuts, middles), fill)
    bands = tuple(map(float, range(len(middles))))
    return Lookup(Cut(value, tuple(cuts.tolist())), bands, tuple(middles.tolist()))
