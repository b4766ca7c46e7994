import json
import shutil
import subprocess
import tempfile
import zipfile
from dataclasses import replace
from datetime import datetime, time, timedelta
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import openpyxl
import polars as pl
import pytest
from export_models import (
    LEVELS,
    LINEAR,
    WRITTEN,
    as_frame,
    assert_same,
    expected,
    hard_rows,
    model,
    needs,
    training,
    with_blanks,
)

import fitwell as fw

SYSTEM_PYTHON = "/usr/bin/python3"
RATED = ["prepared", "curves", "dates", "aliased", "repaired", "classes", "constant", "readable"]
PLAIN = [name for name in LINEAR if name not in RATED or name == "classes"]


@pytest.fixture(scope="module")
def office():
    bound = Path(SYSTEM_PYTHON).exists() and not subprocess.run([SYSTEM_PYTHON, "-c", "import uno"]).returncode
    needs(shutil.which("soffice") and bound, "LibreOffice Calc, with its Python bindings,")
    with tempfile.TemporaryDirectory() as profile:
        command = [SYSTEM_PYTHON, Path(__file__).with_name("recalculate.py"), profile]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as helper:

            def recalculated(path, edits, wanted):
                print(json.dumps([str(path), edits, wanted]), file=helper.stdin, flush=True)
                return json.loads(helper.stdout.readline())

            yield recalculated


def _typed(value):
    if isinstance(value, datetime):
        return (value - datetime(1899, 12, 30)) / timedelta(1)
    return None if value != value else float(value) if isinstance(value, int) else value


def _calculator(path):
    """The saved values of the calculator, and the cell of each input."""
    saved = list(openpyxl.load_workbook(path, data_only=True)["Calculator"].iter_rows(max_col=3, values_only=True))
    labels = [row[0] for row in saved]
    first = labels.index("Input") + 1
    return saved, {labels[i]: f"B{i + 1}" for i in range(first, labels.index(None, first))}


@pytest.mark.parametrize(("name", "rated"), [*((name, False) for name in PLAIN), *((name, True) for name in RATED)])
def test_the_recalculated_workbook_gives_the_models_predictions(office, tmp_path, name, rated):
    fitted, rows, path = model(name), hard_rows(), tmp_path / "rates.xlsx"
    fw.to_xlsx(fitted, path, with_blanks() if rated else None)
    (saved, inputs), wanted = _calculator(path), expected(fitted, rows)
    edits = [[("Calculator", cell, _typed(row[key])) for key, cell in inputs.items()] for row in rows.to_dicts()]
    edits = [[new for new in edit if new not in before] for before, edit in pairwise([[], *edits])]
    untouched, *sheets = office(path, [[], *edits], f"A1:C{len(saved)}")
    results = [
        [None if row[1] == "cannot be scored" else row[1] for row in sheet[3 : 3 + wanted.width]] for sheet in sheets
    ]
    assert_same(pl.DataFrame(results, wanted.schema, orient="row"), wanted)
    # Programs that do not calculate show the saved values, so these must be right too.
    assert saved[3][1] != "cannot be scored"
    for ours, theirs in zip(saved, untouched, strict=True):
        for value, computed in zip(ours, theirs, strict=True):
            if isinstance(computed, str):
                assert (value or "").strip() == computed.strip()
            else:
                assert _typed(value) == pytest.approx(computed, rel=1e-9, abs=1e-12)


@pytest.mark.parametrize("name", ["codes", "words", "yes or no", "boolean", "labels", "labelled numbers", "time"])
def test_a_typed_value_means_what_it_means_to_predict(office, tmp_path, name):
    fw.to_xlsx(fitted := model(name), path := tmp_path / "rates.xlsx")
    saved, inputs = _calculator(path)
    frames = [as_frame(kind, texts) for its, kind, texts in WRITTEN if its == name and kind in ("text", "float8")]
    values = [value for frame in frames for value in frame["v"]]
    if fitted.inputs.kinds["v"] == "number":  # such a cell turns digits into a number as they are typed
        values = [float(value) if str(value).isdecimal() else value for value in values]
    if name == "time":
        frames = [pl.DataFrame({"v": [time(7, 30), time(7, 29, 59), time(23)]})]
        values = [7.5 / 24, 26_999 / 86_400, 23 / 24]
    untouched, *results = office(path, [[], *([("Calculator", inputs["v"], value)] for value in values)], "B4")
    wanted = pl.concat(expected(fitted, frame) for frame in frames)
    assert_same(pl.DataFrame({"prediction": [result[0][0] for result in results]}), wanted)
    assert untouched[0][0] == pytest.approx(saved[3][1])


@pytest.mark.parametrize("data", [None, training()], ids=["coefficients", "rating"])
def test_a_change_to_a_table_changes_the_price(office, tmp_path, data):
    fw.to_xlsx(model("counts"), path := tmp_path / "rates.xlsx", data)
    line = next(row for row in openpyxl.load_workbook(path)["Rating tables"].rows if row[0].value == "n*")
    rate = next(cell for cell in line if cell.font.b)
    chosen = [("Calculator", _calculator(path)[1]["region"], "n*")]
    before, after = office(path, [chosen, [("Rating tables", rate.coordinate, 3 * rate.value)]], "B4")
    assert after[0][0] == pytest.approx(3 * before[0][0])


def test_odd_inputs_are_flagged(office, tmp_path):
    fw.to_xlsx(model("counts"), path := tmp_path / "rates.xlsx")
    inputs = _calculator(path)[1]
    edits = [
        [("Calculator", inputs["x"], x), ("Calculator", inputs["region"], level)]
        for x, level in (("ten", "NORTH"), (None, None))
    ]
    flags = office(path, edits, f"{inputs['x']}:{inputs['region']}".replace("B", "C"))
    assert flags == [[["text, taken as missing"], ["unseen level"]], [["missing"], ["missing"]]]


def test_text_stays_text_and_the_tables_have_charts_and_drop_downs(tmp_path):
    fw.to_xlsx(model("counts"), path := tmp_path / "rates.xlsx", training())
    book = openpyxl.load_workbook(path)
    cells = [cell for sheet in book for row in sheet.rows for cell in row]
    for level in LEVELS:
        assert {cell.data_type for cell in cells if cell.value == level} == {"s"}
    assert not any("north" in cell.value or "odd" in cell.value for cell in cells if cell.data_type == "f")
    assert [rule.type for rule in book["Calculator"].data_validations.dataValidation].count("list") == 2
    assert sum("charts/chart" in name for name in zipfile.ZipFile(path).namelist()) == 5
    line = next(row for row in book["Rating tables"].values if row[0] == "north")
    own = training().filter(pl.col("region") == "north")
    assert line[1:4] == pytest.approx((len(own), own["years"].sum(), own["count"].sum() / own["years"].sum()))


def test_control_characters_in_levels_names_and_classes(office, tmp_path):
    rows = pl.DataFrame({"a\x0bb": ["x\x0by", "x\x01y"] * 6, "y": ["n\x0bo", "s\x0bi", "s\x0bi"] * 4})[1:]
    fitted = replace(fw.GLM("y ~ .", family="binomial").fit(rows).model, cutoff=0.5)
    fw.to_xlsx(fitted, path := tmp_path / "rates.xlsx", rows)
    with zipfile.ZipFile(path) as parts:
        assert all(ElementTree.fromstring(parts.read(name)) is not None for name in parts.namelist())
    ((chance,), (chosen,)), *_ = office(path, [[("Calculator", "B8", "x\x0by")]], "B4:B5")
    assert (chance, chosen) == (pytest.approx(4 / 5), "s\x0bi")


def test_the_same_model_gives_the_same_file(tmp_path):
    for name in "ab":
        fw.to_xlsx(model("counts"), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_refusals_leave_no_file(tmp_path):
    with pytest.raises(fw.FitwellError, match="--model readable"):
        fw.to_xlsx(model("tree"), tmp_path / "rates.xlsx")
    with pytest.raises(fw.FitwellError, match="cannot be written"):
        fw.to_xlsx(model("counts"), tmp_path / "absent" / "rates.xlsx")
    assert not list(tmp_path.iterdir())
