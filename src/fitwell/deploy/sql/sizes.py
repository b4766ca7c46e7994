"""How large a query may be."""

from fitwell.core.errors import FitwellError, warn
from fitwell.deploy.sql.dialect import Dialect
from fitwell.fitted.blend import Blend
from fitwell.fitted.linear import Linear
from fitwell.fitted.predictor import Predictor

MANY_LEAVES = 100_000  # engines take gigabytes to plan so many
MAX_LEAVES = 2_000_000  # the text alone is then over 100 MB
MAX_COMPILED_LEAVES = 5_000  # Spark's code generator ran out of its default memory at 12,000

_REMEDY = "Export a smaller model, such as `readable`, or score with `fitwell predict`."


def leaf_count(predictor: Predictor) -> int:
    members = predictor.members if isinstance(predictor, Blend) else (predictor,)
    return sum(member.parameters for member in members if not isinstance(member, Linear))


def check_leaves(dialect: Dialect, leaves: int) -> None:
    size = f"The trees hold {leaves:,} leaf values"
    if leaves > MAX_LEAVES:
        raise FitwellError(f"{size}, and the most for one query is {MAX_LEAVES:,}. {_REMEDY}")
    if leaves > MANY_LEAVES:
        warn(f"{size}, so an engine may need gigabytes to plan the query, or refuse it. {_REMEDY}")
    if leaves > MAX_COMPILED_LEAVES and dialect.interpret:
        warn(f"{size}, too many for {dialect.title} to compile. First run: {dialect.interpret}")


def check_length(dialect: Dialect, query: str) -> None:
    if dialect.max_characters and len(query) > dialect.max_characters:
        raise FitwellError(
            f"The query has {len(query):,} characters, and {dialect.title} takes {dialect.max_characters:,}. {_REMEDY}"
        )


def check_operands(dialect: Dialect, written: int, expanded: int) -> None:
    """SQL Server counts after it has put definitions in place of names, and does not say which of them it will."""
    if not dialect.max_operands:
        return
    limit = f"{dialect.title} takes {dialect.max_operands:,} (error 8632)"
    if written > dialect.max_operands:
        raise FitwellError(f"The query has {written:,} names and constants, and {limit}. {_REMEDY}")
    if expanded > dialect.max_operands:
        warn(f"With its steps expanded the query has {expanded:,} names and constants, and {limit}. {_REMEDY}")
