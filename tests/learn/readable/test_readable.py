from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import fitwell as fw
from fitwell.fitted.store import load_model
from fitwell.learn.readable import estimator

REGIONS = dict(zip("ABCDEFGHI", [0, 0.6, 0, -0.6, 0.6, 0, -0.6, 0, 0.6], strict=True))


def portfolio(n, seed=0):
    r = np.random.default_rng(seed)
    age, region, power = r.integers(18, 80, n), r.choice(list(REGIONS), n), r.uniform(30, 200, n)
    diesel, years = r.random(n) < 0.4, r.uniform(0.3, 1, n)
    eta = 0.7 * (age < 25) + 0.4 * (age >= 60) + np.array([REGIONS[g] for g in region]) + 0.6 * diesel * (power >= 120)
    columns = {"age": age, "region": region, "power": power, "fuel": np.where(diesel, "diesel", "petrol")}
    noise = {"n1": r.normal(size=n), "n2": r.integers(0, 9, n), "n3": r.choice(list("pqrstuvw"), n)}
    return pl.DataFrame(columns | noise | {"years": years, "claims": r.poisson(years * np.exp(eta))})


def readable(**options):
    return fw.Readable("claims ~ .", family="poisson", exposure="years", **{"effort": "quick"} | options)


@pytest.fixture(scope="module")
def data():
    return portfolio(12_000)


@pytest.fixture(scope="module")
def small():
    return portfolio(2500, 1)


@pytest.fixture(scope="module")
def found(data):
    return readable(effort="normal").fit(data)


def test_planted_breaks_groups_and_interaction_are_found_and_noise_is_not(found, data):
    tables = found.tables(data)
    assert {table.name for table in tables.tables} == {"age", "region", "power", "fuel", "fuel:power"}
    assert tables["age"]["age"].to_list() == ["<25", "25 to 59", "60+"]
    assert tables["age"]["relativity"].to_numpy() == pytest.approx(np.exp([0.7, 0, 0.4]), rel=0.07)
    groups = [{REGIONS[level] for level in line.split(", ")} for line in tables["region"]["region"]]
    assert len(groups) <= 5
    assert all(len(effects) == 1 for effects in groups)
    assert tables["fuel:power"]["power"].unique().sort().to_list() == ["120+", "<120"]
    assert found.parameters <= 11


def test_the_curve_of_sizes_rises_to_the_chosen_model(found, data):
    sizes = found.sizes()
    assert sizes["lines"].is_sorted()
    assert sizes["skill"].is_sorted()
    assert sizes.filter("chosen").select("tables", "lines", "cost").rows() == [(*found.tables(data).size, 0)]
    assert sizes["cost"][0] > 10 * sizes["std_error"][0] > 0


def test_every_row_is_scored_and_a_saved_model_agrees(found, data, tmp_path):
    odd = data.head(3).with_columns(region=pl.Series(["Z", None, "A"]), age=pl.Series([None, 500, -3]), power=None)
    assert np.isfinite(found.predict(odd)).all()
    found.save(tmp_path / "model.json")
    assert np.array_equal(load_model(tmp_path / "model.json").predict(odd), found.predict(odd))


def test_pure_noise_nearly_always_gives_the_mean():
    def is_mean(seed):
        r = np.random.default_rng(seed)
        x, y = r.normal(size=(300, 8)), r.normal(size=300)
        return np.allclose(fw.Readable(effort="quick").fit(x, y).predict(x), y.mean())

    assert sum(map(is_mean, range(20))) >= 17


def test_a_seed_fixes_the_model_and_units_do_not_matter(small):
    fits = [
        fw.Readable("y ~ age + region + power", effort="quick").fit(small.with_columns(y=pl.col("claims") * k))
        for k in (1, 1, 2.0**-40)
    ]
    assert np.array_equal(fits[0].linear.coefficients, fits[1].linear.coefficients)
    assert fits[2].predict(small) * 2.0**40 == pytest.approx(fits[0].predict(small))


def test_an_interaction_without_main_effects_is_found():
    r = np.random.default_rng(0)
    x = pl.DataFrame(r.uniform(-1, 1, (2000, 4)), list("abcd"))
    truth = np.sign(x["a"] * x["b"]).to_numpy()
    model = fw.Readable(effort="quick").fit(x, truth + r.normal(size=2000))
    assert set(model.linear.design.groups) == {"a:b"}
    assert np.mean((model.predict(x) - truth) ** 2) < 0.03


def test_three_variables_can_act_together_unless_the_order_is_less():
    r = np.random.default_rng(0)
    x = pl.DataFrame(r.integers(0, 2, (1500, 4)), list("abcd"))
    y = 3 * (x["a"] * x["b"] * x["c"]).to_numpy() + r.normal(size=1500)
    assert "a:b:c" in fw.Readable(order=3).fit(x, y).linear.design.groups
    assert set(fw.Readable(effort="quick", order=1).fit(x, y).linear.design.groups) == {"a", "b", "c"}


def test_a_curve_is_followed_and_is_flat_beyond_the_rows_and_blanks_have_an_effect():
    r = np.random.default_rng(0)
    x, blank = r.uniform(0, 10, 1500), r.random(1500) < 0.1
    y = np.where(blank, -4, 2 * np.maximum(x - 4, 0)) + r.normal(0, 0.5, 1500)
    model = fw.Readable("y ~ x").fit(pl.DataFrame({"x": np.where(blank, np.nan, x), "y": y}))
    got = model.predict(pl.DataFrame({"x": [-50, 2, 7, 10, 1e9, None]}, strict=False))
    assert got == pytest.approx([0, 0, 6, 12, 12, -4], abs=0.25)
    assert model.parameters <= 10


def test_parts_of_a_date_are_used():
    r = np.random.default_rng(0)
    days = pl.Series([date(2020, 1, 1) + timedelta(int(k)) for k in r.integers(0, 1100, 2000)])
    y = 2 * (days.dt.weekday() >= 6).to_numpy() + (days >= date(2022, 1, 1)).to_numpy() + r.normal(0, 0.5, 2000)
    model = fw.Readable(effort="quick").fit(pl.DataFrame({"day": days}), y)
    lines = {table.name: table.dimensions[0].labels for table in model.tariff.plan.tables}
    assert lines == {"day": ("<2022-01-01", "2022-01-01+"), "weekday(day)": ("<6", "6+")}


@pytest.mark.parametrize(("direction", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_monotone_effects_hold_in_every_row(small, direction, sign):
    model = readable(monotone={"age": direction, "power": direction}).fit(small)
    for name, values in (("age", range(10, 90, 3)), ("power", range(20, 220, 9))):
        grid = small.head(40).drop(name).join(pl.DataFrame({name: values}), how="cross", maintain_order="left_right")
        assert (sign * np.diff(model.predict(grid).reshape(40, -1)) >= -1e-12).all()
    assert "age" in model.linear.design.groups


def test_monotone_speaks_of_the_mean_under_a_falling_link(small):
    rows = small.with_columns(y=pl.col("power") + pl.col("claims"))
    model = fw.Readable("y ~ power", family="gamma", link="inverse", monotone={"power": 1}, effort="quick").fit(rows)
    assert (np.diff(model.predict(pl.DataFrame({"power": [40, 100, 190]}))) > 30).all()


def test_given_bands_and_groups_are_kept_and_fitted_as_a_glm_would(small):
    groups = {"region": {"north": list("ABC"), "south": list("DEF")}}
    model = readable(
        bands={"age": [30, 45, 70]}, groups=groups, forbid=["power", "fuel", "n1", "n2", "n3"], order=1
    ).fit(small)
    tables = model.tables(small)
    assert tables["age"]["age"].to_list() == ["<30", "30 to 44", "45 to 69", "70+"]
    assert tables["region"]["region"].to_list() == ["A, B, C", "D, E, F", "G, H, I"]
    zones = small.with_columns(zone=pl.col("region").replace_strict(dict(zip(REGIONS, "aaabbbccc", strict=True))))
    glm = fw.GLM("claims ~ bands(age, [30, 45, 70]) + zone", family="poisson", exposure="years").fit(zones)
    assert model.predict(small) == pytest.approx(glm.predict(zones), rel=0.01)


def test_forced_and_forbidden_terms(small):
    terms = readable(force=["n1", "n2:n3"], forbid=["region", ["fuel", "power"]]).fit(small).linear.design.groups
    assert {"n1", "n2", "n3", "n2:n3"} <= set(terms)
    assert not [term for term in terms if "region" in term or ("fuel" in term and "power" in term)]


def test_a_forced_term_that_cannot_be_had_is_reported(small):
    with pytest.warns(fw.FitwellWarning, match="`same` was forced"):
        readable(force=["same"]).fit(small.with_columns(same=1))


def test_bands_only(small):
    smooth = small.with_columns(y=pl.col("power") / 50 + pl.col("n1") / 9)
    model = fw.Readable("y ~ power + age", bands_only=True, effort="quick").fit(smooth)
    assert {d.kind for table in model.tables(smooth).tables for d in table.dimensions} == {"bands"}
    assert model.score(smooth) > 0.95


@pytest.mark.parametrize("most", [1, 2, 4])
def test_the_cap_on_size_holds(small, most):
    assert 0.7 * most < readable(max_parameters=most).fit(small).parameters <= most


@pytest.mark.parametrize(
    ("family", "link"),
    [
        ("gaussian", "log"),
        ("binomial", "logit"),
        ("binomial", "probit"),
        ("binomial", "log"),
        ("poisson", "identity"),
        ("quasipoisson", "sqrt"),
        ("negative_binomial", "log"),
        ("gamma", "inverse"),
        ("inverse_gaussian", "inverse_squared"),
        ("tweedie", "log"),
    ],
)
def test_every_family_finds_two_means(family, link):
    r = np.random.default_rng(0)
    x = pl.DataFrame({"x": r.integers(0, 10, 1200), "z": r.normal(size=1200)})
    high = (x["x"] >= 6).to_numpy()
    mean = np.where(high, 6, 2)
    y = r.gamma(4, mean / 4)
    y = (
        r.random(1200) < mean / 10
        if family == "binomial"
        else r.poisson(y)
        if "poisson" in family or "neg" in family
        else y
    )
    model = fw.Readable(family=family, link=link, effort="quick").fit(x, y)
    assert model.predict(x) == pytest.approx(np.where(high, y[high].mean(), y[~high].mean()), rel=0.1, abs=0.03)
    if family == "negative_binomial":
        assert model.model.task.family.theta == pytest.approx(4, rel=0.25)


def test_many_classes():
    r = np.random.default_rng(0)
    x = pl.DataFrame({"u": r.uniform(0, 10, 2500), "g": r.choice(list("abcd"), 2500), "z": r.normal(size=2500)})
    truth = softmax(np.c_[np.zeros(2500), 2 * (x["u"] >= 5).to_numpy(), 1.5 * (x["g"] == "b").to_numpy()], axis=1)
    y = np.array(list("pqr"))[(r.random((2500, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    model = fw.Readable(family="multinomial", effort="quick").fit(x, y)
    assert np.abs(model.predict(x) - truth).mean() < 0.02
    assert "z" not in model.model.columns


def test_classes_that_are_separated_get_finite_and_confident_probabilities():
    x = np.arange(200.0)[:, None]
    got = fw.Readable(family="binomial").fit(x, x[:, 0] >= 100).predict(x)
    assert np.abs(got - (x[:, 0] >= 100)).mean() < 0.05
    assert 1e-9 < got.min() < got.max() < 1 - 1e-9


def test_small_wide_and_textual_tables():
    r = np.random.default_rng(0)
    for rows, columns in ((40, 3), (150, 500)):
        x = r.normal(size=(rows, columns))
        model = fw.Readable(effort="quick").fit(x, 3 * x[:, 1] + r.normal(0, 0.5, rows))
        assert np.mean((model.predict(x) - 3 * x[:, 1]) ** 2) < 0.2
    text = pl.DataFrame({"g": r.choice(list("abc"), 600), "id": [f"k{i}" for i in range(600)], "none": [None] * 600})
    model = fw.Readable(family="binomial", effort="quick").fit(
        text, r.random(600) < expit(3 * (text["g"] == "a").to_numpy() - 1)
    )
    assert model.model.columns == ["g"]


def test_a_wide_table_keeps_a_bowl_a_step_and_a_forced_column_and_little_noise():
    r = np.random.default_rng(0)
    data = pl.DataFrame(r.normal(size=(600, 300)), [f"x{j}" for j in range(300)])
    data = data.with_columns(y=pl.col("x250") ** 2 + 2 * (pl.col("x7") > 1) + r.normal(size=600))
    model = fw.Readable("y ~ .", effort="quick", force=["x99"]).fit(data)
    assert {"x250", "x7", "x99"} <= set(model.model.columns)
    assert len(model.model.columns) <= 5


@pytest.mark.parametrize("y", [[1.0], [1.0, 2.0, 6.0], [5.0] * 30])
def test_rows_with_nothing_to_learn_give_their_mean(y):
    x = np.arange(len(y), dtype=float)[:, None]
    assert fw.Readable().fit(x, y).predict(x).mean() == pytest.approx(np.mean(y))


def test_terms_are_chosen_on_a_sample_and_fitted_on_every_row(data, monkeypatch):
    monkeypatch.setattr(estimator, "_MAX_VALUES", 14_000)
    model = readable().fit(data)
    assert [finding.code for finding in model.findings_] == ["readable-sampled"]
    assert model.predict(data).sum() == pytest.approx(data["claims"].sum(), rel=1e-4)


def test_groups_and_time_shape_the_folds(small):
    dated = small.with_columns(when=pl.int_range(pl.len()), who=pl.int_range(pl.len()) // 5)
    assert {"age", "region"} <= set(readable(time="when", group="who").fit(dated).linear.design.groups)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"agee": "increasing"}}, "`agee`.*`age`"),
        ({"monotone": {"age": "up"}}, "increasing"),
        ({"monotone": {"region": "increasing"}}, "is a category"),
        ({"monotone": ["age"]}, "must be a dictionary"),
        ({"bands": {"age": "25"}}, "list of 1 to 500"),
        ({"bands": {"age": [25, float("nan")]}}, "list of 1 to 500"),
        ({"groups": {"region": ["A", "B"]}}, "lists of levels"),
        ({"groups": {"region": [["A"], ["A", "B"]]}}, "in two"),
        ({"force": ["age:fuel"], "forbid": ["fuel"]}, "both asked for and forbidden"),
        ({"force": ["age:fuel"], "order": 1}, "`order` allows 1"),
        ({"bands": {"age": [25, 40, 60]}, "max_parameters": 3}, "take 4 parameters"),
        ({"max_parameters": 0}, "whole number"),
        ({"effort": "hard"}, "quick"),
    ],
)
def test_bad_options_are_refused(small, options, message):
    with pytest.raises(fw.FitwellError, match=message):
        readable(**options).fit(small)


@pytest.mark.parametrize("seed", range(4))
def test_a_large_effect_on_a_few_rows_keeps_its_size(seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, 22))
    data = pl.DataFrame({"x": x, "y": 3 * x + noise})
    assert fw.Readable("y ~ x", effort="quick").fit(data).score(data) > 0.9 * fw.GLM("y ~ x").fit(data).score(data)


def test_one_clear_effect_lets_faint_ones_in_though_a_fold_is_too_small_to_prove_them():
    r = np.random.default_rng(0)
    x = r.integers(0, 2, (30_000, 5))
    y = r.poisson(0.07 * np.exp(x @ [0.25, 0.15, 0.15, 0, 0]))
    assert {"x0", "x1", "x2"} <= set(fw.Readable(family="poisson", effort="quick").fit(x, y).model.columns)
