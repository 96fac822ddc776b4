"""Builds the flow graph, and defines the symbols that variables hold during tracing."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from ...columnar import value_types
from .. import ir, reasons
from ..ir import Literal, NotCompiled, Register, Value
from ..primitives import Changed, InPlace, make_tuple, write_output

_CALL_IT = "call the function directly, in a loop if need be"
_MAX_INSTRUCTIONS = 2000


class _Marker:
    pass


NULL = _Marker()
UNBOUND = _Marker()


@dataclass(eq=False)
class ListBuilder:
    """A list, set or dict that the function made, and so may add to until it is first read."""

    start: ir.NewList
    loop: ir.Loop | None
    generator: object
    cls: type = list
    appends: int = 0
    is_read: bool = False
    last_read: tuple[ir.BasicBlock, Register] | None = None
    filled_in: set[ir.Loop | None] = field(default_factory=set)
    """The loops in which items were added."""


class Tally(Register):
    """A container that a running loop changes. `passes.tallies` rewrites every use of it."""


@dataclass(eq=False)
class LocalTally(Tally):
    """A dict that the function made, and that `passes.local_tallies` may be able to rewrite."""

    empty: Any = None
    site: object = None
    generator: object = None


@dataclass(eq=False)
class IteratorValue:
    """An iterator. Its items are computed at once, which is equivalent if it is read only once."""

    items: Value
    loop: ir.Loop | None
    sources: tuple[Value, ...]
    """The values that the real iterator goes on reading, so that it would see a change to them."""
    is_read: bool = False


@dataclass(frozen=True, eq=False)
class Cells:
    """The variables that a nested function is about to capture."""

    values: tuple[Symbol, ...]


@dataclass(frozen=True, eq=False)
class Closure:
    code: CodeType
    scope: dict[str, Any]
    free: tuple[Symbol, ...] = ()
    defaults: tuple[Symbol, ...] = ()
    keyword_defaults: Mapping[str, Symbol] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class BoundMethod:
    receiver: Symbol
    name: str


@dataclass(eq=False)
class Phi:
    """A variable that depends on the path taken. It gets a register only if it is read."""

    loop: ir.Loop | None
    carried_by: ir.Loop | None = None
    sources: list[tuple[Arrival, Symbol, int]] = field(default_factory=list)
    register: Register | None = None


Symbol = Value | ListBuilder | IteratorValue | Cells | Closure | BoundMethod | Phi | _Marker


@dataclass(eq=False)
class Arrival:
    """An edge, with the block that it leaves and the values of the variables on it."""

    edge: ir.Edge
    block: ir.BasicBlock | None
    loop: ir.Loop | None
    variables: dict[str | int, Symbol]
    """Locals have their name as key, and entries of the stack have their position."""
    appends: dict[ListBuilder, int] = field(init=False)

    def __post_init__(self) -> None:
        self.appends = {v: v.appends for v in self.variables.values() if type(v) is ListBuilder}


class IRBuilder:
    """Appends blocks and instructions to the flow graph that is being traced."""

    def __init__(self, whereabouts: Callable[[], ir.Blame | None]) -> None:
        self.whereabouts = whereabouts
        self.body: list[ir.BasicBlock | ir.Loop] = []
        self.loop: ir.Loop | None = None
        self.generator: object = None
        """The innermost generator being traced."""
        self.block = self.begin(ir.Label())
        self.reads: dict[int, Any] = {}
        self.names: set[str] = set()
        self.modules: set[str] = set()
        self.accumulators: dict[ir.NewList, Any] = {}
        self.by_value = False
        """Whether the graph has ceased to give the function's result. See `FlowGraph.by_value`."""
        self.writes_output = False
        self.catches = False
        self.handlers_read_state = False
        """Whether an `except` clause may use a captured object that can be changed."""
        self.additions = 0
        """The number of times that an addition to an accumulator has been traced."""
        self.unfinished: dict[IteratorValue, ir.BasicBlock] = {}
        """The generators that add to an accumulator, until they are sure to be read to the end."""
        self.operands: list[Value] = []
        """Every operand that has been read, in order."""
        self.before_loop: dict[ir.Loop, ir.BasicBlock] = {}
        self._first = self.block
        self._size = 0

    def begin(self, label: ir.Label) -> ir.BasicBlock:
        self.block = ir.BasicBlock(label)
        self.place(self.block)
        return self.block

    def place(self, part: ir.BasicBlock | ir.Loop) -> None:
        (self.loop.body if self.loop else self.body).append(part)

    def emit(self, instruction: ir.Instruction) -> None:
        self._size += 1
        if self._size > _MAX_INSTRUCTIONS:
            raise NotCompiled("makes the function too long", "split it into several steps")
        self.block.instructions.append(instruction)

    def call(
        self, function: Callable[..., Any], *values: Value, keywords: tuple[str, ...] = ()
    ) -> Register:
        result = Register(self.loop)
        may_be_refused = isinstance(function, Changed | InPlace) or function is write_output
        blame = self.whereabouts() if may_be_refused else None
        self.emit(ir.Call(result, function, values, keywords, blame=blame))
        return result

    def new_list(self, cls: type = list) -> ListBuilder:
        start = ir.NewList()
        self.emit(start)
        return ListBuilder(start, self.loop, self.generator, cls)

    def terms_of(self, accumulator: Any) -> ir.NewList:
        """Returns the list that collects what the function adds to an accumulator."""
        for terms, known in self.accumulators.items():
            if known is accumulator:
                return terms
        terms = ir.NewList()
        self._first.instructions.insert(0, terms)
        self.accumulators[terms] = self.reads[id(accumulator)] = accumulator
        self.modules.add(type(accumulator).__module__)
        return terms

    def is_open(self, symbol: Symbol, cls: type) -> bool:
        """Tells whether the symbol is a new `cls` that `append` can still fill."""
        return (
            isinstance(symbol, ListBuilder)
            and symbol.cls is cls
            and not symbol.is_read
            and symbol.generator is self.generator
        )

    def append(self, target: Symbol, item: Symbol, extends: bool = False) -> None:
        value = self.items(item, True) if extends else self.data(item)
        if not isinstance(target, ListBuilder) or target.is_read:
            raise NotCompiled("changes a list that is in use elsewhere", reasons.COPY_IT)
        if target.generator is not self.generator:  # A generator may stop early, or start late.
            raise NotCompiled("changes a list from inside a generator", "use a for loop instead")
        target.appends += 1
        target.filled_in.add(self.loop)
        self.emit(ir.Append(target.start, value, extends))

    def data(self, symbol: Symbol) -> Value:
        """Returns the symbol as an operand of an instruction."""
        self.operands.append(self._operand(symbol))
        return self.operands[-1]

    def _operand(self, symbol: Symbol) -> Value:
        match symbol:
            case Register():
                return symbol
            case Literal(value):
                if not value_types.is_data_type(type(value)):
                    if callable(value) and not isinstance(value, type):
                        raise NotCompiled("is a function used as a value", _CALL_IT, symbol)
                    refusal = reasons.refusal_of(value, "is an object that columns cannot hold")
                    remedy = refusal.remedy or "use only its attributes, or a tuple or a dict"
                    raise NotCompiled(str(refusal), remedy, symbol)
                return symbol
            case Phi():
                return self._resolve(symbol)
            case ListBuilder():
                return self._snapshot(symbol, self.block, self.loop)
            case IteratorValue():
                raise NotCompiled("keeps an iterator", "wrap the iterator in list()")
        if symbol is UNBOUND:
            raise NotCompiled("reads a variable that may not be set", "set it on every path")
        raise NotCompiled("takes a function as a value", _CALL_IT)

    def items(self, symbol: Symbol, to_the_end: bool = False) -> Value:
        """Returns the symbol as an operand that will be iterated over once."""
        if not isinstance(symbol, IteratorValue):
            return self.data(symbol)
        if symbol.is_read or symbol.loop is not self.loop:
            raise NotCompiled("reads an iterator more than once", "make a list of it first")
        if to_the_end and self.unfinished.get(symbol) is self.block:
            del self.unfinished[symbol]
            self.additions += 1
        symbol.is_read = True
        self.operands += dict.fromkeys(symbol.sources)
        return symbol.items

    def opaque(self, symbol: Symbol) -> Symbol:
        """Hides a value from constant folding, and the fact that a list is new."""
        if isinstance(symbol, ListBuilder):
            return self.data(symbol)
        if isinstance(symbol, Register | Phi | IteratorValue):
            return symbol
        return self.call(operator.getitem, self.call(make_tuple, self.data(symbol)), Literal(0))

    def merge(self, arrivals: list[Arrival]) -> dict[str | int, Symbol]:
        """Begins a block where the edges meet, and returns the variables there."""
        label = ir.Label()
        for arrival in arrivals:
            self.aim(arrival, label)
        self.begin(label)
        variables = {}
        phis: dict[tuple[int, ...], Phi] = {}
        for name in dict.fromkeys(name for arrival in arrivals for name in arrival.variables):
            first, *others = (arrival.variables.get(name, UNBOUND) for arrival in arrivals)
            is_same = all(other is first or _same_literal(other, first) for other in others)
            if is_same and ir.is_within(self.loop, getattr(first, "loop", None)):
                variables[name] = first
            elif (sources := (id(first), *map(id, others))) in phis:
                variables[name] = phis[sources]  # Two names for one object must stay so.
            else:
                variables[name] = phis[sources] = merged = Phi(self.loop)
                for arrival in arrivals:
                    self.feed(merged, arrival, name)
        return variables

    def aim(self, arrival: Arrival, label: ir.Label) -> None:
        """Points an edge at a label, and marks each loop that the edge leaves early."""
        arrival.edge.target = label
        left = arrival.loop
        while left is not None and not ir.is_within(self.loop, left):
            left.carries |= arrival.edge is not left.exit
            left = left.outer

    def feed(self, merged: Phi, arrival: Arrival, name: str | int) -> None:
        """Adds the value that a variable has on an edge to the sources of a phi."""
        symbol = arrival.variables.get(name, UNBOUND)
        appends = arrival.appends[symbol] if isinstance(symbol, ListBuilder) else 0
        merged.sources.append((arrival, symbol, appends))
        if merged.register:
            self._move(merged.register, *merged.sources[-1])

    def _resolve(self, merged: Phi) -> Register:
        if merged.register is None:
            merged.register = Register(merged.loop)
            if merged.carried_by:
                merged.carried_by.carries = True
            for source in merged.sources:
                self._move(merged.register, *source)
        return merged.register

    def _move(self, register: Register, arrival: Arrival, symbol: Symbol, appends: int) -> None:
        if not isinstance(symbol, ListBuilder):
            arrival.edge.moves[register] = self.data(symbol)
            return
        self.by_value |= symbol.appends != appends or arrival.block is None
        block = arrival.block or self.block
        arrival.edge.moves[register] = self._snapshot(symbol, block, arrival.loop)

    def _snapshot(
        self, builder: ListBuilder, block: ir.BasicBlock, loop: ir.Loop | None
    ) -> Register:
        while loop is not None and loop is not builder.loop:
            # The list is read before the loop, which is right only if the loop leaves it alone.
            self.by_value |= any(ir.is_within(inner, loop) for inner in builder.filled_in)
            block, loop = self.before_loop[loop], loop.outer
        self.by_value |= loop is not builder.loop
        builder.is_read = True
        if builder.last_read is None or builder.last_read[0] is not block:
            builder.last_read = block, Register(loop)
            block.instructions.append(ir.Snapshot(builder.last_read[1], builder.start, builder.cls))
        return builder.last_read[1]


def _same_literal(first: Symbol, second: Symbol) -> bool:
    return type(first) is Literal and type(second) is Literal and first.value is second.value
