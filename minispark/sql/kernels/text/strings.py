"""The functions of strings that DuckDB lacks, or has with another meaning."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence
from typing import AnyStr

from ...errors import AnalysisException, SparkRuntimeException

_SOUNDS = dict(zip("ABCDEFGHIJKLMNOPQRSTUVWXYZ", "01230127022455012623017202", strict=True))


def upper(value: str) -> str:
    return value.upper()


def lower(value: str) -> str:
    return value.lower()


def initcap(value: str) -> str:
    """Only a space ends a word."""
    return " ".join(word.capitalize() for word in value.split(" "))


def join(separator: str, parts: Sequence[str | None]) -> str:
    return separator.join(part for part in parts if part is not None)


def substring(value: AnyStr, position: int, length: int) -> AnyStr:
    start = position - 1 if position > 0 else len(value) + position if position else 0
    return value[max(start, 0) : max(start + length, 0)]


def overlay(value: AnyStr, new: AnyStr, position: int, length: int) -> AnyStr:
    rest = position + (length if length >= 0 else len(new))
    return substring(value, 1, position - 1) + new + substring(value, rest, 2**31 - 1)


def pad_bytes(is_left: bool, value: bytes, length: int, filler: bytes) -> bytes:
    missing = max(length - len(value), 0)
    padding = (filler * missing)[:missing]
    return (padding + value if is_left else value + padding)[: max(length, 0)]


def reverse_bytes(value: bytes) -> bytes:
    return value[::-1]


def holds_bytes(function: str, value: bytes, part: bytes) -> bool:
    if function == "contains":
        return part in value
    return value.startswith(part) if function == "startswith" else value.endswith(part)


def _find(value: str, part: str, start: int, count: int) -> int:
    """Find an occurrence from `start` on, or backwards if `count` is negative. They may overlap."""
    at = start - 1 if count > 0 else start + 1
    for _ in range(abs(count)):
        at = value.find(part, at + 1) if count > 0 else value.rfind(part, 0, at - 1 + len(part))
        if at < 0:
            break
    return at


def substring_index(value: str, delimiter: str, count: int) -> str:
    if not delimiter or not count:
        return ""
    at = _find(value, delimiter, 0 if count > 0 else len(value), count)
    return value if at < 0 else value[:at] if count > 0 else value[at + len(delimiter) :]


def find_occurrence(value: str, part: str, start: int, occurrence: int) -> int:
    if occurrence < 1:
        raise SparkRuntimeException(
            f"The occurrence for instr must be positive, and is {occurrence}",
            "INVALID_PARAMETER_VALUE.OCCURRENCE",
        )
    if not part:
        return 1
    if start == 0 or start < -len(value):
        return 0
    if start > 0:
        return _find(value, part, start - 1, occurrence) + 1
    return _find(value, part, len(value) + start, -occurrence) + 1


def like_pattern(escape: str, pattern: str) -> str:
    """Check the escapes of a LIKE pattern, and write them with backslashes."""

    def rewrite(found: re.Match[str]) -> str:
        escaped = found[1]
        if escaped is None:
            return r"\\"
        if not escaped or escaped not in ("%", "_", escape):
            raise AnalysisException(
                f"In the pattern {pattern!r}, {escape} must come before %, _ or itself",
                "INVALID_FORMAT." + ("ESC_IN_THE_MIDDLE" if escaped else "ESC_AT_THE_END"),
            )
        return "\\" + escaped if escaped in "%_\\" else escaped

    return re.sub(rf"(?s){re.escape(escape)}(.?)|\\", rewrite, pattern)


def mask(
    upper: str | None, lower: str | None, digit: str | None, other: str | None, value: str
) -> str:
    masks = {"Lu": upper, "Ll": lower, "Nd": digit}
    return "".join(masks.get(unicodedata.category(each), other) or each for each in value)


def soundex(value: str) -> str:
    """Text that does not begin with an English letter is left as it is."""
    letters = value.encode().upper().decode("latin-1")
    if letters[:1] not in _SOUNDS:
        return value
    code, last = letters[0], _SOUNDS[letters[0]]
    for letter in letters[1:]:
        sound = _SOUNDS.get(letter, "0")
        if sound != "7":  # H and W do not part two equal sounds, as a vowel does.
            code += sound if sound not in ("0", last) else ""
            last = sound
    return code[:4].ljust(4, "0")


def passes_luhn_check(value: str) -> bool:
    if not value.isdecimal():
        return False
    products = (int(digit) * (1 + at % 2) for at, digit in enumerate(reversed(value)))
    return sum(product // 10 + product % 10 for product in products) % 10 == 0
