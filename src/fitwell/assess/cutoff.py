"""Choosing the probability from which the event is predicted."""

import re
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar, cast

import numpy as np

from fitwell.assess.classification import Confusion, confusion
from fitwell.assess.held_out import cross_validated, refuse_training_rows
from fitwell.assess.inputs import Fitted, outcomes_and_means
from fitwell.assess.ranking import Ranking
from fitwell.assess.resampling.refits import training_of
from fitwell.core.arrays import Floats
from fitwell.core.display import Result, View
from fitwell.core.errors import FitwellError
from fitwell.core.finding import Finding, announce
from fitwell.core.task import Task
from fitwell.core.words import counted, figure
from fitwell.fitted.model import Model
from fitwell.fitted.model_of import model_of
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator

F = TypeVar("F", bound=Estimator | Model)

_NUMBER = r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)"  # an unsigned decimal number, as written in a rule
_ROUNDING = 1e-12  # so that a recall or precision which equals its goal but for rounding meets it
_FEW_ROWS = 10  # on one side of a cut-off, below which it rests on chance: a rule of thumb


@dataclass(frozen=True)
class CutoffRule:
    """`value` is the probability, recall or precision asked for; for costs, the cost of a false negative over that of a
    false positive.
    """

    kind: Literal["fixed", "f1", "recall", "precision", "costs"]
    value: float = 0.0

    @classmethod
    def parse(cls, rule: str | float) -> "CutoffRule":
        """From "f1", "recall=0.9", "precision=0.8", "costs=1:5" (a false positive's, then a false negative's) or a
        probability.
        """
        text = "".join(str(rule).lower().split())
        if text == "f1":
            return cls("f1")
        if re.fullmatch(_NUMBER, text) and float(text) <= 1:
            return cls("fixed", float(text))
        if (found := re.fullmatch(f"(recall|precision)={_NUMBER}", text)) and 0 < float(found[2]) <= 1:
            return cls("recall" if found[1] == "recall" else "precision", float(found[2]))
        if (found := re.fullmatch(f"costs={_NUMBER}:{_NUMBER}", text)) and float(found[1]) and float(found[2]):
            return cls("costs", float(found[2]) / float(found[1]))
        raise FitwellError(
            f"`{rule}` is not a rule for the cut-off. Give `f1`, a share as in `recall=0.9` or `precision=0.8`, "
            "the positive costs of a false alarm and of a miss as in `costs=1:5`, or a probability such as `0.3`."
        )

    def __str__(self) -> str:
        return {
            "fixed": "as given",
            "f1": "for the highest F1",
            "recall": f"for a recall of at least {self.value:g}",
            "precision": f"for a precision of at least {self.value:g}",
            "costs": f"for the least cost when a miss costs {self.value:g} times as much as a false alarm",
        }[self.kind]


@dataclass(frozen=True, eq=False, repr=False)
class Cutoff(Result):
    """`confusion` is of the rows that chose the `value`, so it flatters that choice a little."""

    value: float
    rule: CutoffRule
    confusion: Confusion
    findings: tuple[Finding, ...] = ()

    def attach(self, fitted: F) -> F:
        """A copy of a model or a fitted estimator that has this cut-off, saves it and applies it in scoring."""
        model = replace(model_of(fitted), cutoff=self.value)
        if isinstance(fitted, Model):
            return cast(F, model)
        estimator: Any = copy(fitted)
        estimator.model_ = model
        return cast(F, estimator)

    def _view(self) -> View:
        rates = ", ".join(f"{name} {figure(value)}" for name, value in self.confusion.summary().items())
        return [f"Cut-off {figure(self.value)}, {self.rule}: {rates}"]


def require_two_classes(task: Task) -> None:
    if not task.family.is_binary:
        raise FitwellError(
            f"A cut-off needs a target of two classes, and `{task.target}` has the {task.family.name} family. Leave "
            "the cut-off out, or model one class against the rest with `positive`."
        )


def choose_cutoff(outcomes: Outcomes, mean: Floats, rule: CutoffRule) -> Cutoff:
    """The best cut-off for these predictions, which should be out-of-fold. It lies midway between two of them."""
    require_two_classes(outcomes.task)
    if rule.kind == "fixed":
        return Cutoff(rule.value, rule, confusion(outcomes, mean, rule.value))
    target = outcomes.task.target
    events = outcomes.weight * outcomes.y
    ranking = Ranking.of(mean, events, outcomes.weight - events)
    if not ranking.has_both:
        raise FitwellError(f"These rows have only one class of `{target}`, and choosing a cut-off needs both.")
    best = _best(ranking, rule)
    scores = np.r_[1.0, ranking.scores]
    value = 0.0 if best == len(scores) - 2 else float((scores[best + 1] + scores[best + 2]) / 2)
    value = max(value, float(np.nextafter(scores[best + 2], 1))) if value else value
    table = confusion(outcomes, mean, min(value, 1.0))
    flagged = int((mean >= value).sum())
    findings = []
    if rule.kind == "precision" and table.precision[1] < rule.value - _ROUNDING:
        message = (
            f"No cut-off reaches a precision of {rule.value:g}. The one chosen has the most: {table.precision[1]:.3f}."
        )
        findings.append(Finding("cutoff-unmet", "warning", message, "Ask for less, or add predictors.", (target,)))
    if min(flagged, len(mean) - flagged) < _FEW_ROWS:
        message = f"The cut-off predicts the event for {flagged:,} of {counted(len(mean), 'row')}, so it rests on few."
        findings.append(Finding("cutoff-extreme", "warning", message, "Try another rule, or more rows.", (target,)))
    return Cutoff(min(value, 1.0), rule, table, tuple(findings))


def _best(ranking: Ranking, rule: CutoffRule) -> int:
    """The place of the lowest score that is to be an event, or -1 for none."""
    hits = ranking.hits
    alarms = ranking.false_alarms
    if rule.kind == "f1":
        return int(np.argmax(hits / (hits + alarms + hits[-1])))
    if rule.kind == "costs":
        return int(np.argmax(np.r_[0, rule.value * hits - alarms])) - 1
    if rule.kind == "recall":
        return int(np.argmax(ranking.recall >= rule.value - _ROUNDING))
    precision = ranking.precision
    return int(np.argmax(np.where(precision >= min(rule.value, precision.max()) - _ROUNDING, hits, -1)))


def cutoff(model: Fitted, data: Any, rule: str | float = "f1", *, folds: int = 5, seed: int = 0) -> Cutoff:
    """Choose the probability from which the event is predicted.

    Parameters
    ----------
    model
        Of two classes. An estimator chooses on its out-of-fold predictions of `data`. A frozen model, which cannot be
        fitted again, needs `data` that it has not seen.
    data
        Rows with their outcomes.
    rule
        "f1", "recall=0.9", "precision=0.8", "costs=1:5" (a false positive's, then a false negative's), or a
        probability.
    folds, seed
        Of the cross-validation.

    Returns
    -------
    Cutoff
        With its `value` and `confusion`, and `attach(model)` to keep it in a model.

    Examples
    --------
    >>> fw.cutoff(classifier, policies, "costs=1:5").attach(classifier).save("lapse.json")
    """
    parsed = CutoffRule.parse(rule)
    if isinstance(model, Model):
        outcomes, mean = outcomes_and_means(model, data)
        refuse_training_rows(model, outcomes, "the cut-off would do worse on new ones than it promises")
    else:
        training = training_of(model, data, None, seed)
        require_two_classes(training.task)
        announce(training.findings)
        outcomes, mean = cross_validated(model, training, folds, seed)
    chosen = choose_cutoff(outcomes, mean, parsed)
    announce(chosen.findings)
    return chosen
