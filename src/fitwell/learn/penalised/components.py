"""What a fit says of its random effects: their variances, each level's effect, and the uncertainty that they add."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import polars as pl
from scipy.linalg import block_diag

from fitwell.core.arrays import Floats, Ints, Mask
from fitwell.design.nodes import evaluate
from fitwell.design.penalised.random import RandomEffect
from fitwell.engine.penalised.gram import block_inverse, block_whitener, by_blocks
from fitwell.engine.penalised.likelihoods import MultinomialLikelihood
from fitwell.fitted.coefficients import critical
from fitwell.learn.penalised.curves import estimates
from fitwell.learn.penalised.fitting import PenalisedModelFit

_NO_CREDIBILITY = 1e-4  # a variance that gives the average level less is 0 for every purpose
_MIN_INFORMATION = 1e-6  # on the logarithm of a variance, or on a combination of them; any less is rounding


@dataclass(frozen=True, eq=False)
class Components:
    """A fit's variance components. Their parameters are the θ of the random effects, and then log φ."""

    fitted: PenalisedModelFit

    def is_singular(self, effect: RandomEffect) -> bool:
        """Whether its variance is 0, or with several effects that of some combination of them."""
        return not self._are_interior(effect).all()

    @cached_property
    def unidentified(self) -> list[RandomEffect]:
        """The effects whose variances could change, alone or together, at no cost in the likelihood."""
        information = self.fitted.posterior.information[np.ix_(self._free, self._free)]
        lengths = np.sqrt(np.maximum(np.diag(information), _MIN_INFORMATION))
        values, vectors = np.linalg.eigh(information / lengths / lengths[:, None])
        is_loose = np.zeros(len(self._free), bool)
        is_loose[self._free] = np.sum(vectors[:, values < _MIN_INFORMATION] ** 2, axis=1) > 0.01
        return [effect for effect, places in self._places.items() if is_loose[places].any()]

    def correlations(self, effects: list[RandomEffect]) -> pl.DataFrame:
        covariance = block_diag(*map(self._covariance, effects))
        deviations = np.sqrt(np.diag(covariance))
        names = [name for effect in effects for name in effect.names]
        columns = dict(zip(names, covariance / deviations / deviations[:, None], strict=True))
        return pl.DataFrame({"term": names} | columns)

    def variances(self, level: float) -> pl.DataFrame:
        """Intervals are Wald's for the logarithm of each standard deviation, and are left out where it is 0."""
        rows = []
        parameters = len(self.fitted.posterior.theta) + 1
        for effect in self.fitted.design.effects:
            covariance = self._covariance(effect)
            variances = np.diag(covariance)
            slopes = np.zeros((len(variances), parameters))
            slopes[:, -1] = 1
            prior = block_inverse(self._precision(effect))[0]
            for place, derivative in zip(self._places[effect], self._derivatives(effect), strict=True):
                change = effect.transform @ prior @ derivative[0] @ prior @ effect.transform.T
                slopes[:, place] = -self.fitted.posterior.dispersion * np.diag(change) / variances
            errors = np.sqrt(self._variances_of(slopes)) / 2
            correlations = covariance[0] / np.sqrt(variances[0]) / np.sqrt(variances)
            vanishes = not self._are_interior(effect).any()
            for place, name in enumerate(effect.names):
                term = effect.factor.label if name == "Intercept" else f"{name} | {effect.factor.label}"
                deviation = 0.0 if vanishes else float(np.sqrt(variances[place]))
                error = np.nan if self.is_singular(effect) or effect in self.unidentified else errors[place]
                rows.append((term, deviation, error, correlations[place] if place and not vanishes else np.nan))
        if self.fitted.family.estimates_dispersion:
            error = np.sqrt(self._variances_of(np.eye(parameters)[-1:]))[0] / 2
            rows.append(("Residual", float(np.sqrt(self.fitted.dispersion)), error, np.nan))
        table = pl.DataFrame(rows, {"term": str, "std_dev": float, "error": float, "correlation": float}, orient="row")
        reach = (critical(level) * pl.col("error")).exp()
        value = pl.col("std_dev")
        bounds = {"variance": value**2, "conf_low": value / reach, "conf_high": value * reach}
        return table.select("term", "std_dev", **bounds, correlation="correlation").fill_nan(None)

    def levels(self, effect: RandomEffect, classes: tuple[str, ...], level: float) -> pl.DataFrame:
        """Each level's effects. Credibility is the weight of its own rows against the average: Bühlmann's Z."""
        design = self.fitted.design
        posterior = self.fitted.posterior
        columns = design.penalties[effect].columns
        transform = effect.transform
        values = self.fitted.fit.beta[columns] @ transform.T
        covariances = self.fitted.dispersion * posterior.covariance_blocks[self._index(effect)]
        variances = np.einsum("ab,lbc,ac->la", transform, covariances, transform)
        information = posterior.quadratic.gram.diagonal_blocks(columns)
        weights = block_inverse(information + self._precision(effect)) @ information
        credibility = np.einsum("ab,lbc,ca->la", transform, weights, np.linalg.inv(transform))
        labels = {
            "level": np.repeat(effect.levels, len(effect.names)),
            "term": np.tile(effect.names, len(effect.levels)),
        }
        if design.predictors == 1:
            table = pl.DataFrame(labels).hstack(estimates(values.ravel(), np.sqrt(variances.ravel()), level))
            return table.with_columns(credibility=credibility.ravel())
        # A class's effect is measured from the mean of the classes, and its contrasts are taken as independent.
        tables = []
        for name, loadings in zip(classes, MultinomialLikelihood(len(classes)).contrasts.T, strict=True):
            by_contrast = (part.reshape(design.predictors, -1) for part in (values, variances, credibility))
            value, variance, weight = by_contrast
            table = estimates(loadings @ value, np.sqrt(loadings**2 @ variance), level)
            table = table.with_columns(credibility=np.average(weight, axis=0, weights=loadings**2))
            tables.append(pl.DataFrame({"class": name} | labels).hstack(table))
        return pl.concat(tables)

    def of_new_levels(self, frame: pl.DataFrame) -> Floats:
        """The variance that each row's η has from the effects of its levels that are new."""
        total = np.zeros(len(frame))
        for effect in self.fitted.design.effects:
            slopes = [evaluate(slope.nodes[0], frame) for slope in effect.slopes]
            z = np.array([np.ones(len(frame)), *slopes] if effect.intercept else slopes)
            total += (effect.factor.codes(frame) == 0) * np.einsum("an,ab,bn->n", z, self._covariance(effect), z)
        return total

    def redrawn(self, rng: np.random.Generator) -> Floats:
        """The coefficients, with every level's effects drawn afresh."""
        beta = self.fitted.fit.beta.copy()
        for effect in self.fitted.design.effects:
            columns = self.fitted.design.penalties[effect].columns
            root = np.sqrt(self.fitted.posterior.dispersion) * block_whitener(self._precision(effect))[0]
            beta[columns] = rng.normal(size=columns.shape) @ root
        return beta

    def satterthwaite(self, rows: Floats) -> Floats:
        """The degrees of freedom of each row of a matrix times the coefficients: 2 / Var(log of its variance).

        So an effect that differs only between groups is judged by the number of groups, as in lmerTest.
        """
        posterior = self.fitted.posterior
        moves = posterior.factors.solve(rows.T)
        variances = np.maximum(np.einsum("ij,ji->i", rows, moves), np.finfo(float).tiny)
        slopes = np.zeros((len(rows), len(posterior.theta) + 1))
        slopes[:, -1] = 1
        for effect in self.fitted.design.effects:
            own = moves[self.fitted.design.penalties[effect].columns.ravel()]
            for place, derivative in zip(self._places[effect], self._derivatives(effect), strict=True):
                slopes[:, place] = -np.einsum("ij,ij->j", own, by_blocks(derivative, own)) / variances
        return np.asarray(np.clip(2 / self._variances_of(slopes), 1, posterior.quadratic.spare_rows))

    def _index(self, effect: RandomEffect) -> int:
        return list(self.fitted.design.penalties).index(effect)

    def _precision(self, effect: RandomEffect) -> Floats:
        return self.fitted.posterior.blocks[self._index(effect)]

    def _derivatives(self, effect: RandomEffect) -> list[Floats]:
        return self.fitted.design.penalties[effect].derivatives(self.fitted.posterior.thetas[self._index(effect)])

    def _covariance(self, effect: RandomEffect) -> Floats:
        standardised = self.fitted.posterior.dispersion * block_inverse(self._precision(effect))[0]
        return np.asarray(effect.transform @ standardised @ effect.transform.T)

    def _are_interior(self, effect: RandomEffect) -> Floats:
        """For each of its independent combinations, whether it has a variance."""
        posterior = self.fitted.posterior
        information = posterior.quadratic.gram.diagonal_blocks(self.fitted.design.penalties[effect].columns)
        usual = np.diagonal(information, axis1=1, axis2=2).mean(axis=0)
        return np.asarray(usual * np.exp(-posterior.thetas[self._index(effect)][: len(usual)]) > _NO_CREDIBILITY)

    @cached_property
    def _places(self) -> dict[RandomEffect, Ints]:
        """Where each random effect's θ lie among all."""
        edges = list(pairwise(accumulate(map(len, self.fitted.posterior.thetas), initial=0)))
        return {effect: np.arange(*edges[self._index(effect)]) for effect in self.fitted.design.effects}

    @cached_property
    def _free(self) -> Mask:
        """The parameters that count as estimated. Smooths' penalties and variances of 0 count as known."""
        free = np.zeros(len(self.fitted.posterior.theta) + 1, bool)
        free[-1] = self.fitted.family.estimates_dispersion
        for effect, places in self._places.items():
            interior = self._are_interior(effect)
            free[places] = np.r_[interior, interior[np.tril_indices(len(interior), -1)[1]]]
        return free

    def _variances_of(self, slopes: Floats) -> Floats:
        """Of functions of the parameters with these gradients."""
        free = self._free
        covariance = 2 * np.linalg.pinv(self.fitted.posterior.information[np.ix_(free, free)], hermitian=True)
        variances = np.einsum("ij,jk,ik->i", slopes[:, free], covariance, slopes[:, free])
        return np.asarray(np.maximum(variances, np.finfo(float).eps))
