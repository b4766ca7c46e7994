"""Predictions of rows that they were not learned from, whichever rows a user gives."""

from dataclasses import replace

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, warn
from fitwell.core.words import counted
from fitwell.fitted.model import Model, unscored
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.training import Training
from fitwell.learn.validation import FoldFits, tested


def cross_validated(estimator: Estimator, training: Training, folds: int, seed: int) -> tuple[Outcomes, Floats]:
    """The rows that the folds test, and their out-of-fold means."""
    plan = training.folds(folds, seed)
    outcomes = tested(training, plan)
    mean = FoldFits.of(estimator, training, plan).mean(outcomes.frame)
    if (lost := unscored(mean)).any():
        warn(f"Left out {counted(int(lost.sum()), 'row')} that the other folds' model could not score.")
        return replace(outcomes, frame=outcomes.frame.filter(~lost)), mean[~lost]
    return outcomes, mean


def was_fitted_to(model: Model, outcomes: Outcomes) -> bool:
    """Whether enough of the rows trained the model to flatter it."""
    return model.sketch is not None and model.sketch.is_in(outcomes.frame, model.predictor.columns)


def refuse_training_rows(model: Model, outcomes: Outcomes, harm: str) -> None:
    if was_fitted_to(model, outcomes):
        raise FitwellError(
            f"The table holds rows that this model was fitted to, so {harm}. Give rows that it has not seen, or give "
            "the fitted estimator, which is cross-validated on them."
        )
