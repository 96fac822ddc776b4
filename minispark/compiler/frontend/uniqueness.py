"""Finds the changes whose object, on every path that leads there, only one register holds.

`escape_analysis` ignores the order of instructions, so it cannot see that in

    if is_gap: sessions.append(current); current = []
    current.append(hit)

the list that is changed is never one that `sessions` holds. This is a forward dataflow analysis.
"""

from __future__ import annotations

from collections.abc import Callable

from .. import ir
from ..liveness import Liveness, Variable
from ..primitives import Changed


def unshared_changes(
    graph: ir.FlowGraph,
    live: Liveness,
    is_new: Callable[[ir.Call], bool],
    keeps: Callable[[ir.Call, int], bool],
) -> set[ir.Call]:
    """`keeps` tells whether a call's result may be or hold the operand at a position."""
    unique: dict[ir.Label, set[Variable]] = {}
    unique[ir.first_label(graph.body)] = set()
    safe: set[ir.Call] = set()
    before = None
    while before != (before := {label: set(found) for label, found in unique.items()}):
        safe = set()
        for part in graph.parts():
            if isinstance(part, ir.Loop):
                arrivals = [unique[label] for label in (part.entry, part.latch) if label in unique]
                if not arrivals:
                    continue
                held = set.intersection(*arrivals)
                unique[ir.first_label(part.body)] = set(held)
            elif part.label in unique:
                held = set(unique[part.label])
                for step in part.instructions:
                    _follow(step, held, safe, live, is_new, keeps)
            else:
                continue
            for edge in ir.edges(part):
                moved = _across(edge, held, live.at[edge.target])
                unique[edge.target] = unique.get(edge.target, moved) & moved
    return safe


def _follow(
    step: ir.Instruction,
    unique: set[Variable],
    safe: set[ir.Call],
    live: Liveness,
    is_new: Callable[[ir.Call], bool],
    keeps: Callable[[ir.Call, int], bool],
) -> None:
    if isinstance(step, ir.NewList):
        unique.add(step)
    elif isinstance(step, ir.Append):
        unique.difference_update(() if step.extends else [step.value])
    elif isinstance(step, ir.Snapshot):
        is_last = step.source in unique and step.source not in live.after[step]
        unique.difference_update((step.source, step.result))
        unique.update([step.result] if is_last else ())
    else:
        unique.difference_update(v for at, v in enumerate(step.arguments) if keeps(step, at))
        is_change = isinstance(step.function, Changed)
        if is_change and step.arguments[0] in unique - live.after[step] - {*step.arguments[1:]}:
            safe.add(step)
        unique.discard(step.result)
        # A changed copy stands for the old object, so it is shared if that was.
        unique.update([step.result] if step in safe or is_new(step) else ())


def _across(edge: ir.Edge, unique: set[Variable], live: set[Variable]) -> set[Variable]:
    moves = {to: value for to, value in edge.moves.items() if to in live}
    values, kept = list(moves.values()), live - edge.moves.keys()
    alone = {v for v in values if v in unique and values.count(v) == 1 and v not in kept}
    return unique - {*values, *edge.moves} | {to for to, v in moves.items() if v in alone}
