"""Files that appear whole or not at all."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fitwell.core.errors import FitwellError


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
