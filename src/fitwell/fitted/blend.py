"""A weighted mean of predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.families import Family
from fitwell.design.graph import Graph
from fitwell.design.nodes import Node, reading_once
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.predictor import Predictor, StoredPredictor


@dataclass(frozen=True, eq=False)
class Blended(Predictor):
    """η = Σ weight × a member's η, with positive weights that add up to 1.

    On the scale of the link the offset passes through untouched, so the mean stays proportional to the exposure.
    """

    members: tuple[StoredPredictor, ...]
    weights: tuple[float, ...]
    kind: Literal["blend"] = "blend"

    def __post_init__(self) -> None:
        if len(self.members) != len(self.weights) or min(self.weights) <= 0 or not abs(sum(self.weights) - 1) < 1e-9:
            raise ValueError("a blend needs a positive weight for each member, and they must add up to 1")

    @property
    def children(self) -> tuple[Predictor, ...]:
        return self.members

    @property
    def expressions(self) -> list[Node]:
        return [node for member in self.members for node in member.expressions]

    @property
    def extrapolated(self) -> list[Node]:
        return [node for member in self.members for node in member.extrapolated]

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(name for member in self.members for name in member.columns))

    @property
    def parameters(self) -> int:
        return sum(member.parameters for member in self.members)

    @property
    def cost(self) -> float:
        return sum(member.cost for member in self.members)

    def eta(self, frame: pl.DataFrame) -> Floats:
        with reading_once(frame):
            return np.asarray(sum(w * member.eta(frame) for member, w in zip(self.members, self.weights, strict=True)))

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        base = np.zeros(())
        parts: dict[str, Floats] = {}
        columns: dict[str, list[str]] = {}
        for member, weight in zip(self.members, self.weights, strict=True):
            own = member.contributions(frame)
            base = base + weight * own.base
            columns |= own.columns
            for label, part in own.parts.items():
                parts[label] = parts.get(label, 0) + weight * part
        return Contributions(base, parts, columns)

    def shifted(self, shift: Floats, stretch: float, family: Family) -> "Blended":
        return replace(self, members=tuple(member.shifted(shift, stretch, family) for member in self.members))

    def lower(self, graph: Graph) -> list[Node]:
        etas = [member.lower(graph) for member in self.members]
        return [graph.sum(parts, self.weights) for parts in zip(*etas, strict=True)]


def blend_of(predictors: Sequence[Predictor], weights: Sequence[float] | Floats) -> Predictor:
    """The predictors that have weight, as one. A blend among them is opened up, and a lone predictor stays as it is."""
    pairs: list[tuple[Predictor, float]] = []
    for predictor, weight in zip(predictors, map(float, weights), strict=True):
        if weight > 0:
            inner = predictor if isinstance(predictor, Blended) else Blended((predictor,), (1.0,))
            pairs += zip(inner.members, (weight * share for share in inner.weights), strict=True)
    members, shares = zip(*pairs, strict=True)
    return members[0] if len(members) == 1 else Blended(members, tuple(share / sum(shares) for share in shares))
