"""Flags, what they say was used instead, and the warnings of `predict`."""

import warnings
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.api.monitor import profiled
from fitwell.deploy.scoring import score
from fitwell.fitted.store import load_model

RNG = np.random.default_rng(0)
AGE = np.r_[18, 80, RNG.integers(18, 81, 398)]
REGION = RNG.choice(["east", "north", "west"], 400, p=[0.2, 0.6, 0.2])
ROWS = pl.DataFrame({"age": AGE, "region": REGION, "y": AGE / 10 + 2 * (REGION == "west") + RNG.normal(0, 0.3, 400)})
NEW = pl.DataFrame({"age": [40, None, 140, 40, 40, 2], "region": ["east", "east", "east", "mars", None, "east"]})
ESTIMATORS = {
    "glm": fw.GLM("y ~ .", preparation=fw.Preparation()),
    "readable": fw.Readable("y ~ ."),
    "tree": fw.Tree("y ~ .", cp=0.001),
}


def warned(model, rows):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", fw.FitwellWarning)
        model.predict(rows)
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_row_is_scored_as_its_flag_says(name):
    model = profiled(ESTIMATORS[name].fit(ROWS).model, ROWS)
    scored = score(model, NEW)
    items = [(flags or "").split("; ") for flags in scored["flags"]]
    assert [row[0] for row in items] == [
        *("", "missing: age", "out of range: age", "unseen level: region", "missing: region", "out of range: age")
    ]
    used = [row[1].removeprefix("scored as: ").split(" = ")[1] if row[1:] else None for row in items]
    assert used[1] == ("(typical)" if name == "tree" else f"{np.sort(AGE)[200]}")
    assert (used[2], used[5]) == ((None, None) if name == "glm" else ("80", "18"))
    assert used[3] == "north"
    for row, value in enumerate(used):
        if value and not value.startswith("("):
            column = items[row][0].split(": ")[1]
            instead = NEW[row].with_columns(pl.lit(value).cast(NEW[column].dtype).alias(column))
            assert model.predict(instead)[0] == pytest.approx(scored["prediction"][row])


def test_python_warns_by_column_and_only_of_what_is_flagged():
    model = profiled(ESTIMATORS["glm"].fit(ROWS).model, ROWS)
    assert warned(model, ROWS) == []
    assert warned(model, NEW) == [
        f"`age` is missing in 1 row (row 2), scored as `{np.sort(AGE)[200]}`. "
        "`age` is outside the training range in 2 rows (rows 3 and 6), scored as written.",
        "`region` is missing in 1 row (row 5), scored as `north`. "
        "`region` has a level that training did not in 1 row (row 4), scored as `north`.",
    ]


def test_a_model_without_a_profile_tells_a_pooled_level_from_a_new_one():
    rows = ROWS.with_columns(region=pl.Series(["isle"] * 6 + ["moor"] * 6 + [*REGION[12:]]))
    model = ESTIMATORS["glm"].fit(rows).model
    flags = score(model, pl.DataFrame({"age": 40, "region": ["isle", "mars"]}))["flags"]
    assert flags.to_list() == [None, "unseen level: region; scored as: region = (other)"]


def test_a_row_that_is_not_scored_has_no_substitute_and_one_warning():
    model = fw.GLM("y ~ .").fit(ROWS).model
    assert score(model, NEW[3])["flags"].to_list() == ["unseen level: region; not scored"]
    (message,) = warned(model, NEW[3])
    assert "could not be scored" in message


@pytest.mark.parametrize("container", ["frame", "csv", "parquet"])
def test_a_changed_currency_is_flagged_in_its_own_rows(tmp_path, container):
    ROWS.with_columns(age=pl.format("${}.00", "age")).write_csv(tmp_path / "old.csv")
    model = fw.GLM("y ~ age").fit(tmp_path / "old.csv").model
    new = pl.DataFrame({"ref": range(5), "age": ["$40", "USD 40", "40", "€40", "40 GBP"]})
    if container != "frame":
        getattr(new, f"write_{container}")(new := tmp_path / "new")
    scored = score(model, new)
    assert scored["flags"].to_list() == [None] * 3 + ["changed currency: age"] * 2
    assert scored["prediction"].n_unique() == 1
    assert warned(model, new) == [
        "`age` has another currency sign than in training in 2 rows (rows 4 and 5), scored as written."
    ]


def test_a_zone_that_training_lacked_is_flagged_and_read_as_utc():
    model = fw.GLM("y ~ hour(at)").fit(ROWS.with_columns(at=pl.datetime(2024, 1, 1, pl.col("age") % 24))).model
    plain = pl.DataFrame({"at": [datetime(2024, 1, 1, 12)]})
    utc = plain.with_columns(pl.col("at").dt.replace_time_zone("UTC"))
    assert warned(model, utc) == []
    for new in (utc.with_columns(pl.col("at").dt.convert_time_zone("Asia/Tokyo")), {"at": ["2024-01-01T21:00+09:00"]}):
        prediction, flags = score(model, new).row(0)[1:]
        assert (prediction, flags) == (model.predict(plain)[0], "time zone: at; scored as: at = (UTC)")


@pytest.mark.parametrize("function", ["log", "log10", "log1p", "sqrt"])
def test_a_saved_model_of_a_transformed_target_scores_on_the_targets_scale(tmp_path, function):
    """With one mean, Duan's estimate is the sample's own."""
    fitted = fw.GLM(f"{function}(age) ~ 1").fit(ROWS)
    fitted.save(tmp_path / "model.json")
    model = load_model(tmp_path / "model.json")
    scored = score(model, NEW[0])
    assert scored["prediction"][0] == model.predict_mean(NEW)[0] == pytest.approx(AGE.mean())
    assert scored[f"predicted_{function}(age)"][0] == fitted.predict(NEW)[0]
    assert fitted.predict(NEW)[0] == pytest.approx(getattr(np, function)(AGE).mean())
    of_format_1 = replace(model, smearing=None)
    assert score(of_format_1, NEW[0])["prediction"][0] == fitted.predict(NEW)[0]
    with pytest.raises(fw.FitwellError, match="Fit it again"):
        of_format_1.predict_mean(NEW)
