import numpy as np
import polars as pl
import pytest
from resampling_tables import clustered, counts, linear

import fitwell as fw


def test_permutation_agrees_with_the_t_test():
    data, model = linear(), fw.GLM("y ~ x + z")
    want = model.fit(data).coefficients()["p_value"][2]
    assert fw.permutation_test(model, data, columns="z").p_value == pytest.approx(want, abs=0.1)
    assert fw.permutation_test(model, data, permutations=19).p_value == 1 / 20


def test_other_estimators_are_judged_out_of_fold():
    result = fw.permutation_test(fw.PCR("y ~ x + z", components=2), linear(), permutations=9, folds=2)
    assert result.p_value == 0.1
    assert "cross-validated" in repr(result)


def test_shuffles_respect_groups_and_time():
    """Free shuffles would gain about 1/n of the variance by chance, and these gain what the dependence allows."""
    walks = np.random.default_rng(0).normal(size=(2, 320)).cumsum(axis=1)
    series = pl.DataFrame({"t": np.arange(320), "x": walks[0], "y": walks[1]})
    for data, role in ((clustered(20, 16), {"group": "firm"}), (series, {"time": "t"})):
        result = fw.permutation_test(fw.GLM("y ~ x", **role), data, permutations=30)
        assert 1 - result.shuffled.mean() / data["y"].var(ddof=0) > 6 / 320


def test_exposure_is_not_mistaken_for_an_effect():
    model = fw.GLM("y ~ z", family="poisson", exposure="w")
    result = fw.permutation_test(model, counts(), permutations=40)
    gains = model.fit(counts()).statistics()["null_deviance"] - 400 * result.shuffled
    assert 0.5 < gains.mean() < 2.5  # about χ² on one degree of freedom


def test_learning_curve_closes_on_the_noise():
    result = fw.learning_curve(fw.GLM("y ~ x + z + w + g"), linear(600), shares=[0.04, 1], folds=3)
    small, large = result.points
    assert (small.rows, large.rows) == (16, 400)
    assert small.training < large.training < large.held_out.value < small.held_out.value
    assert large.held_out.value == pytest.approx(1, abs=0.15)
    assert "more rows should help" in repr(result)


def test_bias_and_variance_match_theory():
    data = linear(500).with_columns(mean=1 + 2 * pl.col("x") + 0.5 * (pl.col("g") == "b"))
    right = fw.bias_variance(fw.GLM("y ~ ."), data, truth="mean", replicates=40)
    assert right.parts["variance"].value == pytest.approx(6 / 500, rel=0.3)
    assert right.parts["noise"].value == pytest.approx(1, abs=0.15)
    assert sum(part.value for part in right.parts.values()) == pytest.approx(right.error.value)
    flat = fw.bias_variance(fw.GLM("y ~ 1"), data, truth=data["mean"], replicates=40)
    assert flat.parts["bias²"].value == pytest.approx(data["mean"].var(), rel=0.05)
    blind = fw.bias_variance(fw.GLM("y ~ x"), data, replicates=40)
    assert list(blind.parts) == ["variance", "bias² + noise"]
    assert [finding.code for finding in blind.findings] == ["bias-not-separable"]


def test_a_learning_curve_takes_the_fitted_theta_for_its_loss():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"y": rng.negative_binomial(8, 0.3, 400)})
    model = fw.GLM("y ~ 1", family="negative_binomial")
    curve = fw.learning_curve(model, data, shares=(0.5, 1), folds=2)
    assert curve.points[-1].held_out.value == pytest.approx(model.fit(data).statistics()["deviance"] / 400, rel=0.03)
