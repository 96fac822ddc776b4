"""Turns a partition function into a row function, if it treats each row by itself.

A function such as `lambda rows: (f(row) for row in rows if g(row))` gives for a partition what it
gives for each of its rows, one after another. It is then a `flatMap`, and can run on columns. The
proof follows the iterator through the function's flow graph: each loop over it must carry nothing
from one row to the next, and may fill only one list, which is read next or returned.
"""

from __future__ import annotations

import dis
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CodeType
from typing import Any

from ...plan.steps import Kind, RowWiseStep, Step, WithoutIndex
from .. import ir
from ..frontend import bytecode, stand_ins
from ..frontend.control_flow import ControlFlow
from ..frontend.tracer import trace

_COPIES = (list, iter, tuple)


def with_row_steps(steps: Sequence[Step], compiles: Callable[[Step], bool]) -> list[Step]:
    """Replaces the row-wise partition steps among the leading steps that compile.

    A later one stays, because reading its input lazily could reorder the side effects of others.
    """
    found = list(steps)
    last = max((at for at, step in enumerate(steps) if step.kind is Kind.PARTITION), default=-1)
    for at, step in enumerate(steps[: last + 1]):
        row_step = _as_row_step(step) if step.kind is Kind.PARTITION else step
        if row_step is None or not compiles(row_step):
            # The next partition function must get the very object that the last one returns.
            while step.kind is Kind.PARTITION and at and found[at - 1] is not steps[at - 1]:
                at -= 1
                found[at] = steps[at]
            break
        found[at] = row_step
    return found


def _as_row_step(step: Step) -> RowWiseStep | None:
    """Returns the `flatMap` that equals a partition step, whose index has been bound."""
    if step.takes_batches:
        return None
    try:
        return as_row_step(step, _of_rows(step.function))[0]
    except ir.NotCompiled:
        return None


def as_row_step(step: Step, function: Callable[[Any], Any]) -> tuple[RowWiseStep, ir.FlowGraph]:
    """`function` does the step's work on rows. Raises NotCompiled unless it is row-wise."""
    graph = trace(function, iterated=True, is_step=True)
    if not _is_row_wise(graph) or _may_end_silently(graph):
        raise ir.NotCompiled("takes a whole partition")
    row_step = RowWiseStep(Kind.FLAT_MAP, lambda row: function((row,)), step.site, step, function)
    return row_step, graph


def _may_end_silently(graph: ir.FlowGraph) -> bool:
    """A StopIteration from the function of a `map` or a `filter` drops all the later rows."""
    frames = (code for part in graph.body if isinstance(part, ir.Loop) for code in part.frames)
    uses_built_in = any(code.co_filename == stand_ins.__file__ for code in frames)
    return uses_built_in and not graph.names.isdisjoint(("next", "StopIteration"))


def _of_rows(bound: Callable[..., Any]) -> Callable[[Any], Any]:
    inner = bound.func if isinstance(bound, partial) else bound
    return inner.function if isinstance(inner, WithoutIndex) else bound


def _is_row_wise(graph: ir.FlowGraph) -> bool:
    if graph.by_value:  # The graph does not show all the state that a loop keeps.
        return False
    terms = set(graph.accumulators)
    searched = {c.arguments[0] for c in graph.calls() if c.function is operator.contains}
    rows: ir.Value | ir.NewList = graph.parameters[0]
    consumed: set[object] = set()
    filled: set[ir.NewList] = set()
    setup: set[object] = set()
    for part in graph.body:
        # `rows` is the one value that stands for the partition at this point of the function.
        if isinstance(part, ir.Loop):
            output = _filled_list(part, terms)
            if part.sequence is not rows or output is None or output in filled:
                return False
            if consumed.union([rows], setup).intersection(_operands(part.body)):
                return False
            consumed.add(rows)
            rows = output
            continue
        for instruction in part.instructions:
            following = _passed_on(instruction, rows)
            if following is not None and following not in filled:
                consumed.add(rows)
                rows = following
            elif not _is_setup(instruction, consumed | {rows}):
                return False
            elif isinstance(instruction, ir.Append):
                if instruction.target in terms:
                    return False
                filled.add(instruction.target)
            elif isinstance(instruction, ir.Call | ir.Snapshot):
                setup.add(instruction.result)
        if not isinstance(part.end, ir.Edge):
            return False
        if part.end.target is graph.done:
            if graph.changes_row and not _is_one_generator(graph, consumed):
                return False
            is_returned = part.end.moves[graph.result] is rows
            return is_returned and bool(consumed) and searched.isdisjoint(consumed | {rows})
        if (consumed | {rows}).intersection(part.end.moves.values()):
            return False
    return False


def _is_one_generator(graph: ir.FlowGraph, consumed: set[object]) -> bool:
    """Tells whether each row is handed on before the next is read, which may be the same object."""
    loops = [part for part in graph.body if isinstance(part, ir.Loop)]
    return len(consumed) == 2 and all(x.frames[-1].co_flags & inspect.CO_GENERATOR for x in loops)


def _passed_on(instruction: ir.Instruction, rows: object) -> ir.Register | ir.NewList | None:
    """Returns the value that holds the rows after an instruction that only copies them."""
    match instruction:
        case ir.Snapshot(result, source, cls) if source is rows and cls is list:
            return result
        case ir.Append(target, value, extends=True) if value is rows:
            return target
        case ir.Call(result, function, (value,)) if value is rows and function in _COPIES:
            return result
    return None


def _is_setup(instruction: ir.Instruction, rows: set[object]) -> bool:
    """Tells whether an instruction outside the loops may be repeated for each row."""
    is_known = isinstance(instruction, ir.Call | ir.NewList | ir.Append | ir.Snapshot)
    return is_known and rows.isdisjoint(_operands([ir.BasicBlock(ir.Label(), [instruction])]))


def has_independent_iterations(loop: ir.Loop) -> bool:
    """Tells whether no variable and no exit links one iteration to the next."""
    return not loop.carries and all(map(_handlers_only_skip_rows, loop.frames))


def _filled_list(loop: ir.Loop, terms: set[ir.NewList]) -> ir.NewList | None:
    """Returns the one list from outside that the loop fills, if it keeps no other state."""
    if not has_independent_iterations(loop):
        return None
    instructions = ir.instructions(loop.body)
    own = {each for each in instructions if isinstance(each, ir.NewList)}
    filled = {each.target for each in instructions if isinstance(each, ir.Append)} - own - terms
    read = {each.source for each in instructions if isinstance(each, ir.Snapshot)} - own
    return filled.pop() if len(filled) == 1 and not read else None


def _operands(body: Sequence[ir.BasicBlock | ir.Loop]) -> Iterator[object]:
    """Yields every value and list that these blocks and loops use, but for what they search.

    An object that is made before the loop would be made anew for each row. That cannot be seen as
    long as the loop only asks whether the object contains something.
    """
    for part in body:
        if isinstance(part, ir.Loop):
            yield part.sequence
            yield from _operands(part.body)
            yield from part.exit.moves.values() if part.exit else ()
            continue
        for instruction in part.instructions:
            if isinstance(instruction, ir.Call) and instruction.function is operator.contains:
                yield instruction.arguments[1]
                continue
            for field in vars(instruction).values():
                yield from field if isinstance(field, tuple) else [field]
        if isinstance(part.end, ir.Branch):
            yield part.end.condition
        yield from (value for edge in ir.edges(part) for value in edge.moves.values())


def _handlers_only_skip_rows(code: CodeType) -> bool:
    """Tells whether every `except` clause of the code goes straight on to the next row.

    Handlers are not in the flow graph. One that left the loop, or went on with a variable that the
    failed statement did not assign, would make a row's result depend on the rows before it.
    """
    if not bytecode.read(code).catches:
        return True
    flow = ControlFlow.of(code)
    steps, normal = flow.steps, flow.normal_offsets()
    loop = next((step for step in steps if step.opname == "FOR_ITER"), None)
    if loop is None:
        return False
    starts = {loop.offset, *(s.offset for s in steps if s.offset == loop.offset - 2 and s.arg)}
    next_row = starts | {s.offset for s in steps if "JUMP_BACK" in s.opname and s.argval in starts}
    deleted = {step.argval for step in steps if step.opname == "DELETE_FAST"}
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if step.offset in normal:
            continue
        uses_local = "_FAST" in step.opname or step.argval in code.co_cellvars
        is_exception_name = step.opname in ("STORE_FAST", "DELETE_FAST") and step.argval in deleted
        if step.opname.startswith(("RETURN", "YIELD")) or (uses_local and not is_exception_name):
            return False
        targets = [step.argval] if step.opcode in dis.hasjrel else []
        if following and not step.opname.startswith(("JUMP", "RERAISE", "RAISE")):
            targets.append(following.offset)
        if any(target in normal and target not in next_row for target in targets):
            return False
    return True
