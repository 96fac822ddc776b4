"""The names of tables and views, and the patterns that choose among them."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..analysis.scope import quoted
from ..errors import AnalysisException
from .records import CATALOG

GLOBAL = "global_temp"
Name = Sequence[str]
"""A name as the program wrote it, cut at its dots."""


class Place(NamedTuple):
    """The full name of a table or of a lasting view, in lower case."""

    database: str
    table: str

    def __str__(self) -> str:
        return quoted(self)


def place_of(name: Name, current_database: str) -> Place:
    parts = [part.lower() for part in name]
    if len(parts) > 3 or (len(parts) == 3 and parts[0] != CATALOG):
        raise AnalysisException(
            f"{quoted(name)} is not in {CATALOG}, the only catalog",
            "REQUIRES_SINGLE_PART_NAMESPACE",
        )
    return Place(parts[-2] if len(parts) > 1 else current_database, parts[-1])


def matching(names: Iterable[str], pattern: str | None) -> list[str]:
    choices = (pattern or "*").lower().split("|")
    return [
        name
        for name in sorted(names)
        if any(fnmatch.fnmatchcase(name.lower(), each) for each in choices)
    ]
