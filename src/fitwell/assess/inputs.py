"""What a user hands over to be judged or explained: a fitted model, and a table."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, warn
from fitwell.core.finding import announce
from fitwell.core.words import counted, figure
from fitwell.design.nodes import columns_of
from fitwell.fitted.model import Model, checked_weights
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.premiums import Premiums, rebased
from fitwell.learn.estimator import Estimator
from fitwell.learn.inference.rows import scored_rows
from fitwell.table.keys import keys
from fitwell.table.reading.scan import open_table
from fitwell.table.schema import find_column, match_column
from fitwell.table.source import KEY, ROW, WEIGHT, collect, rows_of

Fitted = Estimator | Model


def outcomes_and_means(fitted: Fitted, data: Any) -> tuple[Outcomes, Floats]:
    """The `scored_rows` of a table, in their groups if the model has those, and their means."""
    model = model_of(fitted)
    table = model.inputs.read(data)
    announce(model.sealed_rows(open_table(table), "Python"))
    frame, mean = scored_rows(model, table)
    group = model.task.group
    if group is not None and group in frame.columns:
        frame = frame.with_columns(pl.Series(KEY, keys([frame[group]], 0)))
    return Outcomes(model.task, frame), mean


def outcomes_and_both_means(first: Fitted | str, second: Fitted | str, data: Any) -> tuple[Outcomes, Floats, Floats]:
    """The rows that both models score, and each one's means. One of the two may be the name of a column."""
    if isinstance(first, str) and isinstance(second, str):
        raise FitwellError(f"Neither `{first}` nor `{second}` is a study folder or a model's file. One must be.")
    if isinstance(first, str):
        outcomes, other, mean = outcomes_and_both_means(second, first, data)
        return outcomes, mean, other
    if isinstance(second, str):
        table = model_of(first).inputs.read(data)
        outcomes, mean = outcomes_and_means(first, table)
        other = column_means(outcomes, table, second, mean)
        known = ~np.isnan(other)
        return replace(outcomes, frame=outcomes.frame.filter(known)), mean[known], other[known]
    outcomes, mean = outcomes_and_means(first, data)
    others, other = outcomes_and_means(second, data)
    _, here, there = np.intersect1d(outcomes.frame[ROW].to_numpy(), others.frame[ROW].to_numpy(), return_indices=True)
    if not len(here) or mean.shape[1:] != other.shape[1:] or not np.array_equal(outcomes.y[here], others.y[there]):
        raise FitwellError(
            f"The models predict different things (`{outcomes.task.target}` and `{others.task.target}`), or score no "
            "row in common. Give two models of one target, with the same event if it has classes."
        )
    return replace(outcomes, frame=outcomes.frame[here]), mean[here], other[there]


def column_means(outcomes: Outcomes, table: pl.DataFrame, name: str, mean: Floats) -> Floats:
    """A column of the table as a rival to a model's `mean`, with NaN in the rows where it predicts nothing.

    A column whose total is off the actual one, beyond noise, holds premiums and not predictions, so it is rebased.
    """
    name = find_column(name, table.columns, "given in place of a model, and no folder or file has that name")
    premiums = Premiums.of(table[name][outcomes.frame[ROW] - 1], outcomes)
    for finding in premiums.findings:
        warn(str(finding))
    family = outcomes.task.family
    values = premiums.means
    known = ~np.isnan(values) if family.support.is_real else values > 0
    if not known.any():
        raise FitwellError(
            f"`{name}` is missing, 0 or negative in every row. Name a column of premiums or predictions."
        )
    if not known.all():
        warn(f"Left out {counted(int((~known).sum()), 'row')} in which `{name}` is missing or no possible prediction.")
    values = np.where(known, values, np.nan)
    shared = known & ~np.isnan(mean)
    rows = replace(outcomes, frame=outcomes.frame.filter(shared))
    level = rows.actual_to_expected(values[shared])
    is_premium = not (level.low <= 1 <= level.high and family.accepts_mean(values[shared]).all())
    if is_premium and min(values[shared].min(), mean[shared].min()) > 0:
        warn(
            f"The actual total is {figure(level.value)} times that of `{name}`, so it was scaled to the model's total."
        )
        values[shared] = rebased(rows, values[shared], mean[shared])
    return values


def with_factors(outcomes: Outcomes, model: Model, table: pl.DataFrame, by: str | Iterable[str] | None) -> pl.DataFrame:
    """For the rows of `outcomes`, the columns named `by`, or else those that the model was offered as predictors."""
    if by is None:
        others = {*columns_of(model.response), *model.task.roles.values()} - set(model.predictor.columns)
        offered = [name for name in model.inputs.kinds if name in outcomes.frame and name not in others]
        return pl.DataFrame([outcomes.frame[name] for name in offered])
    names = dict.fromkeys(find_column(name, table.columns) for name in ([by] if isinstance(by, str) else by))
    rows = outcomes.frame[ROW] - 1
    return pl.DataFrame([outcomes.frame[name] if name in outcomes.frame else table[name][rows] for name in names])


def conformed(model: Model, data: Any, optional: Iterable[str] = ()) -> pl.DataFrame:
    """Every row, ready to score. They need no target, and weigh 1 each if the table has no weights.

    The `optional` columns come too, if the table has them.
    """
    table = model.inputs.read(data)
    task = model.task
    located = model.locate(table.columns)
    located |= {name: found for name in optional if (found := match_column(name, table.columns))}
    if task.weights and (found := match_column(task.weights, table.columns)):
        located[task.weights] = found
    else:
        task = replace(task, weights=None)
    frame = collect(rows_of(table).map(lambda block: model.conform(block, located)))
    return frame.with_columns(pl.Series(WEIGHT, checked_weights(task, frame)))
