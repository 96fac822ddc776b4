"""Plans an aggregate: each task aggregates its own rows, and the results are merged by key."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .. import types as t
from ..expressions import build as b
from ..expressions.typed import AggregateCall
from ..logical import nodes
from ..logical.nodes import Item
from ..optimizer.estimates import width
from .exchanges import Exchanges
from .fragment import Builder, Fragment


def aggregate(
    builder: Builder, exchanges: Exchanges, plan: nodes.Aggregate, child: Fragment
) -> Fragment:
    values = [value for _, value in plan.keys]
    calls = [call for _, call in plan.calls if isinstance(call, AggregateCall)]
    if child.partitions and child.keeps_together(values):
        if exchanges.is_little(child.size):
            calls = [replace(call, template=call.of_few_rows or call.template) for call in calls]
        items = [(column, call) for (column, _), call in zip(plan.calls, calls, strict=True)]
        return _grouped(builder, child, plan.keys, items)
    if any(call.merge is None or call.distinct for call in calls):
        return _grouped(builder, exchanges.clustered(child, values), plan.keys, plan.calls)
    states = [(column.renewed(), call) for column, call in plan.calls]
    partial = _grouped(builder, child, plan.keys, states, "partial aggregate")
    keys = [column for column, _ in plan.keys]
    merges = [
        (column, call.merging(state, b.TRUE))
        for (column, _), (state, _), call in zip(plan.calls, states, calls, strict=True)
    ]
    return _grouped(builder, exchanges.clustered(partial, keys), nodes.passed_on(keys), merges)


def _grouped(
    builder: Builder,
    child: Fragment,
    keys: Sequence[Item],
    calls: Sequence[Item],
    step: str = "aggregate",
) -> Fragment:
    items = [*keys, *calls]
    select = builder.writer.items(items)
    if keys:
        rest = f" GROUP BY {', '.join(str(at + 1) for at in range(len(keys)))}"
    else:
        rest = " GROUP BY ()"
    result = builder.wrap(child, step, select, (column for column, _ in items), rest)
    if not keys:
        holds_rows = any(isinstance(column.type, t.ArrayType) for column, _ in calls)
        size = child.size if holds_rows else width(result.columns) * child.partitions
        return replace(result, size=size, clustered_by=None)
    new = {value: column for column, value in keys}
    is_kept = child.clustered_by is not None and child.clustered_by <= new.keys()
    clustered_by = frozenset(new[key] for key in child.clustered_by or ()) if is_kept else None
    return replace(result, clustered_by=clustered_by)
