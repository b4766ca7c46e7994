"""Whether residuals that are near each other in time, or in the table, are alike."""

import numpy as np
import polars as pl
from scipy.special import ndtr

from fitwell.assess.checks.checked_model import ALPHA, CheckedModel, Failed, NotApplicable, Passed, p_text
from fitwell.assess.checks.remedies import has_robust_errors
from fitwell.assess.diagnostics.patterns import autocorrelations
from fitwell.assess.diagnostics.remedies import Remedy
from fitwell.core.arrays import Floats
from fitwell.core.finding import Severity
from fitwell.core.words import counted
from fitwell.learn.penalised.gam import GAM
from fitwell.table.values import coded, numbers

_MATTERS = 0.1  # a judgement: at lag 1 it puts the standard error of a mean out by about a tenth
_SORTED = 0.9  # the share of the steps between neighbours that go one way


def run(checked: CheckedModel) -> Passed | Failed:
    """Tests each lag of the ACF. Half of the test's level goes to the first lag, which is Durbin and Watson's."""
    rows = checked.residuals
    task = checked.task
    if len(rows) < 0.75 * checked.training.count:
        raise NotApplicable("The residuals are those of a sample, in which few rows keep their neighbours.")
    if not task.time and _is_sorted(rows.y):
        raise NotApplicable(
            f"The rows are sorted by `{task.target}`, which makes neighbours alike whatever the model. If they are in "
            "order of time, name that column with `time`."
        )
    if (table := autocorrelations(rows).filter(pl.col("pairs") >= 8)).is_empty():
        raise NotApplicable("Too few rows follow another of their own group.")
    lags, pairs, correlations = (table[name].to_numpy() for name in ("lag", "pairs", "correlation"))
    p = np.minimum(4 * ndtr(-np.abs(correlations) * np.sqrt(pairs)) * np.where(lags == 1, 1, len(lags)), 1)
    found = (p < ALPHA) & (np.abs(correlations) >= _MATTERS)
    if isinstance(checked.estimator, GAM):  # a level or a curve that neighbours share makes their residuals differ
        found &= correlations > 0
    worst = int(np.argmax(np.abs(correlations) * found))
    lag = int(lags[worst])
    correlation = float(correlations[worst])
    evidence = {"lag": lag, "correlation": correlation, "p_value": float(p[worst])} | checked.classical("durbin_watson")
    order = (f"In order of `{task.time}`" if task.time else "In the table's order") + (
        f" within `{task.group}`" if task.group else ""
    )
    message = f"{order}, residuals {counted(lag, 'row')} apart have a correlation of {correlation:.2f}"
    if not found.any():
        return Passed(f"{message}, and no lag up to {lags[-1]} stands out.", evidence)
    message += f" ({p_text(p[worst])}). "
    key = None if task.time else next((name for name in checked.formula.columns if _runs(rows.frame[name])), None)
    if key and not task.group:
        message += (
            f"But the rows are sorted by `{key}`, so this may be a pattern that the model misses, and no dependence "
            "between rows."
        )
        advice = "Look at the other checks first. If the order is that of time, name its column with `time`."
    else:
        message += "So the rows are not independent, and the usual standard errors mislead."
        advice = "Add a trend, a season or lagged values, or use errors that allow for it."
        advice += "" if task.time else " If the table is sorted by something other than time, add that as a predictor."
    options = {"cov": "cluster" if task.group else "newey_west", "cluster": None, "lags": None}
    remedy = Remedy(
        f"Cluster the errors by `{task.group}`" if task.group else "Use Newey-West errors", "errors", options
    )
    allowed = has_robust_errors(checked) and not str(checked._covariance_options.cov).upper().startswith("HC")
    severity: Severity = "info" if allowed or (key and not task.group) else "warning"
    columns = tuple(filter(None, [task.time, task.group, key]))
    return Failed(message, advice, evidence, () if allowed else (remedy,), columns, severity)


def _is_sorted(values: Floats) -> bool:
    """Wholly, or within stretches of the table."""
    steps = np.diff(values)
    rises = int((steps > 0).sum())
    falls = int((steps < 0).sum())
    return max(rises, falls) >= _SORTED * (rises + falls) > 0


def _runs(column: pl.Series) -> bool:
    if column.dtype.is_numeric() or column.dtype.is_temporal() or column.dtype == pl.Boolean:
        return _is_sorted(numbers(column))
    places = coded(column)[1]
    return 0 < int(np.count_nonzero(np.diff(places))) < len(np.unique(places)) < len(places) / 2
