"""A model of more than two classes as yes/no models, each of one class against the largest, on the rows of those two.

If a multinomial logit is right, each of these is a logistic regression with the same terms (Begg and Gray, 1984).
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from fitwell.assess.checks.checked_model import CheckedModel, OutOfFold
from fitwell.assess.diagnostics.remedies import restated
from fitwell.core.families import family_named
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.glm import GLM
from fitwell.learn.validation import FoldFits
from fitwell.table.source import Y

FOLDS = 5  # as for the held-out residuals of any other model


def class_pairs(checked: CheckedModel) -> Iterator[CheckedModel]:
    """A GLM is fitted again to each pair. Any other model has its held-out chance of one class, given either."""
    task = checked.task
    training = checked.training
    counts = training.rows.reduce(lambda frame: np.bincount(frame[Y].cast(int), minlength=len(task.classes)))
    largest = int(np.argmax(counts))
    source = restated(checked.estimator, training) if isinstance(checked.estimator, GLM) else _held_out(checked)
    for place in np.flatnonzero(counts).tolist():
        if place == largest:
            continue
        own_task = replace(task, family=family_named("binomial"), classes=(task.classes[largest], task.classes[place]))
        of_pair = partial(_of_pair, largest, place)
        rows = replace(training.with_rows(training.rows.map(of_pair)), task=own_task, formula=checked.formula)
        if isinstance(source, OutOfFold):
            frame = source.outcomes.frame
            means = source.mean[frame[Y].is_in([float(largest), float(place)]).to_numpy()]
            with np.errstate(invalid="ignore"):
                mean = means[:, place] / (means[:, place] + means[:, largest])
            yield replace(checked, estimator=OutOfFold(Outcomes(own_task, of_pair(frame)), mean), training=rows)
        else:
            yield replace(checked, estimator=source.refit(rows), training=rows)


def _of_pair(first: int, second: int, frame: pl.DataFrame) -> pl.DataFrame:
    y = pl.col(Y)
    return frame.filter((y == first) | (y == second)).with_columns((y == second).cast(pl.Float64))


def _held_out(checked: CheckedModel) -> OutOfFold:
    if isinstance(checked.estimator, OutOfFold):
        return checked.estimator
    sample = checked.sampled
    fits = FoldFits.of(checked.estimator, sample, sample.folds(FOLDS, checked.seed))
    return OutOfFold(Outcomes(checked.task, sample.frame()), fits.mean(sample.frame()))
