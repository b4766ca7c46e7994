"""One row, rated by hand from the tables."""

import numpy as np
import polars as pl

from fitwell.core.words import figure
from fitwell.fitted.rating import Rating
from fitwell.fitted.steps import steps_of
from fitwell.report.labels import label
from fitwell.report.page import Table

_MAX_OPEN = 14  # steps, past which the example is folded away


def worked_example(rating: Rating, row: pl.DataFrame) -> Table:
    """With more than two classes, it works out the score of the likeliest or, if they are ordered, the first odds."""
    task = rating.task
    eta = np.reshape(rating.eta(row), -1)
    outcome = int(eta.argmax())
    found = steps_of(rating, row, outcome)
    effects = np.array([rating.base[outcome], *(step.effects[outcome] for step in found)])
    shown = rating.tables[0].shown
    steps = {
        "table": ["base value", *(" × ".join(map(label, step.variables)) for step in found)],
        "the row has": [None, *(step.values for step in found)],
        "line": [None, *(step.line for step in found)],
        rating.tables[0].measure: shown(effects),
        "so far": shown(effects.cumsum()),
    }
    means = task.family.mean(eta).ravel()
    mean = figure(float(means[outcome]), 4)
    result = f"the prediction is {mean}" + (f" for one unit of `{task.exposure}`" if task.exposure else "")
    if task.survival:
        result = f"the hazard is {mean}, so the chance {task.survival.by_horizon} is {-np.expm1(-means[0]):.1%}"
    elif task.family.is_ordered:
        odds = figure(float(np.exp(eta[0])), 4)
        result = f"the odds of a class above `{task.classes[0]}` are {odds}, so that class has a chance of {mean}"
    elif task.classes:
        result = f"the chance of `{task.classes[outcome if len(eta) > 1 else -1]}` is {mean}"
    caption = f"A worked example, for a made-up row of usual values: {result}."
    if len(found) > _MAX_OPEN:
        return Table(pl.DataFrame(steps), fold=caption.replace("`", ""), whole=True)
    return Table(pl.DataFrame(steps), caption=caption)
