"""Finds the statements of a module that give a name to a constant, and have no other effect."""

from __future__ import annotations

import ast
import datetime
import decimal
import pathlib
import re
from collections.abc import Callable, Iterator
from typing import Any

_BUILT_INS = (bool, bytes, dict, float, frozenset, int, list, range, set, str, tuple)
_LIBRARY: dict[str, Any] = {
    "datetime.date": datetime.date,
    "datetime.datetime": datetime.datetime,
    "datetime.timedelta": datetime.timedelta,
    "decimal.Decimal": decimal.Decimal,
    "pathlib.Path": pathlib.Path,
    "re.compile": re.compile,
    **{f"re.{name}": flag for name, flag in re.RegexFlag.__members__.items()},
}
_SYNTAX = (
    ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.BinOp, ast.UnaryOp, ast.Call,
    ast.keyword, ast.Name, ast.Attribute, ast.Load, ast.operator, ast.unaryop,
)  # fmt: skip


class ModuleConstants:
    """Follows a module's top-level statements in order.

    A constant is computed here, since an edit that makes the import fail must not go unnoticed.
    """

    def __init__(self, body: list[ast.stmt]) -> None:
        nodes = (node for statement in body for node in ast.walk(statement))
        self._rebound = {name for n in nodes if isinstance(n, ast.Global) for name in n.names}
        self._values: dict[str, Any] = {kind.__name__: kind for kind in _BUILT_INS}
        self._imports: dict[str, str] = {}

    def defined_by(self, statement: ast.stmt) -> str | None:
        """Return the constant's name if the next statement defines one."""
        name, value = self._assignment(statement)
        for bound in _bound_names(statement):
            if bound == "*":
                self._values, self._imports = {}, {}
            self._values.pop(bound, None)
            self._imports.pop(bound, None)
        match statement:
            case ast.Import(aliases):
                self._imports |= {alias.asname or alias.name: alias.name for alias in aliases}
            case ast.ImportFrom(module, aliases, 0):
                self._imports |= {a.asname or a.name: f"{module}.{a.name}" for a in aliases}
        # Any other statement could fill a mutable value with the user's own objects.
        if name and type(value).__hash__ is not None:
            self._values[name] = value
        return name

    def _assignment(self, statement: ast.stmt) -> tuple[str | None, Any]:
        match statement:
            case ast.Assign([ast.Name(name)], value):
                pass
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                if any(isinstance(node, ast.Call | ast.NamedExpr) for node in ast.walk(annotation)):
                    return None, None
            case _:
                return None, None
        if name.startswith("__") or not all(isinstance(n, _SYNTAX) for n in ast.walk(value)):
            return None, None
        try:
            return name, self._evaluated(value)
        except Exception:  # It uses something unknown, or the import would fail too.
            return None, None

    def _evaluated(self, expression: ast.expr) -> Any:
        scope: dict[str, Any] = {"__builtins__": {}}
        spelling = ast.unparse(expression)
        tree = _Resolver(self._known, scope).visit(ast.parse(spelling, mode="eval"))
        return eval(compile(ast.fix_missing_locations(tree), "<constant>", "eval"), scope)

    def _known(self, dotted: str) -> Any:
        first, dot, rest = dotted.partition(".")
        if first in self._rebound:
            raise KeyError(first)
        if first in self._imports:
            return _LIBRARY[self._imports[first] + dot + rest]
        return self._values[dotted]


class _Resolver(ast.NodeTransformer):
    """Replaces each name, with its attributes, by a variable of `scope` that holds its value."""

    def __init__(self, known: Callable[[str], Any], scope: dict[str, Any]) -> None:
        self._known = known
        self._scope = scope

    def visit(self, node: ast.AST) -> Any:
        if not isinstance(node, ast.Name | ast.Attribute):
            return self.generic_visit(node)
        variable = f"value{len(self._scope)}"
        self._scope[variable] = self._known(ast.unparse(node))
        return ast.Name(variable, ast.Load())


def _bound_names(statement: ast.stmt) -> Iterator[str]:
    """Yield every name that the statement may bind in the module."""
    is_function = isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef)
    has_walrus = any(isinstance(node, ast.NamedExpr) for node in ast.walk(statement))
    for node in [statement] if is_function and not has_walrus else ast.walk(statement):
        match node:
            case ast.Name(name, ast.Store() | ast.Del()):
                yield name
            case ast.alias(name, other):
                yield other or name.partition(".")[0]
            case _ if isinstance(own := getattr(node, "name", None), str):
                yield own
