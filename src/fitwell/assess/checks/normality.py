"""Whether a continuous target has the shape that its family gives it."""

from scipy import stats

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.checks.remedies import other_scales, other_skew
from fitwell.learn.inference.residual_tests import jarque_bera, shapiro_wilk

# The skewness and excess kurtosis that matter.
_SKEWED = 0.5
_HEAVY = 1.0  # about that of Student's t on 10 degrees of freedom
_LIGHT = -0.8  # a uniform distribution has -1.2


def run(checked: CheckedModel) -> Passed | Failed:
    """The Jarque-Bera and Shapiro-Wilk tests, on quantile residuals, which for least squares are the usual ones."""
    rows = checked.sample
    family = checked.family.name
    if not (rows.distribution.is_continuous and rows.distribution.can_give(rows.y)):
        raise NotApplicable(f"The residuals of the {family} family need not be normal.")
    values = rows.normal
    if not values.std() > 1e-6:
        raise NotApplicable("The residuals are all alike.")
    skewness = float(stats.skew(values))
    kurtosis = float(stats.kurtosis(values))
    jarque = jarque_bera(values)
    shapiro = shapiro_wilk(values, checked.seed)
    # Jarque-Bera's χ² rejects too often in small samples, so it needs the smaller p-value.
    p = float(min(1, 2 * shapiro.p_value, 10 * jarque.p_value))
    evidence = {"skewness": skewness, "excess_kurtosis": kurtosis, "p_value": p}
    for name, test in (("jarque_bera", jarque), ("shapiro_wilk", shapiro)):
        evidence |= {name: test.statistic, f"{name}_p_value": test.p_value}
    shapes = {
        "skewed to the right": skewness >= _SKEWED,
        "skewed to the left": skewness <= -_SKEWED,
        "heavy in the tails": kurtosis >= _HEAVY,
        "flat or split in two": kurtosis <= _LIGHT,
    }
    figures = f"skewness {skewness:.2f}, excess kurtosis {kurtosis:.2f}, {p_text(p)}"
    if p >= ALPHA or not any(shapes.values()):
        return Passed(f"The {rows.kind}s are near enough to normal ({figures}).", evidence)
    return Failed(
        f"The {rows.kind}s are {' and '.join(shape for shape, holds in shapes.items() if holds)} ({figures}), so the "
        f"{family} family's intervals for single rows will be wrong. Estimates of the mean do not rest on that shape.",
        "Use a family or a transform that has the shape of the target, or fw.bootstrap for intervals.",
        evidence,
        (*other_scales(checked), *other_skew(checked)),
    )
