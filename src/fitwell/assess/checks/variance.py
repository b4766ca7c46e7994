"""Whether the residuals are as widely spread everywhere as the family says."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.checks.remedies import has_robust_errors, other_scales, other_skew, robust_errors
from fitwell.assess.diagnostics.patterns import Bins
from fitwell.assess.diagnostics.remedies import Remedy, Reweighting
from fitwell.core.arrays import Floats
from fitwell.core.words import listed
from fitwell.design.formula import quoted

_MATTERS = 1.5  # the ratio of the largest residual standard deviation to the smallest
_BANDS = 4  # quartiles, which leave each band enough rows for a variance
_MIN_ROWS = 10  # in a band; a rule of thumb, as the variance of fewer is too noisy to compare
_MIN_SHARE = 0.02  # of the rows in a band; a judgement, so that a small level raises no alarm alone
_MAX_TERMS = 5  # columns in the remedy's model of the variance; a judgement that keeps it simple


@dataclass(frozen=True)
class _Spread:
    column: str | None  # or else the predictions
    statistic: float
    p_value: float
    ratio: float


def run(checked: CheckedModel) -> Passed | Failed:
    """Koenker's form of the Breusch-Pagan test, on bands of the predictions and of each column in turn."""
    if checked.family.support.is_discrete or checked.family.support.is_proportion:
        raise NotApplicable(f"The {checked.family.name} family ties the variance to the mean.")
    rows = checked.sample
    task = checked.task
    squares = rows.normal**2
    names = dict.fromkeys([*checked.formula.columns, *filter(None, [task.weights, task.exposure])])
    tests = [_spread(None, Bins.of(rows.mean, _BANDS), squares)]
    tests += [_spread(name, Bins.of_column(rows.frame[name], _BANDS), squares) for name in names]
    if not (spreads := sorted(filter(None, tests), key=lambda one: -one.statistic)):
        raise NotApplicable(f"It needs two bands of at least {_MIN_ROWS} rows.")
    found = [one for one in spreads if one.p_value * len(spreads) < ALPHA and one.ratio >= _MATTERS]
    worst = (found or spreads)[0]
    p = min(worst.p_value * len(spreads), 1)
    evidence = {"ratio": worst.ratio, "p_value": p} | checked.classical("breusch_pagan")
    driver = "the predictions" if worst.column is None else f"`{worst.column}`"
    spread = f"The spread of the residuals varies {worst.ratio:.1f}-fold with {driver} ({p_text(p)})"
    if not found:
        return Passed(f"{spread}, and with nothing else more clearly.", evidence)
    columns = [one.column for one in found if one.column]
    robust = has_robust_errors(checked)
    others = [name for name in columns if name != worst.column]
    return Failed(
        f"{spread}{f', and also with {listed(others, 3)}' if others else ''}. So intervals for single rows are too "
        "wide in some places and too narrow in "
        f"others{'' if robust else ', and the usual standard errors may mislead'}.",
        "Weight the rows, or use a family whose variance fits. Robust errors mend the tests alone.",
        evidence,
        (*_weighting(checked, columns), *other_scales(checked), *robust_errors(checked), *other_skew(checked)),
        tuple(columns),
        "info" if robust else "warning",
    )


def _spread(column: str | None, bins: Bins, squares: Floats) -> _Spread | None:
    counts = bins.counts
    if (large := counts >= max(_MIN_ROWS, _MIN_SHARE * len(squares))).sum() < 2:
        return None
    counts = counts[large]
    means = bins.sums(squares)[large] / counts
    statistic = float(counts @ (means - np.average(means, weights=counts)) ** 2 / max(squares.var(), 1e-20))
    ratio = float(np.sqrt(means.max() / max(means.min(), 1e-6 * means.max(), 1e-300)))
    return _Spread(column, statistic, float(chdtrc(len(means) - 1, statistic)), ratio)


def _weighting(checked: CheckedModel, columns: list[str]) -> list[Remedy]:
    response = checked.formula.response
    columns = (columns or checked.formula.columns)[:_MAX_TERMS]
    if not checked.family.has_constant_variance or response is None or not response.is_column or not columns:
        return []

    def term(name: str) -> str:
        plain = checked.training.column_stats.is_text(name) or checked.sample.frame[name].n_unique() < 10
        return quoted(name) if plain else f"ns({quoted(name)}, df=2)"

    description = f"Use weighted least squares, with the variance fitted to {listed(columns)}"
    return [Reweighting(description, "likelihood", target=response.label, spread=" + ".join(map(term, columns)))]
