"""Classes in no order, of which there may be more than two."""

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.families.binomial import Binomial
from fitwell.core.families.distribution import Distribution, Tails
from fitwell.core.families.family import Family
from fitwell.core.families.support import SHARES_OF_TRIALS


class CategoricalDistribution(Distribution):
    """The index of a class. `mean` has each class's probability in a column."""

    def tails(self, y: Floats) -> Tails:
        gaps = np.arange(self.mean.shape[1]) - y[:, None]
        return Tails(*(np.sum(self.mean, axis=1, where=side) for side in (gaps < 0, gaps == 0, gaps > 0)))

    def quantile(self, p: float) -> Floats:
        return self._reached(p)

    def log_density(self, y: Floats) -> Floats:
        return np.log(self.tails(y).at)

    def sample(self, rng: np.random.Generator) -> Floats:
        return self.draw(rng)  # even a certain class is drawn, since its index is not its mean

    def draw(self, rng: np.random.Generator) -> Floats:
        return self._reached(rng.random((len(self.mean), 1)))

    def _reached(self, p: Floats | float) -> Floats:
        return np.asarray((p > np.cumsum(self.mean, axis=1)[:, :-1]).sum(axis=1), float)


class Classes(Family):
    """y is the index of a row's class, and μ has a column for each class."""

    support = SHARES_OF_TRIALS  # of each class's indicator
    estimates_dispersion = False
    has_classes = True
    takes_offset = False
    loss_name = "log loss"

    def variance(self, mu: Floats) -> Floats:
        return mu * (1 - mu)

    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> CategoricalDistribution:
        return CategoricalDistribution(mu, self.variance(mu), weight)

    def accepts(self, y: Floats) -> Mask:
        return y >= 0

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        return 2 * self.loss(y, mu)

    def loss(self, y: Floats, mu: Floats) -> Floats:
        return np.asarray(-np.log(mu[np.arange(len(y)), y.astype(int)]))

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        return np.zeros_like(y)

    def outputs(self, classes: int) -> int:
        return classes

    @property
    def marginal(self) -> Family:
        return Binomial(link="logit")


class Multinomial(Classes):
    """η has a column for each class too, and only its differences matter."""

    name = "multinomial"
    links = ("softmax",)
    targets = "classes"
    canonical_link = "softmax"

    def linear_predictors(self, classes: int) -> int:
        return classes

    def free_predictors(self, classes: int) -> int:
        return classes - 1
