"""Hashes and partitions whole columns of keys, with the same results as `shuffle.keyhash`."""

from __future__ import annotations

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from ..shuffle import keyhash
from .binary import BytesColumn
from .column import ArrayColumn, Column, ConstantColumn, NumberColumn, TupleColumn
from .convert import to_column
from .indexes import Array, Index, offsets_of
from .sort import order_by_code
from .strings import StringColumn
from .times import TimeColumn
from .union import UnionColumn

_PRIME = np.uint64(keyhash.TEXT_PRIME)
_MAX_WORDS = 32


def key_hashes(column: Column) -> Array:
    """Returns the `portable_hash` of each row, as int64."""
    match column:
        case ConstantColumn():
            return np.full(len(column), keyhash.portable_hash(column.value))
        case StringColumn():
            return _of_strings(column, column)
        case BytesColumn():
            return _of_strings(column.strings, column)
        case NumberColumn() | ArrayColumn():
            return _of_numbers(column.data)
        case TimeColumn():
            counts, places = np.unique(column.data, return_inverse=True)
            return _one_by_one(TimeColumn(counts, column.cls, column.zone))[places]
        case TupleColumn():
            total = np.full(len(column), keyhash.TUPLE_SEED)
            for field in column.fields:
                total = (total * keyhash.TUPLE_FACTOR + key_hashes(field)) & keyhash.TUPLE_MASK
            return total
        case UnionColumn():
            hashes = np.empty(len(column), np.int64)
            for rows, part in column.pieces():
                hashes[rows] = key_hashes(part)
            return hashes
    return _one_by_one(column)


def _one_by_one(column: Column) -> Array:
    return np.fromiter(map(keyhash.portable_hash, column.rows()), np.int64, len(column))


def _of_numbers(values: Array) -> Array:
    # Python hashes a whole number to itself, except -1 and those beyond its 61-bit modulus.
    is_plain = (
        (values > -(2**60)) & (values < 2**60) & (values != -1)
        if values.dtype.kind != "b"
        else values | True
    )
    with np.errstate(invalid="ignore"):
        hashes: Array = values.astype(np.int64)
    others = np.flatnonzero(~is_plain | (hashes != values))
    hashes[others] = _one_by_one(NumberColumn(values[others]))
    return hashes


def _of_strings(strings: StringColumn, column: Column) -> Array:
    def remainder(values: Array) -> Array:
        rest: Array = values - values // _PRIME * _PRIME  # This is several times faster than %.
        return rest

    sizes, total = strings.sizes(), remainder(strings.word(0))
    rows = np.flatnonzero(sizes > 8)
    for index in range(1, _MAX_WORDS):
        if not len(rows):
            break
        weight = np.uint64(pow(2, 64 * index, keyhash.TEXT_PRIME))
        total[rows] = remainder(total[rows] + remainder(strings.take(rows).word(index)) * weight)
        rows = rows[sizes[rows] > 8 * (index + 1)]
    hashes: Array = total.view(np.int64)
    hashes[rows] = _one_by_one(column.take(rows))
    return hashes


def partitions_of(keys: Column, count: int, bucketed: bool, spill_level: int | None) -> Index:
    """Returns each key's partition, as a `Partitioner` with these fields would."""
    hashes, spread = key_hashes(keys), np.uint64(keyhash.SPREAD)
    places: Index
    if spill_level is not None:
        mixed = (hashes + (spill_level + 1)).view(np.uint64) * spread
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(keyhash.STIR) >> np.uint64(40)
        places = mixed.view(np.int64) % count
    elif bucketed:
        buckets = (hashes.view(np.uint64) * spread) >> np.uint64(64 - keyhash.BUCKET_BITS)
        places = (buckets.view(np.int64) * count) >> keyhash.BUCKET_BITS
    else:
        places = hashes % count
    return places


def split_rows_by_partition(
    rows: list[Any], count: int, bucketed: bool, spill_level: int | None
) -> list[tuple[int, list[Any], list[Any]]] | None:
    """Returns each partition with its keys and its values, or None unless the keys are plain."""
    if set(map(type, rows)) != {tuple} or set(map(len, rows)) != {2}:
        return None
    keys, values = list(map(itemgetter(0), rows)), list(map(itemgetter(1), rows))
    column = to_column(keys)
    if column is None or not _is_plain(column):
        return None
    places = partitions_of(column, count, bucketed, spill_level)
    positions = ((partition, own.tolist()) for partition, own in _rows_of_each(places, count))
    return [
        (partition, [keys[at] for at in own], [values[at] for at in own])
        for partition, own in positions
    ]


def _is_plain(keys: Column) -> bool:
    if isinstance(keys, TupleColumn):
        return keys.cls is tuple and all(map(_is_plain, keys.fields))
    return isinstance(keys, NumberColumn | StringColumn | BytesColumn)


def _rows_of_each(places: Index, count: int) -> Iterator[tuple[int, Index]]:
    order, sizes = order_by_code(places, count)
    offsets = offsets_of(sizes)
    for partition in np.flatnonzero(sizes).tolist():
        yield partition, order[offsets[partition] : offsets[partition + 1]]
