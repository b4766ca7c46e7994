"""The levels that a model names."""

from collections.abc import Iterable

from fitwell.design.nodes import Lookup, Node, columns_of
from fitwell.design.underlying import within


def named_levels(nodes: Iterable[Node]) -> dict[str, set[str]]:
    """The levels that some expressions look up, by column."""
    levels: dict[str, set[str]] = {}
    for part in (part for node in nodes for part in within(node)):
        if isinstance(part, Lookup) and part.reads_text:
            levels.setdefault(columns_of(part)[0], set()).update(map(str, part.keys))
    return levels
