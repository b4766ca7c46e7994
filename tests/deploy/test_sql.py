import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import psycopg
import pytest
import sqlglot
from export_models import (
    CLASSES,
    LINEAR,
    ODD,
    OTHERS,
    READABLE,
    WRITTEN,
    as_frame,
    assert_same,
    expected,
    hard_rows,
    mapped,
    model,
    needs,
    of_nodes,
    training,
)
from sqlglot import exp

import fitwell as fw
from fitwell.deploy.sql.dialects import DIALECTS
from fitwell.design.inputs import Inputs
from fitwell.design.nodes import DATE_PARTS, Column, Constant, Lookup, call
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

    def typed(fitted, kind, texts):
        """The predictions for a column `v` of this type, in a session whose zone is neither UTC nor the model's."""
        loaded[0] = None
        if dialect != "sqlite":
            database.execute("SET TimeZone = 'Asia/Kolkata'")
        database.execute("DROP TABLE IF EXISTS data")
        database.execute(f"CREATE TABLE data (place bigint, v {kind})")
        values = [*(f"'{text}'" for text in texts), "NULL"]
        database.execute(f"INSERT INTO data VALUES {', '.join(f'({i}, {value})' for i, value in enumerate(values))}")
        query = fw.to_sql(fitted, dialect=dialect, columns=["place"])
        return pl.DataFrame({"prediction": [row[1] for row in sorted(database.execute(query).fetchall())]})

    scored.dialect = dialect
    scored.typed = typed
    return scored


def agree(run, fitted, rows):
    result = run(fitted, rows)
    assert result.columns[: rows.width] == rows.columns
    assert_same(result.drop(rows.columns), expected(fitted, rows))


@pytest.mark.parametrize("name", LINEAR | READABLE | OTHERS)
def test_the_query_gives_the_models_predictions(run, name):
    agree(run, model(name), hard_rows())


def test_zones_dates_jumps_and_long_lists_of_a_readable_model(run):
    agree(run, *mapped())


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_readable_model_has_a_named_case_for_each_table_and_then_their_product(dialect):
    fitted = model("tariff")
    with warnings.catch_warnings(action="ignore", category=fw.FitwellWarning):
        query = sqlglot.parse_one(fw.to_sql(fitted, dialect=dialect), dialect)
    named = {alias.alias: alias.this for alias in query.find_all(exp.Alias)}
    cases = [name for name in named if name.endswith("_relativity")]
    for name, effects in zip(
        sorted(cases, key=lambda name: int(name.split("_")[2])), fitted.predictor.effects, strict=True
    ):
        assert isinstance(named[name], exp.Case)
        figures = {float(one.this) for one in named[name].find_all(exp.Literal) if one.this[0].isdigit()}
        assert figures >= set(np.exp(effects).ravel().tolist())
    (product,) = (value for name, value in named.items() if name.endswith("_product"))
    assert {column.name for column in product.find_all(exp.Column)} == set(cases)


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


@pytest.mark.parametrize(("name", "kind", "texts"), WRITTEN, ids=[f"{name}, {kind}" for name, kind, _ in WRITTEN])
def test_a_value_means_what_it_means_to_predict(run, name, kind, texts):
    assert_same(run.typed(model(name), kind, texts), expected(model(name), as_frame(kind, texts)))


@pytest.mark.parametrize("run", ["postgres"], indirect=True)
@pytest.mark.parametrize("name", ["ratio", "codes"])
def test_postgres_money(run, name):
    texts = ["2.5", "3", "1234.5"]
    assert_same(run.typed(model(name), "money", texts), expected(model(name), as_frame("float8", texts)))


def test_a_model_of_format_1_takes_values_as_it_did(run):
    def old(name):
        return replace(model(name), inputs=Inputs(model(name).inputs.kinds))

    if run.dialect != "sqlite":  # which has no Float32
        rows = pl.DataFrame({"v": [0.7, 2.1]}, {"v": pl.Float32})
        assert not np.allclose(old("ratio").predict(rows), model("ratio").predict(rows))
        agree(run, old("ratio"), rows)
    padded = of_nodes([Lookup(Column("x"), ("", " a", "a", "a "), (1.0, 2.0, 3.0, 4.0), 5.0, 6.0)])
    padded = replace(padded, inputs=Inputs({"x": "text"}))
    agree(run, padded, pl.DataFrame({"x": ["", " ", " a", "a", "a ", " a ", "b", None]}))
    with pytest.raises(fw.FitwellError, match="differ only in spaces"):
        fw.to_sql(padded, dialect="tsql")


def test_duckdb_may_read_yes_and_no_as_booleans(tmp_path):
    rows = training()[:20]
    rows.write_csv(tmp_path / "rows.csv")
    database = duckdb.connect()
    database.read_csv(str(tmp_path / "rows.csv"), dtype={ODD: "BOOLEAN"}).create("data")
    got = database.sql(fw.to_sql(model("counts"))).fetchnumpy()["prediction"]
    np.testing.assert_allclose(got, model("counts").predict(rows), rtol=1e-9)


def test_duckdb_may_read_a_batch_of_two_of_three_answers_as_booleans(tmp_path):
    fitted = fw.GLM("size ~ kind").fit(training().with_columns(pl.col("kind").replace(CLASSES, ["yes", "no", "maybe"])))
    (path := tmp_path / "rows.csv").write_text("kind\nyes\nno\n")
    database = duckdb.connect()
    database.read_csv(str(path), dtype={"kind": "BOOLEAN"}).create("data")
    np.testing.assert_allclose(database.sql(fw.to_sql(fitted)).fetchnumpy()["prediction"], fitted.predict(path))


def test_duckdb_refuses_a_duration_that_lost_its_unit_in_parquet(tmp_path):
    rows = pl.DataFrame({"v": [timedelta(hours=51), timedelta(milliseconds=2), None]})
    rows.write_parquet(tmp_path / "rows.parquet")
    database = duckdb.connect()
    database.read_parquet(str(tmp_path / "rows.parquet")).create("loaded")
    with pytest.raises(duckdb.Error, match="the duration `v` is a BIGINT"):
        database.execute(fw.to_sql(model("duration"), table="loaded")).fetchall()
    database.execute("CREATE VIEW data AS SELECT to_microseconds(v) AS v FROM loaded")
    got = database.sql(fw.to_sql(model("duration"))).fetchnumpy()["prediction"]
    np.testing.assert_allclose(got, expected(model("duration"), rows)["prediction"], rtol=1e-9)


def test_every_key_of_a_long_look_up_is_found(run):
    keys = [key for k in range(600) for key in (f"id {k}", f"ID'{k}", f"ü{k}", str(7 * k))]
    values = np.random.default_rng(0).normal(size=len(keys))
    fitted = of_nodes([Lookup(Column("x"), tuple(keys), tuple(values.tolist()), 5.0, 6.0)])
    fitted = replace(fitted, inputs=Inputs({"x": "text"}))
    agree(run, fitted, pl.DataFrame({"x": [*keys, "!", "id", "zz", "é", "14.0", "15", None]}))


@pytest.mark.parametrize("function", ["log1p", "expm1", "sin", "cos", "tan", "atan", "normal_cdf", "normal_quantile"])
def test_the_functions_of_links_keep_their_digits(run, function):
    sizes = [0, 1e-200, 1e-9, 9e-4, 2e-3, 0.3, 0.999, 1, 7, 36, 800, np.inf]
    rows = pl.DataFrame({"x": [*sizes, *(-size for size in sizes), None]}, {"x": pl.Float64})
    fitted = of_nodes([call(function, Column("x"))])
    agree(run, replace(fitted, predictor=replace(fitted.predictor, coefficients=np.array([0, 1.0]))), rows)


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


def test_numbers_whose_products_are_too_small_for_a_double(run):
    x = Column("x")
    tiny = pl.DataFrame({"x": [1e-110, -1e-200, 1e-310, 5e-324, 1e-20], "whole": [1] * 5})
    agree(run, of_nodes([call("*", x, x), call("/", x, 1e200), call("/", x, call("exp", Constant(500)))]), tiny)
    rows = training().with_columns(pl.col("x") - pl.col("x").min())
    agree(run, fw.GLM("size ~ bs(x, df=4) + x:I(x * whole)").fit(rows).model, tiny)
    agree(run, fw.GLM("event ~ x - 1", family="binomial", link="probit").fit(rows).model, tiny)


def _named(first, second):
    return fw.GLM("size ~ .").fit(training().select("size", pl.col("x").alias(first), pl.col("whole").alias(second)))


@pytest.mark.parametrize(
    ("first", "second", "refusing"),
    [
        ("x", "X", {"duckdb", "sqlite", "spark", "bigquery", "tsql"}),
        ("é", "É", {"spark", "bigquery", "tsql"}),
        ("é" * 32 + "a", "é" * 32 + "b", {"postgres"}),
        ("a.b", "a_b", {"bigquery"}),
    ],
    ids=["case", "accents", "length", "signs"],
)
def test_names_that_an_engine_cannot_tell_apart_are_refused(run, first, second, refusing):
    fitted = _named(first, second).model
    for dialect in refusing:
        with pytest.raises(fw.FitwellError, match="cannot tell the columns"):
            fw.to_sql(fitted, dialect=dialect)
    if run.dialect not in refusing:
        agree(run, fitted, pl.DataFrame({first: [1.0, 2.0], second: [7, 3]}))


def test_long_and_like_classes_get_a_column_each(run):
    classes = dict(zip(CLASSES, ["é" * 40 + "a", "é" * 40 + "A", "z"], strict=True))
    fitted = fw.GLM("kind ~ x", family="multinomial").fit(training().with_columns(pl.col("kind").replace(classes)))
    rows = pl.DataFrame({"x": [1.0, 4.0]})
    with pytest.warns(fw.FitwellWarning, match="_2` for `probability_"):
        result = run(fitted, rows)
    np.testing.assert_allclose(result[:, 2:], fitted.predict(rows), rtol=1e-9)


def test_bigquery_reads_a_name_as_it_stores_it():
    with pytest.warns(fw.FitwellWarning, match="`Sepal_Length` for `Sepal.Length`"):
        query = fw.to_sql(_named("Sepal.Length", "% of #2"), dialect="bigquery")
    assert {"Sepal_Length", "% of #2"} < {
        column.name for column in sqlglot.parse_one(query, "bigquery").find_all(exp.Column)
    }


def test_each_engine_refuses_or_advises_by_its_own_limit():
    def trees(count):
        return _of_trees(Nodes.join([_full_tree(10)] * count))

    with pytest.raises(fw.FitwellError, match="BigQuery takes 1,048,576"):
        fw.to_sql(trees(22), dialect="bigquery")
    with pytest.raises(fw.FitwellError, match="SQL Server takes 65,535"):
        fw.to_sql(trees(22), dialect="tsql")
    with pytest.warns(fw.FitwellWarning, match="With its steps expanded"):
        fw.to_sql(trees(12), dialect="tsql")
    with pytest.warns(fw.FitwellWarning, match="NO_CODEGEN"):
        fw.to_sql(trees(6), dialect="spark")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dialect", DIALECTS)
def test_an_ordinary_model_raises_no_alarm(dialect):
    fw.to_sql(model("prepared"), dialect=dialect)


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


@pytest.mark.filterwarnings("ignore::fitwell.FitwellWarning")
@pytest.mark.parametrize("dialect", DIALECTS)
def test_each_dialect_parses_as_one_select_in_which_text_stays_text(dialect):
    for name in ("counts", "dates", "codes", "duration", "zoned", "infinite", "blend of classes"):
        (query,) = sqlglot.parse(fw.to_sql(model(name), dialect=dialect, table=f"my schema.{ODD}"), dialect)
        assert isinstance(query, exp.Select)
        assert (ODD, "my schema") in {(table.name, table.db) for table in query.find_all(exp.Table)}
    assert DIALECTS[dialect].stored(ODD) in {column.name for column in query.find_all(exp.Column)}
    strings = {literal.name for literal in query.find_all(exp.Literal, exp.National)}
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
        fw.to_sql(training())


def test_without_sqlglot_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    monkeypatch.delattr("fitwell.deploy.sql", raising=False)  # a new import rebinds it, so it too must be put back
    for name in [name for name in sys.modules if name.startswith("fitwell.deploy.sql")]:
        monkeypatch.delitem(sys.modules, name)
    with pytest.raises(fw.FitwellError, match=r"fitwell\[sql\]"):
        fw.to_sql(model("constant"))
