import os
import signal
import stat
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest

import fitwell as fw
from fitwell.core.outputs import write_text
from fitwell.table.writing.write import write_table

resource = pytest.importorskip("resource")

ROWS = pl.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), schema=["x", "y"])


@pytest.fixture(scope="module")
def fitted():
    return fw.GLM("y ~ x").fit(ROWS)


@pytest.fixture(scope="module")
def writers(fitted):
    return {
        "save": fitted.save,
        "sql": lambda path: fw.to_sql(fitted, path),
        "xlsx": lambda path: fw.to_xlsx(fitted, path),
        "monitor": fw.monitor(fitted.model, ROWS, reference=ROWS).report,
        "whatif": fw.whatif(fitted, ROWS, "x += 1", draws=100).report,
    }


def refused(write, path):
    before = path.read_bytes()
    with pytest.raises(fw.FitwellError, match="never written to"):
        write(path)
    return path.read_bytes() == before


@contextmanager
def full_disk():
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("route", ["file", "streamed", "folder"])
def test_no_output_replaces_a_table_that_was_read_under_any_name(route, fitted, writers, tmp_path):
    ROWS.write_parquet(table := tmp_path / "in" / "rows.parquet", mkdir=True)
    (tmp_path / "link").symlink_to(table)
    {"file": fw.read, "streamed": fitted.predict, "folder": lambda _: fw.read(table.parent)}[route](table)
    assert all(refused(write, path) for write in writers.values() for path in (table, tmp_path / "link"))


def test_only_a_model_replaces_a_model(fitted, writers, tmp_path):
    fw.GLM("y ~ 1").fit(ROWS).save(path := tmp_path / "model.json")
    fw.load(path)
    assert all(refused(write, path) for name, write in writers.items() if name != "save")
    assert refused(lambda path: write_table(ROWS, path), path)
    fitted.save(path)
    assert fw.load(path).columns == ["x"]


def test_a_study_keeps_its_own_files_and_takes_others_beside_them(writers, tmp_path):
    (tmp_path / "runs/1/models").mkdir(parents=True)
    for name in ("study.json", "report.html", "options.toml", "runs/1/study.json", "runs/1/models/glm.json"):
        (tmp_path / name).write_text("kept")
    assert all(refused(writers["save"], path) for path in tmp_path.rglob("*.*"))
    for _ in range(2):
        write_text(tmp_path / "monitor.html", "new")


@pytest.mark.parametrize("name", ["model.json", "a.csv", "a.csv.gz", "a.parquet", "a.arrow", "a.xlsx"])
def test_a_full_disk_leaves_the_old_file_whole(name, fitted, tmp_path):
    write = fitted.save if name == "model.json" else lambda path: write_table(ROWS, path)
    write(path := tmp_path / name)
    before = path.read_bytes()
    with pytest.raises(fw.FitwellError, match="cannot be written"), full_disk():
        write(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_a_private_file_and_a_pipe_stay_what_they_are(tmp_path):
    private, link, pipe = (tmp_path / name for name in ("private", "link", "pipe"))
    private.touch(0o600)
    link.symlink_to(private)
    write_text(link, "new")
    assert (link.is_symlink(), private.read_text(), stat.S_IMODE(private.stat().st_mode)) == (True, "new", 0o600)
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:  # noqa: PTH123
        write_text(pipe, "new")
        assert reader.read() == "new"
