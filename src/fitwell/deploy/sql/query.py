"""The query that scores a table."""

from collections.abc import Sequence

from fitwell.core.errors import FitwellError, warn
from fitwell.core.words import listed
from fitwell.deploy.scoring import transformed_column
from fitwell.deploy.sql import links, names, sizes
from fitwell.deploy.sql.dialect import Dialect
from fitwell.deploy.sql.dialects import dialect_named
from fitwell.deploy.sql.expressions import Expressions
from fitwell.deploy.sql.linear import linear_etas
from fitwell.deploy.sql.program import Program
from fitwell.deploy.sql.trees import tree_etas
from fitwell.design.nodes import Column
from fitwell.fitted.blend import Blend
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.predictor import Predictor
from fitwell.fitted.retransformation import Logarithm, transform_of
from fitwell.fitted.trees import Trees

_LOG_OF_ZERO = -1e300  # not every engine has an infinity


def select(model: Model, dialect: str = "duckdb", table: str = "data", columns: Sequence[str] | None = None) -> str:
    """The table's `columns`, or else all of them, and then the predictions. Dots in `table` part its schema's name."""
    engine = dialect_named(dialect)
    if not all(parts := table.split(".")):
        raise FitwellError(f"`{table}` is not the name of a table. Write it as name or schema.name, without quotes.")
    if columns is not None and not columns:
        raise FitwellError("The list of columns to keep is empty. Name some, or leave the list out to keep them all.")
    known = list(dict.fromkeys([*model.inputs.kinds, *(columns or ())]))
    names.require_distinct(engine, model.columns, list(model.inputs.kinds))
    sizes.check_leaves(engine, sizes.leaf_count(model.predictor))
    program = Program(engine, [*known, table])
    outputs = _outputs(Expressions(program, model), model)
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


def _outputs(sql: Expressions, model: Model) -> dict[str, str]:
    task, text = model.task, sql.dialect.string
    etas = [sql.finite(eta) for eta in _etas(sql, model.predictor)]
    if task.is_multiclass:
        chances = dict(zip(task.classes, links.softmax(sql, etas), strict=True))
        top = links.greatest(sql, list(chances.values()))
        likeliest = " ".join(f"WHEN {chance} THEN {text(name)}" for name, chance in chances.items())
        return {"prediction": f"CASE {top} {likeliest} END"} | {f"probability_{k}": p for k, p in chances.items()}
    if task.offset:
        etas.append(sql.of(Column(task.offset)))
    if task.exposure:
        exposure = sql.of(Column(task.exposure))
        etas.append(
            f"CASE WHEN {exposure} > 0 THEN {sql.dialect.log}({exposure}) "
            f"WHEN {exposure} = 0 THEN {sql.value(_LOG_OF_ZERO)} END"
        )
    mean = sql.finite(links.mean(sql, task.family.link, sql.program.sum(etas)))
    if transformed := transformed_column(model):
        return {"prediction": _retransformed(sql, model, mean), transformed: mean}
    if model.cutoff is None:
        return {"prediction": mean}
    (other, event), cutoff = map(text, task.classes or ("0", "1")), sql.value(model.cutoff)
    chosen = f"CASE WHEN {mean} >= {cutoff} THEN {event} WHEN {mean} < {cutoff} THEN {other} END"
    return {"prediction": mean, "predicted_class": chosen}


def _retransformed(sql: Expressions, model: Model, mean: str) -> str:
    """`Model.retransformed`, in SQL."""
    smearing = sql.value(model.smearing)
    if not isinstance(transform := transform_of(model.response), Logarithm):
        return sql.call("+", sql.call("*", mean, mean), smearing)
    inverse = sql.call("exp", sql.call("*", sql.value(transform.scale), mean))
    return sql.finite(sql.call("-", sql.call("*", inverse, smearing), sql.value(transform.shift)))


def _etas(sql: Expressions, predictor: Predictor) -> list[str]:
    if not isinstance(predictor, Blend):
        assert isinstance(predictor, Linear | Trees)
        return linear_etas(sql, predictor) if isinstance(predictor, Linear) else tree_etas(sql, predictor)
    members = zip(predictor.members, predictor.weights, strict=True)
    weighted = [[sql.product(sql.value(weight), eta) for eta in _etas(sql, member)] for member, weight in members]
    return [sql.program.sum(parts) for parts in zip(*weighted, strict=True)]
