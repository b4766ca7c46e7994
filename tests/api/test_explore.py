from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy import stats
from typer.testing import CliRunner

import fitwell as fw
from fitwell.cli import app
from fitwell.table.source import ROW, collect
from fitwell.workflow.options import read_options
from fitwell.workflow.setup import set_up


def table(rows=300):
    rng = np.random.default_rng(0)
    age, years = rng.uniform(20, 70, rows), rng.uniform(0.2, 1, rows)
    values = {"age": age, "power": rng.normal(size=rows), "zone": rng.choice(["<b>$a$</b>", "b", "c"], rows)}
    values |= {"years": years, "claims": rng.poisson(years * age / 20), "day": rng.integers(0, 900, rows)}
    values |= {"firm": rng.integers(0, 60, rows), "contact": [f"person{i % 9}@example.org" for i in range(rows)]}
    return pl.DataFrame(values).with_columns(pl.col("day").cast(pl.Date))


@pytest.mark.parametrize("options", [{}, {"group": "firm"}, {"time": "day"}, {"test_size": 0.4, "seed": 3}])
def test_it_sees_exactly_the_rows_that_a_study_trains_on(options):
    data = table()
    sealed = collect(set_up(data, read_options({"target": "claims"} | options), None, np.zeros(0)).sealed.test)[ROW]
    found = fw.explore(data, "claims", clusters=2, **options)
    assert len(sealed) > 30
    assert sorted([*found.found.rows, *sealed]) == list(range(1, 301))
    seen = data[found.found.rows - 1]
    assert found.columns().filter(column="age")["mean"].item() == pytest.approx(seen["age"].mean())


def test_rates_honour_the_exposure_and_shares_have_exact_intervals():
    data = table().drop("firm")

    def zone(data, target, **options):
        found = fw.explore(data, target, test_size=0, clusters=2, **options)
        assert found.against_target()["column"][0] == "age"
        return next(one for one in found.found.columns if one.name == "zone").trend

    last = data.filter(zone="c")
    assert zone(data, "claims", exposure="years").means[2] == pytest.approx(last["claims"].sum() / last["years"].sum())
    trend = zone(data.drop("years").with_columns(pl.col("claims") > 1), "claims")
    exact = stats.binomtest((last["claims"] > 1).sum(), len(last)).proportion_ci(method="exact")
    assert (trend.low[2], trend.high[2]) == pytest.approx(exact, abs=1e-3)


@pytest.mark.parametrize("flags", [[], ["--target", "zone"]])
def test_the_report_is_offline_escaped_and_free_of_personal_values(flags, tmp_path):
    table()["age", "power", "zone", "contact"].write_csv(tmp_path / "t.csv")
    result = CliRunner().invoke(app, ["explore", str(tmp_path / "t.csv"), "-o", str(tmp_path / "t.html"), *flags])
    page = (tmp_path / "t.html").read_text(encoding="utf-8")
    assert "`contact`" in result.output
    assert not any(text in page + result.output for text in ("example.org", "<b>", "<script", 'href="http'))
    assert all(text in page for text in ("&lt;b&gt;$a$", "Dendrogram", "Cluster 1,", "personal-data"))


def test_rare_values_of_a_column_with_many_are_never_named():
    data = pl.DataFrame({"note": ["common"] * 200 + [f"rare {i}" for i in range(40)] * 2 + [None]})
    (profile,) = fw.explore(data).found.columns
    assert (profile.levels, profile.counts.tolist()) == (("common", "(other)", "(missing)"), [200, 80, 1])


def test_odd_columns_give_a_report():
    values = {
        "empty": [None] * 12,
        "flat": [0.0] * 12,
        "wild": [np.inf, np.nan, *np.arange(10) / 3],
        "lists": [[1]] * 12,
    }
    found = fw.explore(pl.DataFrame(values))
    assert {finding.code for finding in found.findings} == {"infinite", "unusable-type"}
    assert found.columns()["missing"].to_list() == [12, 0, 2]
    assert "wild" in found.html


@pytest.mark.parametrize(
    ("options", "message"),
    [({"group": "firm"}, "only beside a target"), ({"out": "t.csv"}, "must end in .html"), ({"clusters": 1}, "from 2")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(fw.FitwellError, match=message):
        fw.explore(table(), **options)


def test_p_values_allow_for_groups():
    """Traits of 40 firms that have nothing to do with the target, which differs by firm."""
    rng = np.random.default_rng(1)
    firm = np.repeat(np.arange(40), 15)
    traits = {f"x{index}": rng.normal(size=40)[firm] for index in range(30)} | {"real": rng.normal(size=600)}
    data = pl.DataFrame(traits | {"firm": firm, "y": rng.normal(size=40)[firm] + traits["real"]})
    p = dict(fw.explore(data, "y", group="firm", clusters=2).against_target().select("column", "p_value").rows())
    assert p.pop("real") < 1e-4
    assert stats.kstest(list(p.values()), "uniform").pvalue > 0.05


@pytest.mark.parametrize("far", [date(1, 1, 1), date(9999, 12, 31)])
def test_a_far_date_that_is_kept_is_drawn(far):
    data = table().select("claims", "age", day=pl.when(pl.col("age") > 60).then(far).otherwise("day"))
    figure = fw.explore(data, "claims", time="day", keep="day", test_size=0).chart("day")
    assert far.isoformat()[:4] in figure._repr_svg_()
