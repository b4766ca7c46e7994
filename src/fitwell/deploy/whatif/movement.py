"""Who moves, and how far, when one model takes the place of another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.deploy.whatif.impact import left_unscored
from fitwell.deploy.whatif.population import Population, segmented
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.premiums import Premiums

PERCENTS = (2, 5, 10, 25)  # the sizes of a relative move that part its bands
POINTS = (1, 2, 5, 10)  # and those of a move in a probability
MAX_COLUMNS = 3  # whose segments fit one screen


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
    task = first.model.task
    other = second.model.task
    if (task.target, task.classes) != (other.target, other.classes):
        raise FitwellError(
            f"The models must predict the same target, with the same classes, but one predicts `{task.target}` and "
            f"the other `{other.target}`. Compare two models of one target."
        )
    cutoffs = [0.5 if side.model.cutoff is None else side.model.cutoff for side in (first, second)]
    columns = [*first.model.predictor.columns, *second.model.predictor.columns]
    return _between(first, first.means(), second.means(), by, columns, cutoffs)


def movement_to_column(rows: Population, name: str, by: Sequence[str]) -> Movement:
    """With a column of the table as the second model."""
    model = rows.model
    column = rows.column(name, "given in place of a model, and no folder or file has that name")
    premiums = Premiums.of(column, Outcomes(model.task, rows.frame))
    cutoffs = [0.5 if model.cutoff is None else model.cutoff] * 2
    old = model.retransformed(rows.means())
    moved = _between(rows, old, premiums.means[:, None], by, model.predictor.columns, cutoffs)
    return replace(moved, findings=(*premiums.findings, *moved.findings))


def _between(
    rows: Population, old: Floats, new: Floats, by: Sequence[str], columns: Sequence[str], cutoffs: Sequence[float]
) -> Movement:
    task = rows.model.task
    kept = ~np.isnan(old[:, 0] + new[:, 0])
    findings = left_unscored(kept, "by both models")
    at = np.arange(len(old)), np.abs(new - old).argmax(axis=1)
    move = new[at] - old[at]
    switched = None
    if task.family.has_classes:
        unit = "points"
        move = 100 * move
        steps = np.array(POINTS, float)
        sides = [
            p.argmax(axis=1) if task.outputs > 1 else p[:, 0] >= c for p, c in zip((old, new), cutoffs, strict=True)
        ]
        switched = float(np.mean((sides[0] != sides[1])[kept]))
    elif task.family.support.is_real:
        spread = float(np.sqrt(np.mean(move[kept] ** 2))) or 1.0
        unit = ""
        steps = float(f"{spread:.1g}") * np.array([0.2, 0.5, 1, 2])
    else:
        unit = "%"
        move = 100 * move / np.where(old[at] == 0, 1, old[at])
        steps = np.array(PERCENTS, float)

    segments = rows.segments(by or telling_columns(rows, columns, move))
    weight = np.where(kept, rows.weight, 0)[:, None]
    counts = segments.sums(kept.astype(float))
    table = {"by": [c or None for c, _ in segments.labels], "segment": [label for _, label in segments.labels]}
    figures = {"rows": counts.astype(int)}
    if task.outputs == 1:
        figures |= {n: segments.sums(weight * np.nan_to_num(p))[:, 0] for n, p in (("first", old), ("second", new))}
        figures["mean_move"] = segments.sums(np.nan_to_num(move)) / np.maximum(counts, 1)
    figures["mean_size"] = segments.sums(np.abs(np.nan_to_num(move))) / np.maximum(counts, 1)
    label = {"class": pl.Series(task.classes).gather(at[1])} if task.outputs > 1 else {}
    return Movement(
        pl.DataFrame(label | {"first": old[at], "second": new[at], "move": move}, nan_to_null=True),
        move_bands(move[kept], steps, unit),
        pl.DataFrame(table | figures, schema_overrides={"by": pl.String}),
        unit,
        float(np.median(np.abs(move[kept]))),
        switched,
        tuple(findings),
    )


def with_unit(size: float, unit: str) -> str:
    return f"{size:g}{unit}" if unit == "%" else f"{size:g} {unit}".strip()


def move_bands(move: Floats, steps: Floats, unit: str) -> pl.DataFrame:
    sizes = [f"{low:g} to {with_unit(high, unit)}" for low, high in pairwise(steps)]
    sizes.append(f"over {with_unit(steps[-1], unit)}")
    labels = [*(f"down {s}" for s in sizes[::-1]), f"within {with_unit(steps[0], unit)}", *(f"up {s}" for s in sizes)]
    places = len(steps) + np.sign(move).astype(int) * np.searchsorted(steps, np.abs(move))
    counts = np.bincount(places, minlength=len(labels))
    return pl.DataFrame({"move": labels, "rows": counts, "share": counts / len(move)})


def telling_columns(rows: Population, columns: Sequence[str], move: Floats) -> list[str]:
    """The columns whose segments account for most of the variance of the moves."""
    known = ~np.isnan(move)
    explained = {}
    centred = move[known] - move[known].mean()
    for name in dict.fromkeys(columns):
        if name in rows.frame.columns:
            codes = segmented(rows.frame[name]).index[known]
            explained[name] = np.sum(np.bincount(codes, centred) ** 2 / np.maximum(np.bincount(codes), 1))
    return sorted(explained, key=lambda name: -explained[name])[:MAX_COLUMNS]
