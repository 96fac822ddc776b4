"""Translates Java's regular expressions for Python's `re`, and for RE2 where it can do the same.

Every class of characters is written out as ranges, since the three disagree about most named
classes, about the dot, and about what it means to ignore case.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NoReturn

from ....unsupported import OutOfScope, refusal
from ...errors import SparkRuntimeException
from . import character_sets as sets
from .character_sets import Ranges

_CONTROLS = {"t": 9, "n": 10, "r": 13, "f": 12, "a": 7, "e": 27}
_LINE_END = r"[\n\r\x85\u2028\u2029]"
_NOT_IN_CRLF = r"(?!(?<=\r)\n)"
# RE2 refuses more repetitions than this, and a program much larger than that.
_MOST_REPEATS, _LARGEST = 1000, 20_000


@dataclass(frozen=True)
class Pattern:
    python: str
    re2: str | None
    """The pattern for RE2, which is exact for text that has none of the `hazards`."""
    hazards: Ranges = ()
    may_be_empty: bool = False
    has_anchor: bool = False
    plain: str | None = None
    """The only text that the pattern matches, if it is as simple as that."""
    size: int = 1
    repeats: int = 1
    groups: int = 0
    names: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def compiled(self) -> re.Pattern[str]:
        return re.compile(self.python)


@lru_cache(256)
def translate(source: str) -> Pattern:
    """Raise Spark's error for a malformed pattern, and `OutOfScope` for one that `re` cannot do."""
    parser = _Parser(source)
    pattern = _joined(parser.alternatives(), "|")
    if parser.rest:
        parser.fail("a bracket closes no group")
    pattern = replace(pattern, groups=parser.groups, names=parser.names)
    if pattern.size > _LARGEST or pattern.repeats > _MOST_REPEATS:
        pattern = replace(pattern, re2=None)
    if pattern.re2 is None:
        try:
            _ = pattern.compiled
        except (re.error, OverflowError) as error:
            parser.refuse(getattr(error, "msg", str(error)))
    return pattern


def _joined(parts: Sequence[Pattern], separator: str = "") -> Pattern:
    natives, plains = [part.re2 for part in parts], [part.plain for part in parts]
    is_plain = None not in plains and (not separator or len(parts) == 1)
    return Pattern(
        separator.join(part.python for part in parts),
        None if None in natives else separator.join(map(str, natives)),
        sets.union(*(part.hazards for part in parts)),
        (any if separator else all)(part.may_be_empty for part in parts),
        any(part.has_anchor for part in parts),
        "".join(map(str, plains)) if is_plain else None,
        sum(part.size for part in parts),
        max((part.repeats for part in parts), default=1),
    )


def _around(opening: str, inner: Pattern, closing: str, is_native: bool = True) -> Pattern:
    re2 = f"{opening}{inner.re2}{closing}" if is_native and inner.re2 is not None else None
    return replace(inner, python=f"{opening}{inner.python}{closing}", re2=re2, plain=None)


def _one_of(ranges: Ranges) -> Pattern:
    ranges = sets.intersection(ranges, ((0, 0xD7FF), (0xE000, sets.LAST)))
    plain = chr(ranges[0][0]) if len(ranges) == 1 and ranges[0][0] == ranges[0][1] else None
    python, re2 = (sets.spelled(ranges, for_re2) for for_re2 in (False, True))
    return Pattern(python, re2, plain=plain, size=len(ranges))


def _anchor(python: str, re2: str | None, hazards: Ranges = ()) -> Pattern:
    return Pattern(f"(?:{python})", re2 and f"(?:{re2})", hazards, True, True)


def _unquoted(source: str) -> str:
    r"""Write each character between \Q and \E as an escape."""

    def rewrite(found: re.Match[str]) -> str:
        return found[0] if found[1] is None else "".join(f"\\x{{{ord(c):x}}}" for c in found[1])

    return re.sub(r"(?s)\\Q(.*?)(?:\\E|\Z)|\\.", rewrite, source)


class _Parser:
    def __init__(self, source: str) -> None:
        self.source, self.rest = source, _unquoted(source)
        self.flags = frozenset[str]()
        self.groups = 0
        self.names: dict[str, int] = {}

    def fail(self, why: str) -> NoReturn:
        raise SparkRuntimeException(
            f"The regular expression {self.source!r} is malformed: {why}",
            "INVALID_PARAMETER_VALUE.PATTERN",
        )

    def refuse(self, why: str) -> NoReturn:
        what = f"the regular expression {self.source!r} ({why})"
        raise OutOfScope(refusal(what, "write it another way, or use a udf"))

    def take(self, pattern: str) -> re.Match[str] | None:
        if "x" in self.flags:
            self.rest = re.sub(r"\A(?:[\t-\r ]|#[^\n\r]*)+", "", self.rest)
        if found := re.match(pattern, self.rest, re.ASCII | re.DOTALL):
            self.rest = self.rest[found.end() :]
        return found

    def alternatives(self) -> list[Pattern]:
        found: list[list[Pattern]] = [[]]
        while not self.take(r"(?=\))|\Z"):
            if self.take(r"\|"):
                found.append([])
            elif flags := self.take(r"\(\?([a-zA-Z]*)(?:-([a-zA-Z]*))?\)"):
                self._set_flags(flags)
            else:
                found[-1].append(self._repeated(self._atom()))
        return [_joined(parts) for parts in found]

    def _set_flags(self, found: re.Match[str]) -> None:
        on, off = set(found[1]), set(found[2] or "")
        if not on | off <= set("idmsuxcU"):
            self.fail("it has an unknown flag")
        if on & set("dcU"):
            self.refuse("the flags d, c and U")
        self.flags = (self.flags | on) - off

    def _repeated(self, atom: Pattern) -> Pattern:
        found = self.take(r"([*+?]|\{(\d+)(?:,(\d*))?\})([?+]?)")
        if not found:
            return atom
        least = int(found[2] or found[1] == "+")
        most = int(found[3] or least)
        if most < least:
            self.fail("a repetition has its bounds the wrong way round")
        # RE2 treats a round that matches nothing in its own way, and cannot be possessive.
        is_native = found[4] != "+" and (not atom.may_be_empty or found[1] == "?")
        bounds = re.sub(r"\d+", lambda number: str(int(number[0])), found[0])
        return replace(
            _around("", atom, bounds, is_native),
            may_be_empty=atom.may_be_empty or least == 0,
            size=atom.size * max(most, 1),
            repeats=atom.repeats * max(most, 1),
        )

    def _atom(self) -> Pattern:
        if self.take(r"\("):
            return self._group()
        if self.take(r"\["):
            return _one_of(self._class())
        if self.take(r"\."):
            return _one_of(sets.complement(() if "s" in self.flags else sets.LINE_ENDS))
        if self.take(r"\{\d"):
            self.refuse("a repetition of a repetition")
        if self.take(r"[*+?{]"):
            self.fail("there is nothing to repeat")
        if found := self.take(r"[$^]|\\[AZzbB]"):
            return self._position(found[0][-1])
        if self.take(r"\\R"):
            return _around("(?:", translate(r"\r\n|\v"), ")")
        if found := self.take(r"\\([1-9])|\\k<(\w+)>"):
            return self._reference(found)
        if found := self.take(r"\\[GX]"):
            self.refuse(found[0])
        ranges = self._named_set()
        if ranges is None:
            code = self._character()
            ranges = self._cased(code, code)
        return _one_of(ranges)

    def _position(self, mark: str) -> Pattern:
        """Beside the end of a line, and beside a letter outside ASCII, RE2 differs from Java."""
        by_line = "m" in self.flags
        if mark == "^" and by_line:
            return _anchor(rf"(?:\A|(?<={_LINE_END})){_NOT_IN_CRLF}(?!\Z)", None)
        if mark == "$" and by_line:
            return _anchor(rf"(?={_LINE_END}|\Z){_NOT_IN_CRLF}", r"\z", sets.LINE_ENDS)
        if mark in "$Z":
            return _anchor(rf"(?=(?:\r\n|{_LINE_END})?\Z){_NOT_IN_CRLF}", r"\z", sets.LINE_ENDS)
        if mark in "bB":
            # A combining accent belongs to its word, which is not so for Python's \b.
            word = r"[\w\u0300-\u036f]"
            edge = f"(?<={word})(?!{word})|(?<!{word})(?={word})"
            python = edge if mark == "b" else f"(?!{edge})"
            return _anchor(python, f"\\{mark}", ((0x80, sets.LAST),))
        return _anchor(r"\Z", r"\z") if mark == "z" else _anchor(r"\A", r"\A")

    def _reference(self, found: re.Match[str]) -> Pattern:
        number = int(found[1]) if found[1] else self.names.get(found[2])
        if number is None:
            self.fail(f"no group is called {found[2]}")
        while (
            found[1]
            and self.rest[:1].isdecimal()
            and 10 * number + int(self.rest[0]) <= self.groups
        ):
            number, self.rest = 10 * number + int(self.rest[0]), self.rest[1:]
        flags = "" if "i" not in self.flags else "i" if "u" in self.flags else "ai"
        return Pattern(f"(?{flags}:\\{number})", None, may_be_empty=True)

    def _group(self) -> Pattern:
        outer_flags, opening = self.flags, "("
        if found := self.take(r"\?([=!>]|<[=!])"):
            opening += found[0]
        elif found := self.take(r"\?([a-zA-Z]*)(?:-([a-zA-Z]*))?:"):
            opening = "(?:"
            self._set_flags(found)
        else:
            self.groups += 1
            if found := self.take(r"\?<([a-zA-Z][a-zA-Z0-9]*)>"):
                if found[1] in self.names:
                    self.fail(f"two groups are called {found[1]}")
                self.names[found[1]] = self.groups
        choices = self.alternatives()
        if not self.take(r"\)"):
            self.fail("a group is not closed")
        self.flags = outer_flags
        if opening in ("(", "(?:", "(?>"):
            return _around(opening, _joined(choices, "|"), ")", opening != "(?>")
        # Python looks behind only by a fixed width, so each choice gets a look of its own.
        looks = (f"{opening}{choice.python})" for choice in choices)
        return _anchor(("" if opening.endswith("!") else "|").join(looks), None)

    def _class(self) -> Ranges:
        is_negated = bool(self.take(r"\^"))
        operands: list[Ranges] = []
        current: Ranges | None = None
        while (current is None and not operands) or not self.take(r"\]"):
            if not self.rest:
                self.fail("a class of characters is not closed")
            if self.take("&&"):
                operands += [] if current is None else [current]
                current = None
            else:
                current = sets.union(current or (), self._member())
        ranges = operands.pop() if current is None else current
        for operand in operands:
            ranges = sets.intersection(ranges, operand)
        return sets.complement(ranges) if is_negated else ranges

    def _member(self) -> Ranges:
        if self.take(r"\["):
            return self._class()
        if (ranges := self._named_set()) is not None:
            return ranges
        low = high = self._character()
        if self.take(r"-(?![\[\]])"):
            high = self._character()
        if high < low:
            self.fail("a range of characters runs backwards")
        return self._cased(low, high)

    def _cased(self, low: int, high: int) -> Ranges:
        ranges = ((low, high),)
        return sets.in_either_case(ranges, "u" in self.flags) if "i" in self.flags else ranges

    def _named_set(self) -> Ranges | None:
        found = self.take(r"\\(?:([dDwWsShHvV])|([pP])(?:\{([^}]*)\}|(\w)))")
        if not found:
            return None
        if found[1]:
            ranges = sets.ESCAPES[found[1].lower()]
        else:
            ranges = sets.named(found[3] or found[4] or "", "i" in self.flags) or self.refuse(
                found[0]
            )
        return sets.complement(ranges) if (found[1] or found[2]).isupper() else ranges

    def _character(self) -> int:
        if found := self.take(r"(?i)(?-i:\\u)(d[89ab][\da-f]{2})(?-i:\\u)(d[c-f][\da-f]{2})"):
            return ord(bytes.fromhex(found[1] + found[2]).decode("utf-16-be"))
        if found := self.take(r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|x\{([\da-fA-F]+)\})"):
            code = int(found[1] or found[2] or found[3], 16)
            return code if code <= sets.LAST else self.fail("a code point is too large")
        if found := self.take(r"\\0([0-3][0-7]{2}|[0-7]{1,2})"):
            return int(found[1], 8)
        if found := self.take(r"\\c(.)"):
            return ord(found[1]) ^ 64
        if found := self.take(r"\\([tnrfae])"):
            return _CONTROLS[found[1]]
        if self.take(r"\\N"):
            self.refuse(r"\N")
        if found := self.take(r"\\([^a-zA-Z0-9])|([^\\])"):
            return ord(found[1] or found[2])
        self.fail("it has an unknown escape, or ends too soon")
