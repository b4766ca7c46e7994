"""The building blocks of a readable model: variables cut into bins, and simple functions of them."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from math import log
from typing import NamedTuple

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.core.words import listed
from fitwell.design.nodes import Cut, Lookup, Node, call, evaluate
from fitwell.design.rounding import value_text
from fitwell.design.terms import Numbers
from fitwell.engine.products import Products
from fitwell.table.values import reached

_RAMP_KNOTS, _HINGE_KNOTS = 9, 24
_LUCK = 0.6  # the z² that a group of levels gains for each nat of choice


class Piece(NamedTuple):
    """A function of one axis, from 0 to 1: a ramp from `low` to `high` if they differ, or else `table`, its value in
    each bin. A `flipped` piece is 1 less that.

    `choice` is the log of the number of like pieces that the search could have taken instead, and `chance` the z² that
    such a piece reaches by luck alone because it was cut to fit the rows.
    """

    axis: int
    table: bytes
    low: float = 0.0
    high: float = 0.0
    choice: float = 0.0
    chance: float = 0.0
    flipped: bool = False

    @property
    def shape(self) -> Floats:
        return np.frombuffer(self.table)

    @property
    def is_ramp(self) -> bool:
        return self.low < self.high

    def flip(self) -> "Piece":
        return self._replace(flipped=not self.flipped)

    def upright(self) -> "Piece":
        return self.flip() if self.flipped else self


Feature = tuple[Piece, ...]  # a product of pieces of different axes, in the order of the axes; () is the intercept


def axes_of(feature: Feature) -> tuple[int, ...]:
    return tuple([piece.axis for piece in feature])


def products(features: Sequence[Feature]) -> Products:
    places: dict[Piece, int] = {}
    parts = [[places.setdefault(piece, len(places)) for piece in f] + [-1] * (3 - len(f)) for f in features]
    tables = [1 - piece.shape if piece.flipped else piece.shape for piece in places]
    return Products(
        np.array([piece.axis for piece in places], np.int64),
        np.cumsum([0, *map(len, tables)]),
        np.array([piece.high if piece.flipped else piece.low for piece in places], float),
        np.array([(1 - 2 * p.flipped) / (p.high - p.low) if p.is_ramp else 0 for p in places], float),
        np.concatenate([*tables, np.zeros(0)]),
        np.array(parts, np.int64),
    )


@dataclass(frozen=True, eq=False)
class _Axis(ABC):
    """A variable of the search. `rows` counts the rows in each bin. If its bins are `given`, all are kept apart."""

    index: int
    label: str
    rows: Floats
    given: bool

    def piece(self, shape: Floats | Mask, choice: float = 0.0, chance: float = 0.0) -> Piece:
        return Piece(self.index, np.asarray(shape, float).tobytes(), choice=choice, chance=chance)

    @cached_property
    @abstractmethod
    def pieces(self) -> list[Piece]:
        """The pieces that the search may always take."""

    @cached_property
    def shapes(self) -> Floats:
        return np.array([piece.shape for piece in self.pieces])


@dataclass(frozen=True, eq=False)
class Scale(_Axis):
    """A number. Its last bin holds the rows that lack it, which count as `fill` in every piece but their own.

    `centres` are the bins' means. Curves run between `ends`, if it has them, and if `stepped` they are staircases with
    a step for each bin. A `direction` of ±1 makes its effect monotone.
    """

    argument: Node
    breaks: tuple[float, ...]
    centres: Floats
    fill: float
    ends: tuple[float, float] | None
    stepped: bool
    direction: int
    dates: bool

    def encode(self, frame: pl.DataFrame) -> tuple[Ints, Floats]:
        x = evaluate(self.argument, frame)
        blank = np.isnan(x)
        return np.where(blank, len(self.rows) - 1, reached(x, self.breaks)), np.where(blank, self.fill, x)

    @cached_property
    def steps(self) -> list[Piece]:
        bands = np.r_[: len(self.breaks) + 1, np.searchsorted(self.breaks, self.fill, "right")]
        return [self.piece(bands > i, log(len(self.breaks))) for i in range(len(self.breaks))]

    @cached_property
    def blank(self) -> Piece:
        return self.piece(np.eye(1, len(self.rows), len(self.rows) - 1)[0])

    @cached_property
    def pieces(self) -> list[Piece]:
        pieces = [*self._ramps(), *self.steps]
        if self.stepped and not self.direction:
            pieces += [
                self.piece(a.shape - b.shape, a.choice) for a, b in zip(self.steps, self.steps[1:], strict=False)
            ]
        return pieces + [self.blank] * bool(self.rows[-1])

    @cached_property
    def choices(self) -> Floats:
        return np.array([piece.choice for piece in self.pieces])

    @cached_property
    def chances(self) -> Floats:
        return np.zeros(len(self.pieces))

    @cached_property
    def seeds(self) -> list[Piece]:
        """Broad pieces, through which an interaction can be found though the axis has no effect of its own."""
        halves = sorted(self.steps, key=lambda step: abs(step.shape @ self.rows / self.rows.sum() - 0.5))
        return halves[:1] or [self.blank]

    @property
    def required(self) -> list[Piece]:
        return self.steps if self.given else []

    def sign(self, piece: Piece) -> int:
        """The sign that a coefficient on this piece must have, or 0."""
        return 0 if piece.table == self.blank.table else -self.direction if piece.flipped else self.direction

    def variable(self, piece: Piece) -> Numbers:
        x, name = call("fill", self.argument, self.fill), self.label
        shape = 1 - piece.shape if piece.flipped else piece.shape
        if piece.is_ramp:
            start, end = (piece.high, piece.low) if piece.flipped else (piece.low, piece.high)
            held = call("min", call("max", x, piece.low), piece.high)
            label = f"{name}[{self._text(start)} to {self._text(end)}]"
            return Numbers(label, (call("/", call("-", held, start), end - start),))
        if piece.table == self.blank.table:
            blank = call("missing", self.argument)
            return (
                Numbers(f"known({name})", (call("-", 1, blank),))
                if piece.flipped
                else Numbers(f"missing({name})", (blank,))
            )
        changes = np.flatnonzero(np.diff(shape[:-1]))
        breaks, values = tuple(self.breaks[i] for i in changes), tuple(shape[np.r_[0, changes + 1]].tolist())
        first, last = self._text(breaks[0]), self._text(breaks[-1])
        if len(breaks) == 1:
            node = Cut(x, breaks) if values[1] else call("<", x, breaks[0])
            return Numbers(f"{name}[{first}+]" if values[1] else f"{name}[<{first}]", (node,))
        if values[0] == values[-1]:
            span = f"{'not ' * piece.flipped}{first} to <{last}"
        else:
            span = f"{'falls' if piece.flipped else 'rises'} at each of {first} to {last}"
        return Numbers(f"{name}[{span}]", (Lookup(Cut(x, breaks), tuple(map(float, range(len(values)))), values),))

    def _ramps(self) -> list[Piece]:
        if self.ends is None:
            return []
        knots = sorted({*self.ends, *self.breaks})
        low, high = self.ends
        fine, coarse = (
            [knots[i] for i in np.unique(np.linspace(0, len(knots) - 1, count).round().astype(int))]
            for count in (_HINGE_KNOTS, _RAMP_KNOTS)
        )
        choices = dict.fromkeys(combinations(sorted({*coarse, knots[1], knots[-2]}), 2), 1.3 * log(len(fine)))
        choices |= {span: log(len(fine)) for knot in fine[1:-1] for span in ((low, knot), (knot, high))}
        choices |= {(knots[1], knots[-2]): 0.5} if len(knots) > 12 else {}  # a line that outliers cannot pull
        choices[low, high] = 0.0
        pieces: dict[bytes, Piece] = {}
        for (start, end), choice in sorted(choices.items(), key=lambda item: item[1]):
            piece = self.piece(np.clip((self.centres - start) / (end - start), 0, 1), choice)
            if ((piece.shape > 0) & (piece.shape < 1)).any():
                pieces.setdefault(piece.table, piece if self.stepped else piece._replace(low=start, high=end))
        return list(pieces.values())

    def _text(self, value: float) -> str:
        return value_text(value, self.dates)


@dataclass(frozen=True, eq=False)
class Levels(_Axis):
    """A category. `code` gives each row's bin, and `names` says what each bin holds."""

    code: Lookup
    names: tuple[str, ...]

    def encode(self, frame: pl.DataFrame) -> tuple[Ints, Floats]:
        return evaluate(self.code, frame).astype(np.intp), np.zeros(len(frame))

    @cached_property
    def largest(self) -> int:
        return int(self.rows.argmax())

    @cached_property
    def pieces(self) -> list[Piece]:
        singles = np.eye(len(self.rows), dtype=bool)
        return [self.group(members) for members in singles[: 1 if len(singles) == 2 else None]]

    @cached_property
    def seeds(self) -> list[Piece]:
        return sorted(self.pieces, key=lambda piece: -piece.shape @ self.rows)[-2:]

    @property
    def required(self) -> list[Piece]:
        singles = np.delete(np.eye(len(self.rows), dtype=bool), self.largest, axis=0)
        return [self.group(members) for members in singles] if self.given else []

    def group(self, members: Mask) -> Piece:
        """The piece that sets some levels apart from the rest. It is 0 for the largest level."""
        inside = members ^ members[self.largest]
        return self.piece(inside, log(len(inside) - 1), float(self._luck[np.count_nonzero(inside)]))

    @cached_property
    def choices(self) -> Floats:
        return np.full(len(self.chances), log(len(self.rows) - 1))

    @cached_property
    def chances(self) -> Floats:
        """Of each level alone, and then of groups of 2, 3 and so on."""
        return np.concatenate([np.zeros(len(self.pieces)), self._luck[2:-2]])

    @cached_property
    def _luck(self) -> Floats:
        """By the number of levels in a group: luck grows with the log of the number of such groups."""
        count = len(self.rows)
        ways = np.r_[0, np.cumsum(np.log(np.arange(count, 0, -1) / np.arange(1, count + 1)))]
        return np.asarray(_LUCK * np.maximum(ways - log(count), 0).round(6))

    def sign(self, piece: Piece) -> int:
        return 0

    def variable(self, piece: Piece) -> Numbers:
        shape = 1 - piece.shape if piece.flipped else piece.shape
        assert self.code.other is not None
        assert self.code.missing is not None
        node = replace(
            self.code,
            values=tuple(shape[np.array(self.code.values, int)].tolist()),
            other=float(shape[int(self.code.other)]),
            missing=float(shape[int(self.code.missing)]),
        )
        most = shape.mean() > 0.5
        names = listed((name for name, value in zip(self.names, shape, strict=True) if value != most), 4, "")
        return Numbers(f"{self.label}[{'not ' * bool(most)}{names}]", (node,))


Axis = Scale | Levels
