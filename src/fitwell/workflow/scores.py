"""Scores of several models on the same rows."""

from fitwell.core.arrays import Floats
from fitwell.fitted.outcomes import Outcomes
from fitwell.workflow.record import Scores


def score_all(outcomes: Outcomes, means: dict[str, Floats]) -> dict[str, Scores]:
    """`means` has each model's predictions, those of "baseline" and "best" among them."""
    has_ratio = not outcomes.task.is_multiclass and outcomes.y.min() >= 0
    return {
        name: Scores(
            outcomes.loss(mean),
            outcomes.skill(mean, means["baseline"]),
            outcomes.gap(mean, means["best"]),
            outcomes.actual_to_expected(mean) if has_ratio else None,
        )
        for name, mean in means.items()
    }
