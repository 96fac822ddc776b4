"""Takes URLs apart by the rules of Java's `URI`, which are stricter than those of `urllib`."""

from __future__ import annotations

import ipaddress
import re

from ...errors import IllegalArgumentException


def _run(marks: str) -> str:
    """Match letters, digits, escapes, visible characters outside ASCII, and these marks."""
    return rf"(?:[A-Za-z0-9_\-!.~'()*{marks}]|%[0-9a-fA-F]{{2}}|[^\x00-\xa0\s])*+"


_ANY = _run(r";/?:@&=+$,\[\]")
_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*"
_OPAQUE = re.compile(rf"(?P<PROTOCOL>{_SCHEME}):(?![/#]|\Z){_ANY}(?:#(?P<REF>{_ANY}))?")
_HIERARCHICAL = re.compile(
    rf"(?:(?P<PROTOCOL>{_SCHEME}):(?=/)|(?![^/?#]*:))(?://(?!\Z)(?P<AUTHORITY>[^/?#]*+)|(?!//))"
    rf"(?P<FILE>(?P<PATH>{_run(':@&=+$,;/')})(?:\?(?P<QUERY>{_ANY}))?)(?:#(?P<REF>{_ANY}))?"
)
_LABEL = "[A-Za-z0-9]+(?:-+[A-Za-z0-9]+)*"
_BYTE = "0*(?:25[0-5]|2[0-4][0-9]|1?[0-9]?[0-9])"
_NAME = rf"(?:(?:{_LABEL}\.)+(?=[A-Za-z]))?{_LABEL}\.?"
_SERVER = re.compile(
    rf"(?:(?P<USERINFO>{_run(';:&=+$,')})@)?"
    rf"(?P<HOST>\[[^\]]+\]|{_BYTE}(?:\.{_BYTE}){{3}}|{_NAME})(?::(?P<port>[0-9]*))?"
)
_REGISTRY = re.compile(_run("$,;:@&=+"))


def _parts(url: str) -> dict[str, str | None] | None:
    found = _OPAQUE.fullmatch(url) or _HIERARCHICAL.fullmatch(url)
    if not found:
        return None
    parts = found.groupdict()
    authority = parts["AUTHORITY"] = parts.get("AUTHORITY") or None
    server = _SERVER.fullmatch(authority or "")
    if not server or int(server["port"] or 0) >= 2**31:
        # An authority that is no server's address is allowed, and has no host.
        return parts if _REGISTRY.fullmatch(authority or "") else None
    try:
        if server["HOST"].startswith("["):
            ipaddress.IPv6Address(server["HOST"][1:-1])
    except ValueError:
        return None
    return parts | {"HOST": server["HOST"], "USERINFO": server["USERINFO"]}


def part_of(is_strict: bool, url: str, part: str, key: str | None = None) -> str | None:
    if key is not None and part != "QUERY":
        return None
    parts = _parts(url)
    if parts is None and is_strict:
        raise IllegalArgumentException(
            f"{url!r} is not a valid URL. Use try_parse_url to get NULL", "INVALID_URL"
        )
    value = (parts or {}).get(part)
    if key is None or value is None:
        return value
    from .patterns import extract_all

    # Spark reads the key as a regular expression.
    return next(iter(extract_all(value, f"(&|^){key}=([^&]*)", 2)), None)
