"""Says on which device a stage's numeric work runs, and why."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..compiler.planner import select
from ..plan import operators as op
from ..plan.program import Program, ReadStored
from ..plan.steps import Step, between_batches
from . import devices

if TYPE_CHECKING:
    from ..executor.task import Reader

# No one expects a GPU for less, so the choice is not worth a line.
_WORTH_MENTIONING_BYTES = 1 << 20

_Candidate = tuple[str, float, bool, bool, bool]
"""Work for a GPU: its name, its operations, and whether it is cached, returns rows and is exact."""


def lines(program: Program) -> Iterator[str]:
    offload = program.offload
    if offload.priority is not None:
        yield f"priority {offload.priority}"
    if offload.device != "gpu" and not devices.may_be_present():
        return
    is_expected = offload.device == "gpu" or offload.input_bytes >= _WORTH_MENTIONING_BYTES
    for name, *work in _candidates(program, program.compiled and is_expected):
        yield f"device for {name}: {_choice(program, *work)}"  # type: ignore[arg-type]


def _choice(
    program: Program, operations: float, is_cached: bool, returns_rows: bool, is_exact: bool
) -> str:
    from .placement import decide

    offload = program.offload
    decision = decide(offload, operations, is_cached, returns_rows, is_exact)
    if offload.device == "cpu" or (devices.may_be_present() and not decision.is_wanted):
        return f"CPU, as {decision.reason}"
    found = devices.discover()
    if not found.devices:
        return f"CPU, as {found.missing}; {'with a GPU, ' * is_exact}{decision.reason}"
    if found.devices[0].is_simulated and offload.device != "gpu":
        return "CPU, as the only GPU is simulated"
    return f"GPU ({found.devices[0].name}), as {decision.reason}"


def _candidates(program: Program, may_compile: bool) -> Iterator[_Candidate]:
    only_exact = program.offload.device == "auto"
    for position in program.parents_first():
        operator, parents = program.entries[position]
        reader = _reader(program, position)
        may_offload = may_compile and program.is_drained(position)
        if isinstance(operator, op.Pipeline):
            is_cached = _is_cache(program.entries[parents[0]][0])
            yield from _of_steps(operator.steps.load(), reader, is_cached, may_offload, only_exact)
        elif not isinstance(reader, op.Pipeline):
            yield from _of_steps((), reader, _is_cache(operator), may_offload, only_exact)
    if may_compile and isinstance(program.sink, op.Sort):
        from .placement import SORT_OPERATIONS

        yield "sort", SORT_OPERATIONS, False, True, True


def _of_steps(
    steps: tuple[Step, ...], reader: Reader, is_cached: bool, may_offload: bool, only_exact: bool
) -> Iterator[_Candidate]:
    if not may_offload and not any(step.takes_batches for step in steps):
        return
    from . import placement  # It imports NumPy, which most plans can be explained without.

    choices = select(steps) if may_offload else []
    for part in between_batches(steps):
        is_last = part.stop == len(steps)
        work = choices[part], reader if is_last else None
        allowed = may_offload and placement.section_of(*work, only_exact)
        section = allowed or (may_offload and placement.section_of(*work))
        if section:
            own = zip(steps[part], choices[part], strict=True)
            names = [s.name for s, c in list(own)[section.start : section.stop] if _has_graph(c)]
            names += [section.aggregate.name] if section.aggregate else []
            reads_cache = is_cached and not part.start and not section.start
            name = f"{', '.join(names)}, on numeric rows"
            yield name, section.operations, reads_cache, not section.aggregate, bool(allowed)
        if not is_last:
            reads_cache = is_cached and not part.stop
            yield steps[part.stop].name, placement.OPAQUE_OPERATIONS, reads_cache, True, False


def _has_graph(choice: object) -> bool:
    return getattr(choice, "graph", None) is not None


def _reader(program: Program, position: int) -> Reader:
    readers = (operator for operator, parents in program.entries if position in parents)
    return next(readers, program.sink)


def _is_cache(operator: op.Operator) -> bool:
    return isinstance(operator, ReadStored) and isinstance(operator.written_by, op.Cache)
