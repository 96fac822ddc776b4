"""Finds the registers and lists that a flow graph may still read at each point."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from . import ir

Variable = ir.Register | ir.NewList


class Liveness(NamedTuple):
    at: dict[ir.Label, set[Variable]]
    after: dict[ir.Instruction, set[Variable]]
    """The result of each instruction is left out of its set."""


def find_liveness(graph: ir.FlowGraph, wanted: Iterable[ir.Instruction]) -> Liveness:
    found: dict[ir.Instruction, set[Variable]] = {step: set() for step in wanted}
    at: defaultdict[ir.Label, set[Variable]] = defaultdict(set, {graph.done: {graph.result}})
    parts, size = graph.parts()[::-1], -1
    while size < (size := sum(map(len, at.values()))):
        for part in parts:
            live: set[Variable] = set()
            for edge in ir.edges(part):
                needed = at[edge.target]
                live |= needed - edge.moves.keys()
                live |= _registers(value for to, value in edge.moves.items() if to in needed)
            if isinstance(part, ir.Loop):
                live |= at[ir.first_label(part.body)] - {part.item} | _registers(
                    [part.sequence, *part.reads_lazily]
                )
                at[part.entry] = at[part.latch] = live
                continue
            if isinstance(part.end, ir.Branch):
                live |= _registers([part.end.condition])
            for step in reversed(part.instructions):
                live.discard(
                    step if isinstance(step, ir.NewList) else getattr(step, "result", None)
                )
                if step in found:
                    found[step] = set(live)
                live |= {step.source} if isinstance(step, ir.Snapshot) else operands(step)
            at[part.label] = live
    return Liveness(at, found)


def used_values(graph: ir.FlowGraph) -> set[Variable]:
    return used_by_control_flow(graph.parts()).union(*map(operands, graph.instructions()))


def used_by_control_flow(parts: list[ir.BasicBlock | ir.Loop]) -> set[Variable]:
    """Returns the registers that a loop, a branch or an edge reads."""
    values = [part.sequence for part in parts if isinstance(part, ir.Loop)]
    for part in parts:
        values += (value for edge in ir.edges(part) for value in edge.moves.values())
        if isinstance(part, ir.BasicBlock) and isinstance(part.end, ir.Branch):
            values.append(part.end.condition)
    return _registers(values)


def operands(instruction: ir.Instruction) -> set[Variable]:
    if isinstance(instruction, ir.Call):
        return _registers(instruction.arguments)
    return _registers([instruction.value] if isinstance(instruction, ir.Append) else [])


def _registers(values: Iterable[ir.Value | None]) -> set[Variable]:
    return {value for value in values if isinstance(value, ir.Register)}
