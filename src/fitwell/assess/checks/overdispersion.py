"""Whether counts or proportions vary as much as their family says."""

import numpy as np
from scipy.special import ndtr

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.checks.remedies import has_robust_errors, negative_binomial, robust_errors
from fitwell.assess.diagnostics.remedies import Remedy

# Beyond these, standard errors are out by more than a tenth.
_MAX_RATIO = 1.25
_MIN_RATIO = 0.7  # a little more lenient, since errors that are too wide are on the safe side


def run(checked: CheckedModel) -> Passed | Failed:
    """Pearson's χ² over its degrees of freedom. Its error is the larger of the family's own and the observed one."""
    family = checked.family
    if family.estimates_dispersion:
        raise NotApplicable(f"The {family.name} family estimates its own dispersion.")
    rows = checked.residuals
    if family.has_classes and np.isin(rows.y, (0, 1)).all() and rows.precision.max() <= 1:
        raise NotApplicable("A yes/no outcome cannot vary more than its probability says.")
    squares = rows.pearson**2
    df = len(rows) * (checked.regression.fit_.df_residual / checked.training.count if checked.is_regression else 1)
    expected = np.median(2 + family.excess_kurtosis(rows.mean) / rows.precision)  # the variance of a squared residual
    ratio = float(squares.sum() / df)
    error = float(np.sqrt(max(squares.var() / max(ratio, 1) ** 2, expected, 0.1) / df))
    p = float(2 * ndtr(-abs(np.log(max(ratio, 1e-12))) / error))
    evidence = {"ratio": ratio, "p_value": p}
    source = "model" if rows.own else f"{family.name} family"
    message = f"The variance of `{checked.task.target}` is {ratio:.2f} times what the {source} allows"
    if p >= ALPHA or _MIN_RATIO < ratio < _MAX_RATIO:
        return Passed(f"{message}, a difference {'within chance' if p >= ALPHA else 'too small to matter'}.", evidence)
    robust = has_robust_errors(checked)
    remedies = negative_binomial(checked) if ratio > 1 else []
    if family.quasi_name and not robust:
        remedies.append(Remedy(f"Use the {family.quasi_name} family", "errors", {"family": family.quasi_name}))
    else:
        remedies += robust_errors(checked)
    return Failed(
        f"{message} ({p_text(p)}), so the family's own standard errors are about {ratio**-0.5:.2f} times what they "
        "should be.",
        "Look for missing terms. Then use a family with a free variance, or robust errors.",
        evidence,
        tuple(remedies),
        severity="info" if robust or ratio < 1 else "warning",
    )
