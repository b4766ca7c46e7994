"""Columns with nothing to learn from."""

from collections.abc import Iterator

from fitwell.core.finding import Finding
from fitwell.workflow.audit.subject import Subject, set_aside


def constants(subject: Subject) -> Iterator[Finding]:
    """One value beside missing ones is no constant: it is how a ticked box is often saved."""
    for feature in subject.features:
        if feature.distinct + bool(feature.missing) < 2:
            state = "has one value" if feature.distinct else "is missing"
            reason = f"it {state} in all {subject.training.count:,} training rows"
            yield set_aside("constant", "info", feature.name, reason, "To keep it, give")
