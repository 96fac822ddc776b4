"""Checks the options of `csvFile`. An option that is None is inferred from the file."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ....errors import SettingError
from ...config import STRICT, ErrorPolicy
from ...decoding import UTF8, resolve_encoding
from ...types.schema import Schema, parse_schema, python_type
from ..options import flag, mark, parse_mode, standard_names
from .syntax import CsvSyntax, syntax_of

_KNOWN = (
    "schema", "names", "inferSchema", "mergeSchema", "header", "skip", "sep", "quote", "escape",
    "comment", "decimal", "thousands", "nullValue", "trim", "skipBlankRows", "mode", "encoding",
    "multiLine", "skipRepeatedHeader",
)  # fmt: skip
_FLAGS = {
    "inferSchema": "infer",
    "mergeSchema": "merge",
    "trim": "trim",
    "multiLine": "multi_line",
    "skipRepeatedHeader": "skip_repeated_header",
    "skipBlankRows": "skip_blank_rows",
}
_LONGEST_MARK = 32


@dataclass(frozen=True)
class CsvOptions:
    schema: Schema | None = None
    infer: bool = True
    merge: bool = False
    header: bool | None = None
    skip: int | None = None
    sep: str | None = None
    quote: str | None = '"'
    escape: str | None = None
    comment: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    nulls: tuple[str, ...] = ()
    trim: bool | None = None
    skip_blank_rows: bool | None = None
    skip_repeated_header: bool | None = None
    multi_line: bool = False
    """The user has confirmed that a quote may enclose line breaks, whatever those lines hold."""
    mode: str = "failfast"
    errors: ErrorPolicy = STRICT
    encoding: str = UTF8
    is_saved: bool = False
    """The files come from `saveAsCsvFile`, so their names and quotes need no repair."""

    def syntax(self, sep: str) -> CsvSyntax:
        return syntax_of(sep, self.quote, self.escape, self.comment)


def parse_options(keywords: Mapping[str, Any], errors: ErrorPolicy) -> CsvOptions:
    spelled = standard_names("csvFile", keywords, _KNOWN)
    given = {name: value for name, value in spelled.items() if value is not None}
    chosen: dict[str, Any] = {
        to: flag(name, given[name]) for name, to in _FLAGS.items() if name in given
    }
    for name in ("sep", "comment", "thousands"):
        if name in given:
            chosen[name] = mark(name, given[name], longest=_LONGEST_MARK)
    if "quote" in spelled:
        chosen["quote"] = mark("quote", given["quote"]) if given.get("quote") else None
    if given.get("escape") and given["escape"] != chosen.get("quote", '"'):
        chosen["escape"] = mark("escape", given["escape"])
    if "skip" in given:
        chosen["skip"] = _line_count("skip", given["skip"])
    if "header" in spelled:
        chosen |= _header(spelled["header"], chosen.get("skip"))
    nulls = given.get("nullValue", ())
    chosen["nulls"] = tuple(map(str, nulls if isinstance(nulls, list | tuple | set) else [nulls]))
    mode, errors = parse_mode(given.get("mode"), errors)
    if given.get("quote"):  # A user who names the quote has confirmed that the file uses it.
        chosen["multi_line"] = True
    options = CsvOptions(
        errors=errors,
        schema=_schema(given),
        decimal=_decimal(given.get("decimal"), chosen.get("thousands")),
        mode=mode,
        encoding=str(resolve_encoding(given.get("encoding"))),
        **chosen,
    )
    if options.quote and options.quote in (options.sep or ""):
        raise SettingError("sep= and quote= must differ")
    return options


def _header(value: Any, skip: int | None) -> dict[str, Any]:
    """As in pandas, a number is the header's position and None means that there is none."""
    if value in ("infer", "auto"):
        return {}
    if type(value) is int:
        return {"header": True, "skip": (skip or 0) + _line_count("header", value)}
    return {"header": value is not None and flag("header", value)}


def _line_count(name: str, value: Any) -> int:
    if type(value) is not int or value < 0:
        raise SettingError(f"{name}={value!r} must be a number of lines")
    return value


def _decimal(decimal: Any, thousands: str | None) -> str | None:
    if decimal is None:
        return {",": ".", ".": ","}.get(thousands or "")
    if decimal not in (".", ",") or decimal == thousands:
        raise SettingError(f"decimal={decimal!r} must be '.' or ',', and differ from thousands=")
    return str(decimal)


def _schema(given: Mapping[str, Any]) -> Schema | None:
    schema, names = parse_schema(given.get("schema")), parse_schema(given.get("names"))
    if names and schema:
        # This raises if `schema=` has a column that `names=` lacks.
        replace(schema, partial=True).bind(list(names.types), are_real=True)
        schema = Schema({**names.types, **schema.types})
    schema = schema or names
    if schema is None:
        return None
    for name, kind in schema.types.items():
        if kind is not None and python_type(kind) is None:
            raise SettingError(f"schema= gives {name!r} the type {kind}, which CSV cannot hold")
    return replace(schema, types={name: python_type(kind) for name, kind in schema.types.items()})
