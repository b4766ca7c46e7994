"""The settings of a study's networks. One stops before it learns noise and the others go on, so they err apart."""

from dataclasses import dataclass, replace
from math import log2

import numpy as np

from fitwell.design.preparation import Preparation
from fitwell.learn.network.estimator import Network
from fitwell.learn.training import Training

MAX_STEPS = {"normal": 2000, "thorough": 4000}  # which take a second or two a fold
MAX_WIDE_STEPS = {"normal": 5000, "thorough": 8000}  # some ten seconds a fold, which takes 30,000 rows to reach
FEW_FEATURES = 12  # with no more, none can stand in for one that drops out
MANY_FEATURES = 64  # from which networks are regularised in full


def feature_count(training: Training) -> float:
    """A factor counts as the number of flags that could tell its levels apart."""
    stats = training.column_stats
    sizes = (len(stats.levels(name)) if stats.is_text(name) else 2 for name in training.formula.columns)
    return sum(log2(max(size, 2)) for size in sizes)


@dataclass(frozen=True)
class Networks:
    """For a study of so many `features`. The more there are, the more the networks are regularised."""

    features: float
    effort: str
    seed: int
    preparation: Preparation

    @property
    def narrow(self) -> Network:
        """Stopped early."""
        return Network(
            weight_decay=self._between(0.3, 0.8),
            dropout=self._between(0, 0.2),
            epochs=150,
            max_steps=MAX_STEPS[self.effort],
            bags=1,
            seed=self.seed,
            preparation=self.preparation,
        )

    @property
    def wide(self) -> Network:
        """It nearly interpolates. Alone it overfits a noisy table, but in a blend it adds the finest detail."""
        return Network(
            width=8 * round(self._between(128, 80) / 8),
            knots=25,
            roughness=self._between(1, 0.3),
            learning_rate=self._between(0.016, 0.01),
            weight_decay=self._between(0.1, 0.6),
            dropout=self._between(0, 0.15),
            epochs=60,
            max_steps=MAX_WIDE_STEPS[self.effort],
            early_stopping=False,
            bags=1,
            seed=self.seed,
            preparation=self.preparation,
        )

    @property
    def trials(self) -> list[Network]:
        """The wide network as other tables would get it, and a deeper one that learns for longer."""
        settings = [
            replace(self, features=FEW_FEATURES + MANY_FEATURES - self.features).wide,
            replace(self.wide, width=64, depth=4, epochs=150),
        ]
        return [replace(one, seed=self.seed + number) for number, one in enumerate(settings, 1)]

    def _between(self, for_few: float, for_many: float) -> float:
        return float(np.interp(self.features, [FEW_FEATURES, MANY_FEATURES], [for_few, for_many]))
