"""Asking a model about altered rows, within a budget of work."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.threads import each
from fitwell.fitted.model import Model, offsets, unscored
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.schema import match_column
from fitwell.table.source import OFFSET

_BATCH_CELLS = 2_000_000  # of altered rows that are scored at once: 16 MB
_BATCH_ROWS = 16_384  # the same for a narrow table; a judgement, large enough to hide the cost of a call
_SCREENED_ROWS = 200  # which give each contribution's spread to about 5%


def rows_within_budget(model: Model, work: float) -> int:
    """How many rows can be scored with so much work. Its unit is one step down a tree."""
    return int(work / (50 + model.predictor.cost + 4 * len(model.columns)))


class Alteration(NamedTuple):
    """Some rows of a frame, with other `values` in some columns."""

    rows: Ints
    values: Mapping[str, pl.Series]


def predict_altered(
    model: Model, frame: pl.DataFrame, alterations: Sequence[Alteration], link: bool = False
) -> list[Floats]:
    """The means of each alteration's rows, or with `link` their η.

    Small alterations are scored together, since a call to a large blend costs as much as hundreds of rows.
    """
    frame = frame[[*model.predictor.columns, OFFSET]]
    size = min(_BATCH_ROWS, 1 + _BATCH_CELLS // frame.width)
    edges = np.cumsum([0, *(len(alteration.rows) for alteration in alterations)]).tolist()

    def altered(alteration: Alteration, part: slice) -> pl.DataFrame:
        columns = (column[part].alias(name) for name, column in alteration.values.items())
        return frame[alteration.rows[part]].with_columns(columns)

    def batch(start: int) -> Floats:
        parts = [
            altered(alteration, slice(max(start - first, 0), start + size - first))
            for alteration, (first, end) in zip(alterations, pairwise(edges), strict=True)
            if first < start + size and start < end
        ]
        together = pl.concat(parts, rechunk=True)
        return model.predictor.eta(together) if link else model.mean(together)

    batches = list(each(batch, range(0, edges[-1], size)))
    return np.split(np.concatenate(batches), edges[1:-1]) if batches else []


def columns_read(model: Model, refits: Sequence[Model]) -> list[str]:
    """By a model, and by its given or stored refits, which may have chosen others."""
    others = [refit.predictor for refit in refits] or (model.profile.refits if model.profile else ())
    return list(dict.fromkeys(name for predictor in (model.predictor, *others) for name in predictor.columns))


def per_unit(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    """Conformed rows, to be scored as if each had an exposure of 1."""
    return frame.with_columns(pl.Series(OFFSET, offsets(replace(model.task, exposure=None), frame)))


def reference_sample(model: Model, frame: pl.DataFrame, count: int, seed: int) -> tuple[pl.DataFrame, Floats]:
    """At most so many rows that the model can score, each with an exposure of 1, and the volume that they stand for."""
    volume = Outcomes(model.task, frame).volume
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(volume > 0))[: 2 * count + 100]
    sample = per_unit(model, frame[rows])
    kept = np.flatnonzero(~unscored(model.mean(sample[:count])))
    if len(kept) < count:  # the spare rows make up for those that cannot be scored
        kept = np.flatnonzero(~unscored(model.mean(sample)))[:count]
    if not len(kept):
        raise FitwellError("The model can score none of these rows. Give rows like those that it was fitted to.")
    return sample[kept], volume[rows[kept]]


def leading_columns(model: Model, frame: pl.DataFrame, most: int, seed: int) -> list[str]:
    """The model's columns or, if there are too many, those whose contributions vary most. The target plays no part."""
    columns = model.predictor.columns
    if len(columns) <= most:
        return columns
    sizes = dict.fromkeys(columns, 0.0)
    contributions = model.predictor.contributions(reference_sample(model, frame, _SCREENED_ROWS, seed)[0])
    for label, part in contributions.parts.items():
        for name in contributions.columns[label]:
            sizes[name] += float(np.sum(np.std(part, axis=0)))
    return sorted(columns, key=lambda name: -sizes[name])[:most]


def predictors_named(model: Model, names: str | Iterable[str]) -> list[str]:
    """The model's own names for some of its columns."""
    found = []
    columns = model.predictor.columns
    for name in [names] if isinstance(names, str) else names:
        if (own := match_column(str(name), columns)) is None:
            raise FitwellError(f"The model does not use a column `{name}`. {suggestion(str(name), columns)}")
        found.append(own)
    return list(dict.fromkeys(found))
