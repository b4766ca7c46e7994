"""The best action for each row, given what actions cost and what an outcome is worth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError, require_choice
from fitwell.core.finding import Finding
from fitwell.deploy.whatif.impact import left_unscored
from fitwell.deploy.whatif.knapsack import choose
from fitwell.deploy.whatif.population import Population
from fitwell.deploy.whatif.scenarios import Scenario
from fitwell.table.offending_rows import OffendingRows

NOTHING = "none"  # the name of leaving a row as it is


@dataclass(frozen=True, eq=False)
class Allocation:
    """`rows` has each row's `action`, with its `cost`, its `change` in the expected outcome and its `gain`, which is
    value × change - cost. `table` sums them by action. No choice within the budget gains more than `shortfall` more.
    """

    actions: tuple[Scenario, ...]
    rows: pl.DataFrame
    table: pl.DataFrame
    budget: float | None
    shortfall: float
    findings: tuple[Finding, ...]


def allocate(
    rows: Population, actions: Sequence[Scenario], value: float | str, budget: float | None, outcome: str | None
) -> Allocation:
    """`value` is the worth of one unit of the outcome, negative if it is a loss. Of several classes, `outcome` is the
    one that has that value.
    """
    task = rows.model.task
    names = [NOTHING, *(action.name for action in actions)]
    if NOTHING in names[1:]:
        raise FitwellError(f"`{NOTHING}` stands for taking no action. Give yours another name.")
    if budget is not None and budget < 0:
        raise FitwellError(f"The budget must be 0 or more, not {budget:g}. Leave it out for no limit.")
    if (task.outputs > 1) != (outcome is not None):
        raise FitwellError("--outcome names the class that has the value, for a target of more than two classes only.")
    if outcome is not None:
        require_choice("class", outcome, task.classes)
    k = 0 if outcome is None else task.classes.index(outcome)

    before = rows.weight * rows.means()[:, k]
    findings = left_unscored(~np.isnan(before), "as they are")
    changes = [np.zeros(len(before))]
    costs = [np.zeros(len(before))]
    for action in actions:
        changed, eligible, warnings = rows.under(action)
        after = changed.weight * changed.means()[:, k]
        findings += [*warnings, *left_unscored(~np.isnan(after) | np.isnan(before), f"under `{action.name}`", warnings)]
        changes.append(np.where(eligible, after - before, np.nan))
        costs.append(rows.amounts(action.cost, "cost"))
        if wrong := OffendingRows.of(rows.frame, costs[-1] < 0):
            raise FitwellError(f"The cost of `{action.name}` is negative in {wrong}. A cost is 0 or more.")
    change = np.column_stack(changes)
    cost = np.column_stack(costs)
    gain = np.where(np.isnan(change), -np.inf, rows.amounts(value, "value")[:, None] * change - cost)
    choice, shortfall = choose(gain, cost, budget)

    at = np.arange(len(choice)), choice
    figures = {"cost": cost[at], "change": change[at], "gain": gain[at]}
    sums = {name: np.bincount(choice, values, len(names)) for name, values in figures.items()}
    return Allocation(
        tuple(actions),
        pl.DataFrame({"action": pl.Series(names).gather(choice)} | figures),
        pl.DataFrame({"action": names, "rows": np.bincount(choice, minlength=len(names))} | sums),
        budget,
        shortfall,
        tuple(findings),
    )
