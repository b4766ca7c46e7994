"""Generalised additive and mixed models."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats, Ints
from fitwell.core.errors import require_choice
from fitwell.core.finding import Finding
from fitwell.core.words import counted, figure
from fitwell.design.penalised.build import PenalisedDesign
from fitwell.design.penalised.random import RandomEffect
from fitwell.design.penalised.smooths import Smooth
from fitwell.design.terms import Design
from fitwell.engine.cholesky import cholesky, null_space
from fitwell.engine.newton import raw_null_space
from fitwell.fitted.coefficients import coefficient_table, wald_table
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.statistics import Fit
from fitwell.fitted.summary import Summary, summary, text_table
from fitwell.learn.estimator import Estimator
from fitwell.learn.inference.intervals import intervals
from fitwell.learn.inference.rows import linear_of
from fitwell.learn.level import off_balance
from fitwell.learn.likelihood import constant_of, log_likelihood, of_extra_parameter, solve_design
from fitwell.learn.penalised.components import Components
from fitwell.learn.penalised.curves import curve_table
from fitwell.learn.penalised.findings import diverging, fit_findings
from fitwell.learn.penalised.fitting import PenalisedModelFit, fit_penalised
from fitwell.learn.penalised.significance import smooth_table
from fitwell.learn.training import Training

_MAX_STORED_COVARIANCE = 400  # coefficients, whose covariance takes about a megabyte of a saved model


@dataclass(eq=False, repr=False)
class GAM(Estimator):
    """A GLM with smooth curves, surfaces and random effects, whose smoothness and variances are estimated by REML.

    Beside a GLM's terms, the formula takes `s(x)`, `te(x, z)`, `ti(x, z)`, `geo(long, lat)`, `(1 | g)` and
    `(1 + x | g)`. The answers are those of mgcv with cubic regression splines and, for least squares, of lme4. Knots
    lie evenly through a variable's distinct values, and `k=[4, 8]` gives their numbers along each variable. A factor
    in `by` joins the formula. Under a `preparation`, a missing group is a level, and a smooth's variables are not
    scaled.

    Parameters
    ----------
    select : bool
        Also penalise each smooth's straight line, so that the whole term can shrink to nothing.
    power : float or "estimate", optional
        The Tweedie power.
    formula, family, link, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`.

    Examples
    --------
    >>> gam = fw.GAM("claims ~ s(age) + fuel + (1 | region)", family="poisson", exposure="years").fit(policies)
    >>> gam.smooths()
    >>> gam.random_effects("region")
    """

    _: KW_ONLY
    power: float | Literal["estimate"] | None = None  # type: ignore[assignment]
    select: bool = False

    _can_estimate_power: ClassVar[bool] = True

    def _likelihood_fit(self) -> Fit:
        return self.fit_

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        task = training.task
        predictors = task.free_predictors
        design = PenalisedDesign.learn(
            training.formula, training.column_stats, self.preparation, self.select, predictors
        )
        self.fitted_ = fitted = fit_penalised(training, design, self.power == "estimate")
        family = fitted.family
        plain = design.plain
        has_constant = plain.intercept or (plain.layout.width > 0 and constant_of(training, plain) is not None)
        self.fit_ = Fit(
            family,
            training.count,
            fitted.edf,
            predictors * has_constant,
            fitted.fit.deviance,
            solve_design(training, Design(intercept=has_constant), family).deviance,
            fitted.fit.pearson,
            log_likelihood(training, family, fitted.fit.deviance),
            fitted.fit.passes,
            fitted.fit.converged,
            estimated_power=self.power == "estimate",
        )
        model = replace(training.model(_linear(fitted)), task=replace(task, family=family))
        if fitted.design.effects and family.estimates_dispersion:
            model = replace(model, test_df=0)  # each coefficient has degrees of freedom of its own, which need the fit
        findings = [*fit_findings(fitted, training), *of_extra_parameter(family, self.power == "estimate")]
        return model, [*findings, *off_balance(model, training)]

    def coefficients(self, level: float = 0.95) -> pl.DataFrame:
        """The unpenalised terms' estimates, with Wald tests and intervals.

        With random effects and an estimated dispersion, each has Satterthwaite's degrees of freedom, in `df`.
        """
        fitted = self._fitted
        table = coefficient_table(self._unpenalised, self.fit_.test_df, level, self.model.task.classes)
        if not (fitted.design.effects and fitted.family.estimates_dispersion):
            return table
        df = Components(fitted).satterthwaite(fitted.to_stored[: len(table)].toarray())
        tests = wald_table(table["estimate"].to_numpy(), table["std_error"].to_numpy(), df, level)
        return table.select("term").hstack(tests).insert_column(4, pl.Series("df", df))

    @property
    def _unpenalised(self) -> Linear:
        """The part of the predictor that has no penalty."""
        plain = self._fitted.design.plain
        linear = linear_of(self.model)
        rows = np.arange(linear.coefficients.size) % len(linear.coefficients) < plain.layout.width
        root = None if linear.root is None else linear.root[rows]
        return Linear(plain, linear.coefficients[: plain.layout.width], root, linear.aliased)

    def _redrawn(self, rng: np.random.Generator) -> Model:
        """The model with new random effects for its levels, drawn from their estimated distribution."""
        fitted = self._fitted
        coefficients = fitted.stored_coefficients(Components(fitted).redrawn(rng))
        return replace(self.model, predictor=replace(linear_of(self.model), coefficients=coefficients))

    def smooths(self) -> pl.DataFrame:
        """Each smooth's effective degrees of freedom `edf`, the most that it could have, and the test that it is 0."""
        return smooth_table(self._fitted, self.fit_.test_df)

    def curve(self, term: str, level: float = 0.95) -> pl.DataFrame:
        """A smooth's values on a grid, on the scale of the link, with a band. Name the term, or its variables.

        `near_data` marks the points that lie near some training row.
        """
        dates = [name for name, kind in self.model.inputs.kinds.items() if kind == "date"]
        return curve_table(self._fitted, self._smooth(term), self.model.task.classes, dates, level, self.fit_.test_df)

    def _smooth(self, term: str) -> Smooth:
        """The learned term of that label, such as "s(age, k=20)", or of those variables, such as "long, lat"."""
        smooths = {smooth.label: smooth for smooth in self._fitted.design.smooths}
        for smooth in list(smooths.values()):
            smooths.setdefault(", ".join(smooth.names), smooth)
        require_choice("smooth", term, smooths)
        return smooths[term]

    def variances(self, level: float = 0.95) -> pl.DataFrame:
        """Each random effect's `std_dev` with its interval, and the residual's if the family has a dispersion.

        `correlation` is that of a slope with the first effect of its term.
        """
        return Components(self._fitted).variances(level)

    @property
    def groups(self) -> list[str]:
        """What stands after the bar in each random effect."""
        return list(dict.fromkeys(effect.factor.label for effect in self._fitted.design.effects))

    def random_effects(self, group: str, level: float = 0.95) -> pl.DataFrame:
        """Each level's effects on the scale of the link, with their errors, intervals and credibility."""
        components = Components(self._fitted)
        return pl.concat(components.levels(effect, self.model.task.classes, level) for effect in self._effects(group))

    def correlations(self, group: str) -> pl.DataFrame:
        """The correlation of each pair of a group's effects: a row and a column for each."""
        return Components(self._fitted).correlations(self._effects(group))

    def statistics(self) -> dict[str, float]:
        """As a GLM's, with `edf` in place of the number of coefficients. The likelihood is given the random effects."""
        values = {"edf": self._fitted.edf} | self.fit_.statistics()
        return {name: value for name, value in values.items() if not name.endswith(("_statistic", "_p_value"))}

    def intervals(self, data: Any, kind: str = "confidence", level: float = 0.95) -> pl.DataFrame:
        """`prediction`, `lower` and `upper` for new rows: of their mean ("confidence") or outcome ("prediction").

        A row of a new level is scored as the average, and its interval includes the variance between levels.
        """
        fitted = self._fitted

        def errors(frame: pl.DataFrame) -> Floats:
            known = fitted.errors(fitted.design.stored.sparse_matrix(frame) @ fitted.to_stored)
            return np.sqrt(known**2 + Components(fitted).of_new_levels(frame))

        return intervals(self.model, self.fit_, data, kind, level, errors, fitted.design.shape.apart)

    def summary(self) -> Summary:
        """The coefficients, smooths, variances and statistics as text."""
        fitted = self._fitted
        family = fitted.family
        values = self.statistics()
        tables = []
        lines = []
        if fitted.design.smooths:
            smooths = self.smooths().with_columns(pl.col("edf", "statistic", "df").round(2))
            tables.append(text_table("Smooth terms", smooths))
        if fitted.design.effects:
            variances = self.variances().drop("variance")
            tables.append(text_table("Random effects", variances[[c.name for c in variances if c.count()]]))
            lines += [self._levels_line(group) for group in self.groups]
            if family.estimates_dispersion:
                lines.append("The t tests have Satterthwaite's degrees of freedom")
        lines.append(f"Effective degrees of freedom: {values['edf']:.2f}; deviance explained: {values['r2']:.4f}")
        extras = ["dispersion"] if family.estimates_dispersion else []
        extras += family.parameters
        if extras:
            lines.append("; ".join(f"{name}: {figure(values[name], 4)}" for name in extras).capitalize())
        if "aic" in values:
            lines.append(f"Log-likelihood: {values['log_likelihood']:,.2f}, AIC: {values['aic']:,.2f}")
        title = f"GAM: {family.name} family, {family.link} link, by REML"
        return summary(
            title, self.model.task, fitted.design.stored, self.fit_, self.coefficients(), lines, self.findings_, tables
        )

    def _levels_line(self, group: str) -> str:
        levels = self.random_effects(group)
        credibility = levels.filter(term=levels["term"][0])["credibility"].to_numpy()
        low = credibility.min()
        high = credibility.max()
        spread = f"{low:.2f}" if high - low < 0.005 else f"{low:.2f} to {high:.2f}"
        return f"`{group}`: {counted(levels['level'].n_unique(), 'level')}, with credibility {spread}"

    def _effects(self, group: str) -> list[RandomEffect]:
        require_choice("random effect", group, self.groups)
        return [effect for effect in self._fitted.design.effects if effect.factor.label == group]

    @property
    def _fitted(self) -> PenalisedModelFit:
        self._require_fitted()
        return self.fitted_


def _linear(fitted: PenalisedModelFit) -> Linear:
    design = fitted.design
    width = design.stored.layout.width
    plain = design.plain.layout.width
    kept = fitted.posterior.quadratic.kept[:plain]
    nulls = np.zeros((0, 0))
    gram = fitted.posterior.quadratic.gram.dense[:plain, :plain]
    if not kept.all() and (factor := cholesky(gram, kept)):
        nulls = raw_null_space(null_space(gram, factor), fitted.shift, design.plain.intercept)
        nulls = np.pad(nulls, ((0, width - plain), (0, 0)))
    root = _root(fitted)
    root[np.tile(np.pad(diverging(fitted), (0, width - plain)), len(root) // width)] = np.nan
    aliased = tuple(np.flatnonzero(~kept).tolist()) if nulls.size else ()
    return Linear(design.stored, fitted.stored_coefficients(fitted.fit.beta), root, aliased, nulls)


def _root(fitted: PenalisedModelFit) -> Floats:
    """S with SS' the stored coefficients' covariance. Past a size, the rows of random effects are NaN."""
    design = fitted.design
    factors = fitted.posterior.factors
    total = len(fitted.fit.beta)
    if total <= _MAX_STORED_COVARIANCE:
        columns: Ints = np.arange(total)
        inverse = factors.solve(np.eye(total))
    else:
        columns = design.in_every_predictor(np.arange(design.shape.random))
        inverse = factors.dense_inverse[np.ix_(columns, columns)]
    kept = np.diag(inverse) > 0
    lengths = np.sqrt(np.diag(inverse)[kept])
    values, vectors = np.linalg.eigh(inverse[np.ix_(kept, kept)] / lengths / lengths[:, None])
    half = lengths[:, None] * vectors * np.sqrt(fitted.dispersion * np.maximum(values, 0))
    root: Floats = fitted.to_stored[:, columns[kept]] @ half
    left_out = np.ones(total)
    left_out[columns] = 0
    root[abs(fitted.to_stored) @ left_out > 0] = np.nan
    return root
