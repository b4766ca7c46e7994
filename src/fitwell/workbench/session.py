"""One open workbench: its draft, which is on the disk after every change, and any long job that it is running."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from hashlib import sha256
from threading import Lock, Thread
from typing import Any

from polars.exceptions import PanicException

from fitwell.core.errors import FitwellError
from fitwell.core.outputs import write_text
from fitwell.deploy.service.gate import logged_fault
from fitwell.deploy.service.refusal import Refusal
from fitwell.workbench.history import History
from fitwell.workbench.library import Library, Progress
from fitwell.workflow.folder import EDITS, Folder
from fitwell.workflow.record import Record
from fitwell.workflow.revision.edits import Edit, as_toml, read_edits
from fitwell.workflow.revision.inspection import Inspection

DRAFT = "draft.toml"  # the file that keeps the unsaved edits

# The refusal of an edit that was made on an outdated page.
_STALE = "The draft was changed in another tab or program, so this was not done. The page now shows the latest draft."


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The draft at one moment, so that a request sees one state however long it takes. `saved` are the run's edits."""

    record: Record
    saved: tuple[Edit, ...]
    history: History
    inspection: Inspection

    @property
    def is_saved(self) -> bool:
        return self.history.edits == self.saved

    @property
    def version(self) -> str:
        return _version(self.record, self.history.edits)


@dataclass(frozen=True)
class Job:
    title: str
    steps: tuple[str, ...] = ()


class Session:
    """It has the `table` until the folder has a study, and then a `snapshot`. `failure` is why the last job failed."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.folder = Folder(library.folder)
        self.path = library.folder / DRAFT
        self.job: Job | None = None
        self.failure = ""
        self.snapshot = self._opened() if self.folder.earlier() else None
        self.table = None if self.snapshot else library.read()
        self._lock = Lock()

    @property
    def current(self) -> Snapshot:
        if self.snapshot is None:
            raise FitwellError("There is no study yet. Choose a target, and run one.")
        return self.snapshot

    def change(self, version: str, made: Callable[[History], History]) -> None:
        """The change is on the disk before any tab sees it."""
        with self._changing(version):
            before = self.current
            history = made(before.history)
            is_refitted = history.state is not before.history.state
            inspection = replace(before.inspection, state=history.state) if is_refitted else before.inspection
            after = replace(before, history=history, inspection=inspection)
            with self.folder.writing():
                self._require_current()
                self._write(after)
            self.snapshot = after

    def study(self, version: str, options: Mapping[str, Any]) -> None:
        """The draft's edits are then made to the new model."""

        def work(progress: Progress) -> None:
            if self.snapshot and self.snapshot.history.edits:
                write_text(self.path, as_toml(self.snapshot.history.edits))
            self.library.study(options, progress)
            progress("Opening the model")
            self.snapshot = self._opened()
            self.table = None

        with self._changing(version):
            self._start("Studying", work)

    def save(self, version: str) -> None:
        def work(progress: Progress) -> None:
            self.library.save(state, progress)
            progress("Opening the new run")
            self.snapshot = self._opened()
            with self.folder.writing():
                self._require_current()
                self._write(self.current)

        with self._changing(version):
            if self.current.is_saved:
                raise FitwellError(f"Run {self.current.record.run} already is this draft.")
            state = self.current.history.finished()
            self._start("Saving", work)

    def finalize(self, version: str) -> None:
        def work(progress: Progress) -> None:
            progress("Scoring the sealed rows")
            self.library.finalize()
            self.snapshot = replace(self.current, record=self._record())

        with self._changing(version):
            if not self.current.is_saved:
                raise FitwellError("The draft has changes that are not saved. Save them, or undo them, first.")
            self._start("Opening the sealed rows", work)

    @contextmanager
    def _changing(self, version: str) -> Iterator[None]:
        """One change at a time, and only from a tab that has seen the latest."""
        with self._lock:
            if self.job:
                raise Refusal(409, f"{self.job.title} is under way. Wait for it to finish.")
            if self.snapshot:
                if version != self.snapshot.version:
                    raise Refusal(409, _STALE)
                self._require_current()
            self.failure = ""
            yield

    def _require_current(self) -> None:
        """Another workbench, or a command, may have written to the folder."""
        record = self.folder.record()
        if _version(record, self._edits(record)[1]) != self.current.version:
            self.snapshot = self._opened()
            raise Refusal(409, _STALE)

    def _start(self, title: str, work: Callable[[Progress], None]) -> None:
        steps: list[str] = []

        def progress(step: str) -> None:
            steps.append(step)
            self.job = Job(title, tuple(steps))

        def run() -> None:
            try:
                work(progress)
            except FitwellError as error:
                self.failure = str(error)
            except (Exception, PanicException) as error:
                self.failure = logged_fault(title, error)
            finally:
                self.job = None

        self.job = Job(title)
        # A run that is cut short leaves the folder whole, so stopping the server need not wait for one.
        Thread(target=run, daemon=True).start()

    def _record(self) -> Record:
        return self.folder.with_all_looks(self.folder.record())

    def _opened(self) -> Snapshot:
        start = self.library.revise()
        record = start.review.record
        saved, edits = self._edits(record)
        history = History(start).replayed(edits)
        return Snapshot(record, saved, history, Inspection.of(history.state))

    def _edits(self, record: Record) -> tuple[tuple[Edit, ...], tuple[Edit, ...]]:
        """Those of the run, and those of the draft."""
        saved = tuple(read_edits(self.folder.run(record.run) / EDITS)) if record.revisions else ()
        return saved, tuple(read_edits(self.path)) if self.path.exists() else saved

    def _write(self, snapshot: Snapshot) -> None:
        if snapshot.is_saved:
            self.path.unlink(missing_ok=True)
        else:
            write_text(self.path, as_toml(snapshot.history.edits))


def _version(record: Record, edits: tuple[Edit, ...]) -> str:
    """A digest, so that it means the same to every process that opens the folder."""
    return sha256(f"{record.run} {as_toml(edits)}".encode()).hexdigest()[:16]
