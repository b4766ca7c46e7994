"""The distribution of a model's target, where the model knows more of it than its family does."""

from typing import Protocol

import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families.distribution import Distribution
from fitwell.fitted.model import Model
from fitwell.fitted.two_part import TwoPart


class OwnDistribution(Protocol):
    def distribution(self, frame: pl.DataFrame, mean: Floats, precision: Floats) -> Distribution:
        """Of the targets of conformed rows."""


def own_distribution(model: Model) -> OwnDistribution | None:
    """That of its two parts, or of the overdispersion that its study measured."""
    if isinstance(model.predictor, TwoPart):
        return model.predictor
    return model.profile.overdispersion if model.profile else None
