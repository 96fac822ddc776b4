"""Chooses which of a stage's steps go to a GPU. Tasks and `explain` both ask here."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from ..compiler import ir, primitives
from ..compiler.jit import codegen
from ..compiler.planner import CompiledStep
from ..compiler.tiering import leading
from ..executor.task import Reader
from ..plan.offload import Offload
from ..plan.steps import Kind
from ..util.process import available_cores
from .cost_estimate import Estimate, estimate
from .exactness import INEXACT, is_exact_function, is_exact_rule
from .operators import dispatch
from .operators.aggregate import PartialAggregate, partial_aggregate_for
from .operators.containers import MAX_ITEMS
from .operators.vector_interpreter import is_repeatable

# These figures are assumptions, like those of `cost_estimate`.
_INPUT_BYTES_FOR_A_NUMBER = 16
_OPERATION_SECONDS = 2e-9
_ASSUMED_ITERATIONS = 32
_PASSES_OVER_A_CACHE = 10
_FOLD_OPERATIONS = 4
_MIN_BATCH_BYTES = 256 << 10
_NUMERIC = dispatch.FUNCTIONS | codegen.FUNCTIONS
_MOVES_ONLY = primitives.Attribute | primitives.Construct | primitives.Listed | primitives.New
# A string that one of these is given names a field or a type.
_TAKE_NAMES = dispatch.MOVES | {operator.getitem, primitives.Method("astype")}
_MAKE_CONTAINERS = {
    list, sorted, primitives.make_dict, primitives.merge_dicts, primitives.sort_by,
    primitives.Method("tolist"),
}  # fmt: skip
SORT_OPERATIONS = 12
OPAQUE_OPERATIONS = 32
"""The operations that a function of `mapBatches` is assumed to do for each number."""


@dataclass(frozen=True)
class Section:
    """A run of steps that a GPU can take if their rows are numbers, and the totals after them."""

    start: int
    stop: int
    aggregate: PartialAggregate | None
    operations: float
    """The operations for each number of the input."""


@dataclass(frozen=True)
class Decision:
    is_wanted: bool
    reason: str
    """The reason, worded to follow "as"."""


def section_of(
    choices: Sequence[CompiledStep | str], reader: Reader, only_exact: bool = False
) -> Section | None:
    """Returns the section with the most work, or None if no step can go to a GPU.

    No section lies between two Python functions, as its rows would be computed out of order. With
    `only_exact`, it holds nothing on which a GPU could give other last digits.
    """

    def is_allowed(choice: CompiledStep | str) -> bool:
        if isinstance(choice, str) or _cost(choice) is None:
            return False
        calls = choice.graph.calls() if only_exact and choice.graph else []
        return all(_only_moves(c.function) or is_exact_function(c.function) for c in calls)

    sections, start, aggregate = [], 0, partial_aggregate_for(reader)
    if only_exact and aggregate and not is_exact_rule(aggregate.rule):
        aggregate = None
    for can_go, run in groupby(choices, is_allowed):
        stop = start + len(list(run))
        end = start + _up_to_numbers(choices[start:stop]) if can_go else start
        is_last = end == len(choices)
        if end > start and (is_last or end <= len(leading(choices))):
            own = aggregate if is_last else None
            sections.append(Section(start, end, own, operations_of(choices[start:end], own)))
        start = stop
    if aggregate and aggregate.rule and len(leading(choices)) == len(choices):
        sections.append(Section(start, start, aggregate, _FOLD_OPERATIONS))
    return max((s for s in sections if s.operations), key=lambda s: s.operations, default=None)


def operations_of(
    choices: Sequence[CompiledStep | str], aggregate: PartialAggregate | None
) -> float:
    return sum(filter(None, map(_cost, choices))) + _FOLD_OPERATIONS * bool(aggregate)


def decide(
    offload: Offload, operations: float, is_cached: bool, returns_rows: bool, is_exact: bool = True
) -> Decision:
    """Decides whether the work would go to a GPU if there were one."""
    if offload.device != "auto":
        return Decision(offload.device == "gpu", f"device is {offload.device!r}")
    if not is_exact:
        return Decision(False, INEXACT)
    costs = _estimate(offload, operations, is_cached, returns_rows)
    passes = f", over {_PASSES_OVER_A_CACHE} passes of the cached rows" * is_cached
    return Decision(costs.pays, costs.reason + passes)


def is_too_small(offload: Offload, batch_bytes: int) -> bool:
    """Checks a batch's size, as a filter or a shuffle may leave little of the estimated input."""
    return offload.device == "auto" and batch_bytes < _MIN_BATCH_BYTES


def cpu_seconds(operations: float, array_bytes: int) -> float:
    return operations * _OPERATION_SECONDS * array_bytes / 8


def _estimate(offload: Offload, operations: float, is_cached: bool, returns_rows: bool) -> Estimate:
    size = 8 * offload.input_bytes // _INPUT_BYTES_FOR_A_NUMBER
    passes = _PASSES_OVER_A_CACHE if is_cached else 1
    cores = max(1, min(offload.tasks, available_cores()))
    moved = size * (1 + passes * returns_rows)
    return estimate(passes * cpu_seconds(operations, size), moved, cores)


def _cost(choice: CompiledStep | str) -> float | None:
    """Returns the operations for each number of a row, or None unless all are arithmetic."""
    if isinstance(choice, str) or choice.is_flat:
        return None
    if choice.graph is None:
        return 0
    if not is_repeatable(choice.graph):
        return None
    calls = choice.graph.calls()
    known = [a.value for call in calls for a in call.arguments if isinstance(a, ir.Literal)]
    if not all(map(_is_numeric, calls)):
        return None
    # A captured matrix, such as k centres, is worked on whole for each row.
    spread = max((len(value) for value in known if getattr(value, "ndim", 0) > 1), default=1)
    return max(1, _count(choice.graph.body)) * (1 if choice.graph.loops() else spread)


def _is_numeric(call: ir.Call) -> bool:
    known = [argument.value for argument in call.arguments if isinstance(argument, ir.Literal)]
    if str in map(type, known) and call.function not in _TAKE_NAMES:
        return False
    # A device has no hash tables of the user's, and searches only a few items.
    if any(isinstance(value, Mapping) for value in known) or (
        call.function is operator.contains
        and any(operator.length_hint(value) > MAX_ITEMS for value in known)
    ):
        return False
    return _only_moves(call.function) or primitives.out_of_place(call.function) in _NUMERIC


def _only_moves(function: Any) -> bool:
    return isinstance(function, _MOVES_ONLY) or function in dispatch.MOVES


def _up_to_numbers(steps: Sequence[CompiledStep | str]) -> int:
    """Counts the steps up to the last one whose rows may come back: no lists, dicts or objects."""
    count, has_containers = 0, False
    for end, step in enumerate(steps, 1):
        if isinstance(step, CompiledStep) and step.graph and step.kind is not Kind.FILTER:
            keeps_them = has_containers and step.kind is Kind.KEY_BY
            has_containers = keeps_them or _returns_containers(step.graph)
        count = count if has_containers else end
    return count


def _returns_containers(graph: ir.FlowGraph) -> bool:
    """Recognises the usual ways. A batch that meets another one goes back to the CPU."""
    makers = {i.result: i for i in graph.instructions() if isinstance(i, ir.Call | ir.Snapshot)}
    moves = [move for part in graph.parts() for e in ir.edges(part) for move in e.moves.items()]
    returned: list[ir.Value] = [graph.result]
    for value in returned:
        sources = [source for target, source in moves if target is value]
        maker = makers.get(value) if isinstance(value, ir.Register) else None
        if isinstance(maker, ir.Snapshot) or (maker and _makes_container(maker.function)):
            return True
        if maker and maker.function is primitives.make_tuple:
            sources += maker.arguments
        returned += [source for source in sources if source not in returned]
    return False


def _makes_container(function: Any) -> bool:
    if isinstance(function, primitives.Construct):
        return not issubclass(function.cls, tuple)
    return isinstance(function, primitives.Changed | primitives.New) or function in _MAKE_CONTAINERS


def _count(body: Sequence[ir.BasicBlock | ir.Loop]) -> float:
    return sum(
        len(part.instructions)
        if isinstance(part, ir.BasicBlock)
        else _iterations(part) * _count(part.body)
        for part in body
    )


def _iterations(loop: ir.Loop) -> int:
    try:
        return len(loop.sequence.value)  # type: ignore[union-attr]
    except (AttributeError, TypeError, OverflowError):
        return _ASSUMED_ITERATIONS
