"""Blends: the weights that out-of-fold predictions give to models, and an honest score for the result."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import FitwellError, require_whole
from fitwell.core.families import Family
from fitwell.core.finding import Finding
from fitwell.core.words import listed
from fitwell.engine.working import working
from fitwell.fitted.blend import blend_of
from fitwell.fitted.log_probabilities import unordered
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.estimator import Estimator
from fitwell.learn.roles import is_same
from fitwell.learn.training import Training
from fitwell.learn.trees.estimator import with_parameters
from fitwell.learn.validation import FoldFits, tested
from fitwell.learn.wrapper import Wrapper

_MIN_WEIGHT = 0.01  # a member with less is not worth storing and scoring


def blend_weights(outcomes: Outcomes, means: Sequence[Floats]) -> Floats:
    """The weights, from 0 up and adding to 1, of the blend with the least loss. `means` must be out of fold.

    Members are blended on the scale of the link. One that cannot score every row gets no weight.
    """
    family = outcomes.task.family.unordered
    usable, etas = _usable(family, means)
    weights = np.zeros(len(means))
    weights[usable] = _best_weights(family, outcomes.y, outcomes.fitting_weight, etas)
    return weights


def cross_weights(outcomes: Outcomes, means: Sequence[Floats], labels: Ints, count: int) -> Floats:
    """For each of `count` folds, a row with the weights that the other folds choose. `labels` has the rows' folds.

    With a single fold nothing is left to choose on, and the members count alike.
    """
    family = outcomes.task.family.unordered
    y = outcomes.y
    weight = outcomes.fitting_weight
    usable, etas = _usable(family, means)
    weights = np.zeros((count, len(means)))
    weights[:, usable] = 1 / len(usable)
    for fold in range(count):
        if (others := labels != fold).any():
            weights[fold, usable] = _best_weights(family, y[others], weight[others], etas[:, others])
    return weights


def blended(family: Family, means: Sequence[Floats], weights: Iterable[Floats]) -> Floats:
    """Means averaged on the scale of the link. Each member has a weight for each row."""
    family = family.unordered
    parts = [(family.eta(mean).T * weight).T for mean, weight in zip(means, weights, strict=True) if weight.any()]
    return family.mean(np.sum(parts, axis=0)) if parts else means[0]  # a block may have no rows


def cross_blended(outcomes: Outcomes, means: Sequence[Floats], labels: Ints) -> Floats:
    """Means by which to score a blend: each row's, with the weights that the other folds choose."""
    weights = cross_weights(outcomes, means, labels, int(labels.max()) + 1)
    return blended(outcomes.task.family, means, weights[labels].T)


def _usable(family: Family, means: Sequence[Floats]) -> tuple[list[int], Floats]:
    with np.errstate(all="ignore"):
        etas = [family.eta(mean) for mean in means]
    usable = [k for k, eta in enumerate(etas) if np.isfinite(eta).all() and family.accepts_mean(means[k]).all()]
    if not usable:
        raise FitwellError(
            "No member of the blend could score every held-out row. Give them preparation=fw.Preparation()."
        )
    return usable, np.array([etas[k] for k in usable])


def _best_weights(family: Family, y: Floats, weight: Floats, etas: Floats) -> Floats:
    y = np.array(y)
    flat = etas.reshape(len(etas), -1)

    def deviance(weights: Floats) -> tuple[float, Floats]:
        eta = (weights @ flat).reshape(etas.shape[1:])
        if family.link != "softmax":
            total, score, _ = working(family, y, weight, eta)
            return total, -2 * (flat @ score)
        mu = family.mean(eta)
        total = float(weight @ family.unit_deviance(y, mu))
        mu[np.arange(len(y)), y.astype(int)] -= 1
        return total, 2 * (flat @ (weight[:, None] * mu).ravel())

    corners = np.eye(len(etas))
    alone = [deviance(corner)[0] for corner in corners]
    best = corners[np.argmin(alone)]
    least = min(alone)
    if len(etas) == 1 or least <= 0:
        return np.asarray(best)

    def percent(weights: Floats) -> tuple[float, Floats]:
        total, slope = deviance(weights)
        return 100 * total / least, 100 * (slope - slope.mean()) / least

    whole = {"type": "eq", "fun": lambda weights: weights.sum() - 1, "jac": np.ones_like}
    found = minimize(percent, best, jac=True, method="SLSQP", bounds=[(0, 1)] * len(etas), constraints=whole, tol=1e-8)
    kept = np.where(found.x >= min(_MIN_WEIGHT, found.x.max()), found.x, 0)
    return np.asarray(kept / kept.sum() if deviance(kept / kept.sum())[0] < least else best)


@dataclass(eq=False, repr=False)
class Blend(Wrapper):
    """Estimators averaged on the scale of the link, with the weights that do best out of fold.

    Parameters
    ----------
    estimators
        The members, which may have formulas of their own.
    folds, seed
        Of the cross-validation that finds the weights.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`. The family and the columns with roles may be given here or on any member.

    Attributes
    ----------
    weights_, losses_
        Each member's weight, and its cross-validated loss.
    loss_
        The cross-validated loss of the blend.

    Examples
    --------
    >>> members = [fw.GLM("claims ~ age + region"), fw.Tree("claims ~ age + bonus")]
    >>> fw.Blend(members, family="poisson", exposure="years").fit(policies).weights_
    """

    estimators: Sequence[Estimator] = ()
    _: KW_ONLY
    formula: str | None = field(default=None, kw_only=True)
    folds: int = 5
    seed: int = 0

    def _members(self) -> list[Estimator]:
        members = self.estimators
        if not (isinstance(members, list | tuple) and members and all(isinstance(m, Estimator) for m in members)):
            raise FitwellError("A blend takes a list of Fitwell's estimators. Wrap scikit-learn's in fw.Sklearn.")
        return [replace(one, preparation=one._shared_options()["preparation"] or self.preparation) for one in members]

    def _shared_options(self) -> dict[str, Any]:
        """The options that the blend or any member gives, and every member's terms."""
        agreed = Estimator._shared_options(self)
        everyone = [dict(agreed), *(member._shared_options() for member in self._members())]
        for option in fields(Estimator):
            if option.name not in ("formula", "preparation"):
                given = [one[option.name] for one in everyone if not is_same(one[option.name], option.default)]
                agreed[option.name] = _only(option.name, given or [option.default])
        sides = [str(options["formula"]).rpartition("~") for options in everyone if options["formula"] is not None]
        if sides:
            target = _only("target", [left.strip() for left, _, _ in sides if left.strip()] or [""])
            agreed["formula"] = f"{target} ~ " + " + ".join(f"({right})" for _, _, right in sides)
        return agreed

    def _chosen_family(self) -> Family:
        return Estimator._chosen_family(replace(self, **self._shared_options()))

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        require_whole("seed", self.seed, 0)
        members = self._members()
        folds = training.folds(self.folds, self.seed)
        trainings = [self._own(member, training) for member in members]
        outcomes = tested(training, folds)
        means = [FoldFits.of(*pair, folds).mean(outcomes.frame) for pair in zip(members, trainings, strict=True)]
        honest = cross_blended(outcomes, means, folds.of(outcomes.frame))
        task = replace(training.task, family=with_parameters(training.task.family, outcomes.y, outcomes.weight, honest))
        outcomes = replace(outcomes, task=task)
        self.weights_ = blend_weights(outcomes, means)
        self.losses_ = [outcomes.loss(mean) for mean in means]
        self.loss_ = outcomes.loss(honest)
        kept = np.flatnonzero(self.weights_)
        self.members_ = [members[k].refit(trainings[k]) for k in kept]
        findings = [f for member in self.members_ for f in member.findings_[len(training.findings) :]]
        for k in np.flatnonzero([np.isnan(mean).any() for mean in means]):
            message = f"Member {k + 1} ({type(members[k]).__name__}) could not score every row, so it has no weight."
            findings.append(Finding("member-left-out", "warning", message, "Give it preparation=fw.Preparation()."))
        predictor = blend_of([unordered(member.model).predictor for member in self.members_], self.weights_[kept])
        return replace(training.model(predictor), task=task.unordered), list({str(f): f for f in findings}.values())

    def _own(self, member: Estimator, training: Training) -> Training:
        """The same rows, under the member's own formula or else the blend's."""
        if (text := member._shared_options()["formula"] or self.formula) is None:
            return training
        own = member._parsed("~" + text.rpartition("~")[2], training.formula.columns, ())
        return replace(training, formula=replace(own, response=training.formula.response))


def _only(option: str, given: list[Any]) -> Any:
    if not all(is_same(value, given[0]) for value in given):
        values = sorted({str(value) if np.ndim(value) == 0 else "an array" for value in given})
        raise FitwellError(f"The blend's members differ in their {option}: {listed(values)}. Use one.")
    return given[0]
