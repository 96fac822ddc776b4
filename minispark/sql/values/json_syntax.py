"""Parses JSON text into Python values, with the liberties that Spark's options allow."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any

from ...io.formats.json import syntax

_TOKEN = re.compile(
    r"""
    (?P<double>"(?>(?:[^"\\]++|\\.)*)")
    | (?P<single>'(?>(?:[^'\\]++|\\.)*)')
    | (?P<comment>//[^\n]*|/\*.*?\*/)
    | (?P<name>[\w$@\#*+-]++(?=\s*:))
    | (?P<infinity>[+-]INF\b|\+Infinity\b)
    | (?P<zeros>(?<![\w.+])(?<![eE]-)0+(?=\d))
    """,
    re.X | re.S,
)
_WHITE_SPACE = " \t\r\n"


class Number(str):
    """A number with a point or an exponent, as it was written, or else NaN or an infinity."""

    __slots__ = ()


class SourcedDict(dict[str, Any]):
    source: str


class SourcedList(list[Any]):
    source: str


class TrailingText(json.JSONDecodeError):
    """More text follows a whole value."""

    value: Any


@dataclass(frozen=True)
class JsonSyntax(syntax.JsonSyntax):
    single_quotes: bool = True
    comments: bool = False
    unquoted_names: bool = False
    leading_zeros: bool = False
    any_escape: bool = False
    control_characters: bool = False
    non_finite: bool = True

    def __reduce__(self) -> tuple[Any, ...]:
        return JsonSyntax, tuple(getattr(self, name) for name in self.__dataclass_fields__)

    def parse(self, text: str, keeps_sources: bool = False) -> Any:
        """Raises `ValueError` or `RecursionError`.

        With `keeps_sources`, which is much slower, each object and array has its text as `source`.
        """
        decode = (self._sourcing if keeps_sources else self._plain).raw_decode
        try:
            value, end = decode(text, len(text) - len(text.lstrip(_WHITE_SPACE)))
        except json.JSONDecodeError:
            text = _TOKEN.sub(self._standard, text)
            value, end = decode(text, len(text) - len(text.lstrip(_WHITE_SPACE)))
        if end < len(text) and _TOKEN.sub(self._standard, text[end:]).strip(_WHITE_SPACE):
            start = len(text) - len(text[end:].lstrip(_WHITE_SPACE))
            error = TrailingText("More text follows the first value", text, start)
            error.value = value
            raise error
        return value

    def _decoder(self) -> Any:
        return json.JSONDecoder(
            parse_float=Number, parse_constant=self._constant, strict=not self.control_characters
        )

    @cached_property
    def _sourcing(self) -> Any:
        decoder = self._decoder()
        decoder.parse_object = _with_source(decoder.parse_object, SourcedDict)
        decoder.parse_array = _with_source(decoder.parse_array, SourcedList)
        # Only the scanner that is written in Python calls those two.
        decoder.scan_once = import_module("json.scanner").py_make_scanner(decoder)
        return decoder

    def _constant(self, name: str) -> Number:
        if not self.non_finite:
            raise ValueError(f"{name} is not allowed, because allowNonNumericNumbers is false")
        return Number(name)

    def _standard(self, token: re.Match[str]) -> str:
        """Rewrite a token as standard JSON if an option allows it. Lines keep their numbers."""
        text = token[0]
        match token.lastgroup:
            case "double" | "single" if text[0] == '"' or self.single_quotes:
                return '"' + re.sub(r'\\.|"', self._escape, text[1:-1], flags=re.S) + '"'
            case "comment" if self.comments:
                return " " + "\n" * text.count("\n")
            case "name" if self.unquoted_names:
                return f'"{text}"'
            case "infinity":
                return "-Infinity" if text[0] == "-" else "Infinity"
            case "zeros" if self.leading_zeros:
                return ""
        return text

    def _escape(self, escape: re.Match[str]) -> str:
        character = escape[0][-1]
        if character == '"':
            return '\\"'
        is_allowed = self.any_escape or (character == "'" and self.single_quotes)
        return character if is_allowed and character not in "\\/bfnrtu" else escape[0]


def _with_source(parse: Callable[..., Any], kind: type[Any]) -> Callable[..., Any]:
    def parse_with_source(position: tuple[str, int], *rest: Any) -> tuple[Any, int]:
        (text, start), (value, end) = position, parse(position, *rest)
        value = kind(value)
        value.source = text[start - 1 : end]
        return value, end

    return parse_with_source
