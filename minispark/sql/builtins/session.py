"""The functions that name the session's catalog and database."""

from __future__ import annotations

from ..expressions import build as b
from ..expressions.build import STRING, Env
from ..expressions.typed import Expr
from .registry import builtin


@builtin("current_database", "current_schema", shown="current_schema()")
def _database(env: Env) -> Expr:
    return b.literal(env.options.database, STRING)


@builtin("current_catalog")
def _catalog(env: Env) -> Expr:
    return b.literal("spark_catalog", STRING)
