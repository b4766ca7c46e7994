"""Scenarios and actions, read from text or from plain data. Nothing in them is evaluated as code.

older: age += 5; region = north; where bonus < 3
{"older": {"age": {"shift": 5}, "region": "north", "where": "bonus < 3"}}
"""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from math import isfinite
from numbers import Real
from pathlib import Path
from typing import Any, Literal

from fitwell.core.errors import FitwellError, require_choice

Value = str | float | date | None

_NAME = r"""\s*(`[^`]+`|[^`=<>!]+?)\s*"""  # a column's name, bare or in backticks
_CHANGE = re.compile(rf"{_NAME}([-+*/]?=)(?!=)\s*(\S.*?)\s*", re.DOTALL)  # such as `age += 5`
_CONDITION = re.compile(rf"{_NAME}(<=|>=|!=|==|=|<|>)\s*(\S.*?)\s*", re.DOTALL)  # such as `age < 25`
# Text up to a semicolon that is not within quotes.
_CLAUSE = re.compile(r"""(?:`[^`]*`|(?<=[=\s])"[^"]*"|(?<=[=\s])'[^']*'|[^;])+""")
_TITLE = re.compile(r"([^:=;`]+):(.*)", re.DOTALL)  # a scenario that begins with a name and a colon
# Ends the messages about a scenario that cannot be read.
_EXAMPLE = 'Write changes such as "age += 5; price *= 1.1; region = north; where age < 25".'


@dataclass(frozen=True)
class Change:
    """Setting a column to `None` makes it missing. A shift of a date is in days."""

    column: str
    verb: Literal["set", "shift", "scale"]
    value: Value


@dataclass(frozen=True)
class Condition:
    column: str
    sign: str
    value: Value


@dataclass(frozen=True)
class Scenario:
    """Changes, made in order to the rows that meet every condition beforehand. As an action, it has a `cost` for each
    row that gets it: a number, or a column's name.
    """

    name: str
    changes: tuple[Change, ...]
    conditions: tuple[Condition, ...] = ()
    cost: float | str = 0.0

    def __str__(self) -> str:
        signs = {"set": "=", "shift": "+=", "scale": "*="}
        clauses = [f"{c.column} {signs[c.verb]} {_written(c.value)}" for c in self.changes]
        return "; ".join([*clauses, *(f"where {c.column} {c.sign} {_written(c.value)}" for c in self.conditions)])


def scenarios_of(given: Any, costly: bool = False) -> list[Scenario]:
    """From "name: changes", a list of those, or changes by name. A `costly` one, an action, may give `cost`."""
    pairs: list[tuple[str, Any]] = []
    for item in given if isinstance(given, list | tuple) else [] if given is None else [given]:
        if isinstance(item, Mapping):
            pairs += [(str(name), body) for name, body in item.items()]
        elif isinstance(item, str):
            pairs.append((titled[1].strip(), titled[2]) if (titled := _TITLE.fullmatch(item)) else (item.strip(), item))
        else:
            raise FitwellError(f"A scenario is text or a dictionary, not {type(item).__name__}. {_EXAMPLE}")
    names = [name for name, _ in pairs]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise FitwellError(f"The name `{twice}` is given twice. Give each scenario or action its own.")
    return [_scenario(name, body, costly) for name, body in pairs]


def read_plan(path: str | Path) -> dict[str, Any]:
    """A TOML file with `scenarios`, `actions`, `by`, `value`, `budget` and `outcome`."""
    try:
        plan = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FitwellError(f"`{path}` cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise FitwellError(f"`{path}` is not valid TOML: {error}. Correct it.") from None
    for key in plan:
        require_choice("what-if setting", key, ("scenarios", "actions", "by", "value", "budget", "outcome"))
    return plan


def number(value: Any, what: str) -> float:
    try:
        if isinstance(value, str | Real) and isfinite(found := float(value)):
            return found
    except ValueError:
        pass
    raise FitwellError(f"{what} must be a number, not `{value}`. Write it plainly, such as 5 or 1.1.")


def number_or_column(value: Any, what: str) -> float | str:
    try:
        return number(value, what)
    except FitwellError:
        if isinstance(value, str):
            return value
        raise


def _scenario(name: str, body: Any, costly: bool) -> Scenario:
    if isinstance(body, str):
        clauses = [_clause(text) for text in _CLAUSE.findall(body) if text.strip()]
    elif isinstance(body, Mapping):
        clauses = [clause for key, value in body.items() for clause in _entry(str(key), value)]
    else:
        raise FitwellError(f"`{name}` must be text or a dictionary of changes. {_EXAMPLE}")
    changes = [clause for clause in clauses if isinstance(clause, Change)]
    costs = [change for change in changes if costly and (change.column, change.verb) == ("cost", "set")]
    if not (changes := [change for change in changes if change not in costs]):
        raise FitwellError(f"`{name}` changes nothing. {_EXAMPLE}")
    if costly and len(costs) != 1:
        raise FitwellError(f'The action `{name}` needs one cost. Add "cost = 10", "cost = COLUMN" or "cost = 0".')
    cost = number_or_column(costs[0].value, f"The cost of `{name}`") if costs else 0.0
    return Scenario(name, tuple(changes), tuple(c for c in clauses if isinstance(c, Condition)), cost)


def _clause(text: str) -> Change | Condition:
    word, _, rest = text.strip().partition(" ")
    if word == "where" and (found := _CONDITION.fullmatch(rest)):
        return Condition(found[1].strip("`"), "=" if found[2] == "==" else found[2], _value(found[3]))
    if not (found := _CHANGE.fullmatch(text)):
        raise FitwellError(f"`{text.strip()}` is not a change. {_EXAMPLE}")
    column = found[1].strip("`")
    sign = found[2][0]
    if sign == "=":
        return Change(column, "set", _value(found[3]))
    amount = number(found[3], f"The change of `{column}`")
    if sign in "+-":
        return Change(column, "shift", amount if sign == "+" else -amount)
    if sign == "/" and not amount:
        raise FitwellError(f"`{column}` cannot be divided by 0. Give another number.")
    return Change(column, "scale", amount if sign == "*" else 1 / amount)


def _entry(key: str, value: Any) -> list[Change | Condition]:
    if key == "where" and isinstance(value, str):
        return [_clause(f"where {text}") for text in _CLAUSE.findall(value) if text.strip()]
    changes: list[Change | Condition] = []
    steps: Mapping[Any, Any] = value if isinstance(value, Mapping) else {"set": value}
    for verb, amount in steps.items():
        require_choice("change", verb, ("set", "shift", "scale"))
        if verb == "set" and not (amount is None or isinstance(amount, str | Real | date)):
            raise FitwellError(f"`{key}` can be set to one number, text or date, not to {type(amount).__name__}.")
        changes.append(Change(key, verb, amount if verb == "set" else number(amount, f"The {verb} of `{key}`")))
    return changes


def _value(text: str) -> Value:
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return None if text == "missing" else text


def _written(value: Value) -> str:
    return "missing" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)
