"""Computes a 128-bit *signature* of each row's content.

Rows that a function could tell apart get different signatures, even if they are equal, as 1 and
1.0 are. The reverse need not hold: a row that is held in another way may get another signature,
which costs only the time to compute its result again.

A function can tell one NaN in two places from two of them. So a row that may hold a NaN as an
object gets a random signature, which nothing matches. In a column of numbers, each is a new one.
"""

from __future__ import annotations

import io
import math
import os
import pickle
import re
from collections.abc import Iterable
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from ...batch import Batch, rows_of
from ...columnar.binary import BytesColumn
from ...columnar.column import (
    ArrayColumn,
    Column,
    ConstantColumn,
    ListColumn,
    NumberColumn,
    RecordColumn,
    TupleColumn,
)
from ...columnar.guards import Fallback, fall_back_if
from ...columnar.identity import rows_with_nan
from ...columnar.indexes import Array, offsets_of
from ...columnar.strings import StringColumn
from ...columnar.times import TimeColumn
from ...columnar.union import UnionColumn, expanded
from ...columnar.value_types import is_data_type, is_row_type
from ...resultiterable import ResultIterable
from ...serialization import pack
from ...shuffle.keyhash import SPREAD, STIR
from ...tracking.static.fingerprint import fingerprint
from .storable import is_impure_class

# A longer string is quicker to hash in a call of its own.
_MOST_WORDS = 16
_PICKLED_NAN = re.compile(pickle.BINFLOAT + rb"[\x7f\xff]\xf8")


def signatures_of(rows: Batch | list[Any], column: Column | None, seed: object) -> Array:
    """Returns two arrays of words, with a place for each row. Raises Fallback.

    `column` has the same rows, if one can hold them.
    """
    words = _start(len(rows), repr(seed))
    if column is None:
        return _absorb_pickles(words, list(rows_of(rows)))
    words = _absorb_rows(words, column)
    if isinstance(rows, list):
        places = np.flatnonzero(rows_with_nan(column))
        words[:, places] = _random(len(places))
    return words


def mixed(words: Array) -> Array:
    """Lets each bit of a word affect all the others. No two words give the same result."""
    words = (words ^ (words >> np.uint64(32))) * np.uint64(SPREAD)
    words = (words ^ (words >> np.uint64(29))) * np.uint64(STIR)
    result: Array = words ^ (words >> np.uint64(32))
    return result


def _absorb_rows(words: Array, column: Column) -> Array:
    if isinstance(column, ConstantColumn):
        if column.value is None:
            return _labelled(words, None)
        if isinstance(column.value, float) and math.isnan(column.value):
            return _random(len(column))
        column = expanded(column)
    if recipe := column.recipe:
        return reduce(_absorb_rows, recipe[1], _labelled(words, "recipe", recipe[0]))
    match column:
        case NumberColumn():
            data = column.data.astype(np.int64) if column.data.dtype.kind == "b" else column.data
            return _absorb(_labelled(words, column.data.dtype.str), data.view(np.uint64))
        case ArrayColumn():
            words = _labelled(words, "array", column.data.dtype.str, column.data.shape[1:])
            return _absorb_digests(words, (row.tobytes() for row in column.data))
        case TimeColumn():
            words = _labelled(words, column.cls.__name__, column.zone)
            return _absorb(words, column.data.view(np.uint64))
        case StringColumn():
            return _absorb_strings(_labelled(words, "str"), column)
        case BytesColumn():
            return _absorb_strings(_labelled(words, "bytes"), column.strings)
        case TupleColumn() | RecordColumn():
            names = column.names if isinstance(column, RecordColumn) else None
            words = _labelled(words, "fields", _label_of(column.cls), names, len(column.children))
            return reduce(_absorb_rows, column.children, words)
        case ListColumn():
            return _absorb_lists(_labelled(words, "items", _label_of(column.cls)), column)
        case UnionColumn():
            for places, part in column.pieces():
                words[:, places] = _absorb_rows(words[:, places], part)
            return words
    return _absorb_pickles(words, column.rows())


@lru_cache(maxsize=256)
def _label_of(cls: Any) -> object:
    """Classes of one name may differ in their methods, so a user's class counts by its code."""
    if cls in (tuple, list, dict, ResultIterable):
        return cls.__name__
    fall_back_if(is_impure_class(cls))
    return tuple(cls.__fields__) if is_row_type(cls) else fingerprint(pack(cls)).digest


def _absorb_strings(words: Array, strings: StringColumn) -> Array:
    sizes = strings.sizes()
    words = _absorb(words, sizes.astype(np.uint64))
    is_long = sizes > 8 * _MOST_WORDS
    for index in range(_MOST_WORDS):
        places = np.flatnonzero((sizes > 8 * index) & ~is_long)
        if len(places) == len(sizes):
            words = _absorb(words, strings.word(index))
        elif len(places):
            words[:, places] = _absorb(words[:, places], strings.take(places).word(index))
        else:
            break
    places, text = np.flatnonzero(is_long), strings.text.bytes.data
    ranges = map(slice, strings.starts[places].tolist(), strings.ends[places].tolist())
    words[:, places] = _absorb_digests(words[:, places], map(text.__getitem__, ranges))
    return words


def _absorb_lists(words: Array, lists: ListColumn) -> Array:
    """Each item is hashed with its place in its list, so the items' hashes can be added up."""
    lengths = lists.lengths()
    offsets = offsets_of(lengths)
    places = np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)
    items = _absorb(_start(len(places), "item"), places.astype(np.uint64))
    sums = np.zeros((2, len(places) + 1), np.uint64)
    np.cumsum(_absorb_rows(items, lists.flat()), axis=1, out=sums[:, 1:])
    return _absorb(words, lengths.astype(np.uint64), *np.diff(sums[:, offsets]))


class _DataPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        # Any other class may leave out of its pickle something that a function can see.
        fall_back_if(not is_data_type(type(value)) and type(value) is not ResultIterable)
        fall_back_if(isinstance(value, tuple) and is_impure_class(type(value)))
        return NotImplemented


def _absorb_pickles(words: Array, rows: list[Any]) -> Array:
    pickler, ends = _DataPickler(out := io.BytesIO()), [0]
    try:
        for row in rows:
            pickler.dump(row)
            pickler.clear_memo()
            ends.append(out.tell())
    except Exception:  # A class of the script or a regular expression's match has no plain pickle.
        raise Fallback from None
    data = out.getbuffer()
    pickles = map(data.__getitem__, map(slice, ends, ends[1:]))
    words = _absorb_digests(_labelled(words, "pickle"), pickles)
    places = np.searchsorted(ends, [nan.end() for nan in _PICKLED_NAN.finditer(data)]) - 1
    words[:, places] = _random(len(places))
    return words


def _random(count: int) -> Array:
    return np.frombuffer(bytearray(os.urandom(16 * count)), np.uint64).reshape(2, count)


def _absorb_digests(words: Array, values: Iterable[Any]) -> Array:
    digests = np.frombuffer(b"".join(map(xxh3_128_digest, values)), np.uint64)
    return _absorb(words, digests[::2], digests[1::2])


def _start(count: int, label: str) -> Array:
    return _labelled(np.zeros((2, count), np.uint64), label)


def _labelled(words: Array, *label: object) -> Array:
    """Marks the type of the value that is absorbed next."""
    mark = np.frombuffer(xxh3_128_digest(repr(label).encode()), np.uint64)
    marked: Array = words * np.uint64(SPREAD) + mark[:, None]
    return marked


def _absorb(words: Array, *values: Array) -> Array:
    """A round can be undone if its value is known, so it loses no earlier difference."""
    first, second = words
    for value in values:
        first = mixed(first ^ value)
        second = mixed(second + first)
    return np.stack([first, second])
