"""Drops the columns that nothing reads, and merges neighbouring projections."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from ..expressions.typed import Attribute
from ..logical import nodes
from ..logical.nodes import Item, Plan

_LONGEST_MERGED = 4000
# How these divide rows among partitions depends on how many bytes the rows have.
_SHUFFLES = frozenset(
    {nodes.Aggregate, nodes.Join, nodes.Sort, nodes.Window, nodes.Repartition, nodes.MapTables}
)


def prune_columns(plan: Plan) -> Plan:
    return _pruned(plan, plan.ids)


def _pruned(plan: Plan, needed: frozenset[int]) -> Plan:
    """Return a plan that has at least the needed columns."""

    def wanted(items: Iterable[Item]) -> tuple[Item, ...]:
        return tuple(item for item in items if item[0].id in needed)

    match plan:
        case nodes.Scan() | nodes.LocalRows():
            kept = [at for at, column in enumerate(plan.columns) if column.id in needed]
            columns = tuple(plan.columns[at] for at in kept)
            if isinstance(plan, nodes.LocalRows):
                return replace(plan, columns=columns, batch=plan.batch.select(kept))
            return replace(
                plan, columns=columns, positions=tuple(plan.positions[at] for at in kept)
            )
        case nodes.Union():
            kept = [at for at, column in enumerate(plan.columns) if column.id in needed]
            sides = (_exactly(child, [child.output[at] for at in kept]) for child in plan.children)
            return nodes.Union(tuple(sides), tuple(plan.columns[at] for at in kept))
        case nodes.Project():
            plan, needed = replace(plan, items=wanted(plan.items)), frozenset()
        case nodes.Aggregate():
            plan, needed = replace(plan, calls=wanted(plan.calls)), frozenset()
        case nodes.MapTables():
            needed = frozenset()
        case nodes.Extension() if not isinstance(plan, nodes.Generate) and not wanted(plan.items):
            return _pruned(plan.child, needed)
        case nodes.Number() if not _SHUFFLES.isdisjoint(plan.kinds):
            # A row must get the same position, and random numbers, whichever columns are asked for.
            needed = plan.ids
        case nodes.Window():
            plan = replace(plan, items=wanted(plan.items))
        case nodes.CallPython():
            plan = replace(plan, dropped=plan.child.ids - needed)
        case nodes.Join(mark=Attribute() as mark) if mark.id not in needed:
            return _pruned(plan.left, needed)
    used = needed | plan.references
    if isinstance(plan, nodes.Project | nodes.Filter):
        return plan.with_children([_pruned(plan.child, used)])
    return plan.with_children(
        _exactly(child, list(dict.fromkeys(column for column in child.output if column.id in used)))
        for child in plan.children
    )


def _exactly(plan: Plan, columns: list[Attribute]) -> Plan:
    pruned = _pruned(plan, frozenset(column.id for column in columns))
    is_exact = list(pruned.output) == columns
    return pruned if is_exact else nodes.Project((pruned,), nodes.passed_on(columns))


def merge_projections(plan: Plan) -> Plan:
    plan = plan.with_children(map(merge_projections, plan.children))
    if not isinstance(plan, nodes.Project):
        return plan
    if isinstance(plan.child, nodes.Project) and _may_merge(plan, plan.child):
        below = plan.child.computed
        items = tuple((column, value.substituted(below)) for column, value in plan.items)
        plan = nodes.Project(plan.child.children, items)
    return plan.child if not plan.computed and plan.output == plan.child.output else plan


def _may_merge(upper: nodes.Project, lower: nodes.Project) -> bool:
    """Merging must not compute a value twice, or make an expression that is very long."""
    costly = {id: value for id, value in lower.computed.items() if value.args}
    uses = Counter(id for _, value in upper.items for id in value.references if id in costly)
    if any(count > 1 for count in uses.values()):
        return False
    return all(
        value.substituted(costly).weight
        <= min(_LONGEST_MERGED, value.weight + sum(costly[id].weight for id in read))
        for _, value in upper.items
        if not isinstance(value, Attribute) and (read := value.references & costly.keys())
    )
