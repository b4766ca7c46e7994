"""Wald tests of linear hypotheses about coefficients, and the variance inflation of terms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, nan

import numpy as np
import polars as pl
from scipy.linalg import null_space, solve_triangular

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, suggestion
from fitwell.fitted.coefficients import wald_table
from fitwell.fitted.hypotheses import Test
from fitwell.fitted.linear import Linear

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"  # an unsigned number in a hypothesis


@dataclass(frozen=True)
class Hypothesis:
    """`weights` @ β = `values`, over the coefficients of one class after another's."""

    weights: Floats
    values: Floats

    @classmethod
    def none_of(cls, linear: Linear, columns: Sequence[int]) -> "Hypothesis":
        """That these columns have no effect in any class, as far as aliasing lets that be tested."""
        weights = np.eye(linear.design.layout.width)[list(columns)]
        if linear.aliased:
            ties = (weights @ linear.null_space).T
            weights = null_space(ties / np.maximum(np.abs(ties).max(axis=1, initial=0), 1e-300)[:, None]).T @ weights
            weights[np.abs(weights) < 1e-12] = 0
        if linear.coefficients.ndim == 2:
            weights = np.kron(np.eye(linear.coefficients.shape[1])[1:], weights).astype(float)
        return cls(weights, np.zeros(len(weights)))

    @classmethod
    def read(cls, linear: Linear, classes: Sequence[str], texts: Sequence[str]) -> "Hypothesis":
        """Each text is a term, or an equation such as `2 * a - b = 1`, whose right side is 0 if it is left out."""
        if not texts or not all(isinstance(text, str) for text in texts):
            raise FitwellError("Give one or more hypotheses as text, such as 'age = 1', 'a - b = 0' or 'region'.")
        names = linear.design.names
        groups = {_bare(label): span for label, span in linear.design.groups.items()}
        if linear.coefficients.ndim == 2:
            names = [f"{name}|{label}" for label in classes for name in names]
        parts = []
        for text in texts:
            if _bare(text) in groups:
                parts.append(cls.none_of(linear, groups[_bare(text)]))
                continue
            weights, value = _equation(text, names)
            by_class = weights.reshape(-1, linear.design.layout.width)
            ties = linear.null_space if linear.aliased else np.zeros((by_class.shape[1], 0))
            if (np.abs(by_class @ ties) > 1e-7 * np.abs(by_class) @ np.abs(ties)).any():
                raise FitwellError(f"`{text}` cannot be tested, as its terms are aliased. Drop the redundant ones.")
            parts.append(cls(weights[None], np.array([value])))
        return cls(np.vstack([part.weights for part in parts]), np.concatenate([part.values for part in parts]))

    def test(self, linear: Linear, df_residual: float = inf) -> Test:
        """Jointly. It is null if an estimate has no valid error, or if there are too few clusters for so many tests."""
        gap = self.weights @ linear.coefficients.T.ravel() - self.values
        root = roots(linear, self.weights)
        if not len(gap) or np.isnan(root).any():
            return Test(nan, nan, len(gap))
        scaled = self.weights / np.maximum(np.abs(self.weights).max(axis=1), 1e-300)[:, None]
        df = int(np.linalg.matrix_rank(scaled))
        lengths = np.linalg.norm(root, axis=1)
        if not lengths.all():
            return Test(nan, nan, df)
        z, _, rank, _ = np.linalg.lstsq(root / lengths[:, None], gap / lengths, rcond=1e-11)
        if rank < df:
            return Test(nan, nan, df)
        if df < len(gap) and not np.allclose(root @ z / lengths, gap / lengths, atol=1e-6):
            raise FitwellError("The hypotheses contradict one another. Leave one out.")
        return Test.of(float(z @ z), df, df_residual)

    def table(self, linear: Linear, df: float, level: float) -> pl.DataFrame:
        """One by one: each left side's estimate and interval, and the test against its right side."""
        errors = np.linalg.norm(roots(linear, self.weights), axis=1)
        return wald_table(self.weights @ linear.coefficients.T.ravel(), errors, df, level, self.values)


def roots(linear: Linear, weights: Floats) -> Floats:
    """Rows whose products are the covariances of `weights` @ β; NaN for one that rests on an invalid estimate."""
    if linear.root is None:
        raise FitwellError(
            "A penalised fit has no valid standard errors. Fit without the penalty, or use fw.bootstrap."
        )
    invalid = np.isnan(linear.root).any(axis=1)
    result: Floats = weights @ np.nan_to_num(linear.root)
    result[(weights[:, invalid] != 0).any(axis=1)] = nan
    return result


def inflation(linear: Linear, root: Floats) -> pl.DataFrame:
    """Fox and Monette's generalised VIF, det R_tt × det (R⁻¹)_tt for a term t and the correlations R of the estimates.

    `error_ratio` is its 2df-th root: how many times wider collinearity makes the term's intervals. An aliased term has
    infinite inflation.
    """
    design = linear.design
    width = linear.design.layout.width
    rows = np.flatnonzero((root != 0).any(axis=1) & (np.arange(len(root)) % width >= design.intercept))
    upper = np.linalg.qr((root[rows] / np.linalg.norm(root[rows], axis=1)[:, None]).T).R
    inverse = solve_triangular(upper, np.eye(len(rows))).T if len(rows) else upper
    records = []
    for label, span in design.groups.items():
        own = np.isin(rows % width, span)
        log_vif: float = sum(np.linalg.slogdet(part[:, own].T @ part[:, own])[1] for part in (upper, inverse))
        if not span or (linear.aliased and linear.null_space[span].any()):
            log_vif = inf
        records.append((label, np.exp(log_vif), int(own.sum()), np.exp(log_vif / max(2 * own.sum(), 1))))
    schema = {"term": pl.String, "vif": pl.Float64, "df": pl.Int64, "error_ratio": pl.Float64}
    return pl.DataFrame(records, schema, orient="row")


def _bare(text: str) -> str:
    return re.sub(r"[\s`]", "", text)


def _equation(text: str, names: list[str]) -> tuple[Floats, float]:
    """Names may hold any sign, so the longest that fits is taken."""
    known = "|".join(map(re.escape, sorted(map(_bare, names), key=len, reverse=True)))
    piece = re.compile(rf"(=?)([+-]?)(?:(?:({_NUMBER})\*)?({known})|({_NUMBER}))(?=[-+=]|$)")
    places = {_bare(name): place for place, name in enumerate(names)}
    rest = _bare(text).replace("==", "=")
    side = 1
    weights = np.zeros(len(names))
    value = 0.0
    rest = _bare(text) if any("==" in name for name in names) else rest
    while rest:
        match = piece.match(rest)
        if match is None or (match[1] and side < 0):
            unknown = re.split(r"[-+=]", rest.lstrip("-+="))[0]
            raise FitwellError(
                f"`{text}` is not a term, or an equation in coefficients such as `2 * a - b = 1`: it cannot be read "
                f"from `{rest}`. {suggestion(unknown, names)}"
            )
        side = -1 if match[1] else side
        amount = side * float(match[2] + (match[3] or match[5] or "1"))
        if match[4]:
            weights[places[match[4]]] += amount
        else:
            value -= amount
        rest = rest[match.end() :]
    if not weights.any():
        raise FitwellError(f"`{text}` involves no coefficient. Write an equation such as `{names[-1]} = 1`.")
    return weights, value
