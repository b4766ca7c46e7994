"""Nodes as cells, one short formula each, so that none nears Excel's limits. #N/A stands for a missing value.

Text is matched with EXACT, since MATCH and VLOOKUP ignore case and take * ? and ~ for wildcards.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fitwell.deploy.excel.sheets import EPOCH, Cell, Sheet, constant
from fitwell.deploy.spellings import Spellings, number_words
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Call, Column, Constant, Curve, Cut, Lookup, Node, evaluate
from fitwell.design.subjects import written
from fitwell.fitted.model import Model
from fitwell.table.reading.hints import Notation

_DATE = "ROUND({0}*86400,0)/86400+" + str(EPOCH)
_TRIMMED = 'TRIM(SUBSTITUTE(SUBSTITUTE(SUBSTITUTE({0}&"",CHAR(9)," "),CHAR(10)," "),"\N{NO-BREAK SPACE}"," "))'
_FORMULAS = {
    **{sign: "{0}" + sign + "{1}" for sign in "+-*/"},
    "**": "IF({1}=0,1+0*{0},IF(AND({0}<0,{1}<>INT({1})),NA(),POWER({0},{1})))",
    "<": "IF({0}<{1},1,0)",
    "<=": "IF({0}<={1},1,0)",
    "==": "IF({0}={1},1,0)",
    "log": "LN({0})",
    "exp": "EXP({0})",
    "sqrt": "SQRT({0})",
    "abs": "ABS({0})",
    "floor": "INT({0})",
    "min": "MIN({0},{1})",
    "max": "MAX({0},{1})",
    "fill": "IF(ISERROR({0}),{1},{0})",
    "missing": "IF(ISERROR({0}),1,0)",
    **{part: f"{part.upper()}(INT({_DATE}))" for part in ("year", "month", "day")},
    "weekday": f"WEEKDAY(INT({_DATE}),2)",
    "hour": "MOD(INT(ROUND({0}*86400,0)/3600),24)",
}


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
        self._nodes: dict[Node, Cell] = {}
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
        if isinstance(node, Constant):
            return constant(node.value)
        if node not in self._nodes:
            label, formula = self._formula(node)
            self._nodes[node] = self.cell(label[:200], formula, float(evaluate(node, self.example)[0]))
        return self._nodes[node]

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
        x, known = self.typed[name], sorted(self.levels[name].known)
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
        x, notation = self.typed[name], self.inputs.hints.notation(name)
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

    def _formula(self, node: Node) -> tuple[str, str]:
        label = written(node)
        match node:
            case Column(name):
                return label, self._number(name)
            case Call(function, arguments):
                formula = _FORMULAS[function].format(*map(self.of, arguments))
                return f"{label}, filled" if function == "fill" else label, formula
            case Lookup():
                return f"{label}, looked up", self._lookup(node, label)
            case Cut(argument, breaks):
                x = self.of(argument)
                if not breaks:
                    return f"{label}, band", f"0*{x}"
                (starts,) = self.listed(f"{label}: bands", {"From": breaks})
                return f"{label}, band", f"SUMPRODUCT(--({starts}<={x}))"
            case Curve(argument, breaks, origins, coefficients):
                x, band = self.of(argument), self.of(Cut(argument, breaks))
                powers = {f"Power {k}": values for k, values in enumerate(zip(*coefficients, strict=True))}
                origin, *ranges = self.listed(f"{label}: a polynomial for each band", {"Origin": origins} | powers)
                total = f"INDEX({ranges.pop()},{band}+1)"
                for power in reversed(ranges):
                    total = f"({total}*({x}-INDEX({origin},{band}+1))+INDEX({power},{band}+1))"
                return f"{label}, curve", total
        raise AssertionError(node)

    def _lookup(self, node: Lookup, label: str) -> str:
        argument, found = node.argument, str(constant(node.other))
        is_text = isinstance(argument, Column) and self.inputs.kinds[argument.name] == "text"
        x = self.text(argument.name) if isinstance(argument, Column) and is_text else self.of(argument)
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
