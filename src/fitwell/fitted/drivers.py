"""The main drivers of a linear model, as sentences in the user's units."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from fitwell.core.arrays import Mask
from fitwell.core.words import figure, listed, separated
from fitwell.design.preparation import MISSING
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.rating import Rating, RatingTable

_COMMON = 0.02  # the share of the exposure that a line needs to be quoted
_COMMON_CELL = 0.004  # the same for a cell of an interaction, which is a fifth of such a line
_MAX_LETTERS = 40  # of two levels, for both to be named among many
_TRIVIAL = 0.1  # of the largest importance, below which a table is not mentioned; a judgement
_LEADING = 0.5  # the same for a table whose effect is not clear of noise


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


PLAIN = Wording()  # columns under their own names, without units


def drivers(rating: Rating, most: int = 8, wording: Wording = PLAIN, confirmed: Collection[str] = ()) -> list[Driver]:
    """The most important tables, in that order but with interactions last. A table is left out if it is trivial beside
    the first, or within noise and not among the leading ones.
    `confirmed` columns are known from other evidence not to be noise.
    """
    tables = [table.on_average for table in rating.tables]
    tables = sorted((table for table in tables if table.importance > 0), key=lambda table: -table.importance)
    least = [_TRIVIAL if table.name in confirmed or _clear(table).any() else _LEADING for table in tables]
    main = [
        table for table, share in zip(tables, least, strict=True) if table.importance >= share * tables[0].importance
    ]
    if rating.task.linear_predictors > 1:  # each variable speaks once, for the class whose chance it moves most
        chanced = sorted((table for table in main if table.chances is not None), key=lambda table: -_spread(table))
        main = [table for i, table in enumerate(chanced) if all(table.name != one.name for one in chanced[:i])]
    main = sorted(main[:most], key=lambda table: len(table.dimensions) > 1)
    return [Driver(table.name, table.importance, sentence(rating, table, wording)) for table in main]


def sentence(rating: Rating, table: RatingTable, wording: Wording = PLAIN) -> str:
    """A table's largest effect against its reference: if possible, one that is beyond noise and not rare. One whose
    interval includes no effect gets a "perhaps". The effect of a variable that interacts is its mean over the rows.
    """
    if table.alone and (contrast := _contrast(rating, table, wording)):
        return contrast
    table = table.on_average
    moves = table.effect if table.chances is None else table.chances - table.chances[table.reference]
    size = np.abs(moves) * reduce(np.multiply.outer, [dimension.occurs for dimension in table.dimensions])
    clear = _clear(table)
    common = table.exposure >= _COMMON * table.exposure.sum()
    priorities = [size * common * clear, size * table.exposure * clear, size * common, size * table.exposure]
    priority = next((priority for priority in priorities if priority.any()), None)
    if priority is None:
        names = listed((wording.name(dimension.name) for dimension in table.dimensions), quote="")
        return f"There is a difference by {names} only together with other columns."
    cell = tuple(map(int, np.unravel_index(priority.argmax(), priority.shape)))
    where = listed((_where(d, line, wording) for d, line in zip(table.dimensions, cell, strict=True)), quote="")
    hedge = "" if clear[cell] else "perhaps "
    amount = "higher" if table.effect[cell] > 0 else "lower"
    if not table.vague[cell]:
        amount = _amount(rating, table, float(table.effect[cell]), wording)
    change = f"{_outcome_phrase(rating, table, wording)} {hedge}{amount}"
    if len(cell) > 1:
        than = "as" if change.endswith("as high") else "than"
        return f"Where {where}, {change} {than} their separate effects give."
    base = _value(table.dimensions[0], table.reference[0], wording)
    if where.endswith(f"under {base}"):  # the two sides of a curve's jump
        base = f"exactly {base}"
    if table.chances is not None:
        here, there = (f"{figure(100 * float(table.chances[line]), 2)}%" for line in (cell, table.reference))
        change = f"the chance of {_event(rating, table, wording)} is {hedge}{here} rather than {there}"
    proviso = ", other things equal" if any(other.name != table.name for other in rating.tables) else ""
    return f"Where {where} rather than {base}, {change}{proviso}."


def _contrast(rating: Rating, table: RatingTable, wording: Wording) -> str:
    """How the whole effect of one variable differs between two lines of the other, where that is greatest."""
    moving = max((0, 1), key=lambda side: (table.dimensions[side].kind != "levels", table.effect.shape[side]))
    side = table.dimensions[moving]
    other = table.dimensions[1 - moving]
    effect, exposure = (np.moveaxis(values, moving, 0) for values in (table.effect, table.exposure))
    whole = np.where(exposure >= _COMMON_CELL * exposure.sum(), effect + table.alone[moving][:, None], np.nan)
    rises = whole[:, None] - whole  # to a line, from a line, and on a line of the other
    if side.kind != "levels":
        rises[np.triu_indices(len(whole))] = np.nan
    gaps = np.nan_to_num(np.abs(rises[..., None] - rises[:, :, None]))
    # Of two gaps that are much alike, the one between better filled lines tells more.
    filled = np.minimum.outer(exposure.sum(axis=1), exposure.sum(axis=1)) ** 0.25
    to, start, *lines = map(int, np.unravel_index((gaps * filled[:, :, None, None]).argmax(), gaps.shape))
    if not gaps.any():
        return ""
    first, second = sorted(lines, key=lambda line: -abs(rises[to, start, line]))
    more, less = (_amount(rating, table, float(rises[to, start, line]), wording) for line in (first, second))
    return (
        f"Where {_where(side, to, wording)} rather than {_value(side, start, wording)}, "
        f"{_outcome_phrase(rating, table, wording)} {more} if {_where(other, first, wording)}, but {less} if it is "
        f"{_value(other, second, wording)}."
    )


def _spread(table: RatingTable) -> float:
    """The standard deviation of a class's chance over the lines of its table."""
    assert table.chances is not None
    mean = np.average(table.chances, weights=table.exposure)
    return float(np.sqrt(np.average((table.chances - mean) ** 2, weights=table.exposure)))


def _clear(table: RatingTable) -> Mask:
    """The cells with an effect whose interval, if there is one, leaves out 0."""
    return np.where((table.low <= 0) & (table.high >= 0), False, table.effect != 0)


def _event(rating: Rating, table: RatingTable, wording: Wording) -> str:
    task = rating.task
    if task.family.is_ordered:
        return f"a higher {wording.name(task.target)}"
    return wording.name(task.target) + (f" = {table.outcome or task.classes[-1]}" if task.classes else "")


def _is_ratio(rating: Rating, table: RatingTable) -> bool:
    """Under the cloglog link, an effect is the log of a ratio of the rates at which events come."""
    return table.measure != "effect" or rating.task.family.link == "cloglog"


def _outcome_phrase(rating: Rating, table: RatingTable, wording: Wording) -> str:
    task = rating.task
    event = _event(rating, table, wording)
    if task.linear_predictors > 1:
        return f"the score of {event} is"
    if task.survival:
        return "the hazard is"
    if table.measure == "odds ratio":
        return f"the odds of {event} are"
    if _is_ratio(rating, table):
        return f"the rate of {event} is" if task.exposure or task.classes else f"mean {event} is"
    return f"mean {event} is" if task.family.link == "identity" else f"the {task.family.link} score for {event} is"


def _amount(rating: Rating, table: RatingTable, effect: float, wording: Wording) -> str:
    way = "higher" if effect > 0 else "lower"
    if not _is_ratio(rating, table):
        size = figure(abs(effect))
        return f"{wording.amount(size, rating.task.target) if rating.task.family.link == 'identity' else size} {way}"
    with np.errstate(over="ignore"):
        ratio = float(np.exp(effect))
    if 0.001 < ratio < 1.5:
        return f"{figure(100 * abs(ratio - 1), 2 + (ratio < 0.05))}% {way}"
    return f"{figure(ratio, 2)} times as high"


def _where(dimension: Dimension, line: int, wording: Wording) -> str:
    return f"{wording.name(dimension.name)} is {_value(dimension, line, wording)}"


def _value(dimension: Dimension, line: int, wording: Wording) -> str:
    label = dimension.labels[line]
    if label == MISSING:
        return "missing"
    if dimension.kind == "levels":
        levels = [f'"{level}"' if "," in level or " or " in level else level for level in dimension.levels(line)]
        named = 1 if len("".join(levels[:2])) > _MAX_LETTERS else 2
        if len(levels) > named + 1:
            levels[named:] = [f"{len(levels) - named:,} others"]
        return " or ".join(filter(None, [", ".join(levels[:-1]), levels[-1]]))
    under, over = ("before ", " or later") if dimension.dates else ("under ", " or more")
    amount = wording.amount(separated(label.replace("<", under).removesuffix("+"), dimension.labels), dimension.name)
    return amount + over * label.endswith("+")
