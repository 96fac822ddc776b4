"""Reads from a function's bytecode which names it uses and what it assigns to."""

from __future__ import annotations

import dis
import functools
import inspect
import re
import types
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

_CONSTRUCTORS = ("__init__", "__post_init__")
_CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT", "LOAD_COMMON_CONSTANT")
_DISPLAYS = (
    "BUILD_LIST",
    "BUILD_SET",
    "BUILD_MAP",
    "BUILD_CONST_KEY_MAP",
    "LIST_EXTEND",
    "DICT_UPDATE",
    "SET_UPDATE",
)
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_CALLS = ("CALL", "CALL_KW")
_SIMPLE_LOADS = ("LOAD_FAST", "LOAD_DEREF", *_CONSTANT_LOADS)
_LOCAL_ACCESSES = re.compile("(?:LOAD|STORE)_FAST")


class _Instruction(NamedTuple):
    name: str
    argument: Any
    is_in_place: bool = False
    is_jump_target: bool = False
    offset: int = 0
    jumps_to: int | None = None
    stack_effect: int = 0


@dataclass
class CodeFacts:
    """The names that a code object uses and changes, nested code included."""

    globals: set[tuple[str, ...]] = field(default_factory=set)
    """Each global's name, followed by the attributes that are read directly from it."""
    attributes: set[str] = field(default_factory=set)
    foreign_attributes: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    updated: set[str] = field(default_factory=set)
    """The outer variables that the code changes with an operator such as `+=`."""
    mutates: bool = False
    refusal: str | None = None


@functools.lru_cache(maxsize=4096)
def facts_of(
    outermost: types.CodeType, makers: frozenset[tuple[str, ...]] = frozenset()
) -> CodeFacts:
    """`makers` has those of the code's `globals` that return a new object from each call."""
    facts = CodeFacts()
    for code in (codes := [outermost]):
        codes += (inner for inner in code.co_consts if isinstance(inner, types.CodeType))
        _scan(code, outermost.co_freevars, makers, facts)
    return facts


def _scan(
    code: types.CodeType,
    outer_cells: Collection[str],
    makers: Collection[tuple[str, ...]],
    facts: CodeFacts,
) -> None:
    padding = [_Instruction("", None)] * 2
    program = [*padding, *_instructions(code), *padding]
    owned_from = _own_locals(code, program, set(_calls_of_makers(program, makers)))
    is_constructor = code.co_name in _CONSTRUCTORS and code.co_argcount > 0

    def loads(load: _Instruction, user: _Instruction, names: Collection[str]) -> bool:
        return load.name == "LOAD_FAST" and load.argument in names and not user.is_jump_target

    for at in range(2, len(program) - 2):
        earlier, last, this, following = program[at - 2 : at + 2]
        name, argument = this.name, this.argument
        own = {variable for variable, start in owned_from.items() if start < at}
        is_outer = name.endswith("_GLOBAL") or (name.endswith("_DEREF") and argument in outer_cells)
        if name == "LOAD_GLOBAL":
            facts.globals.add(_global_at(program, at))
        elif name in (*_ATTRIBUTE_LOADS, "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            if not (is_constructor and argument in ("__init__", "__setattr__")):
                facts.attributes.add(argument)
            if not loads(last, this, own):
                facts.foreign_attributes.add(argument)
        elif name == "IMPORT_NAME":
            facts.imports |= {"." * earlier.argument + argument, argument.partition(".")[0]}
        elif is_outer and name.startswith("STORE") and last.is_in_place:
            facts.updated.add(argument)
        elif is_outer and name.startswith(("STORE", "DELETE")):
            facts.refusal = f"assigns to the outer variable {argument!r}"
        elif name in ("STORE_ATTR", "DELETE_ATTR"):
            if not (is_constructor and loads(last, this, code.co_varnames[:1])):
                facts.refusal = f"assigns to the attribute .{argument}"
        elif name in ("STORE_SUBSCR", "DELETE_SUBSCR", "STORE_SLICE"):
            is_simple = name != "STORE_SLICE" and last.name in _SIMPLE_LOADS
            facts.mutates |= this.is_jump_target or not (is_simple and loads(earlier, last, own))
        elif this.is_in_place:
            is_outer_update = following.name in ("STORE_GLOBAL", "STORE_DEREF") and (
                following.name == "STORE_GLOBAL" or following.argument in outer_cells
            )
            is_own = following.name == "STORE_FAST" and following.argument in own
            facts.mutates |= not (is_own or is_outer_update)
        elif name in ("LOAD_NAME", "LOAD_BUILD_CLASS"):
            facts.refusal = "defines a class"


def _global_at(program: list[_Instruction], at: int) -> tuple[str, ...]:
    chained = takewhile(lambda i: i.name in _ATTRIBUTE_LOADS, program[at + 1 : at + 5])
    return program[at].argument, *(load.argument for load in chained)


def _own_locals(
    code: types.CodeType, program: list[_Instruction], new_calls: Collection[int]
) -> dict[str, int]:
    """Find the variables that only hold objects that this very call has made, and from where on.

    `new_calls` has the places of the calls that give such objects.
    """
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    own = dict.fromkeys(code.co_varnames[code.co_argcount + code.co_kwonlyargcount + starred :], 0)
    jumps = [(each.offset, each.jumps_to) for each in program if each.jumps_to is not None]
    handlers: Any = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    jumps += ((handler.start, handler.target) for handler in handlers)
    # This tells, for the values at the top of the stack, whether this call made them.
    are_new: list[bool] = []
    for at, this in enumerate(program):
        if this.is_jump_target:
            are_new = []
        if this.name == "STORE_FAST":
            if not (are_new and are_new.pop()):
                own.pop(this.argument, None)
            elif not any(source <= this.offset < target for source, target in jumps):
                # No path leads past this store, so the variable's earlier values do not count.
                own.setdefault(this.argument, at)
        elif this.name in _CONSTANT_LOADS or (this.name in _DISPLAYS and this.argument == 0):
            are_new.append(True)
        else:
            are_new = [this.name in _DISPLAYS or this.is_in_place or at in new_calls]
    return own


def _calls_of_makers(
    program: list[_Instruction], makers: Collection[tuple[str, ...]]
) -> Iterator[int]:
    """Yield the places of the calls of `makers`, and of any `copy` method."""
    for at, this in enumerate(program):
        if this.name in _ATTRIBUTE_LOADS and this.argument == "copy":
            start, end, depth = at, at + 1, 1
        elif this.name == "LOAD_GLOBAL" and (path := _global_at(program, at)) in makers:
            start, end = at, at + len(path)
            depth = program[at - 1].name == "PUSH_NULL"
        else:
            continue
        end += program[end].name == "PUSH_NULL"
        depth += sum(each.stack_effect for each in program[start:end])
        # A function that is about to be called takes two places on the stack.
        if depth == 2 and not any(each.is_jump_target for each in program[start + 1 : end]):
            yield from _call_after(program, end)


def _call_after(program: list[_Instruction], start: int) -> Iterator[int]:
    """Yield the place of the call whose arguments begin at `start`, unless they branch."""
    arguments = 0
    for at, this in enumerate(program[start:], start):
        if this.is_jump_target or this.jumps_to is not None:
            return
        arguments += this.stack_effect
        if arguments <= 0 and this.name != "PRECALL":
            yield from [at] if this.name in _CALLS and arguments == -1 else ()
            return


def _instructions(code: types.CodeType) -> Iterator[_Instruction]:
    """Yield the instructions, with the fused accesses to locals of newer Pythons taken apart."""
    is_target = False
    for found in dis.get_instructions(code):
        is_target |= found.is_jump_target
        if found.opname == "EXTENDED_ARG":
            continue
        names = _LOCAL_ACCESSES.findall(found.opname) or [found.opname]
        arguments = found.argval if len(names) > 1 else [found.argval]
        is_in_place = found.opname == "BINARY_OP" and found.argrepr.endswith("=")
        flow = (
            found.argval if found.opcode in dis.hasjrel else None,
            dis.stack_effect(found.opcode, found.arg),
        )
        for name, argument in zip(names, arguments, strict=True):
            yield _Instruction(name, argument, is_in_place, is_target, found.offset, *flow)
            is_target = False
