"""Splits a module's source into the definitions that can be left out of a key, and the rest."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from .mentions import Mentions, names_in_text
from .module_constants import ModuleConstants
from .probes import digest

REFLECTIVE = frozenset(
    ("getattr", "globals", "locals", "vars", "dir", "eval", "exec", "attrgetter", "methodcaller",
     "getmembers", "resolve_name", "__dict__", "__getattribute__", "__globals__", "f_globals")
)  # fmt: skip
"""With one of these names, code can reach a definition without naming it."""

_DOTTED = re.compile(r"[\w.:]+")
_MAX_PATH_LENGTH = 1024


@dataclass(frozen=True)
class ModulePart:
    """A top-level statement."""

    name: str | None
    """The name of the function or constant that the statement defines, if it does nothing else."""
    digest: bytes
    mentions: Mentions
    is_constant: bool = False


def outline(source: bytes, package: str) -> list[ModulePart]:
    """Split a module, whose relative imports start at `package`. Invalid source is one part."""
    try:
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source).body
            constants = list(map(ModuleConstants(body).defined_by, body))
        return [
            ModulePart(name or _plain(s), digest(ast.dump(s)), _mentions(s, package), bool(name))
            for s, name in zip(body, constants, strict=True)
        ]
    except (SyntaxError, ValueError, RecursionError):
        return [ModulePart(None, digest(source), Mentions(names={"getattr"}))]


def shake(parts: Iterable[ModulePart], is_named: Callable[[str], bool]) -> list[ModulePart]:
    """Keep the parts that run on import or are named from outside, and all that those name."""
    parts = list(parts)
    named: set[str] = set()
    kept: list[ModulePart] = []
    while True:
        now = [p for p in parts if not p.name or p.name in named or is_named(p.name)]
        if len(now) == len(kept):
            return kept
        kept = now
        named = named.union(*(part.mentions.names for part in kept))


def _plain(statement: ast.stmt) -> str | None:
    if not isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        return None
    arguments = statement.args
    defaults = [value for value in (*arguments.defaults, *arguments.kw_defaults) if value]
    heading = (node for tree in (arguments, statement.returns) if tree for node in ast.walk(tree))
    is_plain = (
        not statement.decorator_list
        and not statement.name.startswith("__")
        and all(isinstance(getattr(value, "operand", value), ast.Constant) for value in defaults)
        and not any(isinstance(node, ast.Call | ast.NamedExpr) for node in heading)
    )
    return statement.name if is_plain else None


def _mentions(statement: ast.stmt, package: str) -> Mentions:
    found, spelled_out = Mentions(), set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.names |= names_in_text(node.value)
        match node:
            case ast.Call(ast.Name("getattr") as function, [_, ast.Constant(str(name)), *_]):
                spelled_out.add(function)
                found.attributes.add(name)
            case ast.Name(name) if node not in spelled_out:
                found.names.add(name)
            case ast.ClassDef(name):
                found.names.add(name)
            case ast.Attribute(attr=name):
                found.attributes.add(name)
            case ast.Import(aliases):
                found.modules.update(alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                start = [package.rsplit(".", level - 1)[0]] if level else []
                base = ".".join([*start, *([module] if module else [])])
                found.attributes.update(alias.name for alias in aliases)
                found.modules.update((base, *(f"{base}.{alias.name}" for alias in aliases)))
            case ast.Constant(str(text)) if len(text) <= _MAX_PATH_LENGTH and "\n" not in text:
                found.strings.add(text)
                if _DOTTED.fullmatch(text):
                    found.names.update(filter(str.isidentifier, re.split("[.:]", text)))
    found.names |= found.attributes - {"*"}
    return found
