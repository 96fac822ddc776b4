"""Chooses the Arrow type of each column, and warns or fails if that would change a value."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal

import pyarrow as pa

from .arrow_batch import AS_DICT, AS_TUPLE
from .column_layout import ColumnLayout
from .inference import DICT, LIST, NAMED, TUPLE, ZONED, InferredType, merged
from .schema import ARROW_TYPES

_NATURAL = {kind.__name__: arrow for kind, arrow in ARROW_TYPES.items()}
_NATURAL[ZONED] = pa.timestamp("us", "UTC")
_DECIMAL128_DIGITS = 38
_DECIMAL256_DIGITS = 76

Warn = Callable[[str], None]


def arrow_schema(layout: ColumnLayout, warn: Warn) -> pa.Schema:
    fields = []
    for name, _, inferred, declared in layout.columns:
        if declared is None or (declared is datetime and inferred.kinds == {ZONED}):
            kind = _type(inferred, name, warn)
        elif declared is Decimal:
            kind = _decimal(inferred, name)
        else:
            kind = ARROW_TYPES.get(declared, declared)
        fields.append((name, kind))
    return pa.schema(fields)


def _type(inferred: InferredType, path: str, warn: Warn) -> pa.DataType:
    kinds = inferred.kinds
    if not kinds:
        return pa.null()
    if kinds == {"int"}:
        return _integer(inferred, path, warn)
    if kinds == {"int", "float"}:
        warn(
            f"column {path!r} has both ints and floats, and all become floats; "
            "give it the type float in schema= to confirm that"
        )
        return pa.float64()
    if kinds == {"float"} and not inferred.has_doubles:
        return pa.float32()
    if kinds == {"Decimal"}:
        return _decimal(inferred, path)
    if kinds == {LIST}:
        return pa.list_(_type(inferred.items or InferredType(), f"{path}[]", warn))
    if kinds <= {NAMED, DICT} or kinds == {TUPLE}:
        return _compound(inferred, path, warn)
    if len(kinds) == 1 and (natural := _NATURAL.get(*kinds)):
        return natural
    found = " and ".join(sorted(kinds))
    what = "but a column has one type" if len(kinds) > 1 else "for which Arrow has no type"
    raise TypeError(f"column {path!r} holds {found}, {what}; convert its values with map")


def _integer(inferred: InferredType, path: str, warn: Warn) -> pa.DataType:
    if inferred.lowest >= -(2**63) and inferred.highest < 2**63:
        return pa.int64()
    if inferred.lowest >= 0 and inferred.highest < 2**64:
        return pa.uint64()
    kind = _decimal(inferred, path)
    warn(
        f"column {path!r} has ints beyond 64 bits, and all become Decimals; "
        "give it the type Decimal in schema= to confirm that"
    )
    return kind


def _decimal(inferred: InferredType, path: str) -> pa.DataType:
    largest = Decimal(max(inferred.highest, -inferred.lowest))
    precision = max(inferred.digits, largest.adjusted() + 1) + inferred.scale
    if precision <= _DECIMAL128_DIGITS:
        return pa.decimal128(_DECIMAL128_DIGITS, inferred.scale)
    if precision <= _DECIMAL256_DIGITS:
        return pa.decimal256(_DECIMAL256_DIGITS, inferred.scale)
    raise ValueError(
        f"column {path!r} needs {precision} digits, and Arrow holds {_DECIMAL256_DIGITS}; "
        "convert its values to str with map"
    )


def _compound(inferred: InferredType, path: str, warn: Warn) -> pa.DataType:
    """Chooses a struct for records with fixed fields, and otherwise a map or a list."""
    if inferred.keys:
        keys = merged([inferred.keys, InferredType({"str"} if inferred.fields else set())])
        return pa.map_(_type(keys, f"{path} keys", warn), _type(inferred.all_values(), path, warn))
    if inferred.kinds == {DICT} and (inferred.is_ragged or not inferred.fields):
        warnings: list[str] = []
        with suppress(TypeError):
            values = _type(inferred.all_values(), path, warnings.append)
            if not warnings:
                return pa.map_(pa.string(), values)
    if inferred.kinds == {TUPLE} and (inferred.is_ragged or not inferred.fields):
        warn(f"column {path!r} has tuples of no one length, and all become lists")
        return pa.list_(_type(inferred.all_values(), f"{path}[]", warn))
    if inferred.is_ragged:
        warn(
            f"not every value of column {path!r} has all of {list(inferred.fields)}; None fills in"
        )
    marker = None if NAMED in inferred.kinds else AS_DICT if DICT in inferred.kinds else AS_TUPLE
    return pa.struct(
        pa.field(name, _type(inner, f"{path}.{name}", warn), metadata=marker)
        for name, inner in inferred.fields.items()
    )
