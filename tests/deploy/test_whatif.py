import json
from dataclasses import replace
from datetime import date
from itertools import product

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from portfolios import FAMILIES, estimator, model, rows
from scipy.stats import poisson
from typer.testing import CliRunner

import fitwell as fw
from fitwell.api.monitor import profiled
from fitwell.cli import app
from fitwell.deploy.whatif.knapsack import choose
from fitwell.fitted.store import save_model


def codes(result):
    return [finding.code for finding in result.findings]


def without_root(frozen):
    return replace(frozen, predictor=replace(frozen.predictor, root=None))


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("given", [lambda m: m, without_root])
def test_totals_are_those_of_predict(family, given):
    table, frozen = rows(300, 1, family), given(model(family))
    result = fw.whatif(frozen, table, "s: age += 5; region = north", by=["region", "age"], draws=200)
    changed, totals = table.with_columns(pl.col("age") + 5, region=pl.lit("north")), result.totals()
    assert_allclose(totals["before"], frozen.predict(table).sum(axis=0))
    assert_allclose(totals["after"], frozen.predict(changed).sum(axis=0))
    assert_allclose(result.segments()["after"].sum(), 2 * totals["after"].sum())
    assert totals.select(pl.col("change").is_between("change_low", "change_high").all()).item()
    assert totals.select(pl.col("after").is_between("outcome_low", "outcome_high").all()).item()
    assert "association" in codes(result)


def test_text_data_and_a_file_agree(tmp_path):
    (tmp_path / "plan.toml").write_text('[scenarios.s]\nage = {shift = -2}\nyears = {scale = 2}\nwhere = "age > 40"')
    table, plain = rows(200, 1), {"s": {"age": {"shift": -2}, "years": {"scale": 2}, "where": "age > 40"}}
    want = fw.whatif(model(), table, "s: `age` -= 2; years /= 0.5; where age>40").totals()
    assert fw.whatif(model(), table, plain).totals().equals(want)
    assert fw.whatif(model(), table, config=tmp_path / "plan.toml").totals().equals(want)
    old = pl.col("age") > 40
    changed = table.with_columns(age=pl.col("age") - 2 * old, years=pl.col("years") * (1 + old))
    assert_allclose(want["after"][0], model().predict(changed).sum())


def test_intervals_match_closed_forms():
    table = rows(400, 1, "gaussian")
    totals = fw.whatif(estimator("gaussian"), table, "age += 5", draws=20_000).totals()
    slope = estimator("gaussian").coefficients().filter(term="age")
    assert_allclose(
        totals.select("change_low", "change_high"), 2000 * slope.select("conf_low", "conf_high").to_numpy(), 2e-3
    )
    exact = fw.whatif(replace(without_root(model()), profile=None), rows(400, 1), "age += 5", draws=20_000)
    assert_allclose(exact.totals().row(0)[-2:], poisson.ppf([0.025, 0.975], exact.totals()["after"][0]), atol=1.01)
    assert exact.totals()["change_low"][0] is None
    assert {"no-parameter-uncertainty", "range-unknown"} <= set(codes(exact))


def test_the_total_of_as_many_new_rows_has_twice_the_variance_of_its_own_scatter():
    """The other half is the error of the model's level, which stratified folds hide from the refits."""
    train = rows(2000, 1)
    frozen = without_root(profiled(estimator("poisson", 2000), train))
    (totals,) = fw.whatif(frozen, train, "age += 0", draws=4000).totals().to_dicts()
    width = totals["outcome_high"] - totals["outcome_low"]
    assert width == pytest.approx(2 * 1.96 * np.sqrt(2 * totals["after"]), rel=0.1)


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_the_error_of_the_level_counts_for_classes_too(family):
    train = rows(2000, 1, family)
    frozen = without_root(profiled(fw.GLM("y ~ age + region", family=family).fit(train), train))
    totals = fw.whatif(frozen, train, "age += 0", draws=4000).totals()
    chance = frozen.predict(train)
    width = totals["outcome_high"] - totals["outcome_low"]
    assert_allclose(width, 2 * 1.96 * np.sqrt(2 * (chance * (1 - chance)).sum(axis=0)), rtol=0.1)


def test_intervals_from_refits_cover_the_truth():
    table, covered = rows(100, 0, "gaussian"), 0
    for seed in range(1, 41):
        train = rows(200, seed, "gaussian")
        frozen = without_root(profiled(fw.GLM("y ~ age + tenure").fit(train), train))
        totals = fw.whatif(frozen, table, "age += 5", level=0.8).totals()
        covered += totals["change_low"][0] < 100 * 5 * -0.02 < totals["change_high"][0]
    assert 27 <= covered <= 38


@pytest.mark.parametrize("family", ["binomial", "gamma", "multinomial"])
def test_outcome_intervals_match_simulated_rows(family):
    table, frozen = rows(300, 1, family), replace(without_root(model(family)), profile=None)
    totals = fw.whatif(frozen, table, "age += 0", dispersion=1.4, draws=5000).totals()
    drawn = fw.simulate(frozen, table, 400, dispersion=1.4).to_numpy()
    sums = (drawn if family == "gamma" else drawn == frozen.classes_[-1]).sum(axis=0)
    assert_allclose(totals.row(-1)[-2:], np.quantile(sums, [0.025, 0.975]), atol=0.4 * sums.std())


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_intervals_cover_overdispersed_totals(family, tmp_path):
    rng = np.random.default_rng(0)

    def mean(x):
        return np.exp(1 + 0.5 * x) if family == "poisson" else 1 / (1 + np.exp(-0.5 * x))

    def drawn(x):
        if family == "poisson":
            return rng.poisson(mean(x) * rng.exponential(size=len(x)))
        return rng.binomial(20, rng.beta(4 * mean(x), 4 - 4 * mean(x))) / 20

    trials = 1 if family == "poisson" else 20
    book, changes, outcomes = rng.normal(size=200), 0, 0
    for _ in range(60):
        x = rng.normal(size=1000)
        fw.GLM("y ~ x", family=family, weights="n").fit(pl.DataFrame({"x": x, "y": drawn(x), "n": trials})).save(
            tmp_path / "m.json"
        )
        total = (
            fw.whatif(tmp_path / "m.json", pl.DataFrame({"x": book, "n": trials}), "x += 0.3").totals().to_dicts()[0]
        )
        changes += total["change_low"] < trials * (mean(book + 0.3) - mean(book)).sum() < total["change_high"]
        outcomes += total["outcome_low"] <= trials * drawn(book + 0.3).sum() <= total["outcome_high"]
    assert min(changes, outcomes) >= 52


def test_a_few_rows_may_have_no_event():
    totals = fw.whatif(model("binomial"), rows(3, 1, "binomial"), "age += 1").totals()
    assert totals["outcome_low"][0] == 0
    assert totals["outcome_high"][0] in (2, 3)


def test_scenarios_beyond_the_training_rows_are_flagged():
    table = rows(200, 1).with_columns(colour=pl.lit("red"))
    assert codes(fw.whatif(model(), table, "age = 40")) == ["association"]
    result = fw.whatif(model(), table, ["age += 200", "colour = blue", "region = nort; where age > 50"])
    assert codes(result)[:4] == ["outside-training", "scenario-idle", "outside-training", "rows-unscored"]
    assert result.findings[0].evidence == {"rows": 200}
    assert "`north`" in result.findings[2].remedy


def test_dates_flags_and_awkward_text():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"n": np.arange(200), "on": rng.random(200) < 0.5, "t": rng.choice(["a;b", "o'c"], 200)})
    table = table.with_columns(
        day=pl.lit(date(2024, 1, 1)) + pl.duration(days="n"), y=pl.col("n") + rng.normal(size=200)
    )
    fit = fw.GLM("y ~ day + on + t").fit(table)
    result = fw.whatif(fit, table, ["day += 7; on = true; t = 'a;b'", "day = 2024-03-01; t = o'c; where on = false"])
    first = table.with_columns(pl.col("day") + pl.duration(days=7), on=True, t=pl.lit("a;b"))
    second = pl.concat(
        [table.filter("on"), table.filter(~pl.col("on")).with_columns(day=date(2024, 3, 1), t=pl.lit("o'c"))]
    )
    assert_allclose(result.totals()["after"], [fit.predict(first).sum(), fit.predict(second).sum()])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Say what to try"),
        ({"scenarios": "age += len('a')"}, "must be a number"),
        ({"scenarios": "age"}, "is not a change"),
        ({"scenarios": "agee = 3"}, "Did you mean `age`"),
        ({"scenarios": "age = old"}, "holds numbers"),
        ({"scenarios": "region += 1"}, "holds text"),
        ({"scenarios": "years = -1"}, "negative"),
        ({"scenarios": ["a: age = 1", "a: age = 2"]}, "twice"),
        ({"actions": "a: age = 30", "value": 1}, "needs one cost"),
        ({"actions": "a: age = 30; cost = 1"}, "need the value"),
        ({"actions": "a: age = 30; cost = -1", "value": 1}, "negative"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(fw.FitwellError, match=words):
        fw.whatif(model(), rows(20, 1), **options)


@pytest.mark.parametrize("seed", range(30))
def test_the_choice_is_that_of_brute_force(seed):
    rng = np.random.default_rng(seed)
    gain, cost = rng.normal(1, 2, (7, 3)), rng.integers(0, 6, (7, 3)) * rng.choice([1, 0.37])
    gain[rng.random((7, 3)) < 0.1] = -np.inf
    gain[:, 0] = cost[:, 0] = 0
    budget, every, at = float(rng.integers(0, 12)), np.array(list(product(range(3), repeat=7))), np.arange(7)
    choice, shortfall = choose(gain, cost, budget)
    assert cost[at, choice].sum() <= budget
    assert_allclose(gain[at, choice].sum(), gain[at, every].sum(axis=1)[cost[at, every].sum(axis=1) <= budget].max())
    assert shortfall == 0


def test_many_rows_that_tie_use_the_budget():
    choice, shortfall = choose(np.tile([0, 2.0], (5000, 1)), np.tile([0, 0.1], (5000, 1)), 123.45)
    assert choice.sum() == 1234
    assert shortfall < 2


def test_actions_go_to_the_rows_that_gain_most():
    table = rows(500, 1).with_columns(worth=-100.0)
    saved = model().predict(table) - model().predict(table.with_columns(pl.col("age") + 10))
    saved[table["region"].eq("west").to_numpy()] = 0
    action = "train: age += 10; cost = 2; where region != west"
    result = fw.whatif(model(), table, actions=action, value="worth", budget=100)
    assert set(np.flatnonzero(result.rows()["action"] == "train")) == set(np.argsort(-saved)[:50])
    assert_allclose(result.actions()["gain"].sum(), 100 * np.sort(saved)[-50:].sum() - 100)


@pytest.mark.parametrize("family", ["poisson", "gaussian", "binomial", "multinomial"])
def test_two_models_differ_where_one_lacks_a_column(family):
    table, exposure = rows(1000, 1, family), "years" if family == "poisson" else None
    other = fw.GLM("y ~ age", family=family, exposure=exposure).fit(rows(5000, 0, family))
    result = fw.whatif(model(family), table, against=other)
    assert (result.movers()["by"][1], result.moves()["rows"].sum()) == ("region", 1000)
    if family == "poisson":
        assert_allclose(result.rows()["move"], 100 * (other.predict(table) / model().predict(table) - 1))


def test_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model(), tmp_path / "m.json")
    rows(100, 1).write_csv("rows.csv")
    command = [
        "whatif",
        "m.json",
        "rows.csv",
        "--scenario",
        "<i>$a$: age += 5",
        "--by",
        "region",
        "--against",
        "m.json",
    ]
    command += ["--action", "a: age += 1; cost = 1", "--value", "-500"]
    result = json.loads(CliRunner().invoke(app, [*command, "--json", "-o", "w.html", "--rows", "out.csv"]).stdout)
    assert list(result) == ["findings", "totals", "segments", "actions", "moves", "movers"]
    assert pl.read_csv("out.csv").shape == (100, 8)
    assert "<i>" not in (tmp_path / "w.html").read_text()
    assert "associations" in CliRunner().invoke(app, command).stdout
    assert "never written to" in str(CliRunner().invoke(app, [*command, "--rows", "rows.csv"]).exception)
