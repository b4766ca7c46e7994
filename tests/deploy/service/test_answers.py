"""The service gives what `fitwell predict` gives."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from export_models import assert_same, hard_rows, model
from jsonschema import Draft202012Validator
from scipy.special import softmax
from serving import profiled, serving

import fitwell as fw
from fitwell.deploy.scoring import score


def conforms(document, name, value):
    Draft202012Validator.check_schema(document["components"]["schemas"][name])
    Draft202012Validator(document | {"$ref": f"#/components/schemas/{name}"}).validate(value)


@pytest.mark.parametrize(
    "name", ["counts", "prepared", "dates", "crossed", "repaired", "classes", "cutoff", "blend", "tree of classes"]
)
def test_hard_rows_are_scored_flagged_and_explained_as_the_schema_says(name, tmp_path):
    fitted = profiled(name)
    frame = hard_rows().drop_nulls(["years", "shift"]).fill_nan(None).select(fitted.columns)
    frame.with_row_index().write_csv(tmp_path / "new.csv")
    wanted, rows = score(fitted, tmp_path / "new.csv").drop("index", *frame.columns), frame.to_dicts()
    with serving(fitted) as client:
        status, results = client.predict(rows, "?explain=true")
        alone, document = client.predict(rows[0])[1], client.ask("/openapi.json")[1]
        first = next(place for place, result in enumerate(results) if result["prediction"])
        case = client.ask("/case", json.dumps(rows[first], default=str))[1]
    assert status == 200
    given = results[first]
    assert case["result"]["prediction"] == pytest.approx(given["prediction"])
    effects = np.sum([case["base"], *(step["effects"] for step in case["steps"])], axis=0)
    means = [given[f"probability_{k}"] for k in fitted.classes_] if len(effects) > 1 else [given["prediction"]]
    assert fitted.task.family.mean(effects + case["offset"]) == pytest.approx(means)
    for row, result in zip(rows, results, strict=True):
        conforms(document, "Row", json.loads(json.dumps(row, default=str)))
        conforms(document, "Result", result)
    explanations = [result.pop("explanation") for result in results]
    assert_same(pl.DataFrame(results), wanted)
    assert alone == pytest.approx(results[0])
    for result, parts in zip(results, explanations, strict=True):
        assert (parts is None) == (result["prediction"] is None)
        if parts and fitted.task.linear_predictors > 1:
            eta = [sum(p[k] for p in (parts["base"], *parts["contributions"].values())) for k in fitted.classes_]
            assert softmax(eta) == pytest.approx([result[f"probability_{k}"] for k in fitted.classes_])
        elif parts:
            offset = -np.inf if parts["offset"] is None else parts["offset"]
            eta = parts["base"] + sum(parts["contributions"].values()) + offset
            assert fitted.task.family.mean(np.array([eta]))[0] == pytest.approx(result["prediction"])


def test_any_name_and_level_works_and_codes_keep_their_zeros():
    rng = np.random.default_rng(0)
    names = ["model_config", "_private", "class", "__proto__", "$ref", "Größe (m²)", "prediction", "a/b~c", "^x.*$"]
    columns = {name: rng.normal(size=60) for name in names} | {"Post Code": ["007", "7", " 8"] * 20}
    y = sum(columns[name] for name in names) + np.tile([10, 20, 30], 20)
    fitted = fw.GLM("y ~ .").fit(pl.DataFrame(columns | {"y": y + rng.normal(0, 1e-8, 60)})).model
    rows = [dict.fromkeys(names, 1) | {"post_code": code} for code in ("007", "7", " 8", " 007 ")]
    with serving(fitted) as client:
        assert [r["prediction"] for r in client.predict(rows)[1]] == pytest.approx([19, 29, 39, 19])
        required = client.ask("/openapi.json")[1]["components"]["schemas"]["Row"]["required"]
        assert required == [*names[:-1], "(^x.*$)", "Post Code"]


def test_a_time_with_a_zone_is_moved_to_utc():
    with serving(model("dates")) as client:
        times = ("2020-03-01T01:30:00+02:00", "2020-02-29 23:30", "2020-02-29")
        zoned, plain, midnight = client.predict([{"when": when} for when in times])[1]
    assert zoned["prediction"] == plain["prediction"] != midnight["prediction"]
    assert (zoned["flags"], plain["flags"]) == ("time zone: when; scored as: when = (UTC)", None)


def test_a_model_without_columns_scores_empty_rows():
    with serving(model("constant")) as client:
        mean = model("constant").predict(hard_rows())[0]
        assert client.predict([{}, {}]) == (200, [{"prediction": mean, "flags": None}] * 2)
        assert client.predict([]) == (200, [])


def test_concurrent_clients_each_get_their_own_answer():
    rows = [{"x": x / 20, "region": "north"} for x in range(64)]
    with serving(model("cutoff")) as client, ThreadPoolExecutor(32) as pool:
        got = [answer["prediction"] for _, answer in pool.map(client.predict, rows)]
    assert got == pytest.approx(model("cutoff").predict(pl.DataFrame(rows)))
