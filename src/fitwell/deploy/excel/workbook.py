"""The workbook: a calculator, the tables that it reads, and its workings."""

from datetime import UTC, datetime
from typing import BinaryIO

import numpy as np
from xlsxwriter import Workbook

from fitwell.core.errors import FitwellError
from fitwell.deploy.excel.calculator import write_calculator
from fitwell.deploy.excel.sheets import Sheet
from fitwell.deploy.excel.tables import SheetTable, from_coefficients, from_rating, ratio_for, scale_of, write_tables
from fitwell.design.nodes import Constant
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.rating import Rating

# Tells the reader that the tables are the model, and no copy of it.
_LIVE = "The calculator reads the blue figures, so a change to one changes its prediction."
_CREATED = datetime(2000, 1, 1, tzinfo=UTC)  # a fixed date, so that the same model gives the same file


def require_linear(model: Model) -> Linear:
    linear = model.predictor.linear
    if linear is None:
        raise FitwellError(
            "Only a linear model has rating tables, and this one has no coefficients. Export a linear "
            'model (--model readable, or model="readable" in fw.load), or export this one as SQL.'
        )
    return linear


def write_workbook(model: Model, rating: Rating | None, file: BinaryIO) -> None:
    """The calculator reads the rating's tables if they are exact, and otherwise tables of the coefficients."""
    linear = require_linear(model)
    task = model.task
    book = Workbook(file, {"in_memory": True})
    book.set_properties({"created": _CREATED})
    kind = f"A {task.family.name} model with the {task.family.link} link"
    about = f"{'The chance is 1 - EXP(-hazard)' if task.survival else kind}. Type in the yellow cells."
    calculator = Sheet(book, "Calculator", f"Calculator for {task.target}", about)
    exact = rating is not None and all(table.exact for table in rating.tables)
    title = f"Rating tables for {task.target}"
    if rating is not None:
        tables = [*_bases(model, list(rating.base)), *(from_rating(table, scale_of(task)) for table in rating.tables)]
        note = (
            _LIVE
            if exact
            else "These are for reading: the model has smooth curves, so the calculator reads Coefficients."
        )
        ranges = write_tables(Sheet(book, "Rating tables", title, note), tables)
    if not exact:
        tables = _coefficient_tables(model, linear)
        name = "Rating tables" if rating is None else "Coefficients"
        ranges = write_tables(Sheet(book, name, f"{name} for {task.target}", _LIVE), tables)
    steps = Sheet(book, "Workings", "Workings", "An error value stands for a missing one.")
    lists = Sheet(book, "Lists", "Lists", "What the workings look up. The lines of a table count from 0.")
    steps.raw.set_column(0, 1, 48)
    lists.raw.set_column(0, 15, 22)
    write_calculator(calculator, steps, lists, model, linear, list(zip(tables, ranges, strict=True)))
    book.close()


def _outcomes(model: Model) -> tuple[str | None, ...]:
    return model.task.classes if model.task.linear_predictors > 1 else (None,)


def _bases(model: Model, values: list[float]) -> list[SheetTable]:
    """The base of each class, as a table of one line."""
    side = Dimension("Applies to", "levels", ("Every row",), Constant(0))
    effects = np.array(values)[:, None]
    link = scale_of(model.task)
    named = (
        {"log": "Base rate", "logit": "Base odds", "log hazard": "Base hazard"}[link]
        if ratio_for(link, effects)
        else None
    )
    return [
        SheetTable("Base", (side,), effect, named, outcome)
        for effect, outcome in zip(effects, _outcomes(model), strict=True)
    ]


def _coefficient_tables(model: Model, linear: Linear) -> list[SheetTable]:
    betas = linear.coefficients.reshape(-1, len(_outcomes(model)))
    design = linear.design
    tables = _bases(model, betas[: design.intercept].sum(axis=0).tolist())
    for beta, outcome in zip(betas.T, _outcomes(model), strict=True):
        tables += from_coefficients(design, beta, scale_of(model.task), outcome)
    return tables
