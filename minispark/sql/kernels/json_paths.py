"""Takes parts from JSON texts that have no schema. A malformed text gives None."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from typing import Any

from ..values.json_conversion import json_string, json_text
from ..values.json_syntax import JsonSyntax, Number, TrailingText

Step = str | int | None
"""A member's name, an element's index, or None for every element."""

_STEP = re.compile(r"\.(?!\*)([^.\[]+)|\['(?!\*')([^'?]+)'\]|\[([0-9]+)\]|\[\*\]")
_MALFORMED = object()


class _Members(tuple[tuple[str, Any], ...]):
    """An object, in which a name may come twice."""

    __slots__ = ()


class _Syntax(JsonSyntax):
    def _decoder(self) -> Any:
        return json.JSONDecoder(
            object_pairs_hook=_Members,
            parse_float=Number,
            parse_constant=self._constant,
            strict=False,
        )


_SYNTAX = _Syntax(non_finite=False)


class _Style(Enum):
    RAW = auto()
    QUOTED = auto()
    FLAT = auto()


def _parsed(text: str) -> Any:
    try:
        return _SYNTAX.parse(text)
    except TrailingText as error:
        return error.value
    except (ValueError, RecursionError):
        return _MALFORMED


def _written(value: Any, escapes_pairs: bool = True) -> str:
    if isinstance(value, _Members):
        members = (f"{_written(k, escapes_pairs)}:{_written(v, escapes_pairs)}" for k, v in value)
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_written(item, escapes_pairs) for item in value) + "]"
    return json_string(value) if type(value) is str and not escapes_pairs else json_text(value)


def _valid(text: str) -> str:
    """Half of a surrogate pair becomes a question mark, as in Java."""
    return text if text.isascii() else text.encode(errors="replace").decode()


@lru_cache(maxsize=256)
def steps_of(path: str) -> tuple[Step, ...] | None:
    """Read a path such as `$.a[0]['b c'][*]`. Return None for one that can match nothing."""
    if not path.startswith("$") or _STEP.sub("", path[1:]):
        return None
    found = _STEP.findall(path[1:])
    return tuple(name or quoted or (int(index) if index else None) for name, quoted, index in found)


def at_path(text: str, path: str) -> str | None:
    if (steps := steps_of(path)) is None or (value := _parsed(text)) is _MALFORMED:
        return None
    out: list[str] = []
    return _valid(" ".join(out)) if _follow(value, steps, _Style.RAW, out, True) else None


def _follow(
    value: Any, steps: Sequence[Step], style: _Style, out: list[str], escapes: bool
) -> bool:
    """Add the texts of the matches to `out`, and tell whether there were any."""

    def each(steps: Sequence[Step], style: _Style, out: list[str], escapes: bool) -> int:
        return sum(_follow(item, steps, style, out, escapes) for item in value)

    if not steps:
        if style is _Style.FLAT and isinstance(value, list):
            return each(steps, style, out, escapes) > 0
        out.append(
            value if style is _Style.RAW and type(value) is str else _written(value, escapes)
        )
        return True
    step, rest = steps[0], steps[1:]
    if isinstance(step, str):
        members = value if isinstance(value, _Members) else ()
        named = (member for name, member in members if name == step and member is not None)
        return any(_follow(member, rest, style, out, escapes) for member in named)
    if not isinstance(value, list):
        return False
    precedes_star = bool(rest) and rest[0] is None
    if step is not None:
        style = _Style.QUOTED if precedes_star else style
        return step < len(value) and _follow(value[step], rest, style, out, escapes)
    items: list[str] = []
    if precedes_star or style is _Style.QUOTED:
        count = each(rest[precedes_star:], _Style.FLAT if precedes_star else style, items, escapes)
        out.append(f"[{','.join(items)}]")
    # At the outermost star, a single match has no brackets around it.
    elif count := each(rest, _Style.QUOTED if style is _Style.RAW else style, items, False):
        out.append(f"[{','.join(items)}]" if count > 1 else ",".join(items))
    return count > 0


def members_named(text: str, names: Sequence[str | None]) -> list[str | None] | None:
    if not isinstance(members := _parsed(text), _Members):
        return None
    present: dict[str | None, Any] = {name: value for name, value in members if value is not None}
    values = map(present.get, names)
    return [None if v is None else _valid(v if type(v) is str else _written(v)) for v in values]


def array_length(text: str) -> int | None:
    return len(value) if isinstance(value := _parsed(text), list) else None


def object_keys(text: str) -> list[str] | None:
    value = _parsed(text)
    return [_valid(name) for name, _ in value] if isinstance(value, _Members) else None
