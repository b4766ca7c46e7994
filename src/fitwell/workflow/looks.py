"""Looks at the test rows, each of which is recorded for good."""

from dataclasses import replace
from datetime import UTC, datetime

from fitwell.assess.calibration import calibration
from fitwell.core.errors import FitwellError
from fitwell.fitted.outcomes import Outcomes
from fitwell.table.samples import sampled
from fitwell.table.source import Rows, Y, collect
from fitwell.table.value_counts import value_counts_of
from fitwell.table.values import numbers
from fitwell.workflow.claims.scores import sealed_scores
from fitwell.workflow.record import Look, Record
from fitwell.workflow.scores import most_in_memory, score_all, score_rows, scored_task
from fitwell.workflow.survival import look_at_survival
from fitwell.workflow.verdict import judged


def with_look(record: Record, sealed: Rows) -> Record:
    """The record after one more look at the test rows."""
    if (count := sealed.length) < 2:
        raise FitwellError("This run has no test rows to open. Study with --test-size above 0, in a new folder.")
    task = scored_task(record.task)
    columns = {model.name: model.file for model in record.compared}
    most = most_in_memory(sealed.first().width)
    sample = collect(sampled(sealed, most))
    outcomes = Outcomes(task, sample)
    means = {name: sample[column].to_numpy() for name, column in columns.items()}
    scores = score_all(outcomes, means) if count <= most else score_rows(task, sealed, columns)
    if record.metrics:
        from fitwell.workflow.metrics import with_metrics  # which loads the libraries that fit

        scores = with_metrics(record, scores, outcomes, means)
    look = Look(
        run=record.run,
        when=datetime.now(UTC).replace(microsecond=0),
        chosen=record.chosen,
        fingerprint=record.fingerprint,
        changed=_is_change(record, record.chosen),
        rows=count,
        scores=scores | (sealed_scores(record.task, sealed) if record.parts else {}),
        calibration=calibration(outcomes, means[record.chosen]),
        last_time=record.test.last_time,
        events=count - int(value_counts_of(sealed, lambda frame: numbers(frame[Y])).counts.max()),
    )
    return _with(record, look_at_survival(look, outcomes, means))


def with_unscored_look(latest: Record, run: Record, model: str, by: str, rows: int) -> Record:
    """The latest record, after a command has compared some of a `run`'s test rows with one of its models.

    Doing that again shows nothing new, and so is not counted again.
    """
    if any((look.run, look.chosen, look.by, look.rows) == (run.run, model, by, rows) for look in latest.test.looks):
        return latest
    look = Look(
        run=run.run,
        when=datetime.now(UTC).replace(microsecond=0),
        chosen=model,
        fingerprint=run.fingerprint,
        changed=_is_change(replace(run, test=latest.test), model),
        rows=rows,
        scores={},
        calibration=(),
        by=by,
        last_time=run.test.last_time,
    )
    return _with(latest, look)


def _is_change(record: Record, model: str) -> bool:
    return any((look.fingerprint, look.chosen) != (record.fingerprint, model) for look in record.looks_at_test)


def _with(record: Record, look: Look) -> Record:
    looks = (*record.test.looks, look)
    return judged(replace(record, test=replace(record.test, opened=len(looks), looks=looks)))
