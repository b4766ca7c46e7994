"""The covariance matrix of a linear model's coefficients."""

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.fitted.linear import Linear


def covariance_table(linear: Linear, coefficients: pl.DataFrame) -> pl.DataFrame:
    """In the order of the table of `coefficients`. One that has no standard error there has no covariances."""
    root = linear.root
    if root is None:
        raise FitwellError("The coefficients have no valid covariance, as after shrinkage. Use fw.bootstrap.")
    names = coefficients["term"]
    if "class" in coefficients.columns:
        names = names + "|" + coefficients["class"]
        root = root[linear.design.layout.width :]
    elif linear.threshold_root is not None:
        root = np.vstack([root[1:], linear.threshold_root - root[0]])
    root = np.where(coefficients["std_error"].is_null().to_numpy()[:, None], np.nan, root)
    columns = ["(term)" if name == "term" else name for name in names]
    return pl.DataFrame(root @ root.T, columns, orient="row").fill_nan(None).insert_column(0, names)
