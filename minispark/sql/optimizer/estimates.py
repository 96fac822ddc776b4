"""Guesses how many rows and bytes a plan gives. A wrong guess costs only time."""

from __future__ import annotations

import math
from collections.abc import Iterable

from .. import types as t
from ..expressions import build as b
from ..expressions.typed import Attribute, Expr, Op
from ..logical import nodes
from ..logical.conditions import join_keys
from ..logical.nodes import Plan

_BYTES: dict[type, int] = {
    t.BooleanType: 1, t.ByteType: 1, t.ShortType: 2, t.IntegerType: 4, t.FloatType: 4,
    t.DateType: 4, t.LongType: 8, t.DoubleType: 8, t.TimestampType: 8, t.TimestampNTZType: 8,
    t.DecimalType: 16, t.StringType: 20,
}  # fmt: skip
_BYTES_OF_OTHERS = 48
_EQUALITY_KEEPS, _OTHER_TEST_KEEPS = 0.1, 0.4
_ROWS_IN_A_GROUP = 4
_ELEMENTS_IN_AN_ARRAY = 4


def width(columns: Iterable[Attribute]) -> int:
    """Guess the bytes of a row."""
    return sum(_BYTES.get(type(column.type), _BYTES_OF_OTHERS) for column in columns) or 1


def share_kept(condition: Expr) -> float:
    template = condition.template if isinstance(condition, Op) else ""
    if template == b.AND or condition == b.TRUE:
        return math.prod(map(share_kept, b.split(condition)))
    if template == b.OR:
        return 1 - math.prod(1 - share_kept(part) for part in b.split(condition, b.OR))
    if template == b.NOT:
        return 1 - share_kept(condition.args[0])
    if template.startswith("({0} IN "):
        return min(_EQUALITY_KEEPS * (len(condition.args) - 1), 0.5)
    if template == b.IS_NOT_NULL:
        return 1 - _EQUALITY_KEEPS
    is_range = any(symbol in template for symbol in "<>")
    return _OTHER_TEST_KEEPS if is_range or not template else _EQUALITY_KEEPS


class Estimates:
    def __init__(self) -> None:
        self._rows: dict[Plan, float] = {}

    def size(self, plan: Plan) -> int:
        if isinstance(plan, nodes.Scan):
            every = map(Attribute.of_field, plan.table.schema)
            return plan.table.size * width(plan.columns) // width(every)
        if isinstance(plan, nodes.LocalRows):
            return int(plan.batch.nbytes)
        return int(self.rows(plan) * width(plan.output))

    def input_size(self, plan: Plan) -> int:
        """Return the bytes that the plan reads, which most plans' results do not exceed."""
        return sum(self.size(node) for node in plan.walk() if isinstance(node, nodes.Leaf))

    def rows(self, plan: Plan) -> float:
        if plan not in self._rows:
            self._rows[plan] = max(self._count(plan), 1)
        return self._rows[plan]

    def distinct(self, plan: Plan, value: Expr) -> float:
        """Return a bound on the number of values: the rows of the table that they come from."""
        if isinstance(plan, nodes.Project):
            return self.distinct(plan.child, value.substituted(plan.computed))
        if isinstance(plan, nodes.Aggregate) and value in (keys := dict(plan.keys)):
            return self.distinct(plan.child, keys[value])  # type: ignore[index]
        if not isinstance(plan, nodes.Union | nodes.Aggregate):
            for child in plan.children:
                if value.references <= child.ids:
                    return self.distinct(child, value)
        return self.rows(plan)

    def _count(self, plan: Plan) -> float:
        inputs = [self.rows(child) for child in plan.children]
        match plan:
            case nodes.Scan():
                return plan.table.rows or self.size(plan) / width(plan.columns)
            case nodes.LocalRows():
                return len(plan.batch)
            case nodes.Range():
                return len(plan.numbers)
            case nodes.Batches():
                return plan.size() / width(plan.columns)
            case nodes.Filter():
                return inputs[0] * share_kept(plan.condition)
            case nodes.Aggregate():
                groups = math.prod(self.distinct(plan.child, key) for _, key in plan.keys)
                return min(groups, inputs[0] / _ROWS_IN_A_GROUP)
            case nodes.Join():
                return plan.rows or self._joined(plan, *inputs)
            case nodes.Limit() if plan.count is not None:
                return min(inputs[0], plan.count)
            case nodes.Generate():
                return inputs[0] * _ELEMENTS_IN_AN_ARRAY
        return sum(inputs)

    def _joined(self, plan: nodes.Join, left: float, right: float) -> float:
        """Most joins follow a foreign key, whose values are the smaller table's rows."""
        keys, others = join_keys(plan)
        bounds = [
            min(self.distinct(plan.left, mine), self.distinct(plan.right, theirs))
            for mine, theirs in keys
        ]
        pairs = left * right / max(bounds, default=1) * share_kept(b.all_of(others))
        match plan.kind:
            case "inner":
                return pairs
            case "semi":
                return min(left, pairs)
            case "anti" | "mark":
                return left
        return max(pairs, left * (plan.kind != "right"), right * (plan.kind != "left"))
