"""Digests and checksums of bytes, and Spark's own hashes of whole rows."""

from __future__ import annotations

from .. import types as t
from ..expressions import build as b
from ..expressions.build import BINARY, INT, LONG, STRING, Env
from ..expressions.casts import cast
from ..expressions.coercion import holds
from ..expressions.typed import Expr, Literal
from ..kernels import hashes
from .registry import builtin


@builtin("md5", takes=[BINARY])
def _md5(env: Env, value: Expr) -> Expr:
    return b.op("md5({0})", STRING, value)


@builtin("sha", "sha1", takes=[BINARY])
def _sha1(env: Env, value: Expr) -> Expr:
    return b.op("sha1({0})", STRING, value)


@builtin("sha2", takes=[BINARY, INT])
def _sha2(env: Env, value: Expr, bits: Expr) -> Expr:
    if isinstance(bits, Literal) and bits.value in (0, 256):
        return b.op("sha256({0})", STRING, value, nullable=True)
    return b.kernel(hashes.sha2, STRING, value, bits, nullable=True)


@builtin("crc32", takes=[BINARY])
def _crc32(env: Env, value: Expr) -> Expr:
    return b.kernel(hashes.crc32, LONG, value)


@builtin("hash", "xxhash64")
def _hash(env: Env, first: Expr, *others: Expr) -> Expr:
    values = [cast(env, each, INT) if each.type == b.NULL else each for each in (first, *others)]
    if any(holds(value.type, t.MapType) for value in values):
        env.reject("equal maps could have different hashes", "DATATYPE_MISMATCH.HASH_MAP_TYPE")
    if any(holds(value.type, t.CalendarIntervalType) for value in values):
        env.refuse(f"{env.function} of a calendar interval", "cast it to a string")
    function, kind = (hashes.murmur3, INT) if env.function == "hash" else (hashes.xxhash64, LONG)
    return b.kernel(function, kind, *values, nullable=False, takes_arrays=True, takes_nulls=True)
