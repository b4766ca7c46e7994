"""A Float32 as the Float64 that its shortest decimal spells, so that 0.1 does not become 0.10000000149.

The decimals that read back as a float fill an interval as wide as its spacing u. Take the k with 10⁻ᵏ⁻¹ < u ≤ 10⁻ᵏ.
At most one multiple of 10⁻ᵏ lies in that interval, and it is the shortest decimal. If none does, the nearest multiple
of 10⁻ᵏ⁻¹ is.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fitwell.core.arrays import Floats

_MAX_EXACT_POWER = 22  # of ten, in a Float64; dividing a whole number by one rounds as reading the decimal would
_CHUNK = 12_000  # values; for arrays past 128 kB the allocator asks for fresh pages each time, which takes longer


def _scales() -> Floats:
    """10ᵏ for each sign and exponent, which are a Float32's first nine bits. NaN where arithmetic would be inexact."""
    spacing = 2.0 ** (np.arange(256) - 150)
    k = np.floor(-np.log10(spacing))
    scales = np.array([float(10 ** int(power)) if 0 <= power < _MAX_EXACT_POWER else np.nan for power in k])
    scales[0] = 1  # for zero
    return np.tile(scales, 2)


_SCALES = _scales()  # by a Float32's sign and exponent, which are its first nine bits


def widened(column: pl.Series) -> pl.Series:
    """Any other column stays as it is."""
    if column.dtype != pl.Float32:
        return column
    narrow = column.fill_null(0).to_numpy() if column.has_nulls() else column.to_numpy()
    wide = np.empty(len(narrow))
    with np.errstate(invalid="ignore"):  # for a signalling NaN
        for start in range(0, len(narrow), _CHUNK):
            wide[start : start + _CHUNK] = _shortest(narrow[start : start + _CHUNK])
    # Those above 2²⁴ or below about 10⁻¹⁴ go through text.
    if len(others := np.flatnonzero(wide.astype(np.float32) != narrow)):
        wide[others] = column.gather(others).cast(pl.String).cast(pl.Float64).to_numpy()
    result = pl.Series(column.name, wide)
    return result.set(column.is_null(), None) if column.has_nulls() else result


def _shortest(narrow: NDArray[np.float32]) -> Floats:
    x = narrow.astype(float)
    scale = _SCALES.take(narrow.view(np.uint32) >> 23)
    needs_a_digit_more = (np.rint(x * scale) / scale).astype(np.float32) != narrow
    scale *= 1 + 9 * needs_a_digit_more.view(np.uint8)  # several times faster than np.where
    shortest: Floats = np.rint(x * scale) / scale
    return shortest
