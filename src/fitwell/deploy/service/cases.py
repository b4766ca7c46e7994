"""One case, as the page explains it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.words import figure
from fitwell.deploy.scoring import scored
from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.refusal import Refusal
from fitwell.fitted.model import Model
from fitwell.fitted.steps import RatingStep, base_case, cell_text, steps_of
from fitwell.table.source import OFFSET

MAX_EXPOSURE_RATIO = 2  # to the greatest in training; a longer term may pass, but not months or days typed for years


@dataclass(frozen=True)
class Case:
    """`result` is as from POST /predict. On the scale of the link, `base`, the `steps` and `offset` add up to it.

    `average` has the training rows' mean prediction for one unit of exposure, and `notes` what was unusual, by field.
    """

    result: dict[str, Any]
    base: tuple[float, ...]
    base_case: dict[str, str]
    steps: list[RatingStep]
    offset: float | None
    average: tuple[float, ...]
    notes: dict[str, str]


def case_of(scorer: ServedModel, body: bytes) -> Case:
    """From the rating tables if they give the prediction, and otherwise from the model's contributions."""
    model = scorer.model
    query = scorer.read(body)
    if query.is_batch:
        raise Refusal(422, "A case is one object. Send an array of rows to /predict.")
    frame, written = scorer.conformed([query])
    rating = model.rating
    with np.errstate(all="ignore"):
        if rating and np.allclose(rating.eta(frame), model.predictor.eta(frame)):
            base = rating.base
            lines = base_case(rating)
            steps = steps_of(rating, frame)
        else:
            base, steps = _contributions(model, frame)
            lines = {}
    predicted = model.profile.predicted if model.profile and model.smearing is None else ()
    average = tuple(one.mean for one in predicted)
    result = scored(model, frame, written).row(0, named=True)
    return Case(result, base, lines, steps, frame[OFFSET][0], average, _notes(model, frame, written))


def _contributions(model: Model, frame: pl.DataFrame) -> tuple[tuple[float, ...], list[RatingStep]]:
    taken_apart = model.predictor.contributions(frame)
    steps = []
    for label, part in taken_apart.parts.items():
        values = ", ".join(cell_text(frame[name]) for name in taken_apart.columns[label])
        steps.append(RatingStep((label,), values, "", tuple(np.ravel(part).tolist())))
    return tuple(np.ravel(taken_apart.base).tolist()), steps


def _notes(model: Model, frame: pl.DataFrame, written: Mapping[str, pl.Series]) -> dict[str, str]:
    flags = model.flagger.marks(frame, written)
    notes = {flag.column: f"This {flag.fault.rstrip(',')}. It was scored {flag.rule}." for flag in flags}
    exposure = model.task.exposure
    most = model.profile.max_exposure if model.profile else None
    if exposure and most and frame[exposure][0] > MAX_EXPOSURE_RATIO * most:
        notes[exposure] = f"Is this in the right unit? Training saw at most {figure(most)}."
    return notes
