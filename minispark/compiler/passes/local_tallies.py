"""Rewrites the dicts that a row function fills in a loop, by counting, adding or appending.

Such a loop reads what it wrote, so its iterations seem to depend on each other. After the rewrite
it only lists keys and terms, and one call makes the dict from those lists when the loop has ended.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from .. import ir, liveness, primitives
from ..frontend import constant_tables
from ..frontend.ir_builder import LocalTally
from ..frontend.opaque_calls import OpaqueCalls
from ..frontend.tracer import trace_call
from ..ir import Literal, NotCompiled, Register
from ..primitives import Changed, Method
from .tallies import Rewriter

Part = ir.BasicBlock | ir.Loop

_READS = (operator.getitem, operator.contains, Method("get"), primitives.Returned("setdefault"))
_APPEND = Changed("append"), 2, ()
_REFUSED = "uses a dict of its own for more than a tally"


def with_tallies(
    graph: ir.FlowGraph, iterated: bool, classes: Sequence[type], opaque: OpaqueCalls | None
) -> ir.FlowGraph:
    """Traces a function again that would run by value. Returns the same graph if that is no use."""
    others: set[Any] = set()

    def rewrite(traced: ir.FlowGraph) -> None:
        tallies = [c.result for c in traced.calls() if isinstance(c.result, LocalTally)]
        if plain := {tally.site for tally in tallies if not _is_read_and_written(traced, tally)}:
            others.update(plain)
            raise _TraceAgain
        for tally in tallies:
            _rewrite(traced, tally)

    while True:
        try:
            found = trace_call(
                graph.function, [Register()], {}, iterated, rewrite, classes, others, opaque
            )
        except _TraceAgain:
            continue
        except NotCompiled:
            return graph
        if found.by_value:
            return graph
        constant_tables.hoist(found)
        found.mutates, found.changes_row = graph.mutates, graph.changes_row  # Rows may fall back.
        return found


class _TraceAgain(Exception):
    """Some of the dicts are no tallies, and must be traced as usual."""


def _calls_on(parts: Sequence[Part], tally: Register) -> list[ir.Call]:
    steps = ir.instructions(parts)
    return [step for step in steps if isinstance(step, ir.Call) and step.arguments[:1] == (tally,)]


def _is_read_and_written(graph: ir.FlowGraph, tally: LocalTally) -> bool:
    body = tally.loop.body if tally.loop else graph.body
    loops = [part for part in body if isinstance(part, ir.Loop)]
    functions = [call.function for call in _calls_on(loops, tally)]
    is_read = any(function in _READS for function in functions)
    is_written = any(isinstance(function, Changed) for function in functions)
    return (is_read and is_written) or (type(tally.empty) is not dict and (is_read or is_written))


def _rewrite(graph: ir.FlowGraph, tally: LocalTally) -> None:
    body = tally.loop.body if tally.loop else graph.body
    loop = _filling_loop(body, tally)
    after = body[body.index(loop) + 1]
    assert isinstance(after, ir.BasicBlock)
    finished, lists = Register(tally.loop), (Register(tally.loop), Register(tally.loop))
    # No variable follows a later change, so escape analysis sees the old dict wherever it matters.
    ir.rename(body[body.index(after) :], tally, finished)
    # The rewriter may join blocks, but it leaves these instructions alone.
    keys, terms = ir.NewList(), ir.NewList()
    finish = ir.Call(finished, len, lists)
    after.instructions[:0] = ir.Snapshot(lists[0], keys), ir.Snapshot(lists[1], terms), finish
    for block in ir.blocks(body):
        for at, step in enumerate(block.instructions):
            if isinstance(step, ir.Call) and step.result is tally:
                block.instructions[at : at + 1] = keys, terms
    zero = _rewrite_appends(graph, loop, tally, keys, terms)
    zero = zero or Rewriter(graph, tally, tally.empty, keys, terms).run()
    if tally in liveness.used_values(graph):
        raise NotCompiled(_REFUSED)
    factory = getattr(tally.empty, "default_factory", None)
    finish.function = primitives.tallied
    finish.arguments += Literal(type(tally.empty)), Literal(factory), Literal(zero)


def _filling_loop(body: list[Part], tally: LocalTally) -> ir.Loop:
    """Returns the first loop that changes the tally. Every row that starts a tally ends it."""
    writers = [
        at
        for at, part in enumerate(body)
        if isinstance(part, ir.Loop)
        and any(isinstance(c.function, Changed) or _groups(tally) for c in _calls_on([part], tally))
    ]
    start = next(
        at
        for at, part in enumerate(body)
        for step in getattr(part, "instructions", ())
        if getattr(step, "result", None) is tally
    )
    if not writers:
        raise NotCompiled(_REFUSED)
    at = writers[0]
    loop, region = body[at], ir.with_inner_parts(body[start : at + 1])
    assert isinstance(loop, ir.Loop)
    labels = {block.label for block in ir.blocks(body[start + 1 : at + 1])}
    labels |= {label for x in region if isinstance(x, ir.Loop) for label in (x.entry, x.latch)}
    after = body[at + 1 : at + 2]
    labels |= {block.label for block in after if isinstance(block, ir.BasicBlock)}
    entering = (e for part in ir.with_inner_parts(body[:start]) for e in ir.edges(part))
    leaves = any(edge.target not in labels for part in region for edge in ir.edges(part))
    if leaves or not after or any(edge.target in labels for edge in entering):
        raise NotCompiled(_REFUSED)
    return loop


def _groups(tally: LocalTally) -> bool:
    return type(tally.empty) is defaultdict and tally.empty.default_factory is list


def _rewrite_appends(
    graph: ir.FlowGraph, loop: ir.Loop, tally: LocalTally, keys: ir.NewList, terms: ir.NewList
) -> type | None:
    """Rewrites `d[k].append(v)` and `d.setdefault(k, []).append(v)`. Returns `list` if any were."""
    dropped: list[ir.Value] = []
    for block in ir.blocks([loop]):
        for read in _calls_on([block], tally):
            appends = _calls_on([block], read.result)
            if [(c.function, len(c.arguments), c.keywords) for c in appends] != [_APPEND]:
                continue
            starts = _starts_a_list(block, tally, read)
            at = block.instructions.index(appends[0])
            update = block.instructions[block.instructions.index(read) : at]
            if starts is None or _calls_on([ir.BasicBlock(block.label, update)], tally) != starts:
                raise NotCompiled(_REFUSED)
            entry = ir.Append(keys, read.arguments[1]), ir.Append(terms, appends[0].arguments[1])
            block.instructions[at : at + 1] = entry
            block.instructions = [each for each in block.instructions if each not in starts]
            dropped += (*read.arguments[2:], *(call.result for call in (*starts, *appends)))
    snapshots = [step.source for step in graph.instructions() if isinstance(step, ir.Snapshot)]
    defaults = (
        s.source for s in graph.instructions() if isinstance(s, ir.Snapshot) and s.result in dropped
    )
    is_shared = any(snapshots.count(source) > 1 for source in defaults)
    if is_shared or not liveness.used_values(graph).isdisjoint(dropped):
        raise NotCompiled(_REFUSED)
    return list if dropped else None


def _starts_a_list(block: ir.BasicBlock, tally: LocalTally, read: ir.Call) -> list[ir.Call] | None:
    """Returns the calls that read the key's list, or None unless a new key gets an empty list."""
    if read.function is operator.getitem:
        return [read] if _groups(tally) else None
    at = block.instructions.index(read)
    made, store = block.instructions[max(0, at - 1)], block.instructions[at + 1]
    is_new = isinstance(made, ir.Snapshot) and read.arguments[2:] == (made.result,)
    if read.function != _READS[-1] or not is_new or not isinstance(store, ir.Call):
        return None
    assert isinstance(made, ir.Snapshot)
    # The list must be new and empty, and the key's alone.
    is_empty = made.cls is list and at > 1 and block.instructions[at - 2] is made.source
    return [read, store] if is_empty else None
