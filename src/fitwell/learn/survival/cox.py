"""Cox's model of proportional hazards."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from math import isfinite, log, nan
from typing import Any, Literal

import numpy as np
import polars as pl

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError, require_choice, warn
from fitwell.core.families import Poisson
from fitwell.core.families.distribution import is_whole
from fitwell.core.finding import Finding
from fitwell.core.survival import Survival
from fitwell.core.words import counted, listed
from fitwell.design import factors
from fitwell.design.build import MAX_COLUMNS
from fitwell.design.nodes import Column, evaluate
from fitwell.design.terms import Design, Term
from fitwell.engine.cox import CoxSolution, RiskSets
from fitwell.engine.newton import MAX_COLUMNS as MAX_COEFFICIENTS
from fitwell.fitted.coefficients import critical, ratio_table
from fitwell.fitted.covariance import covariance_table
from fitwell.fitted.hypotheses import Test, results_table
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.statistics import Fit
from fitwell.fitted.summary import Summary, described, summary
from fitwell.fitted.survival import checked_times, curve_table, horizon_task, log_hazards, strata_of, survival_of
from fitwell.fitted.wald import Hypothesis
from fitwell.learn.inference.covariance import few_clusters
from fitwell.learn.inference.regression import Regression
from fitwell.learn.likelihood import aliasing, named_columns
from fitwell.learn.survival.events import choose_horizon, find_event, origin_of, require_durations, resolution_of
from fitwell.learn.survival.hazards import StepHazards
from fitwell.learn.survival.risk_sets import FollowUp
from fitwell.learn.survival.rows import observed_rows, with_known
from fitwell.learn.training import Training
from fitwell.table.schema import find_column
from fitwell.table.source import OFFSET, WEIGHT, Y, collect


@dataclass(eq=False, repr=False)
class Cox(Regression):
    """The hazard h(t | x) = h₀(t) exp(x'β + offset), by partial likelihood, with the numbers of R's `coxph`.

    `predict` gives the chance of the event by the `horizon`, and `score` the concordance.

    Parameters
    ----------
    formula : str
        The column of durations on the left, as in "days ~ age + treatment".
    event : str
        The column that says whether each duration ended in the event, or was censored.
    positive : str or float, optional
        Its value for the event. By default that is the greater number, or the label that does not speak of censoring.
    strata : str or sequence of str, optional
        Columns whose every combination has its own baseline hazard.
    ties : {"efron", "breslow"}
        How events at one time share their risk set.
    horizon : float, optional
        By default a round number near the median duration.
    cov : {"classical", "HC0", "cluster"}, optional
        By default "cluster" if there is a `group` or a `cluster`, and "HC0" if some `weights` are not whole.
    offset, weights, group, cluster, preparation
        As for `GLM`. A Cox model has no `family`, `link`, `power`, `exposure` or `lags`.

    Examples
    --------
    >>> model = Cox("days ~ age + treatment", event="died", strata="clinic", horizon=365).fit(data)
    >>> model.hazard_ratios(), model.tests(data), model.survival(new, [90, 365])
    """

    _: KW_ONLY
    event: str | None = None
    strata: str | Sequence[str] = ()
    ties: Literal["efron", "breslow"] = "efron"
    horizon: float | None = None

    def training(self, X: Any, y: Any = None, sample_weight: Any = None) -> Training:
        """Refused, since what resamples an estimator needs a loss for each row, and a partial likelihood has none."""
        raise FitwellError(
            "A Cox model has no loss or residual for each row, so it cannot be resampled, wrapped or plotted by "
            "residuals. Cross-validate it with scikit-learn's cross_val_score, or study with `event`."
        )

    def _fit_table(self, table: Any, y: Any, sample_weight: Any) -> None:
        if re.search(r"\b(Surv|strata|cluster)\(", str(self.formula)):
            raise FitwellError(
                "R's Surv(time, status) ~ x + strata(a) + cluster(b) is written "
                "Cox('time ~ x', event='status', strata='a', group='b')."
            )
        for name in ("family", "link", "power", "exposure", "lags"):
            if getattr(self, name) is not None and str(getattr(self, name)) != Regression.family:
                raise FitwellError(f"A Cox model has no `{name}`. Leave it out.")
        require_choice("treatment of ties", self.ties, ("efron", "breslow"))
        training = replace(self, positive=None)._intake(table, y, sample_weight)
        columns = list(training.inputs.kinds)
        self._fit_own(with_known(training, [self._event(columns), *self._strata(columns)]))

    def _carried(self, columns: list[str]) -> tuple[str, ...]:
        return (*super()._carried(columns), self._event(columns), *self._strata(columns))

    def learn(self, training: Training) -> tuple[Model, list[Finding]]:
        if not isinstance(training.response, Column):
            raise FitwellError(f"The durations must be a column, not `{training.task.target}`. Add it to the table.")
        duration = training.response.name
        name = self._event(list(training.inputs.kinds))
        require_durations(training.column_stats, duration)
        event = find_event(training.column_stats, name, self.positive)
        strata = self._strata_term(training)
        design = self._design(training, name, strata)
        rows = training.rows.map(lambda frame: frame.with_columns(pl.Series(Y, evaluate(event.node, frame))))
        follow_up = FollowUp(rows.cache(), duration, design, strata, self.ties == "efron")
        horizon = choose_horizon(training.column_stats, duration, float(follow_up.event_times[0]), self.horizon)

        solution = follow_up.likelihood.solve()
        sets = follow_up.likelihood.risk_sets(solution.minimum.beta)
        root, errors, findings = self._root(training, follow_up, sets, solution)
        aliased = tuple(np.flatnonzero(solution.aliased).tolist())
        self.effects_ = Linear(replace(design, intercept=False), sets.beta, root, aliased, solution.null_space)
        self.fit_ = _fit_of(training.count, solution, self.effects_, errors)
        self.concordance_ = follow_up.concordance(replace(self.effects_, aliased=()))
        self.hazards_ = StepHazards.of(sets, follow_up.shift[1:])

        resolution = resolution_of(follow_up.event_times)
        origin = origin_of(training.column_stats, duration, resolution)
        longest = training.column_stats.moments(training.response).most
        baselines = self.hazards_.baselines(1 if strata is None else strata.width, origin, horizon, longest)
        survival = Survival(duration, event.label, horizon, resolution, baselines)
        task = horizon_task(replace(training.task, target=name, survival=survival))
        predictor = self.hazards_.predictor(self.effects_, strata, sets.cells.stratum, horizon)
        model = Model(task, training.inputs, event.node, predictor)
        return model, [*event.findings, *_doubts(self.effects_.design, solution), *findings]

    @property
    def linear(self) -> Linear:
        self._require_fitted()
        return self.effects_

    def hazard_ratios(self, level: float = 0.95) -> pl.DataFrame:
        """exp(β), the factor by which a term multiplies the hazard, with reference levels."""
        return ratio_table(self.linear, self.coefficients(level), "hazard_ratio")

    def covariance(self) -> pl.DataFrame:
        """The covariance matrix of the `coefficients`, which is robust or clustered if their errors are."""
        return covariance_table(self.linear, self.coefficients())

    def statistics(self) -> dict[str, float]:
        """The likelihood is the partial one, and BIC counts the events. The test of all the terms is that of the
        likelihood ratio or, with robust errors, Wald's.
        """
        fit = self._fit
        events = int(self.hazards_.events[1:].sum())
        return {
            "n": fit.rows,
            "events": events,
            "log_likelihood": -fit.deviance / 2,
            "null_log_likelihood": -fit.null_deviance / 2,
            "aic": fit.criterion(2),
            "bic": fit.criterion(log(events)),
            "concordance": self.concordance_.value,
            "concordance_std_error": self.concordance_.se,
            "chi2_statistic": fit.overall.statistic,
            "chi2_p_value": fit.overall.p_value,
            "iterations": fit.steps,
            "converged": fit.converged,
        }

    def summary(self) -> Summary:
        fit = self._fit
        values = self.statistics()
        task = self.model.task
        lines = [survival_of(self.model).described(task.target), f"Events: {values['events']:,}"]
        if strata := self._strata(list(self.model.inputs.kinds)):
            lines.append(f"Strata: {listed(strata)}")
        if fit.errors != "classical":
            lines.append(f"Standard errors: {fit.errors}")
        if isfinite(fit.overall.p_value):
            lines.append(f"All terms together: {described(fit.overall)}")
        lines += [
            f"Concordance: {values['concordance']:.3f} (standard error {values['concordance_std_error']:.3f})",
            f"Log partial likelihood: {values['log_likelihood']:,.2f}, AIC: {values['aic']:,.2f}",
        ]
        title = f"Cox model, with {self.ties.capitalize()}'s ties"
        design = replace(self.linear.design, intercept=True)  # so that the formula is not written with a 0
        task = replace(task, target=task.outcome)
        return summary(title, task, design, fit, self._coefficient_table(), lines, self.findings_)

    def tests(self, data: Any) -> pl.DataFrame:
        """The test of proportional hazards by term and for all, as R's `cox.zph`. Give the rows that were fitted."""
        follow_up = self._follow_up(data)
        if (count := follow_up.rows.length) != self._fit.rows:
            warn(f"These {count:,} rows are not the {self._fit.rows:,} that the model was fitted to. Give those.")
        return results_table(follow_up.proportional_hazards(self.linear), "term").drop("df_residual")

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The concordance on a table that has the durations and the events."""
        if y is not None or sample_weight is not None:
            raise FitwellError("Give a Cox model its durations, events and weights as columns of the table.")
        return self._follow_up(X).concordance(self.linear).value

    def baseline_hazard(self) -> pl.DataFrame:
        """The `cumulative_hazard` at each `time` of an event in each `stratum`, where every column is 0."""
        beta = self.linear.coefficients
        steps = self.hazards_
        table = pl.DataFrame({"time": steps.time, "cumulative_hazard": steps.hazard * np.exp(-steps.centre @ beta)})[1:]
        if (strata := self._fitted_strata) is None:
            return table
        return table.insert_column(0, pl.Series("stratum", strata.names).gather(steps.stratum[1:]))

    def survival(self, data: Any, times: Any = None, level: float = 0.95) -> pl.DataFrame:
        """Each row's chance of lasting past some times.

        Parameters
        ----------
        data : table
            New rows, which need no duration or event.
        times : float or sequence of float, optional
            By default the horizon.
        level : float
            Of the bounds, which are set on the log-log scale.

        Returns
        -------
        polars.DataFrame
            `row`, `time`, `survival`, `lower` and `upper`, which are null past the longest duration.
        """
        model = self.model
        survival = survival_of(model)
        times = checked_times(survival.horizon if times is None else times)
        frame = collect(model.rows(self._new_rows(data)))
        steps = self.hazards_
        effects = self.linear
        assert effects.root is not None
        x = effects.design.matrix(frame)
        places = steps.places(strata_of(model, frame), times)
        risk = np.exp((x - steps.centre) @ effects.coefficients + frame[OFFSET].to_numpy())
        is_known = np.isfinite(log_hazards(model, frame))[:, None] & (times <= survival.baselines[0].times[-1])
        hazard = np.where(is_known, steps.hazard[places] * risk[:, None], np.nan)
        with np.errstate(over="ignore", invalid="ignore"):
            margin = np.exp(critical(level) * steps.log_errors(places, x, effects.root) * (hazard > 0))
            hazards = {"survival": hazard, "lower": hazard * margin, "upper": hazard / margin}
        return curve_table(frame, times, {name: np.exp(-values) for name, values in hazards.items()})

    def _event(self, columns: list[str]) -> str:
        if not isinstance(self.event, str):
            raise FitwellError("Name the column that says whether each duration ended in the event, as event='died'.")
        return find_column(self.event, columns, "given as the event")

    def _strata(self, columns: list[str]) -> list[str]:
        names = [self.strata] if isinstance(self.strata, str) else self.strata or []
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise FitwellError("`strata` must be the name of a column, or a list of those.")
        return list(dict.fromkeys(find_column(name, columns, "given as a stratum") for name in names))

    def _strata_term(self, training: Training) -> Term | None:
        names = self._strata(list(training.inputs.kinds))
        levels = [replace(factors.levels(training.column_stats, name, Column(name)), reference=None) for name in names]
        term = Term(":".join(names), tuple(levels))
        if term.width > MAX_COLUMNS or (len(names) > 1 and term.width > MAX_COEFFICIENTS):
            raise FitwellError(f"{listed(names)} cross into {term.width:,} strata. Join them in one column.")
        return term if term.width > 1 else None

    @property
    def _fitted_strata(self) -> Term | None:
        linear = self.model.predictor.linear
        return None if linear is None or linear.design.intercept else linear.design.terms[0]

    def _design(self, training: Training, event: str, strata: Term | None) -> Design:
        """Without the terms that the strata absorb, and without the event, which `.` brings in."""
        terms = [term for term in training.formula.terms if [atom.label for atom in term] != [event]]
        formula = replace(training.formula.with_terms(terms), intercept=True)
        if event in (*formula.columns, training.task.target):
            raise FitwellError(f"`{event}` marks the event, so it cannot be in the formula too.")
        design = replace(training, formula=formula).design(self.preparation)
        absorbed = set(strata.columns if strata else ())
        design = Design(tuple(term for term in design.terms if not set(term.columns) <= absorbed))
        if design.layout.width > MAX_COEFFICIENTS:
            raise FitwellError(
                f"The model has {design.layout.width:,} coefficients, and a Cox model takes at most "
                f"{MAX_COEFFICIENTS:,}. Merge levels, or make a factor's levels strata."
            )
        return design

    def _root(
        self, training: Training, follow_up: FollowUp, sets: RiskSets, solution: CoxSolution
    ) -> tuple[Floats, str, list[Finding]]:
        """The root of the covariance, what to call it, and any doubt about it."""
        best = solution.minimum
        root = best.inverse.root()
        cov = self.cov
        if cov is None and (self.cluster or training.task.group):
            cov = "cluster"
        elif cov is None and not follow_up.rows.reduce(lambda frame: is_whole(frame[WEIGHT].to_numpy()), min):
            cov = "HC0"
        covariance = replace(self, cov=cov)._covariance(training.task, list(training.inputs.kinds))
        require_choice("covariance of a Cox model", covariance.kind, ("classical", "HC0", "cluster"))
        errors = covariance.kind
        findings = []
        if covariance.is_robust:
            products, clusters = follow_up.score_products(sets, covariance.column)
            values, vectors = np.linalg.eigh(root.T @ products @ root)
            root = root @ (vectors * np.sqrt(np.maximum(values, 0)))
            if covariance.column:
                errors = f"clustered by {covariance.column} ({clusters:,} clusters)"
                findings = few_clusters(covariance.column, clusters)
        root[best.diverging | (not best.converged and not best.diverging.any())] = nan
        return root, errors, findings

    def _follow_up(self, data: Any) -> FollowUp:
        rows = observed_rows(self.model, self._new_rows(data))
        design = replace(self.linear.design, intercept=True)
        return FollowUp(rows, survival_of(self.model).duration, design, self._fitted_strata, self.ties == "efron")


def _fit_of(rows: int, solution: CoxSolution, effects: Linear, errors: str) -> Fit:
    best = solution.minimum
    wald = None
    if not best.converged and not best.diverging.any():
        wald = Test(nan, nan)
    elif errors != "classical":
        wald = Hypothesis.none_of(effects, range(len(best.beta))).test(effects, np.inf)
    return Fit(
        Poisson(link="log"),
        rows,
        rank=int(np.count_nonzero(~solution.aliased)),
        null_rank=0,
        deviance=best.sums.deviance,
        null_deviance=-2 * solution.null_log_likelihood,
        pearson=nan,
        log_likelihood=-best.sums.deviance / 2,
        steps=best.steps,
        converged=best.converged,
        errors=errors,
        wald=wald,
    )


def _doubts(design: Design, solution: CoxSolution) -> list[Finding]:
    best = solution.minimum
    findings = aliasing(design, solution.aliased) if design.terms else []
    if best.diverging.any():
        names, columns = named_columns(design, best.diverging)
        message = (
            f"The likelihood rises without end in {listed(columns)}, as when a level has no event, so {listed(names)} "
            f"{'has' if len(names) == 1 else 'have'} no finite estimate, and no valid test."
        )
        findings.append(Finding("separation", "danger", message, "Merge levels, or drop the term.", columns))
    elif not best.converged:
        message = f"The fit did not converge: after {counted(best.steps, 'step')}, its estimates are not valid."
        findings.append(Finding("not-converged", "danger", message, "Use fewer terms."))
    return findings
