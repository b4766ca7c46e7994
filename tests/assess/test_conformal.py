from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import fitwell as fw
from fitwell.fitted.sketch import Sketch

OPTIONS = {
    "poisson": {"exposure": "years"},
    "tweedie": {"exposure": "years"},
    "binomial": {"weights": "n"},
    "gamma": {"weights": "n"},
}


def table(family, rows, seed):
    rng = np.random.default_rng(seed)
    x, years, n = rng.uniform(-1, 1, rows), rng.uniform(0.2, 2, rows), rng.integers(5, 60, rows)
    y = {
        "gaussian": lambda: x + rng.standard_t(3, rows),
        "poisson": lambda: rng.poisson(years * np.exp(3 + x) * rng.gamma(20, 1 / 20, rows)),
        "gamma": lambda: rng.gamma(n / 5, np.exp(2 * x) * 5 / n),
        "tweedie": lambda: rng.gamma(rng.poisson(years * np.exp(x)), 50),
        "binomial": lambda: rng.binomial(n, expit(x)) / n,
        "multinomial": lambda: np.argmax(np.c_[3 * x, -3 * x, 0 * x] + rng.gumbel(size=(rows, 3)), axis=1),
    }[family]()
    return pl.DataFrame({"x": x, "years": years, "n": n, "y": y})


def calibrated(kind, family, level=0.9, **options):
    model = getattr(fw, kind)("y ~ x", family=family, **OPTIONS.get(family, {}), **options).fit(table(family, 600, 0))
    return fw.conformal(model, table(family, 3000, 1), level)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "tweedie", "binomial", "multinomial"])
@pytest.mark.parametrize(
    ("kind", "options"), [("GLM", {}), ("Boosting", {"rounds": 40}), ("Tree", {}), ("Forest", {"trees": 15})]
)
def test_fresh_rows_are_covered(kind, options, family):
    fresh, conformal = table(family, 3000, 2), calibrated(kind, family, **options)
    ranges = conformal.predict(fresh)
    if family == "multinomial":
        covered = ranges["classes"].list.contains(fresh["y"].cast(pl.String)).mean()
    else:
        covered = fresh["y"].is_between(ranges["low"], ranges["high"]).mean()
    assert 0.875 < covered < (0.98 if family == "tweedie" else 0.93)
    assert conformal.coverage(fresh).value == pytest.approx(covered)


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
def test_training_rows_are_cross_validated_or_refused(family, tmp_path):
    train, fresh = table(family, 600, 0), table(family, 3000, 2)
    model = fw.Forest("y ~ x + years + n", family=family, trees=15).fit(train)
    assert 0.87 < fw.conformal(model, train).coverage(fresh).value < 0.95
    model.save(tmp_path / "m.json")
    train.reverse().write_csv(tmp_path / "train.csv")
    frozen = fw.load(tmp_path / "m.json")
    for rows in (tmp_path / "train.csv", train[400:], pl.concat([fresh[:600], train])):
        with pytest.raises(fw.FitwellError, match="was fitted to"):
            fw.conformal(frozen, rows)
    assert fw.conformal(frozen, fresh).limit == fw.conformal(model, fresh).limit


@pytest.mark.parametrize("levels", [3, 30, 300])
def test_new_rows_that_equal_training_rows_by_chance_are_accepted(levels):
    def coarse(seed):
        rng = np.random.default_rng(seed)
        return pl.DataFrame({"a": rng.integers(levels, size=900), "y": rng.poisson(3, 900)})

    frozen = fw.GLM("y ~ a").fit(coarse(0)).model
    frozen = replace(frozen, sketch=Sketch.of(frozen.rows(coarse(0), outcomes=True), ["a"]))
    assert all(fw.conformal(frozen, coarse(seed)).rows == 900 for seed in range(1, 21))


def test_coverage_holds_for_small_and_large_means_and_weights():
    fresh = table("gamma", 8000, 3)
    rows = fresh.hstack(calibrated("GLM", "gamma").predict(fresh))
    parts = rows.group_by(pl.col("x") > 0, pl.col("n") > 30).agg(pl.col("y").is_between("low", "high").mean())
    assert parts["y"].to_numpy() == pytest.approx(0.9, abs=0.03)


def test_counts_get_whole_ends_that_grow_with_the_exposure():
    ranges = calibrated("GLM", "poisson").predict(pl.DataFrame({"x": 0.0, "years": [0.0, 0.001, 1.0, 4.0]}))
    assert ranges.row(0) == (0, 0, 0)
    assert ranges["low"][1] == 0
    assert (ranges["high"] % 1 == 0).all()
    widths = ranges["high"] - ranges["low"]
    assert widths[3] / widths[2] == pytest.approx(2, abs=0.2)


def test_rare_counts_never_shut_out_zero():
    rng = np.random.default_rng(0)
    x = rng.normal(size=4000)
    data = pl.DataFrame({"x": x, "y": rng.poisson(np.exp(0.7 * x - 3.5))})
    ranges = fw.conformal(fw.GLM("y ~ x", family="poisson").fit(data[:2000]), data[2000:]).predict(data)
    assert (ranges["low"] == 0).all()
    assert (ranges["high"] >= 0).all()


def test_the_width_is_the_textbook_order_statistic():
    model, held = fw.GLM("y ~ x").fit(table("gaussian", 50, 0)), table("gaussian", 19, 1)
    ranges = fw.conformal(model, held, 0.8).predict(held)
    expected = np.sort(np.abs(held["y"].to_numpy() - model.predict(held)))[15]
    assert (ranges["high"] - ranges["prediction"]).to_numpy() == pytest.approx(expected)
    with pytest.raises(fw.FitwellError, match="at least 99 held-out rows"):
        fw.conformal(model, held, 0.99)
    with pytest.raises(fw.FitwellError, match="between 0 and 1"):
        fw.conformal(model, held, 90)
