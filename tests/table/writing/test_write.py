import datetime as dt
import gzip
import json
from decimal import Decimal
from zoneinfo import ZoneInfo

import openpyxl
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fitwell as fw
from fitwell.table.writing.write import write_table

PLAIN = pl.DataFrame({"name": ["a\nb", "é", None], "x": [1.5, None, 3.0]})
MOMENT = dt.datetime(2024, 7, 1, 9, 30)
# Each column's value, and the cell of a sheet and of a CSV file that hold it.
AWKWARD = {
    "prediction": (0.25, 0.25, "0.25"),
    "Prediction": (True, True, "true"),
    "id": (1234567890123456789, "1234567890123456789", "1234567890123456789"),
    "count": (-999_999_999_999_999, -999_999_999_999_999, "-999999999999999"),
    "price": (Decimal("12.500000000000000000"), 12.5, "12.500000000000000000"),
    "debt": (Decimal("1234567890123456.78"), "1234567890123456.78", "1234567890123456.78"),
    "at": (MOMENT, MOMENT, "2024-07-01T09:30:00.000000"),
    "zoned": (
        MOMENT.replace(tzinfo=ZoneInfo("Europe/Oslo")),
        "2024-07-01 09:30:00.000000+02:00",
        "2024-07-01T09:30:00.000000+0200",
    ),
    "built": (dt.date(1850, 1, 2), "1850-01-02", "1850-01-02"),
    "clock": (dt.time(7, 41, 9), dt.time(7, 41, 9), "07:41:09.000000000"),
    "stay": (dt.timedelta(days=2, hours=3), dt.timedelta(days=2, hours=3), "P2DT3H"),
    "early": (dt.timedelta(hours=-3), "-PT3H", "-PT3H"),
    "tags": (["é", None], '["é", null]', '["é", null]'),
    "place": ({"x": 1}, '{"x": 1}', '{"x": 1}'),
    "bytes": (b"\x00\xff", "00ff", "00ff"),
    "=1+1": ("{=1+1}", "{=1+1}", "{=1+1}"),
    "<r>&</r>": ("<r><t>&</r>", "<r><t>&</r>", "<r><t>&</r>"),
}
FRAME = pl.DataFrame({name: [value, None] for name, (value, _, _) in AWKWARD.items()}).with_columns(
    row=pl.Series([1, 2])
)


def test_a_sheet_holds_every_value_whole(tmp_path):
    write_table(FRAME.with_columns(ratio=pl.Series([0.7, float("nan")], dtype=pl.Float32)), tmp_path / "a.xlsx")
    header, values, blanks = openpyxl.load_workbook(tmp_path / "a.xlsx").active.values
    assert header == (*FRAME.columns, "ratio")
    assert values == (*(cell for _, cell, _ in AWKWARD.values()), 1, 0.7)
    assert set(blanks) == {None, 2}


def test_csv_and_json_hold_every_value_whole(tmp_path):
    write_table(FRAME, tmp_path / "a.csv")
    values, blanks = pl.read_csv(tmp_path / "a.csv", infer_schema=False).rows()
    assert values == (*(text for _, _, text in AWKWARD.values()), "1")
    assert set(blanks) == {None, "2"}
    write_table(FRAME, tmp_path / "a.json")
    row = json.loads((tmp_path / "a.json").read_bytes())[0]
    assert (row["id"], row["tags"], row["bytes"]) == (1234567890123456789, ["é", None], "00ff")


def test_control_characters_come_back_from_a_sheet(tmp_path):
    frame = pl.DataFrame({"note": ["a\x0bb", "c\x01_x000B_"], "x": [1, 2]})
    write_table(frame, tmp_path / "a.xlsx")
    assert pl.read_excel(tmp_path / "a.xlsx")["note"].to_list() == frame["note"].to_list()


@pytest.mark.parametrize("text", ["x" * 32_768, "🙂" * 16_384], ids=["letters", "pairs"])
def test_text_too_long_for_a_cell_is_refused_and_not_cut(text, tmp_path):
    with pytest.raises(fw.FitwellError, match="`note` has more text in row 2"):
        write_table(pl.DataFrame({"note": [text[1:], text]}), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("a.CSV.gz", lambda path: pl.read_csv(gzip.decompress(path.read_bytes()))),
        ("a.tsv.bz2", lambda path: pl.from_pandas(pd.read_csv(path, sep="\t"))),
        ("a.jsonl.xz", lambda path: pl.from_pandas(pd.read_json(path, lines=True))),
        ("a.json", pl.read_json),
        ("a.feather", pl.read_ipc),
        ("a.pq", pl.read_parquet),
    ],
)
def test_the_ending_gives_the_format(name, read, tmp_path):
    write_table([PLAIN[:0], PLAIN[:2], PLAIN[2:]], tmp_path / name)
    assert_frame_equal(read(tmp_path / name), PLAIN)


@pytest.mark.parametrize("name", ["a.xls", "a.sav", "a.csv.zip", "a.parquet.gz"])
def test_another_ending_is_refused(name, tmp_path):
    with pytest.raises(fw.FitwellError, match="no format that Fitwell writes"):
        write_table(PLAIN, tmp_path / name)
