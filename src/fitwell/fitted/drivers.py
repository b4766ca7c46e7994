"""The main drivers of a linear model, as sentences in the user's units."""

from dataclasses import dataclass

import numpy as np

from fitwell.core.words import figure, listed
from fitwell.design.preparation import MISSING
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.rating import Rating, RatingTable

_COMMON = 0.02  # the share of the exposure that a line needs to be quoted


@dataclass(frozen=True)
class Driver:
    """`importance` is the standard deviation of the table's effect, on the scale of the link."""

    name: str
    importance: float
    sentence: str


def drivers(rating: Rating, most: int = 8) -> list[Driver]:
    """The most important tables first."""
    tables = sorted((table for table in rating.tables if table.importance > 0), key=lambda table: -table.importance)
    return [Driver(table.name, table.importance, sentence(rating, table)) for table in tables[:most]]


def sentence(rating: Rating, table: RatingTable) -> str:
    """A table's largest effect that is not rare, against its reference."""
    size, common = np.abs(table.effect), table.exposure >= _COMMON * table.exposure.sum()
    merit = size * common if (size * common).any() else size * table.exposure
    if not merit.any():
        return f"`{table.name}` makes a difference only together with other variables."
    cell = np.unravel_index(merit.argmax(), merit.shape)
    rows = listed((_described(d, int(line)) for d, line in zip(table.dimensions, cell, strict=True)), quote="")
    amount = _amount(rating, table, float(table.effect[cell]))
    additive = table.measure == "effect"
    if len(cell) > 1:
        return f"Rows where {rows} have {amount} {'what' if additive else 'that'} these variables give separately."
    (dimension,) = table.dimensions
    partners = {
        other.name
        for crossed in rating.tables
        if crossed.outcome == table.outcome and dimension.name in [d.name for d in crossed.dimensions]
        for other in crossed.dimensions
    } - {dimension.name}
    proviso = f" (with {listed(sorted(partners), 3)} at the base)" if partners else ""
    base = _described(dimension, table.reference[0], "it")
    return f"Rows where {rows} have {amount} {'that ' * additive}of those where {base}, other things equal{proviso}."


def _amount(rating: Rating, table: RatingTable, effect: float) -> str:
    task = rating.task
    event = f"`{task.target}`" + (f" = {table.outcome or task.classes[-1]}" if task.classes else "")
    if table.measure == "effect":
        scale = {"identity": "mean", "softmax": "score for"}.get(task.family.link, f"{task.family.link} score for")
        return f"a {scale} {event} that is {figure(abs(effect))} {'above' if effect > 0 else 'below'}"
    noun = "odds of" if table.measure == "odds ratio" else "rate of" if task.exposure or task.classes else "mean"
    ratio = float(table.shown(np.array(effect)))
    times = figure(ratio, 3 if 0.9 < ratio < 1.2 or ratio >= 100 else 2)
    return f"{times} times the {noun} {event}"


def _described(dimension: Dimension, line: int, name: str = "") -> str:
    name, label = name or f"`{dimension.name}`", dimension.labels[line]
    if label == MISSING:
        return f"{name} is missing"
    if dimension.kind == "levels":
        return f"{name} is {listed(label.split(', '), 3, '').replace(' and ', ' or ')}"
    if dimension.kind == "curve":
        return f"{name} is {label}"
    under, over = ("before ", " or later") if dimension.dates else ("under ", " or more")
    return f"{name} is {label.replace('<', under).removesuffix('+')}{over * label.endswith('+')}"
