"""Formulas that read a row's effect off a table, and turn the total into a prediction."""

from itertools import product
from math import isnan, nan, prod

import numpy as np

from fitwell.core.links import LINKS
from fitwell.deploy.excel.sheets import Cell, constant
from fitwell.deploy.excel.tables import Side, Table, from_coefficients, labels_of
from fitwell.deploy.excel.workings import Workings
from fitwell.design.nodes import Column
from fitwell.design.subjects import nodes_of
from fitwell.design.terms import Numbers
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.linear import ESTIMABLE, Linear
from fitwell.fitted.model import Model
from fitwell.fitted.retransformation import Logarithm, transform_of

_LEAST, _MOST = map(constant, LINKS["logit"].mean(np.array([-np.inf, np.inf])))
_MEANS = {
    "identity": "{0}",
    "log": "EXP({0})",
    "sqrt": "IF({0}>0,{0}*{0},NA())",
    "inverse": "1/{0}",
    "inverse_squared": "1/SQRT({0})",
}
_CHANCES = {
    "logit": "1/(1+EXP(-MAX({0},-200)))",
    "probit": "NORMSDIST({0})",
    "cloglog": "IF({0}<-12,EXP({0})*(1-EXP({0})/2),1-EXP(-EXP(MIN({0},5))))",
    "cauchit": "0.5+ATAN({0})/PI()",
}


def effect(work: Workings, table: Table, rates: str, absolute: bool = False) -> Cell:
    """A weighted sum of the table's cells: one for levels or bands, two for a curve, and all for numbers."""
    strides = [prod(table.effect.shape[axis + 1 :]) for axis in range(len(table.sides))]
    parts = []
    for corner in product(*(_corners(work, side) for side in table.sides)):
        lines, weights = [line for line, _ in corner], [weight for _, weight in corner if weight]
        place = "+".join(
            f"{line}*{stride}" if stride > 1 else f"{line}" for line, stride in zip(lines, strides, strict=True)
        )
        rate = f"LN(INDEX({rates},{place}+1))" if table.ratio else f"INDEX({rates},{place}+1)"
        value = (
            nan if any(isnan(line.value) for line in lines) else table.effect[tuple(int(line.value) for line in lines)]
        )
        part = Cell("*".join([rate, *map(str, weights)]), value * prod(weight.value for weight in weights))
        parts.append(Cell(f"ABS({part})", abs(part.value)) if absolute else part)
    return work.sum(f"{table.title}, part", parts)


def _corners(work: Workings, side: Side) -> list[tuple[Cell, Cell | None]]:
    """Lines, from 0, with their weights."""
    if isinstance(side, Numbers):
        return [(constant(line), work.of(node)) for line, node in enumerate(side.nodes)]
    return _between(work, side) if side.kind == "curve" else [(work.of(side.value), None)]


def _between(work: Workings, side: Dimension) -> list[tuple[Cell, Cell | None]]:
    """`Dimension.locate`, in cells."""
    x, (points,) = work.of(side.value), work.listed(f"{side.name}: points", {"Point": side.points})
    (at,), (way,) = side.locate(work.example)
    below = f"MAX(0,MIN({len(side.points) - 2},SUMPRODUCT(--({points}<={x}))-1))"
    line = work.cell(
        f"{side.name}, point below", below if side.blank is None else f"IF(ISERROR({x}),{side.blank},{below})", at
    )
    start, end = f"INDEX({points},{line}+1)", f"INDEX({points},{line}+2)"
    onward = f"IF({end}>{start},({x}-{start})/({end}-{start}),IF({x}>={start},1,0))"
    onward = f"MAX(0,MIN(1,{onward}))" if side.flat else onward
    share = work.cell(
        f"{side.name}, share of the way", onward if side.blank is None else f"IF(ISERROR({x}),0,{onward})", way
    )
    last = len(labels_of(side)) - 1
    return [(line, Cell(f"(1-{share})", 1 - way)), (Cell(f"MIN({line}+1,{last})", min(at + 1, last)), share)]


def scorable(work: Workings, linear: Linear) -> Cell:
    """0, or an error for a row that the model cannot score although its tables have a line for it."""
    idle = [term for term, span in linear.design if (span or term.is_coded) and not linear.coefficients[span].any()]
    cells = [work.of(node) for term in idle for variable in term.variables for node in nodes_of(variable)]
    checks = [Cell(f"0*{cell}", 0 * cell.value) for cell in cells]
    label = "Check for a combination that training never saw"
    for direction in linear.null_space.T if linear.aliased else ():
        tables = from_coefficients(linear.design, direction)
        ranges = [work.listed(f"{label}: {table.name}", {"Weight": table.shown.tolist()})[0] for table in tables]
        start, totals = direction[: linear.design.intercept].sum(), []
        for absolute in (False, True):
            parts = [effect(work, table, rates, absolute) for table, rates in zip(tables, ranges, strict=True)]
            totals.append(work.sum(label, [constant(abs(start) if absolute else start), *parts]))
        gap, size = totals
        strays = abs(gap.value) > ESTIMABLE * size.value
        checks.append(Cell(f"IF(ABS({gap})>{constant(ESTIMABLE)}*{size},NA(),0)", nan if strays else 0))
    return work.sum("Check that the row can be scored", checks)


def means(work: Workings, model: Model, etas: list[Cell]) -> list[Cell]:
    """Formulas for the prediction, or for each class's probability."""
    task, values = model.task, model.mean(work.example).ravel().tolist()
    if task.is_multiclass:
        column = work.sum("Linear predictor", etas).text.removeprefix("SUM")
        odds = f"SUMPRODUCT(EXP({column[1:-1]}-MAX{column}))"
        return [Cell(_chance(f"EXP({eta}-MAX{column})/{odds}"), p) for eta, p in zip(etas, values, strict=True)]
    total, value = str(etas[0]), etas[0].value
    if task.offset:
        total, value = f"{total}+{work.of(Column(task.offset))}", value + work.of(Column(task.offset)).value
    if task.exposure:  # the example's is 1, which adds nothing
        exposure = work.of(Column(task.exposure))
        total += f"+IF({exposure}=0,-1E+300,LN({exposure}))"
    eta, link = work.cell("Linear predictor, with any offset and exposure", total, value), task.family.link
    formula = _chance(_CHANCES[link].format(eta)) if link in _CHANCES else _MEANS[link].format(eta)
    return [Cell(f"IF({eta}<-745,0,{formula})" if link == "log" else formula, values[0])]


def retransformed(model: Model, mean: Cell) -> Cell:
    """`Model.retransformed`, as a formula."""
    smearing = constant(model.smearing)
    formula = f"({mean})^2+{smearing}"
    if isinstance(transform := transform_of(model.response), Logarithm):
        formula = f"EXP({constant(transform.scale)}*({mean}))*{smearing}-{constant(transform.shift)}"
    return Cell(formula, float(model.retransformed(np.array(mean.value))))


def _chance(formula: str) -> str:
    return f"MAX({_LEAST},MIN({_MOST},{formula}))"
