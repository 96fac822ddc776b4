"""Kernels for regular expressions with groups. A group is a range of the same buffer."""

from __future__ import annotations

import operator
import re
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .....columnar.column import (
    Column,
    Concatenate,
    ConstantColumn,
    ListColumn,
    NumberColumn,
    ObjectColumn,
    RecordColumn,
    TupleColumn,
)
from .....columnar.guards import Fallback, fall_back_if
from .....columnar.indexes import Index
from .....columnar.strings import StringColumn
from .....columnar.union import interleave, or_else
from .... import primitives
from ..dispatch import apply, constant, kernel
from ..split import between
from .patterns import program_of

Pattern = re.Pattern[str]

_TEMPLATE = re.compile(r"(\\(?:[1-9](?!\d)|g<\w+>|[nt\\]))", re.ASCII)
_ESCAPES = {r"\n": "\n", r"\t": "\t", "\\\\": "\\"}


class MatchColumn(Column):
    """Matches of one pattern. `marks[places[i]]` has where each group starts and ends in row i.

    The positions count bytes, and are negative for a group that took no part in the match.
    """

    def __init__(
        self,
        pattern: Pattern,
        method: str,
        strings: StringColumn,
        marks: Index,
        places: Index | None = None,
    ) -> None:
        self.pattern = pattern
        self.method = method
        self.strings = strings
        self._marks = marks
        self._places = np.arange(len(marks)) if places is None else places

    def __len__(self) -> int:
        return len(self.strings)

    @property
    def kind(self) -> Any:
        return self.pattern, self.method

    @property
    def nbytes(self) -> int:
        return self.strings.nbytes + len(self) * self._marks[:1].nbytes

    def rows(self) -> list[Any]:
        found = list(map(getattr(self.pattern, self.method), self.strings.rows()))
        if self.method != "finditer":
            return found
        pairs = zip(found, _span(self).rows(), strict=True)
        return [next(match for match in every if match.span() == span) for every, span in pairs]

    def take(self, rows: Index | slice) -> MatchColumn:
        strings, places = self.strings.take(rows), self._places[rows]
        return MatchColumn(self.pattern, self.method, strings, self._marks, places)

    def packed(self) -> MatchColumn:
        marks = self._marks.take(self._places, axis=0)
        return MatchColumn(self.pattern, self.method, self.strings.packed(), marks)

    @classmethod
    def join(cls, parts: Sequence[MatchColumn], concatenate: Concatenate) -> MatchColumn:
        strings = StringColumn.join([part.strings for part in parts], concatenate)
        marks = np.concatenate([part._marks.take(part._places, axis=0) for part in parts])
        return MatchColumn(parts[0].pattern, parts[0].method, strings, marks)

    def __reduce__(self) -> tuple[Any, ...]:
        return ObjectColumn.of(self.rows()).__reduce__()

    def mark(self, number: int, side: int) -> Index:
        return self._marks[:, 2 * number + side][self._places]

    def text(self, number: int) -> StringColumn:
        """Returns a group's text, which is empty where the group took no part."""
        bounds = (np.maximum(self.mark(number, side), 0) + self.strings.starts for side in (0, 1))
        return StringColumn(self.strings.text, *bounds)

    def group(self, number: int, default: Column | None = None) -> Column:
        is_present = self.mark(number, 0) >= 0
        return or_else(self.text(number).where(is_present), is_present, default)


def _matches(
    pattern: Pattern, method: str, column: Column, most: int
) -> tuple[StringColumn, MatchColumn, Index]:
    """Returns the strings, their matches in order, and the number of matches in each."""
    program = program_of(pattern, method) if type(pattern.pattern) is str else None
    if program is None or not isinstance(column, StringColumn):
        raise Fallback
    marks, counts = program.matches(strings := column.dense(), most)
    owners = np.repeat(np.arange(len(strings)), counts)
    return strings, MatchColumn(pattern, method, strings.take(owners), marks), counts


def _first_match(method: str, pattern: Pattern, column: Column, /) -> Column:
    _, matches, counts = _matches(pattern, method, column, 1)
    return or_else(matches, counts > 0)


def _all_matches(
    pattern: Pattern, column: Column, most: Column | None = None
) -> tuple[StringColumn, MatchColumn, Index]:
    count = 0 if most is None else constant(most, int)
    fall_back_if(not 0 <= count < 2**31)
    return _matches(pattern, "finditer", column, count or sys.maxsize)


def _finditer(pattern: Pattern, column: Column, /) -> Column:
    return ListColumn.of(*_all_matches(pattern, column)[1:])


def _findall(pattern: Pattern, column: Column, /) -> Column:
    _, matches, counts = _all_matches(pattern, column)
    if pattern.groups < 2:
        return ListColumn.of(matches.text(pattern.groups), counts)
    return ListColumn.of(TupleColumn([matches.text(n + 1) for n in range(pattern.groups)]), counts)


def _woven(pieces: ListColumn, inserts: Sequence[Column]) -> ListColumn:
    """Puts a row of each insert between every two pieces of a list."""
    if not inserts:
        return pieces
    counts, step = pieces.lengths() - 1, len(inserts) + 1
    owners = pieces.owners()
    places = step * np.arange(len(owners)) - len(inserts) * owners
    followed = np.delete(places, np.cumsum(counts + 1) - 1)
    parts = [(followed + number, insert) for number, insert in enumerate(inserts, 1)]
    return ListColumn.of(interleave([(places, pieces.flat()), *parts]), step * counts + 1)


def _split(pattern: Pattern, column: Column, /, maxsplit: Column | None = None) -> Column:
    strings, matches, counts = _all_matches(pattern, column, maxsplit)
    groups = [matches.group(number + 1) for number in range(pattern.groups)]
    return _woven(between(strings, matches.text(0), counts), groups)


def _sub(
    pattern: Pattern, replacement: Column, column: Column, /, count: Column | None = None
) -> Column:
    strings, matches, counts = _all_matches(pattern, column, count)
    pieces, template = between(strings, matches.text(0), counts), constant(replacement, str)
    if "\\" in template:
        inserts = [_inserted(matches, part) for part in _TEMPLATE.split(template) if part]
        pieces, replacement = _woven(pieces, inserts), ConstantColumn("", len(column))
    return apply(primitives.Method("join"), [replacement, pieces])


def _inserted(matches: MatchColumn, part: str) -> Column:
    """Returns the text for one part of a template."""
    if "\\" not in part or part in _ESCAPES:
        return ConstantColumn(_ESCAPES.get(part, part), len(matches))
    fall_back_if(not _TEMPLATE.fullmatch(part))
    name = part[3:-1] or part[1]
    return matches.text(_number(matches, ConstantColumn(int(name) if name.isdigit() else name, 1)))


def _compiled(pattern: Column, flags: Column | None) -> Pattern:
    """Returns the pattern that a function of `re` would use."""
    try:
        given = 0 if flags is None else constant(flags, int, re.RegexFlag)
        return re.compile(constant(pattern, str, re.Pattern), given)
    except (re.error, ValueError, OverflowError):
        raise Fallback from None


def _call(
    implementation: Any, names: tuple[str, ...], is_method: bool, pattern: Column, /, *rest: Column,
    **named: Column,
) -> Any:  # fmt: skip
    """`names` has the parameters after the pattern, but for the `flags` of a function."""
    given = dict(zip((*names, "flags"), rest, strict=False)) | named
    is_complete = "string" in names[: len(rest)] and len(given) == len(rest) + len(named)
    flags = None if is_method else given.pop("flags", None)
    if not is_complete or not given.keys() <= set(names):
        return None
    if is_method and type(getattr(pattern, "value", None)) is not re.Pattern:
        return None
    return implementation(_compiled(pattern, flags), *given.values())


for _name, _implementation, _names in (
    *(
        (name, partial(_first_match, name), ("string",))
        for name in ("match", "fullmatch", "search")
    ),
    ("findall", _findall, ("string",)),
    ("finditer", _finditer, ("string",)),
    ("split", _split, ("string", "maxsplit")),
    ("sub", _sub, ("repl", "string", "count")),
):
    for _is_method, _function in enumerate((getattr(re, _name), primitives.Method(_name))):
        _key = primitives.Listed(_function) if _name == "finditer" else _function
        kernel(_key, first=ConstantColumn)(
            partial(_call, _implementation, _names, bool(_is_method))
        )


def _number(matches: MatchColumn, group: Column | None) -> int:
    name = 0 if group is None else constant(group, int, str)
    number: int = matches.pattern.groupindex.get(name, -1) if type(name) is str else name
    fall_back_if(not 0 <= number <= matches.pattern.groups)
    return number


@kernel("group", operator.getitem, first=MatchColumn)
def _group(matches: MatchColumn, /, *groups: Column) -> Column:
    found = [matches.group(_number(matches, group)) for group in groups or [None]]
    return found[0] if len(found) == 1 else TupleColumn(found)


@kernel("groups", first=MatchColumn)
def _groups(matches: MatchColumn, /, default: Column | None = None) -> Column | None:
    found = [matches.group(number + 1, default) for number in range(matches.pattern.groups)]
    return TupleColumn(found) if found else None


@kernel("groupdict", first=MatchColumn)
def _groupdict(matches: MatchColumn, /, default: Column | None = None) -> Column | None:
    numbers = matches.pattern.groupindex
    found = [matches.group(number, default) for number in numbers.values()]
    return RecordColumn(tuple(numbers), TupleColumn(found), dict) if found else None


def _position(side: int, matches: MatchColumn, group: Column | None = None, /) -> Column:
    marks, strings = matches.mark(_number(matches, group), side), matches.strings
    before = strings.text.characters_before
    counts = before(strings.starts + np.maximum(marks, 0)) - before(strings.starts)
    return NumberColumn(np.where(marks < 0, -1, counts))


kernel("start", first=MatchColumn)(partial(_position, 0))
kernel("end", first=MatchColumn)(partial(_position, 1))


@kernel("span", first=MatchColumn)
def _span(matches: MatchColumn, group: Column | None = None, /) -> Column:
    return TupleColumn([_position(side, matches, group) for side in (0, 1)])


@kernel(bool, operator.truth, first=MatchColumn)
def _bool(matches: MatchColumn, /) -> Column:
    return ConstantColumn(True, len(matches))
