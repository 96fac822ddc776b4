"""Lists of values that keep part of themselves on disk."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, groupby
from typing import Any, NamedTuple

from ..batch import rows_of
from ..shuffle.blocks import Block, decode
from ..shuffle.spill import SpillFile
from .memory import pieces


class Extent(NamedTuple):
    """Stands in a list for the values that were moved to this block."""

    block: Block


def move_to_disk(values: list[Any], spill: SpillFile) -> None:
    """Replace the values in the list by extents, in the same order."""
    extents: list[Extent] = []
    for on_disk, run in groupby(values, lambda value: type(value) is Extent):
        extents += run if on_disk else (Extent(spill.write(0, piece)) for piece in pieces([run]))
    values[:] = extents


class Overflowed:
    """Reads a list in which some values are extents."""

    def __init__(self, items: list[Any], spill: SpillFile) -> None:
        self._items = items
        self._spill = spill
        self._length = sum(i.block.rows if type(i) is Extent else 1 for i in items)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(
            rows_of(self._spill.load(item.block)) if type(item) is Extent else (item,)
            for item in self._items
        )

    def __contains__(self, value: object) -> bool:
        return value in iter(self)

    def __sizeof__(self) -> int:
        """What it would take to pickle it."""
        return sum(i.block.length if type(i) is Extent else 64 for i in self._items)

    def __reduce__(self) -> tuple[Any, ...]:
        parts = [
            _Encoded(bytes(self._spill.raw(item.block))) if type(item) is Extent else item
            for item in self._items
        ]
        return _Packed, (parts, self._length)


class _Encoded(NamedTuple):
    data: bytes


class _Packed:
    """An overflowed list that has left its task. It stays pickled, which is far smaller."""

    def __init__(self, parts: list[Any], length: int) -> None:
        self._parts = parts
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(
            rows_of(decode(part.data)) if type(part) is _Encoded else (part,)
            for part in self._parts
        )

    def __contains__(self, value: object) -> bool:
        return value in iter(self)
