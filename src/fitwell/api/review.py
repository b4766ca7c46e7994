"""The public functions that a workbench calls, for one table and one study folder."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

from fitwell.api.export import to_csv, to_docx, to_sql, to_xlsx
from fitwell.api.revise import Draft, revise
from fitwell.api.saved import finalize, load
from fitwell.fitted.model import Model
from fitwell.table.reading.read import ReadOptions
from fitwell.table.reading.scan import OpenedTable, open_table
from fitwell.workflow.folder import OPTIONS, Folder
from fitwell.workflow.revision.draft import State


@dataclass(frozen=True)
class Reviewed:
    """The `reading` options are for the first study. Later ones take those of the run before."""

    folder: Path
    data: str
    losses: str | None = None
    reading: Mapping[str, Any] = field(default_factory=dict)

    @property
    def exports(self) -> dict[str, Callable[[str, Path], object]]:
        def of_study(write: Callable[[Model, Path], object]) -> Callable[[str, Path], object]:
            return lambda name, path: write(load(self.folder, name), path)

        return {
            "workbook.xlsx": of_study(to_xlsx),
            "tables.zip": of_study(_to_zip),
            "document.docx": lambda name, path: to_docx(self.folder, path),
            "query.sql": of_study(to_sql),
        }

    def read(self) -> OpenedTable:
        return open_table(self.data, ReadOptions(**self.reading), parse_text=True)

    def study(self, options: Mapping[str, Any], progress: Callable[[str], None]) -> None:
        from fitwell.api.study import study  # whose learners would slow every start

        folder = Folder(self.folder)
        earlier = folder.earlier()
        before = {"config": folder.run(earlier.run) / OPTIONS} if earlier else self.reading
        study(self.data, out=self.folder, losses=self.losses, progress=progress, **before, **options)

    def revise(self) -> State:
        return revise(self.folder, self.data, losses=self.losses, fresh=True).state

    def save(self, state: State, progress: Callable[[str], None]) -> None:
        Draft(state).save(progress)

    def finalize(self) -> None:
        finalize(self.folder)


def _to_zip(model: Model, path: Path) -> None:
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        for name, content in to_csv(model).files().items():
            archive.writestr(name, content)
