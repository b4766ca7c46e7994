"""Array types, and how an array is written in a saved file."""

import zlib
from base64 import b64decode, b64encode
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

_LONGEST_LIST = 2000  # values; a judgement of what a person might still read in a file


@dataclass(frozen=True)
class _Stored:
    """Tells pydantic to write a short array as a list that a person can read, and a long one compressed."""

    dtype: str

    def __get_pydantic_core_schema__(self, source: object, handler: object) -> Any:
        from pydantic_core import core_schema

        writer = core_schema.plain_serializer_function_ser_schema(self._write)
        return core_schema.no_info_plain_validator_function(self._read, serialization=writer)

    def _write(self, array: NDArray[Any]) -> dict[str, Any]:
        flat = array.astype(self.dtype).ravel()
        if flat.size <= _LONGEST_LIST and np.isfinite(flat).all():
            return {"shape": array.shape, "values": flat.tolist()}
        return {"shape": array.shape, "zlib": b64encode(zlib.compress(flat.tobytes(), 1)).decode()}

    def _read(self, stored: Any) -> NDArray[Any]:
        try:
            if "values" in stored:
                return np.array(stored["values"], self.dtype).reshape(stored["shape"])
            size = int(np.prod(stored["shape"])) * np.dtype(self.dtype).itemsize
            data = zlib.decompressobj().decompress(b64decode(stored["zlib"]), size + 1)
            return np.frombuffer(data, self.dtype).reshape(stored["shape"]).copy()
        except (KeyError, TypeError, OverflowError, zlib.error) as error:
            raise ValueError("not a stored array") from error


Floats = Annotated[NDArray[np.float64], _Stored("<f8")]
Ints = Annotated[NDArray[np.integer[Any]], _Stored("<i8")]
Mask = Annotated[NDArray[np.bool_], _Stored("?")]
