"""Two families and two links that Fitwell has never heard of, which must work everywhere once they are listed."""

from dataclasses import dataclass, replace

import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import fitwell as fw
from fitwell.core.families import FAMILIES, Family
from fitwell.core.families.distribution import Continuous
from fitwell.core.families.poisson import CountFamily
from fitwell.core.families.support import Support
from fitwell.core.links import LINKS, Link, ProbabilityLink, probability, probability_expression


class LogLog(ProbabilityLink):
    name = "loglog"
    families = ("binomial",)

    def eta(self, mu):
        return -np.log(-np.log(mu))

    def mean(self, eta):
        return probability(np.exp(-np.exp(-eta)))

    def slope(self, eta):
        return np.exp(-eta - np.exp(-eta))

    def eta_expression(self, call, mu):
        return call("-", 0, call("log", call("-", 0, call("log", mu))))

    def mean_expression(self, call, eta):
        return probability_expression(call, call("exp", call("-", 0, call("exp", call("-", 0, eta)))))


class Softplus(Link):
    name = "softplus"

    def eta(self, mu):
        return np.log(np.expm1(mu))

    def mean(self, eta):
        return np.logaddexp(0, eta)

    def slope(self, eta):
        return special.expit(eta)

    def eta_expression(self, call, mu):
        return call("log", call("expm1", mu))

    def mean_expression(self, call, eta):
        return call("log1p", call("exp", eta))


def beta(mean, variance):
    size = mean * (1 - mean) / variance - 1
    return stats.beta(mean * size, (1 - mean) * size)


class Beta(Continuous):
    def law(self):
        return beta(self.mean, self.variance)


class Wedderburn(Family):
    """Proportions with V(μ) = μ² (1 - μ)²."""

    name = "wedderburn"
    links = ("loglog", "logit")
    support = Support(0, 1)
    targets = "proportions between 0 and 1"
    has_likelihood = False

    def variance(self, mu):
        return (mu * (1 - mu)) ** 2

    def unit_deviance(self, y, mu):
        return 2 * ((2 * y - 1) * (special.logit(y) - special.logit(mu)) + y / mu + (1 - y) / (1 - mu) - 2)

    def distribution(self, mu, weight, dispersion):
        return Beta(mu, dispersion * self.variance(mu) / weight, weight)


@dataclass(frozen=True, kw_only=True)
class GeneralisedPoisson(CountFamily):
    """Counts with V(μ) = μ (1 + αμ)², and α by the method of moments."""

    alpha: float = 0.01

    name = "generalised_poisson"
    links = ("softplus", "log")
    estimates_dispersion = False
    estimates_parameter = True
    has_likelihood = False

    def variance(self, mu):
        return mu * (1 + self.alpha * mu) ** 2

    def unit_deviance(self, y, mu):
        spread = 1 + self.alpha * mu
        return 2 * (special.xlogy(y, y * spread / (mu * (1 + self.alpha * y))) - (y - mu) / spread)

    def estimated(self, rows, leverage=0.0):
        def excess(alpha):
            variance = replace(self, alpha=alpha).variance
            return rows.reduce(lambda block: block[1] @ ((block[0] - block[2]) ** 2 / variance(block[2]) - 1))

        return replace(self, alpha=optimize.brentq(excess, 1e-6, 10) if excess(1e-6) > 0 else 1e-6)


class Proportions:
    """The truth, which owes nothing to the classes above."""

    family = "wedderburn"
    parameter = ("dispersion", 0.4)
    coefficients = (0.3, 0.5, -0.4)

    def mean(self, eta):
        return stats.gumbel_r.cdf(eta)

    def variance(self, mu, parameter=0.4):
        return parameter * (mu * (1 - mu)) ** 2

    def law(self, mu):
        return beta(mu, self.variance(mu))


class Counts:
    family = "generalised_poisson"
    parameter = ("alpha", 0.2)
    coefficients = (2.5, 2.0, -1.5)

    def mean(self, eta):
        return np.log(1 + np.exp(eta))

    def variance(self, mu, parameter=0.2):
        return mu * (1 + parameter * mu) ** 2

    def law(self, mu):
        share = mu / self.variance(mu)
        return stats.nbinom(mu * share / (1 - share), share)


def table(truth, rows=3000, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, rows)
    g = rng.integers(0, 2, rows)
    mu = truth.mean(np.c_[np.ones(rows), x, g] @ truth.coefficients + shift)
    return pl.DataFrame({"x": x, "g": np.array(["a", "b"])[g], "mu": mu, "y": truth.law(mu).rvs(random_state=rng)})


def matrix(data):
    return np.c_[np.ones(len(data)), data["x"], data["g"] == "b"]


def slope(truth, eta):
    return (truth.mean(eta + 1e-5) - truth.mean(eta - 1e-5)) / 2e-5


@pytest.fixture(scope="module", autouse=True)
def listed():
    with pytest.MonkeyPatch.context() as patch:
        for link in (LogLog(), Softplus()):
            patch.setitem(LINKS, link.name, link)
        for family in (Wedderburn, GeneralisedPoisson):
            patch.setitem(FAMILIES, family.name, family)
        yield


@pytest.fixture(scope="module", params=[Proportions(), Counts()], ids=lambda truth: truth.family)
def truth(request):
    return request.param


@pytest.fixture(scope="module")
def data(truth):
    return table(truth)


@pytest.fixture(scope="module")
def glm(truth, data):
    return fw.GLM("y ~ x + g", family=truth.family).fit(data)


def test_a_glm_solves_the_quasi_score_equations(truth, data, glm):
    name, value = truth.parameter
    estimate = glm.statistics()[name]
    x = matrix(data)

    def scores(coefficients):
        eta = x @ coefficients
        mu = truth.mean(eta)
        return x.T @ (slope(truth, eta) * (data["y"].to_numpy() - mu) / truth.variance(mu, estimate))

    assert_allclose(glm.coefficients()["estimate"], optimize.root(scores, truth.coefficients).x, rtol=1e-5)
    assert estimate == pytest.approx(value, rel=0.12)


@pytest.mark.parametrize(
    ("kind", "formula", "options"),
    [
        ("GAM", "y ~ s(x) + g", {}),
        ("ElasticNet", "y ~ x + g", {}),
        ("Tree", "y ~ x + g", {"cp": 0.003}),
        ("Forest", "y ~ x + g", {"trees": 10, "min_leaf": 100}),
        ("Boosting", "y ~ x + g", {"bags": 1}),
        ("Network", "y ~ x + g", {"bags": 1, "width": 8, "depth": 1, "max_steps": 150}),
    ],
)
def test_a_model_finds_the_means_and_keeps_them_in_a_file_and_in_sql(truth, data, kind, formula, options, tmp_path):
    fitted = getattr(fw, kind)(formula, family=truth.family, **options).fit(data)
    new = table(truth, 300, seed=1)
    mean = fitted.predict(new)
    assert np.mean((mean - new["mu"].to_numpy()) ** 2) < 0.15 * new["mu"].var()
    if "alpha" in fitted.model.task.family.parameters:
        assert fitted.model.task.family.alpha == pytest.approx(0.2, rel=0.2)

    fitted.save(tmp_path / "model.json")
    loaded = fw.load(tmp_path / "model.json")
    assert loaded.task == fitted.model.task
    assert_allclose(loaded.predict(new), mean, rtol=1e-12)

    database = duckdb.connect()
    database.register("data", new)
    assert_allclose(database.sql(fw.to_sql(loaded)).fetchnumpy()["prediction"], mean, rtol=1e-9)


def test_prediction_intervals_are_the_true_quantiles(truth, glm):
    new = table(truth, 300, seed=1)
    bounds = glm.intervals(new, "prediction", level=0.9)
    law = truth.law(new["mu"].to_numpy())
    for side, p in (("lower", 0.05), ("upper", 0.95)):
        assert np.mean(np.abs(bounds[side].to_numpy() - law.ppf(p)) / law.std()) < 0.15


def test_confidence_intervals_follow_from_the_information(truth, data, glm):
    x = matrix(data)
    eta = x @ glm.linear.coefficients
    information = slope(truth, eta) ** 2 / truth.variance(truth.mean(eta), glm.statistics()[truth.parameter[0]])
    errors = np.sqrt(np.sum(x @ np.linalg.inv(x.T * information @ x) * x, axis=1))
    bounds = truth.mean(eta[:, None] + np.outer(errors, [-1.96, 1.96]))
    assert_allclose(glm.intervals(data).select("lower", "upper"), bounds, rtol=1e-4)


def test_conformal_intervals_cover(truth, glm):
    new = table(truth, seed=1)
    coverage = fw.conformal(glm, new, level=0.9).coverage(table(truth, seed=2)).value
    assert 0.88 < coverage < (0.99 if isinstance(truth, Counts) else 0.92)  # a likely 0 is never shut out


def test_simulated_targets_have_the_true_distribution(data, glm):
    assert stats.ks_2samp(fw.simulate(glm, data)["draw_1"], data["y"]).pvalue > 0.01


def test_checks_pass_a_right_model_and_find_a_missed_curve(truth, data, glm):
    diagnosis = fw.check(glm, data, remedies=0)
    assert not diagnosis.findings
    assert stats.kstest(diagnosis.residuals.normal, "norm").pvalue > 0.01
    bent = data.with_columns(pl.col("x") ** 3)
    assert fw.check(glm.refit(glm.training(bent)), bent, remedies=0)["nonlinearity"].finding


def test_monitoring_is_quiet_until_the_outcomes_move(truth, data, glm):
    assert fw.monitor(glm, table(truth, seed=1), reference=data).advice == "keep"
    moved = fw.monitor(glm, table(truth, seed=1, shift=0.6), reference=data)
    assert "concept-drift" in [finding.code for finding in moved.findings]


def test_a_new_link_serves_an_old_family():
    """P(no event) under the log-log link is P(event) under the complementary one, with the signs reversed."""
    data = table(Proportions()).with_columns(y=pl.col("y") > 0.5, other=pl.col("y") <= 0.5)
    ours = fw.GLM("y ~ x + g", family="binomial", link="loglog").fit(data)
    mirrored = fw.GLM("other ~ x + g", family="binomial", link="cloglog").fit(data)
    assert_allclose(ours.linear.coefficients, -mirrored.linear.coefficients, rtol=1e-6)
