"""What may be wrong with a penalised fit."""

from math import log

import numpy as np

from fitwell.core.arrays import Mask
from fitwell.core.finding import Finding
from fitwell.core.words import counted, listed
from fitwell.design.penalised.random import RandomEffect
from fitwell.learn.likelihood import aliasing, named_columns
from fitwell.learn.penalised.components import Components
from fitwell.learn.penalised.fitting import PenalisedModelFit
from fitwell.learn.training import Training

_RUNAWAY = 0.1  # a last step that moves η so far, and yet gains nothing, is heading for infinity


def fit_findings(fitted: PenalisedModelFit, training: Training) -> list[Finding]:
    plain = fitted.design.plain
    findings = aliasing(plain, ~fitted.posterior.quadratic.kept[: plain.layout.width])
    findings += _of_convergence(fitted, training)
    components = Components(fitted)
    if components.unidentified:
        findings.append(_unidentified(components.unidentified))
    return findings + [_singular(effect) for effect in fitted.design.effects if components.is_singular(effect)]


def diverging(fitted: PenalisedModelFit) -> Mask:
    """Which plain coefficients were still moving when the likelihood had stopped rising."""
    layout = fitted.design.plain.layout
    if fitted.family.link == "identity" or not fitted.fit.converged or not layout.width:
        return np.zeros(layout.width, bool)
    steps = np.abs(fitted.fit.last_step.reshape(fitted.design.predictors, -1)[:, : layout.width]).max(axis=0)
    numbers = list(layout.numbers)
    steps[numbers] *= fitted.deviations
    return np.asarray(steps > _RUNAWAY)


def _of_convergence(fitted: PenalisedModelFit, training: Training) -> list[Finding]:
    if (running := diverging(fitted)).any():
        names, columns = named_columns(fitted.design.plain, running)
        message = (
            f"There is separation in {listed(columns) or 'the target'}: some rows' outcomes are predicted perfectly, "
            f"so {listed(names)} can have no finite estimate, and no valid test."
        )
        remedy = "Merge levels, or write the factor as (1 | g), which shrinks them."
        return [Finding("separation", "danger", message, remedy, columns)]
    # One row that gave its own class less than a half would add more than this.
    if training.task.classes and fitted.fit.deviance < 2 * log(2) * training.weight / training.count:
        message = (
            "There is separation: every row's class is predicted perfectly, so the errors and tests are not valid."
        )
        return [Finding("separation", "danger", message, "Look for a column that gives the target away.")]
    if fitted.fit.converged:
        return []
    message = f"The fit did not converge: after {counted(fitted.fit.passes, 'step')}, its estimates are not valid."
    remedy = "Try the family's usual link, a lower `k`, or fewer random slopes."
    return [Finding("not-converged", "danger", message, remedy)]


def _unidentified(effects: list[RandomEffect]) -> Finding:
    message = (
        f"The rows cannot tell the variance of {listed([effect.label for effect in effects])} from the other terms, so "
        "its value is arbitrary."
    )
    columns = dict.fromkeys(name for effect in effects for name in effect.factor.columns)
    remedy = "Give each grouping once, as a plain term or as a random effect."
    return Finding("variance-unidentified", "warning", message, remedy, tuple(columns))


def _singular(effect: RandomEffect) -> Finding:
    is_single = len(effect.names) == 1
    what = "The variance of" if is_single else "The variance of some combination of the effects in"
    message = (
        f"{what} `{effect.label}` is estimated at 0: the levels of `{effect.factor.label}` differ in it no more than "
        "chance explains."
    )
    remedy = "The fit is valid. " + ("The term can go." if is_single else "Fewer effects will do.")
    return Finding("variance-zero", "warning", message, remedy, tuple(effect.factor.columns))
