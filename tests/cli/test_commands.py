import json
import re
import subprocess
import sys

import duckdb
import polars as pl
import pytest

import fitwell as fw
from fitwell.api.demo import policies_and_losses
from fitwell.cli import main


@pytest.fixture
def run(monkeypatch, capfd):
    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["fitwell", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capfd.readouterr()

    return command


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "fitwell", "demo", "--rows", "12000", "--out", folder]
    return folder, subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_demo_says_that_it_is_simulated_and_shows_its_command(demo):
    assert "No row is real" in demo[1]
    assert "$ fitwell study " in demo[1]
    assert "fitwell finalize" in demo[1]
    assert demo[1].splitlines()[-1].startswith(f"$ fitwell review {demo[0]}")


def test_scoring_keeps_the_rows_as_written_and_flags_the_odd_ones(demo, run, tmp_path):
    lines = [
        "ref,YEARS,age,bonus,region,power,mileage,fuel,colour,prediction",
        "007,1.00,40,3,west,80,12000,petrol,red,old",
        "008,0.5,,3,atlantis,80,12000,petrol,red,old",
        "009,1,140,3,west,80,12000,petrol,red,old",
        "010,,40,3,west,80,12000,petrol,red,old",
    ]
    (tmp_path / "new.csv").write_text("\n".join(lines))
    status, _, said = run(
        "predict", demo[0] / "study", tmp_path / "new.csv", "--model", "glm", "-o", tmp_path / "out.csv"
    )
    scored = pl.read_csv(tmp_path / "out.csv", infer_schema=False)
    assert status == 0
    assert scored.columns[-3:] == ["prediction_input", "prediction", "flags"]
    assert [",".join(cell or "" for cell in row[:-2]) for row in scored.rows()] == lines[1:]
    flags = [None, "missing: age; unseen level: region", "out of range: age", "missing: years; not scored"]
    assert scored["flags"].str.replace("; scored as: .*", "").to_list() == flags
    assert re.search(r"; scored as: age = \d+; scored as: region = \w+$", scored["flags"][1])
    assert scored["prediction"].is_null().to_list() == [False, False, False, True]
    assert "1 row flagged unseen level: region" in said


def test_scoring_a_linear_model_loads_no_fitting_library(demo):
    code = (
        "import sys, fitwell; fitwell.load(sys.argv[1], 'readable').predict(sys.argv[2]);"
        "print([name for name in ('numba', 'sklearn', 'lightgbm', 'matplotlib') if name in sys.modules])"
    )
    arguments = [demo[0] / "study", next(demo[0].glob("*policies*.csv"))]
    assert subprocess.check_output([sys.executable, "-c", code, *arguments], text=True).strip() == "[]"


def test_the_demos_product_needs_no_control_and_is_its_parts_in_sql_too(demo):
    folder = demo[0] / "study"
    quotes = policies_and_losses(200, seed=1)[0].drop("policy", "year", "claims", "premium")
    cost, frequency, severity = (
        fw.load(folder, name).predict(quotes) for name in ("readable", "frequency", "severity")
    )
    loading = fw.load(folder).task.claims.loading
    assert cost == pytest.approx(frequency * severity * loading)
    query = fw.to_sql(fw.load(folder, "readable"), table="quotes", dialect="duckdb")
    assert duckdb.sql(query).fetchnumpy()["prediction"] == pytest.approx(cost)


@pytest.mark.parametrize(("times", "dearer", "moved"), [(1, 1.0, []), (2, 1.0, ["Frequency"]), (1, 1.6, ["Severity"])])
def test_monitoring_says_which_part_moved(demo, times, dearer, moved):
    policies, losses = policies_and_losses(4000, seed=1)
    losses = pl.concat([losses] * times).with_columns(pl.col("amount") * dearer)
    drift = fw.monitor(demo[0] / "study", policies, losses=losses, key="policy")
    assert sorted({one.message.split(":")[0] for one in drift.findings if one.code == "part-moved"}) == moved
    assert drift.advice == ("recalibrate" if moved else "keep")
    assert all(f"{part} moved." in drift.reason for part in moved)


def test_monitoring_takes_new_rows_that_have_no_claims_or_no_count(demo):
    policies = policies_and_losses(1000, seed=1)[0]
    assert not fw.monitor(demo[0] / "study", policies.with_columns(claims=None, amount=None)).parts
    uncounted = fw.monitor(demo[0] / "study", policies.drop("claims").with_columns(amount=0.0))
    assert "counts-absent" in [finding.code for finding in uncounted.findings]
    assert list(fw.monitor(demo[0] / "study", policies).parts) == ["frequency"]


def test_finalize_and_runs(demo, run):
    assert "sealed test rows" in run("finalize", demo[0] / "study")[1]
    assert fw.Study.open(demo[0] / "study").record.test.opened == 1
    assert "test skill" in run("runs", demo[0] / "study")[1]


@pytest.mark.parametrize("method", ["glm", "lasso", "stepwise"])
def test_fit_prints_json_and_saves_a_model(demo, run, method, tmp_path):
    data, options = (
        next(demo[0].glob("*policies*.csv")),
        ["--family", "poisson", "--exposure", "years", "--method", method],
    )
    printed = run("fit", "claims ~ bonus + region", data, *options, "--json", "--save", tmp_path / "m.json")[1]
    result = json.loads(printed)
    assert result["statistics"]["n"] == 12_000
    assert result["coefficients"][0]["term"] == "Intercept"
    assert fw.load(tmp_path / "m.json").predict(data).sum() == pytest.approx(fw.read(data)["claims"].sum(), rel=1e-4)


def test_fit_takes_smooths_and_random_effects(demo, run, tmp_path):
    data = next(demo[0].glob("*policies*.csv"))
    options = ["--family", "poisson", "--exposure", "years", "--select", "--no-check"]
    arguments = ["fit", "claims ~ s(age) + (1 | region)", data, *options]
    assert "`region`: " in run(*arguments)[1]
    result = json.loads(run(*arguments, "--json", "--save", tmp_path / "m.json")[1])
    assert result["smooths"][0]["term"] == "s(age)"
    assert result["variances"][0]["term"] == result["random_effects"][0]["group"] == "region"
    assert fw.load(tmp_path / "m.json").predict(data).sum() == pytest.approx(fw.read(data)["claims"].sum(), rel=1e-4)


def test_bad_input_gets_one_line_and_status_2(demo, run, tmp_path):
    data, study = next(demo[0].glob("*policies*.csv")), demo[0] / "study"
    (tmp_path / "empty.csv").touch()
    fw.read(data).drop("years").write_csv(tmp_path / "short.csv")
    for arguments, words in [
        (["study", data, "--target", "claim", "--out", tmp_path / "s"], "Did you mean `claims`"),
        (["study", tmp_path / "empty.csv", "--target", "y", "--out", tmp_path / "s"], "empty"),
        (["study", data, "--out", tmp_path / "s"], "--target"),
        (["predict", study, tmp_path / "short.csv"], "`years` (the model's exposure)"),
        (["predict", study, data, "-o", data], "never written to"),
        (["predict", study, data, "--model", "redable"], "Did you mean `readable`"),
        (["finalize", tmp_path], "not a study"),
        (["fit", "claims ~ age", data, "--direction", "both"], "not an option of --method glm"),
    ]:
        status, printed, said = run(*arguments)
        assert (status, printed) == (2, "")
        assert words in said.splitlines()[-1]
        assert "Traceback" not in said
