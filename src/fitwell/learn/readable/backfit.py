"""The tables that the search has so far, with their residuals: changing one, or fitting all together."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from fitwell.core.arrays import Floats
from fitwell.engine.penalised.solver import PenalisedFit, PenalisedProblem, solve_penalised
from fitwell.fitted.outcomes import Outcomes
from fitwell.learn.readable.axes import Axis
from fitwell.learn.readable.effects import Effect, FineEffect, Key, Simplified
from fitwell.learn.readable.joint import Joint
from fitwell.learn.readable.residuals import Residuals
from fitwell.learn.readable.smoothing import Smoothed
from fitwell.table.source import Local

_MAX_FIRST_COLUMNS = 400  # of the first fit, whose REML steps then take 10 ms each
_TOLERANCE = 0.5  # of a fit between sweeps, in χ²: the next sweep moves it by more
_NO_EVIDENCE = 0.1  # what is left to a table that REML has shrunk away

Margin = Callable[[Simplified, float, float], float]
"""A table's gain net of its penalty, given the χ² that would be lost without it, and the evidence for it."""


class Backfit:
    """`effects` are the tables, by their axes. `null` is the intercept of the model with one mean, for each class.

    `last` is their latest fit together.
    """

    def __init__(self, rows: Outcomes, null: Floats):
        self.rows = rows
        self.null = null
        self._null_task = rows.task  # with that model's thresholds, if the classes are ordered
        self.base = null
        self.effects: dict[Key, Effect] = {}
        self.freedom = 1.0
        self.residuals = Residuals(rows, self.eta())

    def eta(self) -> Floats:
        eta = np.repeat(self.base[:, None], len(self.rows.frame), axis=1)
        for effect in self.effects.values():
            eta += effect.values.T.take(effect.coded[0], axis=1)
        return eta

    def losses(self) -> Floats:
        """Each row's deviance, which is not finite if its mean is impossible."""
        family = self.rows.task.family
        eta = self.eta()
        with np.errstate(all="ignore"):
            mean = family.mean(eta.T if len(eta) > 1 else eta[0] + self.rows.offset)
            losses = self.rows.weight * family.unit_deviance(self.rows.y, mean)
        return np.asarray(losses if family.accepts_mean(mean).all() else losses + np.inf)

    def by_importance(self, axes: Sequence[Axis]) -> list[Axis]:
        """Those with no table come last, and the coarser first, so that a region takes its effect before its towns."""
        return sorted(axes, key=lambda axis: -self.effects[axis,].size if (axis,) in self.effects else axis.size)

    def release(self, key: Key) -> None:
        if effect := self.effects.pop(key, None):
            self.residuals.add(effect.coded[0], effect.values)

    def take(self, table: Simplified) -> None:
        self.effects[table.fine.axes] = effect = table.effect()
        self.residuals.add(effect.coded[0], -effect.values)

    def hold(self, tables: Sequence[Simplified]) -> None:
        """These tables, and no others."""
        for key in [key for key, effect in self.effects.items() if effect.table not in tables]:
            self.release(key)
        for table in tables:
            if table.fine.axes not in self.effects:
                self.take(table)

    def begin(self, axes: Sequence[Axis]) -> None:
        """With all the variables at once, in a few lines each. So one that matters only beside others is found too."""
        effects = [effect for axis in axes if (effect := self._first_effect(axis))]
        effects.sort(key=lambda effect: len(effect.table) - effect.table.fine.smoothed.evidence)
        room = min(_MAX_FIRST_COLUMNS / max(len(self.base) - 1, 1), len(self.rows.frame) / 2)
        count = np.searchsorted(np.cumsum([len(effect.table) for effect in effects]), room, "right")
        self.effects = {effect.table.fine.axes: effect for effect in effects[:count]}
        joint, problem = self._problem()
        problem = joint.estimating(problem)
        if not self.rows.task.classes:
            problem = replace(problem, dispersion=None, by_pearson=True)
        fit = self._solve(joint, problem)
        for key in self._needless(joint, fit, lambda table, rise, evidence: evidence - _NO_EVIDENCE, ()):
            del self.effects[key]
        self.residuals.expand(self.eta(), self.freedom)

    def promise(self, axis: Axis) -> float | None:
        """How far the χ² of the residuals in a variable's first lines lies above its mean, in standard deviations.

        It is None for a factor that has too many levels for those.
        """
        effect = self._first_effect(axis)
        if effect is None:
            return None
        fine = effect.table.fine
        freedom = max((len(effect.table) - 1) * fine.sums.classes * fine.sums.share, 1)
        return float((fine.smoothed.evidence - freedom) / (2 * freedom) ** 0.5)

    def _first_effect(self, axis: Axis) -> Effect | None:
        lines = axis.first_lines()
        if lines is None:
            return None
        sums = self.residuals.sums(axis.code, axis.size)
        values = lines.fitted(sums.total / np.maximum(sums.weight, np.finfo(float).tiny), sums.weight)
        smoothed = Smoothed(values, sums.distance(values), 0.0, lines.shares)
        table = Simplified(FineEffect((axis,), axis, sums, smoothed), (lines,))
        return Effect(table, np.eye(len(lines)) - 1 / len(lines), np.zeros((len(lines), sums.classes)))

    def fit(self, margin: Margin, forced: Collection[Key]) -> None:
        """Fit the tables together, and drop those that the others make needless."""
        while True:
            joint, problem = self._problem()
            needless = self._needless(joint, self._solve(joint, problem), margin, forced)
            if not needless:
                return
            for key in needless:
                del self.effects[key]

    def _problem(self) -> tuple[Joint, PenalisedProblem]:
        effects = self.effects.values()
        joint = Joint(self.rows.task, [effect.prior.shape[1] for effect in effects])
        matrix = joint.matrix(self.rows, [effect.coded for effect in effects])
        problem = joint.problem(Local([matrix]), len(matrix), self.residuals.dispersion)
        return joint, replace(problem, tolerance=_TOLERANCE)

    def _solve(self, joint: Joint, problem: PenalisedProblem) -> PenalisedFit:
        """From the sweep's own estimates, unless a first-order step has left them worse than one mean."""
        start = replace(joint, task=self._null_task).start(self.null)
        if self.losses().sum() <= self.residuals.null_deviance:
            start = joint.from_classes(self.base, [one.coefficients for one in self.effects.values()])
        fit = solve_penalised(problem, start)
        self.last = joint, fit
        self.rows = self.residuals.rows = replace(self.rows, task=joint.fitted_task(fit.beta))
        coefficients = joint.by_class(fit.beta)
        self.base = coefficients[0]
        for (key, effect), span in zip(self.effects.items(), joint.spans, strict=True):
            self.effects[key] = replace(effect, coefficients=coefficients[span])
        # Lines that the data chose have used the freedom of the fine effects from which they were drawn.
        finely = 1 + sum(effect.table.fine.smoothed.freedom for effect in self.effects.values())
        self.freedom = max(finely, float(fit.posterior.freedom.sum()))
        self.residuals.expand(self.eta(), self.freedom)
        return fit

    def _needless(self, joint: Joint, fit: PenalisedFit, margin: Margin, forced: Collection[Key]) -> list[Key]:
        """Backward elimination. Setting a table's coefficients β to 0 adds β'V⁻¹β to the penalised deviance."""
        beta = fit.beta.copy()
        inverse = fit.posterior.factors.dense_inverse.copy()
        penalties = fit.posterior.pull(np.ones(len(beta)))
        spans = zip(self.effects, joint.spans, strict=True)
        columns = {key: joint.columns(span) for key, span in spans if key not in forced}
        gram = fit.posterior.quadratic.gram.dense
        noises = {key: self._noise(key, beta[own] @ gram[np.ix_(own, own)] @ beta[own]) for key, own in columns.items()}

        def own_margin(key: Key) -> float:
            own = columns[key]
            covariance = inverse[np.ix_(own, own)]
            rise = float(beta[own] @ np.linalg.solve(covariance, beta[own])) / noises[key]
            evidence = rise + float(np.linalg.slogdet(covariance)[1] + np.log(penalties[own]).sum())
            return margin(self.effects[key].table, rise, evidence)

        needless = []
        while columns and own_margin(key := min(columns, key=own_margin)) < 0:
            needless.append(key)
            own = columns.pop(key)
            moves = np.linalg.solve(inverse[np.ix_(own, own)], inverse[own]).T
            beta -= moves @ beta[own]
            inverse -= moves @ inverse[own]
        return needless

    def _noise(self, key: Key, square: float) -> float:
        """What turns a table's Wald statistic into a χ². Its effects have this weighted sum of squares in the fit.

        A table that predicts classes almost perfectly has almost no weight left there, but the residuals keep some.
        """
        effect = self.effects[key]
        noise = self.residuals.dispersion * effect.table.fine.sums.inflation
        if not self.rows.task.family.has_classes:
            return noise
        sums = self.residuals.sums(effect.coded[0], len(effect.values))
        return noise * min(max(square / (sums.distance(effect.values) * sums.dispersion + 1e-300), 1e-12), 1)
