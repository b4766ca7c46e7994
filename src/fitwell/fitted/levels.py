"""The levels that a model names."""

from collections.abc import Iterable

from fitwell.design.nodes import Lookup, Node, columns_of
from fitwell.design.subjects import nodes_of, within
from fitwell.design.terms import Variable
from fitwell.fitted.blend import Blend
from fitwell.fitted.linear import Linear
from fitwell.fitted.predictor import Predictor
from fitwell.fitted.trees import Trees


def members_of(predictor: Predictor) -> tuple[Linear | Trees, ...]:
    return predictor.members if isinstance(predictor, Blend) else (predictor,)


def variables_of(member: Linear | Trees) -> tuple[Variable, ...]:
    if isinstance(member, Trees):
        return member.variables
    return tuple(variable for term in member.design.terms for variable in term.variables)


def predictor_nodes(predictor: Predictor) -> list[Node]:
    """The expressions through which a predictor reads its columns."""
    variables = (variable for member in members_of(predictor) for variable in variables_of(member))
    return [node for variable in variables for node in nodes_of(variable)]


def named_levels(nodes: Iterable[Node]) -> dict[str, set[str]]:
    """The levels that some expressions look up, by column."""
    levels: dict[str, set[str]] = {}
    for part in (part for node in nodes for part in within(node)):
        if isinstance(part, Lookup) and part.reads_text:
            levels.setdefault(columns_of(part)[0], set()).update(map(str, part.keys))
    return levels
