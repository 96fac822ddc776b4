"""The rules, in the order in which they run."""

from __future__ import annotations

from collections.abc import Callable, Collection

from ..logical.nodes import Plan
from .columns import merge_projections, prune_columns
from .filters import push_filters
from .scans import push_into_scans
from .sorts import drop_sorts, push_limits

RULES: tuple[Callable[[Plan], Plan], ...] = (
    push_filters,
    drop_sorts,
    push_limits,
    push_into_scans,
    prune_columns,
    merge_projections,
)
# The others need more than the plan, so `execution` and the planner apply them.
NAMES = (*(rule.__name__ for rule in RULES), "prune_folders")


def optimized(plan: Plan, excluded: Collection[str] = ()) -> Plan:
    for rule in RULES:
        if rule.__name__ not in excluded:
            plan = rule(plan)
    return plan
