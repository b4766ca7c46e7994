"""A text file's bytes. Copying a large file into memory, or counting in it as `bytes` do, takes as long as parsing."""

import mmap
import re
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fitwell.core.arrays import Mask

_BLOCK = 120_000  # bytes: few enough to stay in the cache, and for the allocator to use the same memory again
_WORTH_MAPPING = 1 << 22


class Mapped(mmap.mmap):
    path: Path


Raw = bytes | Mapped


def bytes_of(source: Path | bytes) -> Raw:
    if isinstance(source, bytes):
        return source
    if source.stat().st_size < _WORTH_MAPPING:
        return source.read_bytes()
    with source.open("rb") as file:
        mapped = Mapped(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped.path = source
    return mapped


def lines_of(raw: Raw) -> Iterator[bytes]:
    return (line[0] for line in re.finditer(rb"[^\n]*\n|[^\n]+", raw))


def places(raw: Raw, width: int, test: Callable[..., Mask], start: int = 0) -> int:
    """How many runs of `width` bytes pass a test, which is given their first bytes, their second bytes and so on."""
    text: NDArray[np.uint8] = np.frombuffer(raw, np.uint8)[start:]
    end = len(text) - width + 1
    spans = ((at, min(at + _BLOCK, end)) for at in range(0, end, _BLOCK))
    return sum(int(np.count_nonzero(test(*(text[a + k : b + k] for k in range(width))))) for a, b in spans)


def count(raw: Raw, word: bytes, start: int = 0) -> int:
    if any(raw.find(bytes([byte]), start) < 0 for byte in word):  # which is quicker still
        return 0
    return places(raw, len(word), lambda *runs: reduce(np.logical_and, map(np.equal, runs, word)), start)
