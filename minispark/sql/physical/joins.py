"""Plans a join.

The side that should be smaller is shuffled and measured first. If it proves small, its keys filter
the other side's scan, every task reads all of it, and the other side is not shuffled at all.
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
from .exchanges import Exchanges, Shuffled
from .fragment import Builder, Fragment
from .key_filters import KeyFilters

# The sides whose rows appear only where they match. Every task may be given all of such a side.
_ONLY_MATCHED = {"inner": (0, 1), "right": (0,), "full": ()}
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
    key_filters: KeyFilters | None
    lower: Callable[[Plan], Fragment]

    def join(self, plan: nodes.Join) -> Fragment:
        keys, _ = join_keys(plan)
        small = self._smaller_side(plan, bool(keys))
        own, other_plan = self.lower(plan.children[small]), plan.children[1 - small]
        other_size = self.estimates.input_size(other_plan)
        may_broadcast = small in _ONLY_MATCHED.get(plan.kind, (1,))
        is_hinted = may_broadcast and _is_hinted(plan.children[small])
        if (
            self.builder.in_driver
            or not keys
            or is_hinted
            or self.exchanges.is_little(own.size + other_size)
        ):
            return self._unmeasured(plan, own, self.lower(other_plan), small)
        count = self.exchanges.count_for(own.size + other_size)
        is_whole = (
            may_broadcast and self.exchanges.broadcasts and self.exchanges.is_little(own.size)
        )
        first = self.exchanges.hashed(own, [pair[small] for pair in keys], 1 if is_whole else count)
        is_broadcast = is_whole or (
            may_broadcast and self.exchanges.suits_broadcast(first, other_size)
        )
        if self.key_filters and (
            plan.kind == "semi" or 1 - small in _ONLY_MATCHED.get(plan.kind, (1,))
        ):
            other_plan = self.key_filters.applied(plan, small, first, is_broadcast)
        other = self.lower(other_plan)
        if is_broadcast:
            return self._joined(plan, self.exchanges.read(first, 1).broadcast(), other, small)
        second = self.exchanges.hashed(other, [pair[1 - small] for pair in keys], count)
        return self._of_shuffled(plan, first, second, small, count)

    def _smaller_side(self, plan: nodes.Join, has_keys: bool) -> int:
        allowed = _ONLY_MATCHED.get(plan.kind, (1,))
        hinted = [side for side in allowed if _is_hinted(plan.children[side])]
        choices = hinted or (() if has_keys else allowed) or (0, 1)
        return min(choices[::-1], key=lambda side: self.estimates.size(plan.children[side]))

    def _unmeasured(self, plan: nodes.Join, own: Fragment, other: Fragment, small: int) -> Fragment:
        if small not in _ONLY_MATCHED.get(plan.kind, (1,)):
            own, other = map(self.exchanges.gathered, (own, other))
        elif isinstance(plan.children[small], nodes.Shuffled):
            own = own.broadcast()
        elif own.partitions != 1 or other.partitions != 1:
            own = self.exchanges.placed(own, b.TRUE, 1).broadcast()
        return self._joined(plan, own, other, small)

    def _of_shuffled(
        self, plan: nodes.Join, first: Shuffled, second: Shuffled, side: int, count: int
    ) -> Fragment:
        """`first` is the join's input number `side`."""
        if second.size < first.size:
            first, second, side = second, first, 1 - side
        count = min(count, self.exchanges.count_for(first.size + second.size))
        own, other = (self.exchanges.read(each, count) for each in (first, second))
        result = self._joined(plan, own, other, side)
        # Where a side has no match its keys are null, and so no longer say where the row is.
        kept = {"right": 1, "full": None}.get(plan.kind, 0)
        clustered_by = (
            None if kept is None else frozenset(pair[kept] for pair in join_keys(plan)[0])
        )
        return replace(result, clustered_by=clustered_by)

    def _joined(self, plan: nodes.Join, own: Fragment, other: Fragment, small: int) -> Fragment:
        """DuckDB builds its hash table on the side that is written second."""
        writer, kind = self.builder.writer, str(plan.kind)
        first, second = map(self.builder.shallow, (other, own))
        if small == 0 and kind in _MIRRORED:
            kind = _MIRRORED[kind]
        elif small == 0:
            first, second = second, first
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
            and kind in _MIRRORED
            and not any(map(_is_hinted, plan.children))
        ):
            sql += f" ORDER BY {self._merge_order(keys)}"
        rows = [side.size // width(side.columns) for side in (first, second)]
        count = (max(rows) if keys else rows[0] * rows[1]) if kind in _MIRRORED else rows[0]
        is_broadcast = all(source.is_broadcast for source in own.inputs)
        return Fragment(
            sql,
            columns,
            (*first.inputs, *second.inputs),
            other.partitions,
            count * width(columns),
            (*second.steps, *first.steps, f"{plan.kind} join"),
            other.clustered_by if is_broadcast else None,
        )

    def _merge_order(self, keys: Sequence[tuple[Expr, Expr]]) -> str:
        """Spark gives a small join's rows in the order of their keys, and tests expect that."""
        merged = (b.first_present(*pair) for pair in keys)
        return ", ".join(f"{self.builder.writer.text(key)} NULLS FIRST" for key in merged)


def _is_hinted(plan: Plan) -> bool:
    while isinstance(plan, nodes.Project | nodes.Filter):
        plan = plan.child
    return isinstance(plan, nodes.Broadcast | nodes.Shuffled)
