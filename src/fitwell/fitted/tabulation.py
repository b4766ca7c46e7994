"""A model's rating tables, with what its training rows add to them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.design.nodes import columns_of
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.experience import cases_of, experiences
from fitwell.fitted.linear_tables import linear_rating
from fitwell.fitted.model import Model
from fitwell.fitted.product import Product
from fitwell.fitted.rating import Rating, RatingTable
from fitwell.fitted.tariff import Tariff
from fitwell.table.source import Rows

_MAX_CHANCES = 24  # tables of classes that get their chances: as many as a report puts into words


def rating_tables(model: Model, rows: Rows, refits: Sequence[Model] = ()) -> Rating:
    """The tables of a linear model, given its training rows (`training.rows`, or `model.rows(data, outcomes=True)`).

    `refits` are the same readable model as found without each of some folds. Each table then says how many chose it.
    """
    predictor = model.predictor
    if predictor.linear is None:
        raise FitwellError("Only a linear model, such as a GLM or the readable model, has rating tables.")
    cases = cases_of(model, rows)
    if isinstance(predictor, Tariff):
        rating = _counted(_tariff_rating(model, predictor, rows, cases), refits)
    else:
        rating = linear_rating(model, predictor.linear, rows, cases)

    def place(table: RatingTable) -> tuple[int, int, float]:
        return rating.column(table), len(table.dimensions), -table.importance

    rating = replace(rating, tables=tuple(sorted(rating.tables, key=place)))
    return _with_chances(model, rating, cases) if model.task.linear_predictors > 1 else rating


def _tariff_rating(model: Model, tariff: Tariff, rows: Rows, cases: pl.DataFrame) -> Rating:
    planned = tariff.plan.tables
    found = experiences(model, rows, [table.dimensions for table in planned])
    tables = []
    for outcome in range(len(tariff.base)):
        own = {}
        for table, seen, effect, error in zip(planned, found, tariff.effects, tariff.errors, strict=True):
            figures = (values[:, outcome].reshape(table.shape) for values in (effect, error))
            own[table.name] = replace(
                seen.table(outcome, table.base, *figures), levels=None if outcome else table.levels, held=table.held
            )
        if isinstance(tariff, Product):
            own = {name: replace(table, parts=tariff.parts_of(name)) for name, table in own.items()}
        for one in own.values():
            alone = [_alone(own.get(side.name), side, cases) for side in one.dimensions if len(one.dimensions) == 2]
            tables.append(replace(one, alone=tuple(alone)))
    return Rating(model.task, tuple(tariff.base.tolist()), tuple(tables), "posterior")


def _alone(table: RatingTable | None, side: Dimension, cases: pl.DataFrame) -> Floats:
    """The effect of a variable's own table, if it has one, on each line that it has in an interaction."""
    if table is None:
        return np.zeros(len(side.labels))
    line = side.nearest(cases)
    with np.errstate(invalid="ignore"):
        effect = np.bincount(line, table.look_up(cases), len(side.labels)) / np.bincount(line, None, len(side.labels))
    if side.points:
        effect[: len(side.points)] = table.dimensions[0].shares(np.array(side.points)) @ table.effect
    return effect


def _counted(rating: Rating, refits: Sequence[Model]) -> Rating:
    plans = [refit.predictor.plan for refit in refits if isinstance(refit.predictor, Tariff)]
    names = [table.name for plan in plans for table in plan.tables]
    tables = tuple(replace(table, chosen=names.count(table.name)) for table in rating.tables)
    return replace(rating, tables=tables, refits=len(plans)) if plans else rating


def _with_chances(model: Model, rating: Rating, cases: pl.DataFrame) -> Rating:
    """Each line's probability by standardisation: the mean over the cases, with the variable set to that line."""
    singles = [table for table in rating.tables if len(table.dimensions) == 1]
    leading = sorted(singles, key=lambda table: -table.importance)[:_MAX_CHANCES]

    @cache
    def chances(dimension: Dimension) -> Floats:
        """The variable takes the value of the case nearest to each line, and its own tables go the rest of the way."""
        line, share = dimension.locate(cases)
        lines = np.arange(len(dimension.labels))
        nearest = cases[np.abs(np.nan_to_num(line + share, nan=np.inf) - lines[:, None]).argmin(axis=1)]
        values = nearest.select(pl.selectors.by_name(columns_of(dimension.value)))
        moved = values.join(cases.drop(pl.selectors.by_name(values.columns)), how="cross", maintain_order="left_right")
        eta = model.predictor.eta(moved).reshape(len(lines), len(cases), -1)
        for table in singles:
            if table.dimensions == (dimension,):
                eta[:, :, rating.column(table)] += (table.effect - table.look_up(nearest))[:, None]
        return np.asarray(np.nanmean(model.task.family.mean(eta), axis=1))

    tables = [
        replace(table, chances=chances(table.dimensions[0])[:, rating.column(table)]) if table in leading else table
        for table in rating.tables
    ]
    return replace(rating, tables=tuple(tables))
