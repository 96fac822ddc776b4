"""Sorts an array by a program's comparator."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cmp_to_key

from ..errors import SparkRuntimeException


def order_by_comparisons(table: Sequence[Sequence[int | None]]) -> list[int]:
    """Return the positions, from 1, in order. `table[i][j]` compares element i with element j."""

    def compare(left: int, right: int) -> int:
        if (sign := table[left - 1][right - 1]) is None:
            raise SparkRuntimeException(
                "The comparator gave NULL; it must give a negative number, 0 or a positive number",
                "COMPARATOR_RETURNS_NULL",
            )
        return sign

    return sorted(range(1, len(table) + 1), key=cmp_to_key(compare))
