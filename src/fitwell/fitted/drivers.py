"""The main drivers of a linear model, as sentences in the user's units."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from fitwell.core.arrays import Mask
from fitwell.core.words import figure, listed, separated
from fitwell.design.preparation import MISSING
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.rating import Rating, RatingTable

_COMMON = 0.02  # the share of the exposure that a line needs to be quoted
_TRIVIAL, _LEADING = 0.1, 0.5  # as shares of the largest importance


@dataclass(frozen=True)
class Driver:
    """`importance` is the standard deviation of the table's effect, on the scale of the link."""

    name: str
    importance: float
    sentence: str


@dataclass(frozen=True)
class Wording:
    """What the user calls columns, and their units."""

    labels: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)

    def name(self, column: str) -> str:
        return f"`{self.labels.get(column) or column}`"

    def amount(self, text: str, column: str) -> str:
        unit = self.units.get(column, "")
        return text + (unit if unit in ("", "%") else f" {unit}")


PLAIN = Wording()


def drivers(rating: Rating, most: int = 8, wording: Wording = PLAIN, confirmed: Collection[str] = ()) -> list[Driver]:
    """The most important tables, in that order but with interactions last. A table is left out if it is trivial beside
    the first, or within noise and not among the leading ones, which the wide intervals of few refits may also hide.
    `confirmed` columns are known from other evidence not to be noise.
    """
    tables = sorted((table for table in rating.tables if table.importance > 0), key=lambda table: -table.importance)
    least = [_TRIVIAL if table.name in confirmed or _clear(table).any() else _LEADING for table in tables]
    main = [
        table for table, share in zip(tables, least, strict=True) if table.importance >= share * tables[0].importance
    ]
    main = sorted(main[:most], key=lambda table: len(table.dimensions) > 1)
    return [Driver(table.name, table.importance, sentence(rating, table, wording)) for table in main]


def sentence(rating: Rating, table: RatingTable, wording: Wording = PLAIN) -> str:
    """A table's largest effect against its reference: if possible, one that is beyond noise and not rare. One whose
    interval includes no effect gets a "perhaps".
    """
    size, clear, common = np.abs(table.effect), _clear(table), table.exposure >= _COMMON * table.exposure.sum()
    merits = [size * common * clear, size * table.exposure * clear, size * common, size * table.exposure]
    merit = next((merit for merit in merits if merit.any()), None)
    if merit is None:
        names = listed((wording.name(dimension.name) for dimension in table.dimensions), quote="")
        return f"There is a difference by {names} only together with other columns."
    cell = tuple(map(int, np.unravel_index(merit.argmax(), merit.shape)))
    where = listed((_where(d, line, wording) for d, line in zip(table.dimensions, cell, strict=True)), quote="")
    change = _change(rating, table, float(table.effect[cell]), "" if clear[cell] else "perhaps ", wording)
    if len(cell) > 1:
        than = "as" if change.endswith("as high") else "than"
        return f"Where {where}, {change} {than} their separate effects give."
    base = _value(table.dimensions[0], table.reference[0], wording)
    return f"Where {where} rather than {base}, {change}{_proviso(rating, table, wording)}."


def _clear(table: RatingTable) -> Mask:
    """The cells with an effect whose interval, if there is one, leaves out 0."""
    return np.where((table.low <= 0) & (table.high >= 0), False, table.effect != 0)


def _proviso(rating: Rating, table: RatingTable, wording: Wording) -> str:
    """A variable that interacts has this effect only where its partners are on their reference lines."""
    own = [other for other in rating.tables if other.outcome == table.outcome]
    crossed = [other for other in own if table.name in [d.name for d in other.dimensions]]
    partners = {d.name for other in crossed for d in other.dimensions} - {table.name}
    bases = [_where(other.dimensions[0], other.reference[0], wording) for other in own if other.name in partners]
    if len(partners) > 2 or len(bases) < len(partners):
        return f", at the base of {listed(map(wording.name, sorted(partners)), 3, '')}"
    return f", if {' and '.join(bases)}" if bases else ", other things equal"


def _change(rating: Rating, table: RatingTable, effect: float, hedge: str, wording: Wording) -> str:
    task, way = rating.task, "higher" if effect > 0 else "lower"
    event = wording.name(task.target) + (f" = {table.outcome or task.classes[-1]}" if task.classes else "")
    # Under the cloglog link, an effect is the log of a ratio of the rates at which events come.
    if table.measure == "effect" and task.family.link != "cloglog":
        if task.family.link == "identity":
            return f"mean {event} is {hedge}{wording.amount(figure(abs(effect)), task.target)} {way}"
        scale = "" if task.family.link == "softmax" else f"{task.family.link} "
        return f"the {scale}score for {event} is {hedge}{figure(abs(effect))} {way}"
    if table.measure == "odds ratio":
        subject = f"the odds of {event} are"
    else:
        subject = f"the rate of {event} is" if task.exposure or task.classes else f"mean {event} is"
    with np.errstate(over="ignore"):
        ratio = float(np.exp(effect))
    if 0.05 < ratio < 1.5:
        return f"{subject} {hedge}{figure(100 * abs(ratio - 1), 2)}% {way}"
    return f"{subject} {hedge}{figure(ratio, 2)} times as high"


def _where(dimension: Dimension, line: int, wording: Wording) -> str:
    return f"{wording.name(dimension.name)} is {_value(dimension, line, wording)}"


def _value(dimension: Dimension, line: int, wording: Wording) -> str:
    label = dimension.labels[line]
    if label == MISSING:
        return "missing"
    if dimension.kind == "levels":
        levels = label.split(", ")
        if len(levels) > 3:
            levels[2:] = [f"{len(levels) - 2:,} others"]
        return " or ".join(filter(None, [", ".join(levels[:-1]), levels[-1]]))
    under, over = ("before ", " or later") if dimension.dates else ("under ", " or more")
    amount = wording.amount(separated(label.replace("<", under).removesuffix("+"), dimension.labels), dimension.name)
    return amount + over * label.endswith("+")
