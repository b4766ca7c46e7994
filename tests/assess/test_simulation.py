import numpy as np
import polars as pl
import pytest
from resampling_tables import counts, linear

import fitwell as fw
from fitwell.core.families import FAMILIES, family_named


@pytest.mark.parametrize("name", [name for name in FAMILIES if name not in ("multinomial", "ordinal")])
@pytest.mark.parametrize(("weight", "dispersion"), [(1, 0.5), (3, 2.0), (2.5, 1.0)])
def test_draws_have_the_family_mean_and_variance(name, weight, dispersion):
    family, mean = family_named(name), np.full(100_000, 0.6)
    y = family.distribution(mean, np.full(len(mean), float(weight)), dispersion).sample(np.random.default_rng(0))
    variance = family.variance(mean)[0] * dispersion / weight
    assert family.accepts(y).all()
    assert y.mean() == pytest.approx(0.6, rel=0.02)
    assert y.var() == pytest.approx(variance, rel=0.05)


def test_classes_are_drawn_by_their_probabilities():
    means = np.tile([0.2, 0.5, 0.3], (50_000, 1))
    y = family_named("multinomial").distribution(means, np.ones(50_000), 1).sample(np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(y.astype(int)) / 50_000, means[0], atol=0.01)


def test_simulation_follows_exposure_and_leaves_unscored_rows_null():
    model = fw.GLM("y ~ x", family="poisson", exposure="w").fit(counts())
    new = pl.DataFrame({"x": [0.0, 0.0, 0.0, None], "w": [1.0, 50.0, 0.0, 1.0]})
    with pytest.warns(fw.FitwellWarning, match="could not be scored"):
        draws = fw.simulate(model, new, 400).to_numpy()
    np.testing.assert_allclose(draws[:3].mean(axis=1), model.predict(new[:3]), rtol=0.15)
    assert np.isnan(draws[3]).all()


def test_simulation_uses_weights_dispersion_and_labels():
    data = linear(4000)
    model = fw.GLM("y ~ x", weights="w").fit(data)
    approximation_variances = fw.simulate(model, data.drop("y"))["draw_1"].to_numpy() - model.predict(data)
    assert np.mean(data["w"].to_numpy() * approximation_variances**2) == pytest.approx(
        model.statistics()["dispersion"], rel=0.08
    )
    with pytest.raises(fw.FitwellError, match="dispersion"):
        fw.simulate(model.model, data)
    data = data.with_columns(y=pl.when(pl.col("y") > 1).then(pl.lit("yes")).otherwise(pl.lit("no")))
    labels = fw.simulate(fw.GLM("y ~ x", family="binomial", weights="w").fit(data), data)["draw_1"]
    assert set(labels) == {"yes", "no"}
    assert (labels == data["y"]).mean() > 0.7


def test_draws_owe_nothing_to_a_table_made_with_the_same_seed():
    x, y = np.random.default_rng(0).normal(size=(2, 500))
    data = pl.DataFrame({"x": x, "y": y})
    draws = fw.simulate(fw.GLM("y ~ 1").fit(data), data, seed=0)["draw_1"]
    assert abs(np.corrcoef(x, draws)[0, 1]) < 0.15


def test_a_negative_binomials_weights_count_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    data = pl.DataFrame({"x": x, "y": rng.poisson(rng.gamma(2, np.exp(1 + 0.3 * x) / 2)), "w": np.full(300, 4)})
    weighted = fw.GLM("y ~ x", family="negative_binomial", weights="w").fit(data)
    copied = fw.GLM("y ~ x", family="negative_binomial").fit(pl.concat([data] * 4))
    np.testing.assert_array_equal(fw.simulate(weighted, data, 3), fw.simulate(copied, data, 3))
    np.testing.assert_allclose(*(fit.intervals(data, "prediction").to_numpy() for fit in (weighted, copied)))

    def statistic(fit):
        return {"slope": fit.linear.coefficients[1], "theta": fit.model.task.family.theta}

    slopes, thetas = fw.bootstrap(weighted, data, replicates=60, method="parametric", statistic=statistic).values.T
    assert thetas.mean() == pytest.approx(copied.model.task.family.theta, rel=0.06)
    assert slopes.std() == pytest.approx(copied.coefficients()["std_error"][1], rel=0.25)
    with pytest.raises(fw.FitwellError, match="stands for 30,000,000"):
        fw.bootstrap(weighted, data.with_columns(w=100_000), method="parametric")
