"""One table's effect in fine cells, given the others: its posterior mean, and the evidence that it exists.

The rows reach this step only as sums by cell. The effect has a normal prior, whose variance is the one that makes the
marginal likelihood greatest (empirical Bayes). `evidence` is twice the log of the Bayes factor against no effect. No
variance is tried whose ratio to the noise is under `least`. Arrays have a row for each cell, and a column for each
class if there are more than two.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import inf

import numpy as np

from fitwell.core.arrays import Floats

STRONG = 6.0  # the evidence that Kass and Raftery (1995) call strong, which a curve needs to take the place of bands

# Ratios of the prior's variance to the noise's, in the direction that the rows know best. They run from a credibility
# of 3% to an effect that is known to six digits, in steps that change no estimate by a tenth of its error.
_RATIOS = np.geomspace(0.03, 1e12, 80)


@dataclass(frozen=True, eq=False)
class CellSums:
    """Σ weight × z and Σ weight, for working residuals z that still hold the table's own effect.

    `squares` is Σ score², and `volume` the exposure. `dispersion` is φ times the `inflation` by which groups of
    rows, or their uneven scatter, make these sums noisier. `widest` bounds the standard deviation of a prior.
    """

    total: Floats
    weight: Floats
    squares: Floats
    volume: Floats
    rows: Floats
    dispersion: float
    inflation: float = 1.0
    widest: float = inf

    @property
    def classes(self) -> int:
        return int(self.total.shape[1])

    @property
    def share(self) -> float:
        """The share of the columns that are free, since the scores of K classes add up to 0."""
        return (self.classes - 1) / self.classes if self.classes > 1 else 1.0

    def centred(self, values: Floats) -> Floats:
        return np.asarray(values - np.average(values, axis=0, weights=self.weight))

    def distance(self, values: Floats, others: Floats | float = 0.0) -> float:
        """The χ² between two sets of effects."""
        return float((self.weight * self.centred(values - others) ** 2).sum() / self.dispersion)

    def loss(self, values: Floats, others: Floats | float = 0.0) -> float:
        """The rise in deviance / φ that is expected from using one set of effects where the other is right."""
        return self.distance(values, others) * self.inflation

    def scatter(self, values: Floats) -> float:
        """The sandwich estimate of the variance of an effect's score, over that which φ gives it (White, 1980)."""
        squares = self.centred(values) ** 2
        usual = self.squares.sum() / self.weight.sum() * (squares * self.weight).sum()
        return float((squares * self.squares).sum() / usual) if usual > 0 else 1.0

    def noisier(self, ratio: float) -> "CellSums":
        return replace(self, dispersion=self.dispersion * ratio, inflation=self.inflation * ratio)


@dataclass(frozen=True, eq=False)
class Smoothed:
    """The prior's covariance, over φ, is `root` `root`' plus `own_variance` for each cell alone.

    `jumps` are the cells at which a number's effect steps, and `direction` says if it only rises or only falls.
    """

    values: Floats
    evidence: float
    freedom: float
    root: Floats
    own_variance: float = 0.0
    jumps: tuple[int, ...] = ()
    direction: int = 0
    credibility: Floats = field(default_factory=lambda: np.zeros(0))


class Spectrum:
    """The data's information about `features`, whose coefficients have prior variances in each row of `shapes`.

    The columns of `fixed` have no prior. They are projected out, as in REML.
    """

    def __init__(self, sums: CellSums, features: Floats, shapes: Floats, fixed: Floats, least: float = 0.0):
        self.sums = sums
        self.features = features
        self.deviations = np.sqrt(shapes)
        self.fixed = fixed
        weighted = sums.weight.T[:, :, None] * fixed
        self.to_fixed = np.linalg.pinv(fixed.T @ weighted, hermitian=True) @ fixed.T  # by class, from sums by cell
        # By class: W times what the fixed columns leave of each feature, and the same of the residuals.
        self.left = sums.weight.T[:, :, None] * features
        self.left -= weighted @ (self.to_fixed @ self.left)
        self.residual = sums.total.T - (weighted @ (self.to_fixed @ sums.total.T[:, :, None]))[:, :, 0]
        scale = self.deviations[:, None, :]
        values, self.vectors = np.linalg.eigh(features.T @ self.left * scale[..., None] * scale[..., None, :])
        self.values = np.maximum(values, 0)  # by shape, class and component
        self.scores = np.einsum("sckj,sck->scj", self.vectors, scale * (self.residual @ features))
        self.scores[self.values <= 1e-13 * self.values.max(initial=0)] = 0  # what is left there is rounding
        ratios = _RATIOS[least <= _RATIOS]
        self.variances = (
            ratios / np.maximum(self.values.max(axis=(1, 2), initial=0), np.finfo(float).tiny ** 0.5)[:, None]
        )
        signal = self.variances[:, :, None, None] * self.values[:, None]
        self.shrunk = self.variances[:, :, None, None] / (1 + signal)  # by shape, variance, class and component
        gains = (self.shrunk * self.scores[:, None] ** 2).sum(axis=(2, 3)) / sums.dispersion
        self.evidences = gains - sums.share * np.log1p(signal).sum(axis=(2, 3))
        self.best = self.evidences.argmax(axis=1)
        self.evidence = self.evidences.max(axis=1)

    def coefficients(self, shape: int) -> Floats:
        """The posterior mean at the shape's best variance, with a column for each class."""
        components = self.shrunk[shape, self.best[shape]] * self.scores[shape]
        return np.asarray(self.deviations[shape, :, None] * np.einsum("ckj,cj->kc", self.vectors[shape], components))

    def freedom(self, shape: int) -> float:
        return float(self.sums.share * (self.shrunk[shape, self.best[shape]] * self.values[shape]).sum())

    def fixed_coefficients(self, values: Floats) -> Floats:
        return np.asarray(np.einsum("cfm,mc->fc", self.to_fixed, self.sums.total - self.sums.weight * values))


def averaged(spectra: Sequence[Spectrum]) -> tuple[Smoothed, Floats]:
    """The mean over all the shapes of prior, each weighted by its marginal likelihood, and the fixed coefficients."""
    top = max(float(spectrum.evidence.max()) for spectrum in spectra)
    likelihoods = [np.exp((spectrum.evidence - top) / 2) for spectrum in spectra]
    total = sum(float(own.sum()) for own in likelihoods)
    values = np.zeros_like(spectra[0].sums.total)
    freedom = 0.0
    roots = []
    for spectrum, own in zip(spectra, likelihoods, strict=True):
        shares = own / total
        for shape, share in enumerate(shares):
            values += share * (spectrum.features @ spectrum.coefficients(shape))
            freedom += share * spectrum.freedom(shape)
        variances = shares * spectrum.variances[np.arange(len(shares)), spectrum.best] @ spectrum.deviations**2
        roots.append(spectrum.features * np.sqrt(variances))
    evidence = top + 2 * float(np.log(total / sum(map(len, likelihoods))))
    return Smoothed(values, evidence, freedom, np.hstack(roots)), spectra[0].fixed_coefficients(values)


def credible(sums: CellSums, least: float = 0.0) -> Smoothed:
    """Bühlmann-Straub credibility: each cell's effect is drawn alone, and is shrunk towards the mean by Z."""
    variances = (_RATIOS[least <= _RATIOS]) / sums.weight.max()
    # The evidence has one peak, so a coarse pass and then a fine one find it.
    peak = max(range(0, len(variances), 4), key=lambda place: _own_evidence(sums, variances[place]))
    variance = float(max(variances[max(peak - 3, 0) : peak + 4], key=lambda one: _own_evidence(sums, one)))
    kept = 1 / (1 + variance * sums.weight)
    mean = (kept * sums.total).sum(axis=0) / (kept * sums.weight).sum(axis=0)
    return Smoothed(
        values=variance * kept * (sums.total - sums.weight * mean),
        evidence=_own_evidence(sums, variance),
        freedom=sums.share * float((1 - kept).sum()),
        root=np.zeros((len(kept), 0)),
        own_variance=variance,
        credibility=(1 - kept).mean(axis=1),
    )


def with_credibility(sums: CellSums, features: Floats, shapes: Floats, least: float = 0.0) -> Smoothed:
    """A smooth part that neighbouring cells share, and each cell's own credible departure from it.

    Given the departures' variance v, a cell's mean tells the smooth part as much as a weight of w / (1 + v w) would.
    """
    constant = np.ones((len(features), 1))
    alone = credible(sums)
    best = alone
    # The smooth part can only take variance from the cells' own.
    for variance in alone.own_variance * np.array([0, 1 / 16, 1 / 4, 1]):
        kept = 1 / (1 + variance * sums.weight)
        damped = replace(sums, total=kept * sums.total, weight=kept * sums.weight)
        shared, level = averaged([Spectrum(damped, features, shapes, constant, least)])
        evidence = shared.evidence + _own_evidence(sums, variance)
        if evidence > best.evidence or (least and best is alone):
            departures = variance * kept * (sums.total - sums.weight * (shared.values + level))
            freedom = shared.freedom + sums.share * float((1 - kept).sum())
            credibility = (1 - kept).mean(axis=1)
            best = Smoothed(
                shared.values + departures, evidence, freedom, shared.root, variance, credibility=credibility
            )
    return best


def _own_evidence(sums: CellSums, variance: float) -> float:
    """Of an effect in each cell alone."""
    kept = 1 / (1 + variance * sums.weight)  # 1 - Z
    information = (kept * sums.weight).sum(axis=0)
    whole = sums.weight.sum(axis=0)
    levels = (kept * sums.total).sum(axis=0) ** 2 / information - sums.total.sum(axis=0) ** 2 / whole
    gain = (variance * kept * sums.total**2).sum(axis=0) + levels
    cost = np.log(information / whole) - np.log(kept).sum(axis=0)
    return float((gain / sums.dispersion - sums.share * cost).sum())
