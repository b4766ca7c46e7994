"""Each row's prediction, taken apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.explain.probing import reference_sample
from fitwell.assess.inputs import Fitted, conformed
from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import warn
from fitwell.core.task import Task
from fitwell.core.words import counted
from fitwell.fitted.model import Model, unscored
from fitwell.fitted.model_of import model_of
from fitwell.table.source import OFFSET

_REFERENCE_ROWS = 5000  # their mean of a contribution has an error of 1.4% of its standard deviation


@dataclass(frozen=True, eq=False, repr=False)
class Breakdown(Result):
    """g(`mean`) = `base` + the `parts` + `offset`, where g is the link and the offset holds the log of the exposure.

    For more than two classes, the base, the parts and the mean have a last axis for the class. Ordered classes
    share the base and the parts, which add up to the log of the odds of a class above the lowest.
    """

    task: Task
    base: Floats
    parts: dict[str, Floats]
    offset: Floats
    mean: Floats

    def table(self) -> pl.DataFrame:
        """A row for each row, or for each row and class. Names in brackets are not the model's terms."""
        is_ordered = self.task.family.is_ordered
        shape = self.offset.shape if is_ordered else self.mean.shape
        columns = dict[str, Any]()
        if self.task.linear_predictors > 1:
            columns = {"(row)": np.repeat(np.arange(shape[0]), shape[1]), "(class)": self.task.classes * shape[0]}
        parts = {"(base)": self.base} | self.parts
        parts |= {"(offset)": self.offset} if self.task.offset or self.task.exposure else {}
        if is_ordered:
            parts |= {f"(probability_{name})": mean for name, mean in zip(self.task.classes, self.mean.T, strict=True)}
        else:
            parts |= {"(prediction)": self.mean}
        columns |= {name: np.broadcast_to(part, shape).ravel() for name, part in parts.items()}
        return pl.DataFrame(columns, nan_to_null=True)

    def _view(self) -> View:
        return [self.table()]


def breakdown_of(model: Model, frame: pl.DataFrame, reference: pl.DataFrame | None = None) -> Breakdown:
    """With `reference` rows, each part is measured from its mean over them, and the base is their mean η."""
    own = model.predictor.contributions(frame)
    base = own.base
    parts = own.parts
    if reference is not None:
        sample, volume = reference_sample(model, reference, _REFERENCE_ROWS, 0)
        usual = model.predictor.contributions(sample).parts
        centres = {label: np.average(part, axis=0, weights=volume) for label, part in usual.items()}
        base = base + sum(centres.values())
        parts = {label: part - centres[label] for label, part in parts.items()}
    return Breakdown(model.task, np.asarray(base), parts, frame[OFFSET].to_numpy(), model.mean(frame))


def contributions(model: Fitted, data: Any, *, against: Any = None) -> Breakdown:
    """Parts that add up to each row's prediction on the scale of the link: by term, or for trees by column.

    A tree credits each split's column with the change that it brings along the row's path. These are no Shapley values.

    Parameters
    ----------
    model
        A fitted estimator, a frozen model or its file, or a study or its folder.
    data
        The rows to explain. They need no target.
    against
        A table, whose average row the parts then start from. Without one, a linear model's start from 0 and the
        reference levels.

    Returns
    -------
    Breakdown
        With the `base` and the `parts`, and both in `table()`.

    Examples
    --------
    >>> fw.contributions(model, held_out.head(3), against=policies).table()
    """
    frozen = model_of(model)
    result = breakdown_of(frozen, conformed(frozen, data), None if against is None else conformed(frozen, against))
    if lost := int(unscored(result.mean).sum()):
        warn(f"{counted(lost, 'row')} could not be scored: see the parts that are missing, and correct those values.")
    return result
