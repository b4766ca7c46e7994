"""Each row's score, leverage and influence in a multinomial regression, as in Lesaffre and Albert (1989).

A row has a Pearson residual p for each class, and a matrix A with a row for each class, such that A'p is its score and
A'A its information. In coordinates where all the information is the identity, its block of the hat matrix is H = AA'.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import softmax

from fitwell.core.arrays import Floats
from fitwell.design.terms import Design
from fitwell.engine.matrix import Matrix
from fitwell.engine.multinomial import information_root
from fitwell.engine.problem import Problem
from fitwell.fitted.linear import Linear
from fitwell.learn.inference.information import CERTAIN
from fitwell.table.source import ROW, Rows

MAX_CELLS = 1_000_000  # of the matrices A that are held at once


@dataclass(frozen=True)
class MultinomialRowTerms:
    """For some rows: the probabilities, p and A."""

    mu: Floats
    pearson: Floats
    root: Floats

    @property
    def leverage(self) -> Floats:
        """The trace of H."""
        return np.asarray(np.square(self.root).sum(axis=(1, 2)))

    def scores(self, power: float = 0) -> Floats:
        """A'(I - H)^-power p. With a power of 1 it is the first Newton step of a fit without the row."""
        pearson = self.pearson
        if power:
            values, vectors = np.linalg.eigh(self.root @ self.root.mT)
            free = np.where(values < CERTAIN, 1 - values, 1)
            pearson = np.matvec(vectors, np.vecmat(pearson, vectors) / free**power)
        return np.asarray(np.vecmat(pearson, self.root))


@dataclass(frozen=True)
class MultinomialInformation:
    """`root` is S by class, centred, with SS' the inverse information. `raw_root` is laid out as a `Linear`'s root."""

    design: Design
    shift: Floats
    beta: Floats
    root: Floats
    raw_root: Floats

    @classmethod
    def of(cls, linear: Linear, rows: Rows) -> "MultinomialInformation":
        problem = Problem.of(rows.map(linear.design.encode), keep=False)
        beta = problem.centred(linear.coefficients - linear.coefficients[:, :1])
        root = information_root(problem, beta, ~np.isin(np.arange(len(beta)), linear.aliased))
        return cls(linear.design, problem.shift, beta, root, np.concatenate([problem.raw(part) for part in root]))

    @property
    def rank(self) -> int:
        return int(self.root.shape[2])

    def terms(self, frame: pl.DataFrame) -> Iterator[tuple[slice, MultinomialRowTerms]]:
        """A few rows at a time."""
        x = Matrix(self.design.encode(frame), self.shift)
        classes = len(self.root)
        step = max(1, MAX_CELLS // (classes * self.rank))
        for start in range(0, max(len(x), 1), step):
            rows = slice(start, start + step)
            dense = x.dense(rows)
            mu = np.maximum(softmax(dense @ self.beta, axis=1), np.finfo(float).tiny)
            weight = x.weight[rows, None]
            whitened = (dense @ self.root).swapaxes(0, 1)
            root = np.sqrt(weight * mu)[:, :, None] * (whitened - mu[:, None] @ whitened)
            pearson = np.sqrt(weight) * ((x.y[rows, None] == np.arange(classes)) - mu) / np.sqrt(mu)
            yield rows, MultinomialRowTerms(mu, pearson, root)

    def scores(self, frame: pl.DataFrame, power: float = 0) -> Iterator[tuple[slice, Floats]]:
        return ((rows, terms.scores(power)) for rows, terms in self.terms(frame))


def multinomial_influence(linear: Linear, classes: tuple[str, ...], rows: Rows) -> pl.DataFrame:
    """`fitted` is the probability of the `observed` class. The residuals are sizes, since classes have no order."""
    information = MultinomialInformation.of(linear, rows)

    def one(frame: pl.DataFrame) -> pl.DataFrame:
        block = Design().encode(frame)
        observed = block.y.astype(int)
        parts = []
        for some, terms in information.terms(frame):
            fitted = terms.mu[np.arange(len(terms.mu)), observed[some]]
            columns = {
                "row": frame[ROW][some].cast(pl.Int64),
                "observed": pl.Series(classes).gather(observed[some]),
                "fitted": fitted,
                "pearson_residual": np.linalg.norm(terms.pearson, axis=1),
                "deviance_residual": np.sqrt(-2 * block.weight[some] * np.log(fitted)),
                "leverage": terms.leverage,
                "cooks_distance": np.square(terms.scores(1)).sum(axis=1) / information.rank,
            }
            parts.append(pl.DataFrame(columns))
        return pl.concat(parts)

    return pl.concat(rows.map(one), rechunk=True)
