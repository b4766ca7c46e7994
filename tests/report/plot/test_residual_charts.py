import numpy as np
import polars as pl
import pytest
from planted import simulated

import fitwell as fw

CHARTS = ["residuals", "residuals_by", "observed_predicted", "qq", "residual_histogram", "scale_location", "acf"]


@pytest.mark.parametrize(("family", "rows"), [("gaussian", 30), ("poisson", 50_000)])
def test_the_marks_do_not_grow_with_the_rows(family, rows):
    model, data = simulated(family, rows, 0)
    for name in [*CHARTS, "influence"]:
        for axes in getattr(fw.plot, name)(model, data).axes:
            assert 0 < max(len(line.get_xdata()) for line in axes.lines) <= 1000


def test_few_rows_are_drawn_as_they_are():
    model, data = simulated("gaussian", 30, 0)
    x, y = fw.plot.residuals(model, data).axes[0].lines[0].get_data()
    assert x == pytest.approx(model.predict(data))
    assert y * model.statistics()["sigma"] == pytest.approx(data["y"].to_numpy() - x)


def test_thinning_keeps_and_names_the_influential_row():
    axes = fw.plot.influence(*simulated("influence", 20_000, 0)).axes[0]
    assert {text.get_text(): text.xy for text in axes.texts}["row 8"][0] > 0.7
    assert max(axes.lines[0].get_xdata()) > 0.7


def test_of_many_predictors_the_one_with_a_pattern_is_drawn():
    data = simulated("overfitting", 400, 0)[1].with_columns(pl.col("y") + pl.col("n49") ** 2)
    model = fw.GLM("y ~ .").fit(data)
    titles = [axes.get_title("left") for axes in fw.plot.residuals_by(model, data).axes]
    assert len(titles) == 12
    assert "n49" in titles
    with pytest.raises(fw.FitwellError, match="Did you mean `level`"):
        fw.plot.residuals_by(model, data, "levels")


def test_coefficients_as_relativities():
    model, _ = simulated("poisson", 300, 0)
    table, axes = model.coefficients(0.9)[1:], fw.plot.coefficients(model, 0.9, ratios=True).axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == table["term"].to_list()
    ends = np.array(axes.collections[0].get_segments())[:, :, 0]
    assert ends == pytest.approx(np.exp(table.select("conf_low", "conf_high").to_numpy()))
    with pytest.raises(fw.FitwellError, match="log or the logit"):
        fw.plot.coefficients(simulated("gaussian", 30, 0)[0], ratios=True)


def test_shrunken_coefficients_have_no_intervals():
    model = fw.ElasticNet("y ~ x + z").fit(simulated("gaussian", 60, 0)[1])
    assert fw.plot.coefficients(model).axes[0].get_xlabel() == "Estimate"
