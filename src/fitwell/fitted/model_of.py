"""The frozen model within whatever a user hands over."""

from typing import Any

from fitwell.core.errors import FitwellError
from fitwell.fitted.model import Model


def model_of(fitted: Any) -> Model:
    """A model, or a fitted estimator's own. An estimator that is not yet fitted raises its own error."""
    model = fitted.model if hasattr(type(fitted), "model") else fitted
    if not isinstance(model, Model):
        raise FitwellError(f"This {type(fitted).__name__} is not a model. Give a fitted estimator or a loaded model.")
    return model
