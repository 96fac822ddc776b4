"""Plans a join.

The side that should be smaller is shuffled and measured first. If it proves small, every task reads
all of it, and the other side is not shuffled at all.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..expressions import build as b
from ..expressions.typed import Expr
from ..logical import nodes
from ..logical.conditions import join_keys
from ..logical.nodes import Plan
from ..optimizer.estimates import Estimates, width
from .exchanges import FEW_BYTES, Exchanges, Shuffled
from .fragment import Builder, Fragment

# The sides whose rows may be given to every task, because they appear only where they match.
_MAY_BROADCAST = {"inner": (0, 1), "right": (0,), "full": ()}
_KEYWORDS = {
    "inner": "",
    "left": "LEFT ",
    "right": "RIGHT ",
    "full": "FULL ",
    "semi": "SEMI ",
    "anti": "ANTI ",
}
_MIRRORED = {"inner": "inner", "left": "right", "right": "left", "full": "full"}


@dataclass(frozen=True)
class JoinPlanner:
    builder: Builder
    exchanges: Exchanges
    estimates: Estimates
    lower: Callable[[Plan], Fragment]

    def join(self, plan: nodes.Join) -> Fragment:
        keys, _ = join_keys(plan)
        small = self._smaller_side(plan, bool(keys))
        sides = [self.lower(side) for side in plan.children]
        if all(side.partitions == 1 for side in sides):
            return self._joined(plan, sides, small)
        may_broadcast = small in _MAY_BROADCAST.get(plan.kind, (1,))
        own, other = sides[small], sides[1 - small]
        if not keys or (
            may_broadcast and (own.size < FEW_BYTES or _is_hinted(plan.children[small]))
        ):
            sides[small] = self.exchanges.placed(own, b.TRUE, 1).broadcast()
            sides[1 - small] = other if may_broadcast else self.exchanges.gathered(other)
            return self._joined(plan, sides, small)
        count = self.exchanges.count_for(own.size + other.size)
        shuffled = {small: self.exchanges.hashed(own, [pair[small] for pair in keys], count)}
        if may_broadcast and self._is_worth_broadcasting(shuffled[small], other):
            sides[small] = self.exchanges.read(shuffled[small], 1).broadcast()
            return self._joined(plan, sides, small)
        shuffled[1 - small] = self.exchanges.hashed(
            other, [pair[1 - small] for pair in keys], count
        )
        count = min(count, self.exchanges.count_for(shuffled[0].size + shuffled[1].size))
        sides = [self.exchanges.read(shuffled[side], count) for side in (0, 1)]
        result = self._joined(plan, sides, min((1, 0), key=lambda side: shuffled[side].size))
        # Where a side has no match its keys are null, and so no longer say where the row is.
        side = {"right": 1, "full": None}.get(plan.kind, 0)
        clustered_by = None if side is None else frozenset(pair[side] for pair in keys)
        return replace(result, clustered_by=clustered_by)

    def _smaller_side(self, plan: nodes.Join, has_keys: bool) -> int:
        allowed = _MAY_BROADCAST.get(plan.kind, (1,))
        hinted = [side for side in allowed if _is_hinted(plan.children[side])]
        choices = hinted or (() if has_keys else allowed) or (1, 0)
        return min(
            reversed(sorted(choices)), key=lambda side: self.estimates.size(plan.children[side])
        )

    def _is_worth_broadcasting(self, small: Shuffled, other: Fragment) -> bool:
        """Each task builds a hash table of its own, which must cost less than a shuffle would."""
        fits = small.size <= self.exchanges.partition_bytes
        return fits and (
            small.size < FEW_BYTES or small.size * (other.partitions - 1) <= other.size
        )

    def _joined(self, plan: nodes.Join, sides: Sequence[Fragment], small: int) -> Fragment:
        """DuckDB builds its hash table on the side that is written second."""
        writer, kind = self.builder.writer, str(plan.kind)
        first, second = sides
        if small == 0 and kind in _MIRRORED:
            first, second, kind = second, first, _MIRRORED[kind]
        keys, others = join_keys(plan)
        matches = [part for part in b.split(plan.condition) if part not in others]
        condition = " AND ".join([*map(writer.text, matches), writer.condition(others)])
        columns = tuple(dict.fromkeys(plan.output))
        if plan.mark:
            found = f"EXISTS (SELECT 1 FROM ({second.sql}) WHERE {condition})"
            sql = f"SELECT *, {found} AS {writer.name(plan.mark)} FROM ({first.sql})"
        else:
            tables = f"({first.sql}) {_KEYWORDS[kind]}JOIN ({second.sql}) ON {condition}"
            sql = f"SELECT {writer.names(columns)} FROM {tables}"
        if (
            self.builder.in_driver
            and keys
            and plan.kind in _MIRRORED
            and not any(map(_is_hinted, plan.children))
        ):
            sql += f" ORDER BY {self._merge_order(plan, keys)}"
        moving = [side for side in (first, second) if not all(i.is_broadcast for i in side.inputs)]
        rows = [side.size // width(side.columns) for side in sides]
        count = rows[0] * rows[1] if plan.kind in _MIRRORED and not keys else max(rows)
        return Fragment(
            sql,
            columns,
            (*first.inputs, *second.inputs),
            (moving or sides)[0].partitions,
            count * width(columns),
            (*second.steps, *first.steps, f"{plan.kind} join"),
            moving[0].clustered_by if len(moving) == 1 and plan.kind != "full" else None,
        )

    def _merge_order(self, plan: nodes.Join, keys: Sequence[tuple[Expr, Expr]]) -> str:
        """Spark's join gives a few rows in the order of their keys, and tests come to expect that."""
        merged = (b.first_present(*pair) for pair in keys)
        return ", ".join(f"{self.builder.writer.text(key)} NULLS FIRST" for key in merged)


def _is_hinted(plan: Plan) -> bool:
    while isinstance(plan, nodes.Project | nodes.Filter):
        plan = plan.child
    return isinstance(plan, nodes.Broadcast)
