"""Kernels for `str.split` and `str.partition`. The pieces are ranges of the same buffer."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from ....columnar.column import Column, Concatenate, ListColumn, TupleColumn
from ....columnar.guards import limit
from ....columnar.indexes import Index, Mask, offsets_of, packed_bits, spans
from ....columnar.native import text as loops
from ....columnar.strings import StringColumn
from ....util.stored_pickles import tagged
from .dispatch import constant, kernel
from .text import fall_back_on_overlaps, needle, occurrences


class SplitColumn(ListColumn):
    """The result of splitting at a separator. A field costs nothing until it is asked for."""

    def __init__(
        self, source: StringColumn, width: int, positions: Index, low: Index, high: Index
    ) -> None:
        """Row i is cut at `positions[low[i]:high[i]]`, and `positions` has one spare entry."""
        self._source = source
        self._width = width
        self._positions = positions
        self._low = low
        self._high = high
        self.cls = list

    def __len__(self) -> int:
        return len(self._low)

    @property
    def nbytes(self) -> int:
        return self._source.nbytes + 16 * int(self.lengths().sum())

    @property
    def children(self) -> Sequence[Column]:
        """The whole rows stand for their pieces, which are strings too."""
        return (self._source,)

    def lengths(self) -> Index:
        return self._high - self._low + 1

    def item(self, positions: Any) -> Column:
        after, source = self._low + positions, self._source
        starts, ends = self._positions.take(after - 1) + self._width, self._positions.take(after)
        if not np.all(positions):
            starts = np.where(positions, starts, source.starts)
        if not (is_inner := after < self._high).all():
            ends = np.where(is_inner, ends, source.ends)
        return StringColumn(source.text, starts, ends)

    def take(self, rows: Index | slice) -> SplitColumn:
        source = self._source.take(rows)
        return SplitColumn(source, self._width, self._positions, self._low[rows], self._high[rows])

    def __getattr__(self, name: str) -> Any:
        """Computes every field when a method of `ListColumn` first needs them."""
        if name not in ("_items", "_starts", "_ends"):
            raise AttributeError(name)
        offsets = offsets_of(self.lengths())
        ends = self._positions[spans(self._low, self.lengths())]
        starts = np.empty_like(ends)
        starts[1:] = ends[:-1] + self._width
        starts[offsets[:-1]] = self._source.starts
        ends[offsets[1:] - 1] = self._source.ends
        self._items = StringColumn(self._source.text, starts, ends)
        self._starts, self._ends = offsets[:-1], offsets[1:]
        return getattr(self, name)


class SeparatedColumn(SplitColumn):
    """Rows that are cut at every occurrence of one byte.

    They are moved and stored whole, and the byte is searched for again when a field is needed.
    """

    def __init__(self, source: StringColumn, separator: bytes) -> None:
        self._source = source
        self._separator = separator
        self._width = 1
        self.cls = list

    def __len__(self) -> int:
        return len(self._source)

    @property
    def nbytes(self) -> int:
        return self._source.nbytes

    @property
    def recipe(self) -> tuple[object, Sequence[Column]]:
        return self._separator, [self._source]

    def item(self, positions: Any) -> Column:
        return SplitColumn.item(self.searched(), positions)

    def take(self, rows: Index | slice) -> SeparatedColumn:
        taken = SeparatedColumn(self._source.take(rows), self._separator)
        if "_low" in vars(self):
            taken._positions = self._positions
            taken._low, taken._high = self._low[rows], self._high[rows]
        return taken

    def packed(self) -> SeparatedColumn:
        return SeparatedColumn(self._source.packed(), self._separator)

    def rows(self) -> list[Any]:
        return list(map(str.split, self._source.rows(), repeat(self._separator.decode())))

    @classmethod
    def join(cls, parts: Sequence[ListColumn], concatenate: Concatenate) -> ListColumn:
        alike = [part for part in parts if isinstance(part, SeparatedColumn)]
        if len(alike) < len(parts) or len({part._separator for part in alike}) > 1:
            return ListColumn.join(parts, concatenate)
        sources = StringColumn.join([part._source for part in alike], concatenate)
        return SeparatedColumn(sources, alike[0]._separator)

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("separated", self._source, self._separator)

    def __getattr__(self, name: str) -> Any:
        if name not in ("_positions", "_low", "_high"):
            return super().__getattr__(name)
        return getattr(self.searched(), name)

    def searched(self) -> SeparatedColumn:
        if "_low" not in vars(self):
            self._source = self._source.dense()
            positions, self._low, self._high = occurrences(self._source, self._separator)
            self._positions = np.append(positions, 0)
        return self


def runs(strings: StringColumn, mask: Mask) -> ListColumn:
    """Returns, for each row, its unbroken runs of bytes that are in the mask."""
    room = (int(strings.sizes().sum()) + len(strings)) // 2
    limit(room / 16)
    starts, ends = np.empty(room, np.intp), np.empty(room, np.intp)
    offsets = np.zeros(len(strings) + 1, np.intp)
    loops.runs(packed_bits(mask), strings.starts, strings.ends, starts, ends, offsets)
    for bounds in (starts, ends):
        bounds.resize(offsets[-1], refcheck=False)
    return ListColumn(StringColumn(strings.text, starts, ends), offsets[:-1], offsets[1:])


def between(strings: StringColumn, found: StringColumn, counts: Index) -> ListColumn:
    """Returns the pieces of each row around its `counts` ranges of `found`."""
    offsets = offsets_of(counts + 1)
    bounds = []
    for inner, outer, at in (
        (found.ends, strings.starts, offsets[:-1]),
        (found.starts, strings.ends, offsets[1:] - 1),
    ):
        is_inner = np.ones(offsets[-1], bool)
        is_inner[at] = False
        bounds.append(np.empty(offsets[-1], np.intp))
        bounds[-1][at], bounds[-1][is_inner] = outer, inner
    return ListColumn.of(StringColumn(strings.text, *bounds), counts + 1)


def _with_rest(strings: StringColumn, words: ListColumn, most: int) -> Column:
    """Returns the first `most` words of each row, and then the rest of the row as it is."""
    lengths = np.minimum(words.lengths(), min(most, len(strings.text.bytes)) + 1)
    kept = words.window(0, lengths).flat()
    assert isinstance(kept, StringColumn)
    ends, has_rest = kept.ends.copy(), lengths > most
    ends[offsets_of(lengths)[1:][has_rest] - 1] = strings.ends[has_rest]
    return ListColumn.of(StringColumn(kept.text, kept.starts, ends), lengths)


def _split(
    from_end: bool,
    strings: StringColumn,
    /,
    sep: Column | None = None,
    maxsplit: Column | None = None,
) -> Column | None:
    most = -1 if maxsplit is None else constant(maxsplit, int)
    strings = strings.dense()
    if constant(sep, str, type(None)) is None:
        words = runs(strings, ~strings.text.mask(str.isspace))
        return words if most < 0 else None if from_end else _with_rest(strings, words, most)
    separator = needle(sep)
    if len(separator) == 1 and most < 0:
        return SeparatedColumn(strings, separator).searched()
    positions, low, high = occurrences(strings, separator)
    fall_back_on_overlaps(positions, separator)
    if 0 <= most < len(positions):
        low, high = (
            (np.maximum(low, high - most), high)
            if from_end
            else (low, np.minimum(high, low + most))
        )
    return SplitColumn(strings, len(separator), np.append(positions, 0), low, high)


def _partition(from_end: bool, strings: StringColumn, sep: Column, /) -> Column:
    strings, separator = strings.dense(), needle(sep)
    positions, low, high = occurrences(strings, separator)
    found = np.append(positions, 0)[high - 1 if from_end else low]
    at = np.where(high > low, found, strings.starts if from_end else strings.ends)
    after = at + len(separator) * (high > low)
    bounds = (strings.starts, at), (at, after), (after, strings.ends)
    return TupleColumn([StringColumn(strings.text, *pair) for pair in bounds])


kernel("split", first=StringColumn)(partial(_split, False))
kernel("rsplit", first=StringColumn)(partial(_split, True))
kernel("partition", first=StringColumn)(partial(_partition, False))
kernel("rpartition", first=StringColumn)(partial(_partition, True))
