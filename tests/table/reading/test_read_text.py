"""Text files: layout, column types, refusals, and round trips through every dialect."""

import csv
import io
from contextlib import suppress
from datetime import date, datetime, time, timedelta

import pytest
from audit_tables import assert_options_match_remedies
from hypothesis import given, settings
from hypothesis import strategies as st

import fitwell as fw
from fitwell.table.reading.read import ReadOptions, read_table


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "table.csv"

    def load(text, verbatim=False, **options):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        table = read_table(path, ReadOptions(**options), verbatim=verbatim)
        assert_options_match_remedies(table.findings)
        return table

    load.path = path
    return load


def column(cells):
    return "v;i\n" + "".join(f"{cell};{i}\n" for i, cell in enumerate(cells))


def counts(table):
    return {finding.code: finding.evidence.get("count") for finding in table.findings}


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1"] * 300 + ["2.5"], [1] * 300 + [2.5]),
        (["1.234,5", "1.234", "-2"], [1234.5, 1234, -2]),
        (["1,23,456.5", "1'000", "1 000"], [123456.5, 1000, 1000]),
        (["$1,200.50", "($3.00)", "-$4", "$-5", "6.5-", "−7", "$(8)"], [1200.5, -3, -4, -5, -6.5, -7, -8]),
        (["5-", "15-", "3"], [-5, -15, 3]),
        ([" $1,200.50 ", " $-   ", "$ -", "$3.00"], [1200.5, 0, 0, 3]),
        ([" 1,200.50 ", " -   ", "-", "0"], [1200.5, 0, None, 0]),
        (["07:41:09", "17:00", "12:05 AM", "1:30 pm"], [time(7, 41, 9), time(17), time(0, 5), time(13, 30)]),
        (["36:15", "00:15:00", "-01:00"], [timedelta(hours=h) for h in (36.25, 0.25, -1)]),
        (
            ["12 days", "1 day, 2:00:00", "-1 days +21:00:00", "P2DT1.5H"],
            [timedelta(hours=h) for h in (288, 26, -3, 49.5)],
        ),
        (["－１２.５", "2"], [-12.5, 2]),
        (["1,5 €", "2 €"], [1.5, 2]),
        (["7%", "12.5 %", "0"], [0.07, 0.125, 0]),
        (["1", "NA", "None", "NaN", "-", "#DIV/0!"], [1] + [None] * 5),
        (["1.5", "nan", "inf"], [1.5, None, float("inf")]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["TRUE", "false", ""], [True, False, None]),
        (["1 März 2024", "Feb 3rd, 2024", "04FEB2024"], [date(2024, 3, 1), date(2024, 2, 3), date(2024, 2, 4)]),
        (["13/01/69", "01/02/24"], [date(1969, 1, 13), date(2024, 2, 1)]),
        (["1/13/2024 12:05 AM", "1/2/2024 1:00 PM"], [datetime(2024, 1, 13, 0, 5), datetime(2024, 1, 2, 13)]),
        (["2024-01-01T00:30:01.5+01:00"], [datetime(2023, 12, 31, 23, 30, 1, 500000)]),
        (["red", "NA", "None"], ["red", None, "None"]),
        (["red", "NA", ""], ["red", "NA", None]),
    ],
)
def test_values(load, cells, expected):
    assert load(column(cells)).frame["v"].to_list() == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["12"] * 300 + ["012"],
        ["250.1", "003.1"],
        ["12345678901234567890123", "1"],
        ["+4479460000", "+4479460001"],
        ["1", "2", "3"] * 40 + ["4+"],
        ["2", "4", "more"] * 5,
        ["$1", "€2"],
        ["5%", "7"],
        ["1.2.10", "1.3.11"],
        ["10.1.100.200", "10.2.100.201"],
        ["18-25", "26-35"],
        ["1E5", "2E3", "3A1"],
        ["DE", "NA", "FR"],
        ["T", "F"],
        ["59:30", "1:02:03"],
        ["1:2", "1:10", "1:100"],
        ["P", "PT", "P1"],
        ["1", "2", "3"] * 40 + ["3a"] * 2,
    ],
)
def test_what_only_looks_like_a_value_stays_text(load, cells):
    assert load(column(cells)).frame["v"].to_list() == cells


def test_how_a_file_writes_missing_values_decides_what_na_is(load):
    assert load("g,x,s\nred,NA,NY\nNA,1,NA\n,2,CA\n").frame.rows()[1] == (None, 1, None)
    assert load('"g","x"\n"NY",1\nNA,2\n"",3\n').frame["g"].to_list() == ["NY", None, None]
    assert load("g,x\nZA,NA\nNA,1\n").frame["g"].to_list() == ["ZA", "NA"]
    assert load('"g","x"\n"DE",NA\n"NA",1\nNA,2\n').frame.rows() == [("DE", None), ("NA", 1), (None, 2)]
    assert load("g,x\nred,-99\nNA,1\n", missing="-99").frame.rows() == [("red", None), ("NA", 1)]


def test_strays_are_counted_but_not_quoted(load):
    table = load(column([*range(40), "Ann Smith", "#REF!"]))
    assert table.frame["v"].to_list() == [*range(40), None, None]
    assert counts(table) == {"stray-values": 2}
    with pytest.warns(fw.FitwellWarning, match="`v` has 2 values") as caught:
        fw.read(load.path)
    assert "Smith" not in str(caught[0].message)


@pytest.mark.parametrize("typo", ["1O", "l2", "1..5", "7x"])
def test_a_lone_typo_among_small_numbers_is_named(load, typo):
    table = load(column([1, 2, 3] * 40 + [typo]))
    assert table.frame["v"].to_list() == [1, 2, 3] * 40 + [None]
    assert f"`{typo}`" in table.findings[0].message


def test_a_bare_dash_among_amounts_with_no_zero_is_doubted(load):
    assert "possible-zeros" in counts(load(column(["$1,200.50", "-", "$3.00"])))
    assert "possible-zeros" not in counts(load(column(["$1,200.50", "-", "$0.00"])))
    assert "possible-zeros" not in counts(load(column(["$1,200.50", "-", "$3.00"]), missing="-"))


@pytest.mark.parametrize("separator", [None, "space"])
def test_numbers_aligned_by_spaces_then_a_tab(load, separator):
    text = '18.0   8   307.0\t"blue\tvan"\n9.5    4   ?    \t"small car"\n'
    rows = load(text, header_line=0, separator=separator).frame.rows()
    assert rows == [(18, 8, 307, "blue\tvan"), (9.5, 4, None, "small car")]


@pytest.mark.parametrize(
    ("text", "findings"),
    [
        ("g,x\na,1\nb,2\n", {}),
        ("g,x\ra,1\rb,2", {}),
        ("sep=:\ng:x\na:1\nb:2\n", {}),
        ("g   x\na   1\nb  2\n", {}),
        ("'g','x'\n'a',1\n'b',2\n", {}),
        ('g, x\n"a", "1"\n"b", "2"\n', {}),
        ("g,x\na,1,\nb,2,\n", {}),
        ("Report, final\n# by: me, you\n\ng;x\na;1\nb;2\n", {"title-rows": 2}),
        ("# note\n" * 300 + "g,x\na,1\nb,2\n", {"title-rows": 300}),
        ("g,x\na,1\n\n,\nb,2\n\n", {"blank-rows": 3}),
        ("g,x\na,1\n# checked\nb,2\n(2 rows affected)\n", {"note-rows": 2}),
        ("g,x\na,1\nb,2\nTotal,3\nSource: us,\n", {"totals-row": 1, "note-rows": 1}),
        ("g,x\na,1\ng,x\nb,2\n", {"repeated-header": 1}),
    ],
    ids=range(13),
)
def test_layouts(load, text, findings):
    table = load(text)
    assert table.frame.to_dict(as_series=False) == {"g": ["a", "b"], "x": [1, 2]}
    assert counts(table) == findings


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("g,x\nShell,1\nBP,2\nTotal,7\n", [("Shell", 1), ("BP", 2), ("Total", 7)]),
        ("g,x\nTotal,1\nBP,2\nTotal,3\n", [("Total", 1), ("BP", 2), ("Total", 3)]),
        ("# of cars,x\n#1,1\n# 2,\n", [("#1", 1), ("# 2", None)]),
        ("a,b\nNA,NA\n1,2\n3,4\n", [(None, None), (1, 2), (3, 4)]),
        ("x\n1\n\n3\n\n", [(1,), (None,), (3,)]),
        ("x\n1,5\n2,25\n", [(1.5,), (2.25,)]),
        ("x\n1.234\n", [(1.234,)]),
        ("full name\nAnn Lee\nBo Li\n", [("Ann Lee",), ("Bo Li",)]),
        ('g,x\n5" pipe,1\n6" pipe,2\n', [('5" pipe', 1), ('6" pipe', 2)]),
        ('g,x\n"say \\"hi\\"",1\n', [('say "hi"', 1)]),
        ('"g" "x"\n"1" "a b" 2\n', [(1, "a b", 2)]),
        (",x\n0,5\n1,6\n", [(0, 5), (1, 6)]),
        ("g,2019,2020\na,1,2\n", [("a", 1, 2)]),
        ("a,b,c\nx,,\ny,z,w\n", [("x", None, None), ("y", "z", "w")]),
        ("a,b,c\n1,2,3\n4,,\n5,,\n6,,\n", [(1, 2, 3), (4, None, None), (5, None, None), (6, None, None)]),
        ("x;y\n1.234;0,5\n", [(1234, 0.5)]),
    ],
)
def test_rows_of_data_are_kept(load, text, rows):
    assert load(text).frame.rows() == rows


@pytest.mark.parametrize(
    ("text", "message", "options", "last"),
    [
        ("d\n01/01/2024\n01/02/2024\n", "`01/02/2024` in line 3.*--dates", {"dates": "day-first"}, (date(2024, 2, 1),)),
        ('g;x\n"a\nb";5\nc;1.234\n', "`1.234` in line 4.*--decimal", {"decimal": ","}, ("c", 1234)),
        ("a,b\n1,2\n3\n", "Line 3 has 1 field.*--ragged pad", {"ragged": "pad"}, (3, None)),
        ("a,b\n1,2\n3,4,5\n6,7\n", "Line 3 has 3 fields.*--ragged skip", {"ragged": "skip"}, (6, 7)),
        ("a,1.5\nb,2.5\n", "Line 1 holds values.*--header-line 0", {"header_line": 0}, ("b", 2.5)),
        ("a,?,1.5\nb,7,2.5\n", "Line 1 holds values", {"header_line": 0}, ("b", 7, 2.5)),
        ("a,a\nb,c\n1,2\n", "called `a` in line 1", {"header_line": 2}, (1, 2)),
    ],
)
def test_a_refusal_names_the_option_that_settles_it(load, text, message, options, last):
    with pytest.raises(fw.FitwellError, match=message):
        load(text)
    assert load(text, **options).frame.rows()[-1] == last


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (" \n\n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b", "no rows"),
        ("a,b\n" + "1,x\n" * 30 + "2,\0\n", "Line 32 holds a zero byte"),
        ('a,b\n1,"x\n2,y\n', "Line 2 opens a quotation"),
        ("d\n13/01/2024\n01/13/2024\n", "contradict"),
        ("g,x\na,1,5\nb,2,5\n", "Line 2 has 3 fields"),
        ("g,x\n1,1,5\n2,2,5\n", "Line 2 has 3 fields"),
        ("g\näöüß\n".encode() + b"\xe9\n", "Line 3 is not valid utf-8"),
    ],
)
def test_refusals(load, text, message):
    with pytest.raises(fw.FitwellError, match=message):
        load(text)


def test_extra_rows_can_be_kept_or_dropped(load):
    assert load("g,x\na,1\n,\nb,2\nTotal,3\n", extra_rows="keep").frame.height == 4
    assert counts(load("g,x\na,1\nb,2\nTotal,9\n")) == {"possible-total": 1}
    assert load("g,x\na,1\nb,2\nTotal,9\n", extra_rows="drop").frame.height == 2


def test_an_accent_late_in_a_legacy_file(load):
    text = "city,x\n" + "Bonn,1\n" * 40_000 + "Köln,2\nMünchen,3\nZürich,4\n"
    assert load(text.encode("cp1252")).frame["city"].tail(3).to_list() == ["Köln", "München", "Zürich"]


def cities(words, encoding):
    return "".join(["city,age\n", *(f"{city},{age}\n" for age in range(60) for city in (*words, "Paris"))]).encode(
        encoding
    )


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        (["Tromsø"], "cp1252"),
        (["€ band", "£5"], "cp1252"),
        (["Łódź", "Poznań", "Kraków"], "cp1250"),
        (["Москва"], "cp1251"),
    ],
)
def test_few_accents_are_read_as_typed(load, words, encoding):
    assert set(load(cities(words, encoding)).frame["city"]) == {*words, "Paris"}


def test_a_doubtful_encoding_is_said_and_scoring_takes_that_of_training(load):
    (finding,) = load(cities(["Tromsø"], "cp1252")).findings
    assert (finding.severity, "`ø`" in finding.message) == ("warning", True)
    trained = load(cities(["Plzeň"], "cp1250"), encoding="cp1250").options
    load.path.write_bytes("city,age\nPlzeň,1\n".encode("cp1250"))
    table = read_table(load.path, hints=trained)
    assert (table.frame["city"][0], table.findings[0].severity) == ("Plzeň", "info")
    load.path.write_bytes("city,age\nPlzeň,1\n".encode())
    assert read_table(load.path, hints=trained).frame["city"][0] == "Plzeň"


DATES = {"%Y-%m-%d": None, "%d %b %Y": None, "%d.%m.%Y": "day-first", "%m/%d/%Y": "month-first"}
ROW = st.tuples(
    st.integers(-(2**63), 2**63 - 1),
    st.none() | st.text("abö ,;|\t\n\"'#\\", max_size=6).map("k{}z".format),
    st.none() | st.integers(-(10**9), 10**9).map(lambda cents: cents / 100),
    st.none() | st.dates(date(1900, 1, 1), date(2100, 1, 1)),
    st.none() | st.booleans(),
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    rows=st.lists(ROW, min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")]),
    dates=st.sampled_from(list(DATES)),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from(["", "Motor book\n\n", "# Exported: today\n"]),
)
def test_a_table_in_any_dialect_reads_back_equal(load, rows, separator, marks, dates, ending, quoting, encoding, title):
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerow(names := ["n", "label", "amount", "day", "flag"])
    for n, label, amount, day, flag in rows:
        spelt = None if amount is None else f"{amount:,.2f}".translate({44: marks[0], 46: marks[1]})
        writer.writerow([n, label, spelt, day and day.strftime(dates), flag])
    frame = load((title + text.getvalue()).encode(encoding), dates=DATES[dates]).frame
    assert (frame.columns, frame.rows()) == (names, rows)


PIECES = [*",,;\t\n\n\n\r\"' #-.%\\*^$", "a", "b", "1", "2,5", "1.234", "NA", "Total", "1/2/24", "é", "sep=", "\ufeff"]
STARTS = [b"", b"PAR1\x15", b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"\xff\xfe", b"$FL2", b"<stata_dta>"]
JUNK = st.tuples(st.sampled_from(STARTS), st.binary(max_size=60)).map(b"".join)


@settings(max_examples=300, deadline=None, derandomize=True, database=None)
@given(JUNK | st.lists(st.sampled_from(PIECES), min_size=4, max_size=40).map("".join))
def test_any_bytes_give_a_table_or_a_refusal(load, raw):
    with suppress(fw.FitwellError):
        assert load(raw).frame.shape == load(raw, verbatim=True).frame.shape
