"""The study folder.

    study.json, report.html, options.toml      those of the latest run
    runs/N/                                    the same three for each run, with:
        models/NAME.json                       its models
        sealed.parquet, witnesses.parquet      outcomes and predictions of the test rows; hashes of sealed rows
        row-hashes.parquet                     hashes by which sealed rows are recognised in a table that is scored
        assessment.json, example.parquet       the figures that a document needs; a made-up row to rate by hand
        edits.toml                             the edits by hand, if it is a revision
        predictions.parquet                    out-of-fold predictions, on request
    runs/.unfinished/                          the folds' models of runs that were interrupted, until one is saved

A run is written under a temporary name and then renamed, and it is finished once it has its own study.json. So a run
that is killed leaves the earlier one whole.
"""

import os
import shutil
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from fitwell.core.arrays import Floats
from fitwell.core.errors import FitwellError
from fitwell.fitted.model import Model
from fitwell.fitted.store import load_model
from fitwell.table.reading.scan import open_table
from fitwell.table.source import Rows, rows_of
from fitwell.workflow.format_1 import upgraded
from fitwell.workflow.record import ModelRecord, Record

T = TypeVar("T")

RECORD = "study.json"  # saved studies depend on this name and those below; the module's docstring has the layout
REPORT = "report.html"  # the page
OPTIONS = "options.toml"  # what replays a run
EDITS = "edits.toml"  # what replays a revision
SEALED = "sealed.parquet"  # the test rows' outcomes and predictions
SEALED_KEYS = "witnesses.parquet"  # hashes of sealed rows, under the name that format 1 gave the file
ROW_HASHES = "row-hashes.parquet"  # by which sealed rows are recognised in a later table
ASSESSMENT = "assessment.json"  # the analysis from which a document is written later
EXAMPLE = "example.parquet"  # the row of its worked example
PREDICTIONS = "predictions.parquet"  # out of fold
_LOCK = ".fitwell-lock"  # held while a process writes to the folder
# Files that systems and tools leave behind, despite which a folder counts as empty.
_LITTER = {".ds_store", ".directory", ".gitkeep", ".gitignore", ".localized", "desktop.ini", "thumbs.db"}


@dataclass(frozen=True)
class Folder:
    path: Path

    def earlier(self) -> Record | None:
        """The record of the last run that finished, or None if a study can begin here. Any other folder is refused."""
        try:
            names = {entry.name for entry in self.path.iterdir() if not _is_litter(entry.name)}
        except FileNotFoundError:
            return None
        except OSError as error:
            raise FitwellError(f"`{self.path}` cannot be a study folder: {error.strerror}. Name another.") from None
        finished = self._finished()
        if names in (set(), {_LOCK}, {_LOCK, "runs"}) and not finished:  # new, or left by a first run that was killed
            return None
        if RECORD not in names and _LOCK not in names:
            raise FitwellError(f"`{self.path}` holds other files and is not a study. Name a new or empty folder.")
        last = max(finished, default=0)
        record = self.record() if RECORD in names else self.record(last)
        return self.with_all_looks(record if record.run >= last else self.record(last))

    def with_all_looks(self, record: Record) -> Record:
        """The record with every look that any run has noted, which a study.json from a backup may lack."""
        looks = record.test.looks
        for run in self._finished():
            with suppress(FitwellError):
                looks = max(looks, self.record(run).test.looks, key=len)
        return replace(record, test=replace(record.test, opened=len(looks), looks=looks))

    def _finished(self) -> list[int]:
        names = (path.parent.name for path in (self.path / "runs").glob(f"*/{RECORD}"))
        return [int(name) for name in names if name.isdecimal()]

    def record(self, run: int | None = None) -> Record:
        if not self.path.is_dir():
            raise FitwellError(f"There is no study folder `{self.path}`. Make one with `fitwell study`.")
        if run is not None and run not in self._finished() and not 1 <= run <= (last := self.record().run):
            raise FitwellError(f"`{self.path}` has no run {run}. Its runs are 1 to {last}.")
        path = (self.path if run is None else self.run(run)) / RECORD
        try:
            record = _adapter().validate_json(path.read_bytes())
            return upgraded(record) if record.format == 1 else record
        except OSError:
            problem = "is missing"
        except ValidationError as error:
            if any(fault["loc"] == ("format",) and fault["type"] == "literal_error" for fault in error.errors()):
                raise FitwellError(f"`{self.path}` was written by a later Fitwell. Upgrade to open it.") from None
            problem = "is damaged"
        if not (self.path / "runs").is_dir():
            raise FitwellError(f"`{self.path}` is not a study: its {RECORD} {problem}. Make one with `fitwell study`.")
        raise FitwellError(
            f"`{path}` {problem}. Copy it from the last folder in `{self.path / 'runs'}`, or from a backup."
        )

    def run(self, number: int) -> Path:
        return self.path / "runs" / str(number)

    @property
    def unfinished(self) -> Path:
        return self.path / "runs" / ".unfinished"

    def model(self, record: Record, name: str | None = None) -> Model:
        model = load_model(self._model_path(record, record.model(name)))
        self.require_unchanged(record, [record.model(name)])
        return model

    def require_unchanged(self, record: Record, models: Sequence[ModelRecord]) -> None:
        """Refuse models that are not those which the run saved. Format 1 has only the fingerprint of them all."""
        if record.format == 1:
            paths = dict.fromkeys(self._model_path(record, model) for model in record.models)
            is_same = fingerprint(map(self._bytes, paths)) == record.fingerprint
            changed = [] if is_same else [self.run(record.run) / "models"]
        else:
            digests = {self._model_path(record, model): model.digest for model in models}
            changed = [path for path, digest in digests.items() if sha256(self._bytes(path)).hexdigest() != digest]
        if changed:
            raise FitwellError(
                f"`{changed[0]}` has changed since run {record.run} saved it, so the study's scores are not its own. "
                "Restore it. To use a model file as it is, name that file in place of the folder."
            )

    def _model_path(self, record: Record, model: ModelRecord) -> Path:
        return self.run(record.run) / "models" / f"{Path(model.file).name}.json"

    def _bytes(self, path: Path) -> bytes:
        try:
            return path.read_bytes()
        except OSError as error:
            raise FitwellError(f"`{path}` cannot be read: {error.strerror}. Restore it.") from None

    def table(self, record: Record, name: str) -> pl.DataFrame:
        return self._read(record, name, lambda path: pl.read_parquet(path.read_bytes()))

    def _read(self, record: Record, name: str, read: Callable[[Path], T]) -> T:
        path = self.run(record.run) / name
        try:
            return read(path)
        except (OSError, FitwellError, pl.exceptions.PolarsError):
            raise FitwellError(f"`{path}` is missing or damaged. Restore it, or study in a new folder.") from None

    def rows(self, record: Record, name: str) -> Rows:
        """A table that may be too large for memory."""

        def read(path: Path) -> Rows:
            if not pl.scan_parquet(path, glob=False).select(pl.len()).collect().item():
                return rows_of(self.table(record, name))
            return (table := open_table(path)).rows(list(table.schema))

        return self._read(record, name, read)

    def text(self, run: int, name: str) -> str:
        path = self.run(run) / name
        try:
            return path.read_text(encoding="utf-8")
        except (OSError, ValueError):
            raise FitwellError(f"`{path}` is missing or damaged. Restore it, or run the study again.") from None

    def options(self, run: int) -> dict[str, Any]:
        try:
            return tomllib.loads(self.text(run, OPTIONS))
        except tomllib.TOMLDecodeError:
            raise FitwellError(f"`{self.run(run) / OPTIONS}` is damaged. Restore it from a backup.") from None

    def sealed_keys(self, record: Record | None) -> Floats:
        return np.zeros(0) if record is None else self.table(record, SEALED_KEYS).to_series().to_numpy()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keeps other processes out while the folder changes."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with FileLock(self.path / _LOCK, preserve_lock_file=True):
                yield
        except OSError as error:
            raise FitwellError(f"The study cannot be written to `{self.path}`: {error.strerror or error}.") from None

    @contextmanager
    def new_run(self, number: int) -> Iterator[Path]:
        """A folder to fill, which becomes the run's if all goes well."""
        partial = self.path / "runs" / ".partial"
        for left_by_a_killed_run in (partial, self.run(number)):
            shutil.rmtree(left_by_a_killed_run, ignore_errors=True)
        (partial / "models").mkdir(parents=True)
        yield partial
        partial.rename(self.run(number))

    def publish(self, record: Record, report: str) -> None:
        """Make this the folder's latest record."""
        run = self.run(record.run)
        text = _adapter().dump_json(record, indent=2)
        files = {RECORD: text, REPORT: report.encode(), OPTIONS: self.text(record.run, OPTIONS).encode()}
        places = [run / REPORT, run / RECORD, self.path / RECORD, self.path / REPORT, self.path / OPTIONS]
        drafts = [run / f".{index}" for index in range(len(places))]
        for draft, place in zip(drafts, places, strict=True):
            with draft.open("wb") as file:
                file.write(files[place.name])
                file.flush()
                os.fsync(file.fileno())
        # All is on disk by now, so only these renames lie between one whole state and the next.
        for draft, place in zip(drafts, places, strict=True):
            draft.replace(place)


def fingerprint(models: Iterable[bytes]) -> str:
    """A short digest of a run's model files, in the order of its record."""
    digest = sha256()
    for content in models:
        digest.update(content)
    return digest.hexdigest()[:16]


def _is_litter(name: str) -> bool:
    """Whether a file manager or Git left the file, so that the user would call a folder with it empty."""
    return name.lower() in _LITTER or name.startswith("._")


@cache
def _adapter() -> TypeAdapter[Record]:
    return TypeAdapter(Record)
