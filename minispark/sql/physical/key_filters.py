"""Filters the large side of a join by the keys of the small side, which has run already."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...plan import actions
from .. import types as t
from ..builtins.predicates import COMPARISONS, in_template
from ..expressions import build as b
from ..expressions.typed import Attribute, Expr
from ..logical import nodes
from ..logical.conditions import join_keys
from ..logical.nodes import Plan
from ..optimizer.estimates import Estimates
from ..optimizer.key_filters import plain_equalities, restricted
from ..runtime.results import values_of
from .exchanges import Exchanges, Shuffled
from .fragment import Builder

# A filter that keeps more than this share of the keys costs more than it saves.
_MOST_KEPT = 0.3
_MOST_LISTED_KEYS = 1000
_TOLD_TO_SCANS = (t.IntegralType, t.StringType, t.DateType)


@dataclass(frozen=True)
class KeyFilters:
    builder: Builder
    exchanges: Exchanges
    estimates: Estimates
    narrow_scans: Callable[[Plan], Plan]
    """Applies the rules by which a filter on a scan skips row groups and folders."""

    def applied(self, join: nodes.Join, small: int, rows: Shuffled, is_broadcast: bool) -> Plan:
        """Return the join's other input. `rows` are those of its input number `small`."""
        other, pairs = join.children[1 - small], plain_equalities(join, join_keys(join)[0])
        if not pairs or not self.exchanges.suits_broadcast(rows, self.estimates.input_size(other)):
            return other
        own = [pair[small] for pair in pairs]
        values = max(self.estimates.distinct(join.children[small], key) for key in own)
        is_selective = rows.rows <= _MOST_KEPT * min(
            values, self.estimates.distinct(other, pairs[0][1 - small])
        )

        def restrict(plan: Plan, keys: Sequence[Expr], is_deep: bool) -> Plan:
            plan = self._with_narrower_scan(plan, keys, own, rows, is_selective)
            # Right below a broadcast join, the filter would only do the join's own work again.
            return (
                _semi_joined(plan, keys, own, rows)
                if is_selective and (is_deep or not is_broadcast)
                else plan
            )

        return restricted(other, [pair[1 - small] for pair in pairs], restrict)

    def _with_narrower_scan(
        self,
        plan: Plan,
        keys: Sequence[Expr],
        own: Sequence[Expr],
        rows: Shuffled,
        is_selective: bool,
    ) -> Plan:
        scan = plan.child if isinstance(plan, nodes.Filter) else plan
        if not isinstance(scan, nodes.Scan) or self.exchanges.is_little(self.estimates.size(scan)):
            return plan
        tests: list[Expr] = []
        for key, source in zip(keys, own, strict=True):
            read = [
                at
                for c, at in zip(scan.columns, scan.positions, strict=True)
                if c.id in key.references
            ]
            if len(read) != 1 or not isinstance(key.type, _TOLD_TO_SCANS):
                continue
            [position] = read
            names_folders = position in scan.table.partition_columns
            if not names_folders and not (is_selective and scan.table.may_skip_by(position)):
                continue
            is_listed = names_folders and rows.rows <= _MOST_LISTED_KEYS
            values = [b.literal(value, key.type) for value in self._keys(rows, source, is_listed)]
            if not values:
                tests.append(b.FALSE)
            elif is_listed:
                tests.append(b.test(in_template(len(values)), key, *values))
            else:
                tests += (
                    b.test(COMPARISONS[">="], key, values[0]),
                    b.test(COMPARISONS["<="], key, values[-1]),
                )
        if not tests:
            return plan
        earlier = b.split(plan.condition) if isinstance(plan, nodes.Filter) else []
        narrower = self.narrow_scans(nodes.Filter((scan,), b.all_of([*earlier, *tests]))).child
        # The join itself drops the rows that the scan has not skipped.
        return replace(plan, children=(narrower,)) if isinstance(plan, nodes.Filter) else narrower

    def _keys(self, rows: Shuffled, source: Expr, wants_all: bool) -> list[Any]:
        """Return the small side's distinct keys in order, or only some with the two ends."""
        column = source if isinstance(source, Attribute) else Attribute.of("", source)
        fragment = self.exchanges.read(rows, 1)
        if column not in fragment.columns:
            fragment = self.builder.project(fragment, [(column, source)])
        action = partial(values_of, fragment.columns.index(column), wants_all)
        [found] = self.builder.rdd(fragment)._run(actions.Consume(action))
        return sorted(found)


def _semi_joined(plan: Plan, keys: Sequence[Expr], own: Sequence[Expr], rows: Shuffled) -> Plan:
    columns = tuple(column.renewed() for column in rows.columns)
    new: dict[int, Expr] = {old.id: c for old, c in zip(rows.columns, columns, strict=True)}
    stored = nodes.Shuffled((), columns, lambda: rows.rdd.coalesce(1), lambda: rows.size, "Keys")
    matches = (
        b.test(b.EQUAL, key, source.substituted(new)) for key, source in zip(keys, own, strict=True)
    )
    return nodes.Join((plan, stored), "semi", b.all_of(matches))
