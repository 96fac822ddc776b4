"""Spells an expression that is not resolved, for the `repr` of a `Column`."""

from __future__ import annotations

from . import syntax as s
from .build import type_name


def spelled(node: s.Syntax) -> str:
    match node:
        case s.Name():
            return ".".join(node.parts)
        case s.Bound():
            return node.attribute.name
        case s.Value(value=None):
            return "NULL"
        case s.Value():
            return str(node.value).lower() if isinstance(node.value, bool) else str(node.value)
        case s.Call(name="when"):
            texts = list(map(spelled, node.args))
            last = f" ELSE {texts.pop()}" if len(texts) % 2 else ""
            pairs = zip(texts[::2], texts[1::2], strict=True)
            return (
                f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in pairs)}{last} END"
            )
        case s.Call() | s.UdfCall():
            name = node.name if isinstance(node, s.Call) else node.function.name
            return f"{name}({', '.join(map(spelled, node.args))})"
        case s.Cast():
            word = "TRY_CAST" if node.is_try else "CAST"
            return f"{word}({spelled(node.child)} AS {type_name(node.type)})"
        case s.Item(key=s.Value(value=str(name))):
            return f"{spelled(node.child)}['{name}']"
        case s.Item():
            return f"{spelled(node.child)}[{spelled(node.key)}]"
        case s.Alias():
            names = node.names[0] if len(node.names) == 1 else f"({', '.join(node.names)})"
            return f"{spelled(node.child)} AS {names}"
        case s.Order():
            nulls = "FIRST" if node.nulls_first else "LAST"
            return f"{spelled(node.child)} {'ASC' if node.ascending else 'DESC'} NULLS {nulls}"
        case s.Over():
            return f"{spelled(node.function)} OVER (...)"
        case s.Lambda():
            return f"({', '.join(node.parameters)}) -> {spelled(node.body)}"
        case s.Subquery():
            return f"{node.kind}(subquery)"
        case s.Star():
            return ".".join((*node.qualifier, "*"))
    return "*"
