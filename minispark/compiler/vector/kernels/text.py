"""Kernels for `str`: length, indexing, comparison, searching, stripping and joining."""

from __future__ import annotations

import operator
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np

from ....columnar import arrow_compute
from ....columnar.column import Column, ConstantColumn, ListColumn, NumberColumn, RecordColumn
from ....columnar.convert import from_rows
from ....columnar.dictionary import DictionaryEncoder
from ....columnar.guards import Fallback, fall_back_if, limit_bytes
from ....columnar.indexes import Index, Mask, offsets_of, positions_of
from ....columnar.native import text as loops
from ....columnar.strings import StringColumn, Utf8Buffer
from ....columnar.union import expanded
from ... import primitives
from .arithmetic import COMPARISONS, whole
from .dispatch import apply, constant, kernel

_MAX_STRIP_PASSES = 64
_FAR = 2**61
_WIDTH_BY_FIRST_BYTE = np.repeat([1, 2, 3, 4], [0xC0, 0x20, 0x10, 0x10])


def needle(column: Column | None) -> bytes:
    """Returns a constant, non-empty string as UTF-8. Raises Fallback for any other operand."""
    try:
        encoded: bytes = constant(column, str).encode()
    except UnicodeEncodeError:
        raise Fallback from None
    fall_back_if(not encoded)
    return encoded


def within(positions: Index, starts: Index, ends: Index) -> tuple[Index, Index]:
    """Returns, for each range, the first and the end of the sorted `positions` that fall in it."""
    each, rest = divmod(len(positions), max(1, len(starts)))
    if each and not rest:  # Rows often have the same number of separators.
        firsts, lasts = positions[::each], positions[each - 1 :: each]
        is_inside = (firsts >= starts).all() and (lasts < ends).all()
        if is_inside and (lasts[:-1] < starts[1:]).all() and (firsts[1:] >= ends[:-1]).all():
            low = np.arange(0, len(positions), each)
            return low, low + each
    low = np.searchsorted(positions, starts)
    return low, np.maximum(low, np.searchsorted(positions, ends))


def occurrences(strings: StringColumn, wanted: bytes) -> tuple[Index, Index, Index]:
    """Returns the positions of `wanted` in the buffer, and each row's range of them."""
    positions = strings.text.find(wanted)
    return positions, *within(positions, strings.starts, strings.ends - (len(wanted) - 1))


def fall_back_on_overlaps(positions: Index, wanted: bytes) -> None:
    fall_back_if(len(wanted) > 1 and bool((np.diff(positions) < len(wanted)).any()))


def rows_with(strings: StringColumn, mask: Mask) -> Mask:
    """Marks the rows that have a byte in the mask."""
    low, high = within(positions_of(mask), strings.starts, strings.ends)
    return high > low


def character_counts(strings: StringColumn) -> Index:
    if strings.text.is_ascii:
        return strings.sizes()
    counts = np.empty(len(strings), np.intp)
    loops.count_characters(strings.text.padded, strings.starts, strings.ends, counts)
    return counts


def _cut(strings: StringColumn, first: Any, end: Any) -> StringColumn:
    """Returns characters `first` to `end` of each row, which must be in range."""
    text, base = strings.text, strings.text.characters_before(strings.starts)
    if text.is_ascii:
        return StringColumn(text, base + first, base + end)
    return StringColumn(
        text, text.character_starts[base + first], text.character_starts[base + end]
    )


def positions_in(index: Column, lengths: Any) -> Any:
    """Returns the indexes counted from the start, or None if they are not integers."""
    values = whole(index)
    if values is None:
        return None
    fall_back_if((values >= lengths) | (values < -lengths))
    return values if values.min(initial=0) >= 0 else np.where(values < 0, values + lengths, values)


def slice_bounds(index: Column, lengths: Any) -> tuple[Any, Any] | None:
    """Returns the clamped start and end of a slice with no step, or None for any other index."""
    if isinstance(index, ConstantColumn) and type(index.value) is slice:
        cut = index.value
        parts: Any = [ConstantColumn(part, len(index)) for part in (cut.start, cut.stop, cut.step)]
    elif isinstance(index, RecordColumn) and index.cls is slice:
        parts = index.values.fields
    else:
        return None
    if constant(parts[2], int, type(None)) not in (None, 1):
        return None
    bounds = []
    for part, default in zip(parts[:2], (0, _FAR), strict=True):
        is_absent = isinstance(part, ConstantColumn) and part.value is None
        values = np.asarray(default) if is_absent else whole(part)
        if values is None:
            return None
        bounds.append(np.clip(np.where(values < 0, values + lengths, values), 0, lengths))
    return bounds[0], np.maximum(*bounds)


@kernel(len, first=StringColumn)
def _len(strings: StringColumn) -> Column:
    return NumberColumn(character_counts(strings))


@kernel(bool, operator.truth, first=StringColumn)
def _bool(strings: StringColumn) -> Column:
    return NumberColumn(strings.ends > strings.starts)


@kernel(operator.getitem, first=StringColumn)
def _getitem(strings: StringColumn, index: Column) -> Column | None:
    if isinstance(index, ConstantColumn) and type(index.value) is int and index.value == 0:
        fall_back_if(strings.starts == strings.ends)  # Initials are common, and need no counting.
        widths = _WIDTH_BY_FIRST_BYTE.take(strings.text.padded[strings.starts])
        return StringColumn(strings.text, strings.starts, strings.starts + widths)
    lengths = character_counts(strings)
    if (bounds := slice_bounds(index, lengths)) is not None:
        return _cut(strings, *bounds)
    at = positions_in(index, lengths)
    return None if at is None else _cut(strings, at, at + 1)


def _equal_to(strings: StringColumn, value: str) -> Mask:
    wanted = needle(ConstantColumn(value, 1)) if value else b""
    equal: Mask = (strings.sizes() == len(wanted)) & strings.text.has_at(strings.starts, wanted)
    return equal


def _compare(function: Any, left: Column, right: Column) -> Column | None:
    if not isinstance(left, StringColumn) and not isinstance(right, StringColumn):
        return None
    strings, other = (left, right) if isinstance(left, StringColumn) else (right, left)
    assert isinstance(strings, StringColumn)
    if function in (operator.eq, operator.ne) and isinstance(other, ConstantColumn):
        if other.value is None:
            return ConstantColumn(function is operator.ne, len(strings))
        equal = _equal_to(strings, constant(other, str))
        return NumberColumn(equal if function is operator.eq else ~equal)
    left, right = expanded(left), expanded(right)
    if not isinstance(left, StringColumn) or not isinstance(right, StringColumn):
        return None
    # The order of UTF-8 bytes is the order of code points.
    return NumberColumn(function(left.compared(right), 0))


for _function in COMPARISONS:
    kernel(_function)(partial(_compare, _function))


@kernel(operator.contains, first=StringColumn)
def _contains(strings: StringColumn, part: Column) -> Column:
    _, low, high = occurrences(strings.dense(), needle(part))
    return NumberColumn(high > low)


@kernel(operator.contains, first=ConstantColumn)
def _is_one_of(options: ConstantColumn, strings: Column) -> Column | None:
    values = options.value
    if not isinstance(strings, StringColumn) or type(values) not in (
        tuple,
        list,
        set,
        frozenset,
        dict,
    ):
        return None
    if not 0 < len(values) <= len(strings) // 8 + 4 or set(map(type, values)) != {str}:
        return None
    if len(values) <= 2:
        return NumberColumn(np.logical_or.reduce([_equal_to(strings, value) for value in values]))
    members = from_rows(list(values))
    if not isinstance(members, StringColumn):
        return None
    (encoder := DictionaryEncoder()).numbers(members)
    return NumberColumn(encoder.numbers(strings, adding=False) > 0)


def _has_affix(at_end: bool, strings: StringColumn, affix: Column) -> Mask:
    options = constant(affix, str, tuple)
    found = np.zeros(len(strings), bool)
    for option in options if isinstance(options, tuple) else [options]:
        wanted = needle(ConstantColumn(option, 1))
        positions = strings.ends - len(wanted) if at_end else strings.starts
        found |= (strings.sizes() >= len(wanted)) & strings.text.has_at(positions, wanted)
    return found


@kernel("startswith", first=StringColumn)
def _startswith(strings: StringColumn, prefix: Column, /) -> Column:
    return NumberColumn(_has_affix(False, strings, prefix))


@kernel("endswith", first=StringColumn)
def _endswith(strings: StringColumn, suffix: Column, /) -> Column:
    return NumberColumn(_has_affix(True, strings, suffix))


@kernel("removeprefix", first=StringColumn)
def _removeprefix(strings: StringColumn, prefix: Column, /) -> Column:
    cut = len(needle(prefix)) * _has_affix(False, strings, prefix)
    return StringColumn(strings.text, strings.starts + cut, strings.ends)


@kernel("removesuffix", first=StringColumn)
def _removesuffix(strings: StringColumn, suffix: Column, /) -> Column:
    cut = len(needle(suffix)) * _has_affix(True, strings, suffix)
    return StringColumn(strings.text, strings.starts, strings.ends - cut)


def _find(
    from_end: bool, must_exist: bool, strings: StringColumn, part: Column, /, *bounds: Column
) -> Column | None:
    first = 0
    if bounds:
        nothing = ConstantColumn(None, len(strings))
        limits = apply(slice, [*bounds, nothing][:2])
        if len(bounds) > 2 or not (found := slice_bounds(limits, character_counts(strings))):
            return None
        strings, first = _cut(strings, *found), found[0]
    strings = strings.dense()
    positions, low, high = occurrences(strings, needle(part))
    fall_back_if(must_exist & (high == low))
    at = np.append(positions, 0)[high - 1 if from_end else low]
    index = strings.text.characters_before(at) - strings.text.characters_before(strings.starts)
    return NumberColumn(np.where(high > low, first + index, -1))


for _name in ("find", "rfind", "index", "rindex"):
    kernel(_name, first=StringColumn)(partial(_find, _name[0] == "r", "index" in _name))


@kernel("count", first=StringColumn)
def _count(strings: StringColumn, part: Column, /) -> Column:
    wanted = needle(part)
    positions, low, high = occurrences(strings.dense(), wanted)
    fall_back_on_overlaps(positions, wanted)
    return NumberColumn(high - low)


def strip(
    left: bool, right: bool, strings: StringColumn, characters: Column | None = None, /
) -> StringColumn:
    chosen = constant(characters, str, type(None))
    strings = strings.dense()
    strippable = strings.text.table(str.isspace if chosen is None else chosen.__contains__)
    starts, ends = strings.starts.copy(), strings.ends.copy()
    for moving, step, look in [(starts, 1, 0)] * left + [(ends, -1, -1)] * right:
        rows = np.flatnonzero(strippable(moving + look) & (starts < ends))
        for _ in range(_MAX_STRIP_PASSES):
            if not len(rows):
                break
            moving[rows] += step
            rows = rows[strippable(moving[rows] + look) & (starts[rows] < ends[rows])]
        fall_back_if(len(rows) and np.isin(np.arange(len(strings)), rows))
    return StringColumn(strings.text, starts, ends)


kernel("strip", first=StringColumn)(partial(strip, True, True))
kernel("lstrip", first=StringColumn)(partial(strip, True, False))
kernel("rstrip", first=StringColumn)(partial(strip, False, True))


def without(strings: StringColumn, mask: Mask) -> StringColumn:
    """Returns the strings with the bytes in the mask deleted."""
    if not mask.any():
        return strings
    limit_bytes(strings.nbytes)
    offsets, kept = np.zeros(len(strings) + 1, np.intp), np.empty(strings.nbytes, np.uint8)
    loops.delete(
        strings.text.padded, strings.starts, strings.ends, mask.view(np.uint8), kept, offsets
    )
    return StringColumn.at(Utf8Buffer(kept[: offsets[-1]]), offsets)


@kernel("replace", first=StringColumn)
def _replace(strings: StringColumn, old: Column, new: Column, /) -> Column:
    wanted, replacement = needle(old), needle(new) if constant(new, str) else b""
    if len(wanted) == 1 and len(replacement) <= 1:
        strings = strings.dense()
        found = strings.text.bytes == wanted[0]
        if not replacement:
            return without(strings, found)
        changed = strings.text.bytes ^ (found.view(np.uint8) * np.uint8(wanted[0] ^ replacement[0]))
        return StringColumn(Utf8Buffer(changed), strings.starts, strings.ends)
    if (growth := len(replacement) - len(wanted)) > 0:
        _, low, high = occurrences(strings.dense(), wanted)
        limit_bytes(growth * int((high - low).sum()))
    options = arrow_compute.kernels().ReplaceSubstringOptions(wanted, replacement)
    return StringColumn.from_arrow(
        arrow_compute.call("replace_substring", strings.to_arrow(), options=options)
    )


@lru_cache(maxsize=256)
def _single(text: str) -> Column:
    return expanded(ConstantColumn(text, 1))


@kernel(primitives.concatenate)
def _joined(*columns: Column) -> Column | None:
    given = (_single(constant(c, str)) if isinstance(c, ConstantColumn) else c for c in columns)
    parts = [part for part in given if isinstance(part, StringColumn)]
    if len(parts) < len(columns):
        return None
    sizes = [part.sizes() for part in parts]
    offsets = offsets_of(reduce(np.add, sorted(sizes, key=len)))
    limit_bytes(offsets[-1])
    text, starts = parts[0].placed(offsets[:-1], offsets[-1]), offsets[:-1].copy()
    for part, before in zip(parts[1:], sizes, strict=False):
        part.fill(text, np.add(starts, before, out=starts))
    return StringColumn.at(text, offsets)


@kernel(operator.add)
def _add(left: Column, right: Column) -> Column | None:
    return _joined(left, right) if StringColumn in (type(left), type(right)) else None


@kernel("join", first=ConstantColumn)
def _join(separator: ConstantColumn, lists: Column, /) -> Column | None:
    items = expanded(lists.flat()) if isinstance(lists, ListColumn) else None
    if not isinstance(lists, ListColumn) or not isinstance(items, StringColumn):
        return None
    # Every item is followed by a separator, and each row leaves out its last.
    width = len(needle(separator)) if constant(separator, str) else 0
    followed = (
        _joined(items, ConstantColumn(separator.value, len(items))) if width else items.packed()
    )
    assert isinstance(followed, StringColumn)
    bounds = np.append(followed.starts, len(followed.text.bytes))[offsets_of(lists.lengths())]
    return StringColumn(followed.text, bounds[:-1], np.maximum(bounds[:-1], bounds[1:] - width))
