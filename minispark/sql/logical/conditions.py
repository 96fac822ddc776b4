"""Takes apart the conditions of joins and filters."""

from __future__ import annotations

from ..expressions import build as b
from ..expressions.typed import Expr, Op
from .nodes import Join


def join_keys(join: Join) -> tuple[list[tuple[Expr, Expr]], list[Expr]]:
    """Return the (left, right) pairs that must be equal, and the rest of the conditions."""
    keys, others = [], []
    for part in b.split(join.condition):
        pair = sides_of_equality(part) or ()
        for left, right in (pair, pair[::-1]) if pair else ():
            if left.references <= join.left.ids and right.references <= join.right.ids:
                keys.append((left, right))
                break
        else:
            others.append(part)
    return keys, others


def sides_of_equality(condition: Expr) -> tuple[Expr, ...] | None:
    """Return the operands, if the condition is an equality of which both read columns."""
    is_equality = isinstance(condition, Op) and condition.template in (b.EQUAL, b.SAME)
    return condition.args if is_equality and all(a.references for a in condition.args) else None
