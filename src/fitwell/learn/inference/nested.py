"""Tests between nested models: sequential and drop-one tables, and the likelihood ratio of two fits."""

from collections.abc import Sequence
from dataclasses import replace
from math import nan

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.families import Gaussian
from fitwell.design.terms import Design
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem
from fitwell.fitted.hypotheses import Test, results_table
from fitwell.fitted.model import Model
from fitwell.fitted.statistics import Fit
from fitwell.learn.inference.method import Method
from fitwell.learn.inference.rows import frozen_training, linear_of
from fitwell.learn.likelihood import log_likelihood, solve_design
from fitwell.table.source import OFFSET, ROW, WEIGHT, Rows, Y, collect, rows_of


def drop1(model: Model, rows: Rows, method: Method) -> pl.DataFrame:
    """For each term that no interaction contains: the `deviance` and `aic` without it, and the test of that."""
    method.require_tests()
    training = frozen_training(model, rows)
    design = linear_of(model).design
    full = method.fit(training, design, hold=True)
    df = full.fit.df_residual
    tests = {}
    deviances = []
    criteria = []
    for label in _outermost(design):
        smaller = solve_design(training, design.only(set(design.groups) - {label}))
        scale = full.fit.deviance / df if df > 0 else nan
        tests[label] = method.test(training, full, smaller, design.groups[label], scale, df)
        rank = training.task.coefficient_count(smaller.rank)
        fit = replace(full.fit, rank=rank, log_likelihood=log_likelihood(training, full.fit.family, smaller.deviance))
        deviances.append(smaller.deviance)
        criteria.append(fit.criterion(2))
    return _table(tests, deviance=deviances, aic=criteria)


def anova(model: Model, rows: Rows, method: Method) -> pl.DataFrame:
    """For each term in order: the deviance that it removes (`gain`), what is then left, and the test of that."""
    method.require_tests()
    training = frozen_training(model, rows)
    design = linear_of(model).design
    full = method.fit(training, design, hold=True)
    labels = list(design.groups)
    smaller = solve_design(training, design.only([]))
    tests = {}
    gains = []
    deviances = []
    for count, label in enumerate(labels, 1):
        part = design.only(labels[:count])
        if not part.layout.width:
            continue
        larger = full if count == len(labels) else method.fit(training, part, hold=True)
        tests[label] = method.test(
            training, larger, smaller, part.groups[label], full.fit.dispersion, full.fit.df_residual
        )
        before = smaller
        smaller = solve_design(training, part) if method.firth else larger.solution
        gains.append(max(before.deviance - smaller.deviance, 0.0))
        deviances.append(smaller.deviance)
    return _table(tests, gain=gains, deviance=deviances)


def likelihood_ratio(models: Sequence[Model], fits: Sequence[Fit], rows: Sequence[Rows]) -> Test:
    """Of two fits, in either order, each with its own rows. Where the dispersion is estimated, it is an F test."""
    a, b = models
    first, second = map(collect, rows)
    families = [(m.task.family.name, m.task.family.pilot) for m in models]  # which leaves out estimates, such as θ
    if families[0] != families[1]:
        raise FitwellError(
            "The models differ in family, link or power, so neither is nested in the other. Compare them with "
            "fw.cross_validate."
        )
    if not first[ROW].equals(second[ROW]):
        raise FitwellError(
            f"The models were not fitted to the same rows ({len(first):,} and {len(second):,}), as happens when a "
            "predictor of only one has missing values. Leave those rows out, and fit both again."
        )
    for name, column in {"target": Y, "weights": WEIGHT, "offset or exposure": OFFSET}.items():
        if not np.allclose(first[column].to_numpy(), second[column].to_numpy(), rtol=1e-12, atol=0):
            raise FitwellError(f"The models differ in their {name}, so their likelihoods cannot be compared.")
    small, large = sorted(fits, key=lambda fit: fit.rank)
    one = linear_of(a).design
    two = linear_of(b).design
    both = rows_of(first.hstack(second.drop(first.columns, strict=False)))
    joined = both.map(Design(one.terms + two.terms, one.intercept or two.intercept).encode)
    span = solve(Problem.of(joined, keep=False), Gaussian(link="identity")).rank
    if a.task.coefficient_count(span) > large.rank:
        raise FitwellError(
            "The models are not nested: each has a term that the other cannot express. Compare them by AIC, or with "
            "fw.cross_validate."
        )
    if small.rank == large.rank:
        raise FitwellError("The models span the same terms, so there is nothing to test.")
    if large.family.estimates_dispersion:
        gain = (small.deviance - large.deviance) / large.dispersion if large.dispersion > 0 else nan
        return Test.of(gain, large.rank - small.rank, large.df_residual)
    return Test.of(small.criterion(0) - large.criterion(0), large.rank - small.rank)


def _outermost(design: Design) -> list[str]:
    parts: dict[str, set[str]] = {label: set() for label in design.groups}
    for term in design.terms:
        parts[term.label] |= {variable.label for variable in term.variables}
    return [label for label, own in parts.items() if not any(own < other for other in parts.values())]


def _table(tests: dict[str, Test], **columns: list[float]) -> pl.DataFrame:
    table = results_table(tests, "term")
    more = pl.DataFrame({name: np.array(values, float) for name, values in columns.items()}, nan_to_null=True)
    return table.select("term").hstack(more).hstack(table.drop("term"))
