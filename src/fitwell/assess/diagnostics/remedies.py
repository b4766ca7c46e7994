"""Changes to a regression that a check proposes: how each is fitted, and the code that applies it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.design.formula import Formula, label_of, parse
from fitwell.design.preparation import Preparation
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.glm import GLM
from fitwell.learn.penalised.gam import GAM
from fitwell.learn.roles import ROLES
from fitwell.learn.training import Training
from fitwell.table.source import OFFSET, ROW, WEIGHT, Y

Regression = GLM | GAM
Aim = Literal["loss", "likelihood", "simplicity", "errors", "estimates"]

_MIN_SQUARE = 1e-9  # of the mean square, since a gamma model takes no zero


def formula_of(glm: GLM, training: Training) -> Formula:
    """The terms that the fit has, which after a selection are fewer than it was given."""
    kept = glm.linear.design.groups
    return training.formula.with_terms(term for term in training.formula.terms if label_of(term) in kept)


def restated(fitted: Regression, training: Training) -> Regression:
    """An unfitted GAM or plain GLM of the same terms, whose own options say all that the Task does."""
    task = fitted.model.task
    family = task.family
    named = task.classes not in ((), ("0", "1"), ("false", "true"))
    kind = GAM if isinstance(fitted, GAM) else GLM
    options: dict[str, Any] = {option.name: getattr(fitted, option.name) for option in fields(kind)}
    options |= task.roles | {
        "formula": str(formula_of(fitted, training) if isinstance(fitted, GLM) else training.formula),
        "family": family.name,
        "link": None if family.link == family.links[0] else family.link,
        "power": family.parameters.get("power"),
        "positive": task.classes[-1] if named else None,
    }
    return kind(**options)


@dataclass(frozen=True)
class HeldOutPrediction:
    """For rows that a fit did not see: their means, and the log density of their targets if it was asked for."""

    mean: Floats
    log_density: Floats


@dataclass(frozen=True)
class Remedy:
    """A regression with other `options`, the formula among them, and `without` some rows.

    Its `aim` says how it is judged: by a lower cross-validated loss; by a higher cross-validated likelihood, if it
    changes the distribution more than the means; by costing no loss (simplicity); or by what it does to the errors or
    the estimates.
    """

    description: str
    aim: Aim
    options: Mapping[str, Any] = field(default_factory=dict)
    without: tuple[int, ...] = ()

    def suits(self, base: Regression) -> bool:
        """Whether the estimator has these options: a GAM has no robust errors, for one."""
        return self.options.keys() <= {option.name for option in fields(base)}

    def estimator(self, base: Regression) -> Regression:
        return replace(base, **self.options)

    def fit(self, base: Regression, training: Training) -> Regression:
        estimator = self.estimator(base)
        if self.without:
            training = training.where(lambda frame: ~np.isin(frame[ROW].to_numpy(), self.without))
        formula = parse(estimator.formula or "", list(training.column_stats.schema))
        task = replace(training.task, family=estimator._chosen_family())
        return estimator._fit_training(replace(training, formula=formula, task=task))

    def forecast(self, base: Regression, training: Training, rows: pl.DataFrame, densities: bool) -> HeldOutPrediction:
        return _forecast(self.fit(base, training), rows, densities)

    def code(self, base: Regression) -> str:
        """Python that takes the table `data` and leaves the fitted model `remedied`."""
        call = _call(self.estimator(base))
        if not self.without:
            return f"import fitwell as fw\n\nremedied = {call}.fit(data)"
        return (
            "import polars as pl\nimport fitwell as fw\n\n"
            f"rows = fw.read(data).filter(~pl.int_range(1, pl.len() + 1).is_in({list(self.without)}))\n"
            f"remedied = {call}.fit(rows)"
        )


@dataclass(frozen=True)
class LogTargetRemedy(Remedy):
    """Least squares on log(y), judged as a lognormal model of y, whose mean is exp(μ + σ² / 2)."""

    def fit(self, base: Regression, training: Training) -> Regression:
        return super().fit(base, training.with_rows(training.rows.map(_logged)))

    def forecast(self, base: Regression, training: Training, rows: pl.DataFrame, densities: bool) -> HeldOutPrediction:
        fit = self.fit(base, training)
        rows = _logged(rows)
        logs = _forecast(fit, rows, densities)
        variance = fit.fit_.dispersion / rows[WEIGHT].to_numpy()
        return HeldOutPrediction(np.exp(logs.mean + variance / 2), logs.log_density - rows[Y].to_numpy())


@dataclass(frozen=True)
class Reweighting(Remedy):
    """Weighted least squares. A gamma model of the squared residuals, with the terms `spread`, gives the weights."""

    target: str = ""
    spread: str = "1"

    def fit(self, base: Regression, training: Training) -> Regression:
        return self._fits(base, training)[0]

    def forecast(self, base: Regression, training: Training, rows: pl.DataFrame, densities: bool) -> HeldOutPrediction:
        fit, spread = self._fits(base, training)
        return _forecast(fit, _reweighted(spread, rows), densities)

    def code(self, base: Regression) -> str:
        weight = f"rows[{base.weights!r}].to_numpy()" if base.weights else ""
        return (
            "import numpy as np\nimport fitwell as fw\n\n"
            "rows = fw.read(data)\n"
            f"first = {_call(base)}.fit(rows)\n"
            f"squares = {weight and weight + ' * '}(rows[{self.target!r}].to_numpy() - first.predict(rows)) ** 2\n"
            f"squares = np.maximum(squares, {_MIN_SQUARE} * np.nanmean(squares))\n"
            f"spread = {_call(self._spread(base))}.fit(rows, squares)\n"
            f"rows = rows.with_columns(fitted_precision={weight or 1} / spread.predict(rows))\n"
            f"remedied = {_call(replace(self.estimator(base), weights='fitted_precision'))}.fit(rows)"
        )

    def _spread(self, base: Regression) -> Regression:
        return GLM(f"~ {self.spread}", family="gamma", preparation=base.preparation)

    def _fits(self, base: Regression, training: Training) -> tuple[Regression, Regression]:
        first = Remedy("", self.aim).fit(base, training)
        least = _MIN_SQUARE * first.fit_.deviance / first.fit_.rows

        def squared(frame: pl.DataFrame) -> pl.DataFrame:
            squares = frame[WEIGHT].to_numpy() * (frame[Y].to_numpy() - first.model.mean(frame)) ** 2
            return frame.with_columns(**{Y: np.maximum(squares, least), WEIGHT: pl.lit(1.0), OFFSET: pl.lit(0.0)})

        spread = Remedy("", self.aim).fit(self._spread(base), training.with_rows(training.rows.map(squared)))
        rows = training.rows.map(lambda frame: _reweighted(spread, frame))
        return super().fit(base, training.with_rows(rows)), spread


def _logged(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(Y).log())


def _reweighted(spread: Regression, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(WEIGHT) / np.exp(spread.model.predictor.eta(frame)))


def _forecast(fit: Regression, rows: pl.DataFrame, densities: bool) -> HeldOutPrediction:
    task = fit.model.task
    mean = fit.model.mean(rows)
    if not densities:
        return HeldOutPrediction(mean, np.zeros(len(rows)))
    outcomes = Outcomes(task, rows)
    distribution = task.family.distribution(mean, outcomes.precision, fit.fit_.dispersion)
    return HeldOutPrediction(mean, distribution.log_density(outcomes.y))


def _call(value: Regression | Preparation) -> str:
    """The expression that builds a value, without the options that are at their defaults.

    Values that were given for a role are written as a variable of that name.
    """
    arguments = []
    for option in fields(value):
        now = getattr(value, option.name)
        if option.name in ROLES and np.ndim(now):
            arguments.append(f"{option.name}={option.name}")
        elif now != option.default:
            text = _call(now) if isinstance(now, Preparation) else repr(now)
            arguments.append(text if option.name == "formula" else f"{option.name}={text}")
    return f"fw.{type(value).__name__}({', '.join(arguments)})"
