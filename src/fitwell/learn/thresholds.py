"""The thresholds of ordered classes, for a model that has found its η in some other way."""

from dataclasses import replace

import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.finding import Finding, Severity
from fitwell.engine.cumulative import CumulativeLogit, class_totals
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.training import Training

ORDER_IGNORED = "order-ignored"  # the finding's code

MAX_ROWS = 300_000  # a mean probability over so many is within about 0.1% of that over all


def order_ignored(estimator: str, model: Model) -> Finding:
    """It matters most where there are coefficients, which would be read as those of an ordinal model."""
    message = f"{estimator} fits no thresholds, so it took the multinomial family, which makes no use of the order."
    remedy = "For one effect on all the classes, use fw.GLM, fw.Readable or fw.Boosting."
    severity: Severity = "info" if model.predictor.linear is None else "warning"
    return Finding(ORDER_IGNORED, severity, message, remedy, (model.task.target,))


def with_thresholds(model: Model, training: Training) -> Model:
    """With those at which it predicts each class's actual share of the training rows."""

    def totals(frame: pl.DataFrame) -> Floats:
        rows = Outcomes(model.task, frame)
        return class_totals(rows.y, rows.weight, model.task.outputs)

    likelihood = CumulativeLogit.of(training.rows.reduce(totals), training.count)
    return with_shares(model, training.sample(MAX_ROWS).frame(), likelihood)


def with_shares(model: Model, frame: pl.DataFrame, likelihood: CumulativeLogit) -> Model:
    """With those at which its mean probabilities for these rows are the likelihood's shares."""
    task = model.task
    thresholds = likelihood.balancing_thresholds(model.predictor.eta(frame), Outcomes(task, frame).weight)
    family = task.family.with_thresholds(thresholds - thresholds[0])
    predictor = model.predictor.shifted(-thresholds[0], 1.0, family)
    return replace(model, task=replace(task, family=family), predictor=predictor)
