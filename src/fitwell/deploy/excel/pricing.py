"""Formulas that read a row's effect off a table."""

from itertools import product
from math import isnan, nan, prod

from fitwell.deploy.excel.sheets import Cell, constant
from fitwell.deploy.excel.tables import SheetTable, Side, labels_of
from fitwell.deploy.excel.workings import Workings
from fitwell.design.terms import Numbers
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.linear import Linear


def effect(work: Workings, table: SheetTable, rates: str) -> Cell:
    """A weighted sum of the table's cells: one for levels or bands, two for a curve, and all for numbers."""
    strides = [prod(table.effect.shape[axis + 1 :]) for axis in range(len(table.sides))]
    parts = []
    for corner in product(*(_corners(work, side) for side in table.sides)):
        lines = [line for line, _ in corner]
        weights = [weight for _, weight in corner if weight]
        place = "+".join(
            f"{line}*{stride}" if stride > 1 else f"{line}" for line, stride in zip(lines, strides, strict=True)
        )
        rate = f"LN(INDEX({rates},{place}+1))" if table.ratio else f"INDEX({rates},{place}+1)"
        value = (
            nan if any(isnan(line.value) for line in lines) else table.effect[tuple(int(line.value) for line in lines)]
        )
        parts.append(Cell("*".join([rate, *map(str, weights)]), value * prod(weight.value for weight in weights)))
    return work.sum(f"{table.title}, part", parts)


def _corners(work: Workings, side: Side) -> list[tuple[Cell, Cell | None]]:
    """Lines, from 0, with their weights."""
    if isinstance(side, Numbers):
        return [(constant(line), work.of(node)) for line, node in enumerate(side.nodes)]
    return _between(work, side) if side.kind == "curve" else [(work.of(side.value), None)]


def _between(work: Workings, side: Dimension) -> list[tuple[Cell, Cell | None]]:
    """`Dimension.locate`, in cells."""
    x = work.of(side.value)
    (points,) = work.listed(f"{side.name}: points", {"Point": side.points})
    (at,), (way,) = side.locate(work.example)
    below = f"MAX(0,MIN({len(side.points) - 2},SUMPRODUCT(--({points}<={x}))-1))"
    line = work.cell(
        f"{side.name}, point below", below if side.blank is None else f"IF(ISERROR({x}),{side.blank},{below})", at
    )
    start = f"INDEX({points},{line}+1)"
    end = f"INDEX({points},{line}+2)"
    onward = f"IF({end}>{start},({x}-{start})/({end}-{start}),IF({x}>={start},1,0))"
    onward = f"MAX(0,MIN(1,{onward}))" if side.flat else onward
    share = work.cell(
        f"{side.name}, share of the way", onward if side.blank is None else f"IF(ISERROR({x}),0,{onward})", way
    )
    last = len(labels_of(side)) - 1
    return [(line, Cell(f"(1-{share})", 1 - way)), (Cell(f"MIN({line}+1,{last})", min(at + 1, last)), share)]


def scorable(work: Workings, linear: Linear) -> Cell:
    """0, or an error for a row that the model cannot score although its tables have a line for it."""
    graph = work.graph
    idle = [term for term, span in linear.design if (span or term.is_coded) and not linear.coefficients[span].any()]
    checks = [node for term in idle for variable in term.variables for node in variable.nodes]
    if linear.aliased:
        checks.append(graph.call("where", linear.lower_estimable(graph), 0))
    return work.of(graph.sum(checks, [0] * len(checks)))
