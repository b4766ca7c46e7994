"""Iterative refinement of least squares, with residuals in extended precision where the processor has it."""

import numpy as np
from numpy.typing import NDArray

from fitwell.core.arrays import Floats
from fitwell.core.block import Block
from fitwell.engine.cholesky import Cholesky
from fitwell.engine.problem import Problem

_Long = NDArray[np.longdouble]


def refined(problem: Problem, factor: Cholesky, coefficients: Floats) -> tuple[Floats, float]:
    """Raw coefficients after corrections from the residuals, and the residual sum of squares."""
    beta = coefficients.astype(np.longdouble)
    for _ in range(1 if factor.condition < np.inf else 3):
        sums = problem.blocks.reduce(lambda block: _residual_sums(block, beta, problem.shift))  # noqa: B023
        gradient = sums[:-1].astype(float)
        step = factor.solve(gradient)
        beta = beta + problem.raw(step)
    return beta.astype(float), max(0.0, float(sums[-1] - step @ gradient))


def _residual_sums(block: Block, beta: _Long, shift: Floats) -> _Long:
    """X'Wr for the shifted columns, then r'Wr."""
    layout = block.layout
    residual = block.y.astype(np.longdouble) - block.offset - (beta[0] if layout.intercept else 0)
    for column, values in zip(layout.numbers, block.numbers, strict=True):
        residual -= beta[column] * values
    for span, code in zip(layout.codes, block.codes, strict=True):
        residual -= np.append(0, beta[span.start : span.stop])[code]
    score = block.weight * residual
    sums = np.zeros(layout.width + 1, np.longdouble)
    sums[: layout.intercept] = score.sum()
    sums[-1] = score @ residual
    for column, values in zip(layout.numbers, block.numbers, strict=True):
        sums[column] = (values.astype(np.longdouble) - shift[column]) @ score
    for span, code in zip(layout.codes, block.codes, strict=True):
        sums[span.start : span.stop] = np.bincount(code, score.astype(float), len(span) + 1)[1:]
    return sums
