"""Spark's functions of regular expressions, for the patterns and the rows that RE2 cannot do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from ...errors import SparkRuntimeException
from .java_regex import translate

_REPLACEMENT_PART = re.compile(r"\\(.)|\$([0-9]+)|\$\{([a-zA-Z0-9]+)\}|([^\\$]+)|.", re.DOTALL)


def _matches(value: str, pattern: str, start: int = 0) -> Iterator[re.Match[str]]:
    """After an empty match Java moves on, where `finditer` would try for a longer one."""
    search = translate(pattern).compiled.search
    while start <= len(value) and (found := search(value, start)):
        yield found
        start = found.end() + (not found[0])


def _group(found: re.Match[str], number: int) -> str:
    if not 0 <= number <= found.re.groups:
        raise SparkRuntimeException(
            f"There is no group {number}: the regular expression has {found.re.groups}",
            "INVALID_PARAMETER_VALUE.REGEX_GROUP_INDEX",
        )
    return found[number] or ""


def is_found(value: str, pattern: str) -> bool:
    return translate(pattern).compiled.search(value) is not None


def extract(value: str, pattern: str, group: int) -> str:
    found = translate(pattern).compiled.search(value)
    return _group(found, group) if found else ""


def extract_all(value: str, pattern: str, group: int) -> list[str]:
    return [_group(found, group) for found in _matches(value, pattern)]


def position(value: str, pattern: str) -> int:
    found = translate(pattern).compiled.search(value)
    return found.start() + 1 if found else 0


def split(value: str, pattern: str, limit: int) -> list[str]:
    parts: list[str] = []
    start = 0
    for found in _matches(value, pattern):
        if len(parts) + 1 == limit or (not pattern and found.end() == len(value)):
            break
        if found.end() > 0:  # An empty match at the very start makes no part.
            parts.append(value[start : found.start()])
            start = found.end()
    return [*parts, value[start:]]


@lru_cache(256)
def replacement_parts(pattern: str, replacement: str) -> tuple[str | int, ...] | None:
    """Split a replacement into text and the numbers of groups. Return None if it is malformed."""
    translated = translate(pattern)
    parts: list[str | int] = []
    for part in _REPLACEMENT_PART.finditer(replacement):
        escaped, digits, name, plain = part.groups()
        if escaped or plain:
            parts.append(escaped or plain)
        elif name in translated.names:
            parts.append(translated.names[name])
        elif digits and int(digits[0]) <= translated.groups:
            # Java reads as many digits as still make the number of a group.
            ends = range(1, len(digits) + 1)
            end = max(at for at in ends if int(digits[:at]) <= translated.groups)
            parts += int(digits[:end]), digits[end:]
        else:
            return None
    return tuple(parts)


def replace(value: str, pattern: str, replacement: str, position: int) -> str:
    parts = replacement_parts(pattern, replacement)
    if position > max(len(value), 1):
        return value
    pieces, rest, start = [value[: position - 1]], value[position - 1 :], 0
    for found in _matches(rest, pattern):
        if parts is None:
            raise SparkRuntimeException(
                f"The replacement {replacement!r} does not suit the pattern {pattern!r}. "
                "Put a backslash before a $ or a backslash that stands for itself",
                "INVALID_REGEXP_REPLACE",
            )
        pieces.append(rest[start : found.start()])
        pieces += (part if isinstance(part, str) else found[part] or "" for part in parts)
        start = found.end()
    return "".join(pieces) + rest[start:]
