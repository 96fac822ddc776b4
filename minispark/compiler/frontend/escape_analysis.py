"""Decides whether a function's changes to objects are invisible outside it.

Two questions are asked of each change. The first is who owns the object: one that the function made
may be changed, its row only if nothing else holds it, and a captured one never. The second is
whether a changed copy is as good as the change. That holds if nothing that is, or holds, the old
object is used afterwards. Otherwise the function is still pure, and is called value by value.
"""

from __future__ import annotations

import copy
import json
import operator
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from typing import Any

from ...columnar import value_types
from .. import ir, primitives
from ..ir import Literal, NotCompiled, RowChange
from ..liveness import Variable, find_liveness
from ..primitives import Attribute, Changed, InPlace, Listed, Method
from ..reasons import COPY_IT, NO_DEFAULTDICT, RETURN_IT
from .uniqueness import unshared_changes

_MAKE_NEW = frozenset(
    {
        *(list, set, dict, sorted, Counter, defaultdict, json.loads, operator.add, operator.mul),
        *(operator.or_, operator.and_, operator.sub, primitives.make_dict, primitives.make_set),
        *(primitives.merge_dicts, primitives.sort_by, primitives.unpack_with_star),
        *(copy.copy, copy.deepcopy, OrderedDict, primitives.tallied),
        *map(Method, ("copy", "split", "rsplit", "splitlines", "findall", "tolist", "groupdict")),
        *map(Method, ("asDict", "_asdict", "most_common", "union", "intersection", "difference")),
    }
)
_GIVE_SCALARS = frozenset(
    {
        *(len, bool, int, float, str, repr, format, isinstance, json.dumps, operator.contains),
        *(operator.not_, operator.is_, operator.eq, operator.ne, operator.lt, operator.le),
        *(operator.gt, operator.ge, primitives.check_hashable, Method("join")),
        *(primitives.position_of_best, primitives.check_class, primitives.check_method),
        *(hash, hasattr),
    }
)
_TAKE_ONLY_ITEMS = frozenset(
    {
        *(list, set, frozenset, tuple, sorted, Counter, operator.getitem, primitives.unpack),
        *(operator.add, operator.mul, operator.or_, operator.and_, operator.sub),
        *(primitives.extension, primitives.merge_dicts, primitives.sort_by),
        *(Listed(zip), Listed(enumerate), Listed(reversed), primitives.unpack_with_star),
    }
)


def analyse(graph: ir.FlowGraph, catches: bool, reads_unseen: bool) -> None:
    """Fills in what the graph changes. Raises NotCompiled if that may be a captured object.

    `reads_unseen` says that code outside the graph may hand it a captured object.
    """
    reads_unseen |= any(call.holds_objects for call in graph.opaque_calls())
    changes = [call for call in graph.calls() if isinstance(call.function, Changed)]
    updates = [call for call in graph.calls() if isinstance(call.function, InPlace)]
    if not changes and not graph.by_value and not (updates and reads_unseen):
        return
    graph.mutates = True
    flow = _Flow(graph)
    if not graph.by_value:
        snapshots = [step for step in graph.instructions() if isinstance(step, ir.Snapshot)]
        live = find_liveness(graph, [*changes, *snapshots])
        unsure = set()
        for call in changes:
            held = flow.holders(call.arguments[0])
            if held is None or not held.isdisjoint({*live.after[call], *call.arguments[1:]}):
                unsure.add(call)
        if unsure:
            graph.by_value = not unsure <= unshared_changes(graph, live, _is_new, _keeps)
    # The vector interpreter notices `+=` on a mutable object, but the function itself would not.
    if graph.by_value:
        changes += updates
    # An `except` clause may have given a variable any other value.
    owners = [RowChange.DEEP] * catches
    for call in changes:
        try:
            owners.append(flow.owner(call.arguments[0]))
        except NotCompiled as error:
            raise error.at(call.blame) from None
    graph.changes_row = max(owners, default=RowChange.NONE)
    is_unsure = graph.changes_row is RowChange.DEEP
    deep = (
        c for c, owner in zip(changes, owners[catches:], strict=True) if owner is RowChange.DEEP
    )
    blame = next((call.blame for call in (*deep, *changes)), None)
    if is_unsure and (reads_unseen or flow.exposes_captured_objects()):
        raise NotCompiled("changes an object that may be a captured one", COPY_IT).at(blame)
    if graph.by_value and flow.may_index_a_captured_defaultdict():
        raise NotCompiled("indexes a captured defaultdict", NO_DEFAULTDICT)
    if any(has_own_changes(graph, cls) for cls in graph.classes()):
        message = "changes an object that may have methods of its own"
        raise NotCompiled(message, "rename the class's method, or use a plain list").at(blame)
    # The vector interpreter checks whose attributes and methods these are. The function does not.
    for call in graph.calls() if graph.by_value else ():
        is_assignment = call.function == Changed("__setattr__") and flow.owner(call.arguments[0])
        if is_assignment or call.function is primitives.check_class:
            message = "changes a shared object beside an instance from another function"
            raise NotCompiled(message, COPY_IT).at(blame)


def has_own_changes(graph: ir.FlowGraph, cls: type) -> bool:
    """Tells whether a change that the graph makes may run the class's code or reach its objects."""
    names = {c.function.name for c in graph.calls() if isinstance(c.function, Changed)}
    names |= {"__setitem__"} if primitives.STORE_EACH.name in names else set()
    updates = [c.function.operation for c in graph.calls() if isinstance(c.function, InPlace)]
    names |= {f"__i{operation.__name__.rstrip('_')}__" for operation in updates}
    members = [v for base in cls.__mro__ for k, v in vars(base).items() if not k.startswith("__")]
    if graph.by_value and any(getattr(member, "fset", None) for member in members):
        return True
    shared = [member for member in members if not hasattr(member, "__get__")]
    if (updates or graph.changes_row is RowChange.DEEP) and not value_types.are_immutable(shared):
        return True
    return any(hasattr(cls, name) for name in names - {"__setattr__"})


def holders_of(graph: ir.FlowGraph, target: ir.Value) -> set[Variable] | None:
    return _Flow(graph).holders(target)


def may_change_objects(graph: ir.FlowGraph) -> bool:
    """Tells whether the graph changes anything but its own objects. Its inputs are unknown."""
    flow = _Flow(graph)
    return flow.may_index_a_captured_defaultdict() or any(
        isinstance(call.function, Changed | InPlace) and flow.owner(call.arguments[0])
        for call in graph.calls()
    )


class _Flow:
    """Lists where each value of a graph comes from, and where it goes."""

    def __init__(self, graph: ir.FlowGraph) -> None:
        self._graph = graph
        self._calls: dict[Variable | Literal, ir.Call] = {c.result: c for c in graph.calls()}
        self._copies: defaultdict[Variable, list[Variable | Literal]] = defaultdict(list)
        """For a value that only names another, the values that it may name."""
        self._contents: list[tuple[Variable, ir.Value, bool]] = []
        """Each list or item, its source, and whether it may be or hold the source itself."""
        for part in graph.parts():
            for edge in ir.edges(part):
                for register, value in edge.moves.items():
                    self._copies[register].append(value)
            if isinstance(part, ir.Loop) and part.item and part.sequence:
                self._contents.append((part.item, part.sequence, False))
        for step in graph.instructions():
            if isinstance(step, ir.Snapshot):
                self._copies[step.result].append(step.source)
            elif isinstance(step, ir.Append):
                self._contents.append((step.target, step.value, not step.extends))
        self._rows = {*graph.parameters, *self._items_of_the_argument()}
        """The values that nothing else in the function holds when they are assigned."""

    def _items_of_the_argument(self) -> Iterator[ir.Register]:
        """Yields the item of a loop that is all that reads the argument, as a partition's is."""
        uses = Counter[Any](source for _, source, _ in self._contents)
        uses.update(operand for call in self._calls.values() for operand in call.arguments)
        uses.update(source for sources in self._copies.values() for source in sources)
        for loop in self._graph.body:
            if isinstance(loop, ir.Loop) and loop.item and loop.sequence:
                path = [loop.sequence]
                call = self._calls.get(loop.sequence)
                if call and call.function is primitives.make_tuple and len(call.arguments) == 1:
                    path += call.arguments
                if path[-1] in self._graph.parameters and all(uses[each] == 1 for each in path):
                    yield loop.item

    def owner(self, target: ir.Value) -> RowChange:
        """Returns NONE for a new object, TOP if it may be the row, and DEEP if it may be a part."""
        found, pending = RowChange.NONE, list[Variable | Literal]([target])
        for value in pending:
            call, sources = self._calls.get(value), []
            if isinstance(value, Literal):
                if not value_types.is_immutable(value.value):
                    raise NotCompiled(f"changes a captured {type(value.value).__name__}", RETURN_IT)
            elif value in self._copies:
                sources = self._copies[value]
            elif value in self._graph.parameters:
                found = max(found, RowChange.TOP)
            elif call and (isinstance(call.function, Changed | InPlace) or self._is_slice(call)):
                # A slice of an array is a view, whereas that of a list is a copy.
                is_copy = type(getattr(call.arguments[0], "value", None)) is list
                sources = [] if is_copy and self._is_slice(call) else [call.arguments[0]]
            elif not isinstance(value, ir.NewList) and not (call and _is_new(call)):
                found = RowChange.DEEP
            pending += (source for source in sources if source not in pending)
        return found

    def holders(self, target: ir.Value) -> set[Variable] | None:
        """Returns the values that may be or hold the target's object, or None if any may."""
        same: set[Any] = set()
        keys: dict[Any, set[Any]] = {}
        """For each container that the object was taken from, the keys that lead to the object."""
        pending: list[Any] = [target]
        for value in pending:
            if value in same or isinstance(value, Literal):
                continue
            same.add(value)
            call = self._calls.get(value)
            if value in self._copies:
                pending += self._copies[value]
            elif call and isinstance(call.function, InPlace):
                pending.append(call.arguments[0])
            elif not self._is_root(value) and not self._follow_keys(value, keys):
                return None
        holders, size = set(keys), -1
        while size < (size := len(same) + len(holders)):
            for register, sources in self._copies.items():
                for group in (same, holders):
                    group.update([register] if group.intersection(sources) else ())
            for result, source, keeps_whole in self._contents:
                if source in holders or (keeps_whole and source in same):
                    holders.add(result)
            for call in self._calls.values():
                if isinstance(call.function, InPlace) and call.arguments[0] in same:
                    same.add(call.result)
                is_known = call.result in same or call.result in keys
                if not is_known and _may_hold(call, same, holders, keys):
                    holders.add(call.result)
        return same | holders

    def _is_root(self, value: Variable) -> bool:
        call = self._calls.get(value)
        if call is None:
            return isinstance(value, ir.NewList) or value in self._rows
        return isinstance(call.function, Changed) or _is_new(call) or self._is_slice(call)

    def _follow_keys(self, value: Variable, keys: dict[Any, set[Any]]) -> bool:
        """Notes the path to a part of the row or of a document, in which no object is twice."""
        while (call := self._calls.get(value)) and call.function is not json.loads:
            is_part = call.function in (operator.getitem, primitives.unpack)
            if not is_part and not isinstance(call.function, Attribute):
                return False
            value = call.arguments[0]  # type: ignore[assignment]
            keys.setdefault(value, set()).add(_key(call))
        return call is not None or value in self._rows

    def _is_slice(self, call: ir.Call) -> bool:
        if call.function is not operator.getitem:
            return False
        key = call.arguments[1]
        if isinstance(key, Literal):
            return type(key.value) is slice
        return key in self._calls and self._calls[key].function is slice

    def _captured(self) -> Iterator[tuple[Any, bool]]:
        """Yields each captured operand, and whether the operation may pass on the object itself."""
        for call in self._calls.values():
            for position, operand in enumerate(call.arguments):
                if isinstance(operand, Literal) and call.function not in _GIVE_SCALARS:
                    yield operand.value, _keeps_whole(call.function, position)
        for _, source, keeps_whole in self._contents:
            if isinstance(source, Literal):
                yield source.value, keeps_whole
        for sources in self._copies.values():
            yield from ((each.value, True) for each in sources if isinstance(each, Literal))

    def exposes_captured_objects(self) -> bool:
        """Tells whether any register may hold a captured object that can be changed."""
        return any(
            not value_types.is_immutable(value) and (keeps_whole or not _is_flat(value))
            for value, keeps_whole in self._captured()
        )

    def may_index_a_captured_defaultdict(self) -> bool:
        level = [v for v, keeps_whole in self._captured() if keeps_whole or not _is_flat(v)]
        seen: set[int] = set()
        for value in level:
            if type(value) is defaultdict:
                return True
            if isinstance(value, list | tuple | dict) and id(value) not in seen:
                seen.add(id(value))
                if not _is_flat(value):
                    level += value.values() if isinstance(value, dict) else value
        return False


def _is_new(call: ir.Call) -> bool:
    return (
        isinstance(call.function, primitives.New | primitives.Construct)
        or call.function in _MAKE_NEW
    )


def _keeps(call: ir.Call, position: int) -> bool:
    if call.function in (min, max, sum) and len(call.arguments) == 1:
        return False
    # `dict(name=value)` keeps its first operand whole.
    is_kept = bool(call.keywords) or _keeps_whole(call.function, position)
    return is_kept and call.function not in _GIVE_SCALARS


def _is_flat(value: Any) -> bool:
    """Tells whether the value is a container of immutable values."""
    if not isinstance(value, list | tuple | set | dict):
        return False
    return value_types.are_immutable(list(value.values() if isinstance(value, dict) else value))


def _key(call: ir.Call) -> int | str | None:
    """Returns the fixed index or key that a call looks up, or None if it may reach any."""
    key = getattr(call.arguments[-1], "value", None) if call.function is operator.getitem else None
    return key if type(key) is str or (type(key) is int and key >= 0) else None


def _keeps_whole(function: Any, position: int) -> bool:
    method = function.function if isinstance(function, Listed) else function
    if isinstance(method, Method | Attribute | Changed | primitives.Returned) or method is dict:
        return position > 0
    return function not in _TAKE_ONLY_ITEMS


def _may_hold(call: ir.Call, same: set[Any], holders: set[Any], keys: dict[Any, set[Any]]) -> bool:
    if call.function in _GIVE_SCALARS:
        return False
    if (key := _key(call)) is not None and (taken := keys.get(call.arguments[0])):
        return any(other == key or type(other) is not type(key) for other in taken)
    return any(
        operand in holders or (operand in same and _keeps(call, position))
        for position, operand in enumerate(call.arguments)
    )
