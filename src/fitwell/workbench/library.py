"""What the workbench asks of Fitwell's public functions, which lie above it."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol

from fitwell.table.reading.scan import OpenedTable
from fitwell.workflow.revision.draft import State

Progress = Callable[[str], None]


class Library(Protocol):
    """Those functions, for one table and one study folder."""

    @property
    def data(self) -> str: ...

    @property
    def folder(self) -> Path: ...

    @property
    def exports(self) -> Mapping[str, Callable[[str, Path], object]]:
        """By the name of each kind of file, what writes one of the study's models as that."""

    def read(self) -> OpenedTable: ...

    def study(self, options: Mapping[str, Any], progress: Progress) -> None:
        """With the options of the folder's latest run, if it has one, but for these."""

    def revise(self) -> State:
        """The latest run's `readable`, with no edit."""

    def save(self, state: State, progress: Progress) -> None: ...

    def finalize(self) -> None: ...
