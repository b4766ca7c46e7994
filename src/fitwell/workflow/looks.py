"""The test rows: predicted when the models are made, and scored only when the user asks."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl

from fitwell.assess.calibration import calibration
from fitwell.core.errors import FitwellError
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.samples import sampled
from fitwell.table.source import KEY, OFFSET, WEIGHT, Rows, Y, collect
from fitwell.table.values import numbers
from fitwell.workflow.record import Look, Record
from fitwell.workflow.scores import most_in_memory, score_all, score_rows
from fitwell.workflow.verdict import judged

_EXPOSURE = "__exposure__"


def sealed_predictions(test: Rows, models: dict[str, Model]) -> Rows:
    """What a look needs, without any predictor's value. Rows that a fit would have left out or refused are dropped."""
    task = models["baseline"].task
    names = {name for model in models.values() for name in model.locate(test.first().columns, outcomes=True)}

    def predict(block: pl.DataFrame) -> pl.DataFrame:
        frame = models["baseline"].conform(block, {name: name for name in names}, outcomes=True).hstack([block[KEY]])
        y, weight, offset = (numbers(frame[name]) for name in (Y, WEIGHT, OFFSET))
        frame = frame.filter(np.isfinite(y + weight + offset) & (weight > 0) & task.family.accepts(y))
        means = {name: model.mean(frame) for name, model in models.items()}
        scored = np.asarray(~np.isnan(np.column_stack(list(means.values()))).any(axis=1))
        kept = [frame[[Y, WEIGHT, OFFSET, KEY]], pl.DataFrame({_EXPOSURE: Outcomes(task, frame).exposure} | means)]
        return kept[0].hstack(kept[1]).filter(scored)

    return test.map(predict)


def with_look(record: Record, sealed: Rows) -> Record:
    """The record after one more look at the test rows."""
    if (count := sealed.length) < 2:
        raise FitwellError("This run has no test rows to open. Study with --test-size above 0, in a new folder.")
    task = replace(record.task, exposure=record.task.exposure and _EXPOSURE)
    columns, most = {model.name: model.file for model in record.models}, most_in_memory(sealed.first().width)
    sample = collect(sampled(sealed, most))
    outcomes, means = Outcomes(task, sample), {name: sample[column].to_numpy() for name, column in columns.items()}
    earlier = record.test.looks
    look = Look(
        run=record.run,
        when=datetime.now(UTC).replace(microsecond=0),
        chosen=record.chosen,
        fingerprint=record.fingerprint,
        changed=any((look.fingerprint, look.chosen) != (record.fingerprint, record.chosen) for look in earlier),
        rows=count,
        scores=score_all(outcomes, means) if count <= most else score_rows(task, sealed, columns),
        calibration=calibration(outcomes, means[record.chosen]),
    )
    return judged(replace(record, test=replace(record.test, opened=len(earlier) + 1, looks=(*earlier, look))))
