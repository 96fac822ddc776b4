"""Finds the loops that carry nothing but running totals, such as `total += x * y`.

The terms of such a loop do not depend on each other, so they can all be computed at once.
"""

from __future__ import annotations

import operator

from .. import ir, primitives
from ..liveness import find_liveness, operands

Reductions = dict[ir.Register, ir.NewList]
"""For each register that holds a running total, the list that stands for the total's terms."""


def find_reductions(graph: ir.FlowGraph) -> dict[ir.Loop, Reductions]:
    loops = (loop for loop in graph.loops() if loop.carries and loop.sequence is not None)
    return {loop: found for loop in loops if (found := _totals(graph, loop))}


def _totals(graph: ir.FlowGraph, loop: ir.Loop) -> Reductions | None:
    parts = loop.parts()
    blocks = ir.blocks(loop.body)
    inner = [part for part in parts if isinstance(part, ir.Loop)]
    edges = [edge for part in parts for edge in ir.edges(part)]
    labels = {loop.latch, *(block.label for block in blocks)}
    labels |= {label for each in inner for label in (each.entry, each.latch)}
    if any(edge.target not in labels for edge in edges):
        return None
    totals = {register: ir.NewList() for register in loop.carried()}
    moves = [move for edge in edges for move in edge.moves.items()]
    steps = [step for block in blocks for step in block.instructions]
    additions: dict[ir.Call, ir.Value] = {
        step: step.arguments[0]
        for step in steps
        if isinstance(step, ir.Call) and primitives.out_of_place(step.function) is operator.add
    }
    links = [*moves, *((call.result, left) for call, left in additions.items())]
    while more := {to: totals[at] for to, at in links if at in totals and to not in totals}:
        totals |= more
    # A total may only be added to and handed on, in this very loop.
    if any(totals.get(to) is not totals.get(at) for to, at in links):  # type: ignore[arg-type]
        return None
    terms = {call: call.arguments[1] for call in additions if call.result in totals}
    read = {*terms.values(), *(each.sequence for each in inner)}
    read |= {value for step in steps if step not in terms for value in operands(step)}  # type: ignore[misc]
    read |= {block.end.condition for block in blocks if isinstance(block.end, ir.Branch)}
    if read & totals.keys() or any(register.loop is not loop for register in totals):
        return None
    # If an older value of the total is still wanted, some path leaves the term out.
    live = find_liveness(graph, terms).after
    for call in terms:
        if any(totals.get(value) is totals[call.result] for value in live[call]):  # type: ignore[arg-type]
            return None
    return totals
