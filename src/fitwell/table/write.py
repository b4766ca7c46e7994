"""Writing blocks to one file as they come."""

from collections.abc import Iterable, Iterator
from contextvars import copy_context
from typing import IO, Any

import polars as pl
from polars.io.plugins import register_io_source


def write_csv(blocks: Iterable[pl.DataFrame], file: IO[bytes], separator: str = ",") -> None:
    for place, block in enumerate(blocks):
        file.write(block.write_csv(separator=separator, include_header=not place).encode())


def write_parquet(blocks: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    rest, failures = iter(blocks), list[BaseException]()
    first, context = next(rest), copy_context()

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        """Polars draws from this on threads of its own, and would wrap any error in one of its own."""
        yield first
        try:
            while (block := context.run(next, rest, None)) is not None:
                yield block
        except BaseException as error:
            failures.append(error)

    register_io_source(source, schema=first.schema).sink_parquet(file)
    if failures:
        raise failures[0]
