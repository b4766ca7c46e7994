"""Blocks cached for later passes: in memory while there is room, and then on disk.

The file has no name, so no other program can open it, and the system frees it however this process ends. Arrays are
mapped back from it, so a pass reads only the columns that it touches.
"""

import mmap
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedRandom, BytesIO
from itertools import accumulate
from typing import Any

import polars as pl

from fitwell.core.arrays import Ints
from fitwell.table.values import coded

_LEFT_FREE = 2 * 2**30  # bytes of the disk that are left for other programs; a judgement
_ALIGNMENT = 64  # bytes: a cache line, and the alignment that Arrow recommends
_GLIMPSE = 4096  # first rows, from which a column's number of levels is guessed; it affects only speed
_AS_ARRAYS = (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.UInt32)  # the types that go to NumPy and back unchanged
# Each mapping holds a file descriptor while any of its arrays lives, and macOS allows a process 256. Blocks that are
# held past this many are copied instead.
_MAX_MAPPINGS = 64
_mappings = weakref.WeakSet[mmap.mmap]()


@dataclass
class Quota:
    """The bytes of memory that the caches of one table may still take."""

    left: int

    def __post_init__(self) -> None:
        self._lock = threading.RLock()  # a cache may be collected, and give its bytes back, at any moment

    def take(self, size: int) -> bool:
        with self._lock:
            self.left -= size * (granted := size <= self.left)
        return granted


@dataclass(frozen=True)
class _Written:
    start: int
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class _PackedColumns:
    """A frame whose columns are packed apart, and so can be read apart."""

    pieces: dict[str, list[pickle.PickleBuffer]]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> "_PackedColumns":
        return cls({column.name: list(map(pickle.PickleBuffer, _packed(column))) for column in frame})

    def frame(self, wanted: Collection[str]) -> pl.DataFrame:
        names = [name for name in self.pieces if name in wanted] or self.pieces
        return pl.DataFrame([_unpacked(self.pieces[name]) for name in names])


class SpillCache:
    """Blocks by number. Threads may share it."""

    def __init__(self, quota: Quota):
        self._quota = quota
        self._lock = threading.Lock()
        self._blocks: dict[int, Any] = {}
        self._file: BufferedRandom | None = None
        self._end = 0

    def __len__(self) -> int:
        return len(self._blocks)

    def __contains__(self, number: int) -> bool:
        return number in self._blocks

    def get(self, number: int, columns: Collection[str] | None = None) -> Any:
        """A frame that comes from the disk has just the `columns`, if any of them are its own."""
        if not isinstance(place := self._blocks[number], _Written):
            return place
        *starts, end = _starts(place.sizes)
        view = self._bytes(place.start, end)
        block = _unpacked([view[start : start + size] for start, size in zip(starts, place.sizes, strict=True)])
        return block.frame(columns or ()) if isinstance(block, _PackedColumns) else block

    def put(self, number: int, block: Any) -> None:
        """Keep a block, unless the disk is nearly full."""
        if self._quota.take(size := size_of(block)):
            weakref.finalize(self, self._quota.take, -size)
            self._blocks[number] = block
            return
        pieces = _packed(_PackedColumns.of(block) if isinstance(block, pl.DataFrame) else block)
        with self._lock, suppress(OSError):
            if number not in self and shutil.disk_usage(tempfile.gettempdir()).free > size + _LEFT_FREE:
                self._blocks[number] = self._write(pieces)

    def _bytes(self, start: int, size: int) -> memoryview:
        assert self._file is not None
        if len(_mappings) < _MAX_MAPPINGS:
            mapping = mmap.mmap(self._file.fileno(), size, offset=start, access=mmap.ACCESS_COPY)
            _mappings.add(mapping)
            return memoryview(mapping)
        copy = bytearray(size)
        with self._lock:
            self._file.seek(start)
            self._file.readinto(copy)
        return memoryview(copy)

    def _write(self, pieces: list[memoryview]) -> _Written:
        if self._file is None:
            self._file = tempfile.TemporaryFile(prefix="fitwell-")  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        place = _Written(self._end, tuple(map(len, pieces)))
        starts = _starts(place.sizes)
        for start, piece in zip(starts, [*pieces, memoryview(b"\0")], strict=True):
            self._file.seek(place.start + start)
            self._file.write(piece)
        self._file.flush()
        self._end += _rounded(starts[-1] + 1, mmap.ALLOCATIONGRANULARITY)
        return place


def size_of(block: Any) -> int:
    """About the bytes of memory that a block takes."""
    outline = BytesIO()
    arrays = list[pickle.PickleBuffer]()
    (measurer := _Measurer(outline, protocol=5, buffer_callback=arrays.append)).dump(block)
    return outline.tell() + measurer.columns + sum(array.raw().nbytes for array in arrays)


class _Measurer(pickle.Pickler):
    columns = 0

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pl.DataFrame):
            return list, (value.get_columns(),)
        if isinstance(value, pl.Series):
            self.columns += int(value.estimated_size()) + 16 * len(value) * (value.dtype == pl.String)
            return list, ()
        return NotImplemented


def _packed(block: Any) -> list[memoryview]:
    """A block's outline, and then the bytes of its arrays, which are not copied."""
    outline = BytesIO()
    arrays = list[pickle.PickleBuffer]()
    _Packer(outline, protocol=5, buffer_callback=arrays.append).dump(block)
    return [outline.getbuffer(), *(array.raw() for array in arrays)]


def _unpacked(pieces: Sequence[Any]) -> Any:
    return pickle.loads(pieces[0], buffers=pieces[1:])


class _Packer(pickle.Pickler):
    """Numbers go as arrays and levels as codes, since Polars copies and checks whatever it reads back."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, pl.DataFrame):
            return pl.DataFrame, (value.get_columns(),)
        if not isinstance(value, pl.Series):
            return NotImplemented
        if (dtype := value.dtype) in _AS_ARRAYS and not value.has_nulls():
            return pl.Series, (value.name, value.to_numpy())
        if dtype == pl.String and value.head(_GLIMPSE).n_unique() < _GLIMPSE / 2:
            labels, places = coded(value)
            return _decoded, (value.name, labels, places)
        return NotImplemented


def _decoded(name: str, labels: list[str], places: Ints) -> pl.Series:
    return pl.Series(name, [*labels, None], pl.String).gather(pl.Series(places).cast(pl.UInt32))


def _starts(sizes: tuple[int, ...]) -> list[int]:
    return list(accumulate((_rounded(size, _ALIGNMENT) for size in sizes), initial=0))


def _rounded(size: int, unit: int) -> int:
    return -(-size // unit) * unit
