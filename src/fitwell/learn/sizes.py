"""Choosing how far to go along a sequence of linear models, by cross-validation that builds it again in each fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.core.threads import each
from fitwell.design.terms import Design
from fitwell.engine.matrix import Matrix
from fitwell.learn.training import Training
from fitwell.table.source import Rows

RULES = ("min", "1se")


@dataclass(frozen=True)
class Nest:
    """Models of one design, from the first place in a sequence to the last. `coefficients` has a row for each."""

    design: Design
    coefficients: Floats

    def losses(self, family: Family, rows: Rows) -> Floats:
        """Each model's total loss, and then the total weight. A level that was never seen counts as the reference."""

        def one(frame: pl.DataFrame) -> Floats:
            x = Matrix(self.design.encode(frame), np.zeros(self.design.layout.width))
            with np.errstate(all="ignore"):
                sums = [x.weight @ family.loss(x.y, family.mean(x.times(b) + x.offset)) for b in self.coefficients]
            return np.append(np.where(np.isfinite(sums), sums, np.inf), x.weight.sum())

        return rows.reduce(one)


@dataclass(frozen=True)
class Curve:
    """The cross-validated loss at each place in a sequence, and its standard error between folds."""

    loss: Floats
    se: Floats

    @classmethod
    def of(
        cls, build: Callable[[Training], Nest], training: Training, family: Family, count: int, folds: int, seed: int
    ) -> "Curve":
        """The first `count` places. A fold whose sequence ends sooner stays at its last model."""
        plan = training.folds(folds, seed)

        def one(fold: int) -> Floats:
            train, test = training.split(plan, fold)
            nest = build(train)
            sums = replace(nest, coefficients=nest.coefficients[:count]).losses(family, test)
            return np.append(np.pad(sums[:-1], (0, count + 1 - len(sums)), "edge"), sums[-1])

        sums = np.array([row for row in each(one, range(plan.count)) if row[-1]])
        weight, means = sums[:, -1], sums[:, :-1] / sums[:, -1:]
        loss = np.average(means, axis=0, weights=weight)
        with np.errstate(all="ignore"):
            return cls(loss, np.sqrt(np.average((means - loss) ** 2, axis=0, weights=weight) / max(len(sums) - 1, 1)))

    def choose(self, rule: str, sizes: Floats | None = None) -> int:
        """The place of the smallest model whose loss is the least or, by "1se", within a standard error of it."""
        best = int(np.argmin(self.loss))
        bar = self.loss[best] + (np.nan_to_num(self.se[best]) if rule == "1se" else 0)
        good = np.flatnonzero(self.loss <= bar)
        return int(good[0] if sizes is None else good[np.argmin(sizes[good])])

    @property
    def columns(self) -> dict[str, Floats]:
        return {"loss": self.loss, "se": self.se}
