"""The functions of numbers that DuckDB lacks, or has with another meaning."""

from __future__ import annotations

import string
from decimal import Context, Decimal

from ..errors import ArithmeticException

_DIGITS = string.digits + string.ascii_uppercase
_ALL_BITS = 2**64 - 1
# Beyond this many places, rounding changes no double or makes zero of every one.
_MOST_PLACES = 400
_WIDE = Context(prec=3 * _MOST_PLACES)


def _rounded(mode: str, places: int, value: Decimal) -> Decimal:
    unit = Decimal(1).scaleb(-max(min(places, _MOST_PLACES), -_MOST_PLACES))
    return value.quantize(unit, mode, _WIDE)


def round_double(mode: str, places: int, value: float) -> float:
    """Spark rounds the digits that the number prints with, not its exact binary value."""
    return float(_rounded(mode, places, Decimal(repr(value)))) + 0.0


def round_exact(
    mode: str, places: int, precision: int, scale: int, value: Decimal | int
) -> Decimal | None:
    """Return None if the result has more than `precision` digits."""
    result = _rounded(mode, places, Decimal(value))
    fits = result.copy_abs() < 10 ** (precision - scale)
    return _rounded(mode, scale, result) if fits else None


def convert_base(is_ansi: bool, text: str, source: int, target: int) -> str | None:
    """Read digits as far as they go, into 64 bits. A negative `target` asks for a signed result."""
    text = text.strip(" ")
    if not text or not 2 <= source <= 36 or not 2 <= abs(target) <= 36:
        return None
    is_negative, number = text.startswith("-"), 0
    for character in text.removeprefix("-"):
        digit = _DIGITS.find(character.upper(), 0, source) if character.isascii() else -1
        if digit < 0:
            break
        number = number * source + digit
    if number > _ALL_BITS and is_ansi:
        raise ArithmeticException(f"{text} does not fit in conv's 64 bits", "ARITHMETIC_OVERFLOW")
    number = min(number, _ALL_BITS)
    if is_negative and target > 0:
        number = _ALL_BITS if number >= 2**63 else -number & _ALL_BITS
    if target < 0 and number >= 2**63:
        number, is_negative = 2**64 - number, True
    digits = ""
    while number or not digits:
        number, digit = divmod(number, abs(target))
        digits = _DIGITS[digit] + digits
    return "-" * (is_negative and target < 0) + digits
