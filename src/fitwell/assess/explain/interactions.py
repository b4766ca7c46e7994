"""Friedman and Popescu's H: how much of two columns' joint effect is more than the sum of their own."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from itertools import combinations
from math import comb, isqrt
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.explain.probing import (
    Alteration,
    leading_columns,
    predict_altered,
    predictors_named,
    reference_sample,
    rows_within_budget,
)
from fitwell.assess.inputs import Fitted, conformed
from fitwell.core.arrays import Floats, Ints
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, require_whole
from fitwell.fitted.model import Model
from fitwell.fitted.model_of import model_of

_WORK = 2.5e8  # steps down a tree for all the pairs; a judgement of how long a user will wait
_MAX_COLUMNS = 6  # that are paired by default, which makes 15 pairs
_MIN_ROWS = 40  # in the sample, however costly the model; a judgement
_MAX_ROWS = 150  # each effect takes the square of this many predictions
_MAX_NAMED = 30  # a guard on time: that makes 435 pairs


@dataclass(frozen=True)
class Interaction:
    """With F the centred partial dependence of η, `strength` is the root mean square of F₁₂ - F₁ - F₂ over the rows.
    `h` is its ratio to that of F₁₂. Two columns that hardly matter can have a large H, but not a large strength.
    """

    first: str
    second: str
    h: float
    strength: float


@dataclass(frozen=True, eq=False, repr=False)
class Interactions(Result):
    """Pairs from the strongest down, on the scale of the `link`, from a sample of `rows`."""

    pairs: tuple[Interaction, ...]
    link: str
    rows: int

    def table(self) -> pl.DataFrame:
        schema = {"first": pl.String, "second": pl.String, "h": pl.Float64, "strength": pl.Float64}
        return pl.DataFrame([astuple(pair) for pair in self.pairs], schema, orient="row")

    def _view(self) -> View:
        return [self.table()]


def interactions_of(
    model: Model,
    frame: pl.DataFrame,
    columns: Sequence[str] | None = None,
    *,
    rows: int | None = None,
    effort: float = 1.0,
    seed: int = 0,
) -> Interactions:
    """Of all pairs of the `columns` that the model uses, by default its six leading ones."""
    names = leading_columns(model, frame, _MAX_COLUMNS, seed) if columns is None else columns
    names = [name for name in names if name in model.predictor.columns]
    each_effect = rows_within_budget(model, effort * _WORK) // max(comb(len(names) + 1, 2), 1)
    sample, volume = reference_sample(
        model, frame, rows or int(np.clip(isqrt(each_effect), _MIN_ROWS, _MAX_ROWS)), seed
    )
    share = volume / volume.sum()

    def alteration(group: tuple[str, ...], first: Ints) -> Alteration:
        donors = np.repeat(first, len(sample))
        return Alteration(np.tile(np.arange(len(sample)), len(first)), {name: sample[name][donors] for name in group})

    def effect(eta: Floats, place: Ints) -> Floats:
        """The partial dependence at each row's own values."""
        eta = eta.reshape(place.max() + 1, len(sample), -1)
        if model.task.linear_predictors > 1:  # only differences between the classes' η mean anything
            eta = eta - eta.mean(axis=2, keepdims=True)
        known = np.isfinite(eta)
        mean = (share @ np.where(known, eta, 0) / (share @ known))[place]
        return np.asarray(mean - share @ mean)

    def size(values: Floats) -> float:
        return float(np.sqrt(np.mean(share @ values**2)))

    groups = [*combinations(names, 1), *combinations(names, 2)]
    distinct = [_distinct(sample, group) for group in groups]  # equal values are tried once
    alterations = [alteration(group, first) for group, (first, _) in zip(groups, distinct, strict=True)]
    etas = predict_altered(model, sample, alterations, link=True)
    effects = {group: effect(eta, place) for group, eta, (_, place) in zip(groups, etas, distinct, strict=True)}
    pairs = []
    for first, second in combinations(names, 2):
        joint = effects[first, second]
        strength = size(joint - effects[(first,)] - effects[(second,)])
        real = strength > 1e-7 * size(joint) > 1e-18
        pairs.append(Interaction(first, second, strength / size(joint) if real else 0.0, strength if real else 0.0))
    return Interactions(tuple(sorted(pairs, key=lambda pair: -pair.strength)), model.task.family.link, len(sample))


def _distinct(frame: pl.DataFrame, columns: tuple[str, ...]) -> tuple[Ints, Ints]:
    """The first row with each combination of values, and the place of each row's combination among those."""
    code = frame.select(pl.struct(columns).rank("dense")).to_series().to_numpy()
    return np.unique(code, return_index=True, return_inverse=True)[1:]


def interactions(
    model: Fitted, data: Any, columns: Iterable[str] | None = None, *, rows: int | None = None, seed: int = 0
) -> Interactions:
    """Friedman and Popescu's H for each pair of columns, on the scale of the link, where a GLM of main effects has
    none.

    The work grows with the squares of `rows` and of the number of columns.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        The rows to average over. They need no target.
    columns
        Those to pair; by default the six leading ones.
    rows
        The size of the sample. By default it follows the cost of scoring the model.
    seed
        Seeds all that is random, so that the same seed gives the same result.

    Returns
    -------
    Interactions
        With `table()`, from the strongest pair down.

    Examples
    --------
    >>> fw.interactions(model, policies, ["age", "bonus", "region"]).table()
    """
    require_whole("rows", 2 if rows is None else rows, 2)
    require_whole("seed", seed, 0)
    frozen = model_of(model)
    names = None if columns is None else predictors_named(frozen, columns)
    if names is not None and not 2 <= len(names) <= _MAX_NAMED:
        raise FitwellError(f"Name from 2 to {_MAX_NAMED} columns to pair, not {len(names)}.")
    if rows is not None and rows > 3000:
        raise FitwellError(f"Every row is tried with every other, so `rows` can be at most 3,000, not {rows:,}.")
    return interactions_of(frozen, conformed(frozen, data), names, rows=rows, seed=seed)
