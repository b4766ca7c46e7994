"""Properties of smooths, and their errors by simulation."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import fitwell as fw
from fitwell.design.penalised import cells
from fitwell.learn.penalised.significance import weighted_tail

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")

DRAWS = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "poisson": lambda rng, eta: rng.poisson(np.exp(eta)),
    "binomial": lambda rng, eta: rng.binomial(1, special.expit(eta)),
}


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ x * g", "weights": "w"},
        {"formula": "count ~ 0 + g + x", "family": "poisson", "exposure": "years"},
        {"formula": "amount ~ x + I(2 * x) + z", "family": "gamma", "offset": "u"},
        {"formula": "g ~ x + z", "family": "multinomial"},
    ],
)
def test_without_a_penalty_it_is_the_glm(data, options):
    gam = fw.GAM(**options).fit(data)
    glm = fw.GLM(**options).fit(data)
    for column in ("estimate", "std_error", "p_value"):
        assert_allclose(gam.coefficients()[column], glm.coefficients()[column], 1e-3, 1e-6)
    for name in ("deviance", "null_deviance", "aic"):
        assert gam.statistics()[name] == pytest.approx(glm.statistics()[name])


def test_a_weight_of_two_is_a_repeated_row(data):
    formula = "count ~ s(x) + te(z, u, k=4) + (1 + x | firm)"
    weighted = fw.GAM(formula, family="poisson", weights="w").fit(data)
    repeated = fw.GAM(formula, family="poisson").fit(data[np.repeat(np.arange(len(data)), data["w"])])
    assert_allclose(weighted.intervals(data), repeated.intervals(data), 2e-3)


def test_three_classes_are_fitted_alike_in_any_order():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=3000)
    eta = np.c_[0 * x, 2 * np.sin(6 * x), 3 * x - 1.5]
    drawn = np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)
    frames = [pl.DataFrame({"x": x, "y": np.array(list(labels))[drawn]}) for labels in ("abc", "cab")]
    first, second = (fw.GAM("y ~ s(x)", family="multinomial").fit(frame) for frame in frames)
    assert np.abs(first.predict(frames[0]) - special.softmax(eta, axis=1)).mean() < 0.02
    assert_allclose(first.predict(frames[0]), second.predict(frames[0])[:, [2, 0, 1]], atol=1e-4)
    assert first.curve("x")["class"].unique(maintain_order=True).to_list() == ["b", "c"]


@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_a_monotone_curve_keeps_its_direction_everywhere(data, direction, sign):
    model = fw.GAM(f"count ~ s(x, monotone='{direction}')", family="poisson").fit(data)
    assert (sign * np.diff(model.predict(pl.DataFrame({"x": np.linspace(-1, 2, 3000)}))) > -1e-9).all()


def test_a_curve_that_its_constraint_flattens_has_no_freedom(data):
    model = fw.GAM("y ~ s(x, monotone='increasing')").fit(data.with_columns(y=pl.col("u") / 10 - 5 * pl.col("x") ** 2))
    assert model.statistics()["edf"] == pytest.approx(1, abs=1e-4)


def test_selection_removes_a_smooth_of_noise(data):
    edf = fw.GAM("amount ~ s(x) + s(years)", select=True).fit(data).smooths()["edf"]
    assert edf[0] > 3 > 0.9 > edf[1]


def test_a_cycle_comes_round_whatever_the_preparation_scales(data):
    hours = pl.DataFrame({"hour": [0, 24, 5, -19]})
    plain = fw.GAM("y ~ s(hour, cyclic=TRUE)").fit(data).predict(hours)
    scaled = fw.GAM("y ~ s(hour, cyclic=24)", preparation=fw.Preparation(scale="standard")).fit(data).predict(hours)
    assert_allclose(plain[::2], plain[1::2])
    assert_allclose(scaled, plain)


def test_a_curve_of_dates_is_given_in_dates(data):
    days = data.with_columns(day=date(2020, 1, 1) + (pl.col("x") * 1000).floor() * timedelta(1))
    curve = fw.GAM("y ~ s(day)").fit(days).curve("day")
    assert curve["day"][0] == datetime.combine(days["day"].min(), datetime.min.time())


def test_missing_values_leave_rows_out_unless_they_are_filled(data):
    holed = data.with_columns(pl.when(pl.col("z") > 0.1).then(pl.col("x", "firm")))
    formula = "score ~ s(x) + (1 | firm)"
    assert fw.GAM(formula).fit(holed).statistics()["n"] == len(holed.drop_nulls())
    filled = fw.GAM(formula, preparation=fw.Preparation()).fit(holed)
    assert np.isfinite(filled.predict(holed)).all()
    assert "missing(x)" in filled.coefficients()["term"]
    assert "(missing)" in filled.random_effects("firm")["level"]
    with pytest.raises(fw.FitwellError, match="`x` is missing in"):
        fw.GAM(formula, preparation=fw.Preparation(impute="none")).fit(holed)


def test_many_values_are_fitted_on_a_grid_with_little_loss(monkeypatch):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=20_000)
    frame = pl.DataFrame({"x": x, "y": np.log1p(x) + rng.normal(0, 0.1, len(x))})
    coarse = fw.GAM("y ~ s(x, k=20)").fit(frame).predict(frame)
    monkeypatch.setattr(cells, "_MAX_VALUES", len(x))
    assert_allclose(coarse, fw.GAM("y ~ s(x, k=20)").fit(frame).predict(frame), atol=0.003)


def places(east, north, latitude=60.0, longitude=10.0):
    """Degrees, from distances in degrees of latitude."""
    return {"long": (longitude + east / np.cos(np.radians(latitude)) + 180) % 360 - 180, "lat": latitude + north}


def test_a_map_is_as_smooth_from_east_to_west_as_from_north_to_south():
    rng = np.random.default_rng(0)
    a, b = rng.uniform(-0.5, 0.5, (2, 600))
    y = np.sin(6 * a) + rng.normal(0, 0.5, 600)
    frames = [pl.DataFrame(places(*axes) | {"y": y}) for axes in ((a, b), (b, a))]
    first, second = (fw.GAM("y ~ geo(long, lat)").fit(frame).predict(frame) for frame in frames)
    assert_allclose(first, second, atol=0.03)


@pytest.mark.parametrize("width", [10, 200])
def test_a_map_may_cross_the_180th_meridian(data, width):
    east = (data["x"].to_numpy() - 0.5) * width
    frames = [data.with_columns(**places(east, 10 * data["z"], 0, middle)) for middle in (0, 180)]
    first, second = (fw.GAM("y ~ geo(long, lat, k=40)").fit(frame).predict(frame) for frame in frames)
    assert_allclose(first, second, atol=1e-6)


@pytest.mark.parametrize("family", DRAWS)
def test_bands_cover_the_true_curve_and_the_test_holds_its_level(family):
    rng = np.random.default_rng(0)
    x, z = rng.uniform(size=(2, 400))
    centre = np.sin(6 * x).mean()
    covered = []
    p_values = []
    for _ in range(50):
        frame = pl.DataFrame({"x": x, "z": z, "y": DRAWS[family](rng, np.sin(6 * x))})
        model = fw.GAM("y ~ s(x) + s(z)", family=family).fit(frame)
        curve = model.curve("x")
        truth = np.sin(6 * curve["x"].to_numpy()) - centre
        covered.append(np.mean((curve["conf_low"].to_numpy() < truth) & (truth < curve["conf_high"].to_numpy())))
        p_values.append(model.smooths()["p_value"][1])
    assert 0.92 < np.mean(covered) < 0.98
    assert np.sum(np.less(p_values, 0.05)) <= 6


@pytest.mark.parametrize("value", [0.01, 2, 3, 3.001, 9, 60])
def test_the_tail_of_equal_weights_is_that_of_chi_square_or_f(value):
    assert weighted_tail(value, np.ones(3), np.inf) == pytest.approx(stats.chi2.sf(value, 3), 0.04)
    assert weighted_tail(value, np.ones(3), 20) == pytest.approx(stats.f.sf(value / 3, 3, 20), 0.04)
