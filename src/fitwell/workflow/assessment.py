"""What a run found on rows that its chosen model had not seen. It is saved, so that a document needs no data."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from pydantic import ConfigDict, TypeAdapter, ValidationError

from fitwell.assess.current import CurrentTariff
from fitwell.assess.explain.segments import WeakSegments
from fitwell.assess.pricing import ActualExpected, Lift, Lorenz
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding
from fitwell.core.metrics import Estimate
from fitwell.fitted.drivers import Wording
from fitwell.fitted.model import Model
from fitwell.workflow.audit.fairness import Fairness
from fitwell.workflow.folder import ASSESSMENT, EXAMPLE, OPTIONS, Folder
from fitwell.workflow.options import Options, read_options
from fitwell.workflow.periods import OverTime
from fitwell.workflow.record import Record
from fitwell.workflow.study import StudyRun


@dataclass(frozen=True, eq=False)
class Assessment:
    """What the report shows. `audit` has the findings on the data, and each check is a code, a status and a message."""

    __pydantic_config__ = ConfigDict(ser_json_inf_nan="strings")

    audit: tuple[Finding, ...]
    wording: Wording
    lift: Lift | None
    lorenz: Lorenz | None
    class_scores: dict[str, Estimate]
    by_factor: ActualExpected | None
    weak: WeakSegments
    checks: tuple[tuple[str, str, str], ...]
    fairness: Fairness
    current: CurrentTariff | None
    over_time: list[OverTime]


@dataclass(frozen=True, eq=False)
class SavedRun:
    """`models` are those that may have rating tables, by name. A run of format 1 has no `assessment` or `example`."""

    record: Record
    options: Options
    models: dict[str, Model]
    assessment: Assessment | None
    example: pl.DataFrame | None

    @classmethod
    def open(cls, folder: Folder, number: int | None = None) -> "SavedRun":
        record = folder.with_all_looks(folder.record(number))
        run = folder.run(record.run)
        options = read_options({}, run / OPTIONS)
        names = {record.chosen, record.tabled, *(part.name for part in record.parts)}
        models = {name: folder.model(record, name) for name in names}
        if not (run / ASSESSMENT).exists():
            return cls(record, options, models, None, None)
        try:
            assessment = _adapter().validate_json(folder.text(record.run, ASSESSMENT))
        except ValidationError:
            raise FitwellError(f"`{run / ASSESSMENT}` is damaged. Restore it, or run the study again.") from None
        return cls(record, options, models, assessment, folder.table(record, EXAMPLE))

    @property
    def shown(self) -> str:
        """The chosen model if it has rating tables, and otherwise the readable one."""
        return self.record.chosen if self.models[self.record.chosen].rating else self.record.tabled

    @property
    def model(self) -> Model:
        return self.models[self.shown]


def save_assessment(result: StudyRun, run: Path) -> None:
    analysis = result.analysis
    fit = analysis.fit
    assessment = Assessment(
        audit=tuple(result.setup.findings),
        wording=analysis.wording,
        lift=fit.lift,
        lorenz=fit.lorenz,
        class_scores=fit.classes.scores if fit.classes else {},
        by_factor=fit.by_factor,
        weak=fit.weak,
        checks=tuple((check.code, check.status, check.message) for check in analysis.diagnosis.checks),
        fairness=fit.fairness,
        current=analysis.current,
        over_time=list(map(_without_rows, analysis.over_time)),
    )
    (run / ASSESSMENT).write_bytes(_adapter().dump_json(assessment, warnings=False, fallback=np.generic.item))
    analysis.example.write_parquet(run / EXAMPLE)


def _without_rows(result: OverTime) -> OverTime:
    no_rows = np.zeros(0, int)
    return replace(result, factors=[replace(one, factor=replace(one.factor, line=no_rows)) for one in result.factors])


@cache
def _adapter() -> TypeAdapter[Assessment]:
    return TypeAdapter(Assessment)
