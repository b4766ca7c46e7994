import sys
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from itertools import product

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest
from export_models import LINEAR, OTHERS, READABLE, assert_same, expected, hard_rows, model, of_nodes, training

import fitwell as fw
from fitwell.deploy.onnx import export, functions, trees
from fitwell.design import nodes
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import DATE_PARTS, Column, Lookup, call
from fitwell.fitted.linear import Linear
from fitwell.table.values import numbers

X = Column("x")
OPTIONS = onnxruntime.SessionOptions()
OPTIONS.intra_op_num_threads = 1


def run(fitted, rows):
    """The outputs for a frame, whose columns are converted as the manual says."""
    content = fw.to_onnx(fitted)
    onnx.checker.check_model(content, full_check=True)
    session = onnxruntime.InferenceSession(content, OPTIONS)
    columns = [rows[name] for name in fitted.columns] or [pl.Series(np.zeros(len(rows)))]
    arrays = [column.fill_null("").to_numpy() if column.dtype == pl.String else numbers(column) for column in columns]
    results = session.run(None, {declared.name: x for declared, x in zip(session.get_inputs(), arrays, strict=True)})
    frame = pl.DataFrame(results, [declared.name for declared in session.get_outputs()], orient="col")
    return frame.fill_nan(None).with_columns(pl.col(pl.String).replace("", None))


def of_node(node):
    """A model whose prediction is an expression, with no intercept to hide its last digits."""
    fitted = of_nodes([node])
    return replace(fitted, predictor=replace(fitted.predictor, coefficients=np.array([0.0, 1.0])))


def agree(fitted, rows):
    assert_same(run(fitted, rows), expected(fitted, rows).with_columns(pl.col(pl.Float64).replace(np.inf, None)))


@pytest.mark.parametrize("name", LINEAR | READABLE | OTHERS)
def test_the_file_gives_the_models_predictions(name):
    tails = np.r_[-np.geomspace(1e-3, 2e3, 19), np.geomspace(1e-3, 2e3, 19), 1e7, -1e7, np.inf, -np.inf]
    agree(model(name), pl.concat([hard_rows(), hard_rows()[[-1] * len(tails)].with_columns(x=tails)]))


@pytest.mark.parametrize("name", nodes.FUNCTIONS)
def test_every_function_is_translated_and_keeps_its_digits(name):
    sizes = [1e-300, 1e-9, 9e-4, 2e-3, 0.3, 0.5, 1 - 1e-9, 1, 2, 3, 30.5, 700, 1e5]
    values = [*sizes, *(-size for size in sizes), 0.0, np.nan]
    values += [] if name in DATE_PARTS else [np.inf, -np.inf]
    rows = pl.DataFrame(list(product(values, values)), {"x": float, "whole": float}, orient="row")
    arguments = [X, Column("whole")][: _arity(nodes.FUNCTIONS[name])]
    agree(of_node(call(name, *arguments)), rows)


def _arity(function):
    return function.nin if isinstance(function, np.ufunc) else function.__code__.co_argcount


def test_a_constant_next_to_0_or_1_is_not_optimised_away():
    rows = pl.DataFrame({"x": [3.0, 1e-70]})
    agree(of_node(call("-", call("*", X, 1 + 1e-8), X)), rows)
    agree(of_node(call("-", call("/", X, 1 + 1e-8), X)), rows)
    agree(of_node(call("abs", call("+", X, 1e-60))), rows)


def test_parts_of_dates_over_four_centuries():
    fitted = replace(of_nodes([call(part, X) for part in DATE_PARTS]), inputs=Inputs({"x": "date"}))
    firsts = product((1500, 1900, 1970, 2000, 2024, 2100, 2370), range(1, 13), (0, 1))
    agree(fitted, pl.DataFrame({"x": [date(year, month, 1) - timedelta(back) for year, month, back in firsts]}))
    agree(fitted, pl.DataFrame({"x": [datetime(2021, 12, 31, 23, 59, 59, ms * 1000) for ms in (499, 501)]}))


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 9])
def test_every_key_of_a_look_up_is_found(count):
    keys = tuple(map(float, range(count)))
    fitted = of_nodes([Lookup(X, keys, tuple(key**2 for key in keys), other=-1.0, missing=-2.0)])
    agree(fitted, pl.DataFrame({"x": [*np.arange(-1, 10, 0.5), -0.0, np.inf, -np.inf, None]}))


@pytest.mark.parametrize(
    ("name", "texts"),
    [
        ("codes", ["3.0", " 03", "2.50", "7", "1e1", "10", "1D", "1F", "NA", "12345678901234567", "12345678901234568"]),
        ("words", [" Mining", "Mining  ", "citta\u0300", "two  spaces ", "None", "NA", "", " ", "new"]),
        ("words", ["", " "]),
        ("yes or no", ["t", "F", "yes", "1.0", "0"]),
        ("labels", ["1", "2.0", "3", "Île"]),
    ],
)
def test_text_means_what_it_means_to_predict(name, texts):
    agree(model(name), pl.DataFrame({"v": [*texts, None]}))


@pytest.mark.parametrize("name", ["boolean", "duration", "time", "zoned"])
def test_an_input_says_what_it_holds(name):
    (declared,) = onnx.load_from_string(fw.to_onnx(model(name))).graph.input
    words = {"boolean": "1 for true", "duration": "Days.", "time": "Hours", "zoned": "clock of America/Chicago"}
    assert words[name] in declared.doc_string


def test_trees_in_several_operators(monkeypatch):
    monkeypatch.setattr(trees, "MAX_LEVEL_SPLITS", 3)
    agree(model("blend of classes"), hard_rows())


def test_no_rows_and_one_row():
    for count in (0, 1):
        assert len(run(model("blend of classes"), hard_rows()[:count])) == count


def test_names_that_collide_with_ours():
    rows = training().rename({"x": "prediction", "whole": "_fw_1"})
    fitted = fw.GLM("size ~ prediction + _fw_1").fit(rows).model
    assert [one.name for one in onnx.load_from_string(fw.to_onnx(fitted)).graph.input] == ["prediction_input", "_fw_1"]
    np.testing.assert_allclose(run(fitted, rows)["prediction"], fitted.predict(rows))


def test_what_cannot_be_written_is_refused(monkeypatch, tmp_path):
    @dataclass(frozen=True)
    class Attention:
        arguments: tuple = ()

        def evaluate(self, frame):
            return [np.zeros(len(frame))]

    with monkeypatch.context() as patch:
        patch.setattr(Linear, "lower", lambda self, graph: list(graph.apply(Attention())))
        with pytest.raises(fw.FitwellError, match="`Attention`, which cannot be written in ONNX"):
            fw.to_onnx(model("counts"))
    monkeypatch.delitem(functions.FUNCTIONS, "sqrt")
    with pytest.raises(fw.FitwellError, match="`sqrt`, which cannot be written in ONNX"):
        fw.to_onnx(model("functions"))
    monkeypatch.setattr(export, "MAX_BYTES", 100)
    with pytest.raises(fw.FitwellError, match="2 GB"):
        fw.to_onnx(model("counts"), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_without_onnx_the_extra_is_named(monkeypatch):
    monkeypatch.delattr("fitwell.deploy.onnx", raising=False)  # a new import rebinds it, so it too must be put back
    for name in [name for name in sys.modules if name.startswith("fitwell.deploy.onnx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(fw.FitwellError, match=r"fitwell\[onnx\]"):
        fw.to_onnx(model("counts"))
