"""Whether the estimates rest on a few rows."""

import numpy as np

from fitwell.assess.checks.checked_model import CheckedModel, Failed, Passed
from fitwell.assess.checks.remedies import leaving_out, named_rows
from fitwell.core.words import figure

_LARGE = 0.5  # a common rule of thumb for Cook's distance
_MAX_ERRORS = 2  # standard errors by which one row may move an estimate: about half a 95% interval


def limit(rank: float) -> float:
    """With k coefficients, a row of Cook's distance D moves some combination of them by √(kD) standard errors."""
    return min(_LARGE, _MAX_ERRORS**2 / rank)


def run(checked: CheckedModel) -> Passed | Failed:
    distance = checked.influence["cooks_distance"].fill_null(0).to_numpy()
    rank = checked.glm.fit_.rank
    places = np.argsort(-distance, kind="stable")[: np.count_nonzero(distance > limit(rank))]
    largest = float(distance.max())
    row = checked.residuals.row[distance.argmax()]
    evidence = {"rows": len(places), "largest": largest, "limit": limit(rank)}
    figures = (
        f"The largest Cook's distance is {figure(largest, 2)}, in row {row}, which moves the estimates by up to "
        f"{figure((rank * largest) ** 0.5, 2)} standard errors."
    )
    if not len(places):
        return Passed(figures, evidence)
    return Failed(
        f"The estimates rest heavily on {named_rows(checked, places)}. {figures}",
        "Look for errors in those rows. If they are right, report the estimates with and without them.",
        evidence,
        (leaving_out(checked, places),),
    )
