"""Traces the methods that change a list, a set or a dict in place.

A new container that has not been read is simply filled. Any other change gives a changed copy,
which the variables hold from then on, and `escape_analysis` decides whether that is equivalent.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from .. import primitives, reasons
from ..ir import Literal, NotCompiled
from .bytecode import Instruction
from .ir_builder import IRBuilder, LocalTally, Symbol, Tally

WITH_RESULT = frozenset(("pop", "popitem", "setdefault"))
_OF_SETS = frozenset(("add", "discard", "difference_update", "intersection_update"))
_TAKE_ITEMS = frozenset(("extend", "update", "subtract"))
METHODS = (
    WITH_RESULT
    | _OF_SETS
    | _TAKE_ITEMS
    | {"append", "clear", "insert", "remove", "reverse", "sort"}
)


def change(
    out: IRBuilder, target: Symbol, name: str, arguments: list[Symbol], named: dict[str, Symbol]
) -> Symbol:
    """Returns the symbol that stands for the target after the call."""
    refuse_captured(target)
    read = partial(out.items, to_the_end=True) if name in _TAKE_ITEMS else out.data
    # The arguments come first, because reading one may close the target.
    values = [*map(read, arguments), *map(out.data, named.values())]
    shape = name, -1 if named else len(values)
    if isinstance(target, LocalTally) and target.generator is not out.generator:
        raise NotCompiled("changes a dict from inside a generator", "use a for loop instead")
    if isinstance(target, Tally):
        out.call(primitives.Changed(name), target, *values, keywords=tuple(named))
    elif shape in (("append", 1), ("extend", 1)) and out.is_open(target, list):
        out.append(target, values[0], extends=name == "extend")
    elif shape == ("add", 1) and out.is_open(target, set):
        out.call(primitives.check_hashable, values[0])
        out.append(target, values[0])
    elif shape == ("__setitem__", 2) and out.is_open(target, dict):
        out.call(primitives.check_hashable, values[0])
        out.append(target, out.call(primitives.make_tuple, *values))
    else:
        out.by_value |= name in _OF_SETS or getattr(target, "cls", None) is set
        return out.call(primitives.Changed(name), out.data(target), *values, keywords=tuple(named))
    return target


def refuse_captured(target: Symbol) -> None:
    if isinstance(target, Literal):
        raise NotCompiled(f"changes a captured {type(target.value).__name__}", reasons.RETURN_IT)


def receivers(instructions: Sequence[Instruction]) -> set[str]:
    """Guesses which variables the code changes by key. A wrong guess costs only speed."""
    found = set()
    for at, (name, argument, _) in enumerate(instructions):
        is_by_key = name in ("store_item", "delete_item")
        if is_by_key or (name == "method" and argument in WITH_RESULT):
            receiver = instructions[at - 1 - is_by_key]
            found |= {receiver.argument} if receiver.name == "load" else set()
    return found
