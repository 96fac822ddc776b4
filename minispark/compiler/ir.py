"""Defines the IR: a flow graph of blocks of pure calls on single-assignment registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from types import CodeType
from typing import Any, NamedTuple

from .primitives import Construct, New, Opaque


class Blame(NamedTuple):
    """What the user wrote, as in "calls f", or nothing if it has no name; and its file and line."""

    action: str
    place: str


class NotCompiled(Exception):
    """The function stays in the Python lane. The message follows the word "it" or "which"."""

    blame: Blame | None = None
    is_in_library = False
    """Whether the message is about a library's code, and so means nothing to the user."""
    callees: tuple[Any, ...] = ()
    """The functions whose calls were being traced, from the innermost to the step's own."""

    def __init__(self, message: str, remedy: str = "", about: object = None) -> None:
        """`remedy` says what to write instead, and `about` is the symbol that is at fault."""
        super().__init__(message)
        self.remedy, self.about = remedy, about

    def reword(self, other: NotCompiled) -> None:
        self.args, self.remedy, self.about = other.args, other.remedy, other.about

    def at(self, blame: Blame | None) -> NotCompiled:
        self.blame = self.blame or blame
        return self


@dataclass(eq=False)
class Register:
    loop: Loop | None = None
    """The innermost loop in which the register is assigned."""


@dataclass(frozen=True, eq=False)
class Literal:
    """A constant or a captured value."""

    value: Any


Value = Register | Literal


@dataclass(eq=False)
class Call:
    """A call of a real Python function, so calling that on one row's values defines the answer."""

    result: Register
    function: Callable[..., Any]
    arguments: tuple[Value, ...]
    keywords: tuple[str, ...] = ()
    """The names of the last arguments, which are passed by keyword."""
    blame: Blame | None = field(default=None, kw_only=True)
    """Where the user wrote it, if it is a change or an output, which a later pass may refuse."""


@dataclass(eq=False)
class NewList:
    """Starts a list that `Append` fills and `Snapshot` reads."""


@dataclass(eq=False)
class Append:
    target: NewList
    value: Value
    extends: bool = False


@dataclass(eq=False)
class Snapshot:
    result: Register
    source: NewList
    cls: type = list
    """A set is made of the items, and a dict of items that are pairs."""


Instruction = Call | NewList | Append | Snapshot


@dataclass(eq=False)
class Label:
    """A place where rows arrive, perhaps by several edges."""


@dataclass(eq=False)
class Edge:
    target: Label
    moves: dict[Register, Value] = field(default_factory=dict)


@dataclass(eq=False)
class Branch:
    condition: Value
    if_true: Edge
    if_false: Edge


@dataclass(eq=False)
class BasicBlock:
    label: Label
    instructions: list[Instruction] = field(default_factory=list)
    end: Edge | Branch | None = None
    """None if the function raises at the end of this block."""


@dataclass(eq=False)
class Loop:
    """Rows enter a loop at `entry`, repeat at `latch`, and leave by `exit` or an edge in `body`."""

    outer: Loop | None
    entry: Label = field(default_factory=Label)
    latch: Label = field(default_factory=Label)
    body: list[BasicBlock | Loop] = field(default_factory=list)
    sequence: Value | None = None
    """None for a `while` loop, which has no `item` or `exit` either."""
    item: Register | None = None
    exit: Edge | None = None
    reads_lazily: tuple[Value, ...] = ()
    """If `sequence` stands for an iterator, the values that it reads while the loop runs."""
    carries: bool = False
    """Whether an iteration depends on the one before, through a variable or an early exit."""
    frames: tuple[CodeType, ...] = ()
    """The code that holds the loop, after that of each call that led to it."""

    def carried(self) -> set[Register]:
        """Returns the registers that pass a value from one iteration to the next."""
        found = (edge for part in with_inner_parts(self.body) for edge in edges(part))
        return {register for edge in found if edge.target is self.latch for register in edge.moves}

    def parts(self) -> list[BasicBlock | Loop]:
        return with_inner_parts(self.body)


def with_inner_parts(body: Sequence[BasicBlock | Loop]) -> list[BasicBlock | Loop]:
    parts = list(body)
    for part in parts:
        parts += part.body if isinstance(part, Loop) else ()
    return parts


def first_label(body: Sequence[BasicBlock | Loop]) -> Label:
    """The body of a graph or a loop always begins with a block."""
    first = body[0]
    assert isinstance(first, BasicBlock)
    return first.label


def blocks(body: Sequence[BasicBlock | Loop]) -> list[BasicBlock]:
    """Returns the blocks, including those inside loops."""
    return [part for part in with_inner_parts(body) if isinstance(part, BasicBlock)]


def instructions(body: Sequence[BasicBlock | Loop]) -> list[Instruction]:
    return [instruction for block in blocks(body) for instruction in block.instructions]


def is_within(inner: Loop | None, outer: Loop | None) -> bool:
    """Tells whether `inner` is `outer` or lies inside it. None stands for the whole function."""
    while inner is not None and inner is not outer:
        inner = inner.outer
    return inner is outer


class RowChange(IntEnum):
    """How much of its argument a function may change in place."""

    NONE = 0
    TOP = 1
    """Only the argument itself, and none of the objects in it."""
    DEEP = 2


@dataclass(eq=False)
class FlowGraph:
    """A traced function. In `body`, every edge goes forward except those to a loop's latch."""

    function: Callable[..., Any]
    parameters: tuple[Register, ...]
    body: list[BasicBlock | Loop]
    done: Label
    result: Register
    reads: dict[int, Any]
    """The captured objects whose contents or attributes are assumed to be constant, by id."""
    names: set[str]
    """The variables and attributes whose values are assumed to be constant."""
    modules: set[str]
    """The names of the modules to which those objects and variables belong."""
    accumulators: dict[NewList, Any] = field(default_factory=dict)
    """The lists that collect each accumulator's terms."""
    mutates: bool = False
    """Whether the function changes an object in place, other than by filling a new one."""
    changes_row: RowChange = RowChange.NONE
    writes_output: bool = False
    """Whether the function prints or logs for some rows, so that it may be called only in turn."""
    by_value: bool = False
    """Whether the graph only proves the function pure, so that it must be called on each row."""

    @property
    def is_plain(self) -> bool:
        """Whether the graph can be run on any rows, any number of times."""
        return not (self.accumulators or self.mutates or self.writes_output or self.by_value)

    @cached_property
    def has_sequential_loop(self) -> bool:
        """Whether the function has a loop that must run one iteration at a time."""
        loops = [] if self.by_value else self.loops()
        return any(loop.carries or loop.sequence is None for loop in loops)

    def loops(self) -> list[Loop]:
        return [part for part in self.parts() if isinstance(part, Loop)]

    def instructions(self) -> list[Instruction]:
        return instructions(self.body)

    def calls(self) -> list[Call]:
        return [each for each in self.instructions() if isinstance(each, Call)]

    def opaque_calls(self) -> list[Opaque]:
        return [call.function for call in self.calls() if isinstance(call.function, Opaque)]

    def classes(self) -> list[type]:
        """Returns the classes of which the function makes instances, other than named tuples."""
        makers = (c.function for c in self.calls() if isinstance(c.function, Construct | New))
        return [maker.cls for maker in makers if not issubclass(maker.cls, tuple)]

    def parts(self) -> list[BasicBlock | Loop]:
        """Returns every block and loop, including those inside loops."""
        return with_inner_parts(self.body)


def edges(part: BasicBlock | Loop) -> list[Edge]:
    end = part.end if isinstance(part, BasicBlock) else part.exit
    if isinstance(end, Branch):
        return [end.if_true, end.if_false]
    return [end] if end else []


def rename(body: Sequence[BasicBlock | Loop], old: Register, new: Register) -> None:
    """Replaces every use of a register in these blocks and loops."""
    for part in with_inner_parts(body):
        for edge in edges(part):
            edge.moves.update({to: new for to, value in edge.moves.items() if value is old})
        if isinstance(part, Loop):
            part.sequence = new if part.sequence is old else part.sequence
            part.reads_lazily = tuple(new if each is old else each for each in part.reads_lazily)
        for step in getattr(part, "instructions", ()):
            if isinstance(step, Call):
                step.arguments = tuple(new if each is old else each for each in step.arguments)
            elif isinstance(step, Append) and step.value is old:
                step.value = new
