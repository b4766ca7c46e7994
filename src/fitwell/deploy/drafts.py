"""Files that appear whole or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from fitwell.core.errors import FitwellError
from fitwell.table.write import write_csv, write_parquet


@contextmanager
def written_whole(path: Path) -> Iterator[BinaryIO]:
    draft = path.parent / f".{path.name}.partial"
    try:
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FitwellError(f"`{path}` cannot be written: {error.strerror or error}.") from None


def write_text(path: str | Path, text: str) -> None:
    with written_whole(Path(path)) as file:
        file.write(text.encode())


def write_table(table: pl.DataFrame | Iterable[pl.DataFrame], path: Path) -> None:
    """As Parquet, a workbook or CSV, by the ending, holding only a few blocks. The file appears whole or not at all."""
    blocks = [table] if isinstance(table, pl.DataFrame) else table
    with written_whole(path) as file:
        if (ending := path.suffix.lower()) == ".parquet":
            write_parquet(blocks, file)
        elif ending == ".xlsx":
            _write_workbook(blocks, file)
        else:
            write_csv(blocks, file, "\t" if ending == ".tsv" else ",")


def _write_workbook(blocks: Iterable[pl.DataFrame], file: Any) -> None:
    from xlsxwriter import Workbook

    kept, count = [], 0
    for block in blocks:
        kept.append(block)
        if (count := count + len(block)) >= 2**20:
            raise FitwellError("A sheet holds at most 1,048,575 rows, and there are more. Write CSV or Parquet.")
    with Workbook(file, {"strings_to_formulas": False, "strings_to_urls": False, "nan_inf_to_errors": True}) as book:
        pl.concat(kept).write_excel(book, dtype_formats={pl.Float64: "General", pl.Int64: "General"})
