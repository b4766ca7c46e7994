"""Instrumental variables, by two-stage least squares."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import isfinite
from typing import Any

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError, suggestion
from fitwell.core.finding import Finding
from fitwell.core.words import figure, listed
from fitwell.design.build import learn_design
from fitwell.design.formula import Formula, Product, label_of, parse, quoted
from fitwell.fitted.hypotheses import Test, results_table
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.statistics import Fit
from fitwell.fitted.summary import Summary, described
from fitwell.fitted.wald import Hypothesis
from fitwell.learn.inference.regression import Regression
from fitwell.learn.inference.rows import usable_rows
from fitwell.learn.inference.two_stage import Stages, TwoStage
from fitwell.learn.likelihood import aliasing
from fitwell.learn.training import Training

_WEAK = 10  # Staiger and Stock's rule of thumb for the first-stage F


@dataclass(eq=False, repr=False)
class IV(Regression):
    """Instrumental variables, by two-stage least squares: y = Xβ + error, where some of X is related to the error.

    Parameters
    ----------
    endogenous
        The columns that are related to the error. Every term that reads one is endogenous.
    instruments
        Columns, or terms as in a formula, that are related to those and not to the error.
    cov, cluster, lags
        As for `GLM`.
    formula, family, link, power, positive, exposure, offset, weights, group, time, preparation
        As for `GLM`, but only for least squares.

    Examples
    --------
    >>> fw.IV("wage ~ schooling + age", endogenous=["schooling"], instruments=["distance"]).fit(workers).summary()
    """

    _: KW_ONLY
    endogenous: str | Sequence[str] = ()
    instruments: str | Sequence[str] = ()

    def _carried(self, columns: list[str]) -> tuple[str, ...]:
        return (*super()._carried(columns), *self._instruments(columns).columns)

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        task = training.task
        columns = list(training.inputs.kinds)
        if not task.family.is_least_squares:
            raise FitwellError("Two-stage least squares is for the gaussian family with the identity link.")
        covariance = self._covariance(task, columns)
        self.stages_ = self._stages(training, columns)
        result = TwoStage.of(self.stages_, training.rows)
        design = self.stages_.structural
        self.tests_ = result.tests
        fit = Fit(
            task.family,
            training.count,
            result.rank,
            int(design.intercept),
            result.rss,
            result.tss,
            result.rss,
            None,
            1,
            True,
        )
        root = result.information.raw_root * np.sqrt(fit.dispersion)
        findings = aliasing(design, result.aliased)
        if covariance.is_robust:
            sandwich = covariance.sandwich(result.information, training.rows)
            root = sandwich.root
            fit = replace(fit, errors=sandwich.description, cluster_df=sandwich.df)
            findings += sandwich.findings
        linear = Linear(
            design, result.coefficients, root, tuple(np.flatnonzero(result.aliased).tolist()), result.null_space
        )
        self.fit_ = replace(
            fit, wald=Hypothesis.none_of(linear, range(design.intercept, len(root))).test(linear, fit.test_df)
        )
        return training.model(linear), findings + _findings(result.tests, self.stages_)

    def statistics(self) -> dict[str, float]:
        """R² is from the structural residuals, and may be negative. The F test is Wald's."""
        return self._fit.statistics()

    def tests(self, data: Any) -> pl.DataFrame:
        """`weak_instruments`, `wu_hausman` and `sargan`, which assume independent errors of one variance.

        With several endogenous columns, `weak_instruments` is Cragg and Donald's F, and each has a row of its own too.
        """
        rows = usable_rows(self.model, data, not self._keeps_missing())
        return results_table(TwoStage.of(self.stages_, rows).tests)

    def summary(self) -> Summary:
        """The coefficients and the tests of the instruments, as text."""
        fit = self._fit
        stages = self.stages_
        lines = [
            f"Endogenous: {listed(stages.endogenous, 20)}; instruments: {listed(stages.excluded, 20)}",
            f"Residual standard error: {figure(fit.dispersion**0.5, 4)} on {fit.df_residual:,} degrees of freedom",
        ]
        names = {"weak_instruments": "Strength of the instruments", "wu_hausman": "Wu-Hausman", "sargan": "Sargan"}
        tests = {"All terms together": fit.overall} | {names[key]: self.tests_[key] for key in names}
        lines += [f"{name}: {described(test)}" for name, test in tests.items() if isfinite(test.p_value)]
        return self._summary("Two-stage least squares", lines)

    def _instruments(self, columns: list[str]) -> Formula:
        terms = [quoted(text) if text in columns else text for text in _names("instruments", self.instruments)]
        return parse("~ " + " + ".join(terms), columns)

    def _stages(self, training: Training, columns: list[str]) -> Stages:
        formula = training.formula
        excluded = self._instruments(columns)
        named = _names("endogenous", self.endogenous)
        known = [*formula.columns, *formula.labels]
        for name in named:
            if name not in known:
                raise FitwellError(f"The endogenous `{name}` is not in the formula. {suggestion(name, known)}")

        def is_endogenous(term: Product) -> bool:
            return any(name in (label_of(term), atom.label, *atom.columns) for atom in term for name in named)

        assert formula.response is not None
        for term in excluded.terms:
            if (
                term in formula.terms
                or is_endogenous(term)
                or any(set(a.columns) & set(formula.response.columns) for a in term)
            ):
                raise FitwellError(
                    f"`{label_of(term)}` cannot be an instrument, as it is in the formula or reads the target or an "
                    "endogenous column. An instrument must reach the target only through the endogenous terms."
                )
        exogenous = [term for term in formula.terms if not is_endogenous(term)]
        first = learn_design(formula.with_terms([*exogenous, *excluded.terms]), training.column_stats, self.preparation)
        labels = tuple(label_of(term) for term in formula.terms if is_endogenous(term))
        return Stages(training.design(self.preparation), first, labels, tuple(excluded.labels))


def _names(option: str, given: str | Sequence[str]) -> list[str]:
    names = [given] if isinstance(given, str) else list(given or ())
    if not names or not all(isinstance(name, str) for name in names):
        raise FitwellError(f"`{option}` must name at least one column, as in {option}=['x'].")
    return names


def _findings(tests: dict[str, Test], stages: Stages) -> list[Finding]:
    findings = []
    strength = tests["weak_instruments"].statistic
    sargan = tests["sargan"].p_value
    if strength < _WEAK:
        message = (
            f"The instruments say little about {listed(stages.endogenous)} (first-stage F {figure(strength)}, below "
            f"{_WEAK}), so the estimates lean towards those of least squares, and their intervals are not reliable."
        )
        findings.append(Finding("weak-instruments", "danger", message, "Find stronger ones.", evidence={"f": strength}))
    if sargan < 0.01:
        message = f"The instruments disagree about the effect (Sargan's test, p = {figure(sargan, 2)})."
        findings.append(Finding("invalid-instruments", "warning", message, "One may reach the target by another path."))
    return findings
