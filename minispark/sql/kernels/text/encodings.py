"""Converts between text and bytes as Java does: character sets, Base64 and URLs."""

from __future__ import annotations

import base64
import re
from urllib.parse import quote_plus, unquote_plus

from ...errors import IllegalArgumentException, SparkRuntimeException

_CHARSETS = {
    "US-ASCII": "ascii", "ISO-8859-1": "latin-1", "UTF-8": "utf-8", "UTF-16BE": "utf-16-be",
    "UTF-16LE": "utf-16-le", "UTF-16": "utf-16-be", "UTF-32": "utf-32-be",
}  # fmt: skip
_DIGIT = "[A-Za-z0-9+/]"
_STRICT_BASE64 = re.compile(rf"(?:{_DIGIT}{{4}})*(?:{_DIGIT}{{2}}(?:==)?|{_DIGIT}{{3}}=?)?")


def _codec(charset: str) -> str:
    if charset.upper() not in _CHARSETS:
        raise IllegalArgumentException(
            f"The charset {charset!r} is not one of {', '.join(_CHARSETS)}",
            "INVALID_PARAMETER_VALUE.CHARSET",
        )
    return _CHARSETS[charset.upper()]


def _malformed(value: str | bytes, charset: str) -> SparkRuntimeException:
    return SparkRuntimeException(f"{value!r} is not {charset}", "MALFORMED_CHARACTER_CODING")


def encode(value: str, charset: str) -> bytes:
    mark = "\ufeff" if value and charset.upper() == "UTF-16" else ""
    try:
        return (mark + value).encode(_codec(charset))
    except UnicodeError:
        raise _malformed(value, charset) from None


def decode(value: bytes, charset: str) -> str:
    codec = _codec(charset)
    if charset.upper() in ("UTF-16", "UTF-32"):
        either = codec.removesuffix("-be")
        marks = tuple("\ufeff".encode(f"{either}-{order}") for order in ("be", "le"))
        codec = either if value.startswith(marks) else codec
    try:
        return value.decode(codec)
    except UnicodeError:
        raise _malformed(value, charset) from None


def from_base64(value: str) -> bytes:
    """Characters that are not Base64's are skipped, except in the middle of the padding."""
    body, mark, tail = value.partition("=")
    digits = "".join(re.findall(_DIGIT, body))
    spare = len(digits) % 4
    is_padded_well = (spare == 3 or (spare == 2 and tail[:1] == "=")) and not re.search(
        _DIGIT, tail
    )
    if spare == 1 or (mark and not is_padded_well):
        raise IllegalArgumentException(f"{value!r} does not end as Base64 must")
    return base64.b64decode(digits + "=" * (-spare % 4))


def from_strict_base64(value: str) -> bytes | None:
    digits = "".join(value.split())
    return from_base64(digits) if _STRICT_BASE64.fullmatch(digits) else None


def url_encode(value: str) -> str:
    return quote_plus(value, safe="*").replace("~", "%7E")


def url_decode(is_try: bool, value: str) -> str | None:
    if not re.search("%(?![0-9a-fA-F]{2})", value):
        return unquote_plus(value)
    if is_try:
        return None
    raise IllegalArgumentException(
        f"{value!r} has a % without two hexadecimal digits. Use try_url_decode to get NULL",
        "CANNOT_DECODE_URL",
    )
