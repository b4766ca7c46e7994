"""Whether the mean is proportional to the exposure, as an offset takes it to be."""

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
from fitwell.assess.checks.remedies import extended
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.design.formula import quoted

_MATTERS = 0.1  # at half the exposure, a power of 0.9 gives a rate that is 7% higher


def run(checked: CheckedModel) -> Passed | Failed:
    """Fits the power k in mean ∝ exposure^k, beside the model's own linear predictor."""
    if (name := checked.task.exposure) is None:
        raise NotApplicable("The model has no exposure.")
    if name in checked.formula.columns:
        raise NotApplicable(f"`{name}` is a predictor too, so the model does not take it to be proportional.")
    rows = checked.residuals
    slopes, errors = regressed(rows, predictor(rows), np.log(rows.exposure))
    if not np.isfinite(errors[1]):
        raise NotApplicable(f"`{name}` does not vary apart from the predictions.")
    excess = float(slopes[1])
    error = float(errors[1])
    p = float(2 * ndtr(-abs(excess) / error))
    evidence = {"power": 1 + excess, "std_error": error, "p_value": p}
    growth = f"goes as `{name}` to the power {1 + excess:.2f} (standard error {error:.2f})"
    if p >= ALPHA or abs(excess) < _MATTERS:
        return Passed(f"The mean {growth}, where 1 is proportional.", evidence)
    formula = extended(checked, checked.formula, [f"log({quoted(name)})"])
    return Failed(
        f"`{checked.task.target}` is not proportional to its exposure. The mean {growth}, where the model takes 1 "
        f"({p_text(p)}). So a row with half the exposure of another has {2**-excess:.2f} times its rate.",
        f"Ask why some exposures are short. If the outcome can end them, `{name}` is not known in advance, and must "
        "not be a predictor for pricing. Otherwise add its logarithm as a term.",
        evidence,
        (Remedy(f"Estimate the power of `{name}`", "loss", {"formula": str(formula)}),),
        (name,),
    )
