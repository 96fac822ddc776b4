"""Builds joins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from ..builtins import registry
from ..builtins.predicates import equal
from ..errors import AnalysisException
from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.typed import Attribute, Expr, Op, OuterColumn, Position, SubqueryCall
from ..logical import nodes
from ..logical.nodes import Item, JoinKind, Plan
from . import relations
from .extraction import extracted
from .scope import hidden_columns

_KINDS: dict[str, JoinKind] = {
    "inner": "inner", "cross": "inner", "outer": "full", "full": "full", "fullouter": "full",
    "left": "left", "leftouter": "left", "right": "right", "rightouter": "right", "semi": "semi",
    "leftsemi": "semi", "anti": "anti", "leftanti": "anti",
}  # fmt: skip


def kind_of(how: str) -> JoinKind:
    kind = _KINDS.get(how.lower().replace("_", ""))
    if kind is None:
        raise AnalysisException(
            f"Unsupported join type {how!r}. Use inner, cross, left, right, full, semi or anti",
            "UNSUPPORTED_JOIN_TYPE",
        )
    return kind


def apart(left: Plan, right: Plan) -> Plan:
    """Return the right side, with new ids for the columns that the left side has too."""
    taken = left.ids.union(column.id for column in hidden_columns(left))
    hidden = [column for column in hidden_columns(right) if column.id not in taken]
    if taken.isdisjoint(right.ids) and len(hidden) == len(hidden_columns(right)):
        return right
    new = {column: column.renewed() if column.id in taken else column for column in right.output}
    items = tuple((replace(column, id=new[column].id), column) for column in right.output)
    return nodes.Renumber((right,), items, tuple(hidden))


def join(env: Env, left: Plan, right: Plan, kind: JoinKind, condition: Expr) -> Plan:
    """The sides must be `apart`."""
    plain = nodes.Join((left, right), kind)
    sides = [relations.with_hidden(env, side, [condition]) for side in (left, right)]
    parts, later = [], []
    for part in b.split(condition):
        whole = nodes.Join(tuple(sides), "inner")
        if extracted(env, whole, [part])[0] is whole:
            parts.append(part)
        elif (own := _on_each_side(env, sides, part)) is not None:
            parts.append(own)
        elif kind == "inner":
            later.append(part)
        else:
            env.refuse(
                f"a udf or a subquery on both sides of a {kind} join's condition",
                "use an inner join, or compute it before the join",
            )
    result: Plan = nodes.Join(tuple(sides), kind, b.all_of(parts))
    if later:
        result = relations.where(env, result, b.all_of(later))
    return relations.only(result, plain)


def _on_each_side(env: Env, sides: list[Plan], condition: Expr) -> Expr | None:
    """Compute each part of a condition below the join, on the one side that it reads."""
    if not condition.references:
        return None
    for at, side in enumerate(sides):
        if condition.references <= side.ids and not _sees_both(condition):
            sides[at], [condition] = extracted(env, side, [condition])
            return condition
    if not isinstance(condition, Op):
        return None
    args = [
        _on_each_side(env, sides, arg) if arg.references or _sees_both(arg) else arg
        for arg in condition.args
    ]
    return None if None in args else condition.with_args(filter(None, args))


def _sees_both(value: Expr) -> bool:
    """A random number is drawn for each pair of rows, and a subquery may read either side."""
    subqueries = (part for part in value.walk() if isinstance(part, SubqueryCall))
    return value.has(Position) or any(OuterColumn in call.plan.kinds for call in subqueries)


def join_using(env: Env, left: Plan, right: Plan, kind: JoinKind, names: Sequence[str]) -> Plan:
    """Join on columns of the same names. Each pair becomes one column, at the front."""
    right = apart(left, right)
    pairs = [(_key(env, left, name, "left"), _key(env, right, name, "right")) for name in names]
    joined = nodes.Join((left, right), kind, b.all_of(equal(env, *pair) for pair in pairs))
    now = {column.id: column for column in joined.output}
    keys: list[Item] = []
    for mine, theirs in pairs:
        if kind == "full":
            value = registry.call(env, "coalesce", now[mine.id], now[theirs.id])
            keys.append((Attribute.of(mine.name, value), value))
        else:
            kept = now[(theirs if kind == "right" else mine).id]
            keys.append((kept, kept))
    used = [column for pair in pairs for column in pair]
    others = nodes.passed_on(column for column in joined.output if column not in used)
    shown = [column for column, _ in keys]
    hidden = [now[column.id] for column in used if column.id in now and column not in shown]
    return nodes.Project((joined,), (*keys, *others), (*hidden, *hidden_columns(joined)))


def _key(env: Env, plan: Plan, name: str, side: str) -> Attribute:
    fold = env.options.fold
    found = next((column for column in plan.output if fold(column.name) == fold(name)), None)
    if found is None:
        names = ", ".join(f"`{column.name}`" for column in plan.output)
        env.reject(
            f"USING column `{name}` cannot be resolved on the {side} side of the join. "
            f"The {side}-side columns: [{names}]",
            "UNRESOLVED_USING_COLUMN_FOR_JOIN",
        )
    return found
