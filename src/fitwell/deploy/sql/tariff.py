"""A readable model as a query that reads as its tables do: a CASE for each, in its own figures, and their product."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.deploy.sql import sizes
from fitwell.deploy.sql.lookups import literal
from fitwell.deploy.sql.program import MAX_BRANCHES
from fitwell.deploy.sql.steps import Translation
from fitwell.design.graph import Graph
from fitwell.design.nodes import Call, Column, Constant, Cut, Lookup, Node, call
from fitwell.design.underlying import within
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.lowering import Outputs, lower_response
from fitwell.fitted.model import Model
from fitwell.fitted.plan import measure_of
from fitwell.fitted.tariff import Tariff


@dataclass(frozen=True)
class CaseBranch:
    """The rows that meet a `test`, or with none all that are left. They are on one line, or between two points of a
    curve, each of which has a `share` in them.
    """

    test: str | None
    lines: tuple[int, ...]
    shares: tuple[str, ...] = ()


def write_tariff(translation: Translation, model: Model, tariff: Tariff) -> tuple[Graph, Outputs]:
    """Write the tables, and give the graph of what follows them."""
    task = model.task
    sql = translation.sql
    program = translation.program
    graph = Graph(model.inputs.kinds)
    is_ratio = measure_of(task) != "effect" and task.outputs == 1
    sides = _sides(translation, graph, [side for table in tariff.plan.tables for side in table.dimensions])

    program.begin_step()
    totals = []
    for column, base in enumerate(tariff.base):
        what = measure_of(task) if is_ratio else f"effect {task.classes[column] if len(tariff.base) > 1 else ''}"
        names = [sql.value(np.exp(base) if is_ratio else base)]
        for table, effects in zip(tariff.plan.tables, tariff.effects, strict=True):
            figures = effects[:, column].reshape(table.shape)
            cases = _Cases(translation, np.exp(figures) if is_ratio else figures, is_ratio)
            names.append(program.name(cases.of([sides[one] for one in table.dimensions]), label=f"{table.name} {what}"))
        totals.append(program.name("\n      * ".join(names), label="product") if is_ratio else program.sum(names))

    etas = [graph.new_column() for _ in totals]
    translation.know(dict(zip(etas, totals, strict=True)))
    outputs = lower_response(graph, model, [call("log", eta) for eta in etas] if is_ratio else etas)
    if is_ratio and not task.offset and not task.survival:
        translation.know({outputs.means[0]: _mean(translation, model, totals[0])})
    return graph, outputs


def _mean(translation: Translation, model: Model, product: str) -> str:
    """Straight from the product, where the graph would go by its logarithm."""
    sql = translation.sql
    if measure_of(model.task) == "odds ratio":
        return sql.name(f"{product} / ({sql.value(1)} + {product})")
    if model.task.exposure is None:
        return product
    exposure = sql.finite(translation.of(Column(model.task.exposure)))
    return sql.name(f"CASE WHEN {exposure} >= 0 THEN {sql.product(product, exposure)} END")


def _sides(
    translation: Translation, graph: Graph, dimensions: Sequence[Dimension]
) -> dict[Dimension, list[CaseBranch]]:
    """The variables are read, and then named together in one step."""
    program = translation.program
    variables = {dimension: graph.add(_variable(dimension)) for dimension in dimensions}
    sizes.check_steps(program.dialect, graph.steps)
    translation.write(graph.steps)
    names = {dimension: translation.of(value) for dimension, value in variables.items()}
    names |= {curve: translation.sql.flushed(x) for curve, x in names.items() if curve.kind == "curve"}
    program.begin_step()
    return {one: _branches(translation, one, program.name(f"({x})", label=one.name)) for one, x in names.items()}


def _reader(dimension: Dimension) -> Cut | Lookup | None:
    """The node whose bands or levels are the dimension's lines, if a CASE can list them."""
    match dimension.value:
        case Cut() as cut:
            return cut
        case Call("fill", (Cut() as cut, Constant())):
            return cut
        case Lookup(argument, keys) as lookup if 0 < len(keys) <= MAX_BRANCHES:
            return None if any(isinstance(part, Cut | Lookup) for part in within(argument)) else lookup
    return None


def _variable(dimension: Dimension) -> Node:
    """What a CASE tests. For a place, or a long list of levels, that is the number of the zone or group."""
    if dimension.kind == "curve":
        return dimension.value
    reader = _reader(dimension)
    return call("+", dimension.value, 1) if reader is None else reader.argument


def _branches(translation: Translation, dimension: Dimension, x: str) -> list[CaseBranch]:
    value = translation.sql.value
    blank = [] if dimension.blank is None else [CaseBranch(f"{x} IS NULL", (dimension.blank,))]
    if dimension.kind == "curve":
        points = dimension.points
        branches = [CaseBranch(f"{x} < {value(points[0])}", (0,))]
        for line, (low, high) in enumerate(pairwise(points)):
            if low < high:
                distances = (f"{value(high)} - {x}", f"{x} - {value(low)}")
                shares = tuple(f"({distance}) / {value(high - low)}" for distance in distances)
                branches.append(CaseBranch(f"{x} < {value(high)}", (line, line + 1), shares))
        return [*blank, *branches, CaseBranch(f"{x} IS NOT NULL", (len(points) - 1,))]
    match _reader(dimension):
        case Cut(_, breaks):
            tests = [*(f"{x} < {value(end)}" for end in breaks), f"{x} IS NOT NULL"]
            return [*blank, *(CaseBranch(test, (line,)) for line, test in enumerate(tests))]
        case Lookup() as lookup:
            return _of_levels(translation, lookup, x)
    if isinstance(dimension.value, Constant):
        return [CaseBranch(None, (0,))]
    return [CaseBranch(f"{x} = {line + 1}", (line,)) for line in range(len(dimension.labels))]


def _of_levels(translation: Translation, lookup: Lookup, x: str) -> list[CaseBranch]:
    groups: dict[int, list[str]] = {}
    for key, line in lookup.table.items():
        groups.setdefault(int(line), []).append(literal(translation.program.dialect, key))
    branches = [CaseBranch(f"{x} IN ({', '.join(keys)})", (line,)) for line, keys in sorted(groups.items())]
    rest = {f"{x} IS NULL": lookup.missing, f"{x} IS NOT NULL": lookup.other}
    return [*branches, *(CaseBranch(test, (int(line),)) for test, line in rest.items() if line is not None)]


@dataclass(frozen=True, eq=False)
class _Cases:
    """A table's `figures`, with an axis for each side."""

    translation: Translation
    figures: Floats
    is_ratio: bool

    def of(self, sides: Sequence[list[CaseBranch]], taken: tuple[CaseBranch, ...] = ()) -> str:
        """A CASE for the first side, with one for the next inside each of its branches."""
        if not sides:
            return self._figure(taken)
        first, *others = sides
        if first[0].test is None:
            return self.of(others, (*taken, first[0]))
        indent = "\n" + "  " * (2 + 2 * len(taken))
        branches = (f"{indent}  WHEN {branch.test} THEN {self.of(others, (*taken, branch))}" for branch in first)
        return f"CASE{''.join(branches)}{indent}END"

    def _figure(self, taken: tuple[CaseBranch, ...]) -> str:
        """Between points, effects follow a straight line, so ratios are weighted geometric means."""
        terms = []
        for corner in np.ndindex(*(len(branch.lines) for branch in taken)):
            ends = list(zip(taken, corner, strict=True))
            figure = self.translation.sql.value(self.figures[tuple(branch.lines[end] for branch, end in ends)])
            if share := " * ".join(branch.shares[end] for branch, end in ends if branch.shares):
                figure = f"POWER({figure}, {share})" if self.is_ratio else f"{figure} * {share}"
            terms.append(figure)
        return (" * " if self.is_ratio else " + ").join(terms)
