"""The checks of a study's chosen model, on its out-of-fold residuals."""

from dataclasses import replace

from fitwell.assess.checks.checked_model import SAMPLE_ROWS, CheckedModel, OutOfFold
from fitwell.assess.diagnostics.diagnosis import Check, Diagnosis, diagnose
from fitwell.core.finding import Option
from fitwell.design.preparation import Preparation
from fitwell.learn.glm import GLM
from fitwell.learn.training import Training
from fitwell.workflow.counts import OVERDISPERSION, allowed_for, overdispersion_of
from fitwell.workflow.record import REVISED
from fitwell.workflow.search import Search
from fitwell.workflow.survival_checks import survival_diagnosis
from fitwell.workflow.verdict import MEAN_CHECKS, SCATTER_CHECKS

_MULTINOMIAL = Option("family", "multinomial")  # the remedy when the odds are not proportional
_OPTIONS = {"proportional-odds": (_MULTINOMIAL,)}  # the study's options that settle each check, where any does
# A check's own advice is for a formula, and a study has none.
_REMEDIES = {
    "exposure": (
        "Ask why some exposures are short. If the outcome can end them, the rates hold only for a mix of exposures "
        "like this one."
    ),
    "proportional-odds": f"For tables that give each class effects of its own, give {_MULTINOMIAL}.",
    "overfitting": "Add rows, or leave out columns that are unlikely to matter.",
    "autocorrelation": "The scores' intervals are too narrow. Declare the group or the time that ties the rows.",
    "overdispersion": "For single rows, take intervals from fw.conformal.",
    "excess-zeros": "For a row's chance of 0, use a model with two parts: fw.Hurdle or fw.ZeroInflated.",
    "unequal-variance": "For single rows, take intervals from fw.conformal.",
    "normality": "For single rows, take intervals from fw.conformal.",
}


def check_chosen(training: Training, search: Search, chosen: str, seed: int) -> Diagnosis:
    """Missed curves and interactions are not looked for, since the comparison with `best` measures those."""
    outcomes = replace(search.outcomes, task=search.model(chosen).task)  # with its own θ, if it has one
    mean = search.means[chosen]
    held_out = OutOfFold(outcomes, mean)
    if training.task.survival:
        readable = search.model(REVISED if chosen == REVISED else "readable")
        diagnosis = survival_diagnosis(CheckedModel(held_out, training, seed), readable)
        return replace(diagnosis, checks=tuple(map(_with_remedy, diagnosis.checks)))
    (plain,) = diagnose(CheckedModel(held_out, training, seed), [OVERDISPERSION], remedies=0).checks
    if allowed := allowed_for(plain, outcomes, mean):
        held_out = replace(held_out, own=overdispersion_of(outcomes, mean))
    diagnosis = diagnose(CheckedModel(held_out, training, seed), [*MEAN_CHECKS, *SCATTER_CHECKS], remedies=0)
    checks = map(_with_remedy, (*diagnosis.checks, *_of_the_order(training, seed)))
    shown = tuple(allowed if allowed and check.code == OVERDISPERSION else check for check in checks)
    return replace(diagnosis, checks=shown, notes=())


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
