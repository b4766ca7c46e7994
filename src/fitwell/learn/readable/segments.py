"""The few lines that come closest to an effect in fine cells, at a penalty for each line.

Each minimises Σ weight × (effect - approximation)² plus the penalties. Effects and weights have a row for each cell,
and any number of columns, which share the lines.
"""

import numpy as np

from fitwell.core.arrays import Floats, Ints

_MAX_CLUSTERS = 96  # that Ward's method starts from; ten times as many as it ends with


def best_bands(effects: Floats, weights: Floats, starts: Ints, penalties: Floats) -> Ints:
    """Which of the cells `starts` begin a new band: Fisher's (1958) optimal grouping."""
    edges = np.r_[0, starts, len(effects)]
    weight, total, squares = (_between(weights * effects**power, edges) for power in range(3))
    errors = (squares - total**2 / np.where(weight > 0, weight, 1)).sum(axis=2)
    return np.asarray(_cheapest_path(errors + np.r_[0, penalties, 0])[1:-1] - 1)


def chord_errors(effects: Floats, weights: Floats, x: Floats, points: Floats, heights: Floats) -> Floats:
    """The error of the straight line from each point to each other, in the cells at `x` between them.

    The first row and the last column are those of staying level before a first point and after a last one.
    """
    centre = np.median(x)
    x = (x - centre)[:, None]
    places = np.r_[0, points - centre, 0]
    edges = np.r_[0, np.searchsorted(x[:, 0], places[1:-1]), len(x)]
    weight, first, second = (_between(weights * x**power, edges) for power in range(3))
    total, moment, squares = (_between(weights * effects * other, edges) for other in (1, x, effects))
    levels = np.vstack([heights[:1], heights, heights[-1:]])
    with np.errstate(all="ignore"):
        slope = np.nan_to_num(
            (levels[None] - levels[:, None]) / (places[None] - places[:, None])[:, :, None], posinf=0, neginf=0
        )
    slope[0] = slope[:, -1] = 0
    intercept = levels[:, None] - slope * places[:, None, None]
    intercept[0] = levels
    errors = (
        squares
        + intercept * (intercept * weight + 2 * slope * first - 2 * total)
        + slope * (slope * second - 2 * moment)
    )
    found: Floats = np.maximum(errors.sum(axis=2), 0)
    found[0, -1] = np.inf  # a curve needs a point
    return found


def best_points(errors: Floats, penalties: Floats) -> Ints:
    """Which points a curve goes through, given their `chord_errors` (Bellman, 1961)."""
    return np.asarray(_cheapest_path(errors + np.r_[0, penalties, 0])[1:-1] - 1)


def best_groups(effects: Floats, weights: Floats, penalty: float, most: int) -> Ints:
    """Each cell's group, by Ward's (1963) method. Groups are numbered in the order of their effects."""
    order = _order(effects, weights)
    group = np.empty(len(effects), int)
    group[order] = _first_clusters(effects[order], weights[order])
    weight = np.column_stack([np.bincount(group, column) for column in weights.T]) + np.finfo(float).tiny ** 0.5
    mean = np.column_stack([np.bincount(group, column) for column in (weights * effects).T]) / weight

    def losses(one: int) -> Floats:
        found: Floats = (weight[one] * weight / (weight[one] + weight) * (mean[one] - mean) ** 2).sum(axis=1)
        return np.where(alive & (np.arange(len(alive)) != one), found, np.inf)

    alive = np.ones(len(weight), bool)
    merged_into = np.arange(len(weight))
    table = np.array([losses(one) for one in range(len(weight))])
    for count in range(len(weight), 1, -1):
        one, other = divmod(int(table.argmin()), len(table))
        if table[one, other] > penalty and count <= most:
            break
        mean[one] += (mean[other] - mean[one]) * weight[other] / (weight[one] + weight[other])
        weight[one] += weight[other]
        alive[other] = False
        merged_into[merged_into == other] = one
        table[other] = table[:, other] = np.inf
        table[one] = table[:, one] = losses(one)
    return np.unique(merged_into[group], return_inverse=True)[1]


def _order(effects: Floats, weights: Floats) -> Ints:
    """The cells by their effect or, of several columns, by its first principal component."""
    scaled = (effects - np.average(effects, axis=0, weights=weights)) * np.sqrt(weights.mean(axis=0))
    axis = np.linalg.eigh(scaled.T @ (scaled * weights.mean(axis=1, keepdims=True)))[1][:, -1]
    return np.argsort(scaled @ axis * np.sign(axis[np.abs(axis).argmax()]), kind="stable")


def _first_clusters(effects: Floats, weights: Floats) -> Ints:
    """Runs of ordered cells, none of which holds much of the weight or spans much of the range."""
    if len(effects) <= _MAX_CLUSTERS:
        return np.arange(len(effects))
    mass = weights.sum(axis=1).cumsum()
    span = np.abs(effects - effects[0]).sum(axis=1)
    span = np.maximum.accumulate(span) / (span.max() or 1)
    return np.unique(((mass / mass[-1] + span) / 2 * (_MAX_CLUSTERS - 1)).astype(int), return_inverse=True)[1]


def _between(values: Floats, edges: Ints) -> Floats:
    """The sums of the cells from each edge up to each other."""
    running = np.vstack([np.zeros(values.shape[1]), values.cumsum(axis=0)])[edges]
    return np.asarray(running[None] - running[:, None])


def _cheapest_path(costs: Floats) -> Ints:
    """The rising places, from the first to the last, whose steps cost least in all."""
    least = np.zeros(len(costs))
    before = np.zeros(len(costs), int)
    for place in range(1, len(costs)):
        totals = least[:place] + costs[:place, place]
        before[place] = totals.argmin()
        least[place] = totals[before[place]]
    path = [len(costs) - 1]
    while path[-1]:
        path.append(int(before[path[-1]]))
    return np.array(path[::-1])
