"""What is done about missing values and thin levels, so that a model can score every row."""

from dataclasses import dataclass
from typing import Literal

from fitwell.core.errors import require_choice

OTHER, MISSING = "(other)", "(missing)"


@dataclass(frozen=True)
class Preparation:
    """Rules whose values are learned from the training rows of each fit.

    A missing number becomes the median or the mean (`impute`), and a linear model gains an indicator for it; with
    "none" it stays missing, for trees. Levels with fewer than `thin` rows, or past the `most_levels` largest, are
    pooled as "(other)". Missing text is a level like any other. A level that was never seen is scored as "(other)"
    or, where too few rows were pooled to estimate that, as the largest level, which is also the reference.
    """

    impute: Literal["median", "mean", "none"] = "median"
    thin: int = 10
    most_levels: int = 100

    def __post_init__(self) -> None:
        require_choice("way to impute", self.impute, ("median", "mean", "none"))
