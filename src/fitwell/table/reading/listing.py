"""The files of a table that is a folder or a pattern."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.core.outputs import protect
from fitwell.core.words import listed
from fitwell.table.reading.containers import format_of

# The endings of the files that count as a folder's table.
_TABLE = re.compile(r"(?i)\.(parquet|parq|pq|(csv|tsv)(\.(gz|bz2|xz|zst|zip))?)$")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"  # how Hive and Spark name the folder of a missing value


@dataclass(frozen=True)
class File:
    """`name` is for messages. `labels` are the columns that folders such as year=2024 give to all its rows."""

    path: Path
    name: str
    labels: dict[str, str | None] = field(default_factory=dict)

    @property
    def format(self) -> str:
        with self.blamed(), self.path.open("rb") as file:
            return format_of(file.read(64))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name this file in any error."""
        try:
            yield
        except OSError as error:
            raise FitwellError(f"`{self.name}` cannot be opened: {error.strerror or error}.") from None
        except FitwellError as error:
            raise FitwellError(f"In `{self.name}`: {error}") from None

    def labelled(self, frame: pl.DataFrame) -> pl.DataFrame:
        added = {name: value for name, value in self.labels.items() if name not in frame.columns}
        return frame.hstack([pl.repeat(v, len(frame), dtype=pl.String, eager=True).alias(n) for n, v in added.items()])


def several_files(data: Any) -> list[File] | None:
    """The files of a folder or a pattern, with part-2 before part-10, or None if `data` is neither."""
    if not isinstance(data, str | PathLike):
        return None
    name = os.path.expanduser(data)  # noqa: PTH111  (which, unlike Path's, leaves an unknown user alone)
    if os.path.isdir(name):  # noqa: PTH112
        root = Path(name)
        paths = [path for path in root.rglob("*") if _TABLE.search(path.name)]
        paths = [path for path in paths if not any(map(_is_hidden, path.relative_to(root).parts))]
        lack = f"The folder `{data}` holds no Parquet or CSV file. Give one that does, or the table's own file."
    elif re.search(r"[*?[]", name) and not os.path.lexists(name) and "://" not in name:
        root = Path(re.split(r"[*?[]", name)[0] + "x").parent
        paths = list(map(Path, glob.glob(name, recursive=True)))  # noqa: PTH207
        paths = [path for path in paths if not _is_hidden(path.name)]
        lack = f"There is no file at `{data}`, and none matches it as a pattern. Check the path."
    else:
        return None
    paths = sorted((path for path in paths if not path.is_dir()), key=_in_order)
    if not paths:
        raise FitwellError(lack)
    for path in paths:
        protect(path)
    return [File(path.absolute(), str(path), _labels(path.relative_to(root))) for path in paths]


def require_same_columns(file: File, columns: Sequence[str], first: File, expected: Sequence[str]) -> None:
    """Their order may differ."""
    faults = []
    if lacking := sorted(set(expected) - set(columns)):
        faults.append(f"lacks {listed(lacking)}")
    if extra := sorted(set(columns) - set(expected)):
        faults.append(f"also has {listed(extra)}")
    if faults:
        raise FitwellError(
            f"The files' columns disagree: beside `{first.name}`, `{file.name}` {' and '.join(faults)}. Give every "
            "file the same columns, or name the right files with a pattern."
        )


def _is_hidden(name: str) -> bool:
    """Such as .crc files, and _SUCCESS and _temporary, which writers of partitioned tables leave."""
    return name.startswith((".", "_")) and "=" not in name


def _in_order(path: Path) -> tuple[list[int | str], str]:
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path.as_posix()


def _labels(path: Path) -> dict[str, str | None]:
    pairs = [map(unquote, folder.split("=", 1)) for folder in path.parent.parts if "=" in folder[1:]]
    return {name: None if value in ("", _NO_VALUE) else value for name, value in pairs}
