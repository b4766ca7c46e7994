"""Classical tests on a regression's residuals."""

from dataclasses import replace
from math import nan

import numpy as np
import polars as pl
from scipy.special import betainc, chdtrc

from fitwell.core.arrays import Floats
from fitwell.core.block import Block
from fitwell.core.families import Gaussian
from fitwell.engine.matrix import Matrix
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem
from fitwell.fitted.hypotheses import Test, results_table
from fitwell.fitted.model import Model
from fitwell.learn.inference.information import Information, chunks
from fitwell.learn.inference.rows import linear_of, require_one_mean
from fitwell.table.source import Rows, collect, rows_of

_MAX_FOR_SHAPIRO = 5000  # Royston's approximation holds up to here


def residual_tests(model: Model, rows: Rows) -> pl.DataFrame:
    """`breusch_pagan` and `durbin_watson` and, for the Gaussian family, `jarque_bera` and `shapiro_wilk`.

    They take the Pearson residuals, in the table's order or, if the Task has a time, by group and then by time. An
    exact fit, or one with fewer than three residual degrees of freedom, has null results.
    """
    require_one_mean(model, "residuals")
    task = model.task
    frame = collect(rows)
    if task.time:
        frame = frame.sort([name for name in (task.group, task.time) if name in frame.columns], maintain_order=True)
    information = Information.of(task.family, linear_of(model), rows)
    x = information.matrix(frame)
    mu = task.family.mean(x.times(information.beta) + x.offset)
    residuals = (x.y - mu) * np.sqrt(x.weight / task.family.variance(mu))
    names = ["breusch_pagan", "durbin_watson"]
    if task.family.has_constant_variance:
        names += ["jarque_bera", "shapiro_wilk"]
    if len(x) - information.rank < 3 or np.abs(x.y - mu).max() <= 1e-13 * np.abs(x.y).max():
        return results_table({name: Test(nan, nan) for name in names})
    residuals /= np.sqrt(np.mean(residuals**2))
    tests = [_breusch_pagan(information, frame, residuals), _durbin_watson(information, x, residuals)]
    if task.family.has_constant_variance:
        tests += [jarque_bera(residuals), shapiro_wilk(residuals)]
    return results_table(dict(zip(names, tests, strict=True)))


def _breusch_pagan(information: Information, frame: pl.DataFrame, residuals: Floats) -> Test:
    """Koenker's form, which does not assume normality: n R² of the squared residuals on the predictors."""
    design = replace(information.design, intercept=True)
    squares = residuals**2

    def block(part: pl.DataFrame) -> Block:
        ones = np.ones(len(part))
        return replace(design.encode(part), y=part["__square__"].to_numpy(), weight=ones, offset=0 * ones)

    blocks = rows_of(frame.with_columns(__square__=squares)).map(block)
    solution = solve(Problem.of(blocks, keep=False), Gaussian(link="identity"))
    if solution.rank < 2 or squares.var() < 1e-20:
        return Test(nan, nan)
    statistic = max(0.0, len(squares) - solution.deviance / squares.var())
    return Test(statistic, float(chdtrc(solution.rank - 1, statistic)), solution.rank - 1)


def _durbin_watson(information: Information, x: Matrix, residuals: Floats) -> Test:
    """Two-sided, from the beta distribution that has the statistic's exact mean and variance for this design.

    The statistic is r'Ar / r'r with A = D'D for the differences D, and r is orthogonal to Q = W^½ X S.
    """
    n = len(x)
    df = len(x) - information.rank
    root_weight = np.sqrt(information.working(x).weight)
    qaq = np.zeros((information.rank,) * 2)
    lagged = 0.0
    for own in chunks(x):
        rows = slice(own.start, own.stop + 2)
        steps = np.diff(x.dense(rows) @ information.root * root_weight[rows, None], axis=0)
        lagged += float(np.sum(steps[:-1] * steps[1:]))
        steps = steps[: own.stop - own.start]
        qaq += steps.T @ steps
    first = 2 * (n - 1) - np.trace(qaq)
    second = 2 * (3 * n - 4) - 4 * (np.trace(qaq) - lagged) + np.sum(qaq**2)
    mean = first / df / 4
    variance = 2 * (second - first**2 / df) / (df * (df + 2)) / 16
    size = mean * (1 - mean) / variance - 1
    statistic = float(np.sum(np.diff(residuals) ** 2) / np.sum(residuals**2))
    a = mean * size
    b = (1 - mean) * size
    return Test(statistic, float(2 * min(betainc(a, b, statistic / 4), betainc(b, a, 1 - statistic / 4))))


def jarque_bera(residuals: Floats) -> Test:
    z = (residuals - residuals.mean()) / residuals.std()
    statistic = float(len(z) * (np.mean(z**3) ** 2 / 6 + (np.mean(z**4) - 3) ** 2 / 24))
    return Test(statistic, float(chdtrc(2, statistic)), 2)


def shapiro_wilk(residuals: Floats, seed: int = 0) -> Test:
    from scipy.stats import shapiro

    if len(residuals) > _MAX_FOR_SHAPIRO:
        residuals = np.random.default_rng(seed).choice(residuals, _MAX_FOR_SHAPIRO, replace=False)
    return Test(*map(float, shapiro(residuals)))
