"""Choosing one option for each row, for the greatest gain within a budget."""

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import csr_array

from fitwell.core.arrays import Floats, Ints

_CORE = 60  # rows that go to the integer program; a judgement that keeps it quick
_NODES = 2000  # of branch and bound; unlike a limit on time, it gives the same answer on every run
_HALVINGS = 64  # of the bisection on λ: more than a float's 53 bits


def choose(gain: Floats, cost: Floats, budget: float | None) -> tuple[Ints, float]:
    """Each row's option, and the most by which any other choice within the budget could gain more.

    `gain` and `cost` are by row and option. Option 0 has no gain and no cost, and one that a row cannot have gains -∞.

    With a Lagrange multiplier λ on the budget, each row takes its best gain - λ cost, and Σ of those + λ budget bounds
    every choice. At the least λ that keeps to the budget, only the rows that are near a tie are in doubt. The 60
    nearest are then solved as an integer programme, so the choice is exact for so few rows, and otherwise within one
    row's gain.
    """
    rows = np.arange(len(gain))

    def at(multiplier: float) -> Ints:
        worth = gain - multiplier * cost
        return np.asarray(np.where(worth == worth.max(axis=1, keepdims=True), cost, np.inf).argmin(axis=1))

    if budget is None or cost[rows, at(0)].sum() <= budget:
        return at(0), 0.0
    budget *= 1 + 1e-12  # three costs of 0.1 fit a budget of 0.3
    low = 0.0
    high = 2 * float(np.max(gain[cost > 0] / cost[cost > 0]))
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if cost[rows, at(middle)].sum() <= budget else (middle, high)
    choice = at(high)
    dearer = at(low)
    worth = gain - high * cost
    bound = float(worth.max(axis=1).sum() + high * budget)

    # Rows that are alike tie at λ. They take the dearer option in turn, while the budget lasts.
    extra = np.cumsum(cost[rows, dearer] - cost[rows, choice])
    cut = int(np.searchsorted(extra, budget - cost[rows, choice].sum(), side="right"))
    choice[:cut] = dearer[:cut]
    best_two = np.sort(worth, axis=1)[:, -2:]
    core = np.lexsort((np.abs(rows - cut), best_two[:, 1] - best_two[:, 0]))[:_CORE]
    left = budget - cost[rows, choice].sum() + cost[core, choice[core]].sum()
    choice[core], proven = _exactly(gain[core], cost[core], left, choice[core])
    return choice, 0.0 if proven and len(core) == len(rows) else max(0.0, bound - float(gain[rows, choice].sum()))


def _exactly(gain: Floats, cost: Floats, budget: float, start: Ints) -> tuple[Ints, bool]:
    """The best choice that so many nodes of branch and bound find, and whether it is proven best."""
    rows, options = np.nonzero((gain > 0) & (cost <= budget))
    if not len(rows):
        return start, True
    one_each = csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), (len(gain), len(rows)))
    gains = gain[rows, options]
    costs = cost[rows, options]
    unit = budget / 1e3 or 1
    result = milp(
        -gains / gains.max() * 1e3,
        integrality=np.ones(len(rows)),
        bounds=Bounds(0, 1),
        constraints=[LinearConstraint(one_each, ub=1), LinearConstraint(costs[None] / unit, ub=budget / unit)],
        options={"mip_rel_gap": 0, "node_limit": _NODES},
    )
    if result.x is None:
        return start, False
    taken = result.x > 0.5
    choice = np.zeros_like(start)
    choice[rows[taken]] = options[taken]
    if costs[taken].sum() > budget:  # the solver's tolerance let it overspend
        return start, False
    return choice if gains[taken].sum() > gain[np.arange(len(gain)), start].sum() else start, bool(result.success)
