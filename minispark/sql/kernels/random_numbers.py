"""Spark's random numbers, as functions of the seed, the partition and the row's number there.

Spark draws one number after another in each partition. A kernel is given rows in any grouping, so
the numbers are made a block at a time, and each row looks its own up.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...columnar.arrow_compute import from_numpy, to_numpy
from .. import types as t
from ..values.to_arrow import results_to_arrow

Words = NDArray[np.uint64]

_BLOCK_BITS = 14
_BLOCK_ROWS = 1 << _BLOCK_BITS
_MASK = 2**32 - 1
_twisters: dict[int, tuple[int, Any]] = {}
"""For each seed, the number of the next block and the generator that is about to draw it."""


def uniform(seed: int, partitions: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    return from_numpy(_looked_up(_uniform_block, seed, partitions, rows))


def random_uuid(seed: int, partitions: pa.ChunkedArray, rows: pa.ChunkedArray) -> pa.Array:
    words = _looked_up(_uuid_block, seed, partitions, rows)
    texts = [str(uuid.UUID(bytes=row.tobytes(), version=4)) for row in words.astype(">u4")]
    return results_to_arrow(texts, t.StringType())


def _looked_up(
    block_of: Callable[[int, int], NDArray[Any]], seed: int, partitions: Any, rows: Any
) -> NDArray[Any]:
    places = to_numpy(partitions.combine_chunks(), np.int32).astype(np.int64)
    numbers = to_numpy(rows.combine_chunks(), np.int64)
    keys = places << 32 | numbers >> _BLOCK_BITS
    found = None
    for key in np.unique(keys).tolist():
        block, is_in = block_of((seed + (key >> 32)) % 2**64, key & _MASK), keys == key
        found = np.empty((len(keys), *block.shape[1:]), block.dtype) if found is None else found
        found[is_in] = block[numbers[is_in] % _BLOCK_ROWS]
    assert found is not None
    return found


@lru_cache(maxsize=8)
def _uniform_block(seed: int, block: int) -> NDArray[np.float64]:
    """A number takes two steps of a xorshift generator."""
    states = np.array([_scrambled(seed)], np.uint64)
    steps = 2 * block * _BLOCK_ROWS + 1
    for power in range(steps.bit_length()):
        states = _advanced(states, power) if steps >> power & 1 else states
    for power in range(_BLOCK_BITS + 1):
        states = np.concatenate([states, _advanced(states, power)])
    numbers: NDArray[np.float64] = (states[::2] % 2**26 * 2**27 + states[1::2] % 2**27) / 2.0**53
    return numbers


def _advanced(states: Words, power: int) -> Words:
    """Take 2**power steps. A step is linear in the bits, so each byte's share can be looked up."""
    shares = _tables(power)[np.arange(8), states.astype("<u8").view(np.uint8).reshape(-1, 8)]
    result: Words = np.bitwise_xor.reduce(shares, axis=1)
    return result


@cache
def _tables(power: int) -> Words:
    states = (np.arange(256, dtype=np.uint64) << 8 * np.arange(8, dtype=np.uint64)[:, None]).ravel()
    if power:
        return _advanced(_advanced(states, power - 1), power - 1).reshape(8, 256)
    states ^= states << 21
    states ^= states >> 35
    states ^= states << 4
    return states.reshape(8, 256)


def _scrambled(seed: int) -> int:
    """Hash the seed's eight bytes twice with MurmurHash3, for the two halves of the first state."""

    def rotated(word: int, bits: int) -> int:
        return (word << bits | word >> 32 - bits) & _MASK

    def murmur(state: int) -> int:
        for word in np.frombuffer(seed.to_bytes(8, "big"), "<u4").tolist():
            state ^= rotated(word * 0xCC9E2D51 & _MASK, 15) * 0x1B873593 & _MASK
            state = (rotated(state, 13) * 5 + 0xE6546B64) & _MASK
        state ^= 8
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            state = (state ^ state >> shift) * factor & _MASK
        return state

    low = murmur(0x3C074A61)
    return murmur(low) << 32 | low


@lru_cache(maxsize=8)
def _uuid_block(seed: int, block: int) -> NDArray[np.uint32]:
    """A Mersenne Twister cannot skip ahead, so each one is kept where its last block ended."""
    position, twister = _twisters.pop(seed, (block + 1, None))
    if position > block:
        position, twister = 0, np.random.RandomState([seed >> 32, seed & _MASK])
    for _ in range(position, block + 1):
        words: NDArray[np.uint32] = twister.randint(2**32, size=(_BLOCK_ROWS, 4), dtype=np.uint32)
    if len(_twisters) > 8:
        _twisters.clear()
    _twisters[seed] = block + 1, twister
    return words
