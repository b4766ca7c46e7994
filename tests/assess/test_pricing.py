import numpy as np
import polars as pl
import pytest

import fitwell as fw


def policies(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    x, zone, years = rng.normal(size=rows), rng.choice(list("abc"), rows), rng.uniform(0.1, 1, rows)
    claims = rng.poisson(years * np.exp(0.5 * x + 0.7 * (zone == "c") - 1))
    return pl.DataFrame({"x": x, "zone": zone, "years": years, "claims": claims, "w": rng.integers(1, 4, rows)})


def fitted(formula="claims ~ x + zone", **options):
    return fw.GLM(formula, family="poisson", exposure="years", **options).fit(policies())


@pytest.mark.parametrize("formula", ["claims ~ x + zone", "claims ~ zone", "claims ~ 1"])
def test_gini_is_twice_the_area_under_the_diagonal(formula):
    data, model = policies(seed=1), fitted(formula, weights="w")
    rates = data.with_columns(rate=model.predict(data.with_columns(years=1.0)))
    sums = rates.group_by("rate").agg((pl.col("years", "claims") * pl.col("w")).sum()).sort("rate")
    x, y = (np.r_[0, sums[name].cum_sum() / sums[name].sum()] for name in ("years", "claims"))
    result = fw.gini(model, data)
    assert result.gini.value == pytest.approx(1 - 2 * np.trapezoid(y, x), abs=1e-6)
    assert result.actual == pytest.approx(np.interp(result.exposure, x, y), abs=1e-6)


@pytest.mark.parametrize("formula", ["claims ~ x + zone", "claims ~ zone"])
def test_errors_match_the_spread_over_fresh_tables(formula):
    model = fitted(formula)
    results = [fw.gini(model, policies(1000, seed)) for seed in range(1, 51)]
    assert np.mean([r.gini.se for r in results]) == pytest.approx(np.std([r.gini.value for r in results]), rel=0.25)
    assert np.mean([r.se[25] for r in results]) == pytest.approx(np.std([r.actual[25] for r in results]), rel=0.25)


def test_a_weight_counts_as_repeated_rows():
    data, model = policies(500, 2), fitted(weights="w")
    copies = data[np.repeat(np.arange(500), data["w"])].with_columns(w=1)
    for measure in (fw.lift, fw.actual_expected):
        one, other = (
            measure(model, rows).table().select("exposure", "actual").sort("actual", "exposure")
            for rows in (data, copies)
        )
        assert one.to_numpy() == pytest.approx(other.to_numpy())


def test_actual_against_expected_finds_a_factor_that_was_left_out():
    data = policies(seed=3)
    assert not fw.actual_expected(fitted(), data).table()["differs"].any()
    model = fitted("claims ~ x")
    table = fw.actual_expected(model, data, by=["x", "zone"]).table().filter(factor="zone")
    sums = data.with_columns(mean=model.predict(data)).group_by("zone").sum().sort("zone")
    assert table["ratio"].to_list() == pytest.approx((sums["claims"] / sums["mean"]).to_list())
    assert table["actual"].to_list() == pytest.approx((sums["claims"] / sums["years"]).to_list())
    assert table["differs"].all()


def test_a_small_level_without_claims_is_no_alarm():
    data = policies(seed=4).with_columns(tiny=(pl.col("claims") == 0) & (pl.int_range(4000) < 8))
    assert not fw.actual_expected(fitted(), data, by="tiny").table()["differs"].any()


def test_double_lift_follows_the_better_model():
    result = fw.double_lift(fitted(), fitted("claims ~ zone"), policies(seed=5), bands=5)
    table = result.table()
    assert result.gap.high < 0
    assert table["exposure"].to_numpy() == pytest.approx(table["exposure"].mean(), rel=0.01)
    assert ((table["actual"] - table["first"]).abs() < 3 * table["std_error"]).all()
    assert table["actual"][-1] > 1.5 * table["second"][-1]


def test_what_has_no_rate_is_refused():
    data = policies(300)
    with pytest.raises(fw.FitwellError, match="negative"):
        fw.gini(fw.GLM("x ~ zone").fit(data), data)
    with pytest.raises(fw.FitwellError, match="more than two classes"):
        fw.lift(fw.GLM("zone ~ x", family="multinomial").fit(data), data)
    with pytest.raises(fw.FitwellError, match="different things"):
        fw.double_lift(fitted(), fw.GLM("years ~ x").fit(data), data)


def test_a_model_without_predictors_has_no_factors_of_its_own():
    data, model = policies(), fitted("claims ~ 1")
    with pytest.raises(fw.FitwellError, match="Name columns with `by`"):
        fw.actual_expected(model, data)
    assert fw.weak_segments(model, data).tested == 0
    assert fw.weak_segments(model, data, against=fitted()).segments


def test_no_cell_of_under_five_rows_is_shown():
    data = policies(200).with_columns(
        name=pl.Series(["large"] * 196 + ["four"] * 4), k=pl.Series([0] * 100 + [1] * 95 + [7] * 3 + [None] * 2)
    )
    table = fw.actual_expected(fitted(), data, by=["name", "k"]).table()
    assert sorted(table.select("level", "rows").rows()) == [("0", 100), ("1+", 98), ("large", 196)]
    heavy = data.with_columns(years=pl.when(pl.int_range(200) < 3).then(100).otherwise("years"))
    assert fw.lift(fitted(), heavy).table()["rows"].min() >= 5
    with pytest.raises(fw.FitwellError, match="at least 5 rows"):
        fw.lift(fitted(), data[:4])


def test_the_interval_of_a_small_band_holds_only_possible_shares():
    rng = np.random.default_rng(0)
    data = pl.DataFrame({"k": [0] * 200 + [1] * 5 + [2] * 5, "y": np.r_[rng.integers(0, 2, 200), [0] * 5, [1] * 5]})
    found = fw.actual_expected(fw.GLM("y ~ 1", family="binomial").fit(data), data, by="k")["k"]
    low, high = found.limits
    assert (low[1], high[2]) == (0, 1)
    assert (high[1], low[2]) == pytest.approx((1 - 0.025**0.2, 0.025**0.2))
    assert found.table()["conf_low"].to_list() == pytest.approx(low / found.expected)
