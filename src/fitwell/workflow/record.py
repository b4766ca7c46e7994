"""What a study concluded: the content of study.json."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import ConfigDict

from fitwell.assess.calibration import Band
from fitwell.assess.survival_scores import SurvivalFit
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate, Skill
from fitwell.core.task import Task
from fitwell.core.words import counted, listed
from fitwell.table.splits.seal import Seal
from fitwell.workflow.claims.figures import ClaimFigures

Verdict = Literal["usable", "caution", "unusable"]

REVISED = "revised"  # the name of the readable model after edits by hand

# The usual rules of thumb for a mean's, and for a proportion's, normal interval.
_MIN_TEST_ROWS = 30
_MIN_TEST_EVENTS = 10  # for a proportion's


@dataclass(frozen=True)
class Scores:
    """A model on rows that it did not see. `gap` is its loss less that of `best`, paired row by row.

    `metrics` has those of the record, by name, and `metric_gap` is how far it is behind `best` in the user's own.
    """

    loss: Estimate
    skill: Skill
    gap: Estimate
    actual_to_expected: Estimate | None = None
    metrics: dict[str, Estimate] = field(default_factory=dict)
    metric_gap: Estimate | None = None


@dataclass(frozen=True)
class ModelRecord:
    """`file` is the name under which the model is saved: its own, or that of the model which it is.

    `digest` is that file's SHA-256. A model with rating tables has their number, and that of their `lines`.
    Frequency and severity have a `task` of their own, so their scores do not compare with the others'.
    """

    name: str
    description: str
    file: str
    parameters: int
    cv_loss: float
    cv_se: float
    cv: Scores
    fold_losses: tuple[float, ...]
    digest: str = ""
    tables: int | None = None
    lines: int | None = None
    task: Task | None = None
    cutoff: float | None = None

    @property
    def size(self) -> str:
        if self.tables is None or self.lines is None:
            return counted(self.parameters, "parameter")
        return f"{counted(self.tables, 'table')} of {counted(self.lines, 'line')}"


@dataclass(frozen=True)
class Revision:
    """One edit by hand. `cost` is the rise in cross-validated loss, that of its `part` if it has one.

    `moved` is the mean size of the change in a prediction, as a share of the mean prediction. `balance` is the
    training rows' predicted total over their actual one.
    """

    table: str
    change: str
    reason: str
    cost: float
    std_error: float
    moved: float
    balance: float
    part: str | None = None


@dataclass(frozen=True)
class Look:
    """One opening of the test rows. `changed` says that an earlier look at these rows was at other models.

    `by` is the command that looked, and only `finalize` leaves `scores`. `last_time` is that of the latest test row.
    `events` counts the rows that do not have the commonest outcome.
    """

    run: int
    when: datetime
    chosen: str
    fingerprint: str
    changed: bool
    rows: int
    scores: dict[str, Scores]
    calibration: tuple[Band, ...]
    by: str = "finalize"
    last_time: float | None = None
    events: int | None = None
    survival: SurvivalFit | None = None

    @property
    def is_telling(self) -> bool:
        """Whether the test rows are enough for their score to lead."""
        return self.rows >= _MIN_TEST_ROWS and (self.events is None or self.events >= _MIN_TEST_EVENTS)


@dataclass(frozen=True)
class SealedTest:
    """`spent` says that some run has trained on rows that were sealed, so that they no longer give an honest score.
    `last_time` is that of the latest test row.
    """

    rows: int
    opened: int = 0
    looks: tuple[Look, ...] = ()
    spent: bool = False
    last_time: float | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Record(Result):
    """`fingerprint` is a digest of the saved models. `calibration` is the chosen model's, out of fold.

    `rows_digest` recognises the training rows. `forward` says that the folds follow time, and that the baseline is the
    average of each period that is tested.
    `metrics` has the name and the label of each that is reported beside the loss. `metric` is the one that chose.
    """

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
    forward: bool = False
    effort: str
    features: tuple[str, ...]
    findings: tuple[Finding, ...]
    models: tuple[ModelRecord, ...]
    chosen: str
    choice: str
    metric: str | None = None
    metrics: dict[str, str] = field(default_factory=dict)
    fingerprint: str = ""
    minimum_skill: float | None = None
    calibration: tuple[Band, ...]
    survival: SurvivalFit | None = None
    drivers: tuple[str, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    test: SealedTest
    seal: Seal
    claims: ClaimFigures | None = None
    rows_digest: str = ""
    revisions: tuple[Revision, ...] = ()

    def model(self, name: str | None = None) -> ModelRecord:
        """A model by name, by default the chosen one."""
        models = {model.name: model for model in self.models}
        if (name := name or self.chosen) not in models:
            raise FitwellError(f"The study has no model `{name}`. {suggestion(name, models)}")
        return models[name]

    @property
    def tabled(self) -> str:
        """The name of the model whose rating tables the run shows."""
        return REVISED if self.revisions else "readable"

    @property
    def compared(self) -> list[ModelRecord]:
        """The models of the study's own target."""
        return [model for model in self.models if model.task is None]

    @property
    def parts(self) -> list[ModelRecord]:
        """Those of the frequency and the severity of claims, if there are any."""
        return [model for model in self.models if model.task is not None]

    @property
    def look(self) -> Look | None:
        """The latest look that scored this run's models."""
        return next((look for look in reversed(self.test.looks) if look.run == self.run and look.scores), None)

    @property
    def leading_look(self) -> Look | None:
        """That look, if it had the rows to make the headline."""
        return self.look if self.look and self.look.is_telling else None

    @property
    def looks_at_test(self) -> list[Look]:
        """The looks at any of this run's test rows. A test that has moved forward in time leaves some behind."""
        start = self.seal.start
        return [look for look in self.test.looks if start is None or look.last_time is None or look.last_time >= start]

    def _view(self) -> View:
        models = listed(model.name for model in self.models)
        return [f"Record of run {self.run}: {self.verdict}. Its models are {models}, and `{self.chosen}` was chosen."]

    def scores(self, name: str | None = None) -> Scores:
        """On the test rows if they were opened for this run and are enough, and otherwise by cross-validation."""
        tested = self.leading_look.scores if self.leading_look else {}
        return tested.get(name or self.chosen) or self.model(name).cv
