"""Nodes as SQL. Every value is a double, NULL stands for NaN, and no value of an argument makes an engine raise."""

from collections.abc import Sequence
from math import inf

from fitwell.deploy.sql.program import ROW, Program
from fitwell.design.inputs import Inputs, Repair
from fitwell.design.nodes import DATE_PARTS, Call, Column, Constant, Curve, Cut, Lookup, Node

LARGEST = 1.79e308
_HIGHEST_POWER, _LOWEST_POWER = 709.78, -700.0  # of e: beyond them, some engines raise
_LONGEST_CASE = 500
_YES, _NO = ("yes", "y", "true", "t"), ("no", "n", "false", "f")


class Expressions:
    """Methods take names or literals, which they may repeat, and return names."""

    def __init__(self, program: Program, inputs: Inputs) -> None:
        self.program, self.inputs, self.dialect = program, inputs, program.dialect
        self.name, self.value = program.name, program.dialect.value
        self._done: dict[Node, str] = {}

    def of(self, node: Node) -> str:
        if node not in self._done:
            self._done[node] = self._written(node)
        return self._done[node]

    def _written(self, node: Node) -> str:
        match node:
            case Column(name):
                return self._number(name)
            case Constant(value):
                return self.value(value)
            case Call("/", (top, Constant(bottom))) if bottom:
                return self.name(f"{self.of(top)} / {self.value(bottom)}")
            case Call(function, arguments):
                return self.call(function, *map(self.of, arguments))
            case Lookup(Column(name), keys) if self.inputs.kinds[name] == "text":
                labels = [str(key) for key in keys]
                written = [self.dialect.string(label + self.dialect.text_end) for label in labels]
                return self.look_up(self._text(name, labels), written, node.values, node.other, node.missing)
            case Lookup(argument, keys, values, other, missing):
                return self.look_up(self.of(argument), [self.value(float(key)) for key in keys], values, other, missing)
            case Cut(argument, breaks):
                return self._by_band(self.of(argument), breaks, [self.value(band) for band in range(len(breaks) + 1)])
            case Curve(argument, breaks, origins, coefficients):
                x = self.finite(self.of(argument))
                pieces = zip(origins, coefficients, strict=True)
                return self._by_band(x, breaks, [self.polynomial(f"({x} - {self.value(at)})", c) for at, c in pieces])

    def _number(self, name: str) -> str:
        template = self.dialect.days if self.inputs.kinds[name] == "date" else self.dialect.number
        x = self.name(template.format(x=f"{ROW}.{self.dialect.identifier(name)}"))
        repair = self.inputs.repairs.get(name, Repair())
        if repair.blanks_infinity:
            x = self.finite(x)
        if codes := repair.missing_codes:
            return self.name(f"CASE WHEN {' AND '.join(f'{x} <> {self.value(code)}' for code in codes)} THEN {x} END")
        return x

    def _text(self, name: str, labels: list[str]) -> str:
        dialect, spellings = self.dialect, self.inputs.repairs.get(name, Repair()).spellings
        column = f"{ROW}.{dialect.identifier(name)}"
        text = dialect.text.format(x=column)
        yes, no = (next((label for label in labels if label.lower() in words), None) for words in (_YES, _NO))
        if dialect.from_yes_no and (yes or no):
            yes, no = dialect.string(yes or "true"), dialect.string(no or "false")
            text = dialect.from_yes_no.format(x=column, text=text, yes=yes, no=no)
        x = self.name(text)
        written = [[dialect.string(label + dialect.text_end) for label in pair] for pair in spellings.items()]
        return self._first([f"WHEN {old} THEN {new}" for old, new in written], x, x)

    def _first(self, branches: list[str], subject: str, otherwise: str | None) -> str:
        """The first of some branches to match. None may give NULL."""
        runs = [" ".join(branches[start : start + _LONGEST_CASE]) for start in range(0, len(branches), _LONGEST_CASE)]
        if len(runs) > 1:
            found = [self.name(f"CASE {subject} {run} END") for run in runs]
            return self.name(f"COALESCE({', '.join(filter(None, [*found, otherwise]))})")
        end = f" ELSE {otherwise} END" if otherwise else " END"
        return self.name(f"CASE {subject} {runs[0]}{end}" if runs else otherwise or self.value(None))

    def look_up(
        self, x: str, keys: Sequence[str], values: Sequence[float], other: float | None, missing: float | None
    ) -> str:
        branches = [f"WHEN {key} THEN {self.value(v)}" for key, v in zip(keys, values, strict=True) if v != other]
        otherwise = None if other is None else self.value(other)
        if other != missing:
            otherwise = f"CASE WHEN {x} IS NULL THEN {self.value(missing)} ELSE {self.value(other)} END"
        return self._first(branches, x, otherwise)

    def _by_band(self, x: str, breaks: Sequence[float], results: list[str]) -> str:
        tests = [*(f"< {self.value(value)}" for value in breaks), "IS NOT NULL"]
        return self._first(
            [f"WHEN {x} {test} THEN {result}" for test, result in zip(tests, results, strict=True)], "", None
        )

    def polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """By Horner's rule. This is an expression, not a name."""
        total = self.value(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = f"({total} * {x} + {self.value(coefficient)})"
        return total

    def finite(self, x: str) -> str:
        return self.name(f"CASE WHEN ABS({x}) <= {self.value(LARGEST)} THEN {x} END")

    def clip(self, x: str, low: float, high: float) -> str:
        least, most = self.value(low), self.value(high)
        ends = f"WHEN {x} < {least} THEN {least} " * (low > -inf) + f"WHEN {x} > {most} THEN {most} " * (high < inf)
        return self.name(f"CASE {ends}ELSE {x} END") if ends else x

    def call(self, function: str, a: str, b: str = "") -> str:
        """One of the nodes' `FUNCTIONS`."""
        if function in DATE_PARTS:
            return self._date_part(function, a)
        if function in ("+", "-", "*"):
            return self._not_nan(f"{a} {function} {b}")
        zero, one, infinity, log = self.value(0), self.value(1), self.dialect.infinity, self.dialect.log
        high, low = self.value(_HIGHEST_POWER), self.value(_LOWEST_POWER)
        if function == "**":
            size = self._not_nan(f"CASE WHEN {a} <> 0 THEN {b} * {log}(ABS({a})) END")
            odd = f"CASE WHEN {a} < 0 AND FLOOR({b} / 2) * 2 <> {b} THEN -1 ELSE 1 END"
            return self.name(
                f"CASE WHEN {a} IS NULL OR {b} IS NULL THEN NULL WHEN {b} = 0 THEN {one} "
                f"WHEN {a} = 0 AND {b} > 0 THEN {zero} WHEN {a} = 0 THEN {infinity} "
                f"WHEN {a} < 0 AND {a} >= {self.value(-LARGEST)} AND FLOOR({b}) <> {b} THEN NULL "
                f"WHEN {size} > {high} THEN {odd} * {infinity} WHEN {size} < {low} THEN {zero} "
                f"ELSE POWER({self.name(a)}, {self.name(b)}) END"
            )
        if function == "/":
            return self._not_nan(f"CASE WHEN {b} = 0 THEN {a} * {infinity} ELSE {a} / NULLIF({b}, 0) END")
        written = {
            "<": f"WHEN {a} < {b} THEN {one} WHEN {a} >= {b} THEN {zero}",
            "<=": f"WHEN {a} <= {b} THEN {one} WHEN {a} > {b} THEN {zero}",
            "==": f"WHEN {a} = {b} THEN {one} WHEN {a} <> {b} THEN {zero}",
            "log": f"WHEN {a} > 0 THEN {log}({a}) WHEN {a} = 0 THEN -{infinity}",
            "exp": f"WHEN {a} > {high} THEN {infinity} WHEN {a} < {low} THEN {zero} ELSE EXP({a})",
            "sqrt": f"WHEN {a} >= 0 THEN SQRT({a})",
            "abs": f"WHEN {a} < 0 THEN -{a} ELSE {a}",
            "min": f"WHEN {a} <= {b} THEN {a} WHEN {a} > {b} THEN {b}",
            "max": f"WHEN {a} >= {b} THEN {a} WHEN {a} < {b} THEN {b}",
            "fill": f"WHEN {a} IS NULL THEN {b} ELSE {a}",
            "missing": f"WHEN {a} IS NULL THEN {one} ELSE {zero}",
        }
        return self.name(f"CASE {written[function]} END")

    def _not_nan(self, expression: str) -> str:
        """Arithmetic on infinities can give NaN, which most engines rank above every number."""
        repeats = self.dialect.not_nan.count("{x}") > 1
        return self.name(self.dialect.not_nan.format(x=self.name(expression) if repeats else expression))

    def _date_part(self, part: str, days: str) -> str:
        """By arithmetic alone, on years that begin in March so that the leap day comes last."""
        name = self.name

        def whole(x: str, by: int) -> str:
            return f"FLOOR(({x}) / {self.value(by)}) * {self.value(1)}"  # in Spark, FLOOR gives an integer

        seconds = name(f"FLOOR({self.finite(days)} * 86400 + {self.value(0.5)})")
        day = name(whole(seconds, 86_400))
        if part == "hour":
            return name(f"{whole(seconds, 3600)} - 24 * {day}")
        if part == "weekday":
            return name(f"{day} + 4 - 7 * {whole(f'{day} + 3', 7)}")
        century = name(whole(f"4 * ({day} + 719468) + 3", 146_097))
        julian = name(f"{day} + 719468 + {century} - {whole(century, 4)}")  # as if every fourth year were a leap year
        year = name(whole(f"4 * {julian} + 3", 1461))
        of_year = name(f"{julian} - {whole(f'1461 * {year}', 4)}")
        month = name(whole(f"5 * {of_year} + 2", 153))
        if part == "day":
            return name(f"{of_year} + 1 - {whole(f'153 * {month} + 2', 5)}")
        return name(f"{year} + {whole(month, 10)}" if part == "year" else f"{month} + 3 - 12 * {whole(month, 10)}")
