"""Spark's Murmur3 and xxHash64 of Arrow arrays, bit for bit, and the digests that DuckDB lacks.

The hash of each column, field or element is the seed of the next. A null leaves the seed as it is.
"""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Words = NDArray[Any]

_SEED = 42
_P1, _P2, _P3, _P4, _P5 = map(np.uint64, (
    0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0x85EBCA77C2B2AE63,
    0x27D4EB2F165667C5,
))  # fmt: skip
_MOST_DIGITS_IN_A_LONG = 18


def sha2(value: bytes, bits: int) -> str | None:
    is_known = bits in (0, 224, 256, 384, 512)
    return hashlib.new(f"sha{bits or 256}", value).hexdigest() if is_known else None


def crc32(value: bytes) -> int:
    return zlib.crc32(value)


@dataclass
class _Bytes:
    """A run of bytes for each row, which is read from the front."""

    data: Words
    at: Words
    end: Words

    @classmethod
    def of_numbers(cls, numbers: Words) -> _Bytes:
        starts = np.arange(len(numbers)) * numbers.itemsize
        return cls(np.ascontiguousarray(numbers).view(np.uint8), starts, starts + numbers.itemsize)

    def steps(self, dtype: str, count: int = 1) -> Iterator[tuple[Words, list[Words]]]:
        """Yield the rows that have `count` more words, with those words, until none has."""
        size = np.dtype(dtype).itemsize
        # This view has a word at every byte, since a run may start anywhere.
        words: Words = np.ndarray(max(len(self.data) - size + 1, 0), dtype, self.data, strides=(1,))
        rows = np.flatnonzero(self.at + size * count <= self.end)
        while len(rows):
            at = self.at[rows]
            yield rows, [words[at + size * number] for number in range(count)]
            self.at[rows] = at = at + size * count
            rows = rows[at + size * count <= self.end[rows]]


def _rotated(words: Words, bits: int) -> Words:
    return (words << bits) | (words >> (8 * words.itemsize - bits))


def _murmur3(source: _Bytes, seeds: Words) -> Words:
    state, lengths = seeds.copy(), (source.end - source.at).astype(np.uint32)
    # Unlike the standard, Spark gives each of the last bytes a whole round, with its sign.
    for dtype in ("<u4", "i1"):
        for rows, (word,) in source.steps(dtype):
            mixed = _rotated(word.astype(np.uint32) * np.uint32(0xCC9E2D51), 15) * np.uint32(
                0x1B873593
            )
            state[rows] = _rotated(state[rows] ^ mixed, 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= lengths
    state = (state ^ (state >> 16)) * np.uint32(0x85EBCA6B)
    state = (state ^ (state >> 13)) * np.uint32(0xC2B2AE35)
    result: Words = state ^ (state >> 16)
    return result


def _round(word: Words, lane: Words | np.uint64) -> Words:
    return _rotated(lane + word * _P2, 31) * _P1


def _xxhash64(source: _Bytes, seeds: Words) -> Words:
    lengths, zero = (source.end - source.at).astype(np.uint64), np.uint64(0)
    state = seeds + _P5
    if (lengths >= 32).any():
        lanes = [seeds + _P1 + _P2, seeds + _P2, seeds.copy(), seeds - _P1]
        for rows, words in source.steps("<u8", 4):
            for lane, word in zip(lanes, words, strict=True):
                lane[rows] = _round(word, lane[rows])
        merged = np.add.reduce(list(map(_rotated, lanes, (1, 7, 12, 18))))
        for lane in lanes:
            merged = (merged ^ _round(lane, zero)) * _P1 + _P4
        state = np.where(lengths >= 32, merged, state)
    state += lengths
    for rows, (word,) in source.steps("<u8"):
        state[rows] = _rotated(state[rows] ^ _round(word, zero), 27) * _P1 + _P4
    for rows, (word,) in source.steps("<u4"):
        state[rows] = _rotated(state[rows] ^ (word.astype(np.uint64) * _P1), 23) * _P2 + _P3
    for rows, (word,) in source.steps("u1"):
        state[rows] = _rotated(state[rows] ^ (word.astype(np.uint64) * _P5), 11) * _P1
    state = (state ^ (state >> 33)) * _P2
    state = (state ^ (state >> 29)) * _P3
    result: Words = state ^ (state >> 32)
    return result


def _bytes_of(array: Any) -> _Bytes:
    """Return what Spark hashes for each value of an atomic type. None of them is null."""
    kind = array.type
    if pa.types.is_decimal(kind):
        unscaled = [int(f"{value:.{kind.scale}f}".replace(".", "")) for value in array.to_pylist()]
        if kind.precision <= _MOST_DIGITS_IN_A_LONG:
            return _Bytes.of_numbers(np.array(unscaled, "<i8"))
        shortest = [n.to_bytes(max(n, ~n).bit_length() // 8 + 1, signed=True) for n in unscaled]
        return _bytes_of(pa.array(shortest))
    if pa.types.is_floating(kind):
        # There is one zero and one NaN.
        numbers = np.asarray(array) + 0
        numbers[np.isnan(numbers)] = np.nan
        return _Bytes.of_numbers(numbers)
    if pa.types.is_primitive(kind):
        whole = array.cast(pa.int64() if kind.bit_width == 64 else pa.int32())
        return _Bytes.of_numbers(np.asarray(whole))
    array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
    return _Bytes(np.frombuffer(data or b"", np.uint8), bounds[:-1].copy(), bounds[1:])


def _mixed_in(function: Callable[[_Bytes, Words], Words], array: Any, seeds: Words) -> Words:
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    result = seeds.copy()
    if array.null_count == len(array):
        return result
    if array.null_count:
        is_present = np.asarray(array.is_valid())
        result[is_present] = _mixed_in(function, array.drop_null(), seeds[is_present])
    elif pa.types.is_struct(array.type):
        for field in array.flatten():
            result = _mixed_in(function, field, result)
    elif pa.types.is_nested(array.type):
        elements, counts = array.flatten(), np.asarray(array.value_lengths())
        starts = np.cumsum(counts) - counts
        for number in range(counts.max()):
            rows = np.flatnonzero(counts > number)
            result[rows] = _mixed_in(function, elements.take(starts[rows] + number), result[rows])
    else:
        result = function(_bytes_of(array), seeds)
    return result


def _of_rows(
    function: Callable[[_Bytes, Words], Words], size: int, columns: tuple[Any, ...]
) -> Any:
    state = np.full(len(columns[0]), _SEED, f"u{size}")
    for column in columns:
        state = _mixed_in(function, column, state)
    return pa.array(state.view(f"i{size}"))


def murmur3(*columns: Any) -> Any:
    return _of_rows(_murmur3, 4, columns)


def xxhash64(*columns: Any) -> Any:
    return _of_rows(_xxhash64, 8, columns)
