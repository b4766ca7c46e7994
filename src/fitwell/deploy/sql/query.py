"""The query that scores a table."""

from collections.abc import Sequence

from fitwell.core.errors import FitwellError, warn
from fitwell.core.words import listed
from fitwell.deploy.scoring import class_labels, titled_outputs
from fitwell.deploy.sql import names, sizes
from fitwell.deploy.sql.dialect import Dialect
from fitwell.deploy.sql.dialects import dialect_named
from fitwell.deploy.sql.lookups import look_up
from fitwell.deploy.sql.program import Program
from fitwell.deploy.sql.steps import Translation
from fitwell.deploy.sql.tariff import write_tariff
from fitwell.fitted.lowering import lower
from fitwell.fitted.model import Model
from fitwell.fitted.tariff import Tariff


def select(model: Model, dialect: str = "duckdb", table: str = "data", columns: Sequence[str] | None = None) -> str:
    """The table's `columns`, or else all of them, and then the predictions. Dots in `table` part its schema's name."""
    engine = dialect_named(dialect)
    if not all(parts := table.split(".")):
        raise FitwellError(f"`{table}` is not the name of a table. Write it as name or schema.name, without quotes.")
    if columns is not None and not columns:
        raise FitwellError("The list of columns to keep is empty. Name some, or leave the list out to keep them all.")
    known = list(dict.fromkeys([*model.inputs.kinds, *(columns or ())]))
    names.require_distinct(engine, model.columns, list(model.inputs.kinds))
    program = Program(engine, [*known, table])
    outputs = _written(program, model)
    titles = names.fitted_titles(engine, outputs)
    names.announce_changes(engine, {name: engine.stored(name) for name in model.columns} | titles)
    results = {titles[title]: program.name(value) for title, value in outputs.items()}
    sizes.check_operands(engine, *program.operands(results.values()))
    moved = _moved(engine, model, list(results), columns, known)
    notes = [
        f"A Fitwell model for {engine.title}. The prediction is NULL for a row that cannot be scored.",
        f"A large model takes far longer to compile than to run. First run: {engine.interpret}"
        if engine.interpret
        else "",
    ]
    body = program.query(".".join(map(engine.identifier, parts)), results, columns, moved)
    query = "".join(f"-- {note}\n" for note in notes if note) + body + "\n"
    sizes.check_length(engine, query)
    return query


def _moved(
    engine: Dialect, model: Model, ours: list[str], columns: Sequence[str] | None, known: list[str]
) -> dict[str, str]:
    if columns is not None:
        return names.moved_aside(columns, ours, known)
    # DuckDB can rename a column that may not be there. Elsewhere, only one that the table must have can be.
    moved = names.moved_aside([*model.columns, *(ours if engine.name == "duckdb" else ())], ours, known)
    if moved and engine.layout != "chain":
        warn(
            f"The table has {listed(moved)}, so the result will have that name twice, with Fitwell's last. "
            "List the table's columns (--columns) to have yours renamed."
        )
    return moved


def _written(program: Program, model: Model) -> dict[str, str]:
    """Add the model's graph to the program, and give the expression for each column of the result."""
    translation = Translation(program, model)
    predictor = model.predictor
    graph, outputs = write_tariff(translation, model, predictor) if isinstance(predictor, Tariff) else lower(model)
    titled = titled_outputs(model, outputs)
    steps = graph.needed_for(titled.values())
    sizes.check_steps(program.dialect, steps)
    translation.write(steps)
    labels = dict(enumerate(map(program.dialect.string, class_labels(model))))
    return {
        title: look_up(program, translation.of(value), labels, None)
        if value is outputs.chosen
        else translation.of(value)
        for title, value in titled.items()
    }
