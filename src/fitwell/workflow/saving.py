"""Writing a finished run into its folder."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.fitted.store import save_model
from fitwell.table.source import KEY, ROW, WEIGHT, Rows, Y
from fitwell.table.writing.write import write_parquet
from fitwell.workflow.assessment import save_assessment
from fitwell.workflow.folder import EDITS, OPTIONS, PREDICTIONS, ROW_HASHES, SEALED, SEALED_KEYS, Folder, fingerprint
from fitwell.workflow.recognition import row_hashes
from fitwell.workflow.record import Record
from fitwell.workflow.scores import EXPOSURE
from fitwell.workflow.sealed_predictions import sealed_predictions
from fitwell.workflow.search import FOLD
from fitwell.workflow.study import StudyRun
from fitwell.workflow.survival import to_be_saved


def save_run(
    folder: Folder, result: StudyRun, earlier: Record | None, report: Callable[[StudyRun], str], edits: str = ""
) -> Record:
    """`edits` is the TOML of a revision."""
    sealed = sealed_predictions(result.setup.sealed.test, result.models)
    hashes = row_hashes(result.setup.sealed, result.models["baseline"], result.record)
    number = (earlier.run if earlier else 0) + 1
    with folder.writing():
        latest = folder.earlier()  # its test rows may have been opened since this run began
        if (latest.run if latest else 0) != number - 1:
            raise FitwellError(f"Another study finished in `{folder.path}` while this one ran. Run it again.")
        with folder.new_run(number) as run:
            files = {}
            for name, model in result.models.items():
                save_model(to_be_saved(name, model), path := run / "models" / f"{name}.json")
                files[name] = path.read_bytes()
            (run / OPTIONS).write_text(result.options.toml(), encoding="utf-8")
            if edits:
                (run / EDITS).write_text(edits, encoding="utf-8")
            save_assessment(result, run)
            _write(sealed, run / SEALED)
            pl.DataFrame({"key": result.setup.sealed.sealed_keys}).write_parquet(run / SEALED_KEYS)
            hashes.write_parquet(run / ROW_HASHES)
            if result.options.save_predictions:
                _write(result.search.predictions.map(_published), run / PREDICTIONS)
            looks = latest.test.looks if latest else ()
            record = replace(
                result.record,
                run=number,
                models=tuple(replace(m, digest=sha256(files[m.file]).hexdigest()) for m in result.record.models),
                fingerprint=fingerprint(files.values()),
                test=replace(result.record.test, opened=len(looks), looks=looks),
            )
            page = report(replace(result, record=record))
        folder.publish(record, page)
        shutil.rmtree(folder.unfinished, ignore_errors=True)
    return record


def _write(rows: Rows, path: Path) -> None:
    with path.open("wb") as file:
        write_parquet(rows, file)


def _published(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(ROW, FOLD, Y, pl.exclude(ROW, FOLD, Y, KEY, WEIGHT, EXPOSURE)).rename({ROW: "row", Y: "target"})
