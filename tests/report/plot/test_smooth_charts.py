import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import fitwell as fw
from fitwell.report.canvas import svg


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x, east, north = rng.uniform(size=(3, 500))
    firm = rng.integers(0, 50, 500)
    y = np.sin(5 * x) + east + rng.normal(size=50)[firm] + rng.normal(0, 0.3, 500)
    places = {"long": 10 + 4 * east, "lat": 59 + 2 * north * east}  # a triangle
    return pl.DataFrame({"x": x, "y": y, "firm": firm, "side": rng.choice(["$l", "$r$"], 500)} | places)


@pytest.fixture(scope="module")
def model(data):
    return fw.GAM("y ~ s(x) + geo(long, lat, k=25) + (1 | firm)").fit(data)


def test_a_curve_has_its_partial_residuals_on_the_axes_given(model, data):
    figure = Figure()
    axes = figure.add_subplot()
    assert fw.plot.smooths(model, data, "x", ax=axes) is figure
    curve, *_, points = axes.lines
    np.testing.assert_allclose(curve.get_ydata(), model.curve("x")["estimate"])
    residuals = points.get_ydata() - np.interp(data["x"], *curve.get_data())
    np.testing.assert_allclose(residuals, data["y"] - model.predict(data), atol=1e-3)


def test_a_map_is_in_true_proportion_and_blank_far_from_the_rows(model):
    assert fw.plot.smooths(model, terms="long, lat").axes[0].get_aspect() == pytest.approx(2, 0.01)
    near = model.curve("long, lat").filter("near_data")
    assert near.filter(pl.col("long") < 11)["lat"].max() < 59.7 < near["lat"].max()


def test_levels_are_drawn_in_order(model):
    drawn = fw.plot.random_effects(model).axes[0].lines[0].get_xdata()
    np.testing.assert_allclose(drawn, model.random_effects("firm")["estimate"].sort())


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
def test_each_level_and_slice_of_a_surface_has_a_panel(data):
    formula = "I(y > 1) ~ s(x, by=side) + ti(x, long, by=side, k=3) + ti(x, long, lat, k=3) + (1 + x | side)"
    model = fw.GAM(formula, family="binomial").fit(data)
    figure = fw.plot.smooths(model, data)
    assert sum(bool(axes.get_title("left")) for axes in figure.axes) == 1 + 2 + 3
    assert "$r$" in svg(figure)
    assert len(fw.plot.random_effects(model).axes) == 2


def test_wrong_arguments_are_refused(model, data):
    with pytest.raises(fw.FitwellError, match="this chart has 2"):
        fw.plot.smooths(model, ax=Figure().subplots(3))
    with pytest.raises(fw.FitwellError, match="no smooth called `z`"):
        fw.plot.smooths(model, terms="z")
    with pytest.raises(fw.FitwellError, match=r"must be GAM, not GLM"):
        fw.plot.random_effects(fw.GLM("y ~ x").fit(data))
