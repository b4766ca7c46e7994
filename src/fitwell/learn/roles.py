"""The columns that have a role, however they are given: by name, as values, as a pandas index or in the formula."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.design.formula import Formula
from fitwell.table.reading.frames import UNNAMED_INDEX, as_series, is_index, with_index
from fitwell.table.reading.read import read_table
from fitwell.table.schema import find_column

ROLES = ("exposure", "offset", "weights", "group", "time")  # the options that give a column a role
SAMPLE_WEIGHT = "sample_weight"  # scikit-learn's name, for weights that are given as values


def given_roles(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that an estimator's or a study's options give."""
    return {role: options[role] for role in ROLES if options.get(role) is not None}


def find_roles(roles: Mapping[str, str], columns: list[str]) -> dict[str, str]:
    """The table's own names for the columns."""
    return {role: find_column(name, columns, f"given as the {role}") for role, name in roles.items()}


def with_role_columns(data: Any, roles: Mapping[str, Any]) -> tuple[Any, dict[str, str]]:
    """A table that has a column for each role, and their names. Values that are a column already are not added."""
    names = {role: name for role, name in roles.items() if isinstance(name, str)}
    data = with_index(data, names.values())
    if len(names) == len(roles):
        return data, names
    table = read_table(data)
    frame = table.frame
    for role in (role for role in roles if role not in names):
        values = roles[role]
        column = column_of(values, role, len(frame))
        usual = UNNAMED_INDEX if is_index(values) else SAMPLE_WEIGHT if role == "weights" else role
        own = str(getattr(values, "name", None) or usual)
        if own in frame.columns and frame[own].equals(column):
            names[role] = own
            continue
        names[role] = unused_name(own if is_index(values) else usual, frame.columns)
        frame = frame.with_columns(column.alias(names[role]))
    return replace(table, frame=frame), names


def offset_roles(formula: Formula, family: Family, roles: Mapping[str, str]) -> dict[str, str]:
    """The roles, with those that the formula gives: `offset(z)` is an offset, and `offset(log(t))` an exposure."""
    found = dict(roles)
    for atom in formula.offsets:
        match atom.tree:
            case ast.Call(_, [ast.Name(name)], []):
                role = "offset"
            case ast.Call(_, [ast.Call(ast.Name("log"), [ast.Name(name)], [])], []) if (
                family.link_function.takes_exposure
            ):
                role = "exposure"
            case _:
                raise FitwellError(
                    f"`{atom.label}` must be offset(z), or offset(log(t)) under the log link, of one column. Compute "
                    "the offset as a column, or pass its values as `offset`."
                )
        if found.setdefault(role, name) != name:
            raise FitwellError(
                f"`{atom.label}` is a second {role}, beside `{found[role]}`. Combine them in one column."
            )
    return found


def column_of(values: Any, name: str, rows: int) -> pl.Series:
    """Values that go with a table's rows by their places."""
    if not (isinstance(values, pl.Series) or hasattr(values, "to_frame")):
        values = np.asarray(values)
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    if len(values.shape) != 1:
        raise FitwellError(f"`{name}` must have one value for each row, but its shape is {values.shape}.")
    if len(values) != rows:
        raise FitwellError(f"`{name}` has {len(values):,} values for {rows:,} rows. Give one for each row.")
    return as_series(name, values)


def is_same(option: Any, other: Any) -> bool:
    """Whether two options are equal, though they may be arrays."""
    return option is other or np.array_equal(option, other)


def unused_name(name: str, columns: Collection[str]) -> str:
    while name in columns:
        name += "_"
    return name
