"""Finds the user's own words for the instruction at which tracing stopped.

The words come from the bytecode, because an executor has no source for a notebook's cell.
"""

from __future__ import annotations

from types import CodeType

from ...tracking.code_origin import Origin, origin_of
from ...util.places import place
from ..ir import Blame, Literal, NotCompiled
from ..reasons import refusal_of
from . import stand_ins
from .bytecode import Instruction
from .ir_builder import Symbol

NAMING = frozenset(("global", "load", "attribute", "method"))
_VERBS = {
    "call": "calls",
    "call_with_star": "calls",
    "store_item": "assigns to an item of",
    "store_attribute": "assigns to an attribute of",
    "delete_item": "deletes an item of",
    "update": "updates",
}


class Spelling:
    """Remembers by which names one traced call has reached its symbols."""

    def __init__(self, code: CodeType, instructions: list[Instruction], is_outermost: bool) -> None:
        self.subject: Symbol | None = None
        """What the current instruction calls or changes."""
        self._code = code
        self._instructions = instructions
        self._is_outermost = is_outermost
        self._named_at: dict[int, tuple[Symbol, int]] = {}

    def note(self, symbol: Symbol, position: int) -> None:
        self._named_at[id(symbol)] = symbol, position

    @property
    def is_the_users(self) -> bool:
        """A program may be an installed package. A dataclass's generated code is nobody's."""
        origin = origin_of(self._code.co_filename)
        if self._is_outermost:
            return origin in (Origin.USER, Origin.LIBRARY)
        return origin is Origin.USER and self._code.co_filename != "<string>"

    def at(self, position: int, about: object = None) -> Blame:
        name, _, line = self._instructions[position]
        verb, spelled = "uses", self._of(about)
        if not spelled and name in ("attribute", "method"):
            spelled = self._dotted(position)
        elif not spelled and name in _VERBS:
            verb, spelled = _VERBS[name], self._of(self.subject)
        return Blame(spelled and f"{verb} {spelled}", place(self._code.co_filename, line))

    def blame(self, error: NotCompiled, position: int) -> None:
        """Gives the error to this call, or rewords it for the caller if this is a library's."""
        if error.blame:
            return
        if not self.is_the_users:
            error.is_in_library |= self._code.co_filename != stand_ins.__file__
            return
        if error.is_in_library:
            is_call = _VERBS.get(self._instructions[position].name) == "calls"
            callee = self.subject.value if is_call and isinstance(self.subject, Literal) else None
            error.reword(refusal_of(callee))
        error.blame = self.at(position, error.about)

    def _of(self, symbol: object) -> str:
        found = self._named_at.get(id(symbol))
        return self._dotted(found[1]) if found else ""

    def _dotted(self, position: int) -> str:
        """Returns the chain of names that ends here, such as `os.path.exists`."""
        names: list[str] = []
        while position >= 0:
            name, argument, _ = self._instructions[position]
            if name in ("global", "load"):
                return ".".join([argument, *names]) if argument.isidentifier() else ""
            if name in NAMING:
                names.insert(0, argument)
            elif name != "null":
                break
            position -= 1
        return ".".join(names)
