"""Exponentials and logarithms with the last digit of Java's `StrictMath`, which Spark uses.

The C library rounds differently for some numbers, so that `exp(1)` would print other
digits. Java fixes the steps and the coefficients, and these functions take them in its order.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Doubles = NDArray[Any]

# The first part ends in zero bits, so its product with an exponent is exact.
_LN2_HIGH, _LN2_LOW = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_EXP = (
    1.66666666666666019037e-01, -2.77777777770155933842e-03, 6.61375632143793436117e-05,
    -1.65339022054652515390e-06, 4.13813679705723846039e-08,
)  # fmt: skip
_EXPM1 = (
    -3.33333333333331316428e-02, 1.58730158725481460165e-03, -7.93650757867487942473e-05,
    4.00821782732936239552e-06, -2.01099218183624371326e-07,
)  # fmt: skip
_LOG = (
    6.666666666666735130e-01, 3.999999999940941908e-01, 2.857142874366239149e-01,
    2.222219843214978396e-01, 1.818357216161805012e-01, 1.531383769920937332e-01,
    1.479819860511658591e-01,
)  # fmt: skip


def _polynomial(x: Doubles, coefficients: tuple[float, ...]) -> Doubles:
    result = coefficients[-1] * x
    for coefficient in coefficients[-2:0:-1]:
        result = (coefficient + result) * x
    return coefficients[0] + result


def _high_word(x: Doubles) -> NDArray[np.int64]:
    return (x.view(np.int64) >> 32) & 0x7FFFFFFF


def _reduced(x: Doubles) -> tuple[NDArray[np.int32], Doubles, Doubles]:
    """Write x as k ln 2 + high - low, where high - low is small enough for a short series."""
    x = np.clip(x, -800, 800)
    nearest = (1.44269504088896338700 * x + np.copysign(0.5, x)).astype(np.int32)
    k = nearest * (_high_word(x) > 0x3FD62E42)
    return k, x - k * _LN2_HIGH, k * _LN2_LOW


def _exp(x: Doubles) -> Doubles:
    k, high, low = _reduced(x)
    r = high - low
    c = r - r * r * _polynomial(r * r, _EXP)
    result: Doubles = np.ldexp(1 - ((low - r * c / (2 - c)) - high), k)
    return result


def _log(x: Doubles) -> Doubles:
    """Write x as 2 to the k times 1 + f, where 1 + f is between the roots of a half and of 2."""
    fraction, exponent = np.frexp(x)
    bits = _high_word(fraction) & 0xFFFFF
    is_low = bits + 0x95F64 < 0x100000
    k, f = exponent - is_low, fraction * (1 + is_low) - 1
    s = f / (2 + f)
    z, low = s * s, k * _LN2_LOW
    w = z * z
    rest = z * _polynomial(w, _LOG[::2]) + w * _polynomial(w, _LOG[1::2])
    half_square = 0.5 * f * f
    error = np.where(
        (bits >= 0x6147A) & (bits <= 0x6B851),
        half_square - (s * (half_square + rest) + low),
        s * (f - rest) - low,
    )
    if (is_tiny := (bits + 2) & 0xFFFFF < 3).any():
        error = np.where(is_tiny, f * f * (0.5 - f * (1 / 3)) - low, error)
    return np.where(np.isfinite(x), k * _LN2_HIGH - (error - f), x)


def _log10(x: Doubles) -> Doubles:
    k = np.frexp(x)[1] - (x >= 1)
    rest = k * 3.69423907715893078616e-13 + 4.34294481903251816668e-01 * _log(np.ldexp(x, -k))
    result: Doubles = rest + k * 3.01029995663611771306e-01
    return result


def _log1p(x: Doubles) -> Doubles:
    """As for `_log`, with a correction for what is lost in adding 1."""
    word, whole = _high_word(x), np.where(x < 2.0**53, 1 + x, x)
    is_near = word < np.where(x > 0, 0x3FDA827A, 0x3FD2BEC4)
    fraction, exponent = np.frexp(whole)
    bits = _high_word(fraction) & 0xFFFFF
    is_low = bits < 0x6A09E
    k = (exponent - is_low) * ~is_near
    f = np.where(is_near, x, fraction * (1 + is_low) - 1)
    lost = np.where(exponent > 1, 1 - (whole - x), x - (whole - 1)) / whole
    low = k * _LN2_LOW + lost * ((k != 0) & (x < 2.0**53))
    s, half_square = f / (2 + f), 0.5 * f * f
    error = np.where(
        ~is_near & ((bits == 0) | (bits > 0xFFFFC)),
        half_square * (1 - 2 / 3 * f) - low,
        half_square - (s * (half_square + s * s * _polynomial(s * s, _LOG)) + low),
    )
    result = np.where(word < 0x3E200000, x - half_square, k * _LN2_HIGH - (error - f))
    return np.where(np.isfinite(x), result, x)


def _expm1(x: Doubles) -> Doubles:
    """As for `_exp`, with the 1 taken off at the step where that loses least."""
    k, high, low = _reduced(x)
    r = high - low
    lost, half_square = (high - r) - low, r * (0.5 * r)
    series = 1 + half_square * _polynomial(half_square, _EXPM1)
    t = 3 - series * (0.5 * r)
    e = half_square * ((series - t) / (6 - r * t))
    e = r * (e - lost) - lost - half_square
    unit = np.ldexp(1.0, -k)
    result: Doubles = np.select(
        [k == 0, k == -1, (k == 1) & (r < -0.25), k == 1, (k < 0) | (k > 56), k < 20],
        [
            r - e,
            0.5 * (r - e) - 0.5,
            -2 * (e - (r + 0.5)),
            1 + 2 * (r - e),
            np.ldexp(1 - (e - r), k) - 1,
            np.ldexp((1 - unit) - (e - r), k),
        ],
        np.ldexp(r - (e + unit) + 1, k),
    )
    return result


def _cosh(x: Doubles) -> Doubles:
    x, word = np.abs(x), _high_word(x)
    whole, half, small = _exp(x), _exp(0.5 * x), _expm1(np.minimum(x, 1))
    result: Doubles = np.select(
        [word < 0x3FD62E43, word < 0x40360000, word < 0x40862E42],
        [1 + small * small / (2 * (1 + small)), 0.5 * whole + 0.5 / whole, 0.5 * whole],
        0.5 * half * half,
    )
    return result


_FUNCTIONS: dict[str, Callable[..., Doubles]] = {
    "exp": _exp,
    "expm1": _expm1,
    "cosh": _cosh,
    "ln": _log,
    "log2": lambda x: _log(x) / math.log(2),
    "log10": _log10,
    "log1p": _log1p,
    "hypot": np.hypot,
}


def apply(name: str, *arrays: Any) -> Any:
    """Apply a function to Arrow arrays of doubles, all of which are in its domain."""
    nulls = np.logical_or.reduce([np.asarray(array.is_null()) for array in arrays])
    with np.errstate(all="ignore"):
        return pa.array(_FUNCTIONS[name](*map(np.asarray, arrays)), pa.float64(), mask=nulls)
