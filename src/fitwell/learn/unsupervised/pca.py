"""Principal components."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import TransformerMixin

from fitwell.core.arrays import Floats
from fitwell.core.errors import require_whole
from fitwell.core.finding import Finding
from fitwell.engine.geometry import principal_axes
from fitwell.fitted.summary import Summary, text_table
from fitwell.learn.unsupervised.numeric import Numeric


@dataclass(eq=False, repr=False)
class PCA(TransformerMixin, Numeric):  # type: ignore[misc]
    """Principal components: the uncorrelated combinations of the columns that have the most variance.

    With Z = UDVᵀ, the scores are ZV. Each component is signed so that its largest loading is positive. Incomplete rows
    are left out with a warning, and keep their place in the results.

    Parameters
    ----------
    k
        The number of components to keep; by default all.
    columns
        By default, every column of numbers.
    scale
        Whether to divide each by its standard deviation, so that its unit does not decide its weight.

    Examples
    --------
    >>> fw.PCA(k=2, columns=["age", "bonus", "power"]).fit(policies).loadings()
    """

    k: int | None = None

    def learn(self, z: Floats) -> list[Finding]:
        most = min(len(z) - 1, z.shape[1])
        if self.k is not None:
            require_whole("k", self.k, 1, most)
        squares, axes = principal_axes(np.asarray(np.linalg.qr(z, mode="r")))
        self.variances_ = squares[:most] / (len(z) - 1)
        self.components_ = axes[: self.k or most]
        return []

    def transform(self, X: Any) -> Floats:
        """Each row's scores, a column for each component."""
        return np.asarray(self._standardised(X) @ self.components_.T)

    def inverse_transform(self, X: Any) -> Floats:
        """The rows that these scores stand for, in the columns' own units."""
        self._require_fitted()
        return np.asarray(np.asarray(X) @ self.components_ * self.scale_ + self.mean_)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """The names of the columns of `transform`, for scikit-learn's pipelines."""
        self._require_fitted()
        return np.array([f"PC{i + 1}" for i in range(len(self.components_))], object)

    def explained(self) -> pl.DataFrame:
        """Each kept component's `variance`, and its `share` and `cumulative` share of that of all the columns."""
        names = self.get_feature_names_out().tolist()
        variance = self.variances_[: len(names)]
        share = variance / self.variances_.sum()
        return pl.DataFrame({"component": names, "variance": variance, "share": share, "cumulative": share.cumsum()})

    def summary(self) -> Summary:
        """The variance that each component explains, and the fit's findings."""
        return self._summary(text_table("Component", self.explained()))

    def loadings(self) -> pl.DataFrame:
        """Each column's weight in each component. A component's weights have a sum of squares of 1."""
        names = self.get_feature_names_out()
        return pl.DataFrame({"column": self.columns_} | dict(zip(names, self.components_, strict=True)))
