"""Columns with nothing to learn from."""

from collections.abc import Iterator

from fitwell.core.finding import Finding
from fitwell.workflow.audit.audited_table import AuditedTable, set_aside


def constants(audited: AuditedTable) -> Iterator[Finding]:
    """One value beside missing ones is no constant: it is how a ticked box is often saved."""
    for feature in audited.features:
        if feature.distinct + bool(feature.missing) < 2:
            state = "has one value" if feature.distinct else "is missing"
            reason = f"it {state} in all {audited.training.count:,} training rows"
            yield set_aside("constant", "info", feature.name, reason, "To keep it, give")
