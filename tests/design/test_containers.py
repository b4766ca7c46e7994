"""A value means the same in every container and batch.

The target is an exact function of the columns, so each prediction has a known answer. Each container writes the rows
with the habits of the programs that use it.
"""

import json
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fitwell as fw
from fitwell.deploy.scoring import score
from fitwell.deploy.service.answers import ServedModel
from fitwell.deploy.service.refusal import RequestLimits
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import Lookup
from fitwell.fitted.store import load_model
from fitwell.table.reading.levels import Levels
from fitwell.table.reading.read import ReadOptions, read_table

FORMULA = "y ~ bands(ratio, [0.7, 2.1]) + C(zone) + sector + area + garaged + stay + clock + hour(at)"
AREAS = {1: "Coast", 2: "Hills", 3: "Plain"}
SECTORS = ["Crème", "Mining", "Retail"]


def rows(count, seed):
    rng = np.random.default_rng(seed)
    ratio = rng.choice([0.1, 0.6, 0.7, 2.0, 2.1, 2.3], count)
    zone, sector, area = rng.integers(1, 4, (3, count))
    garaged = rng.random(count) < 0.5
    stay = rng.choice([15, 600, 1440, 2175, 20_000], count)
    clock, at = rng.integers(0, 1440, count), rng.integers(0, 8760, count)
    y = (ratio >= 0.7) + 2 * (ratio >= 2.1) + zone**2 - 3 * sector + area**3 + 5 * garaged + stay / 1440 + clock / 60
    return pl.DataFrame(
        {
            "ratio": ratio,
            "zone": zone,
            "sector": np.array(SECTORS)[sector - 1],
            "area": [AREAS[code] for code in area],
            "garaged": garaged,
            "stay": [timedelta(minutes=int(minutes)) for minutes in stay],
            "clock": [time(*divmod(minutes, 60)) for minutes in clock],
            "at": [datetime(2023, 1, 1, tzinfo=UTC) + timedelta(hours=int(hours)) for hours in at],
            "y": y + at % 24,
        }
    )


def coded(frame):
    """As SPSS and Stata hold it, with no zones, booleans or durations."""
    return frame.with_columns(
        pl.col("area").replace_strict({label: code for code, label in AREAS.items()}),
        pl.col("garaged").cast(pl.Int32),
        pl.col("at").dt.replace_time_zone(None),
        pl.col("stay").dt.total_seconds().cast(pl.Float64),
    ).to_pandas()


def in_polars(frame, path):
    return frame.with_columns(pl.col("ratio").cast(pl.Float32), pl.col("zone").cast(pl.Float64))


def in_pandas(frame, path):
    table = frame.to_pandas()
    return table.assign(zone=pd.Categorical(table["zone"]), sector=" " + table["sector"])


def in_parquet(frame, path):
    sector = pl.col("sector").str.normalize("NFD").str.pad_end(9).cast(pl.Categorical)
    frame.with_columns(sector, pl.col("ratio").cast(pl.Decimal(3, 1)), pl.col("zone").cast(pl.String)).write_parquet(
        path
    )
    return path


def in_pandas_csv(frame, path):
    frame.to_pandas().astype({"zone": float}).to_csv(path, index=False)
    return path


def in_postgres_csv(frame, path):
    frame.with_columns(
        pl.col("garaged").replace_strict({True: "t", False: "f"}),
        pl.col("stay").dt.to_string(),
        pl.col("clock").dt.to_string("%H:%M:%S"),
        pl.col("at").dt.convert_time_zone("Asia/Kolkata").dt.to_string("%F %T%:z"),
    ).write_csv(path)
    return path


def in_windows_csv(frame, path):
    text = frame.with_columns(
        pl.col("zone").cast(pl.Float64),
        pl.col("garaged").replace_strict({True: "TRUE", False: "FALSE"}),
        pl.col("stay").map_elements(str, pl.String),
        pl.col("clock").dt.to_string("%I:%M %p"),
        pl.col("at").dt.to_string("%d %b %Y %H:%M"),
    ).write_csv(separator=";", decimal_comma=True)
    path.write_bytes(text.encode("cp1252"))
    return path


def in_excel(frame, path):
    book = openpyxl.Workbook()
    for row in [frame.columns, *frame.with_columns(pl.col("at").dt.replace_time_zone(None)).rows()]:
        book.active.append(row)
    book.save(path)
    return path


def in_spss(frame, path):
    pyreadstat.write_sav(coded(frame), path, variable_value_labels={"area": AREAS}, variable_format={"stay": "DTIME11"})
    return path


def in_stata(frame, path):
    table = coded(frame).astype({"ratio": "float32"})
    table = table.assign(stay=table["stay"] / 86_400, clock=frame["clock"].to_physical().to_numpy() / 3600e9)
    table.to_stata(path, write_index=False, version=118, value_labels={"area": AREAS})
    return path


CONTAINERS = [
    in_polars,
    in_pandas,
    in_parquet,
    in_pandas_csv,
    in_postgres_csv,
    in_windows_csv,
    in_excel,
    in_spss,
    in_stata,
]
NEW = rows(40, 1)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("containers")


@cache
def trained(container, folder):
    fw.GLM(FORMULA).fit(container(rows(90, 0), folder / "training")).save(folder / "model.json")
    return load_model(folder / "model.json")


def can_agree(training, scoring):
    """Here Stata's days and hours are plain numbers, and nothing tells a model of them which 07:41 counts."""
    return training is not in_stata or scoring in (in_polars, in_pandas, in_parquet, in_stata)


@pytest.mark.filterwarnings("error::fitwell.FitwellWarning", "ignore:`at` has a time zone")
@pytest.mark.parametrize("training", CONTAINERS)
@settings(max_examples=2, deadline=None, derandomize=True, database=None)
@given(batch=st.lists(st.integers(0, len(NEW) - 1), min_size=1, max_size=8))
def test_any_training_container_any_scoring_container_any_batch(folder, training, batch):
    model = trained(training, folder)
    for scoring in CONTAINERS:
        if can_agree(training, scoring):
            got = model.predict(scoring(NEW[batch], folder / "new"))
            np.testing.assert_allclose(got, NEW["y"][batch], atol=1e-6, err_msg=scoring.__name__)


@pytest.mark.parametrize("container", [in_parquet, in_pandas_csv, in_postgres_csv])
def test_streamed_files_agree(folder, container):
    many = rows(1500, 2)
    with fw.resources(memory="100KB"):
        model = fw.GLM(FORMULA).fit(container(many, folder / "many")).model
        scored = score(trained(in_spss, folder), folder / "many")
    np.testing.assert_allclose(scored["prediction"], many["y"], atol=1e-6)
    np.testing.assert_allclose(model.predict(NEW), NEW["y"], atol=1e-6)


@pytest.mark.parametrize("training", [in_polars, in_pandas, in_postgres_csv, in_spss])
def test_the_service_agrees(folder, training):
    scorer = ServedModel(trained(training, folder), "model", RequestLimits())
    body = NEW.drop("y").with_columns(pl.col("stay").dt.to_string(), pl.col("zone") * 1.0, pl.col("sector") + " ")
    answers = json.loads(scorer.answer(json.dumps(body.to_dicts(), default=str).encode(), False))
    np.testing.assert_allclose([answer["prediction"] for answer in answers], NEW["y"], atol=1e-6)


def test_times_follow_the_clock_of_the_training_zone(tmp_path):
    """The hours straddle the change to summer time."""
    at = pl.datetime_range(datetime(2023, 3, 11), datetime(2023, 3, 13), "1h", time_zone="America/Chicago", eager=True)
    hours = [moment.astimezone(ZoneInfo("America/Chicago")).hour for moment in at]
    model = fw.GLM("y ~ hour(at)").fit({"at": at, "y": hours}).model
    elsewhere = at.dt.convert_time_zone("Europe/Oslo")
    elsewhere.alias("at").to_frame().write_csv(tmp_path / "new.csv")
    naive = at.dt.replace_time_zone(None)
    offset = pd.DataFrame({"at": pd.to_datetime(at.dt.convert_time_zone("Asia/Kolkata").dt.to_string("%F %T%:z"))})
    for new in ({"at": elsewhere}, {"at": naive}, tmp_path / "new.csv", offset):
        np.testing.assert_allclose(model.predict(new), hours, atol=1e-9)
    body = json.dumps([{"at": moment.isoformat()} for moment in elsewhere]).encode()
    answers = json.loads(ServedModel(model, "model", RequestLimits()).answer(body, False))
    np.testing.assert_allclose([answer["prediction"] for answer in answers], hours, atol=1e-9)


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
def test_labels_do_not_depend_on_the_batch(tmp_path):
    def saved(codes, labels, name):
        frame = pd.DataFrame({"area": codes, "y": np.square(codes)})
        pyreadstat.write_sav(frame, tmp_path / name, variable_value_labels={"area": labels})
        return tmp_path / name

    levels = fw.GLM("y ~ area").fit(saved([1, 2, 3] * 5, AREAS, "a"))
    np.testing.assert_allclose(levels.predict(saved([1, 3, 5], AREAS, "b")), [1, 9, np.nan])
    np.testing.assert_allclose(levels.predict(saved([7], {7: "Hills"}, "b")), [4])
    np.testing.assert_allclose(levels.predict({"area": [3.0, 2.0]}), [9, 4])
    amounts = fw.GLM("y ~ I(area ** 2)").fit(saved([1, 2, 3, 4] * 5, AREAS, "a"))
    np.testing.assert_allclose(amounts.predict(saved([1, 3], AREAS, "b")), [1, 9])
    np.testing.assert_allclose(amounts.predict({"area": ["Plain", "4"]}), [9, 16])


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
def test_what_was_missing_in_the_training_file_is_missing_in_any_table(tmp_path):
    lines = (f"{g},{x},{y}\n" for g, x, y in [("a", 1, 1), ("a", 2, 2), ("b", 1, 3), ("n/k", 1, 9), ("a", -99, 7)] * 12)
    (tmp_path / "a.csv").write_text("g,x,y\n" + "".join(lines))
    estimator = fw.GLM("y ~ g + x", preparation=fw.Preparation())
    model = estimator._fit_training(
        estimator.training(read_table(tmp_path / "a.csv", ReadOptions(missing="n/k,-99")))
    ).model
    np.testing.assert_allclose(model.predict(tmp_path / "a.csv")[3:5], [9, 7])
    np.testing.assert_allclose(model.predict({"g": ["n/k", "?", "", "a"], "x": [1, 1, 1, -99]}), [9, 9, 9, 7])


def test_a_model_of_format_1_keeps_its_spaces_its_float32_edge_and_its_clock():
    edge = float(np.float32(0.1))  # a little above 0.1
    frame = pl.DataFrame(
        {
            "g": ["a", "b"] * 12,
            "x": [0.0, 0.0, edge, edge] * 6,
            "at": pl.Series([datetime(2024, 1, 1, h) for h in range(24)]),
        }
    )
    frame = frame.with_columns(y=(pl.col("g") == "b") + 2 * (pl.col("x") > 0) + pl.col("at").dt.hour())
    model = fw.GLM(f"y ~ g + bands(x, [{edge}]) + hour(at)").fit(frame).model
    factor, *others = model.predictor.design.terms
    padded = replace(factor.variables[0], code=Lookup(factor.variables[0].code.argument, (" a", " b"), (0.0, 1.0)))
    design = replace(model.predictor.design, terms=(replace(factor, variables=(padded,)), *others))
    old = replace(model, inputs=Inputs(model.inputs.kinds), predictor=replace(model.predictor, design=design))
    new = frame.with_columns(pl.col("x").cast(pl.Float32), pl.col("at").dt.replace_time_zone("Asia/Tokyo"))
    for rows in (new, new.with_columns(g=" " + pl.col("g"))):
        np.testing.assert_allclose(old.predict(rows), frame["y"], atol=1e-9)


@pytest.mark.parametrize(
    ("known", "text", "level"),
    [
        (["3", "5+"], " 3.0", "3"),
        (["3.0", "4.5"], "3", "3.0"),
        (["020", "110"], "20", "020"),
        (["007", "07"], "7", "7"),
        (["1.1", "1.10"], "1.10", "1.10"),
        (["1", "1000"], "1,000", "1,000"),
        (["Y", "N"], "true", "Y"),
        (["0", "1"], "F", "0"),
        (["F", "M"], "false", "false"),
        (["N", "S", "Y"], "no", "no"),
        (["07:30", "09:00"], "07:30:00", "07:30"),
        (["2024-03-01"], "2024-03-01 00:00:00.000000", "2024-03-01"),
        (["NA", "DE"], "NA", "NA"),
        (["FR", "DE"], "NA", None),
    ],
)
def test_other_spellings_of_a_level(known, text, level):
    assert Levels(known).match(text) == level


def test_rare_labels_and_the_levels_of_unused_columns_are_not_stored(tmp_path):
    frame = pd.DataFrame({"who": [1.0] * 30 + [2.0] * 30 + [3.0], "y": np.arange(61.0)})
    pyreadstat.write_sav(frame, tmp_path / "a", variable_value_labels={"who": {1: "a", 2: "b", 3: "Zed", 4: "Zed 2"}})
    model = fw.GLM("y ~ who", preparation=fw.Preparation()).fit(tmp_path / "a").model
    assert "Zed" not in repr(model)
    assert replace(model.inputs, kinds={"y": "number"}).hints.notations.keys() == {"y"}
