"""Amounts that are often 0: the total of a Poisson number of gamma amounts."""

from dataclasses import dataclass, replace
from math import exp
from typing import Self

import numpy as np
import scipy
from scipy.special import gammainc, gammaincc, gammaincinv, gammaln

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.core.families.distribution import Distribution, Tails
from fitwell.core.families.family import Family, FittedRows, WeightedRows
from fitwell.core.families.support import NON_NEGATIVE
from fitwell.core.finding import Finding

MIN_POWER = 1.01  # that is estimated; nearer to 1, the density is a comb of spikes
MAX_POWER = 1.99  # that is estimated; at 2 there are no zeros
NEAR_LIMIT = 0.005  # an estimate so near to either is taken to have reached it
MAX_RATE = 1e12  # the expected number of amounts, beyond which the density's terms cancel to nothing
MAX_TAIL_RATE = 50  # the series for the tails of more amounts is long, and three moments describe them well
MAX_QUANTILE_RATE = 200  # the same for quantiles, which can afford more, since rows share them
MAX_EXACT_QUANTILES = 500  # distinct rates; between more, quantiles are interpolated
HALVINGS = 40  # of the bisection for a quantile, which then has about 12 digits
DISPERSION_BOUNDS = np.array([-3, 1])  # of log φ about its saddlepoint estimate, which is within a factor of about 2
GRID_STEP = 1 / 128  # of the logarithms on which the likelihood is interpolated, to about 1e-7 a row
GRID_REACH = 64  # of those logarithms, which covers amounts from 1e-27 to 1e27
GRID_POINTS = round(2 * GRID_REACH / GRID_STEP) + 3  # the reach on both sides, with a spare point at each end


@dataclass(frozen=True, eq=False)
class CompoundPoissonGamma(Distribution):
    """The total of N gamma amounts, each with that `shape` and `scale`, where N is Poisson with that `rate`."""

    power: float

    @property
    def shape(self) -> float:
        return (2 - self.power) / (self.power - 1)

    @property
    def scale(self) -> Floats:
        return (self.power - 1) * self.variance / self.mean

    @property
    def rate(self) -> Floats:
        return self.mean**2 / ((2 - self.power) * self.variance)

    def tails(self, y: Floats) -> Tails:
        """P(Y > y) = Σ P(N = n) P(n amounts exceed y)."""
        rate = self.rate
        x = y / self.scale
        none = np.exp(-rate)
        below = np.where(y > 0, none, 0)
        above = np.where(y > 0, 0, -np.expm1(-rate))
        many = (y > 0) & (rate > MAX_TAIL_RATE)
        size, scale, shift = _shifted_gamma(rate[many], self.shape)
        standard = np.maximum((x[many] - shift) / scale, 0)
        below[many] = gammainc(size, standard)
        above[many] = gammaincc(size, standard)
        rows = np.flatnonzero((y > 0) & ~many)
        count = 0
        while len(rows):
            count += 1
            chance = _poisson_chance(count, rate[rows])
            exceeds = gammaincc(count * self.shape, x[rows])
            below[rows] += chance * (1 - exceeds)
            above[rows] += chance * exceeds
            rows = rows[(count < rate[rows]) | (chance > 1e-9 * above[rows])]
        return Tails(below, np.where(y > 0, 0, none), above)

    def quantile(self, p: float) -> Floats:
        """Over the mean, it depends on the rate alone, so rows share a table of those."""
        rate = self.rate
        if not len(rate):
            return rate
        grid = np.unique(rate)
        if len(grid) > MAX_EXACT_QUANTILES:
            grid = np.geomspace(grid[0], grid[-1], MAX_EXACT_QUANTILES)
        many = grid > MAX_QUANTILE_RATE
        size, scale, shift = _shifted_gamma(grid[many], self.shape)
        totals = np.r_[_bisected_quantile(p, grid[~many], self.shape), shift + scale * gammaincinv(size, p)]
        over_mean = np.interp(np.log(rate), np.log(grid), totals / (self.shape * grid))
        return np.where(np.exp(-rate) >= p, 0, self.mean * over_mean)

    def log_density(self, y: Floats) -> Floats:
        family = Tweedie(link="log", power=self.power)
        precision = family.variance(self.mean) / self.variance
        return family.saturated(y, precision, 1.0) - precision * family.unit_deviance(y, self.mean) / 2

    def draw(self, rng: np.random.Generator) -> Floats:
        return rng.gamma(rng.poisson(self.rate) * self.shape, self.scale)


@dataclass(frozen=True, kw_only=True)
class Tweedie(Family):
    """V(μ) = μ^power, for a power between 1 and 2."""

    power: float = 1.5

    name = "tweedie"
    links = ("log", "sqrt", "identity")
    support = NON_NEGATIVE
    targets = "amounts from 0 up"
    has_likelihood = False  # it has none in closed form, so searches use the quasi-likelihood

    @property
    def variance_power(self) -> float:
        return self.power

    def variance(self, mu: Floats) -> Floats:
        return mu**self.power

    def distribution(self, mu: Floats, weight: Floats, dispersion: float) -> CompoundPoissonGamma:
        return CompoundPoissonGamma(mu, dispersion * self.variance(mu) / weight, weight, self.power)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        a = 1 - self.power
        b = 2 - self.power
        return 2 * (y**b / (a * b) - mu**a * (y / a - mu / b))

    def saturated(self, y: Floats, weight: Floats, dispersion: float) -> Floats:
        """The density is Σ_j Poisson(j; λ) Gamma(y; jα, y / λα), with λ = w y^(2-p) / φ(2-p) and α = (2-p) / (p-1)."""
        result = np.zeros_like(y)
        some = np.flatnonzero(y > 0)
        shape = (2 - self.power) / (self.power - 1)
        rate = np.minimum(weight[some] * y[some] ** (2 - self.power) / (dispersion * (2 - self.power)), MAX_RATE)
        result[some] = _log_series(rate, shape) - np.log(y[some]) - rate * (1 + shape)
        return result

    def profile_log_likelihood(self, rows: WeightedRows, deviance: float) -> float:
        """But for -log y, a row's saturated density depends on it only through t = log(w y^(2-p)). So one pass shares
        the rows among a grid of t, by quadratic interpolation, and the search for φ sums the series on that grid.
        """

        def shares(block: tuple[Floats, Floats]) -> Floats:
            y, weight = (values[block[0] > 0] for values in block)
            t = np.clip(np.log(weight) + (2 - self.power) * np.log(y), -GRID_REACH, GRID_REACH)
            places = (t + GRID_REACH) / GRID_STEP + 1
            nearest = np.rint(places).astype(int)
            d = places - nearest
            parts = zip((-1, 0, 1), (d * (d - 1) / 2, 1 - d**2, d * (d + 1) / 2), strict=True)
            counts = sum(np.bincount(nearest + side, part, GRID_POINTS) for side, part in parts)
            return np.append(counts, np.log(y).sum())

        sums = rows.reduce(shares)
        used = np.flatnonzero(sums[:-1])
        if not (len(used) and deviance > 0):
            return np.inf
        weight = np.exp((used - 1) * GRID_STEP - GRID_REACH)

        def loss(log_dispersion: float) -> float:
            dispersion = exp(log_dispersion)
            saturated = sums[used] @ self.saturated(np.ones(len(used)), weight, dispersion)
            return float(deviance / (2 * dispersion) - saturated)

        saddlepoint = np.log(deviance / sums[used].sum())
        best = scipy.optimize.minimize_scalar(loss, bounds=saddlepoint + DISPERSION_BOUNDS, options={"xatol": 1e-6})
        return float(-best.fun - sums[-1])

    def with_power(self, power: float) -> Self:
        if not 1 < power < 2:
            raise FitwellError(f"The Tweedie power must lie between 1 (poisson) and 2 (gamma), and {power} does not.")
        return replace(self, power=float(power))

    def estimated(self, rows: FittedRows, leverage: float = 0.0) -> Self:
        """By maximum likelihood, together with the dispersion."""
        amounts = rows.reduce(lambda block: float(np.count_nonzero(block[0])))
        if amounts < 2:
            raise FitwellError("The Tweedie power cannot be estimated from fewer than 2 amounts above 0. Give `power`.")

        def loss(point: Floats) -> float:
            """The negative log-likelihood for each amount, at a power and a log of φ over its saddlepoint estimate."""
            tried = replace(self, power=float(point[0]))
            deviance = rows.reduce(lambda block: float(block[1] @ tried.unit_deviance(block[0], block[2])))
            dispersion = exp(point[1]) * max(deviance, 1e-300) / amounts
            saturated = rows.reduce(lambda block: tried.saturated(block[0], block[1], dispersion).sum())
            return (deviance / (2 * dispersion) - saturated) / amounts

        bounds = [(MIN_POWER, MAX_POWER), tuple(DISPERSION_BOUNDS)]
        options = {"eps": 1e-6, "ftol": 1e-12, "gtol": 1e-5}
        best = scipy.optimize.minimize(loss, [self.power, 0], method="L-BFGS-B", bounds=bounds, options=options)
        return replace(self, power=round(float(best.x[0]), 3))

    @property
    def tolerance(self) -> float:
        return 1e-3  # the estimate is rounded to three decimals

    def findings(self) -> list[Finding]:
        message = f"The Tweedie power was estimated as {self.power:g}"
        if MIN_POWER + NEAR_LIMIT < self.power < MAX_POWER - NEAR_LIMIT:
            return [Finding("power-estimated", "info", f"{message}, and the standard errors take it as known.")]
        remedy = f"Consider the {'quasipoisson' if self.power < 1.5 else 'gamma'} family."
        return [Finding("power-at-limit", "warning", f"{message}, which is at the end of its range.", remedy)]


def _poisson_chance(count: Floats | int, rate: Floats) -> Floats:
    return np.asarray(np.exp(count * np.log(rate) - rate - gammaln(count + 1)))


def _shifted_gamma(rate: Floats, shape: float) -> tuple[Floats, float, Floats]:
    """The shape, scale and shift of the gamma variable with the same three moments as a total of amounts of scale 1."""
    size = 4 * rate * shape * (shape + 1) / (shape + 2) ** 2
    scale = (shape + 2) / 2
    return size, scale, rate * shape - size * scale


def _bisected_quantile(p: float, rate: Floats, shape: float) -> Floats:
    """Of a total of amounts of scale 1, between 0 and the bound that Cantelli's inequality gives."""
    greatest = rate.max(initial=0)
    counts = np.arange(1, greatest + 7 * np.sqrt(greatest) + 12)[:, None]
    chances = _poisson_chance(counts, rate)
    low = np.zeros(len(rate))
    high = shape * rate + np.sqrt(rate * shape * (1 + shape) / max(1 - p, 1e-16))
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        is_below = np.exp(-rate) + (chances * gammainc(counts * shape, middle)).sum(axis=0) < p
        low = np.where(is_below, middle, low)
        high = np.where(is_below, high, middle)
    return low


def _log_series(rate: Floats, shape: float) -> Floats:
    """log Σ_j (λ (λα)^α)^j / (j! Γ(jα)), for the rate λ and the shape α.

    The terms form a bell about j = λ, which is summed outwards, in strides where it is wide: the error of that is below
    rounding.
    """
    slope = np.log(rate) + shape * np.log(rate * shape)
    centre = np.maximum(np.rint(rate), 1)
    stride = np.maximum(np.floor(np.sqrt(rate / (1 + shape)) / 1.5), 1)

    def log_term(j: Floats, slope: Floats) -> Floats:
        return np.asarray(j * slope - gammaln(j + 1) - gammaln(j * shape))

    top = log_term(centre, slope)
    total = np.ones(len(rate))
    for step in (-stride, stride):
        j = centre + step
        rows = np.flatnonzero(j >= 1)
        while len(rows):
            term = np.exp(log_term(j[rows], slope[rows]) - top[rows])
            total[rows] += term
            j[rows] += step[rows]
            rows = rows[(j[rows] >= 1) & (term > 1e-16)]
    return top + np.log(total * stride)
