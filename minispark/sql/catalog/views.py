"""The temporary views of one session, and the global ones that sessions share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..analysis.scope import quoted
from ..dataframe import DataFrame
from ..errors import AnalysisException
from ..logical.nodes import Plan
from .names import GLOBAL, Name

if TYPE_CHECKING:
    from ..session import SparkSession

Key = tuple[str, ...]
"""The folded name of a temporary view, or the three-part name of a table or a lasting view."""


@dataclass
class View:
    name: str
    plan: Plan
    query: Callable[[SparkSession], Plan] | None = None
    """For a view that SQL made, the means to analyse it again."""
    database: str = ""
    """The database that was current when it was made."""
    sources: Mapping[Key, object] = field(default_factory=dict)
    """The plan of each temporary view that it reads, and the definition of each table."""


class Views:
    def __init__(self, session: SparkSession, global_views: dict[str, View]) -> None:
        self._session = session
        self.local: dict[str, View] = {}
        self.shared = global_views

    def key(self, name: Name) -> Key:
        return tuple(map(self._session._options.fold, name))

    def find(self, name: Name) -> View | None:
        key = self.key(name)
        return self._beside(key).get(key[-1])

    def add(self, name: Name, view: View, replaces: bool, is_global: bool) -> None:
        if len(name) > 1:
            raise AnalysisException(
                f"The name of the temporary view {quoted(name)} must have one part",
                "TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS",
            )
        key = self.key([GLOBAL, *name] if is_global else name)
        if self.find(key) and not replaces:
            raise AnalysisException(
                f"The temporary view {quoted(name)} already exists.",
                "TEMP_TABLE_OR_VIEW_ALREADY_EXISTS",
            )
        if key in view.sources:
            raise recursion(name)
        self._beside(key)[key[-1]] = view

    def drop(self, name: Name) -> bool:
        key = self.key(name)
        if view := self._beside(key).pop(key[-1], None):
            DataFrame(view.plan, self._session).unpersist()
        return view is not None

    def _beside(self, key: Key) -> dict[str, View]:
        return {(): self.local, (GLOBAL,): self.shared}.get(key[:-1], {})


def recursion(name: Name) -> AnalysisException:
    return AnalysisException(
        f"The view {quoted(name)} would read itself; give the new one another name",
        "RECURSIVE_VIEW",
    )
