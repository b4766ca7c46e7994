import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import special, stats

from fitwell import FitwellError
from fitwell.core.families import FAMILIES, NegativeBinomial, family_named
from fitwell.core.links import LINKS
from fitwell.core.task import Task
from fitwell.design.nodes import FUNCTIONS

MU, PHI = np.array([0.3, 0.55, 0.8]), 0.4
COUNTS, AMOUNTS = np.array([0.0, 1, 7]), np.array([0.1, 1.5, 6])


@pytest.mark.parametrize(
    ("family", "y", "weight", "phi", "density"),
    [
        (family_named("gaussian"), AMOUNTS, 2.0, PHI, stats.norm(MU, np.sqrt(PHI / 2)).logpdf),
        (family_named("poisson"), COUNTS, 1.0, 1, stats.poisson(MU).logpmf),
        (family_named("binomial"), COUNTS / 7, 7.0, 1, lambda y: stats.binom(7, MU).logpmf(np.round(7 * y))),
        (family_named("gamma"), AMOUNTS, 1.0, PHI, stats.gamma(1 / PHI, scale=MU * PHI).logpdf),
        (family_named("inverse_gaussian"), AMOUNTS, 1.0, PHI, stats.invgauss(MU * PHI, scale=1 / PHI).logpdf),
        (NegativeBinomial(link="log", theta=1.7), COUNTS, 1.0, 1, stats.nbinom(1.7, 1.7 / (1.7 + MU)).logpmf),
    ],
)
def test_the_likelihood_is_scipys(family, y, weight, phi, density):
    weights = np.full(3, weight)
    ours = family.saturated(y, weights, phi) - weights * family.unit_deviance(y, MU) / (2 * phi)
    np.testing.assert_allclose(ours, density(y), rtol=1e-10)


@pytest.mark.parametrize("name", sorted(set(LINKS) - {"softmax"}))
def test_a_link_inverts_and_has_its_slope(name):
    link = LINKS[name]
    eta = link.eta(MU)
    np.testing.assert_allclose(link.mean(eta), MU)
    np.testing.assert_allclose(link.slope(eta), (link.mean(eta + 1e-6) - link.mean(eta - 1e-6)) / 2e-6, rtol=1e-6)


def computed(function, *arguments):
    more = {"expm1": np.expm1, "log1p": np.log1p, "tan": np.tan, "atan": np.arctan}
    more |= {"normal_cdf": special.ndtr, "normal_quantile": special.ndtri}
    return (more | FUNCTIONS)[function](*arguments)


@pytest.mark.parametrize("name", sorted(LINKS))
def test_a_links_expressions_compute_what_it_does(name):
    link = LINKS[name]
    etas = np.array([[-np.inf, -800, -30, -1, 0, 1e-9, 2, 40, 800, np.nan], np.linspace(-2, 2, 10)])
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(link.mean_expressions(computed, list(etas)), link.mean(etas.T).T, rtol=1e-13)
    np.testing.assert_allclose(link.eta_expression(computed, MU), link.eta(MU), rtol=1e-13)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(("poison",), "Did you mean `poisson`"), (("gamma", "logit"), "no `logit` link"), (("tweedie", None, 2.5), "2.5")],
)
def test_a_bad_family_is_refused(arguments, words):
    with pytest.raises(FitwellError, match=words):
        family_named(*arguments)


def test_exposure_needs_a_log_link_and_weights_are_suggested():
    with pytest.raises(FitwellError, match="as weights"):
        Task("y", family_named("gaussian"), exposure="years")


@pytest.mark.parametrize("name", sorted(set(FAMILIES) - {"multinomial", "ordinal"}))
def test_a_distributions_tails_and_quantiles_are_those_of_its_draws(name):
    family = family_named(name)
    dispersion = 1.0 if family.support.is_discrete else PHI

    def distribution(rows):
        return family.distribution(np.full(rows, 0.6), np.full(rows, 5.0), dispersion)

    draws = distribution(40_000).sample(np.random.default_rng(0))
    for p in (0.1, 0.8):
        y = distribution(1).quantile(p)
        below, at, above = distribution(1).tails(y)
        assert below - 1e-9 <= p <= below + at + 1e-9
        assert [below[0], above[0]] == pytest.approx([np.mean(draws < y), np.mean(draws > y)], abs=0.01)


def test_a_quasibinomial_interval_holds_the_bound_where_proportions_pile_up():
    lower, upper = (
        family_named("quasibinomial").distribution(np.array([0.05, 0.5, 0.9]), np.ones(3), 0.2).interval(1.96)
    )
    assert [lower[0], upper[2]] == [0, 1]
    assert [lower[1], upper[1]] == pytest.approx(stats.beta(2, 2).ppf([0.025, 0.975]), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "classes", "kind"),
    [
        ("binomial", ("no", "yes"), "frequency"),
        ("binomial", (), "precision"),
        ("negative_binomial", (), "frequency"),
        ("poisson", (), "precision"),
    ],
)
def test_a_task_of_format_1_keeps_what_its_weights_meant(name, classes, kind):
    family = {"name": name, "link": "log"}
    stored = {"target": "y", "family": family, "weights": "w", "classes": classes}
    assert TypeAdapter(Task).validate_python(stored).weight_kind == kind
