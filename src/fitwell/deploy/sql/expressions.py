"""Nodes as SQL. Every value is a double, NULL stands for NaN, and no value of an argument makes an engine raise."""

from collections.abc import Sequence
from math import inf

from fitwell.deploy.sql.columns import Columns
from fitwell.deploy.sql.program import Program
from fitwell.design.inputs import Repair
from fitwell.design.nodes import DATE_PARTS, Call, Column, Constant, Curve, Cut, Lookup, Node
from fitwell.fitted.model import Model

LARGEST = 1.79e308
_HIGHEST_POWER = 709.78  # of e: above it, some engines raise
_LOWEST_POWER = -700.0  # and below it
_NEGLIGIBLE = 1e-60  # its fifth power is still a double
_TINY = 1e-320  # just above the least double


class Expressions:
    """Methods take names or literals, which they may repeat, and return names."""

    def __init__(self, program: Program, model: Model) -> None:
        self.program = program
        self.dialect = program.dialect
        self.inputs = model.inputs
        self.columns = Columns(program, model)
        self.name = program.name
        self.value = program.dialect.value
        self._done: dict[Node, str] = {}
        self._texts: dict[str, str] = {}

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
                return self.name(self._quotient(self.of(top), self.value(bottom)))
            case Call(function, arguments):
                return self.call(function, *map(self.of, arguments))
            case Lookup(Column(name), keys) if self.inputs.kinds[name] == "text":
                written = [self.dialect.string(str(key)) for key in keys]
                return self.look_up(self._text(name), written, node.values, node.other, node.missing)
            case Lookup(argument, keys, values, other, missing):
                return self.look_up(self.of(argument), [self.value(float(key)) for key in keys], values, other, missing)
            case Cut(argument, breaks):
                return self.program.by_band(
                    self.of(argument), breaks, [self.value(band) for band in range(len(breaks) + 1)]
                )
            case Curve(argument, breaks, origins, coefficients):
                x = self.flushed(self.finite(self.of(argument)))
                pieces = zip(origins, coefficients, strict=True)
                return self.program.by_band(
                    x, breaks, [self.polynomial(f"({x} - {self.value(at)})", c) for at, c in pieces]
                )

    def _number(self, name: str) -> str:
        x = self.columns.date(name) if self.inputs.kinds[name] == "date" else self.columns.number(name)
        repair = self.inputs.repairs.get(name, Repair())
        if repair.blanks_infinity:
            x = self.finite(x)
        if codes := repair.missing_codes:
            return self.name(f"CASE WHEN {' AND '.join(f'{x} <> {self.value(code)}' for code in codes)} THEN {x} END")
        return x

    def _text(self, name: str) -> str:
        if name not in self._texts:
            x, string = self.columns.level(name), self.dialect.string
            spellings = self.inputs.repairs.get(name, Repair()).spellings
            branches = [f"WHEN {string(old)} THEN {string(new)}" for old, new in spellings.items()]
            self._texts[name] = self.program.first(branches, x, x)
        return self._texts[name]

    def look_up(
        self, x: str, keys: Sequence[str], values: Sequence[float], other: float | None, missing: float | None
    ) -> str:
        branches = [f"WHEN {key} THEN {self.value(v)}" for key, v in zip(keys, values, strict=True) if v != other]
        otherwise = None if other is None else self.value(other)
        if other != missing:
            otherwise = f"CASE WHEN {x} IS NULL THEN {self.value(missing)} ELSE {self.value(other)} END"
        return self.program.first(branches, x, otherwise)

    def polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """By Horner's rule. This is an expression, not a name."""
        total = self.value(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = f"({total} * {x} + {self.value(coefficient)})"
        return total

    def product(self, first: str, *others: str) -> str:
        """An expression, not a name. Where an underflow would raise an error, the first factor is taken as 0."""
        if not self.dialect.raises_on_underflow or not others:
            return " * ".join([first, *others])
        *rest, last = others
        a = self.name(self.product(first, *rest)) if rest else first
        tiny = self.value(_TINY)
        return f"CASE WHEN ABS({a}) < {tiny} / GREATEST(LEAST(ABS({last}), 1), {tiny}) THEN 0 ELSE {a} END * {last}"

    def _quotient(self, a: str, b: str) -> str:
        if self.dialect.raises_on_underflow:
            a = f"CASE WHEN ABS({a}) < {self.value(_TINY)} * GREATEST(ABS({b}), 1) THEN 0 ELSE {a} END"
        return f"{a} / {b}"

    def flushed(self, x: str) -> str:
        """The argument of a polynomial, with 0 for one whose powers could underflow, if that would raise an error."""
        if not self.dialect.raises_on_underflow:
            return x
        return self.name(f"CASE WHEN ABS({x}) < {self.value(_NEGLIGIBLE)} THEN 0 ELSE {x} END")

    def finite(self, x: str) -> str:
        if self.dialect.infinity == self.value(None):
            return self.name(x)
        return self.name(f"CASE WHEN ABS({x}) <= {self.value(LARGEST)} THEN {x} END")

    def clip(self, x: str, low: float, high: float) -> str:
        least, most = self.value(low), self.value(high)
        ends = f"WHEN {x} < {least} THEN {least} " * (low > -inf) + f"WHEN {x} > {most} THEN {most} " * (high < inf)
        return self.name(f"CASE {ends}ELSE {x} END") if ends else x

    def call(self, function: str, a: str, b: str = "") -> str:
        """One of the nodes' `FUNCTIONS`."""
        if function in DATE_PARTS:
            return self._date_part(function, a)
        if function in ("+", "-"):
            return self._not_nan(f"{a} {function} {b}")
        if function == "*":
            return self._not_nan(self.product(a, b))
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
            quotient = self._quotient(a, f"NULLIF({b}, 0)")
            return self._not_nan(f"CASE WHEN {b} = 0 THEN {a} * {infinity} ELSE {quotient} END")
        written = {
            "<": f"WHEN {a} < {b} THEN {one} WHEN {a} >= {b} THEN {zero}",
            "<=": f"WHEN {a} <= {b} THEN {one} WHEN {a} > {b} THEN {zero}",
            "==": f"WHEN {a} = {b} THEN {one} WHEN {a} <> {b} THEN {zero}",
            "log": f"WHEN {a} > 0 THEN {log}({a}) WHEN {a} = 0 THEN -{infinity}",
            "exp": f"WHEN {a} > {high} THEN {infinity} WHEN {a} < {low} THEN {zero} ELSE EXP({a})",
            "sqrt": f"WHEN {a} >= 0 THEN SQRT({a})",
            "abs": f"WHEN {a} < 0 THEN -{a} ELSE {a}",
            "floor": f"WHEN {a} IS NOT NULL THEN FLOOR({a})",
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
