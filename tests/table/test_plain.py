"""Parsing numbers while a file is split must never give another table than going through text does."""

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.table.files.columns import type_columns
from fitwell.table.files.delimited import read_delimited
from fitwell.table.files.layout import trim
from fitwell.table.files.options import ReadOptions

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


def outcome(raw, numbers):
    options = ReadOptions()
    grid = trim(read_delimited(raw, options, True, numbers), options)
    frame, findings, options = type_columns(grid, options, {}, options)
    return frame.schema, frame.cast(pl.String).rows(), grid.findings, findings, options


def lines(separator, place="North"):
    rows = [["count", "place", "amount"], *([str(i % 7), place, f"{i}.25"] for i in range(260))]
    return rows, lambda: "".join(separator.join(row) + "\n" for row in rows).encode()


@pytest.mark.parametrize("cell", ODD)
@pytest.mark.parametrize("column", [0, 2])
def test_an_odd_cell_far_down_reads_as_it_does_through_text(cell, column):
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


@pytest.mark.parametrize("place", ["North", "01 North", '"Gate 09, 01"'])
def test_plain_columns_are_parsed_at_once_though_text_has_leading_zeros(place):
    _, saved = lines(",", place)
    assert read_delimited(saved(), ReadOptions(), True, True).cells.dtypes == [pl.Int64, pl.String, pl.Float64]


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
