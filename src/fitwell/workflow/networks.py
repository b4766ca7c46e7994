"""The settings of a study's networks. One stops before it learns noise and the others go on, so they err apart."""

from dataclasses import dataclass, replace

import numpy as np

from fitwell.design.preparation import Preparation
from fitwell.learn.network.estimator import Network

MAX_STEPS = {"normal": 2000, "thorough": 4000}  # which take a second or two a fold
MAX_WIDE_STEPS = {"normal": 3000, "thorough": 5000}  # several seconds a fold, which only tables of 10,000 rows reach
FEW_FEATURES = 8  # with no more, none can stand in for one that drops out
MANY_FEATURES = 32  # from which dropout has its full rate
DROPOUT = 0.2  # that rate
DROPOUT_DECAY = 0.5  # added to the weight decay at that rate: many features need more of both


@dataclass(frozen=True)
class Networks:
    """For a study of so many `features`."""

    features: int
    effort: str
    seed: int
    preparation: Preparation

    @property
    def narrow(self) -> Network:
        """Stopped early, and the more regularised the more features there are."""
        share = float(np.interp(self.features, [FEW_FEATURES, MANY_FEATURES], [0, 1]))
        return Network(
            weight_decay=Network.weight_decay + share * DROPOUT_DECAY,
            dropout=share * DROPOUT,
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
            width=128,
            knots=25,
            roughness=1,
            learning_rate=0.016,
            weight_decay=0.1,
            epochs=60,
            max_steps=MAX_WIDE_STEPS[self.effort],
            early_stopping=False,
            bags=1,
            seed=self.seed,
            preparation=self.preparation,
        )

    @property
    def trials(self) -> list[Network]:
        """Settings between those two, and beyond the wide one."""
        settings = [
            replace(self.narrow, early_stopping=False, epochs=60, weight_decay=0.9),
            replace(self.wide, width=96, roughness=0.3, learning_rate=0.008, weight_decay=0.6),
            replace(self.wide, width=64, depth=4, weight_decay=0.03, epochs=150),
        ]
        return [replace(one, seed=self.seed + number) for number, one in enumerate(settings, 1)]
