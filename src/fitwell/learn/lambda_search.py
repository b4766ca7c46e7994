"""The elastic net's search for λ: the losses that it is made on, and what it finds."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.block import Block, Layout
from fitwell.core.families import Family
from fitwell.design.terms import Design
from fitwell.engine.net.fold_sorted_block import FoldSortedBlock
from fitwell.engine.net.losses import MAX_GRAM_COLUMNS, DevianceLosses, LeastSquaresLosses, Losses, WideDevianceLosses
from fitwell.engine.net.path import Path
from fitwell.engine.net.softmax import MultinomialLosses
from fitwell.engine.net.sparse_block import SparseBlock
from fitwell.engine.parameters import solve_with_parameters
from fitwell.engine.problem import Problem
from fitwell.table.source import Source
from fitwell.table.splits.folds import Folds


@dataclass(frozen=True)
class LambdaSearch:
    """A path for each l1 ratio, and the fit that was chosen: step `step` of `path`.

    `coefficients` has that path's estimates on the scale of the data, a row for each lambda. `classes` is empty
    unless there are more than two.
    """

    design: Design
    family: Family
    classes: tuple[str, ...]
    paths: tuple[Path, ...]
    path: Path
    step: int
    coefficients: Floats
    rows: int
    folds: int
    null_deviance: float
    weight: float

    def standardised(self, path: Path) -> Floats:
        """A path's effects per standard deviation of each column, without the intercept."""
        return path.b[:, len(self.classes) or 1 :]

    def labels(self) -> pl.DataFrame:
        """The term, and the class if each has its own, of every entry in a row of `coefficients`."""
        terms = pl.DataFrame({"term": self.design.names})
        return (
            terms.join(pl.DataFrame({"class": self.classes}), how="cross", maintain_order="left_right")
            if self.classes
            else terms
        )


def losses_for(design: Design, blocks: Source[Block], family: Family, folds: Folds | None, outputs: int) -> Losses:
    """The form of the losses that suits the family and the width of the design."""
    if outputs > 1:
        return MultinomialLosses(blocks, family, folds, outputs)
    if design.layout.width > MAX_GRAM_COLUMNS:
        return WideDevianceLosses(blocks, family, folds)
    if family.is_least_squares and not isinstance(blocks.first(), SparseBlock):
        return LeastSquaresLosses(blocks, family, folds)
    return DevianceLosses(blocks, family, folds)


def entropy(sorted_block: FoldSortedBlock, family: Family) -> float:
    """The log loss of the tested rows at their own proportions, which the deviance leaves out."""
    y = sorted_block.block.y[sorted_block.edges[1] :]
    weight = sorted_block.block.weight[sorted_block.edges[1] :]
    return float(weight @ family.loss(y, y)) if family.is_binary else 0.0


def with_parameters(losses: Losses, b: Floats, family: Family) -> Family:
    """The family with its likeliest parameters, given a fit's linear predictor as an offset."""
    beta = losses.scaling.shifted(np.array([-1]), b[None])

    def held(sorted_block: FoldSortedBlock) -> Block:
        block = sorted_block.block
        return Block(Layout(), (), (), block.y, block.weight, block.offset + sorted_block.times(beta)[0])

    return solve_with_parameters(Problem.of(losses.sorted_blocks.map(held)), family)[1]
