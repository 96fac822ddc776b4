"""Proves that a fold gives the same total however its rows are divided among tasks.

PySpark asks for associative functions and neutral zeros, but programs get away with others. Their
answers depend on the partitions, so they are reused only for the very same ones.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from ..plan.steps import Combiner

_ASSOCIATIVE = (operator.add, operator.mul, operator.or_, operator.and_, operator.xor, min, max)


def regroups(combiner: Combiner, merge: Callable[[Any, Any], Any] | None = None) -> bool:
    """Rounding aside: the tasks see whether the totals are of types that round."""
    merge = merge or combiner.merge
    if combiner.create is not None:
        return False
    if combiner.zero is None and any(merge is known for known in _ASSOCIATIVE):
        return True
    from ..compiler import reducers

    try:
        rule = reducers.derive(merge).rule
        return reducers.is_associative(rule) and (
            combiner.zero is None
            or reducers.continues(rule, reducers.derive(combiner.add).rule, combiner.zero.load())
        )
    except Exception:  # Usually NotCompiled. No proof is no fault.
        return False
