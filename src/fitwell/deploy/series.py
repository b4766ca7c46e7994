"""Series for the functions that a database or a runtime lacks."""

from functools import cache
from math import sqrt

from numpy.polynomial import chebyshev
from scipy.special import erfcx

EXPM1 = (1, 1 / 2, 1 / 6, 1 / 24)  # Taylor's coefficients of expm1(x) / x
LOG1P = (1, -1 / 2, 1 / 3, -1 / 4)  # and of log1p(x) / x
MAX_SERIES = 1e-3  # up to here four terms of a series give 12 digits, and beyond it the plain formula does
MAX_Z = 37.0  # the normal tail is then 6e-300
QUANTILE_START = 1.38  # just under 2 log 2, so that √(-2 log p - this) is real, and above the z whose tail is p
NEWTON_STEPS = 5  # which give the normal quantile to 12 digits


@cache
def normal_tail() -> list[float]:
    """(4 + z) Φ(-z) exp(z² / 2) is smooth in u = (4 - z) / (4 + z), so it is interpolated at Chebyshev's points."""
    series = chebyshev.chebinterpolate(lambda u: 4 / (1 + u) * erfcx(4 * (1 - u) / (1 + u) / sqrt(2)), 20)
    return list(map(float, chebyshev.cheb2poly(series)))
