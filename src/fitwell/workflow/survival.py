"""What a study of a time to an event does otherwise. The event becomes its target, and the duration its exposure."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fitwell.assess.calibration import Band, calibration
from fitwell.assess.survival_scores import SurvivalFit
from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError
from fitwell.core.families import Binomial
from fitwell.core.finding import Finding, Option
from fitwell.core.metrics import skill, weighted_mean
from fitwell.core.words import exact
from fitwell.design.column_statistics import ColumnStatistics
from fitwell.design.formula import Formula
from fitwell.design.nodes import Column
from fitwell.design.terms import Design
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.survival import at_horizon
from fitwell.table.reading.hints import Hints
from fitwell.table.schema import find_column
from fitwell.table.source import Rows
from fitwell.workflow.options import Options
from fitwell.workflow.record import Look, Scores

if TYPE_CHECKING:
    from fitwell.learn.training import Training
    from fitwell.workflow.search import Search

# Options that mean nothing for a time to an event, and so are refused.
NOT_WITH_AN_EVENT = ("family", "link", "power", "exposure", "balance", "cutoff", "claims", "current", "order", "metric")


def survival_roles(
    options: Options, columns: list[str], target: str, roles: dict[str, str]
) -> tuple[str, dict[str, str]]:
    """The target and the roles that the models get."""
    if options.event is None:
        if options.horizon is not None:
            raise FitwellError("--horizon is for a time to an event. Give --event too, or leave it out.")
        return target, roles
    for name in NOT_WITH_AN_EVENT:
        if name in options.model_dump(exclude_defaults=True):
            raise FitwellError(f"{Option(name)} does not apply to a time to an event. Leave it out, or `--event`.")
    event = find_column(options.event, columns, "given as the event")
    if event in (target, *roles.values()):
        raise FitwellError(f"`{event}` marks the event, so it cannot have another role. The target is the duration.")
    return event, roles | {"exposure": target}


def survival_training(
    rows: Rows, formula: Formula, roles: dict[str, str], options: Options, hints: Hints, carried: tuple[str, ...]
) -> tuple["Training", list[Finding]]:
    """The rows under a constant hazard, which will do for the audit."""
    from fitwell.learn.intake import intake
    from fitwell.learn.survival.baseline import with_constant_hazard
    from fitwell.learn.survival.events import find_event, require_durations

    assert formula.response is not None
    name = formula.response.label
    others = dict(roles)
    duration = others.pop("exposure")
    column_stats = ColumnStatistics(rows)
    event = find_event(column_stats, name, options.positive)
    require_durations(column_stats, duration)
    positive = None if isinstance(event.node, Column) else event.label
    binary = Binomial(link="cloglog")
    carry = (duration, *carried)
    training = intake(rows, formula, binary, others, positive=positive, keep_missing=True, hints=hints, carry=carry)
    training = with_constant_hazard(training, duration, event.label, options.horizon)
    assert training.task.survival is not None
    censored = 1 - training.column_stats.moments(event.node).mean
    message = (
        f"`{duration}` is modelled as the time until `{name}` is `{event.label}`, with proportional hazards. "
        f"{censored:.0%} of the training rows are censored. The horizon is {exact(training.task.survival.horizon)}"
        f"{', about the median duration' if options.horizon is None else ''}."
    )
    remedy = "Change these with --positive and --horizon."
    why = Finding("family", "info", message, remedy, (duration, name), options=(Option("positive"), Option("horizon")))
    return training, [why, *event.findings]


def validated(
    outcomes: Outcomes, means: Mapping[str, Floats], chosen: str
) -> tuple[tuple[Band, ...], SurvivalFit | None]:
    """The chosen model's calibration and, for a time to an event, what is usual to judge that by."""
    if outcomes.task.survival is None:
        return calibration(outcomes, means[chosen]), None
    from fitwell.assess.survival import CensoredRows  # which loads numba, as opening a study must not

    rows = CensoredRows.of(outcomes)
    hazards = {name: mean / outcomes.exposure for name, mean in means.items() if name != "baseline"}
    return rows.calibration(hazards[chosen]), rows.fit(hazards, chosen)


def _against_marginal(
    scores: dict[str, Scores], outcomes: Outcomes, means: Mapping[str, Floats], periods: Ints | None = None
) -> dict[str, Scores]:
    """With the rows' marginal hazard as the baseline. One rate times the models' own H₀ would be too easy to beat."""
    mean, losses = _marginal(outcomes, periods)
    weight = outcomes.weight
    cluster = outcomes.cluster
    rescored = {
        name: replace(own, skill=skill(outcomes.losses(means[name]), losses, weight, cluster))
        for name, own in scores.items()
    }
    rescored["baseline"] = replace(
        scores["baseline"],
        loss=weighted_mean(losses, weight, cluster),
        gap=weighted_mean(losses - outcomes.losses(means["best"]), weight, cluster),
        actual_to_expected=outcomes.actual_to_expected(mean),
    )
    return rescored


def searched_against_marginal(found: "Search") -> "Search":
    outcomes = found.outcomes
    if outcomes.task.survival is None:
        return found
    labels = np.unique(found.folds.of(outcomes.frame), return_inverse=True)[1]
    periods = labels if found.folds.forward else None
    losses = np.bincount(labels, outcomes.weight * _marginal(outcomes, periods)[1]) / np.bincount(
        labels, outcomes.weight
    )
    return replace(
        found,
        scores=_against_marginal(found.scores, outcomes, found.means, periods),
        fold_losses=found.fold_losses | {"baseline": tuple(losses.tolist())},
    )


def look_at_survival(look: Look, outcomes: Outcomes, means: Mapping[str, Floats]) -> Look:
    """The look, with the scores of a time to an event if the rows have one."""
    if outcomes.task.survival is None:
        return look
    periods = np.zeros(len(outcomes.y), np.int64) if outcomes.task.time else None
    bands, survival = validated(outcomes, means, look.chosen)
    return replace(
        look,
        scores=_against_marginal(look.scores, outcomes, means, periods),
        calibration=bands,
        events=round(outcomes.y.mean() * look.rows),
        survival=survival,
    )


def to_be_saved(name: str, model: Model) -> Model:
    """In the form that scores new rows."""
    survival = model.task.survival
    if name == "baseline" and survival and (marginal := survival.marginal):
        level = np.log(marginal.cumulative_at(np.array([survival.horizon])))
        task = replace(model.task, survival=replace(survival, baselines=(marginal.scaled_at(survival.horizon),)))
        model = replace(model, task=task, predictor=Linear(Design(), level))
    return at_horizon(model)


def _marginal(outcomes: Outcomes, periods: Ints | None) -> tuple[Floats, Floats]:
    """The events that the marginal hazard expects, at each period's own level if there are some, and its losses.

    A Poisson deviance is -2 log-likelihood plus 2 log(h₀ / H₀) - 2 for each event, so these have the same added.
    """
    survival = outcomes.task.survival
    assert survival is not None
    assert survival.marginal is not None
    (baseline,) = survival.baselines
    time = baseline.time_at(outcomes.exposure)
    risk = np.exp(outcomes.offset) / outcomes.exposure
    cumulative = survival.marginal.cumulative_at(time)
    if periods is not None:
        actual, expected = (np.bincount(periods, outcomes.weight * part) for part in (outcomes.y, risk * cumulative))
        risk = risk * (actual / expected)[periods]
    hazard_ratio = risk * survival.marginal.hazard_at(time) / baseline.hazard_at(time)
    mean = risk * cumulative
    logs = np.log(hazard_ratio * outcomes.exposure, out=np.zeros(len(mean)), where=outcomes.y > 0)
    return mean, 2 * (mean - outcomes.y - logs)
