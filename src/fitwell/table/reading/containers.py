"""What a file holds, told by its first bytes rather than its name, and unpacking it."""

import bz2
import gzip
import lzma
import re
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import BufferedIOBase, BytesIO
from pathlib import Path, PurePosixPath
from typing import IO

from polars.exceptions import PanicException

from fitwell.core.errors import FitwellError
from fitwell.core.outputs import protect
from fitwell.core.words import counted, listed
from fitwell.table.reading.limits import require_unpacked_size

# The first bytes of each format.
_SIGNATURES = {
    "Parquet": rb"PAR1[\x00-\x1f]",
    "Arrow": rb"ARROW1\0",
    "workbook": rb"\xd0\xcf\x11\xe0",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh[1-9](1AY&SY|\x17rE8P)",
    "xz": rb"\xfd7zXZ\0",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
    "Stata": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01\0",
    "SPSS": rb"\$FL[23]",
}
_PACKED = ("zip", "gzip", "bzip2", "xz", "Zstandard")  # the formats that hold another file


@dataclass(frozen=True)
class Content:
    """A file's format, and its bytes or the path where they lie."""

    format: str
    source: Path | bytes

    def read(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.read_bytes()


def open_file(name: str | Path) -> Content:
    """The content of a local file, unpacked. The name is never a pattern or an address."""
    try:
        path = Path(name).expanduser().absolute()
        if path.is_dir():
            raise FitwellError(f"`{name}` is a folder. Give the file in it that holds the table.")
        if not path.exists():
            remedy = "Download it first: only local files are read." if "://" in str(name) else "Check the path."
            raise FitwellError(f"There is no file at `{name}`. {remedy}")
        protect(path)
        with path.open("rb") as file:
            start = file.read(64)
            # A pipe can be read only once.
            content = Content(format_of(start), path if file.seekable() else start + file.read())
    except FitwellError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise FitwellError(f"`{name}` cannot be opened: {getattr(error, 'strerror', error)}.") from error
    for _ in range(3):
        if content.format not in _PACKED:
            return content
        with decoding(content.format):
            content = _unpack(content)
    raise FitwellError(f"`{name}` is an archive inside other archives. Unpack it first.")


@contextmanager
def decoding(format: str) -> Iterator[None]:
    """Report a library's failure on a file as damage. Decoders fail on bad bytes with errors of every class."""
    try:
        yield
    except (FitwellError, MemoryError):
        raise
    except (Exception, PanicException) as error:
        raise FitwellError(
            f"This {format} file cannot be read: it is damaged, cut short or locked with a password. "
            "Save or copy it again."
        ) from error


def format_of(start: bytes) -> str:
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, start)), "text")


def _unpack(content: Content) -> Content:
    packed = BytesIO(content.read())
    match content.format:
        case "zip":
            return _unzip(zipfile.ZipFile(packed), content)
        case "gzip":
            return _drain(gzip.GzipFile(fileobj=packed))
        case "bzip2":
            return _drain(bz2.BZ2File(packed))
        case "xz":
            return _drain(lzma.LZMAFile(packed))
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return _drain(zstd.ZstdFile(packed))


def _unzip(archive: zipfile.ZipFile, content: Content) -> Content:
    require_unpacked_size(sum(member.file_size for member in archive.infolist()))
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    if {"[Content_Types].xml", "META-INF/manifest.xml"} & set(names):
        return Content("workbook", content.source)
    names = [name for name in names if not PurePosixPath(name).name.startswith(".")]
    tables = [name for name in names if not re.search(r"(?i)(^|/)(readme|licen[cs]e)[^/]*$|\.(md|pdf)$", name)]
    if len(tables) != 1:
        held = f" ({listed(names)})" if names else ""
        raise FitwellError(f"The archive holds {counted(len(names), 'file')}{held}. Unpack it, and give the table.")
    return _drain(archive.open(tables[0]))


def _drain(stream: IO[bytes] | BufferedIOBase) -> Content:
    unpacked = BytesIO()
    with stream:
        while block := stream.read(1 << 22):
            require_unpacked_size(unpacked.tell() + len(block))
            unpacked.write(block)
    raw = unpacked.getvalue()
    return Content(format_of(raw[:64]), raw)
