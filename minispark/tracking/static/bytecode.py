"""Describes what a code object does and mentions, leaving out where it was written."""

from __future__ import annotations

import dis
import marshal
import os
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType
from typing import Any

from xxhash import xxh3_128_digest

from ...serialization import is_ours

# This is the last version of marshal that ignores sharing and interning. It also sorts sets.
MARSHAL_BY_VALUE = 2
_ATTRIBUTE_LOADS = frozenset({"IMPORT_FROM", "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"})


@dataclass(frozen=True)
class Bytecode:
    """Describes a code object together with those nested in it."""

    digest: bytes
    place: bytes
    """A digest that also covers the file name and the line numbers."""
    name: str
    site: str
    """The file's name and the first line, for reports."""
    rdd_method: str | None
    """The RDD method that made this function, if it is the engine's own."""
    free_variables: tuple[str, ...]
    names: frozenset[str]
    attributes: frozenset[str]
    imports: frozenset[str]
    """The imported modules. Relative names keep their leading dots."""
    texts: frozenset[str | bytes]


@lru_cache(maxsize=1024)
def read(marshalled: bytes) -> Bytecode:
    code = marshal.loads(marshalled)
    codes, constants = [code], list(code.co_consts)
    for constant in constants:
        if isinstance(constant, CodeType):
            codes.append(constant)
            constants += constant.co_consts
        elif isinstance(constant, tuple | frozenset):
            constants += constant
    texts = frozenset(text for text in constants if isinstance(text, str | bytes))
    names = {text for text in texts if isinstance(text, str) and text.isidentifier()}
    attributes, imports = set[str](), set[str]()
    for inner in codes:
        names.update(inner.co_names, *(name.split(".") for name in inner.co_names))
        instructions = _instructions(inner)
        for index, instruction in enumerate(instructions):
            if instruction.opname in _ATTRIBUTE_LOADS:
                attributes.add(instruction.argval)
            elif instruction.opname == "IMPORT_NAME":
                imports.add("." * instructions[index - 2].argval + instruction.argval)
    digest = _hash(_meaning(code))
    return Bytecode(
        digest,
        _hash([digest, *((c.co_filename, c.co_firstlineno, c.co_linetable) for c in codes)]),
        code.co_qualname.rpartition("<locals>.")[2],
        f"{os.path.basename(code.co_filename)}:{code.co_firstlineno}",
        _rdd_method(code),
        code.co_freevars,
        frozenset(names),
        frozenset(attributes),
        frozenset(imports),
        texts,
    )


def _hash(value: Any) -> bytes:
    return xxh3_128_digest(marshal.dumps(value, MARSHAL_BY_VALUE))


def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG"]


def _meaning(value: Any) -> Any:
    """Convert a constant to plain data. No constant is a list, so lists can tag the other kinds."""
    if isinstance(value, tuple):
        return tuple(map(_meaning, value))
    if isinstance(value, slice):
        return ["slice", _meaning((value.start, value.stop, value.step))]
    if not isinstance(value, CodeType):
        return value
    return [
        "code",
        (value.co_name, value.co_qualname, value.co_flags),
        (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount),
        (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars),
        value.co_exceptiontable,
        _body(value),
    ]


def _rdd_method(code: CodeType) -> str | None:
    owner, _, method = code.co_qualname.partition(".<locals>")[0].partition(".")
    return method if owner == "RDD" and is_ours(code.co_filename) else None


def _body(code: CodeType) -> Any:
    if "__firstlineno__" not in code.co_names:
        return code.co_code, _meaning(code.co_consts)
    # From Python 3.13, the body of a class stores its own line number.
    body: list[tuple[str, Any]] = []
    for instruction in _instructions(code):
        if (instruction.opname, instruction.argval) == ("STORE_NAME", "__firstlineno__"):
            body.pop()
        elif instruction.opcode in dis.hasconst:
            body.append((instruction.opname, _meaning(instruction.argval)))
        else:
            body.append((instruction.opname, instruction.arg))
    return body
