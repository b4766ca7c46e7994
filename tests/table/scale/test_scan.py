import gc
import gzip
import operator
import os
import tempfile
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from partitioned import FORMULA, TASK, portfolio, written
from polars.testing import assert_frame_equal

import fitwell as fw
from fitwell.deploy.scoring import score, score_blocks
from fitwell.table.reading import text_parts
from fitwell.table.reading.read import ReadOptions, read_table
from fitwell.table.reading.scan import open_table
from fitwell.table.scale import spill
from fitwell.table.scale.streamed import Streamed, pairwise
from fitwell.table.source import ROW, Local, collect
from fitwell.table.writing.write import write_table

SMALL = "100KB"
FRAME = portfolio()


def streamed(data, **options):
    with fw.resources(memory=SMALL):
        table = open_table(data, **options)
        rows = table.rows(list(table.schema))
    assert isinstance(rows, Streamed)
    assert rows.count > 2
    frame = collect(rows)
    assert frame[ROW].to_list() == list(range(1, table.count + 1))
    return frame.drop(ROW), table


def route(name, tmp_path):
    if name in ("parquet", "csv"):
        return written(FRAME, tmp_path, ending=name)
    if name == "pattern":
        return str(written(FRAME, tmp_path, cuts=np.arange(1, 40) / 40) / "part-*.parquet")
    if name == "lazy":
        return FRAME.lazy().filter(pl.col("years") > 0)
    getattr(FRAME, f"write_{name.split('.')[1]}")(tmp_path / name)
    return tmp_path / name


ROUTES = ["parquet", "csv", "pattern", "lazy", "one.parquet", "one.csv"]


@pytest.mark.parametrize("name", ROUTES)
def test_every_route_gives_the_same_rows_and_the_same_glm(name, tmp_path):
    data = route(name, tmp_path)
    assert_frame_equal(streamed(data)[0], FRAME)
    assert_frame_equal(fw.read(data), FRAME)
    assert isinstance(open_table(data).rows(["age"]), Local)
    want = fw.GLM(FORMULA, cov="HC3", **TASK).fit(FRAME)
    with fw.resources(memory=SMALL):
        got = fw.GLM(FORMULA, cov="HC3", **TASK).fit(data)
        np.testing.assert_allclose(got.predict(data), want.predict(FRAME), rtol=1e-9)
    assert_frame_equal(got.coefficients(), want.coefficients(), rel_tol=1e-8, abs_tol=1e-12)
    assert got.statistics() == pytest.approx(want.statistics(), rel=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [
        fw.ElasticNet(FORMULA, folds=3, lambdas=[0.1, 0.01, 0.001], **TASK),
        fw.Stepwise(FORMULA, **TASK),
        fw.GLM(FORMULA, family="negative_binomial", cluster="age", preparation=fw.Preparation()),
        fw.GLM("region ~ power + claims", family="multinomial"),
        fw.BestSubset("claims ~ age + power + bonus"),
        fw.PLS("claims ~ age + power + bonus", components=2),
        fw.Tree("claims ~ .", most_rows=1000, folds=3, **TASK),
        fw.Readable("claims ~ .", effort="quick", **TASK),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_any_estimator_streams(estimator, tmp_path):
    want = estimator.fit(FRAME).predict(FRAME)
    with fw.resources(memory="500KB"):
        training = estimator.training(written(FRAME, tmp_path))
        assert isinstance(training.rows, Streamed)
        np.testing.assert_allclose(estimator.refit(training).predict(FRAME), want, rtol=1e-7)


def untidy(rows=4000):
    """Each column shows its true type only in a few late rows."""
    lines = ["Policies of the year", "", "amount;day;whole;zone;note;late;flag"]
    for i in range(rows):
        day = date(2024, 1 + i % 12, 1 + i % 12) + timedelta(15 * (i > rows - 300))
        amount = "oops" if i in (1501, 3002) else f"{i % 97},25"
        zone = "NULL" if i % 1300 == 7 else " east" if i % 11 else "west"
        note = '"two\nlines; and ""quotes"""' if i % 5 else "plain"
        whole, late = "2,5" if i == rows - 2 else i, "x" * (i == rows - 3)
        lines.append(f"{amount};{day:%d/%m/%Y};{whole};{zone};{note};{late};{'true' if i % 3 else 'false'}")
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("sample_cells", [1, 10**6])
def test_a_streamed_text_file_is_read_as_a_whole_one_is(sample_cells, tmp_path, monkeypatch):
    monkeypatch.setattr(text_parts, "_SAMPLE_CELLS", sample_cells)
    (path := tmp_path / "untidy.csv").write_bytes(untidy().replace("west", "côté de la fenêtre").encode("cp1252"))
    whole, (frame, table) = read_table(path), streamed(path)
    assert_frame_equal(frame, whole.frame)
    assert table.options == whole.options

    def counts(findings):
        return {(finding.code, finding.columns): finding.evidence.get("count") for finding in findings}

    assert counts(table.findings) == counts(whole.findings)


@pytest.mark.parametrize(("ending", "fault"), [(",7", "has 7 fields"), (',"7', "opens a quot"), ("\0", "holds a zero")])
def test_a_faulty_line_deep_in_a_file_is_named(ending, fault, tmp_path):
    lines = FRAME.write_csv().splitlines()
    lines[2499] += ending
    (path := tmp_path / "long.csv").write_text("\n".join(lines))
    with pytest.raises(fw.FitwellError, match=rf"long\.csv`: Line 2,500 {fault}"):
        streamed(path)


@pytest.mark.parametrize(("ragged", "place"), [("skip", "(line 2500)"), ("pad", "in line 2,500")])
def test_a_finding_deep_in_a_file_names_the_line_of_the_file(ragged, place, tmp_path):
    lines = FRAME.write_csv().splitlines()
    lines[2499] = lines[2499].rpartition(",")[0]
    (path := tmp_path / "long.csv").write_text("\n".join(lines))
    with fw.resources(memory=SMALL):
        (finding,) = open_table(path, ReadOptions(ragged=ragged)).findings
    assert place in finding.message


def test_files_may_differ_in_order_width_of_numbers_and_compression(tmp_path):
    pl.DataFrame({"a": [1], "b": ["x"], "c": [None]}).write_parquet(tmp_path / "1.parquet")
    pl.DataFrame({"c": ["z"], "b": pl.Series(["y"], dtype=pl.Enum(["y"])), "a": [2.5]}).write_parquet(tmp_path / "2.pq")
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "notes.txt").write_text("not a table")
    assert_frame_equal(fw.read(tmp_path), pl.DataFrame({"a": [1.0, 2.5], "b": ["x", "y"], "c": [None, "z"]}))
    (tmp_path / "1.csv").write_text("a,b\n1,x\n")
    (tmp_path / "2.csv.gz").write_bytes(gzip.compress(b"b,a\ny,2.5\n"))
    assert_frame_equal(fw.read(tmp_path / "*.csv*"), pl.DataFrame({"a": [1.0, 2.5], "b": ["x", "y"]}))
    with pytest.raises(fw.FitwellError, match="all Parquet or all text"):
        fw.read(tmp_path)


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_folders_named_for_a_value_give_a_column(ending, tmp_path):
    for year in (2023, 2024):
        written(pl.DataFrame({"x": [1.5], "y": [2]}), tmp_path / f"year={year}" / "zone=a%20b", (), ending)
    assert fw.read(tmp_path).rows() == [(1.5, 2, 2023, "a b"), (1.5, 2, 2024, "a b")]


@pytest.mark.parametrize(
    ("ending", "other", "message"),
    [
        ("parquet", FRAME.drop("age"), r"`.*z\.parquet` lacks `age`"),
        ("csv", FRAME.with_columns(extra=1), r"`.*z\.csv` also has `extra`"),
        ("parquet", FRAME.cast({"bonus": pl.String}), r"`bonus` holds Int64 in .* and String in `.*z\.parquet`"),
        ("parquet", b"PAR1\x15 cut short", r"z\.parquet`: This Parquet file cannot be read"),
        ("parquet", b"", r"z\.parquet`: This Parquet file cannot be read"),
        ("csv", b"", r"z\.csv`: The file is empty"),
    ],
)
def test_a_file_that_does_not_belong_is_named(ending, other, message, tmp_path):
    path = written(FRAME, tmp_path, ending=ending) / f"z.{ending}"
    path.write_bytes(other) if isinstance(other, bytes) else getattr(other, f"write_{ending}")(path)
    with pytest.raises(fw.FitwellError, match=message):
        streamed(tmp_path)


def test_nothing_to_read_and_a_bad_size_are_refused(tmp_path):
    with pytest.raises(fw.FitwellError, match="holds no Parquet or CSV file"):
        fw.read(tmp_path)
    with pytest.raises(fw.FitwellError, match="none matches"):
        fw.read(tmp_path / "*.csv")
    with pytest.raises(fw.FitwellError, match="LazyFrame cannot be run"):
        open_table(FRAME.lazy().select(pl.col("region").cast(pl.Int64)))
    for size in ("8", "plenty", -1):
        with pytest.raises(fw.FitwellError, match="such as 500MB"), fw.resources(memory=size):
            pass


def test_bad_rows_are_named_by_their_place_in_the_whole_table(tmp_path):
    frame = FRAME.with_columns(FRAME["years"].clone().scatter(2900, -1.0))
    with pytest.raises(fw.FitwellError, match=r"row 2,?901"), fw.resources(memory=SMALL):
        fw.GLM(FORMULA, **TASK).fit(written(frame, tmp_path))


def test_blocks_that_are_held_do_not_use_up_the_file_descriptors(monkeypatch):
    monkeypatch.setattr(spill, "_LEFT_FREE", 0)
    spilled = spill.SpillCache(spill.Quota(0))
    for number in range(300):
        spilled.put(number, np.full(10, number))
    before = len(os.listdir("/dev/fd"))  # noqa: PTH208
    blocks = [spilled.get(number) for number in range(300)]
    assert len(os.listdir("/dev/fd")) - before <= 64  # noqa: PTH208
    assert [block[-1] for block in blocks] == list(range(300))


@pytest.mark.parametrize("route", ["frame", "parquet", "lazy", "csv"])
def test_text_in_a_typed_table_is_read_as_a_file_is(route, tmp_path):
    count = np.arange(6000)
    days = pl.Series(np.datetime64("2020-01-01") + count % 400)
    want = pl.DataFrame(
        {
            "day": days,
            "clock": pl.Series(count * 10**10).cast(pl.Time),
            "stay": pl.Series(np.where(count < 5990, count % 23, 30) * 3600_000_000).cast(pl.Duration("us")),
            "cars": pl.Series(count % 3).scatter(5555, None),
            "code": pl.Series(count % 7).cast(pl.String).str.zfill(2),
            "version": "1:20",
        }
    )
    texts = want.with_columns(
        pl.col("day").dt.to_string("%m/%d/%Y"),
        pl.col("clock").dt.to_string("%I:%M:%S %p"),
        pl.format("{}:00", pl.col("stay").dt.total_hours()).alias("stay"),
        pl.col("cars").cast(pl.String).fill_null("1O"),
    )
    options = {"options": ReadOptions(text="version"), "parse_text": True}
    if route == "frame":
        table = open_table(texts, **options)
        got = collect(table.rows(want.columns)).drop(ROW)
    else:
        got, table = streamed(texts.lazy() if route == "lazy" else written(texts, tmp_path, ending=route), **options)
    assert_frame_equal(got, want)
    (stray,) = (finding for finding in table.findings if finding.severity != "info")
    assert "`cars` has 1 value that cannot be read as a number (such as `1O`)" in stray.message


def test_numerals_that_were_made_text_stay_text():
    frame = pl.DataFrame({"zip": ["10001", "94110", ""], "flag": ["true", "false", None]})
    assert_frame_equal(read_table(frame, parse_text=True).frame, frame)


@pytest.mark.parametrize("disk_is_full", [False, True])
def test_a_cache_keeps_within_its_quota_and_leaves_no_file(disk_is_full, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spill, "_LEFT_FREE", 2**70 if disk_is_full else 0)
    made = []

    def block(number):
        made.append(number)
        return np.full(300, float(number)), FRAME[number : number + 2].with_columns(gap=None)

    with fw.resources(memory="400KB"):
        source = Streamed.of(range(20)).map(block).cache()
    quota, whole = source.quota, source.quota.left
    for _ in range(2):
        for number, (array, frame) in enumerate(source):
            assert array.tolist() == [number] * 300
            assert_frame_equal(frame, FRAME[number : number + 2].with_columns(gap=None))
    assert 0 <= quota.left < whole
    assert 30 < len(made) < 40 if disk_is_full else len(made) == 20
    assert not os.listdir(tmp_path)  # noqa: PTH208
    del source
    gc.collect()
    assert quota.left == whole


def test_a_pass_over_one_column_reads_no_other_from_the_disk():
    frame = FRAME.with_columns(pl.col("region").cast(pl.Enum(["isles", "north", "south", "east"])), gap=None)
    parts = list(frame.iter_slices(1000))
    with fw.resources(memory="100KB"):
        source = Streamed.of(parts).cache()
    assert source.only(["age"]).reduce(len) == len(frame)  # made whole, to be kept whole
    assert_frame_equal(pl.concat(source), frame)
    assert_frame_equal(pl.concat(source.only(["region", "age", "absent"])), frame["age", "region"])
    assert source.only([]).length == len(frame)


def test_pairwise_keeps_the_order():
    for count in range(1, 20):
        assert pairwise(operator.add, ([i] for i in range(count))) == list(range(count))


def test_a_sample_of_a_few_huge_groups_takes_rows():
    frame = pl.DataFrame({"y": np.arange(60_000.0), "x": 1.0, "g": np.arange(60_000) % 4})
    sample = fw.GLM("y ~ x", group="g").training(frame).sample(10_000).frame()
    assert sample["g"].n_unique() == 4
    assert len(sample) == pytest.approx(10_000, rel=0.05)


@pytest.mark.parametrize("name", ["parquet", "one.csv", "lazy"])
@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_streamed_scoring_writes_what_scoring_in_memory_gives(name, ending, tmp_path):
    model, data = fw.GLM(FORMULA, **TASK).fit(FRAME[:2000]).model, route(name, tmp_path)
    want, out = score(model, data), tmp_path / "out" / f"scored.{ending}"
    assert 0 < want["flags"].count() < len(FRAME)
    out.parent.mkdir()
    with fw.resources(memory=SMALL):
        write_table(score_blocks(model, data), out)
    got = pl.read_parquet(out) if ending == "parquet" else pl.read_csv(out, schema=want.schema)
    assert_frame_equal(got, want, rel_tol=1e-12)


def test_a_failure_late_in_scoring_keeps_its_message_and_leaves_no_file(tmp_path):
    model = fw.GLM(FORMULA, **TASK).fit(FRAME).model
    data = written(FRAME.with_columns(FRAME["years"].clone().scatter(2900, -1.0)), tmp_path / "in")
    with pytest.raises(fw.FitwellError, match="`years` is negative"), fw.resources(memory=SMALL):
        write_table(score_blocks(model, data), tmp_path / "out.parquet")
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
