"""scikit-learn's conventions for X and for the results of a fit, which every estimator follows."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fitwell.core.errors import FitwellError


class NotFitted(FitwellError, NotFittedError):  # type: ignore[misc]
    """Results were asked of an estimator before it was fitted."""


class SklearnConventions(BaseEstimator):  # type: ignore[misc]
    """Fitted once it has `findings_`. `fit` also leaves `n_features_in_` and, if X had names, `feature_names_in_`."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "findings_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFitted(f"This {type(self).__name__} has not been fitted. Call fit(data) first.")

    def _forget(self) -> None:
        """Drop the results of an earlier fit, since the next need not set them all."""
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _remember(self, X: Any, columns: Iterable[str]) -> None:
        names = np.array(list(columns), object)
        self.n_features_in_ = len(names)
        if not _is_unnamed(X):
            self.feature_names_in_ = names

    def _new_rows(self, X: Any) -> Any:
        """An array's columns are known only by their places, so one of another width cannot be trusted."""
        self._require_fitted()
        return self._of_known_width(tabular(X))

    def _of_known_width(self, X: Any) -> Any:
        if _is_unnamed(X) and X.shape[1] != (width := getattr(self, "n_features_in_", X.shape[1])):
            name = type(self).__name__
            named = hasattr(self, "feature_names_in_")
            raise FitwellError(
                f"X has {X.shape[1]} features, but {name} is expecting {width} features as input. "
                f"Give {'a table that names its columns' if named else 'the same columns as in `fit`, in order'}."
            )
        return X


def tabular(X: Any) -> Any:
    """A list of rows, or anything else that has only an array's interface, as an array. Tables pass untouched."""
    if issparse(X):
        raise FitwellError(
            "X is a sparse matrix, which only the fit, predict and score of fw.ElasticNet take. Use its toarray(), or "
            "give text columns in place of their dummies."
        )
    if isinstance(X, list | tuple):
        X = np.array(X, object)  # so that numbers beside text stay numbers
    elif hasattr(type(X), "__array__") and not hasattr(type(X), "columns"):
        X = np.asanyarray(X)
    if _is_unnamed(X) and (X.ndim != 2 or not X.shape[1]):
        raise FitwellError(
            f"X needs rows of equal length and at least one column, but its shape is {X.shape}. Reshape your data, "
            "with reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    return X


def _is_unnamed(X: Any) -> bool:
    return issparse(X) or (isinstance(X, np.ndarray) and not X.dtype.names)
