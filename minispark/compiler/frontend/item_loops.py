"""Rewrites a loop that replaces the items of a list or a dict, each in its own iteration.

In `for i in range(len(row)): row[i] = row[i].strip()` no iteration reads what another wrote. So the
loop may only list the keys and the new values, and one change stores them all when it has ended.
"""

from __future__ import annotations

import operator

from .. import ir, liveness, primitives
from ..ir import Literal, Register
from ..primitives import Changed, Listed, Method
from .escape_analysis import holders_of
from .ir_builder import Tally

_STORE = Changed("__setitem__")
_LABELS = ("label", "entry", "latch")


def defer_stores(graph: ir.FlowGraph) -> None:
    for loop in graph.loops():
        stores = [s for s in ir.instructions(loop.body) if getattr(s, "function", None) == _STORE]
        for target in {store.arguments[0]: None for store in stores if isinstance(store, ir.Call)}:
            if isinstance(target, Register) and _may_defer(graph, loop, target):
                _defer(graph, loop, target)


def _own_key(graph: ir.FlowGraph, loop: ir.Loop, target: Register) -> ir.Value | None:
    """Returns the value that names another item of the target in each iteration, if one does."""
    if loop.sequence is target:  # `_defer` checks that it is a dict.
        return loop.item
    calls = {call.result: call for call in graph.calls()}
    source = calls.get(loop.sequence)  # type: ignore[arg-type]
    if source is None or source.keywords:
        return None
    if source.function is range:
        start = source.arguments[0] if len(source.arguments) == 2 else Literal(0)
        from_start = isinstance(start, Literal) and type(start.value) is int and start.value >= 0
        return loop.item if from_start and len(source.arguments) < 3 else None
    if source.arguments != (target,):
        return None
    if source.function == Listed(Method("keys")):
        return loop.item
    pair = next((c for c in calls.values() if c.arguments[:1] == (loop.item,)), None)
    if source.function not in (Listed(enumerate), Listed(Method("items"))) or pair is None:
        return None
    firsts = (c for c in calls.values() if c.arguments[:1] == (pair.result,))
    first = next(firsts, None) if pair.function is primitives.unpack else None
    is_first = first and first.function is operator.getitem
    return first.result if first and is_first and _is_zero(first.arguments[1]) else None


def _is_zero(value: ir.Value) -> bool:
    return isinstance(value, Literal) and type(value.value) is int and not value.value


def _may_defer(graph: ir.FlowGraph, loop: ir.Loop, target: Register) -> bool:
    body = loop.outer.body if loop.outer else graph.body
    after = body[body.index(loop) + 1 :][:1]
    if isinstance(target, Tally) or target.loop is not loop.outer or not loop.exit or not after:
        return False
    # Every row that has the target must go through the loop, and on to the next block.
    inside = {getattr(part, name, None) for part in (loop, *loop.parts()) for name in _LABELS}
    leaving = (e for part in loop.parts() for e in ir.edges(part) if e.target not in inside)
    if any(leaving) or loop.exit.target is not getattr(after[0], "label", None):
        return False
    before = ir.with_inner_parts(body[: body.index(loop)])
    later = {getattr(part, name, None) for part in body[body.index(loop) + 1 :] for name in _LABELS}
    if any(edge.target in later for part in before for edge in ir.edges(part)):
        return False
    key, held = _own_key(graph, loop, target), holders_of(graph, target)
    if key is None or held is None or target in loop.exit.moves.values():
        return False
    if any(_is_call(step, operator.getitem, target) for step in _steps_after_stores(loop, target)):
        return False
    others, used = held - {target}, liveness.used_values(graph)
    for step in ir.instructions(loop.body):
        if isinstance(step, ir.Call) and step.arguments[:1] == (target,):
            is_own = step.arguments[1:2] == (key,) and target not in step.arguments[1:]
            is_read = step.function is len or (step.function is operator.getitem and is_own)
            if not is_read and not (step.function == _STORE and is_own and step.result not in used):
                return False
        elif not held.isdisjoint({*liveness.operands(step), getattr(step, "source", None)}):
            return False
    return (
        held.isdisjoint(liveness.used_by_control_flow(loop.parts())) and loop.sequence not in others
    )


def _is_call(step: ir.Instruction, function: object, target: Register) -> bool:
    return isinstance(step, ir.Call) and step.function == function and step.arguments[0] is target


def _steps_after_stores(loop: ir.Loop, target: Register) -> set[ir.Instruction]:
    """Returns the instructions that may run after a store, in the same iteration."""
    found: set[ir.Instruction] = set()
    reached: set[ir.Label] = set()
    size = -1
    while size < (size := len(reached)):
        for part in loop.parts():
            is_after = not reached.isdisjoint(getattr(part, name, None) for name in _LABELS)
            for step in getattr(part, "instructions", ()):
                found.update([step] if is_after else ())
                is_after |= _is_call(step, _STORE, target)
            if is_after:
                reached.update(edge.target for edge in ir.edges(part))
                reached.update(block.label for block in getattr(part, "body", [])[:1])
    return found


def _defer(graph: ir.FlowGraph, loop: ir.Loop, target: Register) -> None:
    body = loop.outer.body if loop.outer else graph.body
    at = body.index(loop)
    before, after = body[at - 1], body[at + 1]
    assert isinstance(before, ir.BasicBlock) and isinstance(after, ir.BasicBlock)
    keys, values = ir.NewList(), ir.NewList()
    before.instructions += keys, values
    if loop.sequence is target:
        operands = target, Literal("keys")
        before.instructions.append(ir.Call(Register(loop.outer), primitives.check_method, operands))
    for block in ir.blocks(loop.body):
        for index, step in reversed(list(enumerate(block.instructions))):
            if isinstance(step, ir.Call) and _is_call(step, _STORE, target):
                appends = ir.Append(keys, step.arguments[1]), ir.Append(values, step.arguments[2])
                block.instructions[index : index + 1] = appends
    loop.reads_lazily = ()
    changed, *lists = (Register(loop.outer) for _ in range(3))
    ir.rename(body[at + 1 :], target, changed)
    after.instructions[:0] = (
        *map(ir.Snapshot, lists, (keys, values)),
        ir.Call(changed, primitives.STORE_EACH, (target, *lists)),
    )
