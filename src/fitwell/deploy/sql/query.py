"""The query that scores a table."""

from collections.abc import Sequence

from fitwell.core.errors import FitwellError, warn
from fitwell.core.words import listed
from fitwell.deploy.sql import links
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

_MANY_LEAVES, _MOST_LEAVES = 100_000, 2_000_000
_LOG_OF_ZERO = -1e300  # not every engine has an infinity


def select(model: Model, dialect: str = "duckdb", table: str = "data", columns: Sequence[str] | None = None) -> str:
    """The table's `columns`, or else all of them, and then the predictions. Dots in `table` part its schema's name."""
    engine, known = dialect_named(dialect), list(dict.fromkeys([*model.inputs.kinds, *(columns or ())]))
    if not all(parts := table.split(".")):
        raise FitwellError(f"`{table}` is not the name of a table. Write it as name or schema.name, without quotes.")
    if columns is not None and not columns:
        raise FitwellError("The list of columns to keep is empty. Name some, or leave the list out to keep them all.")
    _check_size(model.predictor)
    program = Program(engine, [*known, table])
    outputs = _outputs(Expressions(program, model.inputs), model)
    # DuckDB can rename a column that may not be there. Elsewhere, only one that the table must have can be.
    present = [*model.columns, *(outputs if engine.name == "duckdb" else ())] if columns is None else columns
    moved = _new_names(present, list(outputs), known)
    if moved and columns is None and engine.layout != "chain":
        warn(
            f"The table has {listed(moved)}, so the result will have that name twice, with Fitwell's last. "
            "List the table's columns (--columns) to have yours renamed."
        )
    notes = [
        f"A Fitwell model for {engine.title}. The prediction is NULL for a row that cannot be scored.",
        engine.advice,
    ]
    query = program.query(".".join(map(engine.identifier, parts)), outputs, columns, moved)
    return "".join(f"-- {note}\n" for note in notes if note) + query + "\n"


def _check_size(predictor: Predictor) -> None:
    members = predictor.members if isinstance(predictor, Blend) else (predictor,)
    leaves = sum(member.parameters for member in members if not isinstance(member, Linear))
    size, remedy = f"The trees hold {leaves:,} leaf values", "Export a smaller model, or score with `fitwell predict`."
    if leaves > _MOST_LEAVES:
        raise FitwellError(f"{size}, and the most for one query is {_MOST_LEAVES:,}. {remedy}")
    if leaves > _MANY_LEAVES:
        warn(f"{size}, so an engine may need gigabytes to plan the query, or refuse it. {remedy}")


def _new_names(present: Sequence[str], ours: list[str], known: list[str]) -> dict[str, str]:
    """Names for the user's columns that have the name of one of ours. Most engines ignore case."""
    clashing, taken, moved = {name.lower() for name in ours}, {name.lower() for name in (*ours, *known)}, {}
    for name in present:
        if name.lower() in clashing:
            clashing.remove(name.lower())
            moved[name] = name
            while moved[name].lower() in taken:
                moved[name] += "_input"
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
    if model.cutoff is None:
        return {"prediction": mean}
    (other, event), cutoff = map(text, task.classes or ("0", "1")), sql.value(model.cutoff)
    chosen = f"CASE WHEN {mean} >= {cutoff} THEN {event} WHEN {mean} < {cutoff} THEN {other} END"
    return {"prediction": mean, "predicted_class": chosen}


def _etas(sql: Expressions, predictor: Predictor) -> list[str]:
    if not isinstance(predictor, Blend):
        return linear_etas(sql, predictor) if isinstance(predictor, Linear) else tree_etas(sql, predictor)
    members = zip(predictor.members, predictor.weights, strict=True)
    weighted = [[f"{sql.value(weight)} * {eta}" for eta in _etas(sql, member)] for member, weight in members]
    return [sql.program.sum(parts) for parts in zip(*weighted, strict=True)]
