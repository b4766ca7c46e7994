"""A SciPy sparse matrix in place of a table. Its columns are `x0`, `x1` and so on, as an array's are."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fitwell.core.arrays import Floats
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import Column
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Design, Numbers, Term
from fitwell.engine.net.sparse_block import SparseBlock, SparseLayout
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.predictor import Predictor
from fitwell.learn.training import Training
from fitwell.table.reading.limits import require_width
from fitwell.table.source import ROW, Source
from fitwell.table.splits.folds import Folds


@dataclass(frozen=True)
class SparseTraining(Training):
    """The rows hold only the Task's columns. Their predictors are the rows of `matrix` that ROW names."""

    matrix: Any = None

    def design(self, preparation: Preparation | None = None) -> Design:
        return _plain_design(f"x{place}" for place in range(self.matrix.shape[1]))

    def blocks(self, design: Design, folds: Folds | None = None) -> Source[Block]:
        layout = SparseLayout(columns=self.matrix.shape[1])
        matrix = self.matrix

        def encode(frame: pl.DataFrame) -> Block:
            x = sparse.hstack([sparse.csr_array(np.ones((len(frame), 1))), matrix[frame[ROW].to_numpy() - 1]], "csr")
            rest = Design().encode(frame)
            return SparseBlock(layout, (), (), rest.y, rest.weight, rest.offset, folds.of(frame) if folds else None, x)

        return self.rows.map(encode)

    def model(self, predictor: Predictor) -> Model:
        return replace(super().model(predictor), inputs=_with_numbers(self.inputs, predictor.columns))


def compressed_rows(X: Any) -> Any:
    """Any sparse matrix, checked, as compressed rows of floats."""
    if X.ndim != 2 or not X.shape[1] or X.dtype.kind not in "biuf":
        raise FitwellError(f"A sparse X needs rows and columns of real numbers, and this has {X.shape} of {X.dtype}.")
    require_width(X.shape[1])
    matrix = sparse.csr_array(X, dtype=float)
    if len(unknown := np.flatnonzero(~np.isfinite(matrix.data))):
        row = np.searchsorted(matrix.indptr, unknown[0], side="right")
        column = matrix.indices[unknown[0]]
        raise FitwellError(f"A sparse X cannot hold NaN or infinity, and `x{column}` does in row {row:,}. Fill it in.")
    return matrix


def as_products(model: Model, coefficients: Floats, matrix: Any) -> tuple[Model, pl.DataFrame]:
    """A table of Xβ, and a model that gives for it what `model` would for X. The intercept leads `coefficients`."""
    products = (matrix @ coefficients[1:]).reshape(matrix.shape[0], coefficients[0].size)
    table = pl.DataFrame(products, [f"x{place}" for place in range(products.shape[1])], orient="row")
    weights = np.vstack([coefficients[0], np.eye(table.width)]).reshape(-1, *coefficients.shape[1:])
    predictor = Linear(_plain_design(table.columns), weights)
    return replace(model, predictor=predictor, inputs=_with_numbers(model.inputs, table.columns)), table


def _plain_design(names: Iterable[str]) -> Design:
    return Design(tuple(Term(name, (Numbers(name, (Column(name),)),)) for name in names))


def _with_numbers(inputs: Inputs, names: Iterable[str]) -> Inputs:
    return replace(inputs, kinds=inputs.kinds | dict.fromkeys(names, "number"))
