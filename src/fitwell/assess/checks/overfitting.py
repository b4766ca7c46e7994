"""Whether the predictions differ more than the outcomes of new rows bear out."""

import numpy as np
from scipy.special import ndtr

from fitwell.assess.checks.checked_model import (
    ALPHA,
    CheckedModel,
    Failed,
    NotApplicable,
    Passed,
    p_text,
    predictor,
    regressed,
)
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.assess.diagnostics.residuals import QuantileResiduals
from fitwell.core.arrays import Floats

_MIN_SLOPE = 0.85  # of calibration; a judgement of when predictions are spread too widely to ignore


def run(checked: CheckedModel) -> Passed | Failed:
    """The calibration slope: the coefficient of the held-out linear predictor in a GLM of the target, ideally 1."""
    if not checked.formula.terms:
        raise NotApplicable("The model has no terms.")
    rows, eta = _held_out(checked)
    slopes, errors = regressed(rows, eta)
    if not np.isfinite(errors[0]):
        raise NotApplicable("The model predicts the same for every row.")
    # Leaving a row out moves its prediction away from it, so with no signal the slope falls below 0 by itself.
    slope = max(float(slopes[0]), 0.0)
    p = float(ndtr((slope - 1) / errors[0]))
    evidence = {"slope": slope, "std_error": float(errors[0]), "p_value": p}
    figures = f"a calibration slope of {slope:.2f}, standard error {errors[0]:.2f}"
    if p >= ALPHA or slope > _MIN_SLOPE:
        return Passed(f"Held-out rows show no clear overfitting ({figures}).", evidence)
    return Failed(
        f"The model has learned noise: rows that it did not see bear out {f'{slope:.0%}' if slope > 0 else 'none'} of "
        f"the differences that it predicts ({figures}, {p_text(p)}).",
        "Use fewer terms or more rows, or shrink the model, as fw.ElasticNet and fw.tune do.",
        evidence,
        (_shrinking(checked, rows, eta, slope),) if checked.is_glm else (),
    )


def _held_out(checked: CheckedModel) -> tuple[QuantileResiduals, Floats]:
    """A GLM's prediction without a row is one Newton step away: η - h / (1 - h) × the working residual.

    That leaves out a row and not its group, so groups need folds, as other models do.
    """
    rows = checked.residuals
    family = checked.family
    if not checked.is_glm or checked.task.group:
        return checked.held_out, predictor(checked.held_out)
    leverage = checked.influence["leverage"].to_numpy() * len(rows) / rows.total
    rows = rows.take(np.flatnonzero(leverage < 0.99))
    leverage = leverage[leverage < 0.99]
    slope = family.slope(family.eta(rows.mean))
    working = np.divide(rows.y - rows.mean, slope, out=np.zeros(len(rows)), where=slope != 0)
    return rows, predictor(rows) - leverage / (1 - leverage) * working


def _shrinking(checked: CheckedModel, rows: QuantileResiduals, eta: Floats, slope: float) -> Remedy:
    """The prior under which the terms' effects add up to the variance that held-out rows bear out."""
    layout = checked.glm.linear.design.layout
    family = checked.family
    ridge = (len(layout.numbers) + len(layout.codes)) / (max(slope, 0.05) * eta.var())
    if family.link_function.has_units:  # there, a ridge counts in rows
        ridge /= np.mean(family.slope(family.eta(rows.mean)) ** 2 / rows.variance)
    ridge = max(float(f"{ridge:.2g}"), 2 * checked.glm.ridge)
    return Remedy(
        f"Shrink the effects with a ridge of {ridge:g}",
        "loss",
        {"ridge": ridge, "firth": False, "cov": None, "cluster": None, "lags": None},
    )
