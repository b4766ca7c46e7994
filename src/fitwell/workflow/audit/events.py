"""Rare classes, and too few events to learn from."""

from collections.abc import Iterator

from fitwell.core.finding import Finding
from fitwell.core.privacy import MIN_CELL
from fitwell.core.words import counted
from fitwell.design.nodes import Column
from fitwell.table.source import Y
from fitwell.workflow.audit.audited_table import AuditedTable

_RARE = 0.1  # the share below which one of two classes is commonly called rare; it is scaled for more classes
_MIN_EVENTS = 20  # with fewer, even the overall rate has a standard error of over a fifth of itself
_PER_COLUMN = 10  # the usual rule of thumb of ten events for each variable


def events(audited: AuditedTable) -> Iterator[Finding]:
    """The rows of the smallest class, or those that are not 0, limit what can be learned."""
    task = audited.training.task
    value_counts = audited.training.column_stats.value_counts(Column(Y))
    if task.classes:
        place = int(value_counts.counts.argmin())
        count = int(value_counts.counts[place])
        what = f"is `{task.classes[int(value_counts.values[place])]}`" if count >= MIN_CELL else "has its rarest class"
    elif value_counts.values[0] == 0 and value_counts.counts[0] > value_counts.total / 2:
        count = value_counts.total - int(value_counts.counts[0])
        what = "is above 0"
    else:
        return
    share = count / value_counts.total
    columns = len(audited.features)
    fact = f"`{task.target}` {what} in {counted(count, 'training row')} ({share:.1%})"
    evidence = {"rows": count, "share": share}
    if task.classes and share < _RARE * 2 / len(task.classes):
        remedy = "The models are fitted by log loss, which needs no balancing. Accuracy would mislead."
        yield Finding("imbalance", "info", f"{fact}.", remedy, (task.target,), evidence)
    if count < max(_MIN_EVENTS, _PER_COLUMN * columns):
        message = f"{fact}, which is few for {counted(columns, 'predictor')}."
        remedy = "Expect wide intervals, and effects that change with the sample. More rows would help most."
        yield Finding(
            "few-events", "warning" if count < _MIN_EVENTS else "info", message, remedy, (task.target,), evidence
        )
