"""A weighted mean of predictors."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.design.nodes import BY_KIND
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.linear import Linear
from fitwell.fitted.trees import Trees

Member = Annotated[Linear | Trees, BY_KIND]


@dataclass(frozen=True, eq=False)
class Blend:
    """η = Σ weight × a member's η, with positive weights that add up to 1.

    On the scale of the link the offset passes through untouched, so the mean stays proportional to the exposure.
    """

    members: tuple[Member, ...]
    weights: tuple[float, ...]
    kind: Literal["blend"] = "blend"

    def __post_init__(self) -> None:
        if len(self.members) != len(self.weights) or min(self.weights) <= 0 or not abs(sum(self.weights) - 1) < 1e-9:
            raise ValueError("a blend needs a positive weight for each member, and they must add up to 1")

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for member in self.members for name in member.columns))

    @property
    def parameters(self) -> int:
        return sum(member.parameters for member in self.members)

    def eta(self, frame: pl.DataFrame) -> Floats:
        return np.asarray(sum(w * member.eta(frame) for member, w in zip(self.members, self.weights, strict=True)))

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        base, parts = np.zeros(()), dict[str, Floats]()
        for member, weight in zip(self.members, self.weights, strict=True):
            own = member.contributions(frame)
            base = base + weight * own.base
            for label, part in own.parts.items():
                parts[label] = parts.get(label, 0) + weight * part
        return Contributions(base, parts)
