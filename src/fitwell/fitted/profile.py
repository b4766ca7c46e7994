"""What the training rows were like, without any of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from fitwell.core.arrays import Mask
from fitwell.design.nodes import Column
from fitwell.design.survey import Survey
from fitwell.table.values import coded, numbers


@dataclass(frozen=True)
class Seen:
    """The values that a column had: a range of numbers, or levels."""

    least: float = 0.0
    most: float = 0.0
    levels: tuple[str, ...] | None = None

    @classmethod
    def of(cls, survey: Survey, name: str) -> "Seen":
        if survey.is_text(name):
            return cls(levels=tuple(sorted(level for level in survey.levels(name) if level is not None)))
        moments = survey.moments(Column(name))
        return cls(moments.least, moments.most) if moments.count else cls()

    def flags(self, column: pl.Series) -> dict[str, Mask]:
        """The rows that are missing, and those with a value of a kind that training never saw."""
        if self.levels is None:
            x = numbers(column)
            return {"missing": np.isnan(x), "out of range": (x < self.least) | (x > self.most)}
        (labels, places), known = coded(column), set(self.levels)
        unseen = np.array([*(label not in known for label in labels), False])
        return {"missing": places == len(labels), "unseen level": unseen.take(places)}


@dataclass(frozen=True)
class Profile:
    columns: dict[str, Seen]

    @classmethod
    def of(cls, survey: Survey, names: list[str]) -> "Profile":
        return cls({name: Seen.of(survey, name) for name in names})
