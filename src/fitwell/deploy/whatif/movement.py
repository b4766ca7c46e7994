"""Who moves, and how far, when one model takes the place of another."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.deploy.whatif.impact import left_unscored
from fitwell.deploy.whatif.population import Population, segmented

_PERCENTS, _POINTS = (2, 5, 10, 25), (1, 2, 5, 10)
_MOST_COLUMNS = 3


@dataclass(frozen=True, eq=False)
class Movement:
    """A row's `move` is relative for counts and amounts, a difference for a Gaussian target, and a difference of
    probabilities for classes. Of several classes, it is that of the class whose probability moves most.

    `bands` counts the rows by their move, `segments` has the totals and the mean move, and `typical` is the median
    size of a move. `switched` is the share of rows whose likeliest class, or side of the cut-off, changes.
    """

    rows: pl.DataFrame
    bands: pl.DataFrame
    segments: pl.DataFrame
    unit: str
    typical: float
    switched: float | None
    findings: tuple[Finding, ...]


def movement(first: Population, second: Population, by: Sequence[str]) -> Movement:
    """Without `by`, the segments are those of the columns that tell the moves apart best."""
    task, other = first.model.task, second.model.task
    if (task.target, task.classes) != (other.target, other.classes):
        raise FitwellError(
            f"The models must predict the same target, with the same classes, but one predicts `{task.target}` and "
            f"the other `{other.target}`. Compare two models of one target."
        )
    old, new = first.means(), second.means()
    kept = ~np.isnan(old[:, 0] + new[:, 0])
    findings = left_unscored(kept, "by both models")
    at = np.arange(len(old)), np.abs(new - old).argmax(axis=1)
    move, switched = new[at] - old[at], None
    if task.family.has_classes:
        unit, move, steps = "points", 100 * move, np.array(_POINTS, float)
        cutoffs = [0.5 if side.model.cutoff is None else side.model.cutoff for side in (first, second)]
        sides = [
            p.argmax(axis=1) if task.outputs > 1 else p[:, 0] >= c for p, c in zip((old, new), cutoffs, strict=True)
        ]
        switched = float(np.mean((sides[0] != sides[1])[kept]))
    elif task.family.support.is_real:
        spread = float(np.sqrt(np.mean(move[kept] ** 2))) or 1.0
        unit, steps = "", float(f"{spread:.1g}") * np.array([0.2, 0.5, 1, 2])
    else:
        unit, move, steps = "%", 100 * move / np.where(old[at] == 0, 1, old[at]), np.array(_PERCENTS, float)

    segments = first.segments(by or _telling(first, second, move))
    weight, counts = np.where(kept, first.weight, 0)[:, None], segments.sums(kept.astype(float))
    table = {"by": [c or None for c, _ in segments.labels], "segment": [label for _, label in segments.labels]}
    figures = {"rows": counts.astype(int)}
    if task.outputs == 1:
        figures |= {n: segments.sums(weight * np.nan_to_num(p))[:, 0] for n, p in (("first", old), ("second", new))}
        figures["mean_move"] = segments.sums(np.nan_to_num(move)) / np.maximum(counts, 1)
    figures["mean_size"] = segments.sums(np.abs(np.nan_to_num(move))) / np.maximum(counts, 1)
    label = {"class": pl.Series(task.classes).gather(at[1])} if task.outputs > 1 else {}
    return Movement(
        pl.DataFrame(label | {"first": old[at], "second": new[at], "move": move}, nan_to_null=True),
        _bands(move[kept], steps, unit),
        pl.DataFrame(table | figures, schema_overrides={"by": pl.String}),
        unit,
        float(np.median(np.abs(move[kept]))),
        switched,
        tuple(findings),
    )


def with_unit(size: float, unit: str) -> str:
    return f"{size:g}{unit}" if unit == "%" else f"{size:g} {unit}".strip()


def _bands(move: Floats, steps: Floats, unit: str) -> pl.DataFrame:
    sizes = [f"{low:g} to {with_unit(high, unit)}" for low, high in pairwise(steps)]
    sizes.append(f"over {with_unit(steps[-1], unit)}")
    labels = [*(f"down {s}" for s in sizes[::-1]), f"within {with_unit(steps[0], unit)}", *(f"up {s}" for s in sizes)]
    places = len(steps) + np.sign(move).astype(int) * np.searchsorted(steps, np.abs(move))
    counts = np.bincount(places, minlength=len(labels))
    return pl.DataFrame({"move": labels, "rows": counts, "share": counts / len(move)})


def _telling(first: Population, second: Population, move: Floats) -> list[str]:
    """The columns whose segments account for most of the variance of the moves."""
    known, explained = ~np.isnan(move), {}
    centred = move[known] - move[known].mean()
    for name in dict.fromkeys([*first.model.predictor.columns, *second.model.predictor.columns]):
        if name in first.frame.columns:
            codes = segmented(first.frame[name]).index[known]
            explained[name] = np.sum(np.bincount(codes, centred) ** 2 / np.maximum(np.bincount(codes), 1))
    return sorted(explained, key=lambda name: -explained[name])[:_MOST_COLUMNS]
