"""The fold models that a saved model keeps."""

from dataclasses import replace
from itertools import zip_longest

import numpy as np

from fitwell.fitted.model import Model


def stored_refits(model: Model) -> list[Model]:
    """The model as it was fitted without each fold in turn, if its profile has those."""
    if model.profile is None:
        return []
    task = model.task
    families = [task.family.with_thresholds(np.array(own)) for own in model.profile.refit_thresholds]
    pairs = zip_longest(model.profile.refits, families)
    return [replace(model, predictor=refit, task=replace(task, family=own or task.family)) for refit, own in pairs]
