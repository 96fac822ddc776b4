"""Tells whether the rest of a stage could notice that the compiled lane copies or runs ahead."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import Any

from ..columnar.column import Column, TupleColumn
from ..columnar.equality import as_pairs
from ..columnar.identity import holds_copies, holds_nan, holds_plain_instances
from ..compiler import ir, primitives
from ..compiler.frontend.effects import ReachableState, outlives_its_function
from ..compiler.frontend.tracer import trace
from ..compiler.passes import reducers
from ..compiler.planner import compile_step
from ..compiler.vector import alias_analysis
from ..plan import actions
from ..plan import operators as op
from ..plan.program import Program
from ..plan.steps import Combiner, Kind, Step
from ..serialization import Payload
from .task import Reader, Task


class _Observes(Enum):
    """How much a reader can observe of the identities of its rows."""

    VALUES = auto()
    KEYS = auto()
    """The reader puts the keys into a dict, and changes nothing."""
    PICKLE = auto()
    """The reader pickles the rows, which keeps the sharing of containers but not that of floats."""
    KEYS_AND_VALUES = auto()
    """The reader puts the keys into a dict, and later functions may change the values."""
    EVERYTHING = auto()


def sees_identities(
    task: Task,
    reader: Reader,
    rows: Column,
    has_aliases: bool,
    may_be_held: bool,
    may_be_copies: bool = False,
) -> bool:
    """Tells whether the reader could tell these rows from those of the Python lane.

    `has_aliases` says that the rows may share mutable objects with each other, and `may_be_held`
    that rows of other batches may share them. `may_be_copies` says that even those held as Python
    objects may be copies, which a call value by value has made of a column's rows.
    """
    has_nan = holds_nan(rows)
    is_shared = (has_aliases or may_be_held) and bool(alias_analysis.mutability(rows))
    if not has_nan and not is_shared:
        return False
    name = "sight", id(reader)
    if name not in task.stage_cache:
        task.stage_cache[name] = _observed_by(reader)
    observes = task.stage_cache[name]
    if observes in (_Observes.KEYS, _Observes.KEYS_AND_VALUES):
        if is_shared and holds_plain_instances(rows):
            return True
        pairs = as_pairs(rows)
        has_nan_key = holds_nan(pairs.fields[0] if isinstance(pairs, TupleColumn) else rows)
        return has_nan_key or (is_shared and observes is _Observes.KEYS_AND_VALUES)
    if observes is _Observes.PICKLE:
        return has_aliases and (holds_copies(rows) or (is_shared and may_be_copies))
    return observes is _Observes.EVERYTHING


def _observed_by(reader: Reader) -> _Observes:
    match reader.load() if isinstance(reader, Payload) else reader:
        case actions.Count() | actions.Sum() | actions.Save(write=None) | op.Relational():
            return _Observes.VALUES
        case actions.Fold(combiner) if _changes_nothing(combiner):
            return _Observes.VALUES
        case op.Aggregate(combiner) if _changes_nothing(combiner.load()):
            return _Observes.KEYS
        case op.Stored() | actions.Collect() | actions.Take() | actions.Top() | actions.Save():
            return _Observes.PICKLE
        case op.Group() | op.Join():
            return _Observes.KEYS_AND_VALUES
    return _Observes.EVERYTHING


def _changes_nothing(combiner: Combiner) -> bool:
    try:
        reducer = reducers.derive(combiner.add)
        calls = trace(combiner.create).calls() if combiner.create else []
    except ir.NotCompiled:
        return False
    # A set or a dict that takes in the values would tell one NaN from another.
    may_hash = any(isinstance(rule, reducers.Accumulate) for rule in reducers.leaves(reducer.rule))
    creates_in_place = any(isinstance(call.function, primitives.InPlace) for call in calls)
    return not (reducer.changes_arguments or may_hash or creates_in_place)


def is_changed_by_stage(task: Task, graph: ir.FlowGraph, compiled: Sequence[Step] = ()) -> bool:
    """Tells whether a function of the stage may change a module or broadcast that `graph` reads.

    `compiled` has the partition steps that are known to change nothing while the graph runs.
    """
    if not outlives_its_function(graph) or "program" not in task.stage_cache:
        return False
    sites = tuple(step.site for step in compiled)
    name = "effects", sites
    if name not in task.stage_cache:
        task.stage_cache[name] = ReachableState(_interpreted(task.stage_cache["program"], sites))
    effects: ReachableState = task.stage_cache[name]
    return effects.may_change(graph)


def reads_changing_state(
    task: Task, function: Callable[..., Any] | None, parameters: int, classes: Sequence[type] = ()
) -> bool:
    """Asks `is_changed_by_stage` of a combining or key function, if that compiles."""
    try:
        graph = function and trace(function, parameters, is_step=True, classes=classes)
        return graph is not None and is_changed_by_stage(task, graph)
    except ir.NotCompiled:
        return False


def must_take_turns(task: Task, reader: Reader) -> bool:
    """Tells whether the reader's functions could notice that the Python lane ran ahead of them."""
    name = "takes turns", id(reader)
    if name not in task.stage_cache:
        functions = list(_functions(reader))
        impure = [function for function, count in functions if not _compiles(function, count)]
        task.stage_cache[name] = ReachableState(impure).may_share_state or any(
            reads_changing_state(task, function, count) for function, count in functions
        )
    return bool(task.stage_cache[name])


def _interpreted(program: Program, compiled_sites: Sequence[str]) -> Iterator[Any]:
    """Yields the functions of a stage that may have side effects."""
    steps: list[Step] = []
    for part in (program.sink, *(operator for operator, _ in program.entries)):
        if isinstance(part, op.Pipeline):
            steps += (step for step in part.steps.load() if not _is_pure(step))
        else:
            yield from (f for f, count in _functions(part) if not _compiles(f, count))
    # One line may have several partition steps, and only some of them may be compiled.
    sites = [step.site for step in steps if step.kind is Kind.PARTITION]
    for step in steps:
        is_compiled = sites.count(step.site) == compiled_sites.count(step.site)
        if step.kind is not Kind.PARTITION or not is_compiled:
            yield step.function


def _is_pure(step: Step) -> bool:
    if step.kind is not Kind.PARTITION or step.takes_batches:
        return not isinstance(compile_step(step), str)
    try:
        return not trace(step.function, 2, iterated=True, is_step=True).changes_row
    except ir.NotCompiled:
        return False


def _functions(reader: Reader) -> Iterator[tuple[Callable[..., Any], int]]:
    """Yields the user's functions that a reader calls, each with its number of arguments."""
    match reader.load() if isinstance(reader, Payload) else reader:
        case op.Aggregate(combiner) | actions.Fold(combiner):
            loaded = combiner.load() if isinstance(combiner, Payload) else combiner
            yield from ((loaded.add, 2), (loaded.merge, 2))
            yield from [(loaded.create, 1)] if loaded.create else ()
        case actions.Top(key=key) if key is not None:
            yield key, 1
        case actions.Apply(function) | actions.Consume(function):
            yield function, 1
        case op.Shuffle(partitioner=payload) if not (partitioner := payload.load()).by_key_hash:
            yield partitioner, 1


def _compiles(function: Callable[..., Any], parameters: int) -> bool:
    try:
        trace(function, parameters)
    except ir.NotCompiled:
        return False
    return True
