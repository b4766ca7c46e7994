"""The test rows' predictions, which are made with the models and scored only when the user asks."""

from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.design.formula import Formula
from fitwell.design.terms import Design
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model, has_outcome, with_offsets
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.likelihood import solve_design
from fitwell.learn.training import Training
from fitwell.table.source import KEY, OFFSET, WEIGHT, Rows, Y
from fitwell.table.values import numbers
from fitwell.workflow.claims.scores import COUNT
from fitwell.workflow.scores import EXPOSURE, scored_task


def sealed_predictions(test: Rows, models: dict[str, Model]) -> Rows:
    """What a look needs, without any predictor's value. Rows that a fit would have left out or refused are dropped."""
    task = models["baseline"].task
    names = {name for model in models.values() for name in model.locate(test.first().columns, outcomes=True)}

    def predict(block: pl.DataFrame) -> pl.DataFrame:
        frame = models["baseline"].conform(block, {name: name for name in names}, outcomes=True).hstack([block[KEY]])
        frame = frame.filter(has_outcome(frame) & task.family.accepts(numbers(frame[Y])))
        means = {name: model.mean(with_offsets(model.task, frame)) for name, model in models.items()}
        if task.claims:
            means[COUNT] = numbers(frame[task.claims.count])
        scored = np.asarray(~np.isnan(np.column_stack(list(means.values()))).any(axis=1))
        kept = [frame[[Y, WEIGHT, OFFSET, KEY]], pl.DataFrame({EXPOSURE: Outcomes(task, frame).exposure} | means)]
        return kept[0].hstack(kept[1]).filter(scored)

    predictions = test.map(predict)
    return _with_own_average(predictions.cache(), models["baseline"]) if task.time else predictions


def _with_own_average(predictions: Rows, baseline: Model) -> Rows:
    """As in the folds, the baseline of a later period is that period's own average."""
    if not predictions.length:
        return predictions
    task = scored_task(baseline.task)
    rows = Training(task, Formula(None, ()), baseline.inputs, baseline.response, predictions).for_fitting()
    own = replace(baseline, predictor=Linear(Design(), solve_design(rows, Design()).coefficients))
    return predictions.map(lambda frame: frame.with_columns(baseline=pl.Series(own.mean(frame))))
