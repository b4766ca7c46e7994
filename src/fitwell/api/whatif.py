"""Asking a model what if."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from fitwell.api.given import as_estimator, is_column, loaded, table_for
from fitwell.api.monitor import profiled
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.families import Family
from fitwell.core.finding import Finding
from fitwell.core.outputs import write_text
from fitwell.deploy.whatif.actions import allocate
from fitwell.deploy.whatif.answers import ASSOCIATION, Answers
from fitwell.deploy.whatif.impact import impact
from fitwell.deploy.whatif.movement import movement, movement_to_column
from fitwell.deploy.whatif.population import Population
from fitwell.deploy.whatif.scenarios import number, number_or_column, read_plan, scenarios_of
from fitwell.deploy.whatif.uncertainty import OutcomeDraws, measured_dispersion
from fitwell.fitted.model import Model
from fitwell.fitted.own_distribution import own_distribution
from fitwell.report.whatif_text import whatif_text
from fitwell.table.reading.read import ReadOptions
from fitwell.table.reading.scan import open_table
from fitwell.table.schema import find_columns

T = TypeVar("T")

_MAX_DRAWS = 100_000  # a guard on time and memory; more would hardly move an interval's ends


@dataclass(frozen=True, eq=False, repr=False)
class WhatIf(Answers, Result):
    """The result of `whatif`: its `findings`, and tables."""

    def totals(self) -> pl.DataFrame:
        """Each scenario's expected total before and after, with intervals."""
        return _asked(self.impact, "scenarios").table.filter(pl.col("by").is_null()).drop("by", "segment")

    def segments(self) -> pl.DataFrame:
        """The same, for each segment of the columns in `by`."""
        return _asked(self.impact, "scenarios").table.filter(pl.col("by").is_not_null())

    def actions(self) -> pl.DataFrame:
        """How many rows get each action, at what cost and for what gain."""
        return _asked(self.allocation, "actions").table

    def moves(self) -> pl.DataFrame:
        """The rows, by how far the other model moves them."""
        return _asked(self.movement, "against").bands

    def movers(self) -> pl.DataFrame:
        """Both models' totals, and the mean move, by segment."""
        return _asked(self.movement, "against").segments

    def rows(self) -> pl.DataFrame:
        """One row for each of the table's: its number, its best action, and its prediction by both models."""
        parts = [part.rows for part in (self.allocation, self.movement) if part]
        first = pl.int_range(1, self.count + 1, eager=True).alias("row")
        return pl.DataFrame(
            [first, *(column for part in _asked(parts or None, "actions or against") for column in part)]
        )

    def report(self, path: str | Path) -> None:
        """Write the result as one HTML page."""
        from fitwell.report.whatif import whatif_report

        write_text(path, whatif_report(self))

    def _view(self) -> View:
        return [whatif_text(self)]


def whatif(
    model: Any,
    data: Any,
    scenarios: Any = None,
    *,
    by: str | Sequence[str] | None = None,
    actions: Any = None,
    value: float | str | None = None,
    budget: float | None = None,
    outcome: str | None = None,
    against: Any = None,
    config: str | Path | None = None,
    reference: Any = None,
    dispersion: float | None = None,
    draws: int = 1000,
    level: float = 0.95,
    seed: int = 0,
    reading: ReadOptions | None = None,
) -> WhatIf:
    """What a model predicts for changed rows, which action suits each row, or how another model differs.

    Parameters
    ----------
    model
        A study or its folder, a model or its file, or a fitted estimator.
    data
        The rows.
    scenarios
        "name: changes", a list of those, or changes by name, as text or as dictionaries. See the notes.
    by
        Columns by whose segments to show the results too: the 20 commonest levels, up to 12 values, or else fifths.
        Segments are those of the rows before the change.
    actions
        Like scenarios, each with a `cost`, which is a number or a column. Each row gets the best one, or none.
    value
        What one unit of the outcome is worth, negative for a loss: a number, or a column.
    budget
        The most that all the actions may cost.
    outcome
        Of more than two classes, the one that has the value.
    against
        Another model, or a column of its predictions, to compare with this one. A move is in percent for counts and
        amounts, in points of probability for classes, and otherwise a difference.
    config
        A TOML file of the above, but for `against`. Arguments override its settings and add to its scenarios.
        Each scenario or action is a table, such as `[scenarios.young]`, that holds its dictionary.
    reference
        The training rows of a model that no study made, for their ranges and for refits.
    dispersion
        The dispersion φ, in place of the measured one.
    draws
        The number of Monte Carlo draws.
    level
        The intervals' coverage.
    seed
        Seeds the draws.
    reading
        How to read a file of rows.

    Returns
    -------
    WhatIf
        With `totals()`, `segments()`, `actions()`, `moves()`, `movers()`, `rows()` and `report(path)`.

    Notes
    -----
    As text, clauses stand between semicolons. They are made in order, to the rows that met every condition beforehand.
    Put an awkward name in backticks, and an awkward value in quotes. The exposure can be changed too.

    - `region = north`, or `{"region": "north"}`, sets a value, and `missing`, or None, removes it.
    - `age += 5`, or `{"age": {"shift": 5}}`, shifts a number, or a date by days. There is also `-=`.
    - `price *= 1.1`, or `{"price": {"scale": 1.1}}`, scales a number. There is also `/=`.
    - `where age < 25`, or `{"where": "age < 25"}`, limits the rows. There are also `=`, `!=`, `<=`, `>` and `>=`.

    A total is the sum of the rows' predictions times their weights, which for classes is an expected count.

    Examples
    --------
    >>> fw.whatif("motor", held_out, {"older": "age += 5", "moved": {"region": "north"}}, by="fuel").totals()
    """
    require_whole("draws", draws, 100)
    require_whole("seed", seed, 0)
    if draws > _MAX_DRAWS or not 0 < level < 1:
        raise FitwellError(f"Ask for at most {_MAX_DRAWS:,} draws, and for a `level` between 0 and 1.")
    given: dict[str, Any] = {"by": by, "value": value, "budget": budget, "outcome": outcome}
    plan = (read_plan(config) if config else {}) | {name: item for name, item in given.items() if item is not None}
    changes = scenarios_of([*_listed(plan.get("scenarios")), *_listed(scenarios)])
    options = scenarios_of([*_listed(plan.get("actions")), *_listed(actions)], costly=True)
    if not (changes or options or against is not None):
        raise FitwellError('Say what to try: --scenario "older: age += 5", --action with --value, or --against MODEL.')
    if options and "value" not in plan:
        raise FitwellError("Actions need the value of one outcome, such as --value 200, or -3000 for a loss.")
    if not options and plan.keys() & {"value", "budget", "outcome"}:
        raise FitwellError('A value, budget or outcome needs actions, such as --action "call: called = 1; cost = 5".')

    frozen = loaded(model) if reference is None else profiled(model, reference)
    table = table_for(frozen, data, reading)
    rows = Population.of(frozen, table.frame)
    columns = find_columns(map(str, _listed(plan.get("by"))), table.frame.columns, "given to segment by")
    effect = allocation = moved = None
    notes = [*table.findings, *frozen.sealed_rows(open_table(table))]
    if changes:
        family = frozen.task.family
        known = _dispersion(model, frozen, dispersion)
        usual = None if family.estimates_dispersion else OutcomeDraws(1.0)
        scatter = usual if known is None else OutcomeDraws(known)
        if dispersion is None and (own := own_distribution(frozen)):
            performance = frozen.profile and frozen.profile.performance
            known = performance.inflation if performance else 1.0
            scatter = OutcomeDraws(known, own)
        effect = impact(rows, changes, rows.segments(columns), scatter, draws=draws, level=level, seed=seed)
        notes += _left_out(family, bool(effect.source), known is not None)
    if options:
        limit = number(plan["budget"], "The budget") if "budget" in plan else None
        allocation = allocate(rows, options, number_or_column(plan["value"], "The value"), limit, plan.get("outcome"))
    if is_column(against):
        moved = movement_to_column(rows, against, columns)
    elif against is not None:
        other = loaded(against)
        moved = movement(rows, Population.of(other, table_for(other, data, reading).frame), columns)
    if (changes or options) and frozen.profile is None:
        message = "The model keeps no profile of its training rows, so values outside their range are not flagged."
        notes.append(Finding("range-unknown", "info", message, "Give those rows as the reference."))
    findings = [finding for part in (effect, allocation, moved) if part for finding in part.findings]
    findings += [*notes, *([ASSOCIATION] if changes or options else [])]
    return WhatIf(frozen.task, len(table.frame), effect, allocation, moved, tuple(findings))


def _dispersion(given: Any, model: Model, chosen: float | None) -> float | None:
    """φ is the user's, or else the one that the model keeps, or else the fit's own. Classes take none from the user."""
    if chosen is not None and number(chosen, "The dispersion") < 0:
        raise FitwellError(f"The dispersion must be 0 or more, not {chosen}.")
    known = [None if model.task.classes else chosen, measured_dispersion(model)]
    if model.task.family.estimates_dispersion:
        estimator = as_estimator(given)
        fit = None if estimator is None else estimator._likelihood_fit()
        known.append(None if fit is None else fit.dispersion)
    elif model.task.classes or model.task.family.estimates_parameter:
        known.append(1.0)  # a class has no other, and a negative binomial's θ was measured
    return next((float(value) for value in known if value is not None and value >= 0), None)


def _left_out(family: Family, parameters: bool, dispersion: bool) -> list[Finding]:
    notes = []
    if not parameters:
        message = (
            "This model keeps no measure of its own uncertainty. So the change has no interval, and the interval of "
            "the outcome takes the model as exact, which makes it too narrow."
        )
        remedy = "A GLM has one, and so has a study's linear model unless its folds follow time."
        notes.append(Finding("no-parameter-uncertainty", "warning", message, remedy))
    remedy = "Give the dispersion, or the reference rows."
    if not dispersion and family.estimates_dispersion:
        message = "This model keeps no dispersion, so the outcome has no interval."
        notes.append(Finding("no-dispersion", "info", message, remedy))
    elif not dispersion:
        message = "This model keeps no dispersion. The intervals take it as 1, and are too narrow if it is more."
        notes.append(Finding("no-dispersion", "warning", message, remedy))
    return notes


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]


def _asked(part: T | None, argument: str) -> T:
    if part is None:
        raise FitwellError(f"That table needs {argument}, and this what-if was given none.")
    return part
