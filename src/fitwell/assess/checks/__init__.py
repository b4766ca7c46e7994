"""The checks, by their stable codes. Each module's `run` takes a CheckedModel, and passes, fails or raises
NotApplicable.
"""

from collections.abc import Callable

from fitwell.assess.checks import (
    autocorrelation,
    basis,
    collinearity,
    concurvity,
    exposure,
    influence,
    interaction,
    leverage,
    link,
    nonlinearity,
    normality,
    outliers,
    overdispersion,
    overfitting,
    proportional_odds,
    underfitting,
    variance,
    zeros,
)
from fitwell.assess.checks.checked_model import CheckedModel, Failed, Passed

# Faults in the mean come first: they cause the others, and their remedies are tried first.
CHECKS: dict[str, Callable[[CheckedModel], Passed | Failed]] = {
    "nonlinearity": nonlinearity.run,
    "basis-size": basis.run,
    "interaction": interaction.run,
    "exposure": exposure.run,
    "link": link.run,
    "proportional-odds": proportional_odds.run,
    "underfitting": underfitting.run,
    "overfitting": overfitting.run,
    "unequal-variance": variance.run,
    "overdispersion": overdispersion.run,
    "excess-zeros": zeros.run,
    "normality": normality.run,
    "autocorrelation": autocorrelation.run,
    "collinearity": collinearity.run,
    "concurvity": concurvity.run,
    "influence": influence.run,
    "outliers": outliers.run,
    "leverage": leverage.run,
}
NEED_NO_RESIDUALS = ("proportional-odds",)  # these run even for a model that has no residuals
