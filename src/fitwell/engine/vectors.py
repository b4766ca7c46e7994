"""Arithmetic that runs in the processor's vector lanes, where numba's own would not, and raw pointers."""

from math import factorial
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

# Of exp in pairs, from the highest power down to the square; degree 13 has full precision for |x| ≤ log(2) / 2.
_TAYLOR = tuple((1 / factorial(power), 1 / factorial(power - 1)) for power in range(13, 1, -2))
_ROUNDER = 1.5 * 2**52  # adding it rounds a float to a whole number, which is left in the last bits
_LOG2_HIGH = 0.693145751953125  # the leading bits of log 2, so that k times it is exact (Cody and Waite's reduction)
_LOG2_LOW = 1.4286068203094173e-06  # the rest of log 2
# Of atanh(s) / s in s², from the highest power; 11 terms have full precision for |s| ≤ 3 - 2√2.
_ATANH = tuple(1 / power for power in range(21, 0, -2))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))  # where the reduced argument of `log` starts
_TINY = float(np.finfo(float).tiny)  # the least float with an exponent of its own


@numba.njit(fastmath={"contract"}, forceinline=True)  # type: ignore[untyped-decorator]
def exp(x: float) -> float:
    """exp(x) = 2^k exp(x - k log 2), to within a unit in the last place, for x held between -708 and 709.

    A call to the C library stops a loop from being vectorised. Full fastmath would undo the rounding trick.
    """
    x = min(max(x, -708.0), 709.0)
    rounded = x * 1.4426950408889634 + _ROUNDER
    k = rounded - _ROUNDER
    rest = x - k * _LOG2_HIGH - k * _LOG2_LOW
    square = rest * rest
    odd, even = _TAYLOR[0]
    for of_odd, of_even in _TAYLOR[1:]:  # two chains of products, which the processor overlaps
        odd = odd * square + of_odd
        even = even * square + of_even
    total = 1 + (rest + square * (even + rest * odd))
    return float(total * np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64))


@numba.njit(fastmath={"contract"}, forceinline=True, error_model="numpy")  # type: ignore[untyped-decorator]
def log(x: float) -> float:
    """log(2^k m) = k log 2 + 2 atanh((m - 1) / (m + 1)), to within three units in the last place, for a finite x.

    An x below the least normal float counts as that, so x log x is 0 at 0.
    """
    bits = np.float64(max(x, _TINY)).view(np.int64)
    k = (bits - _ROOT_HALF_BITS) >> 52
    m = np.int64(bits - (k << 52)).view(np.float64)
    s = (m - 1) / (m + 1)
    total = 0.0
    for coefficient in _ATANH:
        total = total * (s * s) + coefficient
    return float(k * _LOG2_HIGH + (k * _LOG2_LOW + 2 * s * total))


@intrinsic  # type: ignore[untyped-decorator]
def add_four(typing: Any, table: Any, row: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """`table[row] += (a, b, c, d)` as one instruction, for a C-ordered table of floats with four columns."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        lanes = ir.VectorType(ir.DoubleType(), 4)
        values = ir.Constant(lanes, None)
        for lane, value in enumerate(arguments[2:]):
            values = builder.insert_element(values, value, ir.Constant(ir.IntType(32), lane))
        data = context.make_array(table)(context, builder, arguments[0]).data
        place = builder.gep(builder.bitcast(data, lanes.as_pointer()), [arguments[1]])
        builder.store(builder.fadd(builder.load(place, align=8), values), place, align=8)

    return numba.void(table, numba.intp, *[numba.float64] * 4), build


@intrinsic  # type: ignore[untyped-decorator]
def pointer(typing: Any, address: Any) -> Any:
    """An address as a pointer to floats, for `numba.carray`."""
    floats = numba.types.CPointer(numba.float64)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(floats))

    return floats(numba.intp), build
