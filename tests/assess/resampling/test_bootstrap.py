from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest
from resampling_tables import clustered, counts, linear, with_lone_level
from scipy import stats

import fitwell as fw
from fitwell.table.source import ROW


@dataclass(eq=False, repr=False)
class Other(fw.GLM):
    """A GLM that is refitted as any estimator is, and that checks its inner splits."""

    def learn(self, training):
        frame = training.frame()
        assert frame.with_columns(fold=training.folds(3).of(frame)).n_unique([ROW, "fold"]) == frame[ROW].n_unique()
        return super().learn(training)


@pytest.mark.parametrize("preparation", [None, fw.Preparation(thin=1)])
def test_the_batched_and_the_general_way_agree(preparation):
    options = {"family": "poisson", "exposure": "w", "preparation": preparation}
    fast, slow = (fw.bootstrap(kind("y ~ x + g", **options), counts(), replicates=20) for kind in (fw.GLM, Other))
    assert fast.replicates().columns == slow.replicates().columns
    np.testing.assert_allclose(fast.values, slow.values, atol=1e-4)
    np.testing.assert_allclose(fast.out_of_bag()["loss"], slow.out_of_bag()["loss"], rtol=1e-4)
    inside, outside, mixed = fast.out_of_bag()["loss"]
    assert inside < mixed < outside < 1.1 * inside


def test_intervals_cover():
    hits = []
    for seed in range(60):
        result = fw.bootstrap(fw.GLM("y ~ x + z", family="poisson", exposure="w"), counts(200, seed), replicates=96)
        table = result.coefficients().with_columns(true=np.array([0.2, 0.4, 0]))
        hits += table.select(pl.col("true").is_between("conf_low", "conf_high")).to_series().to_list()
    assert 0.90 <= np.mean(hits) <= 0.985


def test_bca_agrees_with_scipy_on_the_same_replicates():
    y = np.random.default_rng(0).lognormal(size=40)
    result = fw.bootstrap(fw.GLM("y ~ 1"), pl.DataFrame({"y": y}), replicates=1500)
    given = type("Given", (), {"bootstrap_distribution": result.values[:, 0]})
    want = stats.bootstrap((y,), np.mean, n_resamples=0, bootstrap_result=given).confidence_interval
    got = result.coefficients(interval="bca").row(0, named=True)
    assert (got["conf_low"], got["conf_high"]) == pytest.approx(tuple(want), rel=0.01)
    assert got["conf_high"] > 1.01 * result.coefficients()["conf_high"][0]


@pytest.mark.parametrize("method", ["residuals", "parametric"])
def test_new_responses_give_the_classical_errors(method):
    data, model = linear(30), fw.GLM("y ~ x + z", weights="w")
    result = fw.bootstrap(model, data, replicates=200, method=method)
    np.testing.assert_allclose(
        result.coefficients()["std_error"], model.fit(data).coefficients()["std_error"], rtol=0.15
    )
    with pytest.raises(fw.FitwellError, match="leaves no row out"):
        result.out_of_bag()


def test_groups_are_resampled_whole():
    data = clustered(groups=80)
    want = fw.GLM("y ~ x").fit(data.group_by("firm").mean()).coefficients()["std_error"]
    got = fw.bootstrap(fw.GLM("y ~ x"), data, group="firm", replicates=400).coefficients()["std_error"]
    np.testing.assert_allclose(got, want, rtol=0.2)


def test_separated_replicates_are_counted_and_left_out():
    y = np.r_[np.arange(60) % 2, 1, np.zeros(19)]
    data = pl.DataFrame({"g": ["a"] * 60 + ["b"] * 20, "y": y})
    with pytest.warns(fw.FitwellWarning, match=r"had separation.*`g\[T.b\]`"):
        result = fw.bootstrap(fw.GLM("y ~ g", family="binomial"), data, replicates=100)
    assert 25 < result.separated < 50  # the one event is missed with probability 1/e
    assert result.replicates().null_count().row(0) == (0, result.separated)
    assert np.nanmin(result.values) > -6


def test_an_absent_level_gives_no_estimate():
    with pytest.warns(fw.FitwellWarning, match="lacked the rows"):
        fast, slow = (fw.bootstrap(kind("y ~ g"), with_lone_level(linear()), replicates=20) for kind in (fw.GLM, Other))
    np.testing.assert_allclose(fast.values, slow.values, atol=1e-3)
    assert fast.replicates()["g[T.lone]"].null_count() > 2


def test_a_statistic_sees_resamples_of_the_full_size():
    def statistic(model):
        return {"n": model.statistics()["n"], "sigma": model.statistics()["sigma"]}

    first, again = (fw.bootstrap(fw.GLM("y ~ x"), linear(), replicates=20, statistic=statistic) for _ in range(2))
    assert first.replicates().equals(again.replicates())
    assert set(first.replicates()["n"]) == {120}
    assert first.replicates()["sigma"].mean() == pytest.approx(first.estimates["sigma"], rel=0.06)


def test_terms_that_are_not_selected_count_as_zero():
    got = fw.bootstrap(fw.Stepwise("y ~ x + z", criterion="bic"), linear(), replicates=10).replicates()
    assert (got["z"] == 0).sum() >= 6
    assert got["x"].min() > 1.5


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"method": "residuals"}, "parametric"),
        ({"method": "groups"}, "`group`"),
        ({"method": "rows", "group": "g"}, "independent"),
        ({"replicates": 1}, "at least 2"),
        ({"statistic": lambda model: "high"}, "must return a number"),
    ],
)
def test_bad_options_are_refused(options, words):
    with pytest.raises(fw.FitwellError, match=words):
        fw.bootstrap(fw.GLM("y ~ x", family="poisson"), counts(), **options)


def test_each_class_but_the_reference_has_coefficients():
    model = fw.GLM("g ~ x", family="multinomial")
    got = fw.bootstrap(model, linear(), replicates=3).estimates
    assert list(got) == ["Intercept (b)", "x (b)", "Intercept (c)", "x (c)"]
    np.testing.assert_allclose(list(got.values()), model.fit(linear()).coefficients()["estimate"])
