"""Turns a loop that only adds to the entries of its own dicts into one that lists the terms.

A *tally* is a dict, `defaultdict` or `Counter` whose values the loop adds to, or a set that it adds
to. The ways to write that, such as `d[k] = d.get(k, 0) + 1` and `if k in d: ... else: ...`, are all
brought to one form, which appends (key, term) to a list. Any other use of the tally is refused.
"""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

from .. import ir, primitives
from ..frontend.ir_builder import Tally
from ..frontend.tracer import trace, trace_call
from ..ir import Literal, NotCompiled, Register, Value
from ..primitives import Changed, Method
from .partition_loops import has_independent_iterations

_STORE, _SET_DEFAULT = Changed("__setitem__"), Changed("setdefault")
_REFUSED = "uses a dict or a set of its own for more than counting"


def trace_tallies(
    loop: Callable[..., Any], containers: Mapping[str, Any]
) -> tuple[ir.FlowGraph, dict[str, type]]:
    """Traces an outlined loop, which alone holds the containers. Raises NotCompiled.

    The graph returns a list of keys and a list of terms for each container that is a tally. With it
    comes, for each of those, the type of the zero from which a new entry starts.
    """
    registers = {name: Tally() for name in containers}
    zeros: dict[str, type] = {}

    def rewrite(graph: ir.FlowGraph) -> None:
        changed = {c.arguments[0] for c in graph.calls() if isinstance(c.function, Changed)}
        written = [name for name, register in registers.items() if register in changed]
        zeros.update(dict.fromkeys(written, int))
        if written and len(written) == len(containers):
            rewriters = [Rewriter(graph, registers[name], containers[name]) for name in written]
            zeros.update(zip(written, [each.run() for each in rewriters], strict=True))
            _return_lists(graph, [part for each in rewriters for part in (each.keys, each.terms)])
        else:
            raise _OnlyRead

    try:
        graph = trace_call(loop, [], {"outlined_rows": Register(), **registers}, True, rewrite)
    except _OnlyRead:
        if not zeros:
            raise NotCompiled("has no tally") from None
        return trace_tallies(loop, {name: containers[name] for name in zeros})
    loops = [part for part in graph.body if isinstance(part, ir.Loop)]
    has_other_effects = graph.by_value or graph.accumulators or graph.changes_row
    if len(loops) != 1 or not has_independent_iterations(loops[0]) or has_other_effects:
        raise NotCompiled("keeps more than its tallies from one row to the next")
    return graph, zeros


class _OnlyRead(Exception):
    """Some of the containers are only read, so they must be traced as constants."""


def _return_lists(graph: ir.FlowGraph, outputs: list[ir.NewList]) -> None:
    first = graph.body[0]
    assert isinstance(first, ir.BasicBlock)
    [last] = (b for b in ir.blocks(graph.body) if any(e.target is graph.done for e in ir.edges(b)))
    results = {output: Register() for output in outputs}
    first.instructions[:0] = outputs
    last.instructions += (ir.Snapshot(result, output) for output, result in results.items())
    lists = Register()
    last.instructions.append(ir.Call(lists, primitives.make_tuple, tuple(results.values())))
    last.end = ir.Edge(graph.done, {graph.result: lists})


class Rewriter:
    def __init__(
        self, graph: ir.FlowGraph, register: Register, tally: Any, *lists: ir.NewList
    ) -> None:
        self._graph = graph
        self._register = register
        self._tally = tally
        self.keys, self.terms = lists or (ir.NewList(), ir.NewList())
        self._zeros: set[type] = set()
        self._lookups: list[ir.Call] = []
        """The reads that raise KeyError for a new key."""
        self._counts_items = False
        self._terms: list[ir.Append] = []

    def run(self) -> type:
        _join_blocks(self._graph)
        while any(map(self._flatten_test, ir.blocks(self._graph.body))):
            _join_blocks(self._graph)
        for block in ir.blocks(self._graph.body):
            self._rewrite_block(block)
        if not self._zeros:  # No key is ever added, so a copy can say which keys there are.
            known = Literal(dict(self._tally))
            for call in self._operations(self._graph.instructions()):
                if call.function is operator.contains or call in self._lookups:
                    call.arguments = (known, *call.arguments[1:])
        only_ones = all(_is_literal(append.value, 1) for append in self._terms)
        if self._uses()[self._register] or len(self._zeros) > 1 or self._counts_items > only_ones:
            raise NotCompiled(_REFUSED)
        if only_ones:  # An empty list of terms stands for ones.
            for block in ir.blocks(self._graph.body):
                block.instructions = [i for i in block.instructions if i not in self._terms]
        return self._zeros.pop() if self._zeros else int

    def _operations(self, instructions: list[ir.Instruction]) -> list[ir.Call]:
        calls = (each for each in instructions if isinstance(each, ir.Call))
        return [call for call in calls if call.arguments[:1] == (self._register,)]

    def _uses(self) -> Counter[object]:
        found: list[object] = [value for call in self._graph.calls() for value in call.arguments]
        found += (i.value for i in self._graph.instructions() if isinstance(i, ir.Append))
        for part in self._graph.parts():
            found += (value for edge in ir.edges(part) for value in edge.moves.values())
            if isinstance(part, ir.Loop):
                found.append(part.sequence)
            elif isinstance(part.end, ir.Branch):
                found.append(part.end.condition)
        return Counter(found)

    def _definition(self, value: Value) -> ir.Call | None:
        return next((call for call in self._graph.calls() if call.result is value), None)

    def _number(self, value: Value) -> Hashable:
        """Value numbering: two values get equal numbers if they are computed alike."""
        if isinstance(value, Literal):
            is_small = type(value.value) in (int, float, str, slice)
            return repr(value.value) if is_small else (Literal, id(value.value))
        call = self._definition(value)
        if call is None or self._register in call.arguments:
            return value
        return call.function, call.keywords, *map(self._number, call.arguments)

    def _term(self, read: ir.Call, store: ir.Call) -> Value:
        """Returns what is added between reading an entry and storing it again."""
        if store.function != _STORE or len(read.arguments) < 2:
            raise NotCompiled(_REFUSED)
        _, key, value = store.arguments
        add, uses = self._definition(value), self._uses()
        if add is None or primitives.out_of_place(add.function) is not operator.add:
            raise NotCompiled(_REFUSED)
        is_private = uses[read.result] == uses[value] == 1 and read.result in add.arguments
        if not is_private or self._number(key) != self._number(read.arguments[1]):
            raise NotCompiled(_REFUSED)
        return add.arguments[add.arguments[0] is read.result]

    def _rewrite_block(self, block: ir.BasicBlock) -> None:
        """An update must lie in one block, so that every row that begins it also ends it."""
        pending = self._operations(block.instructions)
        while pending:
            first = last = pending.pop(0)
            if first.function is operator.contains:
                continue
            dropped, key = [first], first.arguments[-1]
            if first.function == Changed("update") and type(self._tally) is Counter:
                self._counts_items = True
                items = ir.Call(
                    Register(first.result.loop), primitives.counted, first.arguments[1:]
                )
                added: list[ir.Instruction] = [items, ir.Append(self.keys, items.result, True)]
                self._zeros.add(int)
            else:
                term: Value = Literal(1)
                if first.function == Changed("add") and type(self._tally) is set:
                    self._zeros.add(int)
                else:
                    read, last, dropped = self._take_update(first, pending)
                    key, term = read.arguments[1], self._term(read, last)
                    dropped += filter(None, [self._definition(last.arguments[2])])
                self._terms.append(ir.Append(self.terms, term))
                added = [ir.Append(self.keys, key), self._terms[-1]]
            if first.keywords or (first is last and len(first.arguments) != 2):
                raise NotCompiled(_REFUSED)
            at = block.instructions.index(last)
            block.instructions[at:at] = added
            block.instructions = [each for each in block.instructions if each not in dropped]

    def _take_update(
        self, first: ir.Call, pending: list[ir.Call]
    ) -> tuple[ir.Call, ir.Call, list[ir.Call]]:
        """Returns the read and the store of the update that begins here, and the calls to drop."""
        calls = [first]
        if first.function == primitives.Returned("setdefault") and not self._uses()[first.result]:
            calls.append(pending.pop(0))
        default = calls[-1] if calls[-1].function == _SET_DEFAULT else None
        if len(pending) < 1 + bool(default) or type(self._tally) is set:
            raise NotCompiled(_REFUSED)
        calls += (pending.pop(0) for _ in range(1 + bool(default)))
        read, store = calls[-2:]
        if read.function == Method("get") and len(read.arguments) == 3:
            default = default or read
        elif read.function is not operator.getitem:
            raise NotCompiled(_REFUSED)
        if default:
            zero = default.arguments[-1]
            is_zero = len(default.arguments) == 3 and any(_is_literal(zero, z) for z in (0, 0.0))
            if not is_zero or self._number(default.arguments[1]) != self._number(read.arguments[1]):
                raise NotCompiled(_REFUSED)
            self._zeros.add(int if _is_literal(zero, 0) else float)
        elif type(self._tally) is dict:
            self._lookups.append(read)
            calls.remove(read)
        else:
            factory = self._tally.default_factory if type(self._tally) is defaultdict else int
            self._zeros.add(_zero_type(factory))
        return read, store, calls

    def _flatten_test(self, block: ir.BasicBlock) -> bool:
        """Replaces a branch that only starts a new entry by `setdefault`."""
        tests, branch = self._operations(block.instructions)[-1:], block.end
        if not tests or tests[0].function is not operator.contains:
            return False
        if not isinstance(branch, ir.Branch):
            return False
        chain, edges = list[ir.Call](), [branch.if_true, branch.if_false]
        call = self._definition(branch.condition)
        while call and call.function in (bool, operator.not_):
            chain.append(call)
            edges = edges[::-1] if call.function is operator.not_ else edges
            call = self._definition(call.arguments[0])
        chain += tests
        if call is not tests[0] or any(self._uses()[each.result] > 1 for each in chain):
            return False
        (present, target), (absent, other_target) = map(self._arm, edges)
        zero = self._start(tests[0].arguments[1], present, absent) if absent else None
        if zero is None or target is not other_target or any(edge.moves for edge in edges):
            return False
        start = ir.Call(Register(tests[0].result.loop), _SET_DEFAULT, (*tests[0].arguments, zero))
        block.instructions = [each for each in block.instructions if each not in chain]
        block.instructions += [start, *(present.instructions if present else ())]
        block.end = ir.Edge(target)
        for body in _bodies(self._graph):
            body[:] = [part for part in body if part is not present and part is not absent]
        return True

    def _arm(self, edge: ir.Edge) -> tuple[ir.BasicBlock | None, ir.Label]:
        """Returns the block that only this edge leads to, if any, and the label after it."""
        for block in ir.blocks(self._graph.body):
            is_own = block.label is edge.target and _arrivals(self._graph)[edge.target] == 1
            if is_own and isinstance(block.end, ir.Edge) and not block.end.moves:
                return block, block.end.target
        return None, edge.target

    def _start(
        self, key: Value, present: ir.BasicBlock | None, absent: ir.BasicBlock
    ) -> Value | None:
        """Returns the zero with which the two arms equal the arm for a key that is present."""
        stores = self._operations(absent.instructions)
        if len(stores) != 1 or stores[0].function != _STORE:
            return None
        shared = present.instructions if present else []
        # A call that only this arm makes might raise.
        made = {self._number(call.result) for call in self._graph.calls() if call in shared}
        made |= set(self._numbers_within(key))
        for each in absent.instructions:
            is_repeated = isinstance(each, ir.Call) and self._number(each.result) in made
            if each is not stores[0] and not is_repeated:
                return None
        _, stored_key, value = stores[0].arguments
        if self._number(stored_key) != self._number(key):
            return None
        if not shared:
            return value
        update = self._operations(shared)
        others = (each for each in shared if each not in update)
        if len(update) != 2 or any(map(_has_effect, others)):
            return None
        return Literal(0) if self._number(self._term(*update)) == self._number(value) else None

    def _numbers_within(self, value: Value) -> Iterator[Hashable]:
        if call := self._definition(value):
            yield self._number(value)
            for operand in call.arguments:
                yield from self._numbers_within(operand)


def _zero_type(factory: Any) -> type:
    """`defaultdict(lambda: 0)` is as common as `defaultdict(int)`."""
    if factory is int or factory is float:
        return int if factory is int else float
    graph = trace(factory, 0)
    results = [edge.moves.get(graph.result) for part in graph.parts() for edge in ir.edges(part)]
    for zero in (0, 0.0):
        if not graph.calls() and all(v is None or _is_literal(v, zero) for v in results):
            return type(zero)
    raise NotCompiled(_REFUSED)


def _has_effect(instruction: ir.Instruction) -> bool:
    is_change = isinstance(instruction, ir.Call) and isinstance(instruction.function, Changed)
    return is_change or isinstance(instruction, ir.Append)


def _is_literal(value: Value, wanted: float) -> bool:
    is_same_type = isinstance(value, Literal) and type(value.value) is type(wanted)
    return is_same_type and repr(getattr(value, "value", None)) == repr(wanted)


def _bodies(graph: ir.FlowGraph) -> list[list[ir.BasicBlock | ir.Loop]]:
    return [graph.body, *(loop.body for loop in graph.loops())]


def _arrivals(graph: ir.FlowGraph) -> Counter[ir.Label]:
    return Counter(edge.target for part in graph.parts() for edge in ir.edges(part))


def _join_blocks(graph: ir.FlowGraph) -> None:
    """Joins each block to the next, if rows can only go from the one to the other."""
    arrivals = _arrivals(graph)
    for body in _bodies(graph):
        for at in reversed(range(1, len(body))):
            first, second = body[at - 1 : at + 1]
            if not isinstance(first, ir.BasicBlock) or not isinstance(second, ir.BasicBlock):
                continue
            is_next = isinstance(first.end, ir.Edge) and first.end.target is second.label
            if is_next and not ir.edges(first)[0].moves and arrivals[second.label] == 1:
                first.instructions += second.instructions
                first.end = second.end
                del body[at]
