"""Moves each condition as far down the plan as it can go."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from ..builtins.predicates import COMPARISONS
from ..expressions import build as b
from ..expressions.typed import Attribute, Expr, Op, WindowCall
from ..logical import nodes
from ..logical.conditions import sides_of_equality
from ..logical.nodes import JoinKind, Plan

# Putting expressions in place of columns may make a condition this much longer, and no more.
_MOST_GROWTH = 4000
_NULL_IN_NULL_OUT = frozenset({*COMPARISONS.values(), b.IS_NOT_NULL})


def push_filters(plan: Plan) -> Plan:
    return _pushed(plan, [])


def _pushed(plan: Plan, conditions: Sequence[Expr]) -> Plan:
    """Return the plan with the conditions applied to its rows, in their order."""
    match plan:
        case nodes.Filter():
            own = [part for each in b.split(plan.condition) for part in _factored(each)]
            return _pushed(plan.child, list(dict.fromkeys([*own, *conditions])))
        case nodes.Join():
            return _into_join(plan, conditions)
        case nodes.Union():
            sides = []
            for child in plan.children:
                own_ids = {
                    mine.id: theirs for mine, theirs in zip(plan.output, child.output, strict=True)
                }
                sides.append(_pushed(child, [each.substituted(own_ids) for each in conditions]))
            return plan.with_children(sides)
    below, above = _divided(conditions, lambda condition: _below(plan, condition))
    children = [_pushed(child, below) for child in plan.children]
    return _filtered(plan.with_children(children), above)


def _below(plan: Plan, condition: Expr) -> Expr | None:
    """Return the condition as it reads below the node, if it may be applied there."""
    match plan:
        case nodes.Project():
            moved = condition.substituted(plan.computed)
            return moved if moved.weight <= condition.weight + _MOST_GROWTH else None
        case nodes.Aggregate() if plan.keys:
            keys = {column.id: value for column, value in plan.keys}
            return condition.substituted(keys) if condition.references <= keys.keys() else None
        case nodes.Window(items=[(_, WindowCall(keys=keys)), *_]):
            ids = {key.id for key in keys if isinstance(key, Attribute)}
            return condition if condition.references <= ids else None
        case (
            nodes.Generate()
            | nodes.CallPython()
            | nodes.Sort()
            | nodes.Broadcast()
            | nodes.Coalesce()
        ):
            return condition if condition.references <= plan.child.ids else None
        case nodes.Repartition():
            return condition
    return None


def _divided(
    conditions: Sequence[Expr], move: Callable[[Expr], Expr | None]
) -> tuple[list[Expr], list[Expr]]:
    """Split conditions into those that move and those that stay.

    One that could fail never overtakes an earlier one, which may be there to guard it.
    """
    moved: list[Expr] = []
    staying: list[Expr] = []
    for condition in conditions:
        new = move(condition)
        if new is None or (staying and new.may_fail):
            staying.append(condition)
        else:
            moved.append(new)
    return moved, staying


def _filtered(plan: Plan, conditions: Sequence[Expr]) -> Plan:
    return nodes.Filter((plan,), b.all_of(conditions)) if conditions else plan


def _into_join(join: nodes.Join, conditions: Sequence[Expr]) -> Plan:
    kind = _without_needless_outer_sides(join, conditions)
    own = [part for each in b.split(join.condition) for part in _factored(each)]
    # A side's rows may be filtered early by the join's own condition unless they are kept without
    # a match, and by a later condition unless nulls can stand in for them.
    by_own = {"inner": (0, 1), "semi": (0, 1), "right": (0,), "full": ()}.get(kind, (1,))
    by_later = {"inner": (0, 1), "right": (1,), "full": ()}.get(kind, (0,))
    if kind == "inner":
        own, conditions = [*own, *conditions], []
    sides: list[list[Expr]] = [[], []]
    own, later = _to_sides(join, own, by_own, sides), _to_sides(join, conditions, by_later, sides)
    children = tuple(map(_pushed, join.children, sides))
    return _filtered(replace(join, children=children, kind=kind, condition=b.all_of(own)), later)


def _to_sides(
    join: nodes.Join, conditions: Sequence[Expr], allowed: Sequence[int], sides: list[list[Expr]]
) -> list[Expr]:
    """Move conditions to the one side that they read, and return the others."""
    staying: list[Expr] = []
    for condition in conditions:
        side = next((at for at in allowed if condition.references <= join.children[at].ids), None)
        is_guarded = condition.may_fail and any(
            not sides_of_equality(earlier)
            and not earlier.references.isdisjoint(condition.references)
            for earlier in staying
        )
        if side is not None and not is_guarded:
            sides[side].append(condition)
            continue
        staying.append(condition)
        for at in allowed:
            sides[at] += _implied(condition, join.children[at].ids)
    return staying


def _without_needless_outer_sides(join: nodes.Join, conditions: Sequence[Expr]) -> JoinKind:
    """A later comparison with one side's column drops the rows in which that side had no match."""
    if join.kind not in ("left", "right", "full"):
        return join.kind
    compared = {
        arg.id
        for condition in conditions
        if isinstance(condition, Op) and condition.template in _NULL_IN_NULL_OUT
        for arg in condition.args
        if isinstance(arg, Attribute)
    }
    keeps_left = join.kind != "right" and compared.isdisjoint(join.right.ids)
    keeps_right = join.kind != "left" and compared.isdisjoint(join.left.ids)
    if keeps_left:
        return "full" if keeps_right else "left"
    return "right" if keeps_right else "inner"


def _factored(condition: Expr) -> list[Expr]:
    """Take out of an OR the conditions that all its branches have."""
    branches = [b.split(branch) for branch in b.split(condition, b.OR)]
    common = [
        part for part in branches[0] if not part.may_fail and all(part in each for each in branches)
    ]
    if len(branches) == 1 or not common:
        return [condition]
    rests = [[part for part in branch if part not in common] for branch in branches]
    return [*common, reduce(b.either, map(b.all_of, rests))] if all(rests) else common


def _implied(condition: Expr, ids: frozenset[int]) -> list[Expr]:
    """Return what an OR requires of these columns alone, if each of its branches tests them."""
    branches = [
        [part for part in b.split(branch) if part.references <= ids and not part.may_fail]
        for branch in b.split(condition, b.OR)
    ]
    return (
        [reduce(b.either, map(b.all_of, branches))] if len(branches) > 1 and all(branches) else []
    )
