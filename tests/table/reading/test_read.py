"""Containers, stored formats, tables in memory, and reading with a model's column kinds."""

import bz2
import gzip
import lzma
import subprocess
import sys
import zipfile
from datetime import date, datetime, time, timedelta
from io import BytesIO

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter

import fitwell as fw
from fitwell.table.reading import limits
from fitwell.table.reading.hints import Hints
from fitwell.table.reading.read import as_kind, read_table

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CSV = b"a,b\n1,x\n2,y\n"
ROWS = [(1, "x"), (2, "y")]


def zipped(raw, names=("t.csv", "README.txt", "__MACOSX/._t.csv")):
    with zipfile.ZipFile(packed := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, raw)
    return packed.getvalue()


def parquet():
    pl.read_csv(CSV).write_parquet(file := BytesIO())
    return file.getvalue()


def workbook(**sheets):
    with xlsxwriter.Workbook(file := BytesIO(), {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for i, row in enumerate(rows):
                for j, cell in enumerate(row):
                    if cell == "#DIV/0!":
                        sheet.write_formula(i, j, "=1/0", None, cell)
                    else:
                        sheet.write(i, j, cell)
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(raw, name="table"):
        (tmp_path / name).write_bytes(raw)
        return tmp_path / name

    return save


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zstd.compress, zipped]


@pytest.mark.parametrize("pack", [bytes, *PACKERS])
@pytest.mark.parametrize("raw", [CSV, parquet(), workbook(s=[("a", "b"), *ROWS])], ids=["csv", "parquet", "xlsx"])
def test_format_comes_from_content_and_the_name_is_literal(saved, pack, raw):
    saved(b"other\n1\n", "t1.csv")
    assert fw.read(saved(pack(raw), "t[1].csv")).rows() == ROWS


@pytest.mark.parametrize("pack", PACKERS)
def test_unpacking_stops_at_the_limit(saved, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(fw.FitwellError, match="limit"):
        fw.read(saved(pack(CSV * 200)))


@pytest.mark.parametrize("raw", [parquet(), workbook(s=ROWS), *(pack(CSV) for pack in PACKERS)], ids=range(7))
def test_a_file_cut_short_is_refused(saved, raw):
    with pytest.raises(fw.FitwellError, match="damaged"):
        fw.read(saved(raw[:-9]))


def test_what_is_no_table_is_refused(saved, tmp_path):
    for data, message in [
        (tmp_path, "folder"),
        (tmp_path / "absent.csv", "no file"),
        ("scheme://table.csv", "only local files"),
        (saved(zipped(CSV, ["a.csv", "b.csv"]), "two"), "2 files"),
        (saved(np.random.default_rng(0).bytes(3000), "junk"), "not text"),
        (saved(b'[{"a": 1}]', "json"), "JSON"),
        (saved(b"," * limits.MAX_COLUMNS, "wide"), "limit is 100,000"),
        (saved(workbook(s=[]), "blank"), "empty"),
        (3, "not a table"),
        ({"a": [1], "b": [1, 2]}, "differ in length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "More than one"),
    ]:
        with pytest.raises(fw.FitwellError, match=message):
            fw.read(data)


def test_a_workbook_keeps_every_digit_and_counts_its_errors(saved):
    rows = [
        (1 / 3, "007", date(2020, 1, 2), datetime(2020, 1, 2, 3, 4), True, 1.234),
        (1e-12, "12", date(2020, 2, 1), datetime(2020, 1, 3), False, None),
    ]
    path = saved(workbook(s=[["Report"], [], list("abcdef"), rows[0], [*rows[1][:5], "#DIV/0!"]]))
    table = read_table(path)
    assert table.frame.rows() == rows
    assert {f.code: f.evidence["count"] for f in table.findings} == {"stray-values": 1, "title-rows": 1}
    assert read_table(path, verbatim=True).frame.select("a", "b", "c").rows() == [row[:3] for row in rows]


def sheet(saved, rows, merged=(), formats=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    for cell, format in formats:
        book.active[cell].number_format = format
    book.save(file := BytesIO())
    return saved(file.getvalue())


BODY = [["P1", 20, 1, 5, 0], ["P2", 30, 2, 6, 1], ["P3", 40, 2, 7, 1]]


@pytest.mark.parametrize(
    ("head", "merged", "names"),
    [
        (
            [["ref", "Driver", None, "Outcome", None], [None, "age", "cars", "paid", "claims"]],
            "A1:A2 B1:C1 D1:E1",
            "ref, age, cars, paid, claims",
        ),
        (
            [["Book"], ["ref", "Driver", None, "Car", None], [None, "age", "cars", "age", "claims"]],
            "A1:E1 A2:A3 B2:C2 D2:E2",
            "ref, Driver age, cars, Car age, claims",
        ),
        (
            [[None, "Driver", None, "Car", None], ["ref", "age", "cars", "age", "claims"]],
            "B1:C1 D1:E1",
            "ref, Driver age, cars, Car age, claims",
        ),
        (
            [["ref", "Paid", None, "Claims", None], [None, 2023, 2024, 2023, 2024]],
            "B1:C1 D1:E1",
            "ref, Paid 2023, Paid 2024, Claims 2023, Claims 2024",
        ),
        ([list("abcde"), []], "A1:A2 B1:B2 C1:C2 D1:D2 E1:E2", "a, b, c, d, e"),
        ([["Book"], list("abcde")], "A1:C1", "a, b, c, d, e"),
    ],
    ids=range(6),
)
def test_names_under_merged_headings(saved, head, merged, names):
    table = fw.read(sheet(saved, head + BODY, merged.split()))
    assert (table.columns, table.rows()) == (names.split(", "), list(map(tuple, BODY)))


def test_a_merged_cell_gives_its_value_to_all_that_it_covers(saved):
    rows = [["area", "home", "work", "n"], ["Coast", "a", None, 1], [None, "b", "c", 2], [None, "d", "e", 3]]
    rows += [["Total", None, None, 6], ["Source: survey"]]
    path = sheet(saved, [[None, *row] for row in rows], ["B2:B3", "C2:D2", "B5:D5", "B6:E6"])
    assert fw.read(path).rows() == [("Coast", "a", "a", 1), ("Coast", "b", "c", 2), (None, "d", "e", 3)]


def test_merged_cells_of_opendocument(saved):
    def cell(text, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p></table:table-cell>'

    rows = [cell("g") + cell("x"), cell("a", 'table:number-rows-spanned="2"') + cell("1")]
    rows.append("<table:covered-table-cell/>" + cell("2"))
    spaces = " ".join(f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for n in ("office", "table", "text"))
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(file := BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<a {spaces}><table:table table:name="s">{table}</table:table></a>')
    assert fw.read(saved(file.getvalue())).rows() == [("a", 1), ("a", 2)]


def test_elapsed_time_in_a_sheet_is_a_duration_and_a_clock_is_a_time_of_day(saved):
    rows = [(timedelta(hours=36, minutes=15), time(7, 41, 9)), (timedelta(minutes=15), time(0)), (timedelta(400), None)]
    path = sheet(saved, [["stay", "at"], *rows], formats=[("A1", "[h]:mm"), ("A2", "[h]:mm"), ("A3", "[mm]:ss")])
    assert fw.read(path).rows() == rows
    assert read_table(path, verbatim=True).frame["stay"].to_list() == [row[0] for row in rows]


def test_formulas_that_were_never_calculated_are_missing_with_a_warning(saved):
    rows = [["x", "double"], [1, "=A2*2"], [2, "=A3*2"]]
    for write in (lambda: sheet(saved, rows), lambda: saved(workbook(s=rows))):
        with pytest.warns(fw.FitwellWarning, match="2 formulas with no saved value.*row 2, column 2"):
            assert fw.read(write()).rows() == [(1, None), (2, None)]


def test_spss_durations_keep_their_days_and_stata_floats_their_type(tmp_path):
    frame = pd.DataFrame({"stay": [130_500.0, 900], "at": [27_669.0, 0]})
    pyreadstat.write_sav(frame, tmp_path / "t", variable_format={"stay": "DTIME11", "at": "TIME8"})
    assert fw.read(tmp_path / "t").row(0) == (timedelta(hours=36, minutes=15), time(7, 41, 9))
    pd.DataFrame({"x": np.float32([0.7])}).to_stata(tmp_path / "t", write_index=False)
    assert fw.read(tmp_path / "t")["x"].dtype == pl.Float32


def test_a_column_with_no_name_is_named_by_its_position(tmp_path):
    frame = pl.DataFrame({"x": [1, 2], "": [3, 4], "z": [5, 6]})
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_csv(tmp_path / "t.csv")
    for data in (frame, frame.lazy(), frame.to_pandas(), tmp_path / "*.parquet", tmp_path / "t.csv"):
        assert fw.read(data).to_dict(as_series=False) == {"x": [1, 2], "column_2": [3, 4], "z": [5, 6]}


def test_sheets(saved):
    table = [("a", "b"), *ROWS]
    assert fw.read(saved(workbook(Cover=[["About"]], Empty=[], Data=table))).rows() == ROWS
    path = saved(workbook(Old=table[:2], New=table))
    with pytest.raises(fw.FitwellError, match=r"`Old` and `New`.*--sheet"):
        fw.read(path)
    with pytest.raises(fw.FitwellError, match="Did you mean `New`"):
        fw.read(path, sheet="Neww")
    assert fw.read(path, sheet="new").rows() == fw.read(path, sheet="2").rows() == ROWS


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_labelled_codes_are_levels_only_if_all_have_labels(tmp_path, write):
    frame = pd.DataFrame({"size": [2, 1, 2], "age": [30, 99, 41], "x": [0.5, np.nan, 1], "s": ["a", "", "b"]})
    write(frame, tmp_path / "t", variable_value_labels={"size": {1: "small", 2: "big"}, "age": {99: "99 or more"}})
    got = fw.read(tmp_path / "t")
    assert got.rows() == [("big", 30, 0.5, "a"), ("small", 99, None, None), ("big", 41, 1, "b")]
    assert got["size"].dtype == pl.Enum(["small", "big"])


def test_sas_transport(tmp_path):
    pyreadstat.write_xport(pd.DataFrame(ROWS, columns=["a", "b"]), tmp_path / "t")
    assert fw.read(tmp_path / "t").rows() == ROWS


def test_tables_in_memory():
    frame = pl.DataFrame({"a": [1.0, float("nan")]})
    assert read_table(frame).frame is frame
    got = fw.read(
        pd.DataFrame(
            {
                "c": pd.Categorical(["low", None], categories=["low", "high"]),
                "x": [1.5, np.nan],
                "s": ["a", np.nan],
                "n": pd.array([1, None], dtype="Int64"),
                0: [1.0, "b"],
                "t": pd.to_datetime(["2020-01-02", None]),
            }
        )
    )
    assert got.rows() == [("low", 1.5, "a", 1, "1", datetime(2020, 1, 2)), (None, None, None, None, "b", None)]
    assert got["c"].dtype == pl.Enum(["low", "high"])
    assert fw.read(np.array([[1, 2], [3, np.nan]])).to_dict(as_series=False) == {"x0": [1, 3], "x1": [2, None]}
    assert fw.read({"a": [1, 2.5], "b": ["x", np.nan]}).rows() == [(1, "x"), (2.5, None)]


def test_a_new_file_is_read_with_the_training_kinds_and_conventions(saved):
    trained = read_table(saved(b"d;x\n13/02/2024;1,5\n")).options
    assert (trained.decimal, trained.dates) == (",", "day-first")
    new = saved(b"D;x;Branch Code;country;n\n01/02/2024;1.234;20;NA;oops\n")
    kinds = {"d": "date", "x": "number", "branch_code": "text", "country": "text", "n": "number"}
    assert read_table(new, kinds=kinds, hints=trained).frame.rows() == [(date(2024, 2, 1), 1234, "20", "NA", None)]
    own = saved(b"d;x\n02/13/2024;1.5\n")
    assert read_table(own, kinds=kinds, hints=trained).frame.rows() == [(date(2024, 2, 13), 1.5)]


def test_verbatim_rows_align_with_typed_rows(saved):
    path = saved(b"Title;\ng;x\n a ;1,50\n\nb;NA\nc;2\nTotal;3,5\n")
    assert read_table(path).frame.rows() == [("a", 1.5), ("b", None), ("c", 2)]
    assert read_table(path, verbatim=True).frame.rows() == [(" a ", "1,50"), ("b", "NA"), ("c", "2")]


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([3.0, 2.5, None, float("nan")], "text", ["3", "2.5", None, None]),
        ([True, False], "text", ["true", "false"]),
        ([None], "text", [None]),
        ([None], "date", [None]),
        (["020", "x", "$1,200.50", None], "number", [20, None, 1200.5, None]),
        (["1.234"], "number", [1.234]),
        (["2024-02-01", "soon"], "date", [date(2024, 2, 1), None]),
        (["soon"], "date", [None]),
        ([20240201], "date", [date(2024, 2, 1)]),
    ],
)
def test_as_kind(values, kind, expected):
    converted = as_kind(pl.Series("v", values), kind)
    assert (converted.name, converted.to_list()) == ("v", expected)
    assert as_kind(converted, kind) is converted


def test_as_kind_follows_hints():
    assert as_kind(pl.Series(["1.234"]), "number", Hints(decimal=",")).to_list() == [1234]


def test_the_import_is_light():
    heavy = {"chardet", "fastexcel", "pyreadstat", "pandas"}
    code = f"import sys, fitwell.table.reading.read; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_rs_bare_na_is_missing_in_a_models_text_column_too(tmp_path):
    (tmp_path / "new.csv").write_text('"country","x"\n"NA",1\nNA,2\n"DE",3\n')
    frame = read_table(tmp_path / "new.csv", kinds={"country": "text", "x": "number"}).frame
    assert frame["country"].to_list() == ["NA", None, "DE"]
