"""Finds the plan that a name stands for.

A view that SQL made follows the views and tables that it reads when they are replaced. Its query is
then analysed again, in the database and among the temporary views that it first saw.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from ...serialization import call_site
from ..analysis.scope import quoted
from ..dataframe import DataFrame
from ..errors import AnalysisException
from ..logical.nodes import Plan
from .names import Name, Place, place_of
from .records import CATALOG
from .store import Definition
from .tables import Tables
from .views import Key, View, Views

if TYPE_CHECKING:
    from ..session import SparkSession


class Lookup:
    def __init__(self, session: SparkSession, views: Views, tables: Tables) -> None:
        self._session, self._views, self._tables = session, views, tables
        self._visible: Collection[Key] | None = None
        """While a view is analysed, the only temporary views that its names can mean."""
        self._seen: dict[Key, object] | None = None
        """While a view is analysed, what it has read."""

    def place(self, name: Name) -> Place:
        return place_of(name, self._session._options.database)

    def view(self, name: Name) -> View | None:
        is_visible = self._visible is None or self._views.key(name) in self._visible
        return self._views.find(name) if is_visible else None

    def definition(self, name: Name) -> Definition:
        place = self.place(name)
        if definition := self._tables.store.read(*place):
            return definition
        from difflib import get_close_matches

        known = [*self._views.local, *self._tables.store.tables(place.database)]
        nearest = get_close_matches(place.table, known)
        advice = f" Did you mean {' or '.join(nearest)}?" if nearest else ""
        raise AnalysisException(
            f"The table or view {quoted(name)} cannot be found.{advice}\n  at {call_site()}",
            "TABLE_OR_VIEW_NOT_FOUND",
        )

    def plan(self, name: Name) -> Plan:
        seen = {} if self._seen is None else self._seen
        if view := self.view(name):
            plan = self._current(view)
            seen |= {**view.sources, self._views.key(name): plan}
            return plan
        place, definition = self.place(name), self.definition(name)
        seen[CATALOG, *place] = definition
        cached = self._tables.cached(place, definition)
        if definition.statement is None:
            return cached or self._tables.rows(place, definition)._plan
        query = partial(_query_of, definition)
        plan, sources = self.analysed(query, definition.database or place.database, visible=())
        seen |= sources
        return cached or plan

    def analysed(
        self,
        query: Callable[[SparkSession], Plan],
        database: str,
        visible: Collection[Key] | None = None,
    ) -> tuple[Plan, dict[Key, object]]:
        """Return the plan of a view's query, and what it reads."""
        session = object.__new__(type(self._session))
        inner, catalog = Lookup(session, self._views, self._tables), copy(self._session.catalog)
        seen: dict[Key, object] = {}
        inner._visible, inner._seen, catalog._lookup = visible, seen, inner
        vars(session).update(vars(self._session), catalog=catalog, udf=self._session.udf)
        session._conf = copy(session._conf)
        session._conf._use(database)
        return query(session), seen

    def _current(self, view: View) -> Plan:
        if view.query and any(self._source(key) != was for key, was in view.sources.items()):
            old = DataFrame(view.plan, self._session)
            view.plan, view.sources = self.analysed(view.query, view.database, view.sources)
            if old.is_cached:
                DataFrame(view.plan, self._session).persist(old.storageLevel)
                old.unpersist()
        return view.plan

    def _source(self, key: Key) -> object:
        if len(key) == 3:
            return self._tables.store.read(*key[1:])
        view = self._views.find(key)
        return view and self._current(view)


def _query_of(view: Definition, session: SparkSession) -> Plan:
    """Columns are taken by name, so that a table that was made anew cannot swap their values."""
    from ..parser.grammar import parse_statement
    from ..parser.queries import Analyser

    assert view.statement is not None and view.schema is not None
    rows = DataFrame(Analyser(session).query(parse_statement(view.statement).expression), session)
    if rows.columns != list(view.query_columns):
        rows = rows.select([quoted([name]) for name in view.query_columns])
    return rows.toDF(*view.schema.names)._plan
