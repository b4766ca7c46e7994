"""A few values far from all the others."""

from collections.abc import Iterator

import numpy as np

from fitwell.core.finding import Finding
from fitwell.core.words import counted, figure, listed
from fitwell.design.nodes import Column
from fitwell.table.source import Y
from fitwell.workflow.audit.audited_table import AuditedTable

_SPANS = 5  # beyond the middle 96% of the values, in multiples of its width; a judgement that spares ordinary skew
_MIN_VALUES = 20  # distinct ones; a judgement of how many it takes to see the bulk


def outliers(audited: AuditedTable) -> Iterator[Finding]:
    """Values more than five times the span of the central 96% beyond it. A column's zeros are not counted in that."""
    all_counts = {feature.name: feature.value_counts for feature in audited.features if feature.kind == "number"}
    all_counts[audited.target] = audited.training.column_stats.value_counts(Column(Y))
    found = dict[str, float]()
    phrases = []
    for name, value_counts in all_counts.items():
        values = value_counts.values[value_counts.values != 0]
        counts = value_counts.counts[value_counts.values != 0]
        if len(values) < _MIN_VALUES:
            continue
        low, high = values[np.searchsorted(np.cumsum(counts), np.array([0.02, 0.98]) * (counts.sum() - 1))]
        beyond = np.maximum(low - values, values - high)
        if high > low and (rows := int(counts[beyond > _SPANS * (high - low)].sum())):
            found[name] = rows
            phrases.append(f"`{name}` ({counted(rows, 'row')}, as far as {figure(values[beyond.argmax()])})")
    if found:
        message = f"A few values lie far from all the others in {listed(phrases, 5, '')}. They are kept."
        yield Finding("extreme-values", "info", message, "Check that they are not errors.", tuple(found), found)
