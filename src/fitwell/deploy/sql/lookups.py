"""Tables of constants, in which a query looks a value up."""

from collections.abc import Mapping, Sequence
from math import isqrt
from typing import Any

from fitwell.deploy.sql.dialect import Dialect
from fitwell.deploy.sql.program import MAX_BRANCHES, Program


def look_up(program: Program, x: str, table: Mapping[Any, str], otherwise: str | None) -> str:
    """The name of the literal that a table holds for x. Its keys are all text or all numbers.

    A CASE tries every key in turn, and engines are slow to plan a long one. So where the engine has lists, n keys are
    sorted into √n lists, and a row searches only the one whose range holds its value.
    """
    dialect = program.dialect
    if len(table) <= MAX_BRANCHES or not dialect.search:
        branches = [f"WHEN {literal(dialect, key)} THEN {result}" for key, result in table.items()]
        return program.first(branches, x, otherwise)

    def search(keys: Sequence[Any]) -> str:
        literals = [literal(dialect, key) for key in keys]
        results = [table[key] for key in keys]
        pairs = [f"({key}, {result})" for key, result in zip(literals, results, strict=True)]
        return dialect.search.format(x=x, keys=", ".join(literals), values=", ".join(results), pairs=", ".join(pairs))

    # Beyond ASCII, the order of text depends on the database's encoding.
    ordered = sorted(key for key in table if str(key).isascii())
    unordered = [key for key in table if not str(key).isascii()]
    size = isqrt(len(table))
    lists = [ordered[start : start + size] for start in range(0, len(ordered), size)]
    ranked = program.name(dialect.text.format(x=x)) if ordered and isinstance(ordered[0], str) else x
    branches = [f"WHEN {ranked} <= {literal(dialect, keys[-1])} THEN {search(keys)}" for keys in lists]
    found = [f"CASE {' '.join(branches)} END"] if branches else []
    found += [search(unordered)] if unordered else []
    return program.name(f"COALESCE({', '.join(found)}, {otherwise or 'NULL'})")


def literal(dialect: Dialect, key: str | float) -> str:
    return dialect.string(key) if isinstance(key, str) else dialect.value(key)
