"""The parameters of a study's family. Deviances compare only at one value of those, so all models are scored at it."""

from dataclasses import replace

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, Option
from fitwell.design.preparation import Preparation
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.glm import GLM
from fitwell.learn.training import Training
from fitwell.table.source import OFFSET, WEIGHT, Y
from fitwell.workflow.options import Options

MAX_ROWS = 100_000  # which give a Tweedie power to about 0.01, even if only one in thirty is above 0
MIN_AMOUNTS = 30  # above 0; with fewer, the power's error is a good part of its range
MIN_POWER = 1.05  # nearer to either end, the likelihood is driven by how the amounts were rounded
MAX_POWER = 1.95  # as far from 2 as the least is from 1


def with_parameters(training: Training, options: Options) -> tuple[Training, list[Finding]]:
    """Those of a GLM of every column: θ, a Tweedie power that was not given, or the thresholds of ordered classes.

    Every model fits its own thresholds. These are where a revision's fits start.
    """
    family = training.task.family
    if family.estimates_parameter or family.is_ordered:
        return replace(training, task=GLM(ridge=1, preparation=Preparation()).refit(training).model.task), []
    if "power" not in family.parameters or options.power is not None:
        return training, []
    option = Option("power")
    power = _likeliest_power(training.sample(MAX_ROWS, options.seed))
    message = f"The Tweedie power cannot be estimated from these rows, so it is {family.parameters['power']:g}."
    if power is not None:
        training = replace(training, task=replace(training.task, family=family.with_power(power)))
        message = f"The Tweedie power was estimated as {power:g}. Every model is fitted and scored with it."
    remedy = f"To fix it, as for comparing the losses of several runs, give {option}."
    evidence = training.task.family.parameters
    return training, [Finding("power-estimated", "info", message, remedy, (training.task.target,), evidence, (option,))]


def _likeliest_power(training: Training) -> float | None:
    """Of rates weighted by their exposure, as a study models them."""
    task = training.task

    def as_rates(frame: pl.DataFrame) -> pl.DataFrame:
        rows = Outcomes(task, frame)
        columns = {Y: rows.y / rows.exposure, WEIGHT: rows.volume, OFFSET: rows.offset - np.log(rows.exposure)}
        return frame.with_columns(pl.DataFrame(columns))

    if training.rows.reduce(lambda frame: np.count_nonzero(frame[Y].to_numpy())) < MIN_AMOUNTS:
        return None
    rates = replace(training.with_rows(training.rows.map(as_rates)), task=replace(task, exposure=None))
    try:
        glm = GLM(ridge=1, power="estimate", preparation=Preparation()).refit(rates)
    except FitwellError:
        return None
    return round(float(np.clip(glm.model.task.family.parameters["power"], MIN_POWER, MAX_POWER)), 2)
