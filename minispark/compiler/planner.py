"""Finds which of a stage's steps can be compiled, and gives the reason for each that cannot."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import CodeType

from ..plan.steps import Kind, Step
from ..tracking.code_origin import Origin, origin_of
from ..util.places import place
from . import ir
from .frontend.effects import ReachableState
from .frontend.opaque_calls import OpaqueCalls, check_output
from .frontend.tracer import trace
from .passes.local_tallies import with_tallies
from .passes.partition_loops import with_row_steps
from .reasons import reason_for as reason_for

_FLAT_KINDS = (Kind.FLAT_MAP, Kind.FLAT_MAP_VALUES)
_READ_EVERY_ROW = (*_FLAT_KINDS, Kind.MAP, Kind.MAP_VALUES, Kind.FILTER, Kind.KEY_BY, Kind.AS_PAIR)
COUNTS_AHEAD = (
    "it adds to an accumulator, and not all of its rows may be read; "
    "cache its rows, or use an action that reads them all"
)
READS_CHANGING_STATE = (
    "it reads something that a function in the Python lane may change; "
    "give each function its own object, or share a tuple or a frozenset"
)
_PRINTS_AFTER_PYTHON = (
    "it may print, after a function in the Python lane; count such rows with an accumulator"
)
_TAKES_A_PARTITION = (
    "it takes a whole partition; "
    "keep no state from one row to the next, or use map, filter or flatMap"
)


@dataclass(frozen=True)
class CompiledStep:
    kind: Kind
    graph: ir.FlowGraph | None
    """None for a step that has no function of the user's."""

    @property
    def is_flat(self) -> bool:
        return self.kind in _FLAT_KINDS


def select(
    steps: Sequence[Step],
    is_changed_elsewhere: Callable[[ir.FlowGraph], bool] = lambda _: False,
    is_drained: bool = True,
) -> list[CompiledStep | str]:
    """Returns each step compiled, or the reason why it cannot be.

    `is_changed_elsewhere` tells whether the task's other functions may change what a graph reads.
    """
    choices: list[CompiledStep | str] = []
    classes: list[type] = []
    for index, step in enumerate(steps):
        choices.append(choice := compile_step(step, classes))
        if isinstance(choice, CompiledStep) and choice.graph:
            classes += choice.graph.classes()
            may_stop = not is_drained or any(s.kind not in _READ_EVERY_ROW for s in steps[index:])
            choices[index] = COUNTS_AHEAD if may_stop and choice.graph.accumulators else choice
    interpreted = [index for index, choice in enumerate(choices) if isinstance(choice, str)]
    graphs = {
        index: choice.graph
        for index, choice in enumerate(choices)
        if isinstance(choice, CompiledStep) and choice.graph
    }
    threats = [is_changed_elsewhere]
    if interpreted and graphs:
        threats.append(ReachableState(steps[index].function for index in interpreted).may_change)
    for index, graph in graphs.items():
        # An earlier step may put what it captured into a row, for the Python lane to change.
        last = max((at for at in interpreted if at < index), default=0)
        handed_on = [v for at in graphs if at < last for v in graphs[at].reads.values()]
        is_handed_on = handed_on and ReachableState(handed_on).may_change(graph)
        if is_handed_on or any(may_change(graph) for may_change in threats):
            choices[index] = READS_CHANGING_STATE
    for index, graph in graphs.items():
        # To compile it, the rows of the Python lane would have to be computed ahead.
        if graph.writes_output and any(isinstance(choice, str) for choice in choices[:index]):
            choices[index] = _PRINTS_AFTER_PYTHON
    return choices


def lowered(steps: Sequence[Step]) -> Sequence[Step]:
    """Returns the steps with each partition function that can be a `flatMap` replaced by one."""
    return with_row_steps(steps, lambda step: not isinstance(compile_step(step), str))


def compile_step(step: Step, classes: Sequence[type] = ()) -> CompiledStep | str:
    """The rows may hold instances of `classes`, whose methods are then inlined."""
    if step.kind is Kind.PARTITION:
        return _TAKES_A_PARTITION
    if step.kind is Kind.AS_PAIR:
        return CompiledStep(step.kind, None)
    try:
        graph = _trace_step(step, classes)
    except ir.NotCompiled as error:
        return reason_for(error, _defined_at(step))
    if graph.changes_row and step.kind in (Kind.FILTER, Kind.KEY_BY):
        blame = next(filter(None, (call.blame for call in graph.calls())), None)
        refusal = ir.NotCompiled("may change the row that is passed on", "change it in a map")
        return reason_for(refusal.at(blame), _defined_at(step))
    return CompiledStep(step.kind, graph)


def _defined_at(step: Step) -> str:
    code = getattr(step.function, "__code__", None)
    if isinstance(code, CodeType) and origin_of(code.co_filename) is Origin.USER:
        return place(code.co_filename, code.co_firstlineno)
    return step.site


def _trace_step(step: Step, classes: Sequence[type]) -> ir.FlowGraph:
    iterated, opaque = step.kind in _FLAT_KINDS, OpaqueCalls()
    while True:
        try:
            graph = trace(step.function, 1, iterated, True, classes, opaque)
            break
        except ir.NotCompiled as error:
            if not opaque.learn_from(error):
                raise opaque.cause_of(error) from None
    if graph.by_value:
        graph = with_tallies(graph, iterated, classes, opaque)
    if graph.writes_output:
        check_output(graph)
    return graph
