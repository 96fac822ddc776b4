"""Builds unions, intersections, differences and the removal of duplicates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .. import types as t
from ..builtins import registry
from ..builtins.predicates import same
from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.casts import cast
from ..expressions.coercion import common_type
from ..expressions.typed import Attribute, Expr, Frame, SortKey
from ..logical import nodes
from ..logical.nodes import Item, Plan
from . import relations
from .grouping import of_first_row
from .joins import apart
from .windows import over


def distinct(env: Env, plan: Plan, keys: Sequence[Attribute] | None = None) -> Plan:
    """Keep one row for each value of the keys, which by default are all the columns."""
    keys = list(dict.fromkeys(plan.output if keys is None else keys))
    if not keys:
        return nodes.Limit((plan,), 1)
    items = [(column, column if column in keys else of_first_row(column)) for column in plan.output]
    result = relations.aggregate(env, plan, keys, items)
    assert isinstance(result.child, nodes.Aggregate)
    return result.with_children([replace(result.child, drops_duplicates=True)])


def union(env: Env, plans: Sequence[Plan]) -> Plan:
    plans = _with_common_types(env, plans, "UNION")
    columns: dict[Attribute, None] = {}
    for at, column in enumerate(plans[0].output):
        # A column that the first side has twice may differ on the other sides.
        own = column.renewed() if column in columns else column
        columns[replace(own, nullable=any(plan.output[at].nullable for plan in plans))] = None
    return nodes.Union(tuple(plans), tuple(columns))


def union_by_name(env: Env, left: Plan, right: Plan, allows_missing: bool) -> Plan:
    fold = env.options.fold
    sides = [{fold(column.name): column for column in plan.output} for plan in (left, right)]
    for plan, side in zip((left, right), sides, strict=True):
        if len(side) < len(plan.output):
            env.reject("a side of unionByName has two columns of one name", "COLUMN_ALREADY_EXISTS")
    every = {**sides[0], **{name: c for name, c in sides[1].items() if name not in sides[0]}}
    missing = [column.name for name, column in every.items() if any(name not in s for s in sides)]
    if missing and not allows_missing:
        env.reject(
            f'Cannot resolve column name "{missing[0]}" on both sides of unionByName. Pass '
            "allowMissingColumns=True to fill it with nulls",
            "UNRESOLVED_COLUMN_AMONG_FIELD_NAMES",
        )
    shapes = {
        name: _merged(env, column.type, sides[1].get(name, column).type, allows_missing)
        for name, column in every.items()
    }
    projections = []
    for plan, side in zip((left, right), sides, strict=True):
        items: list[Item] = []
        for name, column in every.items():
            value = arranged(env, side.get(name), shapes[name])
            items.append(
                (value if isinstance(value, Attribute) else Attribute.of(column.name, value), value)
            )
        projections.append(nodes.Project((plan,), tuple(items)))
    return union(env, projections)


def _merged(env: Env, left: t.DataType, right: t.DataType, allows_missing: bool) -> t.DataType:
    """Return the left type, with the fields of structs that only the right one has at the end."""
    if isinstance(left, t.ArrayType) and isinstance(right, t.ArrayType):
        return t.ArrayType(_merged(env, left.elementType, right.elementType, allows_missing))
    if not isinstance(left, t.StructType) or not isinstance(right, t.StructType):
        return left
    mine, theirs = ({env.options.fold(f.name): f for f in kind.fields} for kind in (left, right))
    if mine.keys() != theirs.keys() and not allows_missing:
        env.reject("the structs of unionByName have different fields", "FIELD_NOT_FOUND")
    fields = {**mine, **{name: field for name, field in theirs.items() if name not in mine}}
    merged = t.StructType()
    for name, field in fields.items():
        other = theirs.get(name, field)
        merged.add(field.name, _merged(env, field.dataType, other.dataType, allows_missing))
    return merged


def arranged(env: Env, value: Expr | None, shape: t.DataType) -> Expr:
    """Put the fields of structs in the order of `shape`, with nulls for those that are missing."""
    if value is None:
        return b.literal(None, shape)
    kind = value.type
    if isinstance(kind, t.ArrayType) and isinstance(shape, t.ArrayType):
        is_nested = isinstance(kind.elementType, t.StructType | t.ArrayType)
        return b.each(value, lambda e: arranged(env, e, shape.elementType)) if is_nested else value
    if not isinstance(kind, t.StructType) or not isinstance(shape, t.StructType):
        return value
    fold = env.options.fold
    own = {
        fold(f.name): b.retyped(b.field_of(value, at), f.dataType, f.nullable)
        for at, f in enumerate(kind.fields)
    }
    fields = [arranged(env, own.get(fold(f.name)), f.dataType) for f in shape.fields]
    return b.unless_null(value, b.struct_of(shape.fieldNames(), fields))


def matched(env: Env, left: Plan, right: Plan, keeps_matches: bool, keeps_duplicates: bool) -> Plan:
    """Build INTERSECT, or without `keeps_matches` EXCEPT."""
    left, right = _with_common_types(env, [left, right], "INTERSECT" if keeps_matches else "EXCEPT")
    sides = [left, apart(left, right)]
    if keeps_duplicates:  # The third copy of a row then matches only a third copy.
        sides = [_with_copy_numbers(env, side) for side in sides]
    pairs = zip(sides[0].output, sides[1].output, strict=True)
    condition = b.all_of(same(env, *pair) for pair in pairs)
    joined = nodes.Join(tuple(sides), "semi" if keeps_matches else "anti", condition)
    return relations.only(joined, left) if keeps_duplicates else distinct(env, joined)


def _with_copy_numbers(env: Env, plan: Plan) -> Plan:
    order = SortKey(b.BOOLEAN, False, args=(b.TRUE,))
    frame = Frame("ROWS", None, 0)
    number = over(env, registry.call(env, "row_number"), plan.output, [order], frame)
    return nodes.Window((plan,), ((Attribute.of("copy", number), number),))


def _with_common_types(env: Env, plans: Sequence[Plan], operation: str) -> list[Plan]:
    widths = list(dict.fromkeys(len(plan.output) for plan in plans))
    if len(widths) > 1:
        env.reject(
            f"{operation} can only be performed on inputs with the same number of columns, but "
            f"one has {widths[0]} and another has {widths[1]}",
            "NUM_COLUMNS_MISMATCH",
        )
    kinds = []
    for at, columns in enumerate(zip(*(plan.output for plan in plans), strict=True), 1):
        kind = common_type(env, (column.type for column in columns))
        if kind is None and len({b.sql_type(column.type) for column in columns}) == 1:
            kind = columns[0].type if isinstance(columns[0].type, t.StructType) else None
        if kind is None:
            found = " and ".join(dict.fromkeys(f'"{b.type_name(c.type)}"' for c in columns))
            env.reject(
                f"{operation} can only be performed on tables with compatible column types, and "
                f"column {at} is {found}",
                "INCOMPATIBLE_COLUMN_TYPE",
            )
        kinds.append(kind)
    return [with_types(env, plan, kinds) for plan in plans]


def with_types(env: Env, plan: Plan, kinds: Sequence[t.DataType]) -> Plan:
    items: list[Item] = []
    for column, kind in zip(plan.output, kinds, strict=True):
        value = cast(env, column, kind)
        items.append((column if value is column else Attribute.of(column.name, value), value))
    is_same = all(column is value for column, value in items)
    return plan if is_same else nodes.Project((plan,), tuple(items))
