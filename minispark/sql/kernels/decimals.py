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
