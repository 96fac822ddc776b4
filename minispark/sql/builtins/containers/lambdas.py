"""The means by which DuckDB's lambdas are written, and the parts of containers' types."""

from __future__ import annotations

from collections.abc import Callable

from ... import types as t
from ...expressions import build as b
from ...expressions.typed import Attribute, Expr, Literal, Variable


def array_type(array: Expr) -> t.ArrayType:
    assert isinstance(array.type, t.ArrayType)
    return array.type


def map_type(mapping: Expr) -> t.MapType:
    assert isinstance(mapping.type, t.MapType)
    return mapping.type


def once(value: Expr, body: Callable[[Expr], Expr]) -> Expr:
    """Return `body(value)`. A lambda in the body does not compute the value for each element."""
    if isinstance(value, Attribute | Literal | Variable):
        return body(value)
    name = b.variable(value.type, value.nullable, value, "once")
    result = body(name)
    template = "list_transform([{0}], lambda {1}: {2})[1]"
    return b.op(template, result.type, value, name, result, nullable=result.nullable)


def _parameters(array: Expr, purpose: object) -> tuple[Variable, Variable]:
    kind = array_type(array)
    element = b.variable(kind.elementType, kind.containsNull, array, purpose)
    return element, b.variable(b.LONG, False, array, purpose, "position")


def mapped(array: Expr, body: Callable[[Expr, Expr], Expr], purpose: object = "own") -> Expr:
    """Apply `body` to each element and its position, from 1.

    Two lambdas over one array need different `purpose`s if one is inside the other.
    """
    element, position = _parameters(array, purpose)
    result = body(element, position)
    kind = t.ArrayType(result.type, result.nullable)
    template = "list_transform({0}, lambda {1}, {2}: {3})"
    return b.op(template, kind, array, element, position, result, nullable=array.nullable)


def kept(array: Expr, test: Callable[[Expr, Expr], Expr], purpose: object = "own") -> Expr:
    """Keep the elements that pass a test of the element and its position, from 1."""
    element, position = _parameters(array, purpose)
    args = array, element, position, test(element, position)
    return b.op(
        "list_filter({0}, lambda {1}, {2}: {3})", array.type, *args, nullable=array.nullable
    )


def folded(array: Expr, start: Expr, step: Callable[[Expr, Expr], Expr], purpose: object) -> Expr:
    """Combine the elements from left to right. `step` takes the result so far and an element."""
    element, _ = _parameters(array, purpose)
    total = b.variable(start.type, True, array, purpose, "total")
    kind = b.sql_type(start.type)
    template = (
        f"list_reduce({{0}}, lambda {{1}}, {{2}}: CAST({{3}} AS {kind}), CAST({{4}} AS {kind}))"
    )
    return b.op(template, start.type, array, total, element, step(total, element), start)


def length(array: Expr) -> Expr:
    return b.op("len({0})", b.LONG, array)


def element_at(array: Expr, position: Expr) -> Expr:
    """A position counts from 1, or from the end if it is negative. One outside gives a null."""
    kind = array_type(array).elementType
    return b.op("list_extract({0}, {1})", kind, array, position, nullable=True)


def zipped(*arrays: Expr) -> Expr:
    """Make an array of structs, as long as the longest array, or a null if any array is."""
    fields = [t.StructField(str(at), array_type(a).elementType) for at, a in enumerate(arrays)]
    kind = t.ArrayType(t.StructType(fields), False)
    nulls = " OR ".join(f"{{{at}}} IS NULL" for at in range(len(arrays)))
    rows = f"CAST(list_zip({b.slots(len(arrays))}) AS {b.sql_type(kind)})"
    return b.op(f"(CASE WHEN {nulls} THEN NULL ELSE {rows} END)", kind, *arrays)
