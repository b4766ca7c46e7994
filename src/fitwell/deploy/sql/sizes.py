"""How large a query may be."""

from collections.abc import Sequence

from fitwell.core.errors import FitwellError, warn
from fitwell.deploy.sql.dialect import Dialect
from fitwell.design.graph import Step
from fitwell.design.nodes import Lookup
from fitwell.fitted.network import Perceptron
from fitwell.fitted.trees import TreeSum

MANY_BRANCHES = 100_000  # engines take gigabytes to plan so many
MAX_VALUES = 2_000_000  # the text alone is then over 100 MB
MAX_COMPILED_BRANCHES = 5_000  # Spark's code generator ran out of its default memory at 12,000

# Ends each refusal of a query that is too large.
_REMEDY = "Export a smaller model, such as a study's `compact` or `readable`, or score with `fitwell predict`."


class QueryTooLargeError(FitwellError):
    """`reason` gives the size, and the limit that it is past."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} {_REMEDY}")
        self.reason = reason


def check_steps(dialect: Dialect, steps: Sequence[Step]) -> None:
    """Each leaf value is a branch of some CASE, and so is each key that is looked up, in an engine without lists. A
    network's weight counts as one too.
    """
    operations = [step.operation for step in steps]
    leaves = sum(one.nodes.leaf_values for one in operations if isinstance(one, TreeSum))
    keys = sum(len(one.keys) for one in operations if isinstance(one, Lookup))
    weights = sum(one.weights for one in operations if isinstance(one, Perceptron))
    counts = {"leaf values": leaves, "weights": weights, "values to look up": keys}
    size = "The model holds " + " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    if sum(counts.values()) > MAX_VALUES:
        raise QueryTooLargeError(f"{size}, and the most for one query is {MAX_VALUES:,}.")
    branches = leaves + weights + (0 if dialect.search else keys)
    if branches > MANY_BRANCHES:
        warn(f"{size}, so an engine may need gigabytes to plan the query, or refuse it. {_REMEDY}")
    if branches > MAX_COMPILED_BRANCHES and dialect.interpret:
        warn(f"{size}, too many for {dialect.title} to compile. First run: {dialect.interpret}")


def check_length(dialect: Dialect, query: str) -> None:
    if dialect.max_characters and len(query) > dialect.max_characters:
        raise QueryTooLargeError(
            f"The query has {len(query):,} characters, and {dialect.title} takes {dialect.max_characters:,}."
        )


def check_operands(dialect: Dialect, written: int, expanded: int) -> None:
    """SQL Server counts after it has put definitions in place of names, and does not say which of them it will."""
    if not dialect.max_operands:
        return
    limit = f"{dialect.title} takes {dialect.max_operands:,} (error 8632)"
    if written > dialect.max_operands:
        raise QueryTooLargeError(f"The query has {written:,} names and constants, and {limit}.")
    if expanded > dialect.max_operands:
        warn(f"With its steps expanded the query has {expanded:,} names and constants, and {limit}. {_REMEDY}")
