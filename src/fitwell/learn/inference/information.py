"""The information in a regression's rows, and the rows in coordinates where it is the identity."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.design.terms import Design
from fitwell.engine.cholesky import cholesky, without_aliased
from fitwell.engine.matrix import Matrix
from fitwell.engine.problem import Problem, Sums
from fitwell.engine.working import Working, working
from fitwell.fitted.linear import Linear
from fitwell.table.source import Rows

CERTAIN = 1 - 1e-9  # the leverage from which a row decides its own fitted value


@dataclass(frozen=True)
class Information:
    """`root` is S with SS' = (X'WX)⁻¹ for the expected information at φ = 1. It and `beta` are centred, and
    `raw_root` is S in terms of the model's own coefficients.
    """

    family: Family
    design: Design
    shift: Floats
    beta: Floats
    root: Floats
    raw_root: Floats
    sums: Sums

    @classmethod
    def of(cls, family: Family, linear: Linear, rows: Rows) -> "Information":
        problem = Problem.of(rows.map(linear.design.encode), keep=False)
        beta = problem.centred(linear.coefficients)
        sums = problem.sums(family, beta)
        if sums.deviance == np.inf:
            raise FitwellError(
                f"The model gives some rows a mean that the {family.name} family cannot have. Give the rows that it "
                "was fitted to."
            )
        kept = np.diag(sums.gram) > 0
        kept[list(linear.aliased)] = False
        factor = cholesky(sums.gram, kept) or without_aliased(problem.triangle(family, beta), kept, problem.shift)
        return cls(family, linear.design, problem.shift, beta, factor.root(), problem.raw(factor.root()), sums)

    @property
    def rank(self) -> int:
        return int(self.root.shape[1])

    def matrix(self, frame: pl.DataFrame) -> Matrix:
        return Matrix(self.design.encode(frame), self.shift)

    def working(self, x: Matrix) -> Working:
        return working(self.family, x.y, x.weight, x.times(self.beta) + x.offset)

    def whitened(self, x: Matrix) -> Iterator[tuple[slice, Floats]]:
        """XS, a few rows at a time."""
        for rows in chunks(x):
            yield rows, x.dense(rows) @ self.root

    def scores(self, frame: pl.DataFrame) -> Iterator[tuple[slice, Floats]]:
        """Each row's score in those coordinates, a few rows at a time."""
        x = self.matrix(frame)
        score = self.working(x).score
        return ((rows, q * score[rows, None]) for rows, q in self.whitened(x))


def chunks(x: Matrix) -> list[slice]:
    """Runs of rows whose dummies can be written out in a few megabytes."""
    step = max(256, 250_000 // x.layout.width)
    return [slice(start, start + step) for start in range(0, max(len(x), 1), step)]
