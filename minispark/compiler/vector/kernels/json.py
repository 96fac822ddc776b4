"""Kernels for `json.loads`, which build only the values that the function reads.

One pass checks the text and indexes its values on a tape. An object stays text until a member is
asked for, and is stored and shuffled as text, because parsing it again is quicker than pickling.
"""

from __future__ import annotations

import contextlib
import json
import operator
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ....columnar.column import (
    Column,
    Concatenate,
    ConstantColumn,
    ListColumn,
    NumberColumn,
    ObjectColumn,
    RecordColumn,
    TupleColumn,
)
from ....columnar.convert import from_rows
from ....columnar.guards import Fallback, fall_back_if, limit_bytes
from ....columnar.indexes import Array, Index, Mask
from ....columnar.native import json as loops
from ....columnar.strings import StringColumn, Utf8Buffer
from ....columnar.union import interleave, or_else
from ....util.stored_pickles import tagged
from ...passes.look_ups import Keys
from .dispatch import apply, constant, kernel, truth
from .text import needle

_MAX_SHAPES = 16
_MAX_KEYS = 62
_CONSTANTS = {loops.TRUE: True, loops.FALSE: False, loops.NULL: None}
# The tape counts in 32 bits, and may need three entries for each byte.
_MAX_BYTES = 1 << 29


class Values(NamedTuple):
    """Some values on a tape."""

    text: Utf8Buffer
    tape: Array
    tokens: Index

    @classmethod
    def parse(cls, documents: StringColumn) -> Values:
        """The token of a document that needs `json` itself is negative."""
        documents = documents.dense()
        size = int(documents.sizes().sum())
        fall_back_if(max(size, len(documents.text.bytes)) > _MAX_BYTES)
        most = (size + len(documents)) // 2 + 2 * loops.MAX_DEPTH
        tape, roots = np.empty(most * loops.TOKEN_SIZE, np.int32), np.empty(len(documents), np.intp)
        used = loops.parse(documents.text.padded, documents.starts, documents.ends, tape, roots)
        tape.resize(used, refcheck=False)
        return cls(documents.text, tape, roots)

    def at(self, tokens: Index) -> Values:
        return Values(self.text, self.tape, tokens)

    def field(self, number: int) -> Index:
        return self.tape[number:].take(self.tokens).astype(np.intp)

    def texts(self, start: int = loops.START, end: int = loops.END) -> StringColumn:
        return StringColumn(self.text, self.field(start), self.field(end))

    def members(self) -> tuple[Values, Index]:
        """Returns the members of these objects or arrays, and the offsets of each one's."""
        most = int((self.field(loops.NEXT) - self.tokens).sum()) // loops.TOKEN_SIZE
        found, offsets = np.empty(most, np.intp), np.zeros(len(self.tokens) + 1, np.intp)
        loops.members(self.tape, self.tokens, found, offsets)
        return self.at(found[: offsets[-1]]), offsets

    def column(self) -> Column:
        if not len(self.tokens):
            return ConstantColumn(None, 0)
        kinds = self.tape.take(self.tokens)
        if kinds.min() == kinds.max():
            return self._of_kind(int(kinds[0]))
        present = np.flatnonzero(np.bincount(kinds)).tolist()
        groups = ((kind, np.flatnonzero(kinds == kind)) for kind in present)
        return interleave([(rows, self.at(self.tokens[rows])._of_kind(k)) for k, rows in groups])

    def _tuples(self, offsets: Index) -> Column:
        if not 0 < (width := offsets[1]) <= _MAX_KEYS or (np.diff(offsets) != width).any():
            return ListColumn(self.column(), offsets[:-1], offsets[1:], tuple)
        return TupleColumn([self.at(self.tokens[n::width]).column() for n in range(width)])

    def _of_kind(self, kind: int) -> Column:
        if kind in _CONSTANTS:
            return ConstantColumn(_CONSTANTS[kind], len(self.tokens))
        if kind in (loops.ARRAY, loops.TUPLE):
            items, offsets = self.members()
            if kind == loops.TUPLE:
                return items._tuples(offsets)
            return ListColumn(items.column(), offsets[:-1], offsets[1:])
        texts = self.texts()
        match kind:
            case loops.OBJECT:
                return JsonColumn(texts, self)
            case loops.STRING:
                return StringColumn(self.text, texts.starts + 1, texts.ends - 1)
            case loops.ESCAPED:
                return from_rows(_decoded(texts))
        return apply(int if kind == loops.INTEGER else float, [texts])


def _decoded(documents: StringColumn) -> list[Any]:
    """Parses valid documents. msgspec is the quicker, but refuses some, like lone surrogates."""
    import msgspec

    texts, values = documents.rows(), list[Any]()
    decoded = map(msgspec.json.decode, texts)
    while len(values) < len(texts):
        try:
            values.extend(decoded)
        except ValueError:
            values.append(json.loads(texts[len(values)]))
    return values


class JsonColumn(Column):
    """Dicts, as the texts of JSON objects that have been checked."""

    makes_mutable_rows = True

    def __init__(
        self,
        texts: StringColumn,
        values: Values | None = None,
        members: dict[str, Column] | None = None,
    ) -> None:
        """`members` has, for some keys, whether each row has the key, and its value or None."""
        self._texts = texts
        self._values = values
        self._members = members or {}

    @property
    def values(self) -> Values:
        if self._values is None:
            self._values = Values.parse(self._texts)
        return self._values

    def __len__(self) -> int:
        return len(self._texts)

    @property
    def kind(self) -> Any:
        return JsonColumn

    @property
    def nbytes(self) -> int:
        return 3 * self._texts.nbytes + sum(member.nbytes for member in self._members.values())

    @property
    def recipe(self) -> tuple[object, Sequence[Column]]:
        return "json", [self._texts]

    def rows(self) -> list[Any]:
        return _decoded(self._texts)

    def take(self, rows: Index | slice) -> JsonColumn:
        values = self._values and self._values.at(self._values.tokens[rows])
        members = {key: member.take(rows) for key, member in self._members.items()}
        return JsonColumn(self._texts.take(rows), values, members)

    def packed(self) -> JsonColumn:
        members = {key: member.packed() for key, member in self._members.items()}
        return JsonColumn(self._texts.packed(), None, members)

    @classmethod
    def join(cls, parts: Sequence[JsonColumn], concatenate: Concatenate) -> JsonColumn:
        texts = StringColumn.join([part._texts for part in parts], concatenate)
        keys = set.intersection(*(set(part._members) for part in parts))
        members = {key: concatenate([part._members[key] for part in parts]) for key in keys}
        known = [part._values for part in parts if part._values]
        if len(known) < len(parts) or any(each.tape is not known[0].tape for each in known):
            return JsonColumn(texts, None, members)
        tokens = np.concatenate([each.tokens for each in known])
        return JsonColumn(texts, known[0].at(tokens), members)

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("json objects", self._texts)

    @cached_property
    def records(self) -> Column:
        """The same rows with a column for each key. Rows of rare shapes become objects."""
        pieces, left = list[tuple[Index, Column]](), np.arange(len(self))
        while len(left) and len(pieces) < _MAX_SHAPES:
            text, tape, tokens = self.values.at(self.values.tokens[left])
            is_alike = np.empty(len(left), bool)
            loops.have_keys_of_first(text.padded, tape, tokens, is_alike.view(np.uint8))
            pieces.append((left[is_alike], self.take(left[is_alike])._of_one_shape()))
            left = left[~is_alike]
        if len(left):
            pieces.append((left, ObjectColumn.of(self.take(left).rows())))
        return interleave(pieces)

    def _of_one_shape(self) -> Column:
        members, offsets = self.values.members()
        if not 0 < (width := offsets[1]) <= _MAX_KEYS:
            return ObjectColumn.of(self.rows())
        names = members.at(members.tokens[:width]).texts(loops.KEY, loops.KEY_END).rows()
        fields = {k: members.at(members.tokens[n::width]).column() for n, k in enumerate(names)}
        return RecordColumn(tuple(fields), TupleColumn(list(fields.values())), dict)

    def find(self, key: Column) -> Index:
        """Returns the token of each row's value for a key, or -1."""
        wanted, found = needle(key), np.empty(len(self), np.intp)
        text, tape, tokens = self.values
        padded = np.frombuffer(wanted + bytes(8), np.uint8)
        loops.look_up(text.padded, tape, tokens, padded, len(wanted), found)
        return found

    def look_up(self, key: Column) -> tuple[Column, Mask]:
        """Returns the values of a key where it is present, and the mask of those rows."""
        if isinstance(member := self._members.get(constant(key, str)), TupleColumn):
            is_present = truth(member.fields[0])
            return member.fields[1].where(is_present), is_present
        is_present = (found := self.find(key)) >= 0
        return self.values.at(found.compress(is_present)).column(), is_present


def with_members(column: Column, keys: Keys) -> Column:
    """Returns the same rows. If they are JSON objects, these look-ups will need no second parse."""
    if not isinstance(column, JsonColumn):
        return column
    members: dict[str, Column] = {}
    for key, inner in keys.items():
        with contextlib.suppress(Fallback):
            values, is_present = column.look_up(ConstantColumn(key, 1))
            values = or_else(with_members(values, inner), is_present)
            members[key] = TupleColumn([NumberColumn(is_present), values])
    return JsonColumn(column._texts, column._values, members)


@kernel(json.loads, first=StringColumn)
def _loads(documents: StringColumn, /) -> Column:
    limit_bytes(documents.nbytes)
    values = Values.parse(documents)
    fall_back_if(values.tokens < 0)
    return values.column()


@kernel(operator.getitem, first=JsonColumn)
def _getitem(documents: JsonColumn, key: Column) -> Column:
    values, is_present = documents.look_up(key)
    fall_back_if(~is_present)
    return values


@kernel("get", first=JsonColumn)
def _get(documents: JsonColumn, key: Column, default: Column | None = None, /) -> Column:
    return or_else(*documents.look_up(key), default)


@kernel(operator.contains, first=JsonColumn)
def _contains(documents: JsonColumn, key: Column) -> Column:
    return NumberColumn(documents.find(key) >= 0)


@kernel(bool, operator.truth, first=JsonColumn)
def _bool(documents: JsonColumn, /) -> Column:
    values = documents.values
    return NumberColumn(values.field(loops.NEXT) > values.tokens + loops.TOKEN_SIZE)
