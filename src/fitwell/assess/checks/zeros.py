"""Whether counts are 0 more often than the model expects."""

import numpy as np
from scipy.special import ndtr

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.checks.remedies import negative_binomial
from fitwell.learn.penalised.gam import GAM

_MATTERS = 0.05  # the excess that matters, by judgement: a share of the expected zeros or, if fewer, of the other rows
_MIN_SHARE = 0.005  # and of all rows, so that a few stray zeros raise no alarm
_MAX_FREEDOM = 0.05  # a GAM's degrees of freedom for each row, past which right models fail in simulations


def run(checked: CheckedModel) -> Passed | Failed:
    if not checked.family.support.is_count or checked.family.estimates_dispersion:
        raise NotApplicable("It is for the poisson and negative binomial families.")
    rows = checked.residuals
    if not rows.distribution.can_give(rows.y):
        raise NotApplicable("The counts are not whole numbers.")
    if isinstance(checked.estimator, GAM) and checked.estimator.fit_.rank > _MAX_FREEDOM * checked.training.count:
        raise NotApplicable("The levels have so few rows each that their shrunken means understate the zeros.")
    chance = np.exp(rows.distribution.log_density(np.zeros(len(rows))))
    observed = int((rows.y == 0).sum())
    expected = float(chance.sum())
    excess = observed - expected
    p = float(ndtr(-(excess - 0.5) / np.sqrt(chance @ (1 - chance) + 1)))
    evidence = {"observed": observed, "expected": expected, "p_value": p}
    message = f"`{checked.task.target}` is 0 in {observed:,} rows, where the model expects {expected:,.0f}"
    if p >= ALPHA or excess < max(_MATTERS * min(expected, len(rows) - expected), _MIN_SHARE * len(rows)):
        return Passed(f"{message}.", evidence)
    return Failed(
        f"{message} ({p_text(p)}). Some rows may be unable to have a count, or rows may differ in ways that the model "
        "does not see.",
        "Use the negative binomial family. If the excess stays, give the zeros a model of their own, with fw.Hurdle "
        "or fw.ZeroInflated.",
        evidence,
        tuple(negative_binomial(checked)),
    )
