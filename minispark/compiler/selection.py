"""Chooses which of a stage's steps are compiled, and gives the reason for each that is not."""

from __future__ import annotations

import functools
import types
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..broadcast import Broadcast
from ..closures import is_ours
from ..plan.steps import Kind, Step
from . import bytecode, catalog, ir
from .tracer import trace

FLAT_KINDS = (Kind.FLAT_MAP, Kind.FLAT_MAP_VALUES)
_MAX_OBJECTS = 5000
_OWN_MODULES = ("builtins", "minispark.")
_MAX_ITEMS = 32
_WORTH_CONVERTING = 7


@dataclass(frozen=True)
class CompiledStep:
    kind: Kind
    kernel: ir.Kernel | None
    """None for the steps that have no function of the user's."""


def select(steps: Sequence[Step]) -> list[CompiledStep | str]:
    """Each step compiled, or the reason why it is not."""
    choices = [_compile(step) for step in steps]
    while interpreted := [s for s, c in zip(steps, choices, strict=True) if isinstance(c, str)]:
        at_risk = [
            (index, choice.kernel)
            for index, choice in enumerate(choices)
            if isinstance(choice, CompiledStep) and choice.kernel
        ]
        objects, names = _within_reach([step.function for step in interpreted])
        clashes = [i for i, k in at_risk if k.reads.keys() & objects or k.names & names]
        if not clashes:
            break
        for index in clashes:
            choices[index] = "it reads something that a function in the Python lane may change"
    return choices


def leading(choices: Sequence[CompiledStep | str]) -> list[CompiledStep]:
    """The steps that compile, up to the first that does not."""
    compiled = []
    for choice in choices:
        if isinstance(choice, str):
            break
        compiled.append(choice)
    return compiled


def trailing(choices: Sequence[CompiledStep | str]) -> list[CompiledStep]:
    """The steps after the last in the Python lane, if they do enough to repay making columns."""
    steps = leading(choices[::-1])[::-1]
    kernels = [step.kernel for step in steps if step.kernel]
    parts = [part for kernel in kernels for part in kernel.parts()]
    work = len(kernels) + sum(len(p.instructions) for p in parts if isinstance(p, ir.Block))
    multiplies = any(step.kind in FLAT_KINDS for step in steps)
    repays = multiplies or work >= _WORTH_CONVERTING or any(isinstance(p, ir.Loop) for p in parts)
    return steps if repays and len(steps) < len(choices) else []


def reasons(choices: Sequence[CompiledStep | str], is_drained: bool) -> list[str | None]:
    """Why each step runs in the Python lane; None for those that do not."""
    between = range(len(leading(choices)), len(choices) - len(trailing(choices)) * is_drained)
    unpaid = "its rows come from the Python lane, and converting them would not pay"
    return [
        choice if isinstance(choice, str) else unpaid if index in between else None
        for index, choice in enumerate(choices)
    ]


def reason_for(error: ir.NotCompiled) -> str:
    return f"it {error} ({error.line})" if error.line else f"it {error}"


def _compile(step: Step) -> CompiledStep | str:
    if step.kind is Kind.PARTITION:
        return "it takes a whole partition"
    if step.kind is Kind.AS_PAIR:
        return CompiledStep(step.kind, None)
    try:
        iterated = step.kind in FLAT_KINDS
        return CompiledStep(step.kind, trace(step.function, iterated=iterated))
    except ir.NotCompiled as error:
        return reason_for(error)


def _within_reach(functions: list[Any]) -> tuple[set[int], set[str]]:
    """The objects that these functions can get at, by id, and the names that they assign to."""
    seen = {id(function): function for function in functions}
    names: set[str] = set()
    for value in (pending := list(functions)):
        attributes: set[str] = set()
        if isinstance(value, types.FunctionType):
            for code in _nested(value.__code__):
                names |= bytecode.assigned_names(code)
                attributes.update(code.co_names)
        for part in _parts(value, attributes):
            if id(part) not in seen and len(seen) < _MAX_OBJECTS:
                seen[id(part)] = part
                pending.append(part)
    return set(seen), names


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _nested(inner)


def _parts(value: Any, names: set[str]) -> Iterator[Any]:
    if isinstance(value, types.FunctionType):
        if catalog.is_pure(value):
            return
        direct = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        if not is_ours(value.__code__.co_filename):
            direct += (value.__globals__[name] for name in names if name in value.__globals__)
        for cell in value.__closure__ or ():
            try:
                direct.append(cell.cell_contents)
            except ValueError:
                continue
        for part in (modules := list(direct)):
            if isinstance(part, types.ModuleType):
                found = [vars(part)[name] for name in names if name in vars(part)]
                modules += (inner for inner in found if not catalog.is_among(inner, modules))
        yield from modules
    elif isinstance(value, types.MethodType):
        yield from (value.__self__, value.__func__)
    elif isinstance(value, types.BuiltinMethodType):
        yield value.__self__
    elif isinstance(value, functools.partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, Broadcast):
        return  # Broadcast values are read-only by contract.
    elif isinstance(value, list | tuple | dict):
        if len(value) <= _MAX_ITEMS:
            yield from value.values() if isinstance(value, dict) else value
    elif isinstance(value, staticmethod | classmethod):
        yield value.__func__
    elif not isinstance(value, types.ModuleType) and not catalog.is_immutable_type(type(value)):
        yield from getattr(value, "__dict__", {}).values()
        yield type(value)
    elif isinstance(value, type) and not str(value.__module__).startswith(_OWN_MODULES):
        yield from (*vars(value).values(), *value.__bases__)
