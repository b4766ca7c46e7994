import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.words import separated
from fitwell.fitted.drivers import Wording, drivers
from fitwell.fitted.tabulation import rating_tables
from fitwell.report.canvas import canvas, chart
from fitwell.report.page import region_html
from fitwell.report.plot.rating import rating_table
from fitwell.report.sections.rating import rating_parts


def tables(formula, data, family="gaussian", **more):
    model = fw.GLM(formula, family=family, **more).fit(data).model
    return rating_tables(model, model.rows(data, outcomes=True))


def test_thousands_are_separated_but_not_years_or_fractions():
    assert separated("9000 to 2500000, 0.123456, A12345") == "9,000 to 2,500,000, 0.123456, A12345"
    assert separated("2019 to 2021") == "2019 to 2021"
    assert separated("8000", among=["8000", "13500"]) == "8,000"

    @chart
    def drawn():
        figure, axes = canvas()
        axes.plot([1990, 2020], [0, 4_000_000])
        return figure

    (axes,) = drawn().axes
    assert "2000" in [tick.get_text() for tick in axes.get_xticklabels()]
    assert "2,000,000" in [tick.get_text() for tick in axes.get_yticklabels()]
    assert not axes.yaxis.get_major_formatter().get_offset()


def test_drivers_speak_in_units_and_leave_out_noise():
    rng = np.random.default_rng(0)
    km, other, noise = rng.choice([9000, 9000, 30000], 300), rng.normal(size=300), rng.normal(0, 10, 300)
    noise -= np.linalg.lstsq(x := np.c_[np.ones(300), km, other], noise)[0] @ x.T
    data = pl.DataFrame({"km": km, "other": other, "y": 5.0 * (km > 19000) + 0.5 * other + noise})
    wording, rating = (
        Wording({"km": "distance"}, {"km": "km", "y": "EUR"}),
        tables("y ~ bands(km, [19000]) + other", data),
    )
    assert [driver.sentence for driver in drivers(rating, wording=wording)] == [
        "Where `distance` is 19,000 km or more rather than under 19,000 km, mean `y` is 5.00 EUR higher, "
        "other things equal."
    ]
    assert "is perhaps" in drivers(rating, confirmed=["other"])[1].sentence


def test_a_curve_of_relativities_is_drawn_straight_on_the_log_scale():
    x = np.linspace(0, 10, 200)
    (table,) = tables("y ~ x", pl.DataFrame({"x": x, "y": np.exp(0.3 * x) * np.tile([0.9, 1.1], 100)}), "gamma").tables
    line = rating_table(table).axes[0].lines[0]
    assert len(line.get_xdata()) > len(table.effect)
    assert np.diff(np.log(line.get_ydata())) / np.diff(line.get_xdata()) == pytest.approx(0.3, abs=0.002)


def test_a_cloglog_effect_is_a_ratio_of_rates():
    data = pl.DataFrame({"g": ["a"] * 200 + ["b"] * 160, "y": [0, 1] * 100 + [0, 1, 1, 1] * 40})
    (driver,) = drivers(tables("y ~ g", data, "binomial", link="cloglog"))
    assert "the rate of `y` = 1 is 2.0 times as high" in driver.sentence  # log(1/4) / log(1/2)


def test_a_fill_is_quoted_to_six_digits():
    x = np.arange(41) / 7
    (table,) = tables("y ~ x", pl.DataFrame({"x": x, "y": np.sin(x)}), preparation=fw.Preparation()).tables
    assert table.dimensions[0].note == "A missing value counts as 2.85714."


def test_a_level_with_a_comma_is_one_level():
    cities = ["Leeds, UK", "Paris, France", "Rome"]
    data = pl.DataFrame({"city": cities * 200, "y": np.tile([1, 1, 9], 200) + np.repeat([-0.5, 0.5], 300)})
    rating = fw.Readable("y ~ city", effort="quick").fit(data).tables(data, refits=0)
    assert drivers(rating)[0].sentence.startswith('Where `city` is Rome rather than "Leeds, UK" or "Paris, France", m')
    (side,) = rating.tables[0].dimensions
    assert "Leeds, UK; Paris, France" in side.labels
    assert side.note == "Any other level, or a missing value, counts as Leeds, UK."


def test_drivers_of_many_classes_quote_chances():
    modes = ["bus"] * 50 + ["car"] * 100 + ["walk"] * 50 + ["bus"] * 70 + ["car"] * 10 + ["walk"] * 20
    data = pl.DataFrame({"g": ["a"] * 200 + ["b"] * 100, "y": modes})
    assert drivers(tables("y ~ g", data, "multinomial"))[0].sentence == (
        "Where `g` is b rather than a, the chance of `y` = car is 10% rather than 50%."
    )


def test_a_driver_that_interacts_is_averaged_over_its_partners():
    cells = [("no", "a", 0, 36), ("no", "b", 0, 24), ("yes", "a", 1, 24), ("yes", "b", 11, 16)]
    rows = [(smokes, g, y + (-1) ** i) for smokes, g, y, count in cells for i in range(count)]
    rating = tables("y ~ smokes * g", pl.DataFrame(rows, ["smokes", "g", "y"], orient="row"))
    table = rating.table("smokes")
    assert table.effect == pytest.approx([0, 1])
    assert table.on_average.effect == pytest.approx([0, 0.6 * 1 + 0.4 * 11])
    variance = 100 / 96 * (0.6**2 * (1 / 36 + 1 / 24) + 0.4**2 * (1 / 24 + 1 / 16))
    assert table.on_average.high[1] == pytest.approx(5 + 1.96 * variance**0.5, rel=1e-4)
    assert "mean `y` is 5.00 higher" in drivers(rating)[0].sentence


def test_vast_ratios_get_a_log_axis_and_no_figure_if_they_may_be_noise():
    data = pl.DataFrame({"g": list("aabc") * 10, "y": np.tile([0.9, 1.1, 20, 4000], 10)})
    rating = tables("y ~ g", data, "gamma")
    (table,) = rating.tables
    assert rating_table(table).axes[0].get_yscale() == "log"
    assert "4,000 times as high" in drivers(rating)[0].sentence
    rating = replace(rating, tables=(replace(table, low=-2 * table.effect, high=4 * table.effect),))
    assert drivers(rating)[0].sentence == "Where `g` is c rather than a, mean `y` is perhaps higher."
    assert rating_parts(rating)[-1].numbers["high"].to_list() == [1, None, None]


def test_drivers_of_many_classes_hold_other_things_equal():
    """Treatment halves the chance of death in both groups, and goes mostly to the severe cases."""
    counts = {("mild", "no"): (80, 640, 80), ("mild", "yes"): (10, 170, 20)}
    counts |= {("severe", "no"): (120, 60, 20), ("severe", "yes"): (240, 480, 80)}
    rows = [
        (*key, outcome)
        for key, by_class in counts.items()
        for outcome, count in zip(("died", "home", "rehab"), by_class, strict=True)
        for _ in range(count)
    ]
    rating = tables("y ~ case * treated", pl.DataFrame(rows, ["case", "treated", "y"], orient="row"), "multinomial")
    home = rating.table("treated", "home")
    np.testing.assert_allclose(home.chances, [(0.8 + 0.3) / 2, (0.85 + 0.6) / 2], atol=0.002)
    assert any("`treated` is yes rather than no, the chance of `y` = home is 7" in d.sentence for d in drivers(rating))


def test_a_driver_quotes_values_that_occur():
    rng = np.random.default_rng(0)
    x = rng.choice([3, 17, 41, 77], 400)
    sentence = drivers(tables("y ~ x", pl.DataFrame({"x": x, "y": x + rng.normal(size=400)})))[0].sentence
    assert set(re.search(r"is (\S+) rather than (\S+),", sentence).groups()) <= {"3", "17", "41", "77"}


def test_no_rating_table_is_cut_short():
    level = np.arange(2500) % 250
    data = pl.DataFrame({"g": [f"L{i}" for i in level], "y": level + np.random.default_rng(0).normal(size=2500)})
    html = region_html(rating_parts(tables("y ~ g", data), most_charts=0))
    assert all(f">L{i}<" in html for i in range(250))
