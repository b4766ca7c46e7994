"""Files that appear whole or not at all, and never in place of a table that was read, a model or a study's own."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from fitwell.core.errors import FitwellError

# How a saved model's JSON begins, by which it is told from other files.
_MODEL_START = re.compile(rb'\s*\{\s*"format"\s*:\s*\d+\s*,\s*"model"')
# The paths within a study's folder that the study itself writes.
_STUDY_FILE = re.compile(r"(?is)study\.json|report\.html|options\.toml|\.fitwell-lock|runs/\d+/.+")

# A model keeps no path, so the files that were read are remembered here.
_inputs: set[tuple[int, int, int]] = set()


def protect(path: str | Path) -> None:
    """Keep this process's outputs off a file, under any of its names, until something else changes it."""
    with suppress(OSError, ValueError):  # the reader says what is wrong with the path
        _inputs.add(_identity(Path(path)))


def forget_inputs() -> None:
    _inputs.clear()


def require_replaceable(path: Path, is_model: bool = False) -> None:
    """Refuse an output's path if it would destroy something. Only a model may replace a model."""
    with _reported(path):
        target = path.parent.resolve(strict=True) / path.name
        if target.is_file() and _identity(target) in _inputs:
            raise FitwellError(f"`{path}` is a file that is read, which is never written to. Name another.")
        if study := _study_that_owns(target.resolve()):
            raise FitwellError(f"`{path}` belongs to the study `{study}`, and is never written to. Name another.")
        if not is_model and _holds_model(target):
            raise FitwellError(f"`{path}` is a saved model, which is never written to but by a model. Name another.")
        if target.exists() and not os.access(target, os.W_OK):
            raise FitwellError(f"`{path}` cannot be written: it is read-only. Name another.")


@contextmanager
def written_whole(path: Path, is_model: bool = False) -> Iterator[BinaryIO]:
    """A file to fill, which takes the place of any at `path` only once all of it is on the disk."""
    require_replaceable(path, is_model)
    with _reported(path):
        if path.exists() and not path.is_file():  # a device or a pipe, which a rename would remove
            with path.open("wb") as file:
                yield file
            return
        target = path.resolve()
        draft = target.with_name(f".{uuid4().hex}.partial")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def write_text(path: str | Path, text: str) -> None:
    with written_whole(Path(path)) as file:
        file.write(text.encode())


@contextmanager
def _reported(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FitwellError(f"`{path}` cannot be written: {error.strerror or error}.") from None


def _identity(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino, status.st_mtime_ns


def _study_that_owns(path: Path) -> Path | None:
    for folder in path.parents:
        if _STUDY_FILE.fullmatch(path.relative_to(folder).as_posix()) and any(folder.glob("runs/*/study.json")):
            return folder
    return None


def _holds_model(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(_MODEL_START.match(file.read(256)))
