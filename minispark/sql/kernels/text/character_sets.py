"""The sets of characters that Java's regular expressions can name, as ranges of code points."""

from __future__ import annotations

import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import cache

Ranges = tuple[tuple[int, int], ...]
"""The first and the last code point of each range, in order."""

LAST = 0x10FFFF


def union(*sets: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for low, high in sorted(itertools.chain(*sets)):
        if merged and low <= merged[-1][1] + 1:
            low, end = merged.pop()
            high = max(high, end)
        merged.append((low, high))
    return tuple(merged)


def complement(ranges: Ranges) -> Ranges:
    gaps = itertools.pairwise([(-1, -1), *ranges, (LAST + 1, LAST + 1)])
    return tuple((end + 1, start - 1) for (_, end), (start, _) in gaps if start > end + 1)


def intersection(left: Ranges, right: Ranges) -> Ranges:
    return complement(union(complement(left), complement(right)))


def between(ends: str) -> Ranges:
    """Make a set from the two ends of each range, so that "azAZ" is the English letters."""
    return union(zip(map(ord, ends[::2]), map(ord, ends[1::2]), strict=True))


LINE_ENDS = between("\n\n\r\r\x85\x85\u2028\u2029")
ESCAPES = {
    "d": between("09"),
    "w": between("azAZ09__"),
    "s": between("\t\r  "),
    "v": between("\n\r\x85\x85\u2028\u2029"),
    "h": between(
        "\t\t  \xa0\xa0\u1680\u1680\u180e\u180e\u2000\u200a\u202f\u202f\u205f\u205f\u3000\u3000"
    ),
}
_POSIX = {
    "Lower": "az", "Upper": "AZ", "Alpha": "azAZ", "Digit": "09", "Alnum": "azAZ09",
    "Punct": "!/:@[`{~", "Graph": "!~", "Print": " ~", "Blank": "  \t\t", "Space": "\t\r  ",
    "Cntrl": "\0\x1f\x7f\x7f", "XDigit": "09afAF", "ASCII": "\0\x7f",
}  # fmt: skip
_BLOCKS = {
    "inbasiclatin": "\0\x7f",
    "incombiningdiacriticalmarks": "\u0300\u036f",
    "ingreek": "\u0370\u03ff",
    "incyrillic": "\u0400\u04ff",
    "inarabic": "\u0600\u06ff",
    "incjkunifiedideographs": "\u4e00\u9fff",
}
_SYNONYMS = {
    "IsLetter": "L", "javaLetter": "L", "IsDigit": "Nd", "javaDigit": "Nd", "IsPunctuation": "P",
    "IsControl": "Cc",
}  # fmt: skip


def named(name: str, ignores_case: bool) -> Ranges | None:
    r"""Return the set of `\p{name}`, or None if it is not one of those known here."""
    if name in _POSIX:
        return between(_POSIX["Alpha" if ignores_case and name in ("Lower", "Upper") else name])
    if block := _BLOCKS.get(name.lower().replace("_", "")):
        return between(block)
    name = _SYNONYMS.get(name, name).removeprefix("Is").removeprefix("gc=")
    is_cased = name == "LC" or (ignores_case and name in ("Lu", "Ll", "Lt"))
    if not 1 <= len(name) <= 2:
        return None
    return categories(*(("Lu", "Ll", "Lt") if is_cased else (name,))) or None


def categories(*prefixes: str) -> Ranges:
    return union(*(each for name, each in _categories().items() if name.startswith(prefixes)))


@cache
def _categories() -> dict[str, list[tuple[int, int]]]:
    found, start = defaultdict(list), 0
    for name, run in itertools.groupby(map(unicodedata.category, map(chr, range(LAST + 1)))):
        count = len(list(run))
        found[name].append((start, start + count - 1))
        start += count
    return found


def in_either_case(ranges: Ranges, is_unicode: bool) -> Ranges:
    """Add the other case of each letter. Java does so only for ASCII, unless it is asked."""
    others = (
        (code, code)
        for group in _cases(0x1E944 if is_unicode else 0x80)
        if any(low <= member <= high for member in group for low, high in ranges)
        for code in group
    )
    return union(ranges, others)


@cache
def _cases(end: int) -> list[list[int]]:
    groups = defaultdict(list)
    for code in range(end):
        upper = chr(code).upper()
        groups[(upper if len(upper) == 1 else chr(code)).lower()[0]].append(code)
    return [group for group in groups.values() if len(group) > 1]


def spelled(ranges: Ranges, for_re2: bool) -> str:
    def one(code: int) -> str:
        if code < 0x80 and chr(code).isalnum():
            return chr(code)
        return f"\\x{{{code:x}}}" if for_re2 else f"\\U{code:08x}"

    if len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
        return one(ranges[0][0])
    rest = complement(ranges)
    is_negated = not ranges or (bool(rest) and ranges[-1][1] == LAST)
    parts = (
        one(low) if low == high else f"{one(low)}-{one(high)}"
        for low, high in (rest if is_negated else ranges)
    )
    return f"[{'^' * is_negated}{''.join(parts)}]"
