"""The quick ways to split a file and to type a column must never give another table than the careful ones do."""

from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.table.reading import columns, delimited
from fitwell.table.reading.columns import type_columns
from fitwell.table.reading.delimited import read_delimited
from fitwell.table.reading.hints import NO_HINTS
from fitwell.table.reading.layout import trim
from fitwell.table.reading.options import ReadOptions
from fitwell.table.reading.read import read_table

ODD = [
    "007",
    " 007",
    '"007"',
    "-007",
    "00.5",
    "+5",
    "5 ",
    " 5",
    "",
    " ",
    '""',
    "NA",
    "nan",
    "inf",
    "1e400",
    "1.0",
    "1e3",
]
ODD += ["9" * 19, "9" * 25, "1.234", ".5", "5.", "-", "0x10", "1_000", "1d3", "５", "true", "5%", '"5"', "-0", "1 000"]


def outcome(text, quick):
    options = ReadOptions()
    with ExitStack() as stack:
        if not quick:
            stack.enter_context(patch.object(delimited, "_split_even", return_value=None))
            stack.enter_context(patch.object(columns, "plain_numbers", return_value=None))
        grid = trim(read_delimited(text, options, True), options)
        frame, findings, options = type_columns(grid, options, {}, NO_HINTS)
    return frame.schema, frame.cast(pl.String).rows(), grid.findings, findings, options


def lines(separator, place="North"):
    rows = [["count", "place", "amount"], *([str(i % 7), place, f"{i}.25"] for i in range(260))]
    return rows, lambda: "".join(separator.join(row) + "\n" for row in rows).encode()


@pytest.mark.parametrize("cell", ODD)
@pytest.mark.parametrize("column", [0, 2])
def test_an_odd_cell_far_down_reads_as_it_does_the_careful_way(cell, column):
    rng = np.random.default_rng([column, *cell.encode()])
    rows, saved = lines(rng.choice([",", ";", "\t", "|"]), rng.choice(["North", "01 North", '"Gate 09"']))
    rows[250][column] = cell
    assert outcome(saved(), True) == outcome(saved(), False)


@pytest.mark.parametrize(
    "last", [["777", "Total", "33735.00"], ["1", "Total", "2.50"], ["", "", ""], ["", "Note: x", ""]]
)
def test_rows_under_the_table_are_treated_alike(last):
    rows, saved = lines(",")
    rows.append(last)
    assert outcome(saved(), True) == outcome(saved(), False)


def test_a_code_far_down_keeps_its_zeros(tmp_path):
    rows, saved = lines(",")
    rows[-1][0] = "007"
    (path := tmp_path / "codes.csv").write_bytes(saved())
    assert fw.read(path)["count"][-1] == "007"


def test_a_name_like_a_pattern_is_one_column_in_a_frame_too():
    x = np.arange(30.0)
    frame = pl.DataFrame({"^a.*$": x, "*": x % 3, "ab": x % 5, "y": 2 * x + x % 3})
    assert fw.read(frame).columns == ["(^a.*$)", "(*)", "ab", "y"]
    assert fw.GLM("y ~ .").fit(frame).predict(frame) == pytest.approx(frame["y"].to_numpy(), abs=1e-9)


@pytest.mark.parametrize(
    "cell", ["2021-3-4", " 2021-03-04", "21-03-04", "2021-02-30", "12021-03-04", "NA", "4 Mar 2021"]
)
def test_an_odd_date_far_down_is_read_or_reported(cell, tmp_path):
    (path := tmp_path / "dates.csv").write_text(
        "day,n\n" + "".join(f"{1771 + k}-03-04,1\n" for k in range(250)) + f"{cell},2\n"
    )
    table = read_table(path, ReadOptions(dates="day-first"))
    days = table.frame["day"].cast(pl.String)
    assert table.frame["day"].dtype == pl.Date
    assert days[-1] == "2021-03-04" or table.findings


@pytest.mark.parametrize("first", ["1.5,a", '"1.5",a', "1.5", "007,a"])
def test_a_byte_order_mark_is_no_part_of_the_first_cell(first, tmp_path):
    frames = []
    for encoding in ("utf-8", "utf-8-sig"):
        (path := tmp_path / "bare.csv").write_text(f"{first}\n2.5,b\n3.5,c\n", encoding)
        frames.append(read_table(path, ReadOptions(header_line=0, ragged="skip")).frame)
    assert frames[0].rows() == frames[1].rows()


@pytest.mark.parametrize(("cell", "meant"), [(' "a, b"', "a, b"), ('  "a"', "a"), ('""', None), ('" ""a"', '"a')])
def test_padded_and_empty_quotes_far_down(cell, meant, tmp_path):
    rows, saved = lines(",")
    rows[-1][1] = cell
    (path := tmp_path / "quotes.csv").write_bytes(saved())
    assert fw.read(path).row(-1) == (0, meant, 259.25)
