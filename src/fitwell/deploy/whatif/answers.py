"""The answers to a what-if."""

from dataclasses import dataclass

from fitwell.core.finding import Finding
from fitwell.core.task import Task
from fitwell.deploy.whatif.actions import Allocation
from fitwell.deploy.whatif.impact import Impact
from fitwell.deploy.whatif.movement import Movement

# Goes with every scenario and action, since a model shows no causes.
ASSOCIATION = Finding(
    "association",
    "info",
    "These are associations: they say how rows with such values differed in the training data. Unless those values "
    "were assigned by an experiment, changing them may not change the outcome as shown.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    """A part is None if it was not asked for."""

    task: Task
    count: int
    impact: Impact | None
    allocation: Allocation | None
    movement: Movement | None
    findings: tuple[Finding, ...]
