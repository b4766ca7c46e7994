"""The space that is searched: an axis for each variable and each useful part of a date, and the terms allowed."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import listed
from fitwell.design.calendar import recurring_parts
from fitwell.design.factors import MOST_LEVELS, levels
from fitwell.design.formula import Atom
from fitwell.design.functions import variable
from fitwell.design.nodes import Column, Cut, Lookup, Node, call, evaluate
from fitwell.design.preparation import MISSING, OTHER, Preparation
from fitwell.design.rounding import round_breaks, round_range
from fitwell.design.survey import Survey
from fitwell.design.terms import Factor, Numbers
from fitwell.learn.readable.pieces import Axis, Feature, Levels, Scale
from fitwell.learn.readable.rules import Rules
from fitwell.learn.training import Training
from fitwell.table.source import OFFSET, WEIGHT, Y
from fitwell.table.values import numbers

_BINS, _MOST_STAIRS = 48, 31
POOLING = Preparation(impute="none", thin=MIN_CELL, most_levels=300)


@dataclass(frozen=True, eq=False)
class Binned:
    """Rows as the search sees them: for each axis a line of bins and a line of values, and the Task's columns."""

    bins: Ints
    values: Floats
    y: Floats
    weight: Floats
    offset: Floats

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Ints) -> "Binned":
        bins, values = self.bins.take(rows, axis=1), self.values.take(rows, axis=1)
        return Binned(bins, values, self.y[rows], self.weight[rows], self.offset[rows])


@dataclass(frozen=True, eq=False)
class Space:
    """`sources` names the formula's variable behind each axis. No term crosses more than `order` axes."""

    axes: tuple[Axis, ...]
    sources: tuple[str, ...]
    rules: Rules
    order: int

    @classmethod
    def of(cls, training: Training, frame: pl.DataFrame, rules: Rules, order: int) -> "Space":
        axes: list[Axis] = []
        sources = []
        for atom in dict.fromkeys(atom for term in training.formula.terms for atom in term):
            if frozenset({atom.label}) not in rules.forbidden:
                for axis in _axes(atom, training, frame, rules):
                    if np.count_nonzero(axis.rows) > 1:
                        axes.append(replace(axis, index=len(axes)))
                        sources.append(atom.label)
        return cls(tuple(axes), tuple(sources), rules, order)

    @cached_property
    def starts(self) -> Ints:
        """Where each axis's bins begin, when all are laid end to end."""
        return np.cumsum([0, *(len(axis.rows) for axis in self.axes)])

    @cached_property
    def forced(self) -> list[tuple[int, ...]]:
        """The terms that must be in the model, as axes. A date stands for its trend."""
        terms = (term for term in self.rules.forced if term <= set(self.sources))
        return [tuple(sorted(map(self.sources.index, term))) for term in terms]

    @cached_property
    def required(self) -> list[Feature]:
        """The intercept, and the bands and groups that were given."""
        return [(), *((piece,) for axis in self.axes for piece in axis.required)]

    def allows(self, term: tuple[int, ...]) -> bool:
        names = {self.sources[axis] for axis in term}
        return len(set(term)) == len(term) <= self.order and not any(ban <= names for ban in self.rules.forbidden)

    def sign(self, feature: Feature) -> int | None:
        """The sign that its coefficient needs for effects to be monotone: 0 for any, and None if neither will do."""
        signs = {self.axes[piece.axis].sign(piece) for piece in feature} - {0} if self.rules.directions else set()
        return None if len(signs) > 1 else sum(signs)

    def label(self, term: tuple[int, ...]) -> str:
        return ":".join(self.axes[axis].label for axis in term)

    def encode(self, frame: pl.DataFrame, only: Collection[int] | None = None) -> Binned:
        """If `only` some axes will be read, the others are left at 0."""
        shape = len(self.axes), len(frame)
        bins, values = np.zeros(shape, np.uint16), np.zeros(shape)
        for axis in self.axes if only is None else [self.axes[index] for index in only]:
            bins[axis.index], values[axis.index] = axis.encode(frame)
        return Binned(bins, values, *(numbers(frame[name]).copy() for name in (Y, WEIGHT, OFFSET)))

    def unseen_levels(self, survey: Survey) -> Iterator[Finding]:
        for name, groups in self.rules.groups.items():
            seen = survey.levels(name) if name in survey.schema and survey.is_text(name) else groups
            if absent := [level for level in groups if level != MISSING and level not in seen]:
                message = f"The `groups` of `{name}` list {listed(absent)}, which no training row has."
                yield Finding("group-level-unseen", "warning", message, "Check the spelling.", (name,))


def _axes(atom: Atom, training: Training, frame: pl.DataFrame, rules: Rules) -> list[Axis]:
    name, survey = atom.label, training.survey
    pooling = Preparation("none", 1, MOST_LEVELS) if name in rules.groups else POOLING
    made = variable(atom, survey, pooling)
    if isinstance(made, Numbers) and len(made.nodes) > 1:
        raise FitwellError(f"The readable model finds its own curves, so write {listed(atom.columns)} for `{name}`.")
    if isinstance(made, Numbers) and name in rules.groups:
        made = levels(survey, name, made.nodes[0], pooling)
    if isinstance(made, Factor) and isinstance(made.code, Cut):
        return [_scale(name, made.code.argument, frame, replace(rules, bands={name: made.code.breaks}))]
    if isinstance(made, Factor):
        if name in rules.bands or name in rules.directions:
            raise FitwellError(
                f"`{name}` is a category, so it has no order for `bands` or `monotone`. Give `groups`, or code it as "
                "numbers."
            )
        return [_levels(made, frame, rules.groups.get(name))]
    node = made.nodes[0]
    dates = isinstance(node, Column) and training.inputs.kinds[node.name] == "date"
    axes: list[Axis] = [_scale(name, node, frame, rules, dates)]
    if dates and name not in rules.directions and name not in rules.bands:
        parts = recurring_parts(survey, node)
        axes += [_scale(f"{part}({name})", call(part, node), frame, rules) for part in parts]
    return axes


def _scale(label: str, node: Node, frame: pl.DataFrame, rules: Rules, dates: bool = False) -> Scale:
    x = evaluate(node, frame)
    known = np.sort(x[~np.isnan(x)])
    blanks, known = len(x) - len(known), known if len(known) else np.zeros(1)
    given, fill, anchors = label in rules.bands, float(known[len(known) // 2]), _anchors(known)
    whole = bool((known == known.round()).all())
    stepped = not given and whole and known[-1] - known[0] <= _MOST_STAIRS
    breaks = rules.bands[label] if given else tuple(anchors[1:].tolist() if stepped else round_breaks(anchors, dates))
    edges = np.r_[0, np.searchsorted(known, breaks), len(known)]
    rows = np.diff(edges)
    centres = np.bincount(np.repeat(np.arange(len(rows)), rows), known - fill, len(rows)) / np.maximum(rows, 1) + fill
    ends = None
    if rules.curves and not given and len(breaks) > 1:
        ends = (float(known[0]), float(known[-1])) if stepped else round_range(float(known[0]), float(known[-1]), dates)
    counts = np.r_[rows * (blanks < len(x)), blanks].astype(float)
    direction = rules.directions.get(label, 0)
    return Scale(0, label, counts, given, node, breaks, np.r_[centres, fill], fill, ends, stepped, direction, dates)


def _anchors(known: Floats) -> Floats:
    """Values with a break between each two: all of them if they are few, or else quantiles, which are closer in the
    tails, and the neighbours of any value that is common enough for a bin of its own.
    """
    distinct, counts = np.unique(known, return_counts=True)
    if len(distinct) <= min(_BINS + 16, len(known) // 4):
        return distinct
    bins = min(_BINS, max(3, len(known) // 5))
    tails = np.array([share for share in (0.002, 0.006) if share * len(known) >= 5])
    shares = np.r_[(np.arange(bins) + 0.5) / bins, tails, 1 - tails]
    common = np.flatnonzero(counts >= max(3, 0.05 * len(known)))
    beside = distinct.take(np.r_[common - 1, common, common + 1], mode="clip")
    return np.unique(np.r_[known[(shares * len(known)).astype(int)], beside])


def _levels(factor: Factor, frame: pl.DataFrame, groups: dict[str, str] | None) -> Levels:
    code, names = factor.code, factor.levels
    assert isinstance(code, Lookup)
    if groups is not None:
        code, names = _grouped(code, names, groups, frame)
    rows = np.bincount(evaluate(code, frame).astype(np.intp), minlength=len(names)).astype(float)
    return Levels(0, factor.label, rows, groups is not None, code, names)


def _grouped(
    code: Lookup, levels: tuple[str, ...], groups: dict[str, str], frame: pl.DataFrame
) -> tuple[Lookup, tuple[str, ...]]:
    """The given groups, and one more for the levels that they leave out. If there are none, a new level joins the
    largest group.
    """
    titles = [groups.get(level, OTHER) for level in levels]
    names = tuple(dict.fromkeys(titles))
    places = np.array([names.index(title) for title in titles])
    other = names.index(OTHER) if OTHER in names else np.bincount(places[evaluate(code, frame).astype(int)]).argmax()
    table = {key: float(places[int(value)]) for key, value in code.table.items()}
    if all(isinstance(key, str) for key in table):
        table = {level: float(names.index(t)) for level, t in groups.items() if t in names and level != MISSING} | table
    blank = groups.get(MISSING)
    missing = names.index(blank) if blank in names else other
    return Lookup(code.argument, tuple(table), tuple(table.values()), float(other), float(missing)), names
