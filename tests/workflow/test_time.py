import tomllib

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import r2_score

import fitwell as fw
from fitwell.workflow.options import Options, read_options
from fitwell.workflow.setup import set_up

pytestmark = pytest.mark.filterwarnings("ignore:The table holds")


def history(days, weekend=0.0, trend=0.0):
    day = np.datetime64("2020-01-01") + np.arange(days)
    x, noise = np.random.default_rng(0).normal(size=(days, 2)).T
    y = 10 + 2 * x + weekend * ~np.is_busday(day) + trend * np.arange(days) + noise
    return pl.DataFrame({"day": day, "x": x, "y": y})


@pytest.mark.parametrize(
    ("pattern", "options", "used"),
    [({}, {}, False), ({"weekend": 2}, {}, True), ({"trend": 0.01}, {}, True), ({}, {"keep": "day"}, True),
     ({"weekend": 2}, {"drop": "day"}, False)],
)  # fmt: skip
def test_the_time_is_a_predictor_where_the_target_follows_it(pattern, options, used):
    setup = set_up(history(600, **pattern), Options(target="y", time="day", **options), None, np.zeros(0))
    assert ("day" in setup.features) == used


@pytest.mark.parametrize("years", [2, 3, 5])
def test_a_few_calendar_years_are_enough(years, tmp_path):
    data = history(400).with_columns(day=2020 + pl.int_range(400) % years)
    study = fw.study(data, "y", out=tmp_path / "s", time="day", effort="normal" if years == 3 else "quick")
    assert study.verdict == "usable"
    assert "model-skipped" not in {finding.code for finding in study.findings}


def test_the_test_moves_forward_and_its_skill_is_the_r_squared_of_its_own_period(tmp_path):
    data, options = history(1000, weekend=3, trend=0.01), {"time": "day", "effort": "quick", "final": True}
    fw.study(data[:500], "y", out=tmp_path / "s", **options)
    study = fw.study(data, "y", out=tmp_path / "s", seed=3, **options)
    record, latest = study.record, data[800:]
    assert (record.rows_trained, record.look.changed) == (800, False)
    assert {finding.code for finding in study.findings} & {"seal-moved", "seal-broken"} == {"seal-moved"}
    for name in ("glm", "best"):
        assert record.look.scores[name].skill.value == pytest.approx(r2_score(latest["y"], study.predict(latest, name)))
    rest = study.predict(latest, "boosting") - 2 * latest["x"].to_numpy()
    weekend = ~np.is_busday(latest["day"].to_numpy())
    assert rest[weekend].mean() - rest[~weekend].mean() == pytest.approx(3, abs=0.75)

    config = study.path / "options.toml"
    assert tomllib.loads(config.read_text())["seal"]["seed"] == 0
    assert set_up(data, read_options({}, config), None, np.zeros(0)).sealed.seal == record.seal
    assert read_options({"seed": 4}, config).seal is None
