"""What the tables promise: pure interactions, credible levels, places, honest intervals, and one model everywhere."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import fitwell as fw
from fitwell.fitted.drivers import drivers
from fitwell.learn.readable.segments import best_bands

pytestmark = pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")


@pytest.fixture(scope="module")
def patients():
    rng = np.random.default_rng(0)
    bmi = rng.normal(30, 5, 1500).round(2)
    smoker = rng.random(1500) < 0.25
    age = rng.integers(18, 65, 1500)
    cost = 250 * age + 13_000 * smoker + 20_000 * smoker * (bmi >= 30) + rng.normal(0, 3000, 1500)
    rows = pl.DataFrame({"bmi": bmi, "smoker": np.where(smoker, "yes", "no"), "age": age, "cost": cost})
    return rows, fw.Readable("cost ~ .").fit(rows)


@pytest.fixture(scope="module")
def country():
    """One hot spot, at 5° east and 51° north, among 300 postcodes."""
    rng = np.random.default_rng(0)
    towns = rng.uniform([3, 50], [7, 52], (300, 2))
    town = rng.integers(0, 300, 20_000)
    truth = np.exp(-((towns[town] - [5, 51]) ** 2).sum(axis=1) / 0.3)
    columns = {"Longitude": towns[town, 0], "Latitude": towns[town, 1], "postcode": np.char.add("P", town.astype(str))}
    rows = pl.DataFrame(columns | {"y": truth + rng.normal(size=20_000)})
    return rows, truth, fw.Readable("y ~ .").fit(rows)


def test_a_step_that_only_one_group_has_is_found_at_its_round_place(patients):
    rows, model = patients
    assert model.tables(rows).table("bmi:smoker").dimensions[0].labels == ("<30", "30+")


def test_an_interaction_averages_to_nothing_along_each_line(patients):
    rows, model = patients
    table = model.tables(rows).table("bmi:smoker")
    for axis in (0, 1):
        assert np.average(table.effect, axis, table.exposure) == pytest.approx([0, 0], abs=5)


def test_the_drivers_say_how_one_effect_depends_on_another(patients):
    rows, model = patients
    sentence = drivers(model.tables(rows), 4)[-1].sentence
    assert sentence.startswith("Where `bmi` is 30 or more rather than under 30, mean `cost` is ")
    assert int(sentence.split(" is ")[2].split()[0].replace(",", "")) == pytest.approx(20_000, abs=1000)
    assert "higher if `smoker` is yes, but" in sentence


def test_an_explanation_is_the_rows_line_in_each_table(patients):
    rows, model = patients
    rating = model.tables(rows)
    parts = fw.contributions(model, rows.head(50))
    frame = next(iter(model.model.rows(rows.head(50))))
    assert parts.base == pytest.approx(rating.base[0])
    for table in rating.tables:
        assert parts.parts[table.name] == pytest.approx(table.look_up(frame), abs=1e-6)


def test_each_point_of_a_curve_counts_the_rows_that_it_says(patients):
    rows, model = patients
    for covers, count in model.tables(rows)["age"].select("covers", "rows").iter_rows():
        low, high = (covers.replace("<", "0 to <").replace("+", " to 99").split(" to ") * 2)[:2]
        last = int(high[1:]) - 1 if high.startswith("<") else int(high)
        assert rows["age"].is_between(int(low), last).sum() == count


def test_the_order_of_rows_and_columns_and_the_seed_change_nothing(patients):
    rows, model = patients
    shuffled = rows.sample(fraction=1, shuffle=True, seed=1).select(rows.columns[::-1])
    assert fw.Readable("cost ~ .", seed=9).fit(shuffled).predict(rows) == pytest.approx(model.predict(rows), abs=1e-3)


def test_a_monotone_variable_keeps_its_strong_interaction(patients):
    rows, model = patients
    assert fw.Readable("cost ~ .", monotone={"bmi": 1}).fit(rows).score(rows) == pytest.approx(
        model.score(rows), abs=0.002
    )


@pytest.mark.parametrize(("tables", "lines"), [(2, 600), (40, 6)])
def test_the_limits_on_tables_and_lines_hold(patients, tables, lines):
    rows, _ = patients
    size = fw.Readable("cost ~ .", max_tables=tables, max_lines=lines).fit(rows).tables(rows).size
    assert 2 <= size[0] <= tables
    assert size[1] <= lines


def test_refits_count_the_folds_that_choose_each_table(patients):
    rows, model = patients
    assert model.tables(rows, refits=2).table("bmi:smoker").chosen == 2


def test_coordinates_and_a_postcode_are_one_table_of_zones(country):
    rows, truth, model = country
    assert model.tables(rows).size[0] == 1
    assert len(model.tables(rows)["place"]) <= 10
    assert np.std(model.predict(rows) - truth) < 0.06
    areas = model.levels("place")
    assert set(areas["level"]) == set(rows["postcode"])
    assert areas.sort("effect")[-1].select("longitude", "latitude").row(0) == pytest.approx((5, 51), abs=0.3)


def test_a_new_postcode_is_placed_by_its_coordinates_in_sql_too(country):
    _, _, model = country
    new = pl.DataFrame({"Longitude": [5.0, 3.2, None], "Latitude": [51.0, 50.2, None], "postcode": ["Z", "Z", None]})
    assert model.predict(new)[:2] == pytest.approx([0.9, 0], abs=0.2)
    assert duckdb.sql(fw.to_sql(model, table="new")).pl()["prediction"].to_numpy() == pytest.approx(model.predict(new))


def test_a_location_can_be_named_or_declined(country):
    rows = country[0].head(4000).drop("postcode")
    renamed = rows.rename({"Longitude": "a", "Latitude": "b"})
    assert fw.Readable("y ~ .", location=["a", "b"]).fit(renamed).tariff.plan.tables[0].name == "place"
    assert "Latitude" in [table.name for table in fw.Readable("y ~ .", location=[]).fit(rows).tariff.plan.tables]
    with pytest.raises(fw.FitwellError, match="cannot be a location"):
        fw.Readable("y ~ .", location=["a", "b"]).fit(renamed.with_columns(pl.col("b") * 9))


def test_levels_get_the_credibility_of_buhlmann_and_straub():
    rng = np.random.default_rng(0)
    level = np.repeat(np.arange(400), 20)
    y = rng.normal(0, 0.5, 400)[level] + rng.normal(size=8000)
    names = ["".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 6)) for _ in range(400)]
    own = (
        fw.Readable("y ~ g")
        .fit(pl.DataFrame({"g": np.array(names)[level], "y": y}))
        .levels("g")
        .filter(pl.col("rows") > 0)
    )
    assert own["credibility"].to_numpy() == pytest.approx(20 / (20 + 1 / 0.25), abs=0.04)
    means = dict(zip(names, y.reshape(400, 20).mean(axis=1) - y.mean(), strict=True))
    assert own["effect"].to_numpy() == pytest.approx([20 / 24 * means[name] for name in own["level"]], abs=0.08)


def test_a_postcode_borrows_from_its_leading_characters():
    rng = np.random.default_rng(0)
    code = rng.integers(1000, 2000, 8000)
    truth = rng.normal(0, 0.4, 20)[code // 100]
    rows = pl.DataFrame({"postcode": np.char.add("N", code.astype(str)), "y": truth + rng.normal(size=8000)})
    # With eight rows each, credibility alone would miss by 0.26.
    assert np.std(fw.Readable("y ~ .").fit(rows).predict(rows) - truth) < 0.16


@pytest.mark.parametrize("ordered", [True, False])
def test_only_ordered_levels_are_kept_in_their_order(ordered):
    rng = np.random.default_rng(0)
    grade = rng.integers(0, 5, 3000)
    rows = pd.DataFrame(
        {"g": pd.Categorical.from_codes(grade, list("ABCDE"), ordered), "y": grade % 2 + rng.normal(0, 0.1, 3000)}
    )
    lines = fw.Readable("y ~ g", max_lines=5 if ordered else 2).fit(rows).tables(rows)["g"]["g"].to_list()
    assert lines == (list("ABCDE") if ordered else ["A, C, E", "B, D"])


def test_intervals_cover_the_truth_and_an_additive_truth_seldom_shows_an_interaction():
    truths = {"age": lambda age: np.exp((18 - age) / 10), "x": lambda x: 0.3 * x}
    covered = []
    crossed = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        columns = {"age": rng.integers(18, 80, 1000), "x": rng.uniform(0, 3, 1000), "z": rng.integers(0, 3, 1000)}
        y = sum(truth(columns[name]) for name, truth in truths.items()) + rng.normal(0, 0.7, 1000)
        rows = pl.DataFrame(columns | {"y": y})
        rating = fw.Readable("y ~ .", effort="quick").fit(rows).tables(rows)
        crossed += any(len(table.dimensions) > 1 for table in rating.tables)
        for table in (table for table in map(rating.table, truths) if table.dimensions[0].points):
            true = truths[table.name](np.array(table.dimensions[0].points))
            true -= true[table.reference]
            covered += np.delete((table.low <= true) & (true <= table.high), table.reference).tolist()
    assert 0.88 <= np.mean(covered) <= 0.99
    assert crossed <= 3


@pytest.mark.parametrize("seed", range(5))
def test_the_best_bands_are_those_of_an_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    effects = rng.normal(size=(7, 1))
    weights = rng.uniform(0.5, 2, (7, 1))

    def cost(starts):
        parts = zip(np.split(effects, starts), np.split(weights, starts), strict=True)
        return sum((w * (e - np.average(e, weights=w)) ** 2).sum() for e, w in parts) + len(starts)

    starts = np.arange(1, 7)
    every = (starts[[bool(subset >> bit & 1) for bit in range(6)]] for subset in range(64))
    assert cost(starts[best_bands(effects, weights, starts, np.ones(6))]) == pytest.approx(min(map(cost, every)))


def test_a_letter_among_a_few_grades_is_a_grade(tmp_path):
    (tmp_path / "a.csv").write_text("grade,x\n" + "".join(f"{grade},1\n" for grade in [*"123" * 30, "U", "U"]))
    assert set(fw.read(tmp_path / "a.csv")["grade"]) == {"1", "2", "3", "U"}


def test_a_control_distorts_no_table_and_is_not_needed_to_score():
    """Claims double in the second year, when most of the new cars came."""
    rng = np.random.default_rng(0)
    year = rng.integers(0, 2, 8000)
    new = rng.random(8000) < 0.2 + 0.6 * year
    rows = pl.DataFrame({"year": 2020 + year, "new": new, "y": rng.poisson(2.0**year * 1.2**new)})
    model = fw.Readable("y ~ .", family="poisson", control=["year"]).fit(rows)
    means = model.predict(pl.DataFrame({"new": [False, True]}))
    assert means[1] / means[0] == pytest.approx(1.2, abs=0.05)
    assert model.predict(rows).sum() == pytest.approx(rows["y"].sum())


@pytest.mark.parametrize("options", [{"control": ["year"]}, {"force": ["year"]}])
def test_a_control_or_a_forced_table_with_no_effect_costs_no_other_its_place(options):
    """The gap between the two kinds is four standard errors, and the years have none."""
    noise = np.random.default_rng(0).normal(size=100)
    rows = pl.DataFrame({"year": list("abcdef")}).join(pl.DataFrame({"kind": [0, 1]}), how="cross")
    rows = rows.join(pl.DataFrame({"noise": noise / noise.std()}), how="cross")
    rows = rows.select("year", "kind", y=pl.col("noise") + pl.col("kind") * 8 / 1200**0.5)
    assert "kind" in fw.Readable("y ~ .", **options).fit(rows).model.columns
