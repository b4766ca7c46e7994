"""What a study does about counts that vary more, or are 0 more often, than Poisson counts."""

from dataclasses import dataclass, replace

import numpy as np

from fitwell.assess.checks.checked_model import SAMPLE_ROWS, CheckedModel
from fitwell.assess.diagnostics.diagnosis import Check, diagnose
from fitwell.core.arrays import Floats
from fitwell.core.families import NegativeBinomial
from fitwell.core.finding import Finding
from fitwell.core.words import figure
from fitwell.design.preparation import Preparation
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.overdispersion import Overdispersion
from fitwell.learn.estimator import Estimator
from fitwell.learn.glm import GLM
from fitwell.learn.training import Training
from fitwell.learn.two_part import Hurdle, ZeroInflated

OVERDISPERSION = "overdispersion"  # the finding's code
MAX_COEFFICIENTS = 300  # of each part, past which its Newton steps take longer than boosting does
QUANTILES = (0.05, 0.95)  # of the predictions, at which a message gives the dispersion


@dataclass(eq=False, repr=False)
class TwoParts(Estimator):
    """Negative binomial counts in two parts, scored with the study's own family.

    A hurdle's mean is not proportional to an exposure, so a model that must be is zero-inflated.
    """

    is_proportional: bool = False

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        kind = ZeroInflated if self.is_proportional else Hurdle
        task = replace(training.task, family=NegativeBinomial(link="log"))
        model, findings = kind(ridge=1, preparation=self.preparation).learn(replace(training, task=task))
        return replace(model, task=training.task), [one for one in findings if one.severity == "danger"]


def has_excess_zeros(training: Training, preparation: Preparation, seed: int) -> bool:
    """Whether whole counts are 0 more often than a GLM of every column expects."""
    task = training.task
    family = task.family
    are_counts = family.support.is_count and family.has_likelihood and (task.weights_count_rows or not task.weights)
    if not are_counts or task.survival or family.link != "log":
        return False
    sample = training.sample(SAMPLE_ROWS, seed)
    if sample.design(preparation).layout.width > MAX_COEFFICIENTS:
        return False
    glm = GLM(ridge=1, preparation=preparation).refit(sample)
    return bool(diagnose(CheckedModel(glm, sample, seed), ["excess-zeros"], remedies=0).findings)


def overdispersion_of(outcomes: Outcomes, mean: Floats) -> Overdispersion:
    """About out-of-fold means."""
    return Overdispersion.of(outcomes.precision * outcomes.y, outcomes.precision * mean)


def allowed_for(check: Check, outcomes: Outcomes, mean: Floats) -> Check | None:
    """The check of overdispersion as a study reports it, if it found counts that vary more than Poisson counts."""
    family = outcomes.task.family
    are_poisson = family.support.is_count and family.quasi_name and not outcomes.task.survival
    if not (are_poisson and check.finding and check.evidence["ratio"] > 1):
        return None
    expected = np.quantile(outcomes.precision * mean, QUANTILES)
    low, high = (figure(ratio, 2) for ratio in overdispersion_of(outcomes, mean).ratio(expected))
    span = f": from {low} times at low predictions to {high} times at high ones" if low != high else ""
    message = (
        f"The variance of `{outcomes.task.target}` is {check.evidence['ratio']:.2f} times that of Poisson counts"
        f"{span}. Every interval, check and alarm allows for that dispersion."
    )
    return replace(check, message=message, finding=Finding(OVERDISPERSION, "info", message, evidence=check.evidence))
