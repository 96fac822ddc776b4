"""Builds once the tables that a function writes out, as in `{"GET": 1, "PUT": 2}[method]`.

This is constant propagation for lists, sets and dicts. It relies on `escape_analysis`, after which
no instruction of a graph changes an object.
"""

from __future__ import annotations

import contextlib
import operator
from collections import Counter, defaultdict
from typing import Any

from ...columnar import value_types
from .. import ir, primitives
from ..liveness import operands, used_by_control_flow
from ..primitives import Listed, Method

_SEARCHES = (operator.getitem, operator.contains, Method("get"), Method("index"), Method("count"))
_BUILDERS = (
    list, set, frozenset, dict, tuple, primitives.make_tuple, primitives.make_set,
    primitives.make_dict, primitives.merge_dicts, primitives.check_hashable, Method("split"),
    Method("union"), str.maketrans, sorted, operator.getitem,
    Listed(enumerate), Listed(zip), Listed(reversed),
    *(Listed(Method(view)) for view in ("items", "keys", "values")),
)  # fmt: skip


def hoist(graph: ir.FlowGraph) -> None:
    blocks = ir.blocks(graph.body)
    searches = [(c, at) for c in graph.calls() for at in _tables_of(c)]
    appends = Counter(each.target for each in graph.instructions() if isinstance(each, ir.Append))
    known: dict[Any, Any] = {}
    for block in blocks:
        _evaluate(block, known, appends)
    for call, at in searches:
        table = call.arguments[at]
        if table in known and _is_flat(known[table]):
            call.arguments = (
                *call.arguments[:at],
                ir.Literal(known[table]),
                *call.arguments[at + 1 :],
            )
    for loop in graph.loops():
        if type(known.get(loop.sequence)) is list and _is_flat(known[loop.sequence]):
            loop.sequence = ir.Literal(known[loop.sequence])
    _drop_unused(graph, blocks, known)


def _tables_of(call: ir.Call) -> range:
    """Returns the positions of the operands that the call only searches."""
    if call.function in (*_SEARCHES, primitives.check_method):
        return range(1)
    return range(1, len(call.arguments)) if call.function == Method("translate") else range(0)


def _evaluate(block: ir.BasicBlock, known: dict[Any, Any], appends: Counter[ir.NewList]) -> None:
    """Adds the values that the block makes of constants to `known`."""
    filling: dict[ir.NewList, tuple[list[Any], int]] = {}
    for step in block.instructions:
        given = [step.value] if isinstance(step, ir.Append) else getattr(step, "arguments", ())
        if not all(isinstance(value, ir.Literal) or value in known for value in given):
            continue
        values = [each.value if isinstance(each, ir.Literal) else known[each] for each in given]
        if defaultdict in map(type, values):  # A look-up would add to it.
            continue
        with contextlib.suppress(Exception):  # The error must occur only for the rows.
            if isinstance(step, ir.NewList):
                filling[step] = [], 0
            elif isinstance(step, ir.Append) and step.target in filling:
                items, count = filling[step.target]
                filling[step.target] = (
                    items + (list(*values) if step.extends else values),
                    count + 1,
                )
            elif isinstance(step, ir.Snapshot) and step.source in filling:
                items, count = filling[step.source]
                if count == appends[step.source]:
                    known[step.result], known[step.source] = step.cls(items), items
            elif isinstance(step, ir.Call) and step.function in _BUILDERS:
                known[step.result] = primitives.call(step.function, step.keywords, *values)


def _is_flat(table: Any) -> bool:
    """Tells whether the rows can share all that a search may return. A NaN equals only itself."""
    if type(table) not in (list, tuple, set, frozenset, dict):
        return False
    items = [*table, *(table.values() if type(table) is dict else ())]
    return value_types.are_immutable(items) and not _has_nan(items)


def _has_nan(items: Any) -> bool:
    return any(_has_nan(item) if isinstance(item, tuple) else item != item for item in items)


def _drop_unused(graph: ir.FlowGraph, blocks: list[ir.BasicBlock], known: dict[Any, Any]) -> None:
    def made_by(step: ir.Instruction) -> Any:
        return step.target if isinstance(step, ir.Append) else getattr(step, "result", step)

    used = used_by_control_flow(graph.parts())
    steps, size = graph.instructions()[::-1], -1
    while size < (size := len(used)):
        for step in steps:
            if made_by(step) not in known or made_by(step) in used:
                used |= {step.source} if isinstance(step, ir.Snapshot) else operands(step)
    for block in blocks:
        block.instructions = [
            step
            for step in block.instructions
            if made_by(step) not in known or made_by(step) in used
        ]
