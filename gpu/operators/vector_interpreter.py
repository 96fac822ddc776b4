"""Runs compiled steps on rows of arrays, one operation at a time, on the device.

The CPU's interpreter regroups rows at each branch, which here would mean waiting for the device. So
each block runs on all rows, under a mask of those that really reach it, and loops are unrolled.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...columnar.column import Column, ConstantColumn, RecordColumn, TupleColumn
from ...columnar.guards import Fallback, fall_back_if
from ...compiler import ir
from ...compiler.planner import CompiledStep
from ...compiler.primitives import New
from ...plan.steps import Kind
from ..backend import DeviceBackend, is_numeric
from . import dispatch
from .arrays import ArrayKernels

_Arrival = tuple[Any, dict[ir.Register, Column]]
"""A mask, or None for all rows, and the values that those rows bring."""


def is_repeatable(graph: ir.FlowGraph) -> bool:
    """Tells whether the function changes only objects of its own, in ways that columns follow."""
    return not (graph.accumulators or graph.writes_output or graph.by_value or graph.changes_row)


def apply_steps(backend: DeviceBackend, steps: Sequence[CompiledStep], rows: Column) -> Column:
    """Returns the steps' output on the device. Raises Fallback if any row fails a guard."""
    for step in steps:
        if not len(rows):
            break
        if step.graph is None:
            rows = TupleColumn(_pair(rows))
            continue
        run = _Run(backend, len(rows))
        result = run.result(step.graph, _pair(rows)[1] if step.kind is Kind.MAP_VALUES else rows)
        if step.kind is Kind.FILTER:
            kept = backend.xp.broadcast_to(run.operations.truth(result), (len(rows),))
            rows = rows.take(backend.xp.flatnonzero(kept))
        elif step.kind is Kind.MAP_VALUES:
            rows = TupleColumn([_pair(rows)[0], result])
        else:
            rows = TupleColumn([result, rows]) if step.kind is Kind.KEY_BY else result
    fall_back_if(not is_numeric(rows) or not _has_only_tuples(rows))
    return rows


def _pair(rows: Column) -> Sequence[Column]:
    if not isinstance(rows, TupleColumn) or len(rows.fields) != 2:
        raise Fallback
    return rows.fields


def _has_only_tuples(column: Column) -> bool:
    """On a device a list is held as a `TupleColumn`, which the host could not read."""
    return not isinstance(column, TupleColumn) or (
        issubclass(column.cls, tuple) and all(map(_has_only_tuples, column.fields))
    )


class _Run:
    def __init__(self, backend: DeviceBackend, rows: int) -> None:
        self.operations = ArrayKernels(backend, self._reject)
        self._xp = backend.xp
        self._rows = rows
        self._mask: Any = None
        self._fallbacks: Any = None
        self._registers: dict[ir.Register, Column] = {}
        self._arrived: dict[ir.Label, list[_Arrival]] = {}
        self._lists: dict[ir.NewList, tuple[Any, list[Column]]] = {}

    def result(self, graph: ir.FlowGraph, argument: Column) -> Column:
        fall_back_if(not is_repeatable(graph))
        self._registers[graph.parameters[0]] = argument
        with np.errstate(all="ignore"):
            self._body(graph.body)
        fall_back_if(self._fallbacks is not None and bool(self._fallbacks.any()))
        fall_back_if(not self._gather(graph.done))
        return self._registers[graph.result]

    def _reject(self, rows: Any) -> None:
        rows = self._among_present(rows)
        self._fallbacks = rows if self._fallbacks is None else self._fallbacks | rows

    def _among_present(self, rows: Any) -> Any:
        return rows if self._mask is None else self._mask & rows

    def _read(self, value: ir.Value) -> Column:
        if isinstance(value, ir.Literal):
            return ConstantColumn(value.value, self._rows)
        return self._registers[value]

    def _send(self, edge: ir.Edge, mask: Any) -> None:
        moved = {register: self._read(value) for register, value in edge.moves.items()}
        self._arrived.setdefault(edge.target, []).append((mask, moved))

    def _gather(self, label: ir.Label) -> bool:
        """Continues with the rows that have come to this label. Returns False if none can have."""
        if label not in self._arrived:
            return False
        (self._mask, values), *others = self._arrived.pop(label)
        for mask, more in others:
            values = {r: self.operations.choose(mask, more[r], v) for r, v in values.items()}
            self._mask = self._mask | mask
        self._registers |= values
        return True

    def _body(self, body: Sequence[ir.BasicBlock | ir.Loop]) -> None:
        for index, part in enumerate(body):
            if isinstance(part, ir.Loop):
                if not index or self._gather(part.entry):
                    self._loop(part)
            elif not index or self._gather(part.label):
                self._block(part)

    def _block(self, block: ir.BasicBlock) -> None:
        for instruction in block.instructions:
            self._execute(instruction)
        end = block.end
        if end is None:
            self._reject(self._xp.ones(self._rows, bool))
        elif isinstance(end, ir.Edge):
            self._send(end, self._mask)
        elif isinstance(condition := self._read(end.condition), ConstantColumn):
            fall_back_if(type(condition.value) is not bool)
            self._send(end.if_true if condition.value else end.if_false, self._mask)
        else:
            taken = self.operations.truth(condition)
            self._send(end.if_true, self._among_present(taken))
            self._send(end.if_false, self._among_present(~taken))

    def _execute(self, instruction: ir.Instruction) -> None:
        if isinstance(instruction, ir.Call):
            self._registers[instruction.result] = self._call(instruction)
        elif isinstance(instruction, ir.NewList):
            self._lists[instruction] = self._mask, []
        elif isinstance(instruction, ir.Snapshot):
            items = self._lists[instruction.source][1]
            fall_back_if(instruction.cls is not list)
            made = TupleColumn(items.copy(), list) if items else ConstantColumn([], self._rows)
            self._registers[instruction.result] = made
        else:
            mask, items = self._lists[instruction.target]
            fall_back_if(mask is not self._mask)  # The lengths could differ.
            value = self._read(instruction.value)
            items += self.operations.items(value) if instruction.extends else [value]

    def _call(self, call: ir.Call) -> Column:
        operands = list(map(self._read, call.arguments))
        if isinstance(call.function, New):
            return RecordColumn(
                (), TupleColumn([ConstantColumn(None, self._rows)]), call.function.cls
            )
        return dispatch.apply(self.operations, call.function, operands, call.keywords)

    def _loop(self, loop: ir.Loop) -> None:
        if loop.sequence is None or loop.item is None or loop.exit is None:
            raise Fallback
        for item in self.operations.items(self._read(loop.sequence)):
            self._registers[loop.item] = item
            self._body(loop.body)
            if not self._gather(loop.latch):
                return
        self._send(loop.exit, self._mask)
