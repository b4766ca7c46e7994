import openpyxl
import pytest
from export_models import model
from typer.testing import CliRunner

import fitwell as fw
from fitwell.cli import app
from fitwell.fitted.store import save_model


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(model("counts"), tmp_path / "model.json")
    return lambda *flags: CliRunner().invoke(app, ["export", "model.json", *flags], catch_exceptions=False)


def test_each_format_is_written(export, tmp_path):
    wanted = fw.to_sql(model("counts"), dialect="postgres", table="a.b", columns=["x", "whole"])
    flags = ["--dialect", "PostgreSQL", "--table", "a.b", "--columns", "x, whole"]
    assert export("--to", "sql", *flags).stdout == wanted
    export("-o", "model.sql", *flags)
    assert (tmp_path / "model.sql").read_bytes().decode() == wanted
    export("-o", "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes() == fw.to_onnx(model("counts"))
    export("--to", "xlsx", "-o", "rates.xlsx")
    assert openpyxl.load_workbook("rates.xlsx").sheetnames[:2] == ["Calculator", "Rating tables"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "Say what to write"),
        (["--to", "xls"], "Did you mean `xlsx`"),
        (["--to", "xlsx"], "needs a file"),
        (["-o", "rates.xlsx", "--table", "t"], "are for SQL"),
        (["--to", "sql", "-o", "model.json"], "never written to"),
    ],
)
def test_mistakes_are_named(export, flags, message):
    with pytest.raises(fw.FitwellError, match=message):
        export(*flags)
