"""Two-stage least squares and its tests, from one QR triangle of the rows."""

from dataclasses import dataclass
from math import inf, nan

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.errors import FitwellError
from fitwell.core.families import Gaussian
from fitwell.core.words import counted, listed
from fitwell.design.nodes import Column, call
from fitwell.design.terms import Design, Numbers, Term
from fitwell.engine.cholesky import Cholesky, null_space, stacked_qr, without_aliased
from fitwell.engine.newton import MAX_COLUMNS, raw_null_space
from fitwell.engine.problem import Problem, Sums
from fitwell.fitted.hypotheses import Test
from fitwell.learn.inference.information import Information
from fitwell.table.source import OFFSET, Rows, Y

# The target less its offset, as the last column of the QR triangle.
_TARGET = Term(Y, (Numbers(Y, (call("-", Column(Y), Column(OFFSET)),)),))


@dataclass(frozen=True)
class Stages:
    """`first` has the exogenous terms and the `excluded` instruments; `structural` has the `endogenous` instead."""

    structural: Design
    first: Design
    endogenous: tuple[str, ...]
    excluded: tuple[str, ...]


@dataclass(frozen=True)
class TwoStage:
    """`information` whitens a row into its first-stage fitted values, which is what sandwich covariances need."""

    coefficients: Floats
    aliased: Mask
    null_space: Floats
    rss: float
    tss: float
    information: Information
    tests: dict[str, Test]

    @property
    def rank(self) -> int:
        return self.information.rank

    @classmethod
    def of(cls, stages: Stages, rows: Rows) -> "TwoStage":
        """The columns of the triangle of [Z, X, y] have the inner products of the data's, and stand in for them.

        With orthonormal bases Qz and Qx, the singular values of Qz'Qx are the canonical correlations of Z and X.
        """
        family = Gaussian(link="identity")
        design = stages.structural
        n = rows.reduce(len)
        joined = Design((*stages.first.terms, *design.terms, _TARGET), design.intercept)
        width = joined.layout.width
        ones = int(design.intercept)
        if width > MAX_COLUMNS:
            raise FitwellError(f"The stages have {width:,} columns, and the most is {MAX_COLUMNS:,}. Merge levels.")
        problem = Problem.of(rows.map(joined.encode), keep=False)
        table = problem.triangle(family, np.zeros(width))
        shift = problem.shift
        z = np.arange(stages.first.layout.width)
        x = np.r_[:ones, stages.first.layout.width : width - 1]
        inner = np.isin(np.arange(len(x)), [j for label in stages.endogenous for j in design.groups[label]])

        def basis(columns: Ints) -> tuple[Cholesky, Floats]:
            if not len(columns):
                return Cholesky(np.zeros((0, 0)), np.zeros(0, bool), 1.0), table[:, :0]
            factor = without_aliased(stacked_qr(table[:, columns]), np.ones(len(columns), bool), shift[columns])
            return factor, table[:, columns] @ factor.root()

        z_factor, qz = basis(z)
        x_factor, qx = basis(x)
        _, qw = basis(x[~inner])
        y = table[:, -1]
        k = qx.shape[1]
        needed = qx.shape[1] - qw.shape[1]
        given = qz.shape[1] - qw.shape[1]
        left, correlations, right = np.linalg.svd(qz.T @ qx, full_matrices=False)
        if given < needed or not needed or correlations[-1] < 1e-8:
            raise FitwellError(
                f"The effect of {listed(stages.endogenous)} is not identified: beyond the other terms, it has "
                f"{counted(needed, 'column')} and the instruments have {given:,}. Give at least one instrument for "
                "each, which is related to it and is not a combination of the other terms."
            )
        if n <= qz.shape[1]:
            raise FitwellError(f"{counted(n, 'row')} are too few for a first stage of {qz.shape[1]:,} columns.")
        root = x_factor.root() @ right.T / correlations
        centred = root @ (y @ qz @ left)
        residual = y - table[:, x] @ centred
        rss = float(residual @ residual)
        df = n - qz.shape[1]

        weakest = float(correlations[-1] ** 2)
        strength = df * weakest / (1 - weakest) / given if weakest < 1 - 1e-14 else inf
        rank_test = Test.of(strength * given, given - needed + 1, df)
        tests = {"weak_instruments": Test(strength, rank_test.p_value, given, df)}
        for j in np.flatnonzero(inner & x_factor.kept) if needed > 1 else ():
            tests[f"weak_instruments[{design.names[j]}]"] = _f_test(table[:, x[j]], qw, qz, n)
        vectors, sizes, _ = np.linalg.svd(np.c_[qx, qz @ left], full_matrices=False)
        tests["wu_hausman"] = _f_test(y, qx, vectors[:, sizes > 1e-7], n)
        tests["sargan"] = Test.of(n * float(np.sum((residual @ qz) ** 2)) / rss if rss else nan, qz.shape[1] - k)

        def raw(values: Floats) -> Floats:
            values = values.copy()
            values[:ones] -= shift[x] @ values
            return values

        beta = np.zeros(width)
        whitening = np.zeros((width, k))
        beta[x] = centred
        whitening[z] = z_factor.root() @ left
        beta[:ones] += shift[-1]
        sums = Sums(rss, np.zeros(0), np.zeros(0), rss)
        information = Information(family, joined, shift, beta, whitening, raw(root), sums)
        nulls = raw_null_space(null_space(table[:, x].T @ table[:, x], x_factor), shift[x], design.intercept)
        return cls(raw(beta[x]), ~x_factor.kept, nulls, rss, float(y[ones:] @ y[ones:]), information, tests)


def _f_test(y: Floats, smaller: Floats, larger: Floats, n: int) -> Test:
    """Between two nested orthonormal bases."""
    before, after = (float(np.sum((y - q @ (y @ q)) ** 2)) for q in (smaller, larger))
    df = n - larger.shape[1]
    return Test.of((before - after) * df / after if after else inf, larger.shape[1] - smaller.shape[1], df)
