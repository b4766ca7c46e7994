"""A Cox model's rows as the engine wants them, and the sums that inference takes over them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.metrics import Estimate
from fitwell.design.terms import Design, Term
from fitwell.engine.concordance import concordance
from fitwell.engine.cox import CoxBlock, PartialLikelihood, RiskCells, RiskSets, ScoreResiduals, cell_keys
from fitwell.engine.matrix import Matrix
from fitwell.engine.problem import Problem
from fitwell.fitted.hypotheses import Test
from fitwell.fitted.linear import Linear
from fitwell.learn.inference.covariance import totals_by_key
from fitwell.table.keys import keys
from fitwell.table.offending_rows import OffendingRows
from fitwell.table.samples import sampled
from fitwell.table.source import OFFSET, WEIGHT, Rows, Y
from fitwell.table.values import numbers

MAX_RANKED_ROWS = 5_000_000  # for the concordance, which holds some numbers for each; its error is then about 0.0002


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Rows whose Y marks the event. The `design` has an intercept, which the baseline hazard stands in for."""

    rows: Rows
    duration: str
    design: Design
    strata: Term | None
    efron: bool

    @cached_property
    def event_times(self) -> Floats:
        def distinct(frame: pl.DataFrame) -> Floats:
            return np.unique(numbers(frame[self.duration])[frame[Y].to_numpy() > 0])

        return np.unique(np.concatenate(list(self.rows.map(distinct))))

    @cached_property
    def shift(self) -> Floats:
        """Taken off the numbers, so that exp(η) stays in range."""
        return Problem.of(self.rows.map(self.design.encode), keep=False).shift

    @cached_property
    def likelihood(self) -> PartialLikelihood:
        design = self.design
        duration = self.duration
        strata = self.strata
        times = self.event_times
        shift = self.shift

        def keyed(frame: pl.DataFrame) -> CoxBlock:
            block = design.encode(frame)
            own = cell_keys(times, numbers(frame[duration]), block.y, _strata(strata, frame))
            return CoxBlock(Matrix(block, shift), *np.unique(own, return_inverse=True))

        def totals(block: CoxBlock) -> pl.DataFrame:
            sums = {"rows": np.bincount(block.place), "weight": np.bincount(block.place, block.x.weight)}
            return pl.DataFrame(
                {"key": block.cells} | sums, {"key": pl.Int64, "rows": pl.Float64, "weight": pl.Float64}
            )

        blocks = self.rows.map(keyed).cache()
        table = (
            pl.concat(blocks.map(totals)).sort("key", maintain_order=True).group_by("key", maintain_order=True).sum()
        )
        cells = RiskCells(times, *(column.to_numpy() for column in table))
        known = cells.keys
        placed = blocks.map(lambda block: CoxBlock(block.x, np.searchsorted(known, block.cells), block.place)).cache()
        return PartialLikelihood(placed, cells, design.layout.width - 1, self.efron)

    def concordance(self, linear: Linear) -> Estimate:
        duration = self.duration
        strata = self.strata

        def columns(frame: pl.DataFrame) -> Floats:
            risk = linear.eta(frame) + frame[OFFSET].to_numpy()
            return np.array([numbers(frame[duration]), frame[Y], risk, frame[WEIGHT], _strata(strata, frame)])

        return concordance(*np.hstack(list(sampled(self.rows, MAX_RANKED_ROWS).map(columns))))

    def score_products(self, sets: RiskSets, cluster: str | None) -> tuple[Floats, int]:
        """The middle of Lin and Wei's sandwich, and the number of clusters, each of which is by default a row."""
        residuals = ScoreResiduals.of(sets)
        blocks = self.likelihood.blocks
        if cluster is None:
            return blocks.map(residuals).reduce(lambda scores: scores.T @ scores), self.rows.length
        if missing := self.rows.reduce(lambda frame: OffendingRows.of(frame, frame[cluster].is_null().to_numpy())):
            raise FitwellError(f"`{cluster}` is missing in {missing}. Fill it in, or leave those rows out.")
        labels = self.rows.map(lambda frame: keys([frame[cluster]], 0))
        totals = totals_by_key([totals_by_key([part]) for part in zip(labels, blocks.map(residuals), strict=True)])[1]
        return totals.T @ totals, len(totals)

    def proportional_hazards(self, linear: Linear) -> dict[str, Test]:
        """Grambsch and Therneau's score test of each term's product with 1 - S(t), the Kaplan-Meier estimate just
        before t, and of all those products together.
        """
        likelihood = self.likelihood
        cells = likelihood.cells
        size = len(cells.event_times) + 1
        at_risk = np.bincount(cells.reached, cells.rows, size)[::-1].cumsum()[::-1]
        survival = np.cumprod(1 - np.bincount(cells.reached, cells.events, size) / at_risk)
        clock = 1 - survival[np.maximum(cells.reached - 1, 0)]

        sets = likelihood.risk_sets(linear.coefficients)
        plain, crossed, squared = (likelihood.derivatives(sets, clock**power) for power in range(3))
        kept = np.setdiff1d(np.arange(likelihood.width), linear.aliased)
        cross = crossed.information[kept]
        variance = squared.information - cross.T @ np.linalg.solve(plain.information[np.ix_(kept, kept)], cross)

        def test(span: range) -> Test:
            own = np.intersect1d(span, kept)
            scale = np.sqrt(np.diag(plain.information)[own])
            score = crossed.score[own] / scale
            inverse = np.linalg.pinv(variance[np.ix_(own, own)] / np.outer(scale, scale), hermitian=True)
            return Test.of(float(score @ inverse @ score), len(own))

        return {
            label: test(span) for label, span in (linear.design.groups | {"(all)": range(likelihood.width)}).items()
        }


def _strata(term: Term | None, frame: pl.DataFrame) -> Ints:
    return np.zeros(len(frame), np.int64) if term is None else term.codes(frame) - 1
