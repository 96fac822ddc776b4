"""Arithmetic on decimals whose exact result needs more than 38 digits."""

from __future__ import annotations

from decimal import Decimal

from .parsing import EXACT, fit_decimal

_OPERATIONS = {
    "+": EXACT.add,
    "-": EXACT.subtract,
    "*": EXACT.multiply,
    "/": EXACT.divide,
    "%": EXACT.remainder,
    "div": EXACT.divide_int,
}


def calculate(
    symbol: str, precision: int, scale: int, left: Decimal, right: Decimal
) -> Decimal | None:
    """Return None if the result does not fit."""
    return fit_decimal(precision, scale, _OPERATIONS[symbol](left, right))


def from_halves(scale: int, high: Decimal, low: Decimal) -> Decimal | None:
    """Join the sums of the high and of the low 19 digits. Return None if that does not fit."""
    return fit_decimal(38, scale, EXACT.scaleb(int(high) * 10**19 + int(low), -scale))
