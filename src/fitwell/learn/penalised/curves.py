"""What a fit says of its smooths: their degrees of freedom, tests, and values with bands."""

from math import floor, inf

import numpy as np
import polars as pl
from scipy import sparse

from fitwell.core.arrays import Floats, Ints
from fitwell.design.penalised.smooths import Smooth, row_products
from fitwell.design.terms import Factor
from fitwell.fitted.coefficients import critical
from fitwell.fitted.hypotheses import Test
from fitwell.learn.penalised.fitting import Fitted

_ROUNDED_DOWN = 0.05  # the fraction of a degree of freedom that does not add to the rank of a test, as Wood advises
_POINTS = {1: 200, 2: 50, 3: 15}  # along each variable of a smooth with so many, which draws as a smooth line or map


def smooth_table(fitted: Fitted, test_df: float) -> pl.DataFrame:
    rows = []
    for smooth in fitted.design.smooths:
        for label, span in smooth.copies.items():
            columns = fitted.design.in_every_predictor(fitted.design.spans[smooth][span])
            test = _test(fitted, columns, test_df)
            edf = float(fitted.posterior.freedom[columns].sum())
            rows.append((label, edf, len(columns), test.statistic, test.df, test.p_value))
    schema = {"term": str, "edf": float, "max_df": int, "statistic": float, "df": int, "p_value": float}
    return pl.DataFrame(rows, schema, orient="row").fill_nan(None)


def _test(fitted: Fitted, columns: Ints, test_df: float) -> Test:
    """Wood's (2013) test that a smooth is 0: a Wald test of its values in the rows, on their leading components.

    Their number is tr(2F - F²), rounded, where F = H⁻¹X'WX. That allows for the bias of smoothing.
    """
    posterior = fitted.posterior
    square = np.ix_(columns, columns)
    inverse = posterior.factors.dense_inverse[square]
    strengths = posterior.pull(np.ones(len(posterior.beta)))[columns]
    shrinkage = inverse * strengths
    freedom = posterior.quadratic.kept[columns].sum() - float((shrinkage * shrinkage.T).sum())
    rank = int(np.clip(floor(freedom - _ROUNDED_DOWN) + 1, 1, len(columns)))
    values, vectors = np.linalg.eigh(posterior.quadratic.gram.dense[square])
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    variances, components = np.linalg.eigh(root @ inverse @ root.T * fitted.dispersion)
    scores = (root @ fitted.fit.beta[columns]) @ components[:, -rank:]
    with np.errstate(all="ignore"):
        return Test.of(float(np.sum(scores**2 / variances[-rank:])), rank, test_df)


def curve_table(
    fitted: Fitted, smooth: Smooth, classes: tuple[str, ...], level: float, df: float = inf
) -> pl.DataFrame:
    """A smooth on a grid over its knots, on the scale of the link.

    The band includes the error of the overall level, without which it would pinch where a nearly straight curve
    crosses 0 (Marra and Wood, 2012).
    """
    axes = [np.linspace(one.knots[0], one.knots[-1], _POINTS[len(smooth.splines)]) for one in smooth.splines]
    if isinstance(smooth.by, Factor):
        axes.append(np.arange(len(smooth.by.levels), dtype=float))
    grid = [values.ravel() for values in np.meshgrid(*axes, indexing="ij")]
    labels = [pl.Series(name, values) for name, values in zip(smooth.names, grid, strict=False)]
    bases = [spline.basis(values) for spline, values in zip(smooth.splines, grid, strict=False)]
    if isinstance(smooth.by, Factor):
        labels.append(pl.Series(smooth.by.label, smooth.by.levels).gather(grid[-1].astype(int)))
        bases.append(np.eye(len(smooth.by.levels))[grid[-1].astype(int)])
    products = sparse.csr_array(row_products(bases))
    span = fitted.design.stored.groups[smooth.label]
    is_centred = smooth.scale is None and fitted.design.plain.intercept
    level_variance = fitted.dispersion / fitted.posterior.quadratic.gram.dense[0, 0] if is_centred else 0.0

    def one_class(place: int) -> pl.DataFrame:
        start = place * fitted.design.stored.layout.width
        rows = products @ fitted.to_stored[start + span.start : start + span.stop]
        error = np.sqrt(fitted.errors(rows) ** 2 + level_variance)
        return pl.DataFrame(labels).hstack(estimates(rows @ fitted.fit.beta, error, level, df))

    if fitted.design.predictors == 1:
        return one_class(0)
    tables = (one_class(place).insert_column(0, pl.lit(name).alias("class")) for place, name in enumerate(classes))
    return pl.concat(list(tables)[1:])


def estimates(value: Floats, error: Floats, level: float, df: float = inf) -> pl.DataFrame:
    margin = critical(level, df) * error
    return pl.DataFrame(
        {"estimate": value, "std_error": error, "conf_low": value - margin, "conf_high": value + margin}
    )
