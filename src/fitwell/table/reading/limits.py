"""The sizes past which a table is refused."""

from fitwell.core.errors import FitwellError

MAX_COLUMNS = 100_000  # a guard on time and memory, far beyond any table that can be modelled
MAX_UNPACKED_BYTES = 2 * 1024**3  # a guard against a small archive that fills the memory
MAX_SHEET_CELLS = 200_000_000  # a guard: one stray cell far away makes a reader allocate all those before it


def require_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise FitwellError(
            f"The table has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Check that each row is one case, or leave columns out."
        )


def require_unpacked_size(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise FitwellError(
            f"The file unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1024**3:g} GiB. "
            "Save it as Parquet or as plain CSV, which have no such limit."
        )
