"""Whether some rows are so unusual in their predictors that they decide their own predictions."""

import numpy as np

from fitwell.assess.checks.checked_model import CheckedModel, Failed, Passed
from fitwell.assess.checks.remedies import leaving_out, named_rows

_HIGH = 0.5  # from here, a row's own target decides half of its prediction
_TIMES_THE_MEAN = 3  # the higher of the usual rules of thumb, 2 and 3 times the mean leverage


def limit(mean_leverage: float) -> float:
    return min(max(_HIGH, _TIMES_THE_MEAN * mean_leverage), 0.99)


def run(checked: CheckedModel) -> Passed | Failed:
    leverage = checked.influence["leverage"].to_numpy()
    places = np.argsort(-leverage, kind="stable")[: np.count_nonzero(leverage > limit(leverage.mean()))]
    evidence = {"rows": len(places), "largest": float(leverage.max()), "mean": float(leverage.mean())}
    figures = f"The largest leverage is {leverage.max():.2g}, and the mean is {leverage.mean():.2g}."
    if not len(places):
        return Passed(figures, evidence)
    return Failed(
        f"In {named_rows(checked, places)}, the predictors are so unusual that the row's own target makes more than "
        f"half of its prediction, so an error there would not show. {figures}",
        "Look for errors in those rows. Merge levels that have few rows, and clip or transform long tails.",
        evidence,
        (leaving_out(checked, places),),
        severity="info",
    )
