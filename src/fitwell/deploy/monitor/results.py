"""What monitoring finds."""

from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.core.task import Task
from fitwell.fitted.actual_expected import Interval

Advice = Literal["keep", "watch", "recalibrate", "refit"]


@dataclass(frozen=True)
class AlarmLimits:
    """An alarm needs significance at `alpha`, which all the tests of a run share, and a size that matters.

    That size is `psi` for a distribution, `share` for missing values and for values that training never had, and
    `tolerance` for a calibration error or a move of the mean prediction. The loss must rise by twice the tolerance.
    """

    alpha: float = 0.01
    psi: float = 0.1
    share: float = 0.02
    tolerance: float = 0.05

    def __post_init__(self) -> None:
        if not 0 < self.alpha < 1:
            raise FitwellError(f"`alpha` is a chance of a false alarm, between 0 and 1, and {self.alpha} is not.")
        for name in ("psi", "share", "tolerance"):
            if not getattr(self, name) >= 0:
                raise FitwellError(f"`{name}` must be a number from 0 up, not {getattr(self, name)}.")


@dataclass(frozen=True)
class Shift:
    """How the distribution of a column, or of the prediction, moved.

    `before` and `now` are the bins' shares of the exposure. `effect` is the change in the mean prediction that this
    shift alone makes (of the class `effect_class`, if there are several). `reasons` say what raised an alarm.
    `is_later` marks dates that have moved on, which is no reason.
    """

    name: str
    labels: tuple[str, ...]
    before: tuple[float, ...]
    now: tuple[float, ...]
    psi: float
    p_value: float
    reasons: tuple[str, ...] = ()
    effect: float | None = None
    effect_class: str = ""
    missing: tuple[float, float] = (0.0, 0.0)
    unseen: float = 0.0
    is_later: bool = False


@dataclass(frozen=True)
class Level:
    """Actual against expected, then and now: a ratio, or for a Gaussian target the mean difference."""

    label: str
    before: Interval | Estimate
    now: Interval | Estimate
    p_value: float = 1.0
    alarm: bool = False


@dataclass(frozen=True)
class Relation:
    """Whether the calibration errors vary along a column otherwise than they did in training.

    `size` is their root mean square change across the bins, less noise. `bins` are those of the class that changed
    most. A column whose change goes away once an earlier one is allowed for `follows` it, and raises no alarm.
    """

    name: str
    bins: tuple[Level, ...]
    size: float
    p_value: float
    label: str = ""
    alarm: bool = False
    follows: str = ""


@dataclass(frozen=True)
class Concept:
    """The rows with outcomes. `correction` is the recalibration that would restore the level, in words.

    `least_level` and `least_relation` are the least changes in the calibration errors that the tests would find 4 times
    in 5: of all the rows together, and along a column.
    """

    rows: int
    levels: tuple[Level, ...]
    loss: Level
    relations: tuple[Relation, ...]
    correction: str
    least_level: float
    least_relation: float

    @property
    def changed(self) -> list[Relation]:
        return [relation for relation in self.relations if relation.alarm]

    @property
    def alarms(self) -> list[str]:
        overall = {"(level)": any(level.alarm for level in self.levels), "(loss)": self.loss.alarm}
        return [*(name for name, alarm in overall.items() if alarm), *(relation.name for relation in self.changed)]


@dataclass(frozen=True)
class Batch:
    """All the new rows, or those of one period. P-values are adjusted for every test of the run.

    `least_psi` is the least shift of a column that its test would find 4 times in 5.
    """

    label: str
    rows: int
    columns: tuple[Shift, ...]
    predictions: tuple[Shift, ...]
    means: tuple[tuple[float, float], ...]
    least_psi: float
    concept: Concept | None = None

    @property
    def moved(self) -> list[Shift]:
        return [shift for shift in (*self.columns, *self.predictions) if shift.reasons]

    @property
    def advice(self) -> Advice:
        if self.concept and (self.concept.changed or self.concept.loss.alarm):
            return "refit"
        if self.concept and any(level.alarm for level in self.concept.levels):
            return "recalibrate"
        return "watch" if self.moved else "keep"


@dataclass(frozen=True, repr=False)
class Monitoring:
    """`source` names the reference's scores: "cross-validated", or "reference" if they are of the rows as given.

    For the cost of claims, `parts` has the same comparison for their frequency and their severity.
    """

    task: Task
    limits: AlarmLimits
    source: str
    whole: Batch
    by_period: tuple[Batch, ...]
    findings: tuple[Finding, ...]
    advice: Advice
    reason: str
    parts: dict[str, "Monitoring"] = field(default_factory=dict)

    @property
    def drifted(self) -> bool:
        return self.advice != "keep"

    def columns(self) -> pl.DataFrame:
        """Data drift: a row for each column, then for the prediction."""
        rows = [
            (s.name, bool(s.reasons), s.psi, s.p_value, *s.missing, s.unseen, s.effect)
            for s in (*self.whole.columns, *self.whole.predictions)
        ]
        numbers = ["psi", "p_value", "missing_before", "missing_now", "unseen", "effect"]
        schema = {"column": pl.String, "alarm": pl.Boolean} | dict.fromkeys(numbers, pl.Float64)
        return pl.DataFrame(rows, schema, orient="row")

    def outcomes(self) -> pl.DataFrame:
        """Actual against expected, and the loss, beside their values in training. Empty without outcomes.

        Those of any `parts` follow, under their names.
        """
        levels = [*self.whole.concept.levels, self.whole.concept.loss] if self.whole.concept else []
        rows = [(v.label, v.alarm, v.before.value, v.before.se, v.now.value, v.now.se, v.p_value) for v in levels]
        numbers = dict.fromkeys(["before", "before_std_error", "now", "now_std_error", "p_value"], pl.Float64)
        own = pl.DataFrame(rows, {"measure": pl.String, "alarm": pl.Boolean} | numbers, orient="row")
        parts = [
            part.outcomes().with_columns(measure=f"{name}: " + pl.col("measure")) for name, part in self.parts.items()
        ]
        return pl.concat([own, *parts])

    def relations(self) -> pl.DataFrame:
        """Concept drift along each column. Empty without outcomes."""
        relations = self.whole.concept.relations if self.whole.concept else ()
        rows = [(r.name, r.alarm, r.size, r.p_value, r.follows or None) for r in relations]
        schema = {"column": str, "alarm": bool, "size": float, "p_value": float, "follows": str}
        return pl.DataFrame(rows, schema, orient="row")

    def periods(self) -> pl.DataFrame:
        """A row for each period. For more than two classes, `mean_prediction` and `actual_expected` are null."""
        rows = []
        for batch in self.by_period:
            concept = batch.concept
            single = self.task.outputs == 1
            level = concept.levels[0].now if concept and single else None
            rows.append(
                (
                    batch.label,
                    batch.rows,
                    batch.means[0][1] if single and batch.means else None,
                    *((level.value, level.se) if level else (None, None)),
                    concept.loss.now.value if concept else None,
                    ", ".join(shift.name for shift in batch.moved),
                    ", ".join(concept.alarms) if concept else "",
                )
            )
        numbers = dict.fromkeys(["mean_prediction", "actual_expected", "std_error", "loss"], pl.Float64)
        words = dict.fromkeys(["data_drift", "concept_drift"], pl.String)
        return pl.DataFrame(rows, {"period": pl.String, "rows": pl.Int64} | numbers | words, orient="row")
