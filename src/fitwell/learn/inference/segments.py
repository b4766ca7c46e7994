"""One fit for each segment of the rows, and whether they differ."""

from dataclasses import dataclass, replace

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.design.build import learn_design
from fitwell.design.formula import parse, quoted
from fitwell.design.terms import Design, Factor, Term
from fitwell.fitted.coefficients import reported_table
from fitwell.fitted.hypotheses import Test
from fitwell.fitted.model import Model
from fitwell.learn.inference.method import Method
from fitwell.learn.inference.rows import frozen_training, linear_of
from fitwell.learn.likelihood import solve_design
from fitwell.table.source import Rows

MAX_SEGMENTS = 100  # a guard: each gets a fit, and a copy of every term in the joint test


@dataclass(frozen=True)
class SegmentFits:
    """Each segment's model, coefficients and statistics. `test` is of one set of coefficients for all of them."""

    models: dict[str, Model]
    coefficients: pl.DataFrame
    statistics: pl.DataFrame
    test: Test
    findings: tuple[Finding, ...]


def segments(model: Model, rows: Rows, method: Method, by: str, level: float = 0.95) -> SegmentFits:
    """Every segment takes the model's frozen design, so that knots, scales and reference levels mean the same in all.

    The test crosses each term with the segment. For least squares, it is Chow's.
    """
    method.require_tests()
    training = frozen_training(model, rows)
    design = linear_of(model).design
    if missing := rows.reduce(lambda frame: frame[by].null_count()):
        raise FitwellError(f"`{by}` is missing in {missing:,} of the rows. Give them a segment, or leave them out.")
    factor = learn_design(parse(f"~ C({quoted(by)})", [by]), training.column_stats).terms[0].variables[0]
    assert isinstance(factor, Factor)
    if not 2 <= len(factor.levels) <= MAX_SEGMENTS:
        raise FitwellError(f"Segments need from 2 to {MAX_SEGMENTS} values, and `{by}` has {len(factor.levels):,}.")
    models = {}
    tables = []
    statistics = []
    findings = []
    for code, name in enumerate(factor.levels):
        try:
            own = method.fit(training.where(lambda frame: factor.codes(frame) == code), design)  # noqa: B023
        except FitwellError as error:
            raise FitwellError(f"In segment `{name}`: {error}") from error
        models[name] = replace(model, task=replace(model.task, family=own.fit.family), predictor=own.linear)
        table = reported_table(own.linear, models[name].task, own.fit.test_df, level)
        tables.append(table.select(pl.lit(name).alias("segment"), pl.all()))
        statistics.append({"segment": name} | own.fit.statistics())
        findings += [replace(found, message=f"In segment `{name}`: {found.message}") for found in own.findings]
    bases = ([Term("", ())] if design.intercept else []) + list(design.terms)
    crossed = Design((*design.terms, *(Term(by, (*term.variables, factor)) for term in bases)), design.intercept)
    larger = method.fit(training, crossed, hold=True)
    added = range(design.layout.width, crossed.layout.width)
    test = method.test(
        training, larger, solve_design(training, design), added, larger.fit.dispersion, larger.fit.df_residual
    )
    return SegmentFits(models, pl.concat(tables), pl.DataFrame(statistics), test, tuple(findings))
