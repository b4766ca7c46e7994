"""A formula's variables as the search's axes: numbers, the parts of dates, categories and places."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import listed
from fitwell.design.calendar import recurring_parts
from fitwell.design.factors import levels
from fitwell.design.formula import Atom
from fitwell.design.functions import variable
from fitwell.design.nodes import Column, Cut, Lookup, Node, call, evaluate
from fitwell.design.preparation import MISSING, OTHER, Preparation
from fitwell.design.terms import Factor, Numbers
from fitwell.design.underlying import written
from fitwell.learn.readable.axes import Axis
from fitwell.learn.readable.levels import Category
from fitwell.learn.readable.numbers import Number
from fitwell.learn.readable.places import Place
from fitwell.learn.readable.rules import Rules
from fitwell.learn.training import Training

# Pools only the levels too rare to be named, and leaves the rest to credibility.
_POOLING = Preparation(impute="none", thin=MIN_CELL, most_levels=10**9)
_MIN_PLACES = 20  # distinct pairs of coordinates; fewer are a category, and no map
_MANY_LEVELS = 30  # with more, a new level is likelier to be an average one than the largest
_MAX_PERIODS = 30  # values of a control, past which it gets a curve or groups
_LONGITUDE = re.compile(r"(?<![a-z])(longitude|long|lon|lng)(?![a-z])")  # the usual names of that column
_LATITUDE = re.compile(r"(?<![a-z])(latitude|lat)(?![a-z])")  # the usual names of that column
_POSTCODE = re.compile(r"post(al)?_?code|(?<![a-z])(zip|plz)")  # the usual names of that column
_RANGE = re.compile(r"\d\s*(-|–|to)\s*\D{0,2}\d")  # a label such as "18-25", whose levels have an order


def axes_of(training: Training, frame: pl.DataFrame, rules: Rules) -> list[Axis]:
    """In the order of their names, so that the formula's order changes nothing. Constants are left out."""
    atoms = {atom.label: atom for term in training.formula.terms for atom in term}
    atoms = {name: atoms[name] for name in sorted(atoms) if frozenset({name}) not in rules.forbidden}
    axes: list[Axis] = []
    for name, columns in _locations(atoms, training, frame, rules):
        axes.append(_place(name, [atoms.pop(column) for column in columns], training, frame))
    for atom in atoms.values():
        axes += _axes(atom, training, frame, rules)
    return [axis for axis in axes if np.count_nonzero(np.bincount(axis.code)) > 1]


def _axes(atom: Atom, training: Training, frame: pl.DataFrame, rules: Rules) -> list[Axis]:
    name = atom.label
    pooling = replace(_POOLING, thin=1) if name in rules.groups else _POOLING
    made = variable(atom, training.column_stats, pooling)
    if isinstance(made, Numbers) and len(made.nodes) > 1:
        raise FitwellError(f"The readable model finds its own curves, so write {listed(atom.columns)} for `{name}`.")
    # A control such as the year has a line for each value, whatever their order.
    is_period = name in rules.controls and name not in rules.bands and frame.n_unique(atom.columns) <= _MAX_PERIODS
    if isinstance(made, Numbers) and (name in rules.groups or is_period):
        made = levels(training.column_stats, name, made.nodes[0], pooling)
    if isinstance(made, Factor) and not isinstance(made.code, Cut):
        if name in rules.bands or name in rules.directions:
            raise FitwellError(
                f"`{name}` is a category, so it has no order for `bands` or `monotone`. Give `groups`, or code it as "
                "numbers."
            )
        category = _category(made, training.inputs.hints.notation(name).is_ordered, frame, rules.groups.get(name))
        return [replace(category, given=category.given or is_period)]
    node = made.nodes[0] if isinstance(made, Numbers) else made.code.argument  # type: ignore[union-attr]
    breaks = made.code.breaks if isinstance(made, Factor) and isinstance(made.code, Cut) else rules.bands.get(name)
    dates = isinstance(node, Column) and training.inputs.kinds[node.name] == "date"
    title = name if isinstance(made, Numbers) else written(node)
    whole = Number.of(title, name, node, evaluate(node, frame), dates, None if breaks is None else np.array(breaks))
    axes: list[Axis] = [replace(whole, curves=rules.curves, direction=rules.directions.get(name, 0))]
    for part in (
        recurring_parts(training.column_stats, node)
        if dates and not whole.given and name not in rules.directions
        else ()
    ):
        axis = Number.of(f"{part}({name})", name, call(part, node), evaluate(call(part, node), frame))
        axes.append(replace(axis, curves=rules.curves))
    return axes


def _category(factor: Factor, is_ordered: bool, frame: pl.DataFrame, groups: dict[str, str] | None) -> Category:
    code = factor.code
    labels = factor.levels
    assert isinstance(code, Lookup)
    if groups is not None:
        code, labels = _with_absent(code, labels, groups)
    elif len(labels) > _MANY_LEVELS and OTHER not in labels:
        missing = code.missing if MISSING in labels else float(len(labels))
        code = replace(code, other=float(len(labels)), missing=missing)
        labels = (*labels, OTHER)
    named = [label for label in labels if label not in (MISSING, OTHER)]
    cell = np.arange(len(labels))
    if groups is not None:
        titles = [groups.get(label, OTHER) for label in labels]
        cell = np.array([list(dict.fromkeys(titles)).index(title) for title in titles])
        code = replace(code, other=float(titles.index(OTHER))) if OTHER in titles else code
    elif not is_ordered and (ranks := _ranks_of_ranges(named)):
        cell[: len(named)] = ranks
        is_ordered = True
    rows = cell.astype(np.uint32).take(evaluate(code, frame).astype(np.intp))
    ordered = len(named) if is_ordered and groups is None else 0
    return Category(factor.label, frozenset({factor.label}), code, labels, cell, rows, ordered, groups is not None)


def _with_absent(code: Lookup, labels: tuple[str, ...], groups: dict[str, str]) -> tuple[Lookup, tuple[str, ...]]:
    """With the levels that the analyst has grouped but no row has, wherever their group has rows."""
    present = {groups.get(label) for label in labels}
    absent = [level for level, title in groups.items() if level not in labels and title in present]
    if MISSING in absent:
        code = replace(code, missing=float(len(labels) + absent.index(MISSING)))
    if code.reads_text:
        added = {level: float(len(labels) + place) for place, level in enumerate(absent) if level != MISSING}
        table = code.table | added
        code = replace(code, keys=tuple(table), values=tuple(table.values()))
    return code, (*labels, *absent)


def _ranks_of_ranges(labels: Sequence[str]) -> list[int]:
    """The order of labels such as "18-25", "26-40" and "over 40", or nothing if they are not of that kind."""
    firsts = [re.search(r"\d[\d,]*\.?\d*", label) for label in labels]
    if len(labels) < 3 or not all(firsts) or 2 * sum(bool(_RANGE.search(label)) for label in labels) < len(labels) - 1:
        return []
    keys = [
        (float(first[0].replace(",", "")), not re.search(r"(?i)<|under|less|below|up to", label))
        for first, label in zip(firsts, labels, strict=True)
        if first
    ]
    return [sorted(keys).index(key) for key in keys] if len(set(keys)) == len(keys) else []


def _locations(
    atoms: dict[str, Atom], training: Training, frame: pl.DataFrame, rules: Rules
) -> Iterator[tuple[str, list[str]]]:
    """Each place's name, and its longitude, latitude and any postcode: those given, or else found by name and range."""
    free = [name for name, atom in atoms.items() if atom.is_column and name not in rules.shaped]
    words = {name: re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower() for name in free}
    postcodes = [name for name in free if _POSTCODE.search(words[name])]
    pairs = [
        (east, north)
        for east in free
        for north in free
        if _LONGITUDE.search(words[east]) and _LONGITUDE.sub("*", words[east]) == _LATITUDE.sub("*", words[north])
    ]
    if rules.location is not None:
        pairs = [rules.location[:2]] if rules.location else []  # type: ignore[list-item]
        postcodes = list(rules.location[2:]) or postcodes
    for east, north in pairs:
        if not _are_coordinates(Column(east), Column(north), training, frame):
            if rules.location:
                raise FitwellError(
                    f"`{east}` and `{north}` cannot be a location. Give a longitude and then a latitude, in degrees, "
                    f"with at least {_MIN_PLACES} places that differ in both."
                )
            continue
        prefix = _LONGITUDE.sub("", words[east]).strip("_ .") if len(pairs) > 1 else ""
        name = f"{prefix} place".strip()
        own = [code for code in postcodes if prefix in words.get(code, "") and code not in (east, north)]
        yield f"{name}_" if name in atoms else name, [east, north, *own[:1]]


def _are_coordinates(east: Column, north: Column, training: Training, frame: pl.DataFrame) -> bool:
    if any(training.inputs.kinds[node.name] != "number" for node in (east, north)):
        return False
    places = pl.DataFrame({"east": evaluate(east, frame), "north": evaluate(north, frame)}).drop_nans().unique()
    if len(places) < _MIN_PLACES or min(column.n_unique() for column in places) < 3:
        return False
    return bool(places["east"].is_between(-180, 360).all() and places["north"].is_between(-89, 89).all())


def _place(name: str, atoms: Sequence[Atom], training: Training, frame: pl.DataFrame) -> Place:
    east: Node = Column(atoms[0].label)
    postcode = levels(training.column_stats, atoms[2].label, Column(atoms[2].label), _POOLING) if atoms[2:] else None
    return Place.of(name, frozenset(atom.label for atom in atoms), east, Column(atoms[1].label), postcode, frame)
