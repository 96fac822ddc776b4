"""The functions whose value depends on where a row is: its number, its file, and random numbers.

A random number is a hash of the seed and of the row's place. A task that runs again therefore draws
the same numbers, though they are not the ones that Spark draws.
"""

from __future__ import annotations

import string

from .. import types as t
from ..expressions import build as b
from ..expressions.build import DOUBLE, INT, LONG, STRING, Env
from ..expressions.casts import cast
from ..expressions.coercion import INTEGRAL
from ..expressions.typed import Expr, FileName, Position
from .registry import builtin, constant

SEEDED = frozenset({"rand", "random", "randn", "uuid"})
"""A call of these with no seed is given one when it is written, so that it keeps its numbers."""

_PARTITION, _ROW = Position(INT, False, "partition"), Position(LONG, False, "row")
_MIXED = "hash(xor(hash({0}), hash(hash({1}) // 2 + {2})))"
_BY_WIDTH = (*INTEGRAL, b.FLOAT, DOUBLE)


@builtin("spark_partition_id", shown="SPARK_PARTITION_ID()")
def _partition_id(env: Env) -> Expr:
    return _PARTITION


@builtin("monotonically_increasing_id")
def _increasing_id(env: Env) -> Expr:
    return b.op("((CAST({0} AS BIGINT) << 33) + {1})", LONG, _PARTITION, _ROW)


@builtin("input_file_name")
def _file_name(env: Env) -> Expr:
    return FileName(STRING, False)


def uniform(seed: int, draw: int = 0) -> Expr:
    """Return a number from 0 up to 1. Each `draw` gives another for the same row."""
    stream = b.op("hash({0}, {1})", LONG, b.literal(seed, LONG), b.literal(draw, INT))
    template = f"(CAST({_MIXED} >> 11 AS DOUBLE) / 9007199254740992e0)"
    return b.op(template, DOUBLE, stream, _PARTITION, _ROW)


@builtin("rand", "random", takes=[LONG], shown="rand({0})")
def _rand(env: Env, seed: Expr) -> Expr:
    return uniform(constant(env, seed, "a seed") or 0)


@builtin("randn", takes=[LONG])
def _randn(env: Env, seed: Expr) -> Expr:
    draws = (uniform(constant(env, seed, "a seed") or 0, draw) for draw in (1, 2))
    return b.op("(sqrt(-2 * ln(1 - {0})) * cos(2 * pi() * {1}))", DOUBLE, *draws)


@builtin("uuid", takes=[LONG], shown="uuid()")
def _uuid(env: Env, seed: Expr) -> Expr:
    digits = "md5(concat_ws(' ', {0}, {1}, {2}))"
    parts = "'(.{{8}})(.{{4}}).(...).(...)(.*)'"
    template = rf"regexp_replace({digits}, {parts}, '\1-\2-4\3-8\4-\5')"
    return b.op(template, STRING, seed, _PARTITION, _ROW)


@builtin("uniform", takes=[t.NumericType, t.NumericType, LONG], shown="uniform({0}, {1}, {2})")
def _between(env: Env, low: Expr, high: Expr, seed: Expr) -> Expr:
    if low.references or high.references:
        env.reject("the bounds must be constants", "DATATYPE_MISMATCH.NON_FOLDABLE_INPUT")
    kinds = [low.type, high.type]
    decimals = [kind for kind in kinds if isinstance(kind, t.DecimalType)]
    kind = max(kinds, key=_BY_WIDTH.index) if not decimals else max(decimals, key=_precision)
    kind = next((each for each in (DOUBLE, b.FLOAT) if each in kinds), kind)
    bounds = (cast(env, bound, DOUBLE) for bound in (low, high))
    drawn = b.op("({0} + ({1} - {0}) * {2})", DOUBLE, *bounds, _rand(env, seed))
    return b.retyped(cast(env, drawn, kind), kind, drawn.nullable)


def _precision(kind: t.DecimalType) -> int:
    return kind.precision


@builtin("randstr", takes=[INT, LONG])
def _random_string(env: Env, length: Expr, seed: Expr) -> Expr:
    count = constant(env, length, "a length") or 0
    if count < 0:
        env.reject("the length cannot be negative", "INVALID_PARAMETER_VALUE.LENGTH")
    alphabet = b.literal(string.digits + string.ascii_letters, STRING)
    letter = "{1}[CAST(hash(hash({0}) // 2 + n) % 62 AS BIGINT) + 1]"
    template = f"array_to_string(list_transform(range({count:d}), lambda n: {letter}), '')"
    return b.op(template, STRING, _rand(env, seed), alphabet)
