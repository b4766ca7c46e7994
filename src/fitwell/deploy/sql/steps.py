"""The steps of a graph as SQL."""

from collections.abc import Mapping, Sequence

from fitwell.core.errors import FitwellError
from fitwell.deploy.sql.columns import ColumnReader
from fitwell.deploy.sql.expressions import Expressions
from fitwell.deploy.sql.functions import FUNCTIONS
from fitwell.deploy.sql.lookups import look_up
from fitwell.deploy.sql.perceptron import perceptron_outputs
from fitwell.deploy.sql.program import Program
from fitwell.deploy.sql.trees import tree_totals
from fitwell.design.graph import Operator, Step, Sum
from fitwell.design.inputs import Repair
from fitwell.design.nodes import Call, Column, Constant, Curve, Cut, Lookup, Node
from fitwell.fitted.model import Model
from fitwell.fitted.network import Perceptron
from fitwell.fitted.trees import TreeSum


class Translation:
    """Adds steps to a program, and knows the name that each value has there."""

    def __init__(self, program: Program, model: Model) -> None:
        self.program = program
        self.sql = Expressions(program)
        self.inputs = model.inputs
        self.columns = ColumnReader(program, model)
        self._names: dict[Node, str] = {}

    def write(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if step.results[0] not in self._names:
                self._names.update(zip(step.results, self._written(step.operation), strict=True))

    def know(self, names: Mapping[Node, str]) -> None:
        """Take these values from SQL that was written without steps."""
        self._names.update(names)

    def of(self, value: Node) -> str:
        """The name or literal for a constant, a column of the table or the result of a step that has been written."""
        if isinstance(value, Constant):
            return self.sql.value(value.value)
        assert isinstance(value, Column)
        if value not in self._names:
            self._names[value] = self._text(value.name) if self._is_text(value) else self._number(value.name)
        return self._names[value]

    def _written(self, operation: Node | Operator) -> list[str]:
        sql = self.sql
        match operation:
            case Call("/", (top, Constant(bottom))) if bottom:
                return [sql.name(sql.quotient(self.of(top), sql.value(bottom)))]
            case Call("max", (argument, Constant(low))):
                return [sql.bounded(self.of(argument), "<", low)]
            case Call("min", (argument, Constant(high))):
                return [sql.bounded(self.of(argument), ">", high)]
            case Call(function, arguments) if function in FUNCTIONS:
                return [FUNCTIONS[function](sql, *map(self.of, arguments))]
            case Lookup():
                return [self._look_up(operation)]
            case Cut(argument, breaks):
                bands = [sql.value(band) for band in range(len(breaks) + 1)]
                return [self.program.by_band(self.of(argument), breaks, bands)]
            case Curve(argument, breaks, origins, coefficients):
                x = sql.flushed(sql.finite(self.of(argument)))
                pieces = zip(origins, coefficients, strict=True)
                polynomials = [sql.polynomial(f"({x} - {sql.value(origin)})", own) for origin, own in pieces]
                return [self.program.by_band(x, breaks, polynomials)]
            case Sum(arguments, weights, constant):
                pairs = zip(weights, map(self.of, arguments), strict=True)
                parts = [x if weight == 1 else sql.product(sql.value(weight), x) for weight, x in pairs]
                return [sql.not_nan(self.program.sum([sql.value(constant), *parts] if constant else parts))]
            case Perceptron(arguments):
                return perceptron_outputs(sql, operation, [self.of(argument) for argument in arguments])
            case TreeSum():
                return tree_totals(sql, operation, [self.of(argument) for argument in operation.arguments])
        name = operation.function if isinstance(operation, Call) else type(operation).__name__
        raise FitwellError(f"This model needs `{name}`, which cannot be written in SQL. Score it with Fitwell instead.")

    def _look_up(self, node: Lookup) -> str:
        dialect = self.program.dialect
        x = self.of(node.argument)
        otherwise = None if node.other is None else dialect.value(node.other)
        if node.other != node.missing:
            otherwise = f"CASE WHEN {x} IS NULL THEN {dialect.value(node.missing)} ELSE {dialect.value(node.other)} END"
        table = {key: dialect.value(value) for key, value in node.table.items() if value != node.other}
        return look_up(self.program, x, table, otherwise)

    def _is_text(self, column: Column) -> bool:
        return self.inputs.kinds[column.name] == "text"

    def _number(self, name: str) -> str:
        sql = self.sql
        x = self.columns.date(name) if self.inputs.kinds[name] == "date" else self.columns.number(name)
        repair = self.inputs.repairs.get(name, Repair())
        if repair.blanks_infinity:
            x = sql.finite(x)
        if codes := repair.missing_codes:
            return sql.name(f"CASE WHEN {' AND '.join(f'{x} <> {sql.value(code)}' for code in codes)} THEN {x} END")
        return x

    def _text(self, name: str) -> str:
        x = self.columns.level(name)
        spellings = self.inputs.repairs.get(name, Repair()).spellings
        return look_up(self.program, x, {old: self.program.dialect.string(new) for old, new in spellings.items()}, x)
