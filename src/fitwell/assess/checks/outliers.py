"""Whether some targets lie further from their predictions than the family allows in so many rows."""

import numpy as np
from scipy.special import ndtr, stdtr

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed
from fitwell.assess.checks.remedies import leaving_out, named_rows
from fitwell.core.words import figure

_MATTERS = 0.01  # of the deviance


def run(checked: CheckedModel) -> Passed | Failed:
    """Bonferroni's test, on studentized residuals for least squares and on quantile residuals otherwise."""
    rows = checked.residuals
    if checked.task.classes:
        raise NotApplicable("Neither value of a yes/no outcome is extreme.")
    if checked.is_glm and checked.family.is_least_squares:
        size = np.abs(checked.influence["studentized"].fill_null(0).to_numpy())
        tails = stdtr(checked.glm.fit_.df_residual - 1, -np.where(size > 3, size, 0))
    else:
        size = np.abs(rows.normal)
        tails = ndtr(-size)
    places = np.flatnonzero(2 * len(rows) * tails < ALPHA)
    places = places[np.argsort(-size[places], kind="stable")]
    deviances = rows.fitting_weight * checked.family.unit_deviance(rows.y, rows.mean)
    worst = int(size.argmax())
    share = float(deviances[places].sum() / deviances.sum())
    evidence = {"rows": len(places), "share": share, "largest": float(size[worst])}
    furthest = f"row {rows.row[worst]}, with {figure(rows.y[worst])} where {figure(rows.mean[worst])} is predicted"
    if share < _MATTERS:
        return Passed(f"No outlier weighs on the fit. The furthest is {furthest}.", evidence)
    return Failed(
        f"The target is further from its prediction than the {checked.family.name} family allows in "
        f"{named_rows(checked, places)}, with {share:.1%} of the deviance. The furthest is {furthest}.",
        "Look for errors in those rows. If they are right, keep them: the family's tails are too thin.",
        evidence,
        (leaving_out(checked, places),),
    )
