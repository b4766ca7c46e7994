"""Models as JSON. A file holds no code, training row or path, and reading it runs nothing."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from fitwell.core.errors import FitwellError
from fitwell.fitted.model import Model


@dataclass(frozen=True)
class _File:
    format: Literal[1]
    model: Model


@cache
def _adapter() -> TypeAdapter[_File]:
    return TypeAdapter(_File)


def save_model(model: Model, path: Path) -> None:
    try:
        path.write_bytes(_adapter().dump_json(_File(1, model)))
    except OSError as error:
        raise FitwellError(f"The model cannot be written to `{path}`: {error.strerror}.") from None


def load_model(path: Path) -> Model:
    try:
        return _adapter().validate_json(path.read_bytes()).model
    except OSError as error:
        raise FitwellError(f"The model `{path}` cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        if any(fault["loc"] == ("format",) and fault["type"] == "literal_error" for fault in error.errors()):
            raise FitwellError(f"`{path}` was saved by a later Fitwell. Upgrade to read it.") from None
        raise FitwellError(f"`{path}` is damaged, or is not a Fitwell model. Restore it, or fit it again.") from None
