"""Finds the column that a name means."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..errors import AnalysisException
from ..expressions.syntax import Bound, Name
from ..expressions.typed import Attribute, Expr
from ..logical import nodes
from ..logical.nodes import Plan
from ..options import Options

_MOST_SUGGESTIONS = 5
# These nodes keep their child's rows apart, so a column that a projection below has dropped can be
# carried up through them.
KEEPS_COLUMNS = (
    nodes.Filter, nodes.Sort, nodes.Limit, nodes.Extension, nodes.Repartition, nodes.Coalesce,
    nodes.Broadcast,
)  # fmt: skip


@dataclass(frozen=True)
class Scope:
    """The columns that an expression can name."""

    options: Options
    plans: Sequence[Plan] = ()
    """The inputs of the node that is being built."""
    reaches_down: bool = False
    """True if a name may be that of a column which the input has dropped, as in a sort."""
    aliases: Mapping[str, Expr] = field(default_factory=dict)
    """Expressions that SQL has named, by their folded names. A column of that name comes first."""
    preferred: Mapping[str, Expr] = field(default_factory=dict)
    """Like `aliases`, but they come before the columns, except inside an aggregate."""
    outer: Scope | None = None
    side: int | None = None
    """The input to prefer for a column that both inputs of a join have."""

    @cached_property
    def columns(self) -> Sequence[Attribute]:
        return [column for plan in self.plans for column in plan.output]

    @cached_property
    def hidden(self) -> Sequence[Attribute]:
        return [column for plan in self.plans for column in hidden_columns(plan)]

    def levels(self) -> Iterator[Sequence[Attribute]]:
        """Yield the sets of columns to look in, from the nearest."""
        yield self.columns
        yield self.hidden
        for plan in self._below():
            yield plan.output

    def _below(self) -> Iterator[Plan]:
        plan = self.plans[0] if self.reaches_down else None
        while isinstance(plan, (nodes.Project, nodes.Aggregate, *KEEPS_COLUMNS)):
            yield plan.child
            is_grouping = isinstance(plan, nodes.Aggregate) and not plan.drops_duplicates
            plan = None if is_grouping else plan.child

    @cached_property
    def ungrouped(self) -> Scope | None:
        """The scope of an aggregate function's arguments, in a filter or sort after grouping."""
        if self.preferred:
            return replace(self, preferred={}, aliases=self.preferred)
        if not self.reaches_down:
            return None
        lineage = (self.plans[0], *self._below())
        grouping = next(
            (p for p in lineage if isinstance(p, nodes.Aggregate) and not p.drops_duplicates), None
        )
        return Scope(self.options, [grouping.child], outer=self.outer) if grouping else None

    def find(self, name: Name) -> tuple[Expr, Sequence[str]] | None:
        """Return the column that the name begins with, and the names of fields that follow it."""
        folded = tuple(map(self.options.fold, name.parts))
        if len(folded) == 1 and folded[0] in self.preferred:
            return self.preferred[folded[0]], ()
        for columns in self.levels():
            for length in reversed(range(min(len(folded), 4))):
                found = dict.fromkeys(
                    column
                    for column in columns
                    if self.options.fold(column.name) == folded[length]
                    and self.is_in(column, folded[:length])
                )
                if len(found) > 1:
                    choices = ", ".join(sorted(map(_quoted_column, found)))
                    raise AnalysisException(
                        f"Reference {quoted(name.parts)} is ambiguous, could be: [{choices}]. Give "
                        f"the DataFrames aliases, or rename a column\n  at {name.site}",
                        "AMBIGUOUS_REFERENCE",
                    )
                if found:
                    return next(iter(found)).named(name.parts[length]), name.parts[length + 1 :]
        alias = self.aliases.get(folded[0]) or self.preferred.get(folded[0])
        return (alias, name.parts[1:]) if alias else None

    def is_in(self, column: Attribute, table: Sequence[str]) -> bool:
        own = column.qualifier[-len(table) :] if table else ()
        return list(map(self.options.fold, own)) == list(map(self.options.fold, table))

    def find_bound(self, bound: Bound) -> Attribute | None:
        """Return a column that was taken from a DataFrame, as the input has it now."""
        wanted = self._after_self_joins(bound)
        for columns in self.levels():
            for column in columns:
                if column.id == wanted:
                    return column.named(bound.attribute.name)
        return None

    def _after_self_joins(self, bound: Bound) -> int:
        """A column that is on both sides of a join is known by the DataFrame that it came from."""
        if bound.plan is None or not any(nodes.Renumber in plan.kinds for plan in self.plans):
            return bound.attribute.id
        available = {column.id for columns in self.levels() for column in columns}
        found = [
            (depth, side, id)
            for side, plan in enumerate(self.plans)
            for id, depth in _occurrences(plan, bound, {}).items()
            if id in available
        ]
        nearest = [each for each in found if each[0] == min(found)[0]]
        if len({side for _, side, _ in nearest}) > 1 and self.side is not None:
            nearest = [each for each in nearest if each[1] == self.side]
        visible = {column.id for column in self.columns}
        nearest = [each for each in nearest if each[2] in visible] or nearest
        if len(nearest) > 1:
            raise AnalysisException(
                f"Column {quoted([bound.attribute.name])} is ambiguous, because its DataFrame is "
                "on both sides of a join. Give each side an alias, as in df.alias('a'), and write "
                f"col('a.{bound.attribute.name}')\n  at {bound.site}",
                "AMBIGUOUS_COLUMN_REFERENCE",
            )
        return nearest[0][2] if nearest else bound.attribute.id

    def unresolved(self, name: Name) -> AnalysisException:
        from difflib import SequenceMatcher

        def distance(column: Attribute) -> float:
            return -SequenceMatcher(None, name.parts[-1].lower(), column.name.lower()).ratio()

        text = f"A column, variable, or function parameter with name {quoted(name.parts)} cannot be"
        nearest = sorted(self.columns, key=distance)[:_MOST_SUGGESTIONS]
        spell = _quoted_column if len(name.parts) > 1 else lambda column: quoted([column.name])
        advice = f" Did you mean one of the following? [{', '.join(map(spell, nearest))}]."
        return AnalysisException(
            f"{text} resolved.{advice if nearest else ''}\n  at {name.site}",
            f"UNRESOLVED_COLUMN.{'WITH' if nearest else 'WITHOUT'}_SUGGESTION",
        )


def hidden_columns(plan: Plan) -> Sequence[Attribute]:
    while isinstance(plan, KEEPS_COLUMNS):
        plan = plan.child
    if isinstance(plan, nodes.Join):
        sides = plan.children if plan.kind in ("inner", "left", "right", "full") else [plan.left]
        return [column for side in sides for column in hidden_columns(side)]
    return plan.hidden if isinstance(plan, nodes.Project) else ()


def _occurrences(plan: Plan, bound: Bound, known: dict[int, dict[int, int]]) -> dict[int, int]:
    """Map each id that the column has by now to the number of nodes since its DataFrame."""
    if plan is bound.plan:
        return {bound.attribute.id: 0}
    if id(plan) not in known:
        found = known[id(plan)] = {}
        is_renumbered = isinstance(plan, nodes.Renumber)
        items = plan.items if isinstance(plan, nodes.Renumber) else ()
        new_ids = {old.id: new.id for new, old in items if isinstance(old, Attribute)}
        for child in plan.children:
            for old_id, depth in _occurrences(child, bound, known).items():
                if not is_renumbered or old_id in new_ids:
                    new_id, depth = new_ids.get(old_id, old_id), depth + (not is_renumbered)
                    found[new_id] = min(depth, found.get(new_id, depth))
    return known[id(plan)]


def quoted(parts: Sequence[str]) -> str:
    return ".".join(f"`{part.replace('`', '``')}`" for part in parts)


def _quoted_column(column: Attribute) -> str:
    return quoted([*column.qualifier, column.name])
