"""What a study concluded: the content of study.json."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import ConfigDict

from fitwell.assess.calibration import Band
from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.core.task import Task
from fitwell.table.seal import Seal

Verdict = Literal["usable", "caution", "unusable"]


@dataclass(frozen=True)
class Scores:
    """A model on rows that it did not see. `gap` is its loss less that of `best`, paired row by row."""

    loss: Estimate
    skill: Estimate
    gap: Estimate
    actual_to_expected: Estimate | None = None


@dataclass(frozen=True)
class ModelRecord:
    """`file` is the name under which the model is saved: its own, or that of the model which it is."""

    name: str
    description: str
    file: str
    parameters: int
    cv_loss: float
    cv_se: float
    cv: Scores
    fold_losses: tuple[float, ...]


@dataclass(frozen=True)
class Look:
    """One opening of the test rows. `changed` says that an earlier look was at other models."""

    run: int
    when: datetime
    chosen: str
    fingerprint: str
    changed: bool
    rows: int
    scores: dict[str, Scores]
    calibration: tuple[Band, ...]


@dataclass(frozen=True)
class Test:
    """`spent` says that some run has trained on rows that were sealed."""

    rows: int
    opened: int = 0
    looks: tuple[Look, ...] = ()
    spent: bool = False


@dataclass(frozen=True, kw_only=True)
class Record:
    """`fingerprint` is a digest of the saved models. `calibration` is the chosen model's, out of fold."""

    __pydantic_config__ = ConfigDict(ser_json_inf_nan="strings")

    format: Literal[1, 2] = 2
    run: int = 0
    when: datetime
    version: str
    verdict: Verdict = "usable"
    reason: str = ""
    task: Task
    rows_read: int
    rows_trained: int
    folds: int
    effort: str
    features: tuple[str, ...]
    findings: tuple[Finding, ...]
    models: tuple[ModelRecord, ...]
    chosen: str
    choice: str
    fingerprint: str = ""
    minimum_skill: float | None = None
    calibration: tuple[Band, ...]
    drivers: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    test: Test
    seal: Seal

    def model(self, name: str | None = None) -> ModelRecord:
        """A model by name, by default the chosen one."""
        models = {model.name: model for model in self.models}
        if (name := name or self.chosen) not in models:
            raise FitwellError(f"The study has no model `{name}`. {suggestion(name, models)}")
        return models[name]

    @property
    def look(self) -> Look | None:
        """The latest look at this run's models."""
        return next((look for look in reversed(self.test.looks) if look.run == self.run), None)

    def scores(self, name: str | None = None) -> Scores:
        """On the test rows if they were opened for this run, and otherwise by cross-validation."""
        return self.look.scores[name or self.chosen] if self.look else self.model(name).cv
