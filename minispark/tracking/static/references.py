"""Collects the names, modules and paths in a pickle's graph, which show what it may access."""

from __future__ import annotations

import os
from collections.abc import Iterator
from importlib.util import resolve_name
from typing import Any

from ..mentions import Mentions, names_in_text
from .pickle_graph import DefinitionNode, NamedReference, PickleGraph, PickleNode

_BIG_CONTAINER = 1024
_MOST_VALUES = 1 << 14
_MOST_STRINGS = 1024
_LONGEST_STRING = 1024
_CONTAINERS = (tuple, list, dict, set, frozenset)
_GETTERS = ("operator:attrgetter", "operator:methodcaller")


def find(graph: PickleGraph) -> Mentions:
    found = Mentions(set(), set(graph.attributes), set(graph.modules), set())
    for reference in graph.references:
        found.names.update(reference.name.split("."))
        found.attributes.add(reference.name.rpartition(".")[2])
        found.modules.add(reference.module)
    texts = set(_captured_texts(graph, found.attributes))
    for code in graph.codes:
        found.names |= code.names
        found.attributes |= code.attributes
        found.modules.update(name for name in code.imports if not name.startswith("."))
        texts |= code.texts
    for function in graph.functions:
        if package := function.scope.get("__package__"):
            found.modules.update(resolve_name(name, package) for name in function.code.imports)
    found.names |= found.attributes
    for text in texts:
        if isinstance(text, str):
            found.names |= names_in_text(text)
        if 0 < len(text) <= _LONGEST_STRING:
            if isinstance(text, str) and text.isidentifier():
                found.names.add(text)
            if "\0" not in (string := os.fsdecode(text)) and "\n" not in string:
                found.strings.add(string)
    return found


def likeliest_paths(strings: set[str]) -> set[str]:
    if len(strings) <= _MOST_STRINGS:
        return strings
    ranked = sorted(strings, key=lambda string: (os.sep not in string, "." not in string, string))
    return set(ranked[:_MOST_STRINGS])


def _captured_texts(graph: PickleGraph, attributes: set[str]) -> Iterator[str | bytes]:
    """Yield the nearest strings first, so that a wide structure cannot crowd out a variable."""
    values: list[Any] = [graph.root]
    for function in graph.functions:
        values += function.variables.values()
        values += function.slots["__defaults__"], function.slots["__kwdefaults__"], function.members
    for cls in graph.classes:
        values += (value for name, value in cls.state[0].items() if not name.startswith("__"))
        if cls.callee == "enum":
            values.append(cls.args[3])
    values += graph.setters[:_BIG_CONTAINER]
    seen = set[int]()
    most = len(values) + _MOST_VALUES
    for value in values:
        if isinstance(value, str | bytes):
            yield value
        elif isinstance(value, NamedReference) and value.path == "builtins:getattr":
            yield value.name  # Pickles also call it to name a method, which hides nothing.
        elif len(values) > most or id(value) in seen or isinstance(value, DefinitionNode):
            continue
        elif isinstance(value, PickleNode):
            path = value.callee.path if isinstance(value.callee, NamedReference) else ""
            texts = [arg for arg in value.args if isinstance(arg, str)]
            if path.startswith(("pathlib:", "pathlib.")):
                yield os.path.join("", *texts) or "."
            elif value.callee not in ("code", "payload", "broadcast"):
                if path in _GETTERS:
                    attributes.update(*(text.split(".") for text in texts))
                values += None if path else value.callee, value.args, value.items, value.pairs
                fields = isinstance(value.state, dict) and len(value.state) <= _BIG_CONTAINER
                values += value.state.values() if fields else [value.state]
        elif isinstance(value, _CONTAINERS) and len(value) <= _BIG_CONTAINER:
            values += value
            if isinstance(value, dict):
                values += value.values()
        seen.add(id(value))
