"""Clusters in words."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from fitwell.core.arrays import Ints
from fitwell.core.words import figure
from fitwell.design.rounding import value_text
from fitwell.table.schema import kind_of
from fitwell.table.values import coded, numbers

# In standard deviations.
_MAX_TRAITS = 4
_NOTABLE = 0.3  # standard deviations from the overall mean that are worth a mention; a judgement
_STRONG = 1.0  # and those that are called "much"
_MIN_ROWS = 5  # of a level that is named

_Trait = tuple[int, float, str]  # a cluster, how far it stands out, and the words


def described(frame: pl.DataFrame, labels: Ints, k: int) -> pl.DataFrame:
    """Each cluster by the columns in which its mean, or its share of a level, is furthest from that of all rows."""
    frame = frame.filter(labels >= 0)
    labels = labels[labels >= 0]
    traits: list[_Trait] = []
    for column in frame:
        traits += (_levels if kind_of(column.name, column.dtype) == "text" else _means)(column, labels, k)
    traits.sort(key=lambda trait: -trait[1])
    words = [[text for j, gap, text in traits if j == one and gap >= _NOTABLE][:_MAX_TRAITS] for one in range(k)]
    rows = np.bincount(labels, minlength=k)
    sentences = [
        f"{text[0].upper()}{text[1:]}." if (text := "; ".join(some)) else "Near the average." if count else "No rows."
        for some, count in zip(words, rows, strict=True)
    ]
    return pl.DataFrame(
        {"cluster": range(k), "rows": rows, "share": rows / max(rows.sum(), 1), "description": sentences}
    )


def _means(column: pl.Series, labels: Ints, k: int) -> Iterator[_Trait]:
    x = numbers(column)
    labels = labels[np.isfinite(x)]
    x = x[np.isfinite(x)]
    if not len(x) or x.min() == x.max():
        return
    dates = kind_of(column.name, column.dtype) == "date"
    counts = np.bincount(labels, minlength=k)
    for j in np.flatnonzero(counts).tolist():
        own = float(x[labels == j].mean())
        gap = (own - x.mean()) / x.std()
        side = (("earlier", "later") if dates else ("lower", "higher"))[int(gap > 0)]
        here, overall = (value_text(float(round(v)), True) if dates else figure(v) for v in (own, float(x.mean())))
        yield (
            j,
            abs(gap),
            f"{'much ' if abs(gap) >= _STRONG else ''}{side} `{column.name}` (mean {here} against {overall})",
        )


def _levels(column: pl.Series, labels: Ints, k: int) -> Iterator[_Trait]:
    names, places = coded(column)
    totals = np.bincount(places, minlength=len(names) + 1)
    overall = totals / max(len(places), 1)
    for j in np.unique(labels).tolist():
        counts = np.bincount(places[labels == j], minlength=len(totals))
        shares = counts / counts.sum()
        gaps = (shares - overall) / np.sqrt(np.maximum(overall * (1 - overall), 0.09)) * (counts >= _MIN_ROWS)
        best = max(np.flatnonzero(gaps == gaps.max()).tolist(), key=lambda place: [*names, ""][place])
        level = f"`{names[best]}`" if best < len(names) else "missing"
        yield j, gaps[best], f"`{column.name}` is {level} in {shares[best]:.0%} (against {overall[best]:.0%})"
