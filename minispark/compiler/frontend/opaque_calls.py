"""Lets a row function make calls that the tracer cannot read, so that they cost only themselves.

A function that the plan proves pure is called value by value, like a built-in that has no kernel.
A call that prints or logs is left to the Python lane, which gets each batch that reaches it.
"""

from __future__ import annotations

import functools
import inspect
import logging
import sys
import types
from collections.abc import Mapping
from typing import Any

from ...plan import pure_library
from ...plan.purity import effects_of
from ...serialization import is_ours
from .. import ir, primitives
from ..ir import NotCompiled
from .effects import ReachableState

_CALLABLES = (types.FunctionType, types.BuiltinFunctionType, type(functools.cache(len)))
_LEVELS = ("debug", "info", "warning", "error", "exception", "critical")


class OpaqueCalls:
    def __init__(self) -> None:
        self._wrappers: dict[int, primitives.Opaque] = {}
        self._causes: dict[int, NotCompiled] = {}

    def wrapper_of(self, function: Any) -> primitives.Opaque | None:
        return self._wrappers.get(id(function))

    def learn_from(self, error: NotCompiled) -> bool:
        """Picks a call that led to the error. Returns whether tracing again may now succeed."""
        calls = [each for each in error.callees[:-1] if id(each) not in self._wrappers]
        # A library is best left whole, whereas most of the user's own code may still compile.
        for function in (*filter(pure_library.module_of, reversed(calls)), *calls):
            effects = effects_of(function) if _returns_values(function) else None
            is_pure = effects is not None and not effects.unknown and not effects.mutates
            if effects and is_pure and not ReachableState([function]).has_accumulator:
                self._wrappers[id(function)] = primitives.Opaque(function, bool(effects.shares))
                self._causes[id(function)] = error
                return True
        return False

    def cause_of(self, error: NotCompiled) -> NotCompiled:
        """Returns the earlier error, if this one says only that an opaque call was no way out."""
        return self._causes.get(id(error.callees[0]), error) if error.callees else error


def _returns_values(function: Any) -> bool:
    if type(function) is types.FunctionType:
        return not inspect.isgeneratorfunction(function) and not is_ours(
            function.__code__.co_filename
        )
    return type(function) in _CALLABLES and function not in (iter, next)


def writes_output(function: Any, named: Mapping[str, Any]) -> bool:
    if function is print:
        return "file" not in named or _is_a_standard_stream(getattr(named["file"], "value", None))
    method = getattr(function, "__func__", None) if type(function) is types.MethodType else function
    logs = (getattr(owner, level) for owner in (logging, logging.Logger) for level in _LEVELS)
    return any(method is each for each in logs)


def _is_a_standard_stream(stream: Any) -> bool:
    return stream is sys.stdout or stream is sys.stderr


def check_output(graph: ir.FlowGraph) -> None:
    """Refuses a graph that writes output unless some rows can run on columns without it."""
    blame = next((c.blame for c in graph.calls() if c.function is primitives.write_output), None)
    remedy = "remove it, or count such rows with an accumulator"
    if graph.by_value:
        message = "writes output in a function that changes a shared object"
        raise NotCompiled(message, remedy).at(blame)
    reached, size = {ir.first_label(graph.body)}, 0
    while size < (size := len(reached)):
        for part in graph.parts():
            if isinstance(part, ir.Loop):  # A loop is assumed to have items.
                reached |= {ir.first_label(part.body)} if part.entry in reached else set()
                is_left = part.latch in reached
            else:
                calls = (getattr(step, "function", None) for step in part.instructions)
                is_left = part.label in reached and primitives.write_output not in calls
            reached.update(edge.target for edge in ir.edges(part) if is_left)
    if graph.done not in reached:
        raise NotCompiled("prints or logs for every row", "remove it, or keep it for rare rows").at(
            blame
        )
