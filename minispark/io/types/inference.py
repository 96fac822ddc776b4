"""Infers the Python types of values. The driver merges the results of all tasks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from .records import as_dict, field_names, split_fields, without_numpy

# If dicts have more distinct keys than this, the keys are data and not the names of fields.
_MOST_KEYS = 1000
_FLAT = (bool, int, float, str, bytes, Decimal, datetime, date, time, timedelta)
NAMED, TUPLE, DICT, LIST = "record", "tuple", "dict", "list"
ZONED = "datetime with a zone"


@dataclass
class InferredType:
    """Summarises the values of a column or of a nested field, to choose a type that holds all."""

    kinds: set[str] = field(default_factory=set)
    """The names of the types that occur, as `kind_name` gives them. None is not counted."""
    fields: dict[Any, InferredType] = field(default_factory=dict)
    is_ragged: bool = False
    """Not all the records have all the fields."""
    keys: InferredType | None = None
    """This is set for dicts that cannot be records. `items` then describes their values."""
    items: InferredType | None = None
    lowest: int = 0
    highest: int = 0
    digits: int = 0
    scale: int = 0
    """`digits` and `scale` are the most digits that a Decimal has before and after its point."""
    has_doubles: bool = False
    """Some float is not one of NumPy's `float32`."""

    def add(self, other: InferredType) -> InferredType:
        if self.kinds and other.kinds and self.fields.keys() != other.fields.keys():
            self.is_ragged = True
        self.is_ragged |= other.is_ragged
        self.kinds |= other.kinds
        self.has_doubles |= other.has_doubles
        for name, inferred in other.fields.items():
            self.fields.setdefault(name, InferredType()).add(inferred)
        if other.keys:
            self.keys = (self.keys or InferredType()).add(other.keys)
        if other.items:
            self.items = (self.items or InferredType()).add(other.items)
        self.lowest, self.highest = min(self.lowest, other.lowest), max(self.highest, other.highest)
        self.digits, self.scale = max(self.digits, other.digits), max(self.scale, other.scale)
        return self

    def all_values(self) -> InferredType:
        """Merges the types of all the fields and items, as a map or a list would need."""
        return merged([*self.fields.values(), self.items])


def merged(types: Iterable[InferredType | None]) -> InferredType:
    return reduce(InferredType.add, filter(None, types), InferredType())


def infer_type(values: Sequence[Any]) -> InferredType:
    if not {np.float32, np.ndarray}.isdisjoint(map(type, values)):
        depths = {v.ndim for v in values if _is_float32(v) and v.size}
        if depths:
            rest = [value for value in values if not _is_float32(value)]
            return merged([*map(_float32_type, depths), infer_type(rest)])
    values, types = without_numpy(values)
    groups: dict[str, set[type]] = {}
    for kind in types:
        groups.setdefault(kind_name(kind), set()).add(kind)
    return merged(
        InferredType({name}, has_doubles=name == "float")
        if name in ("str", "float", "bool")
        else _infer_one_kind(name, [v for v in values if type(v) in kinds])
        for name, kinds in groups.items()
    )


def infer_row_type(rows: Sequence[Any]) -> InferredType:
    """Infers the type of whole rows: a list is a tuple of cells, and a dict is always a record."""
    given, (rows, types) = rows, without_numpy(rows)
    kinds = {TUPLE if (name := kind_name(kind)) == LIST else name for kind in types}
    records = kinds & {NAMED, TUPLE, DICT}
    if not records:
        return InferredType({"scalar"}, {"value": infer_type(given)})
    if kinds != records or any(row is None for row in rows):  # `column_layout` refuses this.
        return InferredType({"scalar", *records})
    if rows is not given:  # The cells of a float32 vector must keep their type.
        rows = [
            list(old) if _is_float32(old) else new for old, new in zip(given, rows, strict=True)
        ]
    columns, is_ragged = split_fields(rows)
    return InferredType(
        kinds, {name: infer_type(values) for name, values in columns.items()}, is_ragged
    )


def kind_name(kind: type) -> str:
    if kind in _FLAT:
        return kind.__name__
    if field_names(kind) is not None:
        return NAMED
    for base, name in ((tuple, TUPLE), (Mapping, DICT), (list, LIST), (bytearray, "bytes")):
        if issubclass(kind, base):
            return name
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _infer_one_kind(kind: str, values: list[Any]) -> InferredType:
    inferred = InferredType({kind})
    if kind == "int":
        inferred.lowest, inferred.highest = min(values), max(values)
    elif kind == "Decimal":
        for value in filter(Decimal.is_finite, values):
            inferred.digits = max(inferred.digits, value.adjusted() + 1)
            inferred.scale = max(inferred.scale, -int(value.as_tuple().exponent))
    elif kind in ("datetime", "time"):
        inferred.kinds = {
            kind if value.tzinfo is None else f"{kind} with a zone" for value in values
        }
    elif kind == LIST:
        inferred.items = infer_type(list(chain.from_iterable(values)))
    elif kind == DICT and not _are_names(set(chain.from_iterable(values))):
        inferred.keys = infer_type(list(chain.from_iterable(values)))
        inferred.items = infer_type([item for value in values for item in as_dict(value).values()])
    elif kind in (NAMED, TUPLE, DICT):
        columns, inferred.is_ragged = split_fields(values)
        inferred.fields = {name: infer_type(column) for name, column in columns.items()}
    return inferred


def _is_float32(value: Any) -> bool:
    return type(value) in (np.float32, np.ndarray) and value.dtype == np.float32


def _float32_type(depth: int) -> InferredType:
    return (
        InferredType({LIST}, items=_float32_type(depth - 1)) if depth else InferredType({"float"})
    )


def _are_names(keys: set[Any]) -> bool:
    return len(keys) <= _MOST_KEYS and all(type(key) is str for key in keys)
