"""Translates the bytecode of Python 3.11 to 3.15 into one small instruction set.

Only this file, `control_flow` and `outlining` depend on the opcodes of a particular Python.
"""

from __future__ import annotations

import dis
import functools
import operator
import sys
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, NamedTuple

from ...util import pythons
from .. import primitives
from ..ir import NotCompiled
from .control_flow import ControlFlow

_NULL_COMES_FIRST = sys.version_info < (3, 13)
# From Python 3.15 on, a loop keeps two values on the stack. The translation keeps its iterator on
# top, and a null beneath it, so that every other depth stays as the bytecode has it.
_LOOPS_TAKE_TWO = sys.version_info >= (3, 15)
_COMMON_CONSTANTS = (
    AssertionError, NotImplementedError, tuple, all, any, list, set, None, "", True, False, -1,
)  # fmt: skip

_BINARY = primitives.OPERATORS | {"@": operator.matmul, "[]": operator.getitem}
_FIXED_CALLS: dict[str, tuple[Any, int]] = {
    "UNARY_NEGATIVE": (operator.neg, 1), "UNARY_POSITIVE": (operator.pos, 1),
    "UNARY_INVERT": (operator.invert, 1), "UNARY_NOT": (operator.not_, 1), "TO_BOOL": (bool, 1),
    "INTRINSIC_UNARY_POSITIVE": (operator.pos, 1), "INTRINSIC_LIST_TO_TUPLE": (tuple, 1),
    "LIST_TO_TUPLE": (tuple, 1), "BINARY_SUBSCR": (operator.getitem, 2),
    "FORMAT_SIMPLE": (format, 1), "FORMAT_WITH_SPEC": (format, 2),
}  # fmt: skip
_COUNTED_CALLS: dict[str, Any] = {
    "BUILD_TUPLE": primitives.make_tuple, "BUILD_SET": primitives.make_set,
    "BUILD_STRING": primitives.concatenate, "BUILD_SLICE": slice,
}  # fmt: skip
_SAME_ARGUMENT = {
    "LOAD_CONST": "literal", "LOAD_SMALL_INT": "literal", "LOAD_FAST_CHECK": "load",
    "LOAD_FAST_AND_CLEAR": "load", "LOAD_DEREF": "load", "LOAD_CLOSURE": "cell",
    "STORE_FAST": "store", "STORE_DEREF": "store", "POP_TOP": "pop", "POP_ITER": "pop",
    "PUSH_NULL": "null", "SWAP": "swap", "COPY": "copy", "RETURN_VALUE": "return",
    "GET_YIELD_FROM_ITER": "yield_from",
    "YIELD_VALUE": "yield", "RAISE_VARARGS": "raise", "BUILD_LIST": "list",
    "LIST_APPEND": "append", "LIST_EXTEND": "extend", "UNPACK_SEQUENCE": "unpack",
    "JUMP_FORWARD": "jump", "JUMP_BACKWARD": "jump", "JUMP_BACKWARD_NO_INTERRUPT": "jump",
    "FOR_ITER": "for", "BUILD_CONST_KEY_MAP": "keyed_dict", "RETURN_GENERATOR": "null",
    "IMPORT_NAME": "import", "IMPORT_FROM": "import_from", "UNPACK_EX": "unpack_with_star",
    "STORE_SUBSCR": "store_item", "DELETE_SUBSCR": "delete_item", "SET_ADD": "add_member",
    "MAP_ADD": "add_entry", "DICT_UPDATE": "merge_dict", "STORE_GLOBAL": "store_global",
    "PUSH_EXC_INFO": "catch", "CHECK_EXC_MATCH": "match_error", "POP_EXCEPT": "pop",
    "RERAISE": "raise", "STORE_ATTR": "store_attribute", "DICT_MERGE": "merge_keywords",
}  # fmt: skip
_IGNORED = {
    "RESUME", "NOP", "NOT_TAKEN", "CACHE", "EXTENDED_ARG", "PRECALL", "MAKE_CELL",
    "COPY_FREE_VARS", "GET_ITER", "END_FOR", "KW_NAMES", "END_SEND", "DELETE_FAST",
}  # fmt: skip
# An `except` clause that uses only these has no side effect, whatever its variables hold.
_HARMLESS_IN_A_HANDLER = {
    "PUSH_EXC_INFO", "CHECK_EXC_MATCH", "POP_EXCEPT", "RERAISE", "DELETE_FAST", "LOAD_GLOBAL",
    "LOAD_ATTR", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_DEREF", "RETURN_VALUE", "RETURN_CONST",
    "POP_TOP", "POP_ITER", "COPY", "SWAP", "BUILD_TUPLE", "BUILD_LIST", "CALL_INTRINSIC_1",
    "NOP", "NOT_TAKEN", "EXTENDED_ARG", "CLEANUP_THROW", "LOAD_COMMON_CONSTANT",
}  # fmt: skip
_WITH = "has a with statement", "open or lock what it needs in a step of its own"
_MATCH = "has a match statement", "write it with if and elif"
_CONSTRUCTS = {
    "BEFORE_WITH": _WITH, "LOAD_SPECIAL": _WITH, "MATCH_SEQUENCE": _MATCH, "MATCH_MAPPING": _MATCH,
    "MATCH_CLASS": _MATCH, "LOAD_BUILD_CLASS": ("defines a class", "define it at the top level"),
    "DELETE_ATTR": ("deletes an attribute", "set it to None"),
    "LOAD_SUPER_ATTR": ("calls super", "call the base class's method by its name"),
}  # fmt: skip


class Instruction(NamedTuple):
    name: str
    argument: Any
    line: int


@dataclass(frozen=True)
class Listing:
    """A function's translated instructions. A jump's argument is a position in `instructions`."""

    instructions: list[Instruction]
    loops: dict[int, int]
    """Maps the first position of each loop to its last."""
    catches: bool
    set_by_handlers: set[str]
    handlers: Listing | None = None
    """The code that only an exception leads to, if the function catches any."""
    is_harmless: bool = False
    """Whether the instructions only move values about."""


@functools.lru_cache(maxsize=512)
def read(code: CodeType) -> Listing:
    if not pythons.is_known():
        raise NotCompiled("runs on a Python that is newer than this minispark", "upgrade minispark")
    flow = ControlFlow.of(code)
    raw, normal = _without_delegation(flow.steps), flow.normal_offsets()
    handlers = [step for step in raw if step.offset not in normal]
    catches = any(step.opname == "PUSH_EXC_INFO" for step in handlers)
    stores = (s.argval for s in handlers if catches and "STORE_FAST" in s.opname)
    names = {name for value in stores for name in (value if type(value) is tuple else [value])}
    clauses = None
    if catches:
        is_harmless = all(
            "_FAST" in step.opname or "JUMP" in step.opname or step.opname in _HARMLESS_IN_A_HANDLER
            for step in handlers
        )
        offsets = {step.offset for step in handlers}
        clauses = Listing(*_translate_all(code, raw, offsets), True, names, None, is_harmless)
    return Listing(*_translate_all(code, raw, normal), catches, names, clauses)


def translated(code: CodeType, offsets: set[int]) -> list[Instruction]:
    """Returns the instructions of one expression, which has no jumps."""
    raw = list(dis.get_instructions(code))
    return [each for each in _translate_all(code, raw, offsets)[0] if each.name != "raise"]


def _translate_all(
    code: CodeType, raw: list[dis.Instruction], wanted: set[int]
) -> tuple[list[Instruction], dict[int, int]]:
    """Returns the instructions at the wanted offsets, and their loops. A jump to any other ends."""
    offsets: list[int] = []
    instructions: list[Instruction] = []
    line = code.co_firstlineno
    for index, step in enumerate(raw):
        line = (step.positions and step.positions.lineno) or line
        if step.offset in wanted:
            for name, argument in _translate(code, raw, index):
                offsets.append(step.offset)
                instructions.append(Instruction(name, argument, line))
        elif index and raw[index - 1].offset in wanted:
            offsets.append(step.offset)
            instructions.append(Instruction("raise", 0, line))
    loops: dict[int, int] = {}
    for position, (name, argument, line) in enumerate(instructions):
        if name in ("jump", "for", "jump_if", "jump_unless"):
            target = bisect_left(offsets, argument) if argument in wanted else len(offsets)
            instructions[position] = Instruction(name, target, line)
            if target <= position:
                loops[target] = position
    for first, (name, after, _) in enumerate(instructions):
        if name == "for":  # The body may have no jump back, or may end with an exit.
            loops[first] = max(loops.get(first, first), after - 1)
    for first in sorted(loops, reverse=True):  # `continue` can make while loops overlap.
        for inner in sorted(loops):
            if first < inner <= loops[first]:
                loops[first] = max(loops[first], loops[inner])
    return instructions, loops


@functools.lru_cache(maxsize=4096)
def assigned_names(code: CodeType) -> set[str]:
    """Returns the globals, captured variables and attributes that the code assigns or deletes."""
    return {
        step.argval
        for step in dis.get_instructions(code)
        if step.opname.startswith(("STORE_", "DELETE_"))
        and (step.opname.endswith(("_GLOBAL", "_ATTR")) or step.argval in code.co_freevars)
    }


@functools.lru_cache(maxsize=4096)
def imported_modules(code: CodeType) -> set[str]:
    """Returns the modules that the code imports, with the packages above each."""
    steps = dis.get_instructions(code)
    paths = [step.argval.split(".") for step in steps if step.opname == "IMPORT_NAME"]
    return {".".join(path[: end + 1]) for path in paths for end in range(len(path))}


def _without_delegation(raw: list[dis.Instruction]) -> list[dis.Instruction]:
    """Drops the loop after each GET_YIELD_FROM_ITER, which then stands for the `yield from`."""
    loops = [(raw[i - 1].offset, s.argval) for i, s in enumerate(raw) if s.opname == "SEND"]
    return [step for step in raw if not any(a <= step.offset < b for a, b in loops)]


def _translate(code: CodeType, raw: list[dis.Instruction], index: int) -> Iterator[tuple[str, Any]]:
    step = raw[index]
    name, value, number = step.opname, step.argval, step.arg or 0
    before = [earlier.opname for earlier in raw[max(0, index - 3) : index]]
    if name == "CALL_INTRINSIC_1":
        name = step.argrepr
    # `for` drops its iterator itself, so the pop that follows END_FOR is not needed.
    ends_for = before[-1:] == ["END_FOR"] and sys.version_info >= (3, 13)
    if _LOOPS_TAKE_TWO:
        following = (s.opname for s in raw[index + 1 : index + 4] if s.opname != "EXTENDED_ARG")
        if name == "GET_ITER" and number:
            name = "GET_YIELD_FROM_ITER"
        elif name == "GET_ITER" or (name == "PUSH_NULL" and next(following) == "FOR_ITER"):
            yield from (("null", None), ("swap", 2))
            return
        elif name == "POP_ITER":
            yield "pop", None
    if name in _IGNORED or (ends_for and name in ("POP_TOP", "POP_ITER")):
        return
    if name == "STORE_DEREF" and value in code.co_freevars:
        yield "store_captured", value
    elif name in ("BUILD_SET", "BUILD_MAP") and not number:
        yield "empty", set if name == "BUILD_SET" else dict
    elif name in _SAME_ARGUMENT:
        yield _SAME_ARGUMENT[name], value
    elif name in _FIXED_CALLS:
        yield "apply", _FIXED_CALLS[name]
    elif name in _COUNTED_CALLS:
        yield "apply", (_COUNTED_CALLS[name], number)
    elif name.startswith(("LOAD_FAST", "STORE_FAST")):
        verbs = [word.lower() for word in name.split("_") if word in ("LOAD", "STORE")]
        shared = code.co_cellvars + code.co_freevars
        for verb, local in zip(verbs, value if isinstance(value, tuple) else [value], strict=True):
            yield "cell" if verb == "load" and local in shared else verb, local
    elif "JUMP" in name and "_IF_" in name:
        yield from _conditional_jump(name, value)
    elif name in ("CALL", "CALL_KW"):
        keywords: tuple[str, ...] | None = None if name == "CALL_KW" else ()
        recent = [s for s in raw[max(0, index - 4) : index] if s.opname != "EXTENDED_ARG"]
        recent = [s for s in recent if s.opname != "PRECALL"]
        if recent and recent[-1].opname == "KW_NAMES":
            keywords = code.co_consts[recent[-1].arg or 0]
        yield "call", (number, keywords)
    else:
        yield from _translate_rare(step, name, number)


def _conditional_jump(name: str, target: int) -> Iterator[tuple[str, Any]]:
    if name.endswith("_OR_POP"):
        yield "copy", 1
    if name.endswith("_NONE"):
        yield "literal", None
        yield "apply", (operator.is_, 2)
    is_negated = "_IF_FALSE" in name or "_IF_NOT_NONE" in name
    yield "jump_unless" if is_negated else "jump_if", target
    if name.endswith("_OR_POP"):
        yield "pop", None


def _translate_rare(step: dis.Instruction, name: str, number: int) -> Iterator[tuple[str, Any]]:
    value = step.argval
    match name:
        case "LOAD_GLOBAL":
            loads = [("null", None)] * (number & 1) + [("global", value)]
            yield from loads if _NULL_COMES_FIRST else reversed(loads)
        case "LOAD_ATTR" | "LOAD_METHOD":
            is_method = name == "LOAD_METHOD" or (sys.version_info >= (3, 12) and number & 1)
            yield "method" if is_method else "attribute", value
            if is_method:
                yield "null", None
        case "BINARY_OP" if step.argrepr in _BINARY:
            yield "apply", (_BINARY[step.argrepr], 2)
        case "BINARY_OP":
            yield "update", _BINARY[step.argrepr.removesuffix("=")]
        case "COMPARE_OP":
            yield "apply", (_BINARY[value], 2)
            if step.argrepr.startswith("bool"):
                yield "apply", (bool, 1)
        case "IS_OP" | "CONTAINS_OP":
            if name == "CONTAINS_OP":
                yield "swap", 2
            yield "apply", (operator.is_ if name == "IS_OP" else operator.contains, 2)
            if number:
                yield "apply", (operator.not_, 1)
        case "CALL_FUNCTION_EX":
            has_keywords_slot = number & 1 or sys.version_info >= (3, 14)
            yield "call_with_star", 4 if has_keywords_slot else 3
        case "BINARY_SLICE":
            yield "apply", (slice, 2)
            yield "apply", (operator.getitem, 2)
        case "STORE_SLICE":
            yield "apply", (slice, 2)
            yield "store_item", None
        case "RETURN_CONST":
            yield "literal", value
            yield "return", None
        case "FORMAT_VALUE":
            has_spec, conversion = number & 4, (None, str, repr, ascii)[number & 3]
            if conversion:
                swap = [("swap", 2)] if has_spec else []
                yield from [*swap, ("apply", (conversion, 1)), *swap]
            yield "apply", (format, 2 if has_spec else 1)
        case "CONVERT_VALUE":
            yield "apply", ((None, str, repr, ascii)[number], 1)
        case "BUILD_MAP":
            yield "apply", (primitives.make_dict, 2 * number)
        case "SET_UPDATE" if number == 1:
            yield "apply", (primitives.Method("union"), 2)
        case "LOAD_ASSERTION_ERROR":
            yield "literal", AssertionError
        case "LOAD_COMMON_CONSTANT" if number < len(_COMMON_CONSTANTS):
            yield "literal", _COMMON_CONSTANTS[number]
        case "MAKE_FUNCTION":
            yield "function", None
            yield from (("function_part", flag) for flag in (8, 4, 2, 1) if number & flag)
        case "SET_FUNCTION_ATTRIBUTE":
            yield "function_part", number
        case _:
            yield "refuse", _CONSTRUCTS.get(name, ("has a statement that is not compiled", ""))
