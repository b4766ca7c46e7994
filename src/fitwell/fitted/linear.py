"""A linear predictor: a design and its coefficients."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.design.terms import Design
from fitwell.fitted.contributions import Contributions
from fitwell.table.values import precoded

ESTIMABLE = 1e-6  # how far a row may stray into the null space, as a share of its size


@dataclass(frozen=True, eq=False)
class Linear:
    """η = Xβ. For more than two classes, `coefficients` has a column per class.

    `root` is S with SS' the covariance of the coefficients, where they have a valid one. `aliased` columns have
    coefficient 0, and a row x has a prediction only if x'`null_space` = 0: any other would depend on which column was
    set aside.

    `dispersion` is what counts or proportions showed in training, whatever their family assumes. `robust_root` is the
    root of a sandwich covariance, if one was asked for or they were overdispersed.
    """

    design: Design
    coefficients: Floats
    root: Floats | None = None
    aliased: tuple[int, ...] = ()
    null_space: Floats = field(default_factory=lambda: np.zeros((0, 0)))
    kind: Literal["linear"] = "linear"
    dispersion: float | None = None
    robust_root: Floats | None = None

    @property
    def columns(self) -> list[str]:
        return self.design.columns

    @property
    def parameters(self) -> int:
        return int(np.count_nonzero(self.coefficients))

    def eta(self, frame: pl.DataFrame) -> Floats:
        frame = precoded(frame, self.design.shared_columns)
        eta = _product(self.design, frame, self.coefficients)
        if self.aliased:
            gap = np.abs(_product(self.design, frame, self.null_space))
            rows = np.flatnonzero((gap > 0).any(axis=1))
            size = _product(self.design, frame[rows], np.abs(self.null_space), absolute=True)
            eta[rows[(gap[rows] > ESTIMABLE * size).any(axis=1)]] = np.nan
        return eta

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        parts: dict[str, Floats] = {}
        for term, span in self.design:
            parts[term.label] = parts.get(term.label, 0) + term.effect(frame, self.coefficients[span])
        return Contributions(np.sum(self.coefficients[: self.design.intercept], axis=0), parts)


def _product(design: Design, frame: pl.DataFrame, coefficients: Floats, absolute: bool = False) -> Floats:
    total: Floats = np.zeros((len(frame), *coefficients.shape[1:])) + np.sum(coefficients[: design.intercept], axis=0)
    with np.errstate(invalid="ignore", over="ignore"):
        for term, span in design:
            total += term.effect(frame, coefficients[span.start : span.stop], absolute)
    return total
