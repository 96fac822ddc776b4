"""Builds the steps that change a table's shape: pivots, unpivots, and functions of tables."""

from __future__ import annotations

from collections.abc import Sequence

from .. import types as t
from ..builtins import registry
from ..builtins.predicates import same
from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.casts import cast
from ..expressions.typed import AggregateCall, Attribute, Expr
from ..logical import nodes
from ..logical.nodes import Item, Plan
from ..logical.python_function import PythonFunction
from . import relations, set_operations


def pivoted(
    env: Env, column: Expr, values: Sequence[tuple[str, Expr]], aggregates: Sequence[Item]
) -> list[Item]:
    """Return each aggregate once for each named value, over the rows that have that value."""
    items: list[Item] = []
    for name, value in values:
        has_value = same(env, column, cast(env, value, column.type))

        def restricted(part: Expr, has_value: Expr = has_value) -> Expr | None:
            if not isinstance(part, AggregateCall):
                return None
            return part.with_args([*part.args[:-1], b.all_of([has_value, *b.split(part.args[-1])])])

        rows = registry.call(env, "count_if", has_value)
        for own, aggregate in aggregates:
            if not aggregate.has(AggregateCall):
                env.reject(
                    f'"{own.name}" is not an aggregate, as a pivot needs', "MISSING_AGGREGATION"
                )
            result = aggregate.rewritten(restricted)
            # Spark leaves a cell with no rows null, even for a count, unless some result is a
            # string or a container.
            if all(isinstance(each.type, t.NumericType | t.BooleanType) for _, each in aggregates):
                result = b.when(b.test("({0} > 0)", rows), result, b.literal(None, result.type))
            whole = name if len(aggregates) == 1 else f"{name}_{own.name}"
            items.append((Attribute.of(whole, result), result))
    return items


def unpivot(
    env: Env,
    plan: Plan,
    kept: Sequence[Item],
    moved: Sequence[Item] | None,
    variable_name: str,
    value_name: str,
) -> Plan:
    if moved is None:
        ids = [value for _, value in kept]
        moved = nodes.passed_on(column for column in plan.output if column not in ids)
    if not moved:
        env.reject("unpivot needs at least one column of values", "UNPIVOT_REQUIRES_VALUE_COLUMNS")
    values = registry.unified(env, [value for _, value in moved], strings=False)
    nullable = any(value.nullable for value in values)
    pairs = [
        b.struct_of(
            ["", ""], [b.literal(column.name, b.STRING), b.retyped(value, value.type, nullable)]
        )
        for (column, _), value in zip(moved, values, strict=True)
    ]
    pair = registry.call(env, "inline", b.array_of(pairs[0].type, pairs))
    parts = {variable_name: b.field_of(pair, 0), value_name: b.field_of(pair, 1)}
    items = [(Attribute.of(name, part), part) for name, part in parts.items()]
    return relations.project(env, plan, [*kept, *items])


def with_schema(env: Env, plan: Plan, schema: t.StructType) -> Plan:
    fold, items = env.options.fold, list[Item]()
    for field in schema:
        column = next((c for c in plan.output if fold(c.name) == fold(field.name)), None)
        if not field.nullable and (column is None or column.nullable):
            env.reject(f"the column `{field.name}` may be null", "NULLABLE_COLUMN_OR_FIELD")
        if column and column.type == b.STRING and field.dataType != b.STRING:
            env.reject(
                f"the column `{field.name}` is a string; cast it",
                "INVALID_COLUMN_OR_FIELD_DATA_TYPE",
            )
        value = cast(
            env.with_ansi(True),
            set_operations.arranged(env, column, field.dataType),
            field.dataType,
        )
        metadata = {**((column and column.metadata) or {}), **field.metadata}
        items.append((Attribute.of(field.name, value, metadata), value))
    return nodes.Project((plan,), tuple(items))


def map_tables(function: PythonFunction, plan: Plan) -> Plan:
    return nodes.MapTables((plan,), function, _results(function), (plan.output,))


def map_groups(
    env: Env, function: PythonFunction, sides: Sequence[tuple[Plan, Sequence[Expr]]]
) -> Plan:
    """Each side is an input and its keys. Two sides are cogrouped."""
    if len({len(keys) for _, keys in sides}) > 1:
        env.reject("both sides of a cogroup need the same number of keys", "NUM_COLUMNS_MISMATCH")
    parts = []
    for number, (plan, keys) in enumerate(sides):
        # Each side's rows have nulls in the other side's columns.
        values: list[Expr] = [
            column if at == number else b.literal(None, column.type)
            for at, (each, _) in enumerate(sides)
            for column in each.output
        ]
        names = [column.name for each, _ in sides for column in each.output]
        values += [*keys, b.literal(number, b.INT)]
        names += [""] * (len(keys) + 1)
        items = [(Attribute.of(name, v), v) for name, v in zip(names, values, strict=True)]
        parts.append(relations.project(env, plan, items))
    whole = parts[0] if len(parts) == 1 else set_operations.union(env, parts)
    columns = iter(whole.output)
    inputs = tuple(tuple(next(columns) for _ in plan.output) for plan, _ in sides)
    *key_columns, side = columns
    return nodes.MapTables((whole,), function, _results(function), inputs, tuple(key_columns), side)


def _results(function: PythonFunction) -> tuple[Attribute, ...]:
    assert isinstance(function.returns, t.StructType)
    return tuple(map(Attribute.of_field, function.returns))
