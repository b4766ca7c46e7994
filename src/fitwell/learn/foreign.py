"""Any scikit-learn estimator, as one of Fitwell's."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families import Family
from fitwell.core.finding import Finding
from fitwell.design.nodes import Node
from fitwell.design.preparation import Preparation
from fitwell.design.terms import Design, Factor, Term
from fitwell.fitted.contributions import Contributions
from fitwell.fitted.model import Model
from fitwell.fitted.outcomes import Outcomes
from fitwell.fitted.predictor import Predictor
from fitwell.learn.estimator import Estimator
from fitwell.learn.rates import Rates
from fitwell.learn.training import Training

MAX_CELLS = 250_000_000  # 2 GB
_FLOOR = 0.01  # the least share of the overall mean that is predicted, where a mean must be positive


@dataclass(frozen=True, eq=False)
class Foreign(Predictor):
    """A fitted scikit-learn estimator, as a predictor that lives only in memory.

    It reads (design's columns - `centre`) / `spread`. A regressor's answer times `scale`, plus `shift`, is the mean at
    offset 0. No mean is below `floor`, nor a probability that near to 1.
    """

    estimator: Any
    design: Design
    centre: Floats
    spread: Floats
    family: Family
    width: int
    shift: float
    scale: float
    floor: float

    @property
    def title(self) -> str:
        return f"scikit-learn's {type(self.estimator).__name__}"

    @property
    def expressions(self) -> list[Node]:
        return self.design.expressions

    @property
    def parameters(self) -> int:
        """Unknown for an estimator in general."""
        return 0

    def eta(self, frame: pl.DataFrame) -> Floats:
        x = (self.design.matrix(frame) - self.centre) / self.spread
        known = np.isfinite(x).all(axis=1)
        means = np.full((len(x), self.width), np.nan)
        if known.any() and is_classifier(self.estimator):
            shares = np.zeros((known.sum(), max(2, self.width)))
            shares[:, self.estimator.classes_] = self.estimator.predict_proba(x[known])
            means[known] = shares[:, -self.width :]
        elif known.any():
            means[known, 0] = self.shift + self.scale * np.ravel(self.estimator.predict(x[known]))
        means = np.clip(means, self.floor, 1 - self.floor if self.family.support.is_proportion else np.inf)
        return self.family.eta(means if self.width > 1 else means[:, 0])

    def contributions(self, frame: pl.DataFrame) -> Contributions:
        """The estimator cannot be taken apart, so it is one part."""
        eta = self.eta(frame)
        name = type(self.estimator).__name__
        return Contributions(np.zeros(eta.shape[1:]), {name: eta}, {name: self.columns})

    def shifted(self, shift: Floats, stretch: float, family: Family) -> Predictor:
        raise FitwellError("The true prior can be restored only in Fitwell's own models. Leave the balancing out.")


@dataclass(eq=False, repr=False)
class _Wrapping:
    """A dataclass lists its last base's fields first, so this puts the estimator before the formula."""

    estimator: Any = None


@dataclass(eq=False, repr=False)
class Sklearn(Estimator, _Wrapping):
    """A scikit-learn regressor or classifier, for cross-validation, tuning, comparison and blends. It cannot be saved.

    Each fit fills missing values, gives every level a column, and standardises numbers and the target. With an
    exposure, the estimator learns the rate with the exposure as its weight.

    Parameters
    ----------
    estimator
        The scikit-learn estimator, which is cloned for each fit.
    seed
        Seeds all that is random, so that the same seed gives the same result.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.

    Examples
    --------
    >>> from sklearn.svm import SVR
    >>> fw.Sklearn(SVR(C=3), "premium ~ age + bonus + region").fit(policies)
    """

    _: KW_ONLY
    seed: int = 0

    def _keeps_missing(self) -> bool:
        return True

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        estimator = self._fresh(training.task.family)
        design = self._design(training)
        frame = training.frame()
        rates = Rates.of(Outcomes(training.task, frame))
        if rates.linearised:
            raise FitwellError(
                "A scikit-learn estimator cannot take an exposure or offset for a yes/no target. Make it a feature, "
                "or use fw.Boosting."
            )
        x = design.matrix(frame)
        numbers = list(design.layout.numbers)
        centre = np.zeros(x.shape[1])
        spread = np.ones(x.shape[1])
        centre[numbers] = x[:, numbers].mean(axis=0)
        spread[numbers] = x[:, numbers].std(axis=0)
        spread[spread <= 1e-12 * np.abs(centre)] = 1
        x -= centre
        x /= spread
        overall = rates.overall()
        y = rates.y
        weight = rates.weight
        shift = 0.0
        scale = float(overall[0])
        floor = _FLOOR * float(overall[0])
        if rates.family.support.is_proportion:
            scale = 1.0
            floor = min(_FLOOR * min(overall.min(), 1 - overall.max()), 0.5 / len(y))
        elif not rates.is_positive:
            shift = float(overall[0])
            scale = float(y.std()) or 1.0
            floor = -np.inf
        if is_classifier(estimator) and (y != np.round(y)).any():  # a proportion is some events and some others
            x, y, weight = np.r_[x, x], np.repeat([1, 0], len(y)), np.r_[weight * y, weight * (1 - y)]
        target = y.astype(int) if is_classifier(estimator) else (y - shift) / scale
        self.estimator_ = estimator.fit(x, target, **_weighting(estimator, weight, training))
        foreign = Foreign(estimator, design, centre, spread, rates.family, rates.width, shift, scale, floor)
        return training.model(foreign), []

    def _fresh(self, family: Family) -> Any:
        if not isinstance(self.estimator, BaseEstimator) or isinstance(self.estimator, Estimator):
            raise FitwellError("Give a scikit-learn estimator first, as in fw.Sklearn(SVR(), 'y ~ .').")
        name = type(self.estimator).__name__
        if is_classifier(self.estimator):
            if not family.has_classes:
                raise FitwellError(f"{name} is a classifier. Use the binomial or multinomial family, or a regressor.")
            if not hasattr(self.estimator, "predict_proba"):
                raise FitwellError(f"{name} gives no probabilities. Wrap it in scikit-learn's CalibratedClassifierCV.")
        elif not hasattr(self.estimator, "predict") or (family.has_classes and not family.is_binary):
            raise FitwellError(f"{name} cannot predict a {family.name} target. Choose another estimator.")
        unseeded = (key for key, value in self.estimator.get_params().items() if value is None)
        return clone(self.estimator).set_params(**{key: self.seed for key in unseeded if key.endswith("random_state")})

    def _design(self, training: Training) -> Design:
        """With a column for every level, since leaving one out would set it nearer to the others than they are."""
        preparation = self.preparation or Preparation()
        learned = training.design(
            replace(preparation, impute="median") if preparation.impute == "none" else preparation
        )

        def full(term: Term) -> Term:
            first, *others = term.variables
            return (
                Term(term.label, (replace(first, reference=None),))
                if isinstance(first, Factor) and not others
                else term
            )

        design = Design(tuple(map(full, learned.terms)), intercept=False)
        if not 0 < training.count * design.layout.width <= MAX_CELLS:
            raise FitwellError(
                f"A scikit-learn estimator takes from 1 to {MAX_CELLS:,} values, and there are {training.count:,} "
                f"rows of {design.layout.width:,} columns. Change the formula, or fit a sample."
            )
        return design


def _weighting(estimator: Any, weight: Floats, training: Training) -> dict[str, Floats]:
    if not np.ptp(weight):
        return {}
    prefix = ""
    while isinstance(estimator, Pipeline):
        prefix = f"{prefix}{estimator.steps[-1][0]}__"
        estimator = estimator.steps[-1][1]
    if not has_fit_parameter(estimator, "sample_weight"):
        task = training.task
        raise FitwellError(
            f"{type(estimator).__name__} takes no sample weights, so it cannot honour "
            f"`{task.weights or task.exposure or task.offset or task.target}`. Choose an estimator that does."
        )
    return {f"{prefix}sample_weight": weight / weight.mean()}
