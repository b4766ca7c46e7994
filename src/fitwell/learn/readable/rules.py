"""What the analyst has laid down, checked against the model's variables."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from math import isfinite
from typing import Any

from fitwell.core.errors import FitwellError, require_choice, suggestion
from fitwell.core.words import exact, listed

MAX_ORDER = 3  # variables in one table; nobody can read a table of more

_USUAL_ORDER = 2  # a table of three variables cannot be read on a page
_DIRECTIONS = {"increasing": 1, "decreasing": -1}  # the sign of a monotone effect's slope


@dataclass(frozen=True)
class Rules:
    """Variables are named as in the formula, and a term is a set of them. `groups` maps levels to group names."""

    directions: dict[str, int]
    bands: dict[str, tuple[float, ...]]
    groups: dict[str, dict[str, str]]
    forced: tuple[frozenset[str], ...]
    forbidden: tuple[frozenset[str], ...]
    curves: bool
    order: int
    location: tuple[str, ...] | None = None
    controls: tuple[str, ...] = ()

    @property
    def shaped(self) -> set[str]:
        """The variables whose own lines or direction were given."""
        return {*self.directions, *self.bands, *self.groups, *self.controls}

    @classmethod
    def of(cls, options: Any, names: Collection[str], crossed: Sequence[frozenset[str]]) -> "Rules":
        """From an estimator's options. `crossed` are the interactions that the formula itself asks for."""
        forced = (*_terms("force", options.force, names), *crossed)
        order = options.order or min(max([_USUAL_ORDER, *map(len, forced)]), MAX_ORDER)
        rules = cls(
            {name: _direction(name, word) for name, word in _by_name("monotone", options.monotone, names)},
            {name: _breaks(name, values) for name, values in _by_name("bands", options.bands, names)},
            {name: _groups(name, groups) for name, groups in _by_name("groups", options.groups, names)},
            forced,
            _terms("forbid", options.forbid, names),
            not options.bands_only,
            order,
            _location(options.location, names),
            tuple(_known("control", name, names) for name in _listed(options.control)),
        )
        for term in (*rules.forced, *(frozenset({name}) for name in (*rules.bands, *rules.groups))):
            if any(banned <= term for banned in rules.forbidden):
                raise FitwellError(f"`{':'.join(sorted(term))}` is both asked for and forbidden. Choose one.")
            if len(term) > order:
                raise FitwellError(
                    f"`{':'.join(sorted(term))}` crosses {len(term)} variables, and `order` allows {order}. "
                    "Raise `order`, which may be up to 3, or leave the term out."
                )
        if crossed_controls := [name for name in rules.controls if any(name in term for term in forced)]:
            raise FitwellError(f"{listed(crossed_controls)} is a control, so it cannot be in a forced term too.")
        if both := [name for name in rules.groups if name in rules.bands or name in rules.directions]:
            raise FitwellError(
                f"{listed(both)} has `groups`, so it has no order for `bands` or `monotone`. Choose one."
            )
        return rules


def _known(option: str, name: object, names: Collection[str]) -> str:
    if not isinstance(name, str) or name not in names:
        hint = suggestion(str(name), list(names))
        raise FitwellError(f"`{option}` names `{name}`, which is not among the model's variables. {hint}")
    return name


def _by_name(option: str, given: object, names: Collection[str]) -> list[tuple[str, Any]]:
    if given is not None and not isinstance(given, Mapping):
        raise FitwellError(f"`{option}` must be a dictionary with a column's name for each key, not {given!r}.")
    return [(_known(option, name, names), value) for name, value in (given or {}).items()]


def _listed(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [] if given is None else [given]


def _location(given: Any, names: Collection[str]) -> tuple[str, ...] | None:
    if given is None:
        return None
    columns = [part.strip() for part in given.split(",") if part.strip()] if isinstance(given, str) else given
    if not isinstance(columns, list | tuple) or len(columns) not in (0, 2, 3):
        raise FitwellError(f"`location` names a longitude, a latitude and any postcode, not {given!r}.")
    return tuple(_known("location", name, names) for name in columns)


def _direction(name: str, word: object) -> int:
    if word in (1, -1):
        return 1 if word == 1 else -1
    require_choice(f"direction for `{name}`", str(word), _DIRECTIONS)
    return _DIRECTIONS[str(word)]


def _breaks(name: str, values: Any) -> tuple[float, ...]:
    def number(value: Any) -> float:
        if isinstance(value, str | date):
            return (datetime.fromisoformat(str(value)) - datetime(1970, 1, 1)).total_seconds() / 86_400
        return float(value)

    try:
        breaks = [] if isinstance(values, str) else sorted({number(value) for value in values})
    except (TypeError, ValueError):
        breaks = []
    if not 0 < len(breaks) <= 500 or not all(map(isfinite, breaks)):
        raise FitwellError(f"The `bands` of `{name}` must be a list of 1 to 500 break points, as numbers or dates.")
    return tuple(breaks)


def _groups(name: str, given: Any) -> dict[str, str]:
    lists = list(given.values()) if isinstance(given, Mapping) else given
    if not isinstance(lists, list | tuple) or not all(isinstance(levels, list | tuple) for levels in lists):
        raise FitwellError(f"The `groups` of `{name}` must be lists of levels, such as [['A', 'B'], ['C']].")
    lists = [[exact(level) if isinstance(level, int | float) else str(level) for level in levels] for levels in lists]
    titles = map(str, given) if isinstance(given, Mapping) else map(", ".join, lists)
    groups: dict[str, str] = {}
    for title, levels in zip(titles, lists, strict=True):
        for level in levels:
            if groups.setdefault(level, title) != title:
                raise FitwellError(f"The level `{level}` of `{name}` is in two `groups`. Put it in one.")
    return groups


def _terms(option: str, given: Any, names: Collection[str]) -> tuple[frozenset[str], ...]:
    if given is not None and not isinstance(given, str | list | tuple):
        raise FitwellError(f"`{option}` must be a list of terms, such as ['age', 'age:region'], not {given!r}.")
    terms = []
    for term in [given] if isinstance(given, str) else given or ():
        if not isinstance(term, list | tuple):
            term = [term] if str(term) in names else [part.strip() for part in str(term).split(":")]
        terms.append(frozenset(_known(option, name, names) for name in term))
    return tuple(filter(None, terms))
