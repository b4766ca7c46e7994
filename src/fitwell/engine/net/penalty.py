"""The elastic net's penalty on standardised coefficients."""

from dataclasses import dataclass, replace

import numpy as np

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.engine.net import descent

_INFINITE_PENALTY = 1e150  # larger than any gradient, and its square is still finite


@dataclass(frozen=True)
class ElasticNetPenalty:
    """Σ l1 ‖b‖ over groups + Σ l2 b² / 2 over columns, subject to signs × b ≥ 0.

    Group g owns the columns from `starts[g]` to `starts[g + 1]`. In the lasso, every column is a group.
    """

    starts: Ints
    l1: Floats
    l2: Floats
    signs: Floats

    @classmethod
    def of(cls, starts: Ints, factors: Floats, signs: Floats) -> "ElasticNetPenalty":
        """Both parts at strength 1, from each column's factor. A group's norm counts √(its size) times."""
        return cls(starts, factors[starts[:-1]] * np.sqrt(np.diff(starts)), factors, signs)

    @property
    def parts(self) -> tuple[Ints, Floats, Floats, Floats]:
        """As the kernels take it."""
        return self.starts, self.l1, self.l2, self.signs

    @property
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    def at(self, strength: float, l1_ratio: float) -> "ElasticNetPenalty":
        return ElasticNetPenalty(
            self.starts, strength * l1_ratio * self.l1, strength * (1 - l1_ratio) * self.l2, self.signs
        )

    def fixing_at_zero(self, groups: Mask) -> "ElasticNetPenalty":
        """The same, with some groups held at 0."""
        return replace(self, l1=np.where(groups, _INFINITE_PENALTY, self.l1))

    def only(self, groups: Mask) -> tuple["ElasticNetPenalty", Ints]:
        """The penalty of some groups, and their columns."""
        columns = np.flatnonzero(np.repeat(groups, self.sizes))
        starts = np.r_[0, np.cumsum(self.sizes[groups])]
        return ElasticNetPenalty(starts, self.l1[groups], self.l2[columns], self.signs[columns]), columns

    def norms(self, b: Floats) -> Floats:
        return np.sqrt(np.add.reduceat(b * b, self.starts[:-1]))

    def value(self, b: Floats) -> float:
        return descent.penalty_value(b, self.starts, self.l1, self.l2)

    def violations(self, slope: Floats, b: Floats) -> Floats:
        return descent.violations(slope, b, *self.parts)

    def max_violation(self, slope: Floats, b: Floats) -> float:
        """The largest violation."""
        return descent.max_violation(slope, b, self.starts, self.l1, self.l2, self.signs)

    def entry(self, slope: Floats) -> float:
        """The least multiple of the l1 part that keeps every penalised group at 0."""
        norms = self.norms(np.where(slope * self.signs < 0, 0, slope))
        is_penalised = self.l1 > 0
        return float((norms[is_penalised] / self.l1[is_penalised]).max(initial=0))
