"""What is kept of the judging of a time to an event. It is apart, so that opening a study loads no kernel."""

from dataclasses import dataclass

from fitwell.core.metrics import Estimate, Skill


@dataclass(frozen=True)
class SurvivalScores:
    """Harrell's concordance; and Graf's Brier score at the horizon, with its skill against one Kaplan-Meier curve."""

    concordance: Estimate
    brier: Estimate
    brier_skill: Skill


@dataclass(frozen=True)
class RiskGroup:
    """The mean `predicted` survival of some rows, and their Kaplan-Meier estimate with its 95% bounds.

    The curves end where too few of the rows remain at risk.
    """

    rows: int
    predicted: tuple[float, ...]
    observed: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]


@dataclass(frozen=True)
class SurvivalFit:
    """The `scores` of some models. For one of them, `groups` by rising risk, with curves at `times`."""

    duration: str
    horizon: float
    scores: dict[str, SurvivalScores]
    times: tuple[float, ...]
    groups: tuple[RiskGroup, ...]
