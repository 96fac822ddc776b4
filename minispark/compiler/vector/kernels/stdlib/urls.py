"""Kernels for `urllib.parse`. They take URLs of printable ASCII without spaces or brackets."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import Any
from urllib import parse

import numpy as np

from .....columnar.column import (
    Column,
    Concatenate,
    ConstantColumn,
    ListColumn,
    NumberColumn,
    ObjectColumn,
    TupleColumn,
)
from .....columnar.convert import from_rows
from .....columnar.guards import fall_back_if
from .....columnar.indexes import Index, Mask
from .....columnar.strings import StringColumn, Utf8Buffer
from .....columnar.union import choose, interleave
from ....primitives import Attribute, Method
from ..dispatch import apply, constant, kernel, truth
from ..text import without

_UNUSUAL = bytes(code for code in range(256) if not 32 < code < 127 or code in b"[]")
_NOT_LOWER = bytes(code for code in range(256) if not bytes([code]).islower())
_HEX = np.array(
    [int(chr(c), 16) if chr(c) in "0123456789abcdefABCDEF" else 256 for c in range(256)]
)


def _split_url(has_params: bool, strings: StringColumn, /) -> Column:
    text, starts, ends = strings.text, strings.starts, strings.ends
    # Parameters, which follow a semicolon, are rare and depend on the scheme.
    is_odd = text.scan(_UNUSUAL + b";" * has_params, starts, ends) < ends
    colons = text.scan(b":/?#", starts, ends)
    has_scheme = (colons < ends) & (text.padded[colons] == ord(":"))
    if has_scheme.any():
        is_odd |= has_scheme & ((text.scan(_NOT_LOWER, starts, ends) < colons) | (colons == starts))
    fall_back_if(is_odd)
    after = np.where(has_scheme, colons + 1, starts)
    has_host = (after + 2 <= ends) & text.has_at(after, b"//")
    host = after + 2 * has_host
    path = np.where(has_host, text.scan(b"/?#", host, ends), host) if has_host.any() else host
    fragment = text.scan(b"#", path, ends)
    query = text.scan(b"?", path, fragment)
    bounds = [
        (starts, np.where(has_scheme, colons, starts)),
        (host, path),
        (path, query),
        *[(query, query)] * has_params,
        (np.minimum(query + 1, fragment), fragment),
        (np.minimum(fragment + 1, ends), ends),
    ]
    fields = [StringColumn(text, *pair) for pair in bounds]
    return TupleColumn(fields, parse.ParseResult if has_params else parse.SplitResult)


kernel(parse.urlparse, first=StringColumn)(partial(_split_url, True))
kernel(parse.urlsplit, first=StringColumn)(partial(_split_url, False))


@kernel(Attribute, first=TupleColumn)
def _hostname(urls: TupleColumn, name: Column) -> Column | None:
    if urls.cls not in (parse.ParseResult, parse.SplitResult) or constant(name, str) != "hostname":
        return None
    if not isinstance(hosts := urls.fields[1], StringColumn):
        return None
    fall_back_if(hosts.text.scan(b"@[%", hosts.starts, hosts.ends) < hosts.ends)
    hosts = StringColumn(hosts.text, hosts.starts, hosts.text.scan(b":", hosts.starts, hosts.ends))
    return choose(
        hosts.sizes() > 0, apply(Method("lower"), [hosts]), ConstantColumn(None, len(urls))
    )


def _unquoted(has_plus: bool, strings: StringColumn, /) -> Column:
    """Decodes the escapes of ASCII characters. Python decodes the rows that have any other."""
    if (
        strings.text.scan(b"%+"[: 1 + has_plus], strings.starts, strings.ends) == strings.ends
    ).all():
        return strings
    strings = strings.packed()
    data, padded = strings.text.bytes.copy(), strings.text.padded
    if has_plus:
        data[data == ord("+")] = ord(" ")
    escapes = np.flatnonzero(data == ord("%"))
    owners = np.searchsorted(strings.ends, escapes, side="right")
    codes = 16 * _HEX[padded[escapes + 1]] + _HEX[padded[escapes + 2]]
    is_plain = (codes < 0x80) & (escapes + 3 <= strings.ends[owners])
    escapes, dropped = escapes[is_plain], np.zeros(len(data), bool)
    data[escapes] = codes[is_plain]
    dropped[escapes + 1] = dropped[escapes + 2] = True
    result = without(StringColumn(Utf8Buffer(data), strings.starts, strings.ends), dropped)
    if is_plain.all():
        return result
    is_odd = np.bincount(owners[~is_plain], minlength=len(strings)) > 0
    odd, usual = np.flatnonzero(is_odd), np.flatnonzero(~is_odd)
    values = map(parse.unquote_plus if has_plus else parse.unquote, strings.take(odd).rows())
    return interleave([(usual, result.take(usual)), (odd, from_rows(list(values)))])


kernel(parse.unquote, first=StringColumn)(partial(_unquoted, False))
kernel(parse.unquote_plus, first=StringColumn)(partial(_unquoted, True))


@kernel(parse.parse_qsl, first=StringColumn)
def _pairs(queries: StringColumn, /) -> ListColumn:
    fields = apply(Method("split"), [queries.packed(), ConstantColumn("&", len(queries))])
    assert isinstance(fields, ListColumn)
    items = fields.flat()
    assert isinstance(items, StringColumn)
    signs = items.text.scan(b"=", items.starts, items.ends)
    kept = np.flatnonzero(signs + 1 < items.ends)  # A field without a value is left out.
    names = StringColumn(items.text, items.starts[kept], signs[kept])
    values = StringColumn(items.text, signs[kept] + 1, items.ends[kept])
    counts = np.bincount(fields.owners()[kept], minlength=len(queries))
    return ListColumn.of(TupleColumn([_unquoted(True, names), _unquoted(True, values)]), counts)


class QueryColumn(Column):
    """The dicts that `parse_qs` returns, as the lists of pairs that they are made from."""

    makes_mutable_rows = True

    def __init__(self, pairs: ListColumn) -> None:
        self.pairs = pairs

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def kind(self) -> Any:
        return QueryColumn

    @property
    def children(self) -> Sequence[Column]:
        return (self.pairs,)

    def rows(self) -> list[Any]:
        queries: list[dict[str, list[str]]] = [{} for _ in range(len(self))]
        for row, (name, value) in zip(
            self.pairs.owners().tolist(), self.pairs.flat().rows(), strict=True
        ):
            queries[row].setdefault(name, []).append(value)
        return queries

    def take(self, rows: Index | slice) -> QueryColumn:
        return QueryColumn(self.pairs.take(rows))

    def packed(self) -> QueryColumn:
        return QueryColumn(self.pairs.packed())

    @classmethod
    def join(cls, parts: Sequence[QueryColumn], concatenate: Concatenate) -> QueryColumn:
        return QueryColumn(ListColumn.join([part.pairs for part in parts], concatenate))

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectColumn.of(self.rows()).__reduce__()

    def values(self, key: Column) -> tuple[ListColumn, Mask]:
        """Returns each row's values of a name, and the rows that have any."""
        name, pairs = constant(key, str), self.pairs.flat()
        assert isinstance(pairs, TupleColumn)
        names, values = pairs.fields
        is_wanted = (
            truth(apply(operator.eq, [names, ConstantColumn(name, len(names))]))
            if len(names)
            else np.zeros(0, bool)
        )
        counts = np.bincount(self.pairs.owners()[is_wanted], minlength=len(self))
        return ListColumn.of(values.where(is_wanted), counts), counts > 0


@kernel(parse.parse_qs, first=StringColumn)
def _parse_qs(queries: StringColumn, /) -> Column:
    return QueryColumn(_pairs(queries))


@kernel(operator.getitem, first=QueryColumn)
def _getitem(queries: QueryColumn, key: Column, /) -> Column:
    values, is_present = queries.values(key)
    fall_back_if(~is_present)
    return values


@kernel("get", first=QueryColumn)
def _get(queries: QueryColumn, key: Column, default: Column | None = None, /) -> Column:
    values, is_present = queries.values(key)
    return choose(
        is_present, values, ConstantColumn(None, len(key)) if default is None else default
    )


@kernel(operator.contains, first=QueryColumn)
def _contains(queries: QueryColumn, key: Column, /) -> Column:
    return NumberColumn(queries.values(key)[1])


@kernel(bool, operator.truth, first=QueryColumn)
def _bool(queries: QueryColumn, /) -> Column:
    return NumberColumn(queries.pairs.lengths() > 0)
