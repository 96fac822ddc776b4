"""The rules, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable, Collection

from ..logical.nodes import Plan
from .columns import merge_projections, prune_columns
from .distinct import split_distinct
from .filters import push_filters
from .join_order import order_joins
from .sorts import drop_sorts, push_limits

RULES: tuple[Callable[[Plan], Plan], ...] = (
    push_filters,
    drop_sorts,
    order_joins,
    split_distinct,
    prune_columns,
    push_limits,
    merge_projections,
)
# The others run while the query does, so `execution` and the planner apply them.
NAMES = (
    *(rule.__name__ for rule in RULES),
    "push_into_scans",
    "prune_folders",
    "pass_join_keys",
    "broadcast_small_sides",
)


def optimized(plan: Plan, excluded: Collection[str] = ()) -> Plan:
    for rule in RULES:
        if rule.__name__ not in excluded:
            plan = rule(plan)
    return plan
