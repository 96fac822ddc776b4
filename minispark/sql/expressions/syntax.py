"""Expressions as a program wrote them, with `Column` methods or as SQL. No name is resolved yet."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ...serialization import call_site
from ..errors import AnalysisException
from ..types import DataType
from .typed import Attribute, Frame

_PART = r"`(?:[^`]|``)*`|[^.`]+"


def name_parts(text: str) -> tuple[str, ...]:
    """Split a column's name at its dots. A part in backticks may hold any character."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART}))*|", text):
        raise AnalysisException(
            f"{text!r} is not a column's name; put backticks around a name that holds a dot",
            "INVALID_ATTRIBUTE_NAME_SYNTAX",
        )
    parts = re.findall(_PART, text) or [""]
    return tuple(part[1:-1].replace("``", "`") if part[:1] == "`" else part for part in parts)


@dataclass(frozen=True, eq=False)
class Syntax:
    # The nearest frame is the generated `__init__`, whose file is not one of ours.
    site: str = field(default_factory=partial(call_site, 2), kw_only=True, repr=False)
    """The program's line that made the expression, for error messages."""


@dataclass(frozen=True, eq=False)
class Name(Syntax):
    """A column, perhaps after a table's name and before the names of fields."""

    parts: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Star(Syntax):
    """All the columns of the input or of a table, or all the fields of a struct."""

    qualifier: tuple[str, ...] = ()
    excepted: tuple[Name, ...] = ()


@dataclass(frozen=True, eq=False)
class Columns(Syntax):
    """Stands for several expressions, as `df["*"]` does."""

    items: tuple[Syntax, ...]


@dataclass(frozen=True, eq=False)
class Bound(Syntax):
    """A column that was taken from a DataFrame, with that DataFrame's plan."""

    attribute: Attribute
    plan: Any = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Value(Syntax):
    """A Python value. Without `type`, its type follows from the value."""

    value: Any
    type: DataType | None = None


@dataclass(frozen=True, eq=False)
class Call(Syntax):
    """A function or an operator. Its name is a key of the table of built-in functions."""

    name: str
    args: tuple[Syntax, ...] = ()
    distinct: bool = False
    filter: Syntax | None = None


@dataclass(frozen=True, eq=False)
class Cast(Syntax):
    child: Syntax
    type: DataType
    is_try: bool = False


@dataclass(frozen=True, eq=False)
class Item(Syntax):
    """A field of a struct, an element of an array, or a value of a map."""

    child: Syntax
    key: Syntax


@dataclass(frozen=True, eq=False)
class Alias(Syntax):
    child: Syntax
    names: tuple[str, ...]
    """A generator such as `posexplode` takes a name for each of its columns."""
    metadata: Mapping[str, Any] | None = None


@dataclass(frozen=True, eq=False)
class Lambda(Syntax):
    parameters: tuple[str, ...]
    body: Syntax


@dataclass(frozen=True, eq=False)
class Order(Syntax):
    child: Syntax
    ascending: bool = True
    nulls_first: bool = True


@dataclass(frozen=True, eq=False)
class Over(Syntax):
    function: Syntax
    keys: tuple[Syntax, ...] = ()
    orders: tuple[Syntax, ...] = ()
    frame: Frame | None = None


@dataclass(frozen=True, eq=False)
class UdfCall(Syntax):
    function: Any
    """A `PythonFunction`."""
    args: tuple[Syntax, ...]
    keywords: tuple[str, ...] = ()
    """The names of the last arguments."""


@dataclass(frozen=True, eq=False)
class Subquery(Syntax):
    """A query used as a value ("scalar"), in EXISTS ("exists"), or after "in" or "not in"."""

    kind: str
    analyse: Any
    """Takes the `Resolver` of the query around it, and returns the subquery's plan."""
    values: tuple[Syntax, ...] = ()
    """The values to the left of IN."""
