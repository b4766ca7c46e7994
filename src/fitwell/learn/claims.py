"""The cost of claims in two parts: the rows that each part learns from, and the product of their models."""

from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.task import Task
from fitwell.design.formula import Atom
from fitwell.design.nodes import Column, Node, call, evaluate
from fitwell.fitted.model import Model, offsets, weights
from fitwell.fitted.product import Product, claims_of, part_tasks, product_of
from fitwell.fitted.tariff import Tariff
from fitwell.learn.training import Training
from fitwell.table.source import OFFSET, WEIGHT, Y
from fitwell.table.splits.folds import Folds
from fitwell.table.values import numbers

_COST = "__cost__"  # the study's own target, in the rows of a part


def cost_response(task: Task) -> Node:
    """The target, capped and loaded. A row's claims are taken to be equal, unless they were capped one by one."""
    claims = claims_of(task)
    if claims.cap is None:
        return Column(task.target)
    return call("*", call("min", Column(task.target), call("*", Column(claims.count), claims.cap)), claims.loading)


def severity_response(task: Task) -> Node:
    """The capped mean of a row's claims, which is missing if it has none."""
    claims = claims_of(task)
    mean = call("where", Column(task.target), call("/", Column(task.target), Column(claims.count)))
    return mean if claims.cap is None else call("min", mean, claims.cap)


def part_trainings(training: Training) -> dict[str, Training]:
    """The rows of "frequency" and of "severity", from those of the cost. They are split by `part_folds`.

    Severity has the rows with claims, each weighted by its number of them.
    """
    task = training.task
    count = claims_of(task).count
    tasks = part_tasks(task)
    mean_claim = severity_response(task)

    def counts(frame: pl.DataFrame) -> pl.DataFrame:
        frame = frame.rename({Y: _COST})
        return _with(frame, {Y: numbers(frame[count]), WEIGHT: weights(task, frame), OFFSET: offsets(task, frame)})

    def amounts(frame: pl.DataFrame) -> pl.DataFrame:
        frame = frame.filter(numbers(frame[count]) > 0).rename({Y: _COST})
        weight = numbers(frame[count]) * weights(task, frame)
        # Balancing reads the weights from the task's own column.
        return _with(frame, {Y: evaluate(mean_claim, frame), WEIGHT: weight, count: weight, OFFSET: 0 * weight})

    frequency = replace(
        training.with_rows(training.rows.map(counts)),
        task=tasks["frequency"],
        formula=replace(training.formula, response=Atom.of(count)),
        response=Column(count),
    )
    severity = replace(training.with_rows(training.rows.map(amounts)), task=tasks["severity"], response=mean_claim)
    if not severity.count:
        raise FitwellError(f"No row to learn from has a claim in `{count}`. Add rows that have.")
    return {"frequency": frequency, "severity": severity}


def part_folds(folds: Folds) -> Folds:
    """The folds of the cost, for the rows of a part. They are stratified by the cost, which is not a part's target."""
    return replace(folds, of=lambda frame: folds.of(frame.with_columns(frame[_COST].alias(Y))))


def product_model(training: Training, frequency: Model, severity: Model) -> Model:
    """The model of the cost: frequency × severity × the loading of the task's cap, as one tariff.

    Each part balances on its own rows, but the product only nearly does. So the severity's base is moved until the
    product predicts the training rows' total. The model's `parts` have that severity.
    """
    task = training.task
    loading = claims_of(task).loading

    def product(severity: Model) -> Product:
        assert isinstance(frequency.predictor, Tariff)
        assert isinstance(severity.predictor, Tariff)
        return product_of(frequency.predictor, severity.predictor, loading)

    unbalanced = training.model(product(severity))

    def totals(frame: pl.DataFrame) -> Floats:
        return np.asarray(np.array([numbers(frame[Y]), unbalanced.mean(frame)]) @ weights(task, frame))

    actual, predicted = training.rows.reduce(totals)
    shift = np.log([actual / predicted])
    severity = replace(severity, predictor=severity.predictor.shifted(shift, 1.0, severity.task.family))
    return replace(training.model(product(severity)), parts={"frequency": frequency, "severity": severity})


def _with(frame: pl.DataFrame, columns: dict[str, Floats]) -> pl.DataFrame:
    return frame.with_columns(pl.Series(name, values) for name, values in columns.items())
