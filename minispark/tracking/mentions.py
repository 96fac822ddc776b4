"""The words in a piece of code that show what it may call or read."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_FORMAT_FIELD = re.compile(r"\{\w*((?:[.\[][\w\]]+)+)")
_QUERY_VARIABLE = re.compile(r"(?<!\w)@([\w.]+)")


@dataclass
class Mentions:
    names: set[str] = field(default_factory=set)
    """Every name in the code, and the short strings that could be names."""
    attributes: set[str] = field(default_factory=set)
    """The names that are loaded as attributes, imported from a module, or pickled by name."""
    modules: set[str] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    """The constants and captured values that could be paths."""

    def add(self, other: Mentions) -> None:
        self.names |= other.names
        self.attributes |= other.attributes
        self.modules |= other.modules
        self.strings |= other.strings


def names_in_text(text: str) -> set[str]:
    """Return the names that `str.format` or pandas' `query` would look up for this text."""
    paths = _FORMAT_FIELD.findall(text) + _QUERY_VARIABLE.findall(text)
    return {name for path in paths for name in re.findall(r"\w+", path)}


def with_parents(modules: Iterable[str]) -> set[str]:
    """Return these modules' names and those of the packages that contain them."""
    return {name.rsplit(".", cut)[0] for name in modules for cut in range(name.count(".") + 1)}
