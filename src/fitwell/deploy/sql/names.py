"""The names of columns, as an engine can hold them and tell them apart."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import count

from fitwell.core.errors import FitwellError, warn
from fitwell.core.words import listed
from fitwell.deploy.sql.dialect import Dialect


def require_distinct(dialect: Dialect, read: Iterable[str], known: Sequence[str]) -> None:
    """Refuse a column that the engine would take for another of the `known` ones."""
    alike: dict[str, list[str]] = {}
    for name in known:
        alike.setdefault(dialect.compared(name), []).append(name)
    for name in read:
        if len(twins := alike[dialect.compared(name)]) > 1:
            raise FitwellError(
                f"{dialect.title} cannot tell the columns {listed(twins)} apart, since {dialect.naming}. Rename one, "
                "and fit again."
            )


def fitted_titles(dialect: Dialect, titles: Iterable[str]) -> dict[str, str]:
    """For each of the result's own columns, a name that the engine can hold and that no earlier one has."""
    fitted = {}
    taken = set()
    for title in titles:
        endings = ("" if number == 1 else f"_{number}" for number in count(1))
        names = (dialect.stored(title, ending) for ending in endings)
        fitted[title] = next(name for name in names if dialect.compared(name) not in taken)
        taken.add(dialect.compared(fitted[title]))
    return fitted


def announce_changes(dialect: Dialect, names: Mapping[str, str]) -> None:
    if changes := [f"`{new}` for `{old}`" for old, new in names.items() if new != old]:
        warn(f"In {dialect.title} {dialect.naming}, so the query has {listed(changes, quote='')}.")


def moved_aside(present: Sequence[str], ours: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """Names for the user's columns that have the name of one of ours. Most engines ignore case."""
    clashing = {name.lower() for name in ours}
    taken = {name.lower() for name in (*ours, *known)}
    moved = {}
    for name in present:
        if name.lower() in clashing:
            clashing.remove(name.lower())
            moved[name] = name
            while moved[name].lower() in taken:
                moved[name] += "_input"
    return moved
