"""An ordinal model as a multinomial one, so that the two can be blended."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families import Family, StoredFamily
from fitwell.design.graph import Graph
from fitwell.design.nodes import Node
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.model import Model
from fitwell.fitted.predictor import Predictor, StoredPredictor


@dataclass(frozen=True, eq=False)
class LogProbabilities(Predictor):
    """η has a column for each class: the log of the probability that `inner` gives it under `family`, plus `shift`."""

    inner: StoredPredictor
    family: StoredFamily
    shift: Floats
    kind: Literal["log_probabilities"] = "log_probabilities"

    @property
    def children(self) -> tuple[Predictor, ...]:
        return (self.inner,)

    @property
    def expressions(self) -> list[Node]:
        return self.inner.expressions

    @property
    def extrapolated(self) -> list[Node]:
        return self.inner.extrapolated

    @property
    def parameters(self) -> int:
        return self.inner.parameters

    @property
    def cost(self) -> float:
        return self.inner.cost

    @property
    def averages_means(self) -> bool:
        return True

    def eta(self, frame: pl.DataFrame) -> Floats:
        return self._logs(self.inner.eta(frame))

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        return self.inner.contributions(frame).through(self._logs, len(frame))

    def shifted(self, shift: Floats, stretch: float, family: Family) -> "LogProbabilities":
        return replace(self, shift=self.shift + shift)

    def lower(self, graph: Graph) -> list[Node]:
        etas = [graph.call("finite", eta) for eta in self.inner.lower(graph)]
        means = self.family.mean_expressions(graph.call, etas)
        return [
            graph.sum([graph.call("log", mean)], constant=shift) for mean, shift in zip(means, self.shift, strict=True)
        ]

    def _logs(self, eta: Floats) -> Floats:
        return np.log(self.family.mean(np.where(np.isfinite(eta), eta, np.nan))) + self.shift


def unordered(model: Model) -> Model:
    """The same predictions under the family in which models are blended."""
    task = model.task
    if not task.family.is_ordered:
        return model
    predictor = LogProbabilities(model.predictor, task.family, np.zeros(task.outputs))
    return replace(model, task=task.unordered, predictor=predictor, rating=None)
