"""The functions that a formula may call. An atom's syntax tree is compiled from this list, and never evaluated."""

import ast
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from math import isfinite, log, pi
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.words import listed
from fitwell.design import bases, combinations, factors
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import CONSTANTS, Atom
from fitwell.design.nodes import DATE_PARTS, Column, Constant, Lookup, Node, call, columns_of, evaluate
from fitwell.design.other_spellings import advice
from fitwell.design.preparation import MAX_COMBINED, MISSING, OTHER, Preparation, Treatment
from fitwell.design.terms import Factor, Numbers, Variable
from fitwell.design.treatment import TreatedAtom, capped, treated
from fitwell.table.offending_rows import OffendingRows

_Built = Node | list[Node] | Factor
# The operators allowed within a call; on values of 0 and 1, `&` is a minimum and `|` a maximum.
_ARITHMETIC = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.BitAnd: "min",
    ast.BitOr: "max",
}


def variable(atom: Atom, column_stats: ColumnStatistics, preparation: Preparation | None = None) -> Variable:
    """Learn an atom's state (levels, knots, scales, fills) from the training rows."""
    if atom.is_penalised:
        raise FitwellError(
            f"`{atom.label}` is a penalised term, which only fw.GAM fits. Use that, or write bs(x, df=5)."
        )
    if atom.is_column and column_stats.is_text(atom.label):
        return factors.levels(column_stats, atom.label, Column(atom.label), preparation)
    compiler = _Compiler(
        atom.label, column_stats, preparation, atom.treatments if isinstance(atom, TreatedAtom) else {}
    )
    own = compiler.treatments.get(atom.label) if atom.is_column else None
    # Models that keep missing values cut a number into bands, which are the same on any scale and read best on its own.
    if own and own.scale != "none" and compiler.usual != "none":
        how = "scale" if own.scale == "standard" else "minmax"
        return Numbers(f"{how}({atom})", (_rescaled(how, compiler, atom.tree),))
    try:
        built = compiler.build(atom.tree)
    except FitwellError as error:
        raise FitwellError(
            f"In `{atom.label}`, {str(error).rstrip('.?')}{'?' if str(error)[-1] == '?' else '.'}"
        ) from None
    if isinstance(built, Factor):
        return built
    return Numbers(atom.label, tuple(built) if isinstance(built, list) else (built,))


@dataclass(frozen=True)
class _Compiler:
    label: str
    column_stats: ColumnStatistics
    preparation: Preparation | None
    treatments: Mapping[str, Treatment]

    @property
    def usual(self) -> str | float:
        """How the model fills a column that has no treatment of its own."""
        how = "none" if self.preparation is None else self.preparation.impute
        return how if isinstance(how, str) else "median"

    def build(self, tree: ast.expr) -> _Built:
        match tree:
            case ast.Name("pi") if "pi" not in self.column_stats.schema:
                return Constant(pi)
            case ast.Name(name) if name in self.column_stats.schema:
                return self._column(name)
            case ast.Constant(int() | float()):
                return Constant(_number(tree))
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return call("*", -1 if isinstance(sign, ast.USub) else 1, self.node(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return self.finite(call(_ARITHMETIC[type(operator)], self.node(left), self.node(right)))
            case ast.Compare(left, [operator], [right]):
                return self._comparison(left, operator, right)
            case ast.Call(ast.Name(name), arguments, keywords):
                return self._call(name, arguments, {keyword.arg or "": keyword.value for keyword in keywords})
        raise FitwellError(f"`{ast.unparse(tree)}` is not something that a formula allows")

    def node(self, tree: ast.expr) -> Node:
        built = self.build(tree)
        if isinstance(built, list | Factor):
            raise FitwellError(f"`{ast.unparse(tree)}` makes several columns, so it cannot stand inside another call")
        return built

    def finite(self, node: Node) -> Node:
        """Refuse arithmetic that has no finite value in a row where its columns have values."""
        names = columns_of(node)

        def offending(frame: pl.DataFrame) -> OffendingRows:
            bad = ~np.isfinite(evaluate(node, frame))
            for name in names if bad.any() else ():
                column = frame.get_column(name)
                bad &= (column.fill_nan(None) if column.dtype.is_float() else column).is_not_null().to_numpy()
            return OffendingRows.of(frame, bad)

        if found := self.column_stats.rows.reduce(offending):
            raise FitwellError(
                f"the result is infinite or undefined in {found}. Correct {listed(names) or 'the formula'} there, "
                "leave those rows out, or use a transform that allows their values, such as log1p"
            )
        return node

    def _column(self, name: str) -> Node:
        if self.column_stats.is_text(name):
            raise FitwellError(f"`{name}` is text where a number is needed. Use it as a factor, or convert it")
        return treated(self.column_stats, name, self.treatments, self.usual)

    def _comparison(self, left: ast.expr, operator: ast.cmpop, right: ast.expr) -> Node:
        match left, operator, right:
            case ast.Name(name), ast.Eq() | ast.NotEq(), ast.Constant(str(text)) if self.column_stats.is_text(name):
                hit = float(isinstance(operator, ast.Eq))
                return Lookup(Column(name), (text,), (hit,), 1 - hit, None if self.preparation is None else 1 - hit)
            case _, ast.Lt() | ast.LtE() | ast.Eq(), _:
                sign = "<" if isinstance(operator, ast.Lt) else "<=" if isinstance(operator, ast.LtE) else "=="
                return call(sign, self.node(left), self.node(right))
            case _, ast.Gt() | ast.GtE(), _:
                return call("<" if isinstance(operator, ast.Gt) else "<=", self.node(right), self.node(left))
            case _, ast.NotEq(), _:
                return call("-", 1, self._comparison(left, ast.Eq(), right))
        raise FitwellError("values can be compared only by <, <=, >, >=, == and !=")

    def _call(self, name: str, arguments: list[ast.expr], keywords: dict[str, ast.expr]) -> _Built:
        if name not in _FUNCTIONS:
            raise FitwellError(
                advice(name, arguments) or f"there is no function `{name}`. {suggestion(name, _FUNCTIONS)}"
            )
        try:
            inspect.signature(_FUNCTIONS[name]).bind(self, *arguments, **keywords)
        except TypeError as error:
            raise FitwellError(f"the arguments do not fit `{name}`: {error}") from None
        return _FUNCTIONS[name](self, *arguments, **keywords)


def literal(tree: ast.expr) -> Any:
    """A plain value. R's `c(1, 2)` is a list."""
    if isinstance(tree, ast.Call) and getattr(tree.func, "id", "") == "c" and not tree.keywords:
        return list(map(literal, tree.args))
    try:
        return ast.literal_eval(tree)
    except (ValueError, TypeError, OverflowError):
        raise FitwellError(f"`{ast.unparse(tree)}` must be a plain value") from None


def _number(tree: ast.expr) -> float:
    value = literal(tree)
    if not isinstance(value, int | float) or abs(value) > 1e300 or not isfinite(value):
        raise FitwellError(f"`{ast.unparse(tree)[:40]}` must be a finite number")
    return float(value)


def _whole(tree: ast.expr) -> int:
    if not (value := _number(tree)).is_integer():
        raise FitwellError(f"`{ast.unparse(tree)}` must be a whole number")
    return int(value)


def _items(tree: ast.expr) -> list[ast.expr] | None:
    """Those of a list, or of R's `c(1, 2)`."""
    match tree:
        case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name("c"), items, []):
            return items
    return None


def _numbers(tree: ast.expr) -> list[float]:
    items = _items(tree)
    return sorted(set(map(_number, [tree] if items is None else items)))


def _limit(tree: ast.expr) -> float:
    """A number, `Inf` or `-Inf`."""
    match tree:
        case ast.Name(name) if name in CONSTANTS:
            return CONSTANTS[name]
        case ast.UnaryOp(ast.USub(), operand):
            return -_limit(operand)
    return _number(tree)


def _plain(function: str, c: _Compiler, x: ast.expr) -> Node:
    return c.finite(call(function, c.node(x)))


def _logarithm(base: float, c: _Compiler, x: ast.expr) -> Node:
    return call("/", _plain("log", c, x), log(base))


def _category(c: _Compiler, x: ast.expr, ref: ast.expr | None = None) -> Factor:
    factor = factors.levels(
        c.column_stats, c.label, Column(x.id) if isinstance(x, ast.Name) else c.node(x), c.preparation
    )
    match ref:  # the spellings of patsy and formulaic are understood too
        case ast.Call(_, [level], []) | ast.Call(_, [], [ast.keyword(_, level)]):
            ref = level
    return factor if ref is None else factors.with_reference(factor, literal(ref))


def _factor(c: _Compiler, x: ast.expr, levels: ast.expr | None = None) -> Factor:
    """R's `factor`. The first of any `levels` is the reference."""
    if levels is None:
        return _category(c, x)
    listed_levels = _items(levels) or [levels]
    factor = _category(c, x, listed_levels[0])
    if len(listed_levels) < len(set(factor.levels) - {OTHER, MISSING}):
        raise FitwellError("`levels` lacks some that occur. List them all, or name the reference with C(x, ref=...)")
    return factor


def _relevel(c: _Compiler, x: ast.expr, ref: ast.expr) -> Factor:
    inner = c.build(x) if isinstance(x, ast.Call) else None
    return factors.with_reference(inner, literal(ref)) if isinstance(inner, Factor) else _category(c, x, ref)


def _cut(
    c: _Compiler,
    x: ast.expr,
    breaks: ast.expr,
    labels: ast.expr | None = None,
    include_lowest: ast.expr | None = None,
    right: ast.expr | None = None,
) -> Factor:
    """R's `cut`, with a list of ends or a number of intervals of equal width."""
    node = c.node(x)
    items = _items(breaks)
    ends = (
        factors.equal_widths(c.column_stats, node, _whole(breaks)) if items is None else sorted(set(map(_limit, items)))
    )
    factor = factors.intervals(
        c.column_stats,
        c.label,
        node,
        ends,
        right=right is None or bool(literal(right)),
        closed=include_lowest is not None and bool(literal(include_lowest)),
    )
    if labels is None:
        return factor
    names = tuple(str(literal(item)) for item in _items(labels) or ())
    if not len(factor.levels) == len(names) == len(set(names)):
        raise FitwellError(f"`labels` must list {len(factor.levels)} different names, one for each interval")
    return replace(factor, levels=names)


def _bands(c: _Compiler, x: ast.expr, breaks: ast.expr, ref: ast.expr | None = None) -> Factor:
    node = c.node(x)
    if _items(breaks) is not None:
        values = _numbers(breaks)
    elif 2 <= (count := _whole(breaks)) <= bases.MAX_DF:
        values = c.column_stats.value_counts(node).cuts(np.arange(1, count) / count).tolist()
    else:
        raise FitwellError(f"give a list of break points, or a number of bands from 2 to {bases.MAX_DF}")
    factor = factors.bands(c.column_stats, c.label, node, values)
    return factor if ref is None else factors.with_reference(factor, literal(ref))


def _rescaled(how: str, c: _Compiler, x: ast.expr) -> Node:
    node = c.node(x)
    m = c.column_stats.moments(node)
    centre, spread = {"scale": (m.mean, m.deviation), "center": (m.mean, 1), "minmax": (m.least, m.most - m.least)}[how]
    return call("/", call("-", node, centre), spread or 1)


def _hinge(c: _Compiler, x: ast.expr, knots: ast.expr) -> _Built:
    node = c.node(x)
    hinges: list[Node] = [call("max", call("-", node, knot), 0) for knot in _numbers(knots)]
    return hinges[0] if len(hinges) == 1 else hinges


def _poly(c: _Compiler, x: ast.expr, degree: ast.expr, raw: ast.expr | None = None) -> list[Node]:
    node = c.node(x)
    basis = bases.poly(c.column_stats, node, _whole(degree))
    return [call("**", node, k + 1) for k in range(len(basis))] if raw and literal(raw) else basis


def _bs(
    c: _Compiler, x: ast.expr, df: ast.expr | None = None, knots: ast.expr | None = None, degree: ast.expr | None = None
) -> list[Node]:
    given = _numbers(knots) if knots else None
    return bases.bs(c.column_stats, c.node(x), _whole(df) if df else None, given, _whole(degree) if degree else 3)


def _ns(c: _Compiler, x: ast.expr, df: ast.expr | None = None, knots: ast.expr | None = None) -> list[Node]:
    return bases.ns(c.column_stats, c.node(x), _whole(df) if df else None, _numbers(knots) if knots else None)


def _fourier(c: _Compiler, x: ast.expr, period: ast.expr, k: ast.expr | None = None) -> list[Node]:
    return bases.fourier(c.node(x), _number(period), _whole(k) if k else 1)


def _cluster(c: _Compiler, k: ast.expr, *x: ast.expr, linkage: ast.expr | None = None) -> Factor:
    how = literal(linkage) if linkage else None
    return combinations.cluster(c.column_stats, c.label, _combined(c, x), _whole(k), how, bool(c.preparation))


def _distance(c: _Compiler, number: ast.expr, k: ast.expr, *x: ast.expr, linkage: ast.expr | None = None) -> Node:
    how = literal(linkage) if linkage else None
    return combinations.distance(c.column_stats, _combined(c, x), _whole(number), _whole(k), how)


def _cap(c: _Compiler, x: ast.expr, share: ast.expr | None = None) -> Node:
    if not 0 < (tail := _number(share) if share else 0.01) < 0.5:
        raise FitwellError("the share of each tail must be above 0 and below 0.5")
    return capped(c.column_stats, c.node(x), tail)


def _combined(c: _Compiler, columns: tuple[ast.expr, ...]) -> tuple[Node, ...]:
    """Filled even for a model that keeps missing values, since one of them would otherwise erase the combination."""
    if not 1 <= len(columns) <= MAX_COMBINED:
        raise FitwellError(f"from 1 to {MAX_COMBINED} columns can be combined, not {len(columns):,}. List them")
    filling = replace(c, preparation=Preparation()) if c.preparation and c.usual == "none" else c
    return tuple(map(filling.node, columns))


# All that a formula may call; any other name is refused.
_FUNCTIONS: dict[str, Callable[..., _Built]] = {
    "C": _category,
    "I": lambda c, x: c.node(x),
    **{name: partial(_plain, name) for name in ("log", "exp", "sqrt", "abs", "floor", "sin", "cos", *DATE_PARTS)},
    "log1p": lambda c, x: c.finite(call("log", call("+", c.node(x), 1))),
    "log2": partial(_logarithm, 2),
    "log10": partial(_logarithm, 10),
    **{name: partial(_rescaled, name) for name in ("scale", "center", "minmax")},
    "clip": lambda c, x, low, high: call("min", call("max", c.node(x), _number(low)), _number(high)),
    "cap": _cap,
    "component": lambda c, number, *x: combinations.component(c.column_stats, _combined(c, x), _whole(number)),
    "cluster": _cluster,
    "distance": _distance,
    "hinge": _hinge,
    "bands": _bands,
    "poly": _poly,
    "bs": _bs,
    "ns": _ns,
    "fourier": _fourier,
    "factor": _factor,
    "as_factor": _factor,
    "relevel": _relevel,
    "cut": _cut,
    "pmin": lambda c, x, y: call("min", c.node(x), c.node(y)),
    "pmax": lambda c, x, y: call("max", c.node(x), c.node(y)),
}
