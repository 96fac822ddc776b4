"""Prints a plan as a tree, for `explain`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from ..expressions import build as b
from ..expressions import typed as e
from . import nodes
from .nodes import Item, Plan

_MOST_CHARACTERS = 240


def plan_text(plan: Plan) -> str:
    return "\n".join(_lines(plan, "", ""))


def _lines(plan: Plan, first: str, later: str) -> Iterator[str]:
    text = _node(plan)
    yield first + (text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}...")
    for at, child in enumerate(plan.children, 1):
        is_last = at == len(plan.children)
        marks = ("+- ", "   ") if is_last else (":- ", ":  ")
        yield from _lines(child, later + marks[0], later + marks[1])


def _node(plan: Plan) -> str:
    name = type(plan).__name__
    match plan:
        case nodes.Scan():
            tests = (
                f"{plan.table.schema[each.column].name} {each.comparison}"
                + ("" if each.value is None else f" {each.value}")
                for each in plan.conditions
            )
            skipping = f", skipping by {', '.join(tests)}" if plan.conditions else ""
            return f"Scan {plan.table} {_listed(plan.columns)}{skipping}"
        case nodes.Batches():
            return f"{plan.name} {_listed(plan.columns)}"
        case nodes.Leaf():
            return f"{name} {_listed(plan.columns)}"
        case nodes.Project():
            return f"Project {_items(plan.items)}"
        case nodes.Extension():
            return f"{name} {_items(plan.items)}"
        case nodes.Filter():
            return f"Filter {spelled(plan.condition)}"
        case nodes.Aggregate():
            return f"Aggregate {_items(plan.calls)} by {_items(plan.keys)}"
        case nodes.Join():
            on = "" if plan.condition == b.TRUE else f" on {spelled(plan.condition)}"
            return f"Join {plan.kind}{on}"
        case nodes.Sort():
            return f"Sort{'' if plan.is_global else ' each partition'} {_listed(plan.orders)}"
        case nodes.Limit():
            return f"Limit {plan.count}" + (f" offset {plan.offset}" if plan.offset else "")
        case nodes.Repartition():
            return f"Repartition {plan.count or 'by size'} {_listed(plan.keys)}"
        case nodes.Coalesce():
            return f"Coalesce {plan.count}"
        case nodes.MapTables():
            return f"MapTables {plan.function.name}"
    return name


def _listed(values: Iterable[e.Expr]) -> str:
    return f"[{', '.join(map(spelled, values))}]"


def _items(items: Iterable[Item]) -> str:
    texts = (
        text
        if (text := spelled(value)) == column.name or not column.name
        else f"{text} AS {column.name}"
        for column, value in items
    )
    return f"[{', '.join(texts)}]"


def spelled(value: e.Expr) -> str:
    """Spell an expression as the program wrote it, or else by the SQL that it runs as."""
    if isinstance(value, e.Attribute):
        return value.name
    is_logic = isinstance(value, e.Op) and value.template in (b.AND, b.OR)
    if value.text and not is_logic:
        return value.text
    if isinstance(value, e.Literal):
        return str(value.value)
    args = [spelled(arg) for arg in value.args]
    if isinstance(value, e.Op):
        return value.template.format(*args)
    template = getattr(getattr(value, "function", value), "template", "")
    words = [word for word in re.findall(r"(\w+)\(", template) if word != "CAST"]
    inputs = [text for arg, text in zip(value.args, args, strict=True) if arg != b.TRUE]
    return f"{words[0] if words else type(value).__name__.lower()}({', '.join(inputs)})"
