"""The ways of refitting an estimator to resamples: many at once for a plain GLM, and one by one for any other."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from fitwell.assess.resampling.mixed import Relabelling, has_random_effects
from fitwell.assess.resampling.refits import repeated, units_of
from fitwell.core.arrays import Floats
from fitwell.core.block import Block
from fitwell.core.errors import FitwellError
from fitwell.core.families import Gaussian
from fitwell.core.families.ordinal import threshold_names
from fitwell.core.threads import each
from fitwell.design.terms import Design, Factor
from fitwell.engine.newton import solve
from fitwell.engine.problem import Problem
from fitwell.engine.refits import Refits
from fitwell.engine.resamples import Resamples
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.learn.estimator import Estimator
from fitwell.learn.inference.rows import linear_of
from fitwell.learn.penalised.gam import GAM
from fitwell.learn.training import Training

Statistic = Callable[[Estimator], Any]
_Measure = Callable[[Estimator], dict[str, float]]

SEPARATED = "separation"  # the code of a finding that voids a replicate
UNCONVERGED = "not-converged"  # likewise


@dataclass(frozen=True)
class Replicate:
    """The statistics of one refit, NaN where it has none. `fault` is a finding's code, or the message of an error."""

    values: Floats
    model: Model | None
    fault: str = ""


@dataclass(frozen=True)
class SerialRefitter:
    """Everything that the estimator learns, it learns again in each replicate."""

    fitted: Estimator
    training: Training
    measure: _Measure
    estimates: dict[str, float]

    def run(self, resamples: Resamples, count: int) -> Iterator[Replicate]:
        relabelled = Relabelling(self.training)

        def resampled(index: int) -> Training:
            def take(frame: pl.DataFrame) -> pl.DataFrame:
                counts = resamples.counts(units_of(frame), [index])[:, 0]
                return relabelled(repeated(frame, counts), counts)

            return self.training.with_rows(self.training.rows.map(take))

        return self.over(resampled, count)

    def over(self, rows: Callable[[int], Training], count: int) -> Iterator[Replicate]:
        nothing = np.full(len(self.estimates), np.nan)

        def one(index: int) -> Replicate:
            try:
                refit = self.fitted.refit(rows(index))
                if faults := [found.code for found in refit.findings_ if found.code in (SEPARATED, UNCONVERGED)]:
                    return Replicate(nothing, None, faults[0])
                found = self.measure(refit)
            except FitwellError as error:
                return Replicate(nothing, None, str(error))
            values = np.array([found.get(name, np.nan) for name in self.estimates])
            return Replicate(np.where(np.isfinite(values), values, np.nan), refit.model)

        return each(one, range(count))


@dataclass(frozen=True)
class BatchedRefitter:
    """A GLM's coefficients. The design is that of all the rows, so each coefficient keeps its meaning."""

    model: Model
    linear: Linear
    refits: Refits

    @classmethod
    def of(cls, fitted: Estimator, training: Training) -> "BatchedRefitter | None":
        """None unless the estimator's coefficients are those of plain maximum likelihood."""
        model = fitted.model
        linear = fitted.model.predictor.linear
        if not fitted._is_maximum_likelihood() or model.task.outputs > 1 or linear is None:
            return None
        if fitted.preparation and not fitted.preparation._only_pools:  # it must be learned again in each replicate
            return None
        rows = training.rows.map(lambda frame: (linear.design.encode(frame), units_of(frame)))
        refits = Refits.of(rows, model.task.family, linear.coefficients)
        return cls(model, linear, refits)

    def run(self, resamples: Resamples, count: int) -> Iterator[Replicate]:
        for refit in self.refits.run(resamples, count):
            values = np.where(self.refits.full.aliased, np.nan, refit.coefficients)
            fault = SEPARATED if refit.separated else "" if refit.converged else UNCONVERGED
            model = replace(self.model, predictor=replace(self.linear, coefficients=refit.coefficients))
            yield Replicate(values, model, fault)


def measure_of(fitted: Estimator, training: Training, statistic: Statistic | None) -> _Measure:
    """The user's statistic, or else the coefficients of a linear model and any variances, or else nothing."""
    if statistic is not None:
        if not callable(statistic):
            raise FitwellError(
                "`statistic` must be a function of the fitted estimator, such as lambda m: m.score(new)."
            )
        return lambda refit: _named(statistic(refit))
    if fitted.model.predictor.linear is None:
        return lambda refit: {}
    linear = _reported(fitted)
    candidates = linear.design if isinstance(fitted, GAM) else training.design(fitted.preparation)
    design = candidates if set(linear.design.names) <= set(candidates.names) else linear.design
    # Where the first class is the reference, its coefficients are 0 by definition.
    fixed = training.task.linear_predictors > 1 and not linear.coefficients[:, 0].any()

    def measure(refit: Estimator) -> dict[str, float]:
        values = dict(list(_coefficients(_reported(refit), design, training).items())[fixed * len(design.names) :])
        if thresholds := refit.model.task.family.thresholds:
            values |= zip(
                threshold_names(training.task.classes), np.array(thresholds) - values.pop("Intercept"), strict=True
            )
        if isinstance(refit, GAM) and has_random_effects(training):
            values |= {f"sd({term})": value for term, value in refit.variances().select("term", "std_dev").rows()}
        return values

    return measure


def _reported(fitted: Estimator) -> Linear:
    """A smooth's coefficients depend on its knots, and a level's on its being drawn, so neither is compared."""
    return fitted._unpenalised if isinstance(fitted, GAM) else linear_of(fitted.model)


def _named(result: Any) -> dict[str, float]:
    try:
        if isinstance(result, Mapping):
            return {str(name): np.nan if value is None else float(value) for name, value in result.items()}
        values = np.asarray(result, float).ravel()
    except (TypeError, ValueError):
        raise FitwellError("`statistic` must return a number, an array, or a dictionary of numbers.") from None
    names = ["statistic"] if len(values) == 1 else [f"statistic[{at + 1}]" for at in range(len(values))]
    return dict(zip(names, values.tolist(), strict=True))


def _coefficients(linear: Linear, design: Design, training: Training) -> dict[str, float]:
    """On the terms of `design`: 0 if the term was not selected, and NaN if the coefficient is not identified."""
    references = _references(design)
    if any(references.get(label, level) != level for label, level in _references(linear.design).items()):
        table = _rebased(linear, design, training)
    else:
        own = linear.coefficients.reshape(len(linear.coefficients), -1).copy()
        own[list(linear.aliased)] = np.nan
        table = np.zeros((design.layout.width, own.shape[1]))
        place = {name: at for at, name in enumerate(design.names)}
        for label, span in design.groups.items():
            table[span] = np.nan if label in linear.design.groups else 0
        for name, values in zip(linear.design.names, own, strict=True):
            if name in place:
                table[place[name]] = values
    suffixes = [f" ({name})" for name in training.task.classes] if training.task.linear_predictors > 1 else [""]
    names = [name + suffix for suffix in suffixes for name in design.names]
    return dict(zip(names, table.T.ravel().tolist(), strict=True))


def _rebased(linear: Linear, design: Design, training: Training) -> Floats:
    """A replicate that took another reference level, as the coefficients on `design` that give the same η."""

    def solved(column: int) -> Floats:
        def block(frame: pl.DataFrame) -> Block:
            eta = linear.eta(frame).reshape(len(frame), -1)[:, column]
            rows = design.encode(frame)
            return replace(rows, y=eta, offset=np.zeros(len(eta))).take(np.isfinite(eta))

        solution = solve(Problem.of(training.rows.map(block)), Gaussian(link="identity"))
        return np.where(solution.null_space.any(axis=1), np.nan, solution.coefficients)

    return np.column_stack([solved(column) for column in range(np.size(linear.coefficients[0]))])


def _references(design: Design) -> dict[str, str]:
    factors = (part for term in design.terms for part in term.variables if isinstance(part, Factor))
    return {part.label: part.levels[part.reference] for part in factors if part.reference is not None}
