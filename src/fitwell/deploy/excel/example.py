"""What the calculator offers: each text column's levels, and an ordinary row to start from."""

from collections.abc import Sequence
from statistics import median

import numpy as np
import polars as pl

from fitwell.design.nodes import Call, Column, Constant, Curve, Cut, Lookup, Node, parts_of
from fitwell.design.terms import Design, Factor
from fitwell.design.underlying import within
from fitwell.fitted.dimensions import Dimension
from fitwell.fitted.model import Model
from fitwell.fitted.profile import TrainingDistribution
from fitwell.table.source import OFFSET

_TRIED = 50  # levels of each column; nearly always the first or second can be scored
_A_DATE = 18_262.0  # 1 January 2020


def seen(model: Model, name: str) -> TrainingDistribution | None:
    return model.profile.columns.get(name) if model.profile else None


def levels(model: Model, design: Design, name: str) -> list[str]:
    """Those that the model tells apart, and then any others that training met."""
    keys = [str(key) for node in _readers(design, name) if isinstance(node, Lookup) for key in node.keys]
    known = seen(model, name)
    return list(dict.fromkeys([*keys, *((known and known.levels) or ())]))


def example_row(model: Model, design: Design, sides: Sequence[object]) -> pl.DataFrame:
    """Ordinary values, with one level changed if training never saw them together. `sides` are the tables'."""
    points = {side.value: side.points for side in sides if isinstance(side, Dimension) and side.points}
    types = {name: pl.String if model.inputs.kinds[name] == "text" else pl.Float64 for name in model.columns}
    usual = {name: _usual(model, design, name, points.get(Column(name), ())) for name in types} | {OFFSET: 0.0}
    texts = [name for name in types if types[name] == pl.String]
    rows = [usual, *(usual | {name: level} for name in texts for level in levels(model, design, name)[:_TRIED])]
    frame = pl.DataFrame(rows, types | {OFFSET: pl.Float64})
    return frame[int(np.isfinite(model.mean(frame).reshape(len(frame), -1)[:, 0]).argmax())]


def _usual(model: Model, design: Design, name: str, points: Sequence[float]) -> str | float | None:
    """The reference level, the number that fills blanks, or the middle of the values that the model mentions."""
    if name in (model.task.exposure, model.task.offset):
        return float(name == model.task.exposure)
    for variable in (variable for term in design.terms for variable in term.variables):
        match variable:
            case Factor(code=Lookup(Column(column), keys, values), reference=line) if column == name and line in values:
                return keys[values.index(line or 0)]
    if model.inputs.kinds[name] == "text":
        return next(iter(levels(model, design, name)), None)
    mentioned = list(points)
    for node in _readers(design, name):
        match node:
            case Call("fill", (_, Constant(value))):
                return value
            case Lookup(_, keys) if keys:
                return keys[0]
            case Call("-" | "min" | "max", (_, Constant(value))):
                mentioned.append(value)
            case Cut(_, marks) | Curve(_, _, marks):
                mentioned += marks
    if not mentioned and (known := seen(model, name)):
        mentioned = [known.least, known.most]
    if model.inputs.kinds[name] == "date":
        return median(mentioned or [_A_DATE]) // 1
    return float(f"{median(mentioned or [1]):.4g}")


def _readers(design: Design, name: str) -> list[Node]:
    """The nodes that take the column itself as an argument."""
    terms = (term for term in design.terms if name in term.columns)
    nodes = (part for term in terms for v in term.variables for node in v.nodes for part in within(node))
    return [node for node in nodes if Column(name) in parts_of(node)]
