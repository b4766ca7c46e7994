import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
import sqlglot
from export_models import LINEAR, ODD, OTHERS, assert_same, expected, hard_rows, model, needs, of_nodes, training
from sqlglot import exp

import fitwell as fw
from fitwell.deploy.sql.dialects import DIALECTS
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import DATE_PARTS, Column, Lookup, call
from fitwell.design.terms import Numbers
from fitwell.fitted.trees import Nodes, Trees

TYPES = {pl.Float64: "float8", pl.Float32: "real", pl.Int64: "bigint", pl.Boolean: "boolean", pl.String: "text"}
TYPES |= {pl.Datetime("us"): "timestamp", pl.Date: "date"}


@pytest.fixture(scope="module")
def postgres():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    programs = Path(needs(initdb, "PostgreSQL")).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--no-sync", "--auth=trust", "--username=tests", "--encoding=UTF8", "--locale=C")
        run("pg_ctl", "start", "-l", f"{folder}/log", "-o", f"-k {folder} -p 5432 -c listen_addresses= -c jit=off")
        try:
            with psycopg.connect(host=folder, port=5432, user="tests", dbname="postgres", autocommit=True) as database:
                yield database
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres"])
def run(request):
    """Scores a frame in one of the engines, and gives the whole result."""
    dialect = request.param
    if dialect == "postgres":
        database = request.getfixturevalue("postgres")
    else:
        database = duckdb.connect(config={"threads": 1}) if dialect == "duckdb" else sqlite3.connect(":memory:")
    text = "text" if dialect == "postgres" else "text COLLATE NOCASE"

    loaded = [pl.DataFrame()]

    def load(rows):
        names = ['"' + name.replace('"', '""') + '"' for name in rows.columns]
        types = [text if dtype == pl.String else TYPES[dtype] for dtype in rows.dtypes]
        database.execute("DROP TABLE IF EXISTS data")
        database.execute(f"CREATE TABLE data ({', '.join(map(' '.join, zip(names, types, strict=True)))})")
        values = [str(x) if isinstance(x, date) and dialect == "sqlite" else x for row in rows.rows() for x in row]
        marks = f"({', '.join(['%s' if dialect == 'postgres' else '?'] * rows.width)})"
        database.execute(f"INSERT INTO data VALUES {', '.join([marks] * len(rows))}", values)
        loaded[0] = rows

    def scored(fitted, rows, **options):
        if rows is not loaded[0]:
            load(rows)
        cursor = database.execute(fw.to_sql(fitted, dialect=dialect, **options))
        titles = [column[0] for column in cursor.description]
        return pl.DataFrame(cursor.fetchall(), titles, orient="row", infer_schema_length=None)

    scored.dialect = dialect
    return scored


def agree(run, fitted, rows):
    result = run(fitted, rows)
    assert result.columns[: rows.width] == rows.columns
    assert_same(result.drop(rows.columns), expected(fitted, rows))


@pytest.mark.parametrize("name", LINEAR | OTHERS)
def test_the_query_gives_the_models_predictions(run, name):
    agree(run, model(name), hard_rows())


def test_the_hard_rows_include_some_that_cannot_be_estimated():
    rows = hard_rows().filter(pl.col("region") == "north", pl.col("x").is_finite(), pl.col("nested") == "q")
    assert expected(model("aliased"), rows)["prediction"].to_list() == [None] * len(rows) != []


@pytest.mark.parametrize("name", ["cutoff", "probit", "cauchit", "exposed chance", "counts", "infinite", "curves"])
def test_the_tails_are_exact_too(run, name):
    x = np.r_[-np.geomspace(1e-3, 2e3, 37), np.geomspace(1e-3, 2e3, 37), 1e7, -1e7, np.inf, -np.inf]
    agree(run, model(name), hard_rows()[[-1] * len(x)].with_columns(x=x))


def test_parts_of_dates_over_four_centuries(run):
    fitted = replace(of_nodes([call(part, Column("x")) for part in DATE_PARTS]), inputs=Inputs({"x": "date"}))
    days = [
        date(year, month, 1) - timedelta(back)
        for year in (1700, 1900, 1970, 2000, 2024, 2100)
        for month in range(1, 13)
        for back in (0, 1)
    ]
    agree(run, fitted, pl.DataFrame({"x": days}))
    agree(run, fitted, pl.DataFrame({"x": [datetime(2021, 12, 31, 23, 59, 59, ms * 1000) for ms in (499, 501)]}))


def test_columns_of_other_types_than_in_training(run):
    fitted = fw.GLM("size ~ x + code").fit(training().with_columns(code=pl.col("whole").cast(pl.String))).model
    agree(run, fitted, pl.DataFrame({"x": ["1.5", "", "NA", "2e1"], "code": [1, 2, 3, 4]}))
    agree(run, fitted, pl.DataFrame({"x": pl.Series([0.125, 2.75], dtype=pl.Float32), "code": [1.0, 2.0]}))


def test_duckdb_may_read_yes_and_no_as_booleans(tmp_path):
    rows = training()[:20]
    rows.write_csv(tmp_path / "rows.csv")
    database = duckdb.connect()
    database.read_csv(str(tmp_path / "rows.csv"), dtype={ODD: "BOOLEAN"}).create("data")
    got = database.sql(fw.to_sql(model("counts"))).fetchnumpy()["prediction"]
    np.testing.assert_allclose(got, model("counts").predict(rows), rtol=1e-9)


def test_names_that_collide_with_ours(run):
    names = {"x": "prediction", "whole": "_fw_1", "years": "d", "shift": "prediction_input"}
    rows = training().select("size", *names).rename(names)
    fitted, rows = fw.GLM("size ~ .").fit(rows), rows[:5]
    result = run(fitted, rows, columns=rows.columns)
    assert result.columns == ["size", "prediction_input_input", "_fw_1", "d", "prediction_input", "prediction"]
    np.testing.assert_allclose(result["prediction"], fitted.predict(rows), rtol=1e-9)
    if run.dialect == "duckdb":
        assert run(fitted, rows).equals(result)
        assert run(model("constant"), rows[:, :2]).columns == ["size", "prediction_input", "prediction"]
    else:
        with pytest.warns(fw.FitwellWarning, match="name twice"):
            fw.to_sql(fitted, dialect=run.dialect)


def _full_tree(depth):
    """Every leaf at one depth, which is the worst case for nesting."""
    place = np.arange(2 ** (depth + 1) - 1)
    level = np.log2(place + 1).astype(int)
    threshold, none = 5 * (place + 1.5 - 2.0**level) / 2.0**level, np.full(len(place), -1)
    return Nodes(
        *np.zeros((2, 1), int),
        np.where(level < depth, 0, -1),
        2 * place + 1,
        threshold,
        place % 3 == 0,
        none,
        none[:0] > 0,
        np.sin(place)[:, None],
    )


def _of_trees(nodes):
    return replace(of_nodes([]), predictor=Trees((Numbers("x", (Column("x"),)),), nodes, np.zeros(1)))


def test_models_past_the_limits_on_depth_and_width(run):
    rows = hard_rows()
    agree(run, _of_trees(Nodes.join([_full_tree(10), *[_full_tree(1)] * 1200])), rows)
    keys = tuple(np.arange(2500.0).tolist())
    hinges = [call("max", Column("x"), k / 400) for k in range(300 if run.dialect == "duckdb" else 1700)]
    agree(run, of_nodes([*hinges, Lookup(call("*", Column("whole"), 300), keys, keys[::-1], 1.0, 2.0)]), rows)


def _nesting(node):
    return isinstance(node, exp.Case) + max(map(_nesting, node.iter_expressions()), default=0)


def test_sql_server_gets_no_more_than_ten_nested_cases():
    assert _nesting(sqlglot.parse_one(fw.to_sql(_of_trees(_full_tree(11)), dialect="SQL Server"), "tsql")) <= 10


@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_parses_as_one_select_in_which_text_stays_text(dialect):
    for name in ("counts", "dates", "infinite", "blend of classes"):
        (query,) = sqlglot.parse(fw.to_sql(model(name), dialect=dialect, table=f"my schema.{ODD}"), dialect)
        assert isinstance(query, exp.Select)
        assert (ODD, "my schema") in {(table.name, table.db) for table in query.find_all(exp.Table)}
    assert ODD in {column.name for column in query.find_all(exp.Column)}
    strings = {literal.name.removesuffix("|") for literal in query.find_all(exp.Literal, exp.National)}
    assert '=1+1\'; -- "x"' in strings


def test_bad_requests_are_refused():
    with pytest.raises(fw.FitwellError, match="2,048,000 leaf values"):
        fw.to_sql(_of_trees(Nodes.join([_full_tree(10)] * 2000)))
    with pytest.raises(fw.FitwellError, match="Did you mean `postgres`"):
        fw.to_sql(model("constant"), dialect="postgress")
    with pytest.raises(fw.FitwellError, match="not the name of a table"):
        fw.to_sql(model("constant"), table="a..b")
    with pytest.raises(fw.FitwellError, match="not been fitted"):
        fw.to_sql(fw.GLM("y ~ x"))
    with pytest.raises(fw.FitwellError, match="not a model"):
        fw.to_sql("motor")


def test_without_sqlglot_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    for name in [name for name in sys.modules if name.startswith("fitwell.deploy.sql")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(fw.FitwellError, match=r"fitwell\[sql\]"):
        fw.to_sql(model("constant"))
