"""Choosing how far to go along a sequence of linear models, by cross-validation that builds it again in each fold."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.core.one_standard_error import chosen_by, pooled_over_folds
from fitwell.design.terms import Design
from fitwell.engine.matrix import Matrix
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldSplit, Splits
from fitwell.table.source import Rows


@dataclass(frozen=True)
class ModelSequence:
    """Models of one design, from the first place in a sequence to the last. `coefficients` has a row for each."""

    design: Design
    coefficients: Floats

    def losses(self, family: Family, rows: Rows) -> Floats:
        """Each model's total loss, and then the total weight. A level that was never seen counts as the reference."""

        def one(frame: pl.DataFrame) -> Floats:
            x = Matrix(self.design.encode(frame), np.zeros(self.design.layout.width))
            with np.errstate(all="ignore"):
                etas = ((np.apply_along_axis(x.times, 0, b).T + x.offset).T for b in self.coefficients)
                sums = [x.weight @ family.loss(x.y, family.mean(eta)) for eta in etas]
            return np.append(np.where(np.isfinite(sums), sums, np.inf), x.weight.sum())

        return rows.reduce(one)


@dataclass(frozen=True)
class LossCurve:
    """The cross-validated loss at each place in a sequence, and its standard error between folds."""

    loss: Floats
    se: Floats

    @classmethod
    def of(
        cls,
        build: Callable[[Training], ModelSequence],
        training: Training,
        family: Family,
        count: int,
        folds: int,
        seed: int,
    ) -> "LossCurve":
        """The first `count` places. A fold whose sequence ends sooner stays at its last model."""

        def one(split: FoldSplit) -> Floats:
            models = build(split.train)
            sums = replace(models, coefficients=models.coefficients[:count]).losses(family, split.test)
            return np.append(np.pad(sums[:-1], (0, count + 1 - len(sums)), "edge"), sums[-1])

        splits = Splits(training, training.folds(folds, seed))
        sums = np.array(list(splits.map(one)))
        return cls(*pooled_over_folds(sums[:, :-1], sums[:, -1]))

    def choose(self, rule: str, sizes: Floats | None = None) -> int:
        return chosen_by(rule, self.loss, self.se, sizes)

    @property
    def columns(self) -> dict[str, Floats]:
        return {"loss": self.loss, "se": self.se}
