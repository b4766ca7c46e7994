"""Random effects: an intercept or slopes for each level of a group, drawn from one normal distribution."""

import ast
from dataclasses import dataclass

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.factors import every_level
from fitwell.design.formula import Atom
from fitwell.design.functions import variable
from fitwell.design.nodes import Column, Lookup, Node, call
from fitwell.design.preparation import MISSING, OTHER, Preparation
from fitwell.design.terms import Factor, Numbers, Term

MAX_LEVELS = 1_000_000  # their labels then make a model file of about 50 MB
_MAX_EFFECTS = 8  # for each level, whose covariance then has 36 parameters
_MIN_APART = 300  # columns, below which a dense factorisation costs less than the sparse products that would spare it


@dataclass(frozen=True, eq=False)
class RandomEffect:
    """The last level of `factor` is its reference. It stands for any new level, whose effects are 0.

    `slopes` are fitted as `standardised` nodes, whose effects `transform` takes back to the numbers' own scales.
    """

    label: str
    factor: Factor
    intercept: bool
    slopes: tuple[Numbers, ...]
    standardised: tuple[Node, ...]
    transform: Floats

    @property
    def levels(self) -> tuple[str, ...]:
        return self.factor.levels[:-1]

    @property
    def names(self) -> list[str]:
        """Of each level's effects."""
        return [*(["Intercept"] if self.intercept else []), *(slope.label for slope in self.slopes)]

    @property
    def width(self) -> int:
        return len(self.levels) * len(self.names)

    @property
    def scales(self) -> list[Node | None]:
        return [None, *self.standardised] if self.intercept else [*self.standardised]

    @property
    def terms(self) -> list[Term]:
        slopes = [Term(self.label, (self.factor, slope)) for slope in self.slopes]
        return [Term(self.label, (self.factor,)), *slopes] if self.intercept else slopes


def group_atoms(effect: Atom) -> list[Atom]:
    """What stands after the bar."""
    assert isinstance(effect.tree, ast.Call)
    groups = effect.tree.args[0]
    assert isinstance(groups, ast.Tuple)
    return [effect.part(tree) for tree in groups.elts]


def slope_atoms(effect: Atom) -> list[Atom]:
    assert isinstance(effect.tree, ast.Call)
    return [effect.part(tree) for tree in effect.tree.args[2:]]


def learn_random_effect(atom: Atom, column_stats: ColumnStatistics, preparation: Preparation | None) -> RandomEffect:
    assert isinstance(atom.tree, ast.Call)
    intercept = bool(ast.literal_eval(atom.tree.args[1]))
    factor = _groups(group_atoms(atom), column_stats, preparation)
    slopes = [
        one for part in slope_atoms(atom) for one in _columns(variable(part, column_stats, preparation), intercept)
    ]
    if len(factor.levels) < 3:
        raise FitwellError(
            f"`{factor.label}` has one level in the rows fitted, so `{atom.label}` has no variance to estimate. "
            "Leave that term out."
        )
    if not 0 < intercept + len(slopes) <= _MAX_EFFECTS:
        raise FitwellError(f"`{atom.label}` must give each level from 1 to {_MAX_EFFECTS} effects.")
    transform = np.eye(intercept + len(slopes))
    standardised = []
    for place, slope in enumerate(slopes, intercept):
        moments = column_stats.moments(slope.nodes[0])
        if moments.least == moments.most:
            raise FitwellError(f"`{slope.label}` does not vary, so it can have no slope in `{atom.label}`.")
        centre = moments.mean if intercept else 0.0
        spread = float(np.hypot(moments.deviation, moments.mean - centre))
        standardised.append(call("/", call("-", slope.nodes[0], centre), spread))
        transform[0, place] = -centre / spread
        transform[place, place] = 1 / spread
    return RandomEffect(atom.label, factor, intercept, tuple(slopes), tuple(standardised), transform)


def largest_nested(effects: list[RandomEffect], column_stats: ColumnStatistics) -> tuple[RandomEffect, ...]:
    """The largest effect and any other large ones that nest with it, each nested in the one before."""

    def nest(one: Factor, other: Factor) -> bool:
        most = max(len(one.levels), len(other.levels)) - 1
        return len(column_stats.distinct(_pairs(one, other), most)[0]) == most

    by_size = sorted(effects, key=lambda effect: -effect.width)
    chosen = by_size[:1]
    for effect in by_size[1:]:
        if effect.width >= _MIN_APART and all(nest(effect.factor, other.factor) for other in chosen):
            chosen.append(effect)
    return tuple(sorted(chosen, key=lambda effect: len(effect.levels)))


def _pairs(one: Factor, other: Factor) -> Node:
    return call("+", call("*", one.code, len(other.levels)), other.code)


def _groups(atoms: list[Atom], column_stats: ColumnStatistics, preparation: Preparation | None) -> Factor:
    """A level for each combination that occurs."""
    first, *others = (_group(atom, column_stats, preparation) for atom in atoms)
    for other in others:
        count = len(other.levels)
        crossed = _pairs(first, other)
        keys = column_stats.distinct(crossed, MAX_LEVELS)[0]
        names = tuple(f"{first.levels[key // count]}:{other.levels[key % count]}" for key in keys.astype(int).tolist())
        first = _with_new_levels(f"{first.label}:{other.label}", crossed, tuple(keys.tolist()), names)
    return first


def _group(atom: Atom, column_stats: ColumnStatistics, preparation: Preparation | None) -> Factor:
    made = None if atom.is_column else variable(atom, column_stats, preparation)
    if isinstance(made, Factor):
        codes = column_stats.distinct(made.code, MAX_LEVELS)[0]
        names = tuple(made.levels[int(code)] for code in codes)
        return _with_new_levels(atom.label, made.code, tuple(codes.tolist()), names)
    if made is not None and made.width > 1:
        raise FitwellError(f"`{atom.label}` makes several columns, so it cannot name the levels of a random effect.")
    node = Column(atom.label) if made is None else made.nodes[0]
    keys, names, counts = every_level(column_stats, atom.label, node, MAX_LEVELS)
    return _with_new_levels(atom.label, node, keys, (*names, MISSING) if counts[None] else names)


def _with_new_levels(
    label: str, node: Node, keys: tuple[str, ...] | tuple[float, ...], names: tuple[str, ...]
) -> Factor:
    """A missing value has the level after the keys', which is that of new levels unless `names` has one for it."""
    if len(names) > MAX_LEVELS:
        raise FitwellError(f"`{label}` has more than {MAX_LEVELS:,} levels, the most that a random effect takes.")
    code = Lookup(node, keys, tuple(map(float, range(len(keys)))), float(len(names)), float(len(keys)))
    return Factor(label, code, (*names, OTHER), len(names))


def _columns(made: Numbers | Factor, intercept: bool) -> list[Numbers]:
    if isinstance(made, Numbers):
        return [Numbers(name, (node,)) for name, node in zip(made.names, made.nodes, strict=True)]
    places = [place for place in range(len(made.levels)) if place != made.reference or not intercept]
    return [Numbers(f"{made.label}[{made.levels[place]}]", (call("==", made.code, place),)) for place in places]
