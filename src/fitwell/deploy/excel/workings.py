"""Steps of a graph as cells, one short formula each, so that none nears Excel's limits. #N/A is a missing value.

Text is matched with EXACT, since MATCH and VLOOKUP ignore case and take * ? and ~ for wildcards.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.deploy.excel.sheets import EPOCH, Cell, Sheet, constant
from fitwell.deploy.spellings import Spellings, number_words
from fitwell.design.graph import Graph, Operator, Step, Sum
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Call, Column, Constant, Curve, Cut, Lookup, Node, evaluate, parts_of, with_parts
from fitwell.design.underlying import written
from fitwell.fitted.model import Model
from fitwell.table.reading.hints import Notation

MAX_LABEL = 200  # characters, which a row of the sheet can show

# Days from 1970 as Excel's serial date, rounded to a second so that midnight stays on its day.
_DATE = "ROUND({0}*86400,0)/86400+" + str(EPOCH)
# Excel's TRIM removes only plain spaces, so the other blanks become those first.
_TRIMMED = 'TRIM(SUBSTITUTE(SUBSTITUTE(SUBSTITUTE({0}&"",CHAR(9)," "),CHAR(10)," "),"\N{NO-BREAK SPACE}"," "))'
# Each node function as Excel's formula, with {0}, {1} for its arguments' cells.
_FORMULAS = {
    **{sign: "{0}" + sign + "{1}" for sign in "+-*/"},
    "**": "IF({1}=0,1+0*{0},IF(AND({0}<0,{1}<>INT({1})),NA(),POWER({0},{1})))",
    "<": "IF({0}<{1},1,0)",
    "<=": "IF({0}<={1},1,0)",
    "==": "IF({0}={1},1,0)",
    "log": "LN({0})",
    "exp": "IF({0}<-745,0,EXP({0}))",
    "log1p": "IF(ABS({0})<0.001,{0}*(1-{0}*(1/2-{0}*(1/3-{0}/4))),LN(1+{0}))",
    "expm1": "IF(ABS({0})<0.001,{0}*(1+{0}*(1/2+{0}*(1/6+{0}/24))),EXP(MAX({0},-700))-1)",
    "sin": "SIN({0})",
    "cos": "COS({0})",
    "tan": "TAN({0})",
    "atan": "ATAN({0})",
    "normal_cdf": "NORMSDIST({0})",
    "normal_quantile": "NORMSINV({0})",
    "sqrt": "SQRT({0})",
    "abs": "ABS({0})",
    "floor": "INT({0})",
    "min": "MIN({0},{1})",
    "max": "MAX({0},{1})",
    "fill": "IF(ISERROR({0}),{1},{0})",
    "missing": "IF(ISERROR({0}),1,0)",
    "finite": "{0}",
    "where": "IF({0}<>0,{1},NA())",
    **{part: f"{part.upper()}(INT({_DATE}))" for part in ("year", "month", "day")},
    "weekday": f"WEEKDAY(INT({_DATE}),2)",
    "hour": "MOD(INT(ROUND({0}*86400,0)/3600),24)",
}
# Added to a step's label, to say what it did.
_ENDINGS = {"fill": ", filled", "finite": ", checked", "where": ", where it applies"}


class Workings:
    """`typed` holds the calculator's input cells, and `example` their first values as a conformed row."""

    def __init__(
        self, steps: Sheet, lists: Sheet, model: Model, typed: Mapping[str, Cell], example: pl.DataFrame
    ) -> None:
        self.steps = steps
        self.lists = lists
        self.inputs = model.inputs
        self.levels = model.levels
        self.typed = typed
        self.example = example
        self._cells: dict[str, Cell] = {}
        self.graph = Graph(example.columns)
        self._steps_written = 0
        self._nodes: dict[Node, Cell] = {}
        self._breaks: dict[tuple[float, ...], str] = {}
        self._labels: dict[Node, str] = {}
        self._values: dict[Column, Floats] = {}
        steps.header(["Step"], ["Value"])

    def cell(self, label: str, formula: str, value: Any) -> Cell:
        if formula not in self._cells:
            self._cells[formula] = self._added(label, Cell(formula, value))
        return self._cells[formula]

    def _added(self, label: str, content: Cell) -> Cell:
        self.steps.put(self.steps.row, 0, label, "label")
        self.steps.row += 1
        return self.steps.put(self.steps.row - 1, 1, content)

    def sum(self, label: str, parts: Sequence[Cell]) -> Cell:
        """A formula for the sum of any number of formulas."""
        if len(parts) < 2:
            return parts[0] if parts else constant(0)
        first = self.steps.row
        total = sum(self._added(label, part).value for part in parts)
        return Cell(f"SUM({self.steps.range(first, 1, len(parts))})", total)

    def listed(self, title: str, columns: Mapping[str, Sequence[Any]]) -> list[str]:
        """Add a list of constants, and give the range of each of its columns."""
        lists = self.lists
        lists.put(lists.row, 0, title, "heading")
        lists.row += 1
        lists.header([], columns)
        ranges = [lists.column(lists.row, place, values) for place, values in enumerate(columns.values())]
        lists.row += max(map(len, columns.values())) + 1
        return ranges

    def of(self, node: Node) -> Cell:
        """The cell of any node, or of a value of the `graph`. Steps that have no cell yet get one."""
        value = self.graph.add(node)
        while self._steps_written < len(self.graph.steps):
            self._write(self.graph.steps[self._steps_written])
            self._steps_written += 1
        return self._cell_of(value)

    def named(self, label: str, content: Cell) -> Node:
        """Any formula, as a value that the `graph` can go on from."""
        column = self.graph.new_column()
        self._nodes[column] = self.cell(label, content.text, content.value)
        self._labels[column] = label
        self._values[column] = np.array([content.value], float)
        return column

    def _cell_of(self, value: Node) -> Cell:
        if isinstance(value, Constant):
            return constant(value.value)
        assert isinstance(value, Column)
        if value not in self._nodes:
            self._nodes[value] = self.cell(value.name, self._number(value.name), evaluate(value, self.example)[0])
        return self._nodes[value]

    def _write(self, step: Step) -> None:
        label = self._label(step.operation)
        title, formula = self._formula(step.operation, label)
        (result,) = step.results
        self._values |= step.evaluate(self.example, self._values)
        self._labels[result] = label
        self._nodes[result] = self.cell(title, formula, float(self._values[result][0]))

    def _label(self, operation: Node | Operator) -> str:
        def shown(value: Node) -> str:
            return f"{value.value:g}" if isinstance(value, Constant) else self._labels.get(value) or written(value)

        match operation:
            case Call("finite" | "where", (*_, kept)):
                return shown(kept)
            case Operator():
                return f"({' + '.join(dict.fromkeys(map(shown, operation.arguments)))})"[:MAX_LABEL]
        return written(with_parts(operation, [Column(shown(part)) for part in parts_of(operation)]))[:MAX_LABEL]

    def text(self, name: str) -> Cell:
        """The level that a text input stands for. It is empty if the value is missing."""
        if Column(name) not in self._nodes:
            level = self._matched(name)
            if spellings := self.inputs.repairs.get(name, Repair()).spellings:
                mended = self._replaced(f"{name}: spellings", spellings, str(level), str(level))
                level = self.cell(name, mended, self.example[name][0] or "")
            self._nodes[Column(name)] = level
        return self._nodes[Column(name)]

    def _matched(self, name: str) -> Cell:
        """`Levels.match`, in cells."""
        x = self.typed[name]
        known = sorted(self.levels[name].known)
        spellings = Spellings.of(self.levels[name])
        trimmed = self.cell(f"{name}, trimmed", _TRIMMED.format(x), _trimmed(x.value or ""))
        level = str(trimmed)
        if numbers := spellings.numbers:
            values, levels = self.listed(f"{name}: codes", {"Number": [*numbers], "Level": [*numbers.values()]})
            number = f'IF(ISNUMBER({x}),{x},_xlfn.NUMBERVALUE({trimmed},"."," "))'
            level = f'IF({trimmed}="","",IFERROR(INDEX({levels},MATCH({number},{values},0)),{level}))'
        # TRIM closes up inner spaces too.
        closed_up = {_trimmed(its): its for its in known if _trimmed(its) not in self.levels[name].known}
        level = self._replaced(f"{name}: other ways of writing", closed_up | spellings.words, str(trimmed), level)
        if spaced := {its: its for its in known if _trimmed(its) != its}:
            level = self._replaced(f"{name}: levels with spaces", spaced, f'{x}&""', level)
        return self.cell(f"{name}, as a level", f'{level}&""', x.value or "")

    def _replaced(self, title: str, changes: Mapping[str, str | float], text: str, otherwise: str) -> str:
        """A formula for what some text stands for."""
        if not changes:
            return otherwise
        old, new = self.listed(title, {"Written": [*changes], "Stands for": [*changes.values()]})
        place = _place(old, text)
        return f"IF({place}=0,{otherwise},INDEX({new},{place}))"

    def _number(self, name: str) -> str:
        x = self.typed[name]
        notation = self.inputs.hints.notation(name)
        number = f"{x}+0"
        if self.inputs.kinds[name] == "date":
            number = f"{x}-{EPOCH}"
        elif notation.type == "time":  # which a sheet holds as a fraction of a day
            number = f"ROUND(MOD({x},1)*86400,6)/3600"
        worded = "NA()"
        if takes_words(notation):
            worded = self._replaced(f"{name}: words", number_words(notation), f"LOWER({_TRIMMED.format(x)})", worded)
        number = f"IF(OR(ISNUMBER({x}),ISLOGICAL({x})),{number},{worded})"
        if codes := self.inputs.repairs.get(name, Repair()).missing_codes:
            (listing,) = self.listed(f"{name}: codes for a missing value", {"Code": codes})
            return f"IF(SUMPRODUCT(--({listing}={number}))>0,NA(),{number})"
        return number

    def _formula(self, operation: Node | Operator, label: str) -> tuple[str, str]:
        """The title and the formula of a step's cell."""
        match operation:
            case Call(function, arguments) if function in _FORMULAS:
                formula = _FORMULAS[function].format(*map(self._cell_of, arguments))
                return label + _ENDINGS.get(function, ""), formula
            case Lookup():
                return f"{label}, looked up", self._lookup(operation, label)
            case Cut(argument, breaks):
                return f"{label}, band", self._band_formula(argument, breaks, label)
            case Curve():
                return f"{label}, curve", self._curve(operation, label)
            case Sum(arguments, weights, start):
                pairs = zip(weights, map(self._cell_of, arguments), strict=True)
                parts = [x if weight == 1 else Cell(f"{constant(weight)}*{x}", weight * x.value) for weight, x in pairs]
                return label, self.sum(f"{label}, part", [constant(start), *parts] if start else parts).text
        name = operation.function if isinstance(operation, Call) else type(operation).__name__
        raise FitwellError(f"This model needs `{name}`, which a workbook cannot compute. Export it as SQL instead.")

    def _band_formula(self, argument: Node, breaks: tuple[float, ...], label: str) -> str:
        x = self._cell_of(argument)
        if not breaks:
            return f"0*{x}"
        if breaks not in self._breaks:  # the curves of a basis share them
            (self._breaks[breaks],) = self.listed(f"{label}: bands", {"From": breaks})
        return f"SUMPRODUCT(--({self._breaks[breaks]}<={x}))"

    def _curve(self, curve: Curve, label: str) -> str:
        x = self._cell_of(curve.argument)
        formula = self._band_formula(curve.argument, curve.breaks, label)
        band = self.cell(f"{label}, band", formula, evaluate(Cut(Constant(x.value), curve.breaks), self.example)[0])
        powers = {f"Power {k}": values for k, values in enumerate(zip(*curve.coefficients, strict=True))}
        origin, *ranges = self.listed(f"{label}: a polynomial for each band", {"Origin": curve.origins} | powers)
        total = f"INDEX({ranges.pop()},{band}+1)"
        for power in reversed(ranges):
            total = f"({total}*({x}-INDEX({origin},{band}+1))+INDEX({power},{band}+1))"
        return total

    def _lookup(self, node: Lookup, label: str) -> str:
        name = node.argument.name if isinstance(node.argument, Column) else ""
        is_text = self.inputs.kinds.get(name) == "text"
        x = self.text(name) if is_text else self._cell_of(node.argument)
        found = str(constant(node.other))
        if node.keys:
            keys, values = self.listed(label, {"Value": node.keys, "Counts as": node.values})
            hits = f"EXACT({keys},{x})" if is_text else f"({keys}={x})"
            found = f"IF(SUMPRODUCT(--{hits})=0,{found},SUMPRODUCT({hits}*{values}))"
        return f"IF({f'LEN({x})=0' if is_text else f'ISERROR({x})'},{constant(node.missing)},{found})"


def takes_words(notation: Notation) -> bool:
    """Whether a number may be typed as a word, such as yes or the label of a code."""
    return notation.type == "boolean" or bool(notation.labels)


def _trimmed(text: str) -> str:
    return re.sub("[ \t\n\N{NO-BREAK SPACE}]+", " ", text).strip(" ")


def _place(keys: str, x: str) -> str:
    """The place of some text among keys, from 1, or else 0."""
    return f"SUMPRODUCT(EXACT({keys},{x})*(ROW({keys})-MIN(ROW({keys}))+1))"
