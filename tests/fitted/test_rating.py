from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from pydantic import TypeAdapter

import fitwell as fw
from fitwell.fitted.drivers import drivers
from fitwell.fitted.rating import Rating
from fitwell.fitted.tabulation import rating_tables
from fitwell.report.page import Section, page
from fitwell.report.sections.rating import rating_parts, size_parts
from fitwell.table.source import collect


@pytest.fixture(scope="module")
def data():
    r, n = np.random.default_rng(0), 4000
    x, z, g, k = (
        r.uniform(1, 10, n),
        r.normal(size=n),
        r.choice(["a", "b", "$c$"], n, p=[0.2, 0.5, 0.3]),
        r.integers(0, 5, n),
    )
    days = pl.Series([date(2020, 1, 1) + timedelta(int(d)) for d in r.integers(0, 700, n)])
    blank, years = r.random(n) < 0.1, r.uniform(0.5, 1, n)
    eta = (
        0.1 * x
        + 0.7 * (x > 5) * (g == "a") * (k > 1)
        + np.where(blank, 0.5, 0.05 * x * z)
        + 0.4 * (days.dt.weekday() > 5).to_numpy()
    )
    columns = {"x": x, "z": np.where(blank, np.nan, z), "g": g, "k": k, "day": days, "years": years}
    return pl.DataFrame(columns | {"y": r.poisson(3 * years * np.exp(eta))})


@pytest.fixture(scope="module")
def readable(data):
    return fw.Readable("y ~ .", family="poisson", exposure="years", effort="quick", force=["x:g:k"]).fit(data)


def glm(formula, data, **options):
    model = fw.GLM(formula, family="poisson", exposure="years", **options).fit(data)
    return model, rating_tables(model.model, model.training(data).rows)


def odd_rows(data):
    head = data.head(300)
    changes = [{"x": pl.col("x") * 3 - 9, "z": pl.col("z") * 9, "k": pl.col("k") * 1.7 - 2}, {"g": pl.lit("new")}]
    changes += [{name: pl.lit(None, data.schema[name])} for name in ("x", "g", "k", "day")] + [
        {"x": pl.col("x").round()}
    ]
    return pl.concat([data, *(head.with_columns(**change) for change in changes)], how="vertical_relaxed")


def by_tables(model, rating, rows):
    return np.exp(rating.eta(collect(model.model.rows(rows)))) * rows["years"].to_numpy()


def test_a_readable_models_tables_give_its_predictions_for_any_row(readable, data):
    rating, rows = readable.tables(data), odd_rows(data)
    assert {len(table.dimensions) for table in rating.tables} == {1, 2, 3}
    assert by_tables(readable, rating, rows) == pytest.approx(readable.predict(rows), rel=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x * z + g * C(k)",
        "y ~ hinge(x, [3, 6]) * g + bands(z, [0, 1]) + month(day)",
        "y ~ 0 + g + I(x / (k + 1)):z",
    ],
)
def test_a_glms_tables_give_its_predictions(data, formula):
    model, rating = glm(formula, data, preparation=fw.Preparation())
    assert all(table.exact for table in rating.tables)
    rows = odd_rows(data)
    assert by_tables(model, rating, rows) == pytest.approx(model.predict(rows), rel=1e-11)


def test_the_printed_tables_can_be_worked_by_hand(data):
    model, rating = glm("y ~ g + hinge(x, [1.5, 5])", data)
    levels, curve = dict(rating["g"].select("g", "relativity").iter_rows()), rating["x"]
    along = np.interp(data["x"], curve["x"].cast(float), curve["relativity"].log())
    by_hand = (
        rating.base_value[0] * data["g"].replace_strict(levels).to_numpy() * np.exp(along) * data["years"].to_numpy()
    )
    assert by_hand == pytest.approx(model.predict(data), rel=1e-12)


def test_one_factor_shows_its_own_rates_against_the_largest_level(data):
    table = glm("y ~ g", data)[1]["g"]
    sums = data.group_by("g").agg(pl.sum("y", "years")).sort("g")
    rates = (sums["y"] / sums["years"]).to_numpy()
    assert table["g"].to_list() == ["$c$", "a", "b"]
    assert table["exposure"].to_numpy() == pytest.approx(sums["years"].to_numpy())
    assert table["observed"].to_numpy() == pytest.approx(rates)
    assert table["relativity"].to_numpy() == pytest.approx(rates / rates[2])
    error = np.sqrt(1 / sums["y"][0] + 1 / sums["y"][2])  # of the log of a ratio of Poisson rates
    assert table["high"][0] == pytest.approx(rates[0] / rates[2] * np.exp(1.959964 * error))


def test_a_spline_is_marked_as_approximate(data):
    model, rating = glm("y ~ bs(x, df=5)", data)
    assert not rating.table("x").exact
    assert by_tables(model, rating, data) == pytest.approx(model.predict(data), rel=0.01)


def test_intervals_from_refits_mostly_cover_a_curve_that_is_fitted_as_a_line():
    covered = []
    for seed in range(20):
        r = np.random.default_rng(seed)
        rows = pl.DataFrame({"k": r.integers(0, 4, 300)}).with_columns(
            y=pl.col("k") ** 2 / 4 + pl.Series(r.normal(size=300))
        )
        table = fw.Readable("y ~ k", effort="quick").fit(rows).tables(rows).table("k")
        lines = table.dimensions[0].nearest(pl.DataFrame({"k": range(4)}))
        truth = np.arange(4) ** 2 / 4
        truth -= truth[lines == table.reference[0]].mean()
        away = lines != table.reference[0]
        covered += ((table.low[lines] <= truth) & (truth <= table.high[lines]))[away].tolist()
        assert np.median((table.high - table.low)[lines][away]) < 3
    assert np.mean(covered) > 0.8


def test_each_class_has_its_own_tables(data):
    rows = data.select("x", "g", y=pl.col("y").clip(3, 5).cast(pl.String))
    model = fw.Readable("y ~ .", family="multinomial", effort="quick").fit(rows)
    rating, frame = model.tables(rows), collect(model.model.rows(rows))
    assert rating.eta(frame) == pytest.approx(model.linear.eta(frame), abs=1e-12)
    assert rating.table("x", "5").outcome == "5"
    assert len(rating_parts(rating, 1)) > 2


def test_tables_survive_saving(readable, data):
    rating, adapter = readable.tables(data), TypeAdapter(Rating)
    copy = adapter.validate_json(adapter.dump_json(rating))
    assert np.array_equal(by_tables(readable, copy, data), by_tables(readable, rating, data))
    assert copy["x"].equals(rating["x"])


def test_drivers_are_sentences_in_order_of_importance():
    rows = pl.DataFrame(
        {"age": [20, 20, 50, 50, 50, 50] * 10, "g": list("ab") * 30, "y": [9, 18, 1, 2, 1, 2] * 10, "years": 1.0}
    )
    assert [driver.sentence for driver in drivers(glm("y ~ C(g, 'a') + bands(age, [25])", rows.head(59))[1])] == [
        "Where `age` is under 25 rather than 25 or more, the rate of `y` is 9.0 times as high, other things equal.",
        "Where `g` is b rather than a, the rate of `y` is 2.0 times as high, other things equal.",
    ]


def test_the_report_has_a_chart_for_each_table(readable, data):
    rating = readable.tables(data)
    most = max(table.importance for table in rating.tables)
    html = page("", "", [Section("Tables", rating_parts(rating) + size_parts(readable.sizes()))])
    assert (
        html.count("<svg") == sum(table.importance > 0.1 * most or ":" not in table.name for table in rating.tables) + 1
    )
    assert "$c$" in html
