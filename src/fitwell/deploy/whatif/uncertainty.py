"""Monte Carlo draws of totals: for the uncertainty of the parameters, and for the scatter of the outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

import numpy as np

from fitwell.core.arrays import Floats, Mask
from fitwell.core.families import Family
from fitwell.deploy.whatif.population import Population, Segmentation
from fitwell.fitted.linear import Linear
from fitwell.fitted.model import Model
from fitwell.fitted.own_distribution import OwnDistribution
from fitwell.fitted.refits import stored_refits
from fitwell.table.source import OFFSET, Local
from fitwell.table.values import numbers

_CELLS = 1_000_000  # of rows × draws that are held at once: 8 MB


def totals(rows: Population, kept: Mask, segments: Segmentation) -> Floats:
    """Σ weight × mean, by segment and class."""
    return segments.sums(np.where(kept[:, None], rows.weight[:, None] * rows.means(), 0))


@dataclass(frozen=True, eq=False)
class NormalDraws:
    """Coefficients drawn from their normal approximation, by term, class and draw.

    Ordered classes have `thresholds` for each draw too.
    """

    linear: Linear
    coefficients: Floats
    thresholds: Floats | None
    source = "the coefficients' covariance"

    @classmethod
    def of(cls, linear: Linear, family: Family, root: Floats, draws: int, rng: np.random.Generator) -> "NormalDraws":
        width = len(linear.coefficients)
        standard = rng.standard_normal((root.shape[1], draws))
        noise = (root @ standard).reshape(-1, width, draws).transpose(1, 0, 2)
        thresholds = None
        if linear.threshold_root is not None:
            thresholds = np.sort(family.thresholds + (linear.threshold_root @ standard).T)
        return cls(linear, linear.coefficients.reshape(width, -1, 1) + noise, thresholds)

    def totals(self, rows: Population, kept: Mask, segments: Segmentation) -> Floats:
        """By segment, class and draw."""
        task = rows.model.task
        width, classes, draws = self.coefficients.shape
        size = max(1, _CELLS // max(task.outputs * draws, width))

        def part(start: int) -> Floats:
            frame = rows.frame.slice(start, size)
            used = kept[start : start + size]
            eta = self.linear.design.matrix(frame) @ self.coefficients.reshape(width, -1)
            with np.errstate(all="ignore"):
                if self.thresholds is not None:
                    families = map(task.family.with_thresholds, self.thresholds)
                    mean = np.stack([family.mean(own) for family, own in zip(families, eta.T, strict=True)], axis=-1)
                elif task.linear_predictors > 1:
                    by_draw = eta.reshape(-1, classes, draws).transpose(0, 2, 1).reshape(-1, classes)
                    mean = task.family.mean(by_draw).reshape(-1, draws, classes).transpose(0, 2, 1)
                else:
                    mean = task.family.mean(eta + numbers(frame[OFFSET])[:, None])[:, None]
                mean = mean * rows.weight[start : start + size, None, None]
            mean[~used] = 0
            return segments.sums(mean, slice(start, start + size))

        return Local(range(0, len(kept), size)).reduce(part)


@dataclass(frozen=True, eq=False)
class FoldJackknife:
    """From K models, each fitted without one fold, a total θ has the variance (K - 1)/K Σ(θ_k - mean)², on K - 1
    degrees of freedom. `mix` turns those K deviations into draws from that t distribution, jointly for all totals.

    Each refit's totals are divided by its own of the `levels`, if there are any, since the level is drawn apart.
    """

    refits: Sequence[Model]
    levels: tuple[float, ...]
    mix: Floats

    @classmethod
    def of(
        cls, refits: Sequence[Model], levels: tuple[float, ...], draws: int, rng: np.random.Generator
    ) -> "FoldJackknife":
        free = len(refits) - 1
        noise = rng.standard_normal((len(refits), draws)) / np.sqrt(rng.chisquare(free, draws) / free)
        return cls(refits, levels, noise * np.sqrt(free / len(refits)))

    @property
    def source(self) -> str:
        return f"the scatter of {len(self.refits)} refits, each without one fold"

    def totals(self, rows: Population, kept: Mask, segments: Segmentation) -> Floats:
        own = rows.means()
        parts = []
        for refit, level in zip_longest(self.refits, self.levels):
            means = replace(rows, model=refit).means() / (level or 1)
            means = np.where(np.isnan(means), own, means)  # a refit may lack a rare level
            parts.append(segments.sums(np.where(kept[:, None], rows.weight[:, None] * means, 0)))
        deviations = np.stack(parts, axis=-1) - np.mean(parts, axis=0)[..., None]
        return np.asarray(totals(rows, kept, segments)[..., None] + deviations @ self.mix)


def measured_dispersion(model: Model) -> float | None:
    """The variance of a total over the family's: out of fold, with what groups add, or else in a GLM's training."""
    if model.profile and (performance := model.profile.performance):
        return performance.dispersion * performance.inflation
    linear = model.predictor.linear
    return linear.dispersion if linear else None


def parameter_draws(
    model: Model, dispersion: float, draws: int, rng: np.random.Generator
) -> NormalDraws | FoldJackknife | None:
    """By a sandwich covariance if there is one. One that takes the dispersion as 1 is multiplied by `dispersion`."""
    linear = model.predictor.linear
    if linear and linear.root is not None and np.isfinite(linear.root).all():
        root = linear.root if model.task.family.estimates_dispersion else linear.root * np.sqrt(dispersion)
        root = root if linear.robust_root is None else linear.robust_root
        return NormalDraws.of(linear, model.task.family, root, draws, rng)
    refits = stored_refits(model)
    return FoldJackknife.of(refits, model.profile.refit_levels, draws, rng) if model.profile and refits else None


def level_draws(
    model: Model, parameters: NormalDraws | FoldJackknife | None, draws: int, rng: np.random.Generator
) -> Floats:
    """Shifts of the linear predictor for the error in a model's level, unless the `parameters` hold that.

    The level is as uncertain as the training rows' total. Refits cannot show it, since folds that are stratified by
    the target all have about the same total. Each of several classes has its own shifts, of its log odds.
    """
    profile = model.profile
    performance = profile.performance if profile else None
    if isinstance(parameters, NormalDraws) or not (profile and performance):
        return np.zeros(draws)
    sampled = min(performance.effective_rows / profile.effective_rows, 1)
    scale = np.abs(performance.overall.scale.sum(axis=0))
    errors = np.sqrt(sampled * performance.overall.variance.sum(axis=0)) / np.where(scale > 0, scale, np.inf)
    return np.asarray(errors[:, None] * rng.standard_normal((len(errors), draws)))


def shifted_totals(rows: Population, kept: Mask, segments: Segmentation, drawn: Floats, shifts: Floats) -> Floats:
    """Each of the `drawn` totals after its shift: exactly under the log and identity links, and else to first order."""
    family = rows.model.task.family
    if not shifts.any():
        return drawn
    if family.link == "log":
        return np.asarray(drawn * np.exp(shifts - shifts.var() / 2))
    means = rows.means()
    with np.errstate(all="ignore"):
        slopes = rows.weight[:, None] * (means * (1 - means) if means.shape[1] > 1 else family.slope(family.eta(means)))
    return drawn + segments.sums(np.where(kept[:, None] & np.isfinite(slopes), slopes, 0))[..., None] * shifts


@dataclass(frozen=True)
class OutcomeDraws:
    """A total of independent outcomes is drawn at once, from the family with that total's mean and variance. That is
    exact for Poisson and Gaussian rows, and for others it is closer the more rows there are. The `dispersion` holds for
    every family, so overdispersed counts are drawn as negative binomial. If the model has a distribution of its `own`,
    the rows' variances come from that, and the `dispersion` multiplies them.
    """

    dispersion: float
    own: OwnDistribution | None = None

    def totals(
        self, rows: Population, kept: Mask, segments: Segmentation, expected: Floats, seed: Sequence[int]
    ) -> Floats:
        """One outcome for each draw of the `expected` totals."""
        family = rows.model.task.family.marginal
        support = family.support
        weight = np.where(kept, rows.weight, 0)[:, None]
        mean = np.where(kept[:, None], rows.means(), 0)
        size = segments.sums(weight)
        variances = np.where(kept, rows.variance_weight, 0)[:, None] * family.variance(mean)
        variance = segments.sums(variances)
        with np.errstate(all="ignore"):
            excess = segments.sums(self._own_variances(rows, mean, variances)) / variance - 1
            precision = size**2 * family.variance(segments.sums(weight * mean) / size) / variance
            centre = np.clip(expected / size[..., None], support.lower, support.upper)
        precision = np.broadcast_to(precision[..., None], centre.shape)
        varies = family.accepts_mean(centre) & np.isfinite(centre + precision) & (precision > 0)
        rng = np.random.default_rng(seed)
        distribution = family.distribution(centre[varies], precision[varies], self.dispersion)
        excess = np.broadcast_to(excess[..., None], centre.shape)[varies]
        centre[varies] = distribution.widened(excess * distribution.variance).sample(rng)
        # A count of events is whole, and an interval for a few rows must be able to reach 0.
        whole = support.is_discrete and not family.extra_parameters and (support.is_count or not (weight % 1).any())
        return np.asarray(np.rint(centre * size[..., None]) if whole else centre * size[..., None])

    def _own_variances(self, rows: Population, mean: Floats, usual: Floats) -> Floats:
        """Of each row's weight times its target, which are the `usual` ones under its family."""
        if self.own is None:
            return usual
        varies = usual[:, 0] > 0
        weight = rows.weight[varies]
        precision = weight**2 / rows.variance_weight[varies]
        variances = np.zeros_like(usual)
        variances[varies, 0] = (
            weight**2 * self.own.distribution(rows.frame.filter(varies), mean[varies, 0], precision).variance
        )
        return variances
