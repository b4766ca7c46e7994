"""The association of every pair of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse, stats

from fitwell.assess.association import Variate, between, cramers_v, crossed
from fitwell.core.arrays import Floats, Mask
from fitwell.core.display import MAX_ROWS, Result, View
from fitwell.core.errors import FitwellError, require_choice
from fitwell.table.reading.read import read_table
from fitwell.table.schema import find_columns

MAX_COLUMNS = 2000  # a guard on time: that makes two million pairs


@dataclass(frozen=True, eq=False, repr=False)
class Associations(Result):
    """`values` holds each pair's measure, as `association` picks it, over the rows that have both columns."""

    variates: tuple[Variate, ...]
    values: Floats
    method: str = "pearson"

    _internal = ("strongest", "variates")

    @property
    def columns(self) -> list[str]:
        return [variate.name for variate in self.variates]

    def matrix(self) -> pl.DataFrame:
        """A row and a column for each column, in the order of `columns`."""
        return pl.DataFrame(dict(zip(self.columns, self.values, strict=True))).fill_nan(None)

    def pairs(self, most: int = 50) -> pl.DataFrame:
        """The strongest pairs, with their tests. The p-values make no allowance for the pairs having been picked."""
        first, second = np.triu_indices(len(self.variates), 1)
        strength = np.abs(self.values[first, second])
        picked = np.argsort(-strength, kind="stable")[: min(most, np.count_nonzero(~np.isnan(strength)))]
        found = [between(self.variates[first[i]], self.variates[second[i]]) for i in picked]
        rows = [
            (*one.columns, one.measure, one.value, one.spearman, one.rows, one.significance[0].test, one.p_value)
            for one in found
            if one.significance
        ]
        schema = {"first": str, "second": str, "measure": str, "value": float, "spearman": float, "rows": int}
        return pl.DataFrame(rows, schema | {"test": str, "p_value": float}, orient="row")

    def strongest(self, most: int) -> "Associations":
        """The columns that have the strongest partners."""
        best = np.nan_to_num(np.abs(self.values) - np.eye(len(self.values))).max(axis=0)
        kept = np.sort(np.argsort(-best, kind="stable")[:most])
        return Associations(tuple(self.variates[i] for i in kept), self.values[np.ix_(kept, kept)], self.method)

    def _view(self) -> View:
        return [f"The strongest associations among {len(self.variates):,} columns", self.pairs(MAX_ROWS)]


def associations(data: Any, columns: Sequence[str] | None = None, *, method: str = "pearson") -> Associations:
    """The association of every pair of columns, each measured as by `association`.

    Parameters
    ----------
    data
        A frame, a file, or a folder or pattern of files.
    columns
        By default, all that can be measured.
    method
        The correlation of two numbers: "pearson" or "spearman".

    Returns
    -------
    Associations
        With `matrix()`, and `pairs()` for the strongest with their tests.

    Examples
    --------
    >>> fw.associations(policies, ["age", "bonus", "region"], method="spearman").matrix()
    """
    frame = read_table(data).frame
    names = find_columns([columns] if isinstance(columns, str) else columns or frame.columns, frame.columns)
    if not 2 <= len(names) <= MAX_COLUMNS:
        raise FitwellError(f"Associations take from 2 to {MAX_COLUMNS:,} columns, not {len(names):,}. Name `columns`.")
    return among([Variate.of(frame[name]) for name in names], method)


def among(variates: Sequence[Variate], method: str = "pearson") -> Associations:
    require_choice("correlation", method, ("pearson", "spearman"))
    x = np.column_stack([variate.values for variate in variates])
    known = ~np.isnan(x)
    numbers = [i for i, variate in enumerate(variates) if variate.levels is None]
    categories = [i for i, variate in enumerate(variates) if variate.levels is not None]
    centred = _centred(x, known)
    values = _pearson(centred, known)
    if method == "spearman":
        values[np.ix_(numbers, numbers)] = _spearman(x[:, numbers], known[:, numbers])
    own = centred[:, numbers]
    present = known[:, numbers].astype(float)
    for i in categories:
        if not variates[i].is_ordered:
            values[i, numbers] = values[numbers, i] = _ratios(x[:, i], own, present)
    codes = {i: np.nan_to_num(x[:, i]).astype(int) for i in categories}
    for i, j in combinations(categories, 2):
        both = known[:, i] & known[:, j]
        values[i, j] = values[j, i] = cramers_v(crossed(codes[i][both], codes[j][both])) if both.any() else np.nan
    np.fill_diagonal(values, np.where(centred.any(axis=0), 1, np.nan))
    return Associations(tuple(variates), values, method)


def _centred(x: Floats, known: Mask) -> Floats:
    """About a value of its own, so that a constant is exactly 0; so is what is missing."""
    middle = [np.median(column[has]) if has.any() else 0 for column, has in zip(x.T, known.T, strict=True)]
    return np.where(known, x - middle, 0)


def _pearson(x: Floats, known: Mask) -> Floats:
    """The sums over each pair's shared rows are products of matrices, as what is missing is 0."""
    present = known.astype(float)
    counts = present.T @ present
    sums = x.T @ present
    raw = np.square(x).T @ present
    with np.errstate(all="ignore"):
        squares = raw - sums**2 / counts
        squares[(squares <= 1e-12 * raw) | (counts < 3)] = np.nan
        return np.asarray(np.clip((x.T @ x - sums * sums.T / counts) / np.sqrt(squares) / np.sqrt(squares.T), -1, 1))


def _spearman(x: Floats, known: Mask) -> Floats:
    """Columns that lack different rows are ranked again over the rows that they share."""
    if not x.size:
        return np.zeros((x.shape[1], x.shape[1]))
    ranks = stats.rankdata(x, axis=0, nan_policy="omit")
    values = _pearson(_centred(ranks, known), known)
    places = np.nan_to_num(2 * ranks.T).astype(int)
    patterns = [hash(has.tobytes()) for has in known.T]
    for i, j in combinations(range(x.shape[1]), 2):
        if patterns[i] != patterns[j] and not np.isnan(values[i, j]):
            both = known[:, i] & known[:, j]
            ties = [(np.bincount(places[k][both]), places[k][both]) for k in (i, j)]
            values[i, j] = values[j, i] = np.corrcoef([(n.cumsum() - n / 2)[place] for n, place in ties])[0, 1]
    return values


def _ratios(codes: Floats, x: Floats, present: Floats) -> Floats:
    """The correlation ratio of each column of numbers with one category."""
    rows = np.flatnonzero(~np.isnan(codes))
    if not len(rows):
        return np.full(x.shape[1], np.nan)
    dummies = sparse.csr_array(
        (np.ones(len(rows)), (codes[rows].astype(int), rows)), (int(codes[rows].max()) + 1, len(x))
    )
    counts = dummies @ present
    sums = dummies @ x
    raw = np.einsum("ij,ij,i->j", x, x, ~np.isnan(codes))
    count = counts.sum(axis=0)
    levels = np.count_nonzero(counts, axis=0)
    with np.errstate(all="ignore"):
        flat = sums.sum(axis=0) ** 2 / count
        share = ((sums**2 / np.maximum(counts, 1)).sum(axis=0) - flat) / (raw - flat)
    defined = (raw - flat > 1e-12 * raw) & (levels > 1) & (count > levels)
    return np.where(defined, np.sqrt(np.clip(share, 0, 1)), np.nan)
