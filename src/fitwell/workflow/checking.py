"""The checks of a study's chosen model, on its out-of-fold residuals."""

from dataclasses import replace

from fitwell.assess.checks.checked_model import SAMPLE_ROWS, CheckedModel, OutOfFold
from fitwell.assess.diagnostics.diagnosis import Check, Diagnosis, diagnose
from fitwell.core.finding import Option
from fitwell.design.preparation import Preparation
from fitwell.learn.glm import GLM
from fitwell.learn.training import Training
from fitwell.workflow.search import Search
from fitwell.workflow.verdict import MEAN_CHECKS, SCATTER_CHECKS

_NEGATIVE_BINOMIAL = Option("family", "negative_binomial")
_MULTINOMIAL = Option("family", "multinomial")
_OPTIONS = {
    "proportional-odds": (_MULTINOMIAL,),
    "overdispersion": (_NEGATIVE_BINOMIAL,),
    "excess-zeros": (_NEGATIVE_BINOMIAL,),
}
# A check's own advice is for a formula, and a study has none.
_REMEDIES = {
    "exposure": (
        "Ask why some exposures are short. If the outcome can end them, the rates hold only for a mix of exposures "
        "like this one."
    ),
    "proportional-odds": f"For tables that give each class effects of its own, give {_MULTINOMIAL}.",
    "overfitting": "Add rows, or leave out columns that are unlikely to matter.",
    "autocorrelation": "The scores' intervals are too narrow. Declare the group or the time that ties the rows.",
    "overdispersion": f"For counts, try {_NEGATIVE_BINOMIAL}.",
    "excess-zeros": f"Try {_NEGATIVE_BINOMIAL}.",
    "unequal-variance": "For single rows, take intervals from fw.conformal.",
    "normality": "For single rows, take intervals from fw.conformal.",
}


def check_chosen(training: Training, search: Search, chosen: str, seed: int) -> Diagnosis:
    """Missed curves and interactions are not looked for, since the comparison with `best` measures those."""
    outcomes = replace(search.outcomes, task=search.model(chosen).task)  # with its own θ, if it has one
    checked = CheckedModel(OutOfFold(outcomes, search.means[chosen]), training, seed)
    diagnosis = diagnose(checked, [*MEAN_CHECKS, *SCATTER_CHECKS], remedies=0)
    checks = (*diagnosis.checks, *_of_the_order(training, seed))
    return replace(diagnosis, checks=tuple(map(_with_remedy, checks)), notes=())


def _of_the_order(training: Training, seed: int) -> tuple[Check, ...]:
    """The readable model assumes proportional odds, whichever model is chosen. A GLM of every column tests them."""
    if not training.task.family.is_ordered:
        return ()
    sample = training.sample(SAMPLE_ROWS, seed)
    glm = GLM(ridge=1, preparation=Preparation()).refit(sample)
    return diagnose(CheckedModel(glm, sample, seed), ["proportional-odds"], remedies=0).checks


def _with_remedy(check: Check) -> Check:
    if check.finding is None or check.code not in _REMEDIES:
        return check
    finding = replace(check.finding, remedy=_REMEDIES[check.code], options=_OPTIONS.get(check.code, ()))
    return replace(check, finding=finding)
