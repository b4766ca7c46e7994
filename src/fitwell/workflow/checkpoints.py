"""The folds' models of a run that has not finished, so that the same run can take up where it stopped."""

from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.fitted.model import Model
from fitwell.fitted.store import load_model, save_model
from fitwell.learn.training import Training
from fitwell.table.keys import keys
from fitwell.workflow.folder import Folder
from fitwell.workflow.options import Options

# Options that change no fold's model, so that a run can resume under others.
_ONLY_AFTER_THE_SEARCH = {"goal", "cutoff", "final", "save_predictions", "about"}


@dataclass(frozen=True)
class Checkpoints:
    """Models as JSON, under a digest of all that decides them: every training row, the options and the version."""

    folder: Folder
    digest: str

    @classmethod
    def of(cls, folder: Folder, training: Training, options: Options) -> "Checkpoints":
        def total(frame: pl.DataFrame) -> int:
            return int(keys(frame, 0).view(np.uint64).sum())

        rows = training.rows.reduce(total) % 2**64
        chosen = options.model_dump_json(exclude=_ONLY_AFTER_THE_SEARCH)
        decisive = version("fitwell"), rows, training.count, list(training.column_stats.schema.items()), chosen
        return cls(folder, sha256(repr(decisive).encode()).hexdigest()[:24])

    def restored(self, name: str, fold: int) -> Model | None:
        """A file that was cut short is as good as none."""
        with suppress(FitwellError):
            return load_model(self._path(name, fold))
        return None

    def keep(self, name: str, fold: int, model: Model) -> None:
        with self.folder.writing():
            (path := self._path(name, fold)).parent.mkdir(parents=True, exist_ok=True)
            save_model(model, path)

    def _path(self, name: str, fold: int) -> Path:
        return self.folder.unfinished / self.digest / f"{name}-{fold + 1}.json"
