"""The tasks that look at rows before a table is made of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from ..executor.memory import slices
from .shapes import Shape, shape_of_rows


def describe(rows: Iterable[Any]) -> Shape:
    total = Shape()
    for some in portions(rows):
        total.add(shape_of_rows(some))
    return total


def portions(rows: Iterable[Any]) -> Iterator[list[Any]]:
    return (some for some, _ in slices(rows))
