"""The control flow of raw bytecode, including the edges that exceptions take."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterable
from types import CodeType
from typing import Any

_ENDS = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE")
_JUMPS = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT")


def accesses(step: dis.Instruction) -> list[tuple[str, str]]:
    """Returns what an instruction does to variables: pairs of LOAD, STORE or DELETE and a name."""
    words = step.opname.split("_")
    if {"FAST", "DEREF", "CLOSURE"}.isdisjoint(words):
        return []
    verbs = [word for word in words if word in ("LOAD", "STORE", "DELETE")]
    return list(zip(verbs, step.argval if len(verbs) > 1 else [step.argval], strict=True))


class ControlFlow:
    """The instructions of one code object. A *position* is an index into `steps`."""

    @classmethod
    @functools.lru_cache(maxsize=64)
    def of(cls, code: CodeType) -> ControlFlow:
        return cls(code)

    def __init__(self, code: CodeType) -> None:
        listing: Any = dis.Bytecode(code)
        self.steps: list[dis.Instruction] = list(listing)
        self._size = len(code.co_code)
        self._positions = {step.offset: at for at, step in enumerate(self.steps)}
        self._handlers = {
            at: self._positions[entry.target]
            for entry in listing.exception_entries
            for at, step in enumerate(self.steps)
            if entry.start <= step.offset < entry.end
        }
        self.first = [step.opname for step in self.steps].index("RESUME") + 1
        """The position of the first statement."""
        self.depths = {self.first: 0}
        """The stack's depth before each instruction that is reached without an exception."""
        for at in (pending := [self.first]):
            step = self.steps[at]
            for following, jumps in self._normal_edges(at):
                if following not in self.depths:
                    effect = dis.stack_effect(step.opcode, step.arg, jump=jumps)
                    self.depths[following] = self.depths[at] + effect
                    pending.append(following)

    def normal_offsets(self) -> set[int]:
        """Returns the offsets of the instructions that are reached without an exception."""
        return {self.steps[at].offset for at in (*range(self.first), *self.depths)}

    def span(self, at: int) -> slice:
        """Returns the bytes of an instruction and its inline caches."""
        end = self.steps[at + 1].offset if at + 1 < len(self.steps) else self._size
        return slice(self.steps[at].offset, end)

    def jump_target(self, at: int) -> int:
        return self._positions[self.steps[at].argval]

    def _normal_edges(self, at: int) -> list[tuple[int, bool]]:
        step = self.steps[at]
        onward = [] if step.opname in _ENDS + _JUMPS else [(at + 1, False)]
        return onward + ([(self.jump_target(at), True)] if step.opcode in dis.hasjrel else [])

    def _successors(self, at: int) -> list[int]:
        handlers = [self._handlers[at]] if at in self._handlers else []
        return [following for following, _ in self._normal_edges(at)] + handlers

    def predecessors(self, position: int) -> set[int]:
        return {at for at in range(len(self.steps)) if position in self._successors(at)}

    def reached(self, start: int, until: int | None = None) -> set[int]:
        """Returns the positions that can follow `start` without passing `until`."""
        found, pending = {start}, [start]
        for at in pending:
            new = set(self._successors(at)) - found - {until}
            found |= new
            pending += new
        return found

    def is_in_try(self, at: int) -> bool:
        # From Python 3.12 on, each generator has a handler that only converts StopIteration.
        return at in self._handlers and self.steps[self._handlers[at]].opname != "CALL_INTRINSIC_1"

    def encloses(self, at: int) -> bool:
        """Tells whether the instruction, if it names a cell, loads the cell and not its value."""
        name = self.steps[at].opname
        return name == "LOAD_CLOSURE" or "LOAD_FAST" in name

    def assigned(self, positions: Iterable[int]) -> set[str]:
        found = (access for at in positions for access in accesses(self.steps[at]))
        return {name for verb, name in found if verb != "LOAD"}

    def is_read_from(self, start: int, name: str) -> bool:
        """Tells whether the variable's value at `start` may be read later."""
        hidden = self._in_comprehensions_of(name)
        seen, pending = {start}, [start]
        for at in pending:
            verbs = [verb for verb, each in accesses(self.steps[at]) if each == name]
            if verbs and at not in hidden:
                if verbs[0] != "STORE":
                    return True
                if not hidden:  # A comprehension ends by storing the earlier value again.
                    continue
            new = set(self._successors(at)) - seen
            seen |= new
            pending += new
        return False

    def _in_comprehensions_of(self, name: str) -> set[int]:
        """From Python 3.12 on, a comprehension's variable shares a slot with its namesake."""
        found: set[int] = set()
        for at, step in enumerate(self.steps):
            if step.opname == "LOAD_FAST_AND_CLEAR" and step.argval == name:
                loop = [each.opname for each in self.steps].index("FOR_ITER", at)
                found.update(range(at, self.jump_target(loop)))
        return found
