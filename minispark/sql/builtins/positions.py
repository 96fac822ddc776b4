"""The functions whose value depends on where a row is: its number, its file, and random numbers.

A random number follows from the seed and from the row's place, so a task that runs again draws the
same ones. Those of `rand` and `uuid` are Spark's wherever the partitions are.
"""

from __future__ import annotations

from collections.abc import Callable

from ..expressions import build as b
from ..expressions.build import DOUBLE, INT, LONG, STRING, Env
from ..expressions.typed import Expr, FileName, Position
from ..kernels import random_numbers
from ..types import DataType
from .registry import builtin, constant

SEEDED = frozenset({"rand", "random", "randn", "uuid"})
"""A call of these with no seed is given one when it is written, so that it keeps its numbers."""

_PARTITION, _ROW = Position(INT, False, "partition"), Position(LONG, False, "row")
_MIXED = "hash(xor(hash({0}), hash(hash({1}) // 2 + {2})))"


@builtin("spark_partition_id", shown="SPARK_PARTITION_ID()")
def _partition_id(env: Env) -> Expr:
    return _PARTITION


@builtin("monotonically_increasing_id")
def _increasing_id(env: Env) -> Expr:
    return b.op("((CAST({0} AS BIGINT) << 33) + {1})", LONG, _PARTITION, _ROW)


@builtin("input_file_name")
def _file_name(env: Env) -> Expr:
    return FileName(STRING, False)


def _hashed(seed: int, draw: int) -> Expr:
    """Return a number from 0 up to 1. Each `draw` gives another for the same row."""
    stream = b.op("hash({0}, {1})", LONG, b.literal(seed, LONG), b.literal(draw, INT))
    template = f"(CAST({_MIXED} >> 11 AS DOUBLE) / 9007199254740992e0)"
    return b.op(template, DOUBLE, stream, _PARTITION, _ROW)


@builtin("rand", "random", takes=[LONG], shown="rand({0})")
def _rand(env: Env, seed: Expr) -> Expr:
    return _drawn(env, random_numbers.uniform, DOUBLE, seed)


def _drawn(env: Env, function: Callable[..., object], kind: DataType, seed: Expr) -> Expr:
    seeds = (constant(env, seed, "a seed") or 0,)
    return b.kernel(function, kind, _PARTITION, _ROW, constants=seeds, takes_arrays=True)


@builtin("randn", takes=[LONG])
def _randn(env: Env, seed: Expr) -> Expr:
    draws = (_hashed(constant(env, seed, "a seed") or 0, draw) for draw in (1, 2))
    return b.op("(sqrt(-2 * ln(1 - {0})) * cos(2 * pi() * {1}))", DOUBLE, *draws)


@builtin("uuid", takes=[LONG], shown="uuid()")
def _uuid(env: Env, seed: Expr) -> Expr:
    return _drawn(env, random_numbers.random_uuid, STRING, seed)
