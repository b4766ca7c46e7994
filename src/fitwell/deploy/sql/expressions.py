"""Arithmetic in SQL. Every value is a double, NULL stands for NaN, and no argument makes an engine raise."""

from collections.abc import Sequence

from fitwell.deploy.sql.program import Program

LARGEST = 1.79e308  # just below the greatest double
_NEGLIGIBLE = 1e-60  # its fifth power is still a double
_TINY = 1e-320  # just above the least double


class Expressions:
    """Methods take names or literals, which they may repeat, and return names."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.dialect = program.dialect
        self.name = program.name
        self.value = program.dialect.value

    def polynomial(self, x: str, coefficients: Sequence[float]) -> str:
        """By Horner's rule. This is an expression, not a name."""
        total = self.value(coefficients[-1])
        for coefficient in reversed(coefficients[:-1]):
            total = f"({total} * {x} + {self.value(coefficient)})"
        return total

    def product(self, a: str, b: str) -> str:
        """An expression, not a name. Where an underflow would raise an error, the first factor is taken as 0."""
        if not self.dialect.raises_on_underflow:
            return f"{a} * {b}"
        tiny = self.value(_TINY)
        return f"CASE WHEN ABS({a}) < {tiny} / GREATEST(LEAST(ABS({b}), 1), {tiny}) THEN 0 ELSE {a} END * {b}"

    def quotient(self, a: str, b: str) -> str:
        """An expression, not a name, for a divisor that is not 0."""
        if self.dialect.raises_on_underflow:
            a = f"CASE WHEN ABS({a}) < {self.value(_TINY)} * GREATEST(ABS({b}), 1) THEN 0 ELSE {a} END"
        return f"{a} / {b}"

    def flushed(self, x: str) -> str:
        """The argument of a polynomial, with 0 for one whose powers could underflow, if that would raise an error."""
        if not self.dialect.raises_on_underflow:
            return x
        return self.name(f"CASE WHEN ABS({x}) < {self.value(_NEGLIGIBLE)} THEN 0 ELSE {x} END")

    def finite(self, x: str) -> str:
        if not self.dialect.has_infinity:
            return self.name(x)
        return self.name(f"CASE WHEN ABS({x}) <= {self.value(LARGEST)} THEN {x} END")

    def bounded(self, x: str, beyond: str, bound: float) -> str:
        """x, or the bound if x is `beyond` it, by the sign < or >."""
        return self.name(f"CASE WHEN {x} {beyond} {self.value(bound)} THEN {self.value(bound)} ELSE {x} END")

    def not_nan(self, expression: str) -> str:
        """Arithmetic on infinities can give NaN, which most engines rank above every number."""
        repeats = self.dialect.not_nan.count("{x}") > 1
        return self.name(self.dialect.not_nan.format(x=self.name(expression) if repeats else expression))
