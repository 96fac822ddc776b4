"""Moves what an expression cannot compute row by row into plan nodes of its own.

Windows, generators, Python functions, subqueries and positions each become a column of a node
below. What is left is deterministic and has no effects, so the optimiser may copy it and move it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.typed import (
    AggregateCall,
    Attribute,
    Expr,
    FileName,
    Generator,
    Grouping,
    Position,
    PythonCall,
    RankingCall,
    SubqueryCall,
    WindowCall,
)
from ..logical import nodes
from ..logical.nodes import Item, Plan
from ..table import FILE_NAME
from .scope import KEEPS_COLUMNS
from .subqueries import joined_for_value

# A window sees the rows before a generator in the same projection has multiplied them.
_IN_ORDER = (FileName, SubqueryCall, WindowCall, Generator, Position, PythonCall)


def extracted(env: Env, plan: Plan, values: Sequence[Expr]) -> tuple[Plan, list[Expr]]:
    """Return a plan with further columns, and the values as plain expressions over it."""
    values = list(values)
    for value in values:
        _check(env, value)
    while ready := _innermost(values):
        kind = next(kind for kind in _IN_ORDER if any(type(part) is kind for part in ready))
        found: dict[Expr, Expr] = {}
        plan = _add(env, plan, [part for part in ready if type(part) is kind], found)
        values = [value.rewritten(found.get).named(value.text) for value in values]
    return plan, values


def _check(env: Env, value: Expr) -> None:
    if value.has(RankingCall):
        env.reject(f"{value.text} needs over(a window)", "WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE")
    if value.has(AggregateCall, Grouping):
        env.reject(
            f'the aggregate in "{value.text}" cannot be used here; compute it with agg first',
            "INVALID_WHERE_CONDITION",
        )


def _innermost(values: Sequence[Expr]) -> list[Expr]:
    parts = (part for value in values if value.has(*_IN_ORDER) for part in value.walk())
    return [
        part
        for part in dict.fromkeys(part for part in parts if isinstance(part, _IN_ORDER))
        if not any(arg.has(*_IN_ORDER) for arg in part.args)
    ]


def _add(env: Env, plan: Plan, parts: Sequence[Expr], found: dict[Expr, Expr]) -> Plan:
    """Add columns for some parts of one class, and note in `found` what stands for each."""
    items: list[Item] = [(Attribute.of(part.text, part), part) for part in parts]
    found.update((part, column) for column, part in items)
    match parts[0]:
        case FileName():
            with_names = _with_file_name(plan, items[0][0])
            if with_names is None and nodes.Scan in plan.kinds and nodes.Join in plan.kinds:
                env.refuse("input_file_name after a join", "add it as a column before the join")
            if with_names is None:
                found[parts[0]] = b.literal("", b.STRING)
            return with_names or plan
        case SubqueryCall():
            for part in parts:
                assert isinstance(part, SubqueryCall)
                plan, found[part] = joined_for_value(env, plan, part)
        case WindowCall():
            for _, same in groupby(items, lambda item: item[1].keys):  # type: ignore[attr-defined]
                plan = nodes.Window((plan,), tuple(same))
        case Position():
            return nodes.Number((plan,), tuple(items))
        case _:
            node = nodes.Generate if isinstance(parts[0], Generator) else nodes.CallPython
            for item in items:
                plan = node((plan,), (item,))
    return plan


def _with_file_name(plan: Plan, column: Attribute) -> Plan | None:
    """Carry the file's name up from the scan. Return None if the rows have no one file."""
    if isinstance(plan, nodes.Scan):
        return replace(
            plan, columns=(*plan.columns, column), positions=(*plan.positions, FILE_NAME)
        )
    if isinstance(plan, nodes.Union):
        sides = [
            _with_file_name(child, column)
            or nodes.Project(
                (child,), (*nodes.passed_on(child.output), (column, b.literal("", b.STRING)))
            )
            for child in plan.children
        ]
        ordered = [
            nodes.Project((side,), nodes.passed_on((*child.output, column)))
            for side, child in zip(sides, plan.children, strict=True)
        ]
        return nodes.Union(tuple(ordered), (*plan.columns, column))
    if not isinstance(plan, (nodes.Project, *KEEPS_COLUMNS)):
        return None
    child = _with_file_name(plan.child, column)
    if child is None or not isinstance(plan, nodes.Project):
        return child and plan.with_children([child])
    return replace(plan, children=(child,), items=(*plan.items, (column, column)))
