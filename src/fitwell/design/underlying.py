"""The underlying variable of an expression: the column, date part or transform that it bands, splines or looks up."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fitwell.core.words import figure
from fitwell.design.nodes import DATE_PARTS, Call, Column, Constant, Node, parts_of, with_parts
from fitwell.design.terms import Factor, Term, Variable

_TRANSFORMS = {*DATE_PARTS, "log", "exp", "sqrt"}  # functions whose result counts as a variable in its own right


def underlying(node: Node) -> Node | None:
    """Of max(log(x) - 2, 0) it is log(x), and of a / b the ratio itself. A constant has none."""
    if isinstance(node, Column | Constant):
        return node if isinstance(node, Column) else None
    if not isinstance(node, Call):
        return underlying(node.argument)
    found = {inner for argument in node.arguments if (inner := underlying(argument))}
    return node if len(found) > 1 or (found and node.function in _TRANSFORMS) else next(iter(found), None)


def underlying_variables(term: Term) -> list[Node]:
    found = (underlying(node) for variable in term.variables for node in variable.nodes)
    return list(dict.fromkeys(node for node in found if node))


def within(node: Node) -> Iterator[Node]:
    """A node and all of its parts."""
    yield node
    for part in parts_of(node):
        yield from within(part)


def swapped(node: Node, old: Node, new: Node) -> Node:
    if node == old:
        return new
    return with_parts(node, [swapped(part, old, new) for part in parts_of(node)])


def renamed(term: Term, names: Mapping[Node, str]) -> Term:
    """The term with a plain column in place of each underlying variable, so that it can be tried at any values of
    them.
    """

    def plain(variable: Variable) -> Variable:
        nodes = tuple(swapped(n, old, Column(names[old])) if (old := underlying(n)) else n for n in variable.nodes)
        return replace(variable, code=nodes[0]) if isinstance(variable, Factor) else replace(variable, nodes=nodes)

    return Term(term.label, tuple(map(plain, term.variables)))


def written(node: Node) -> str:
    """An underlying variable as a formula would have it, without its fills."""
    match node:
        case Column(name):
            return name
        case Constant(value):
            return figure(value, 6).rstrip("0").rstrip(".") if value % 1 else f"{value:.0f}"
        case Call("fill", arguments):
            return written(arguments[0])
        case Call(function, arguments) if function.isidentifier():
            inner = ", ".join(map(written, arguments))
            return function + (inner if len(arguments) == 1 and inner[0] + inner[-1] == "()" else f"({inner})")
        case Call(function, arguments):
            return f"({f' {function} '.join(map(written, arguments))})"
    return written(node.argument)
