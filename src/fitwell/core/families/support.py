"""The values that a family's targets and means can take."""

from dataclasses import dataclass
from math import inf

from fitwell.core.arrays import Floats, Mask


@dataclass(frozen=True)
class Support:
    """Means lie strictly between `lower` and `upper`. Targets can lie on those bounds too, if it `is_closed`.

    A target that `is_discrete` is a whole number of events, over the units or the trials that its weight gives.
    """

    lower: float
    upper: float
    is_closed: bool = False
    is_discrete: bool = False

    def contains(self, y: Floats) -> Mask:
        if self.is_closed:
            return (y >= self.lower) & (y <= self.upper) & (y < inf)
        return self.surrounds(y)

    def surrounds(self, mu: Floats) -> Mask:
        return (mu > self.lower) & (mu < self.upper)

    @property
    def is_real(self) -> bool:
        """Whether any number will do."""
        return self.lower == -inf

    @property
    def is_proportion(self) -> bool:
        return self.upper == 1

    @property
    def is_count(self) -> bool:
        return self.is_discrete and self.upper == inf

    @property
    def is_amount(self) -> bool:
        """Whether it is a quantity such as money, which has no upper bound and is never negative."""
        return self.lower == 0 and self.upper == inf and not self.is_discrete

    @property
    def has_zeros(self) -> bool:
        """Whether a target can be 0, though a mean cannot."""
        return self.lower == 0 and self.is_closed


REAL = Support(-inf, inf)  # any number
POSITIVE = Support(0, inf)  # amounts that cannot be 0
NON_NEGATIVE = Support(0, inf, is_closed=True)  # amounts that can be 0
COUNTS = Support(0, inf, is_closed=True, is_discrete=True)  # 0, 1, 2 and so on
PROPORTIONS = Support(0, 1, is_closed=True)  # any share from 0 to 1
# Successes over trials, which for one trial is 0 or 1.
SHARES_OF_TRIALS = Support(0, 1, is_closed=True, is_discrete=True)
