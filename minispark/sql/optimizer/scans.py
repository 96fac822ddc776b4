"""Tells each scan the conditions on its rows, so that it can skip row groups and folders."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .. import types as t
from ..builtins.predicates import COMPARISONS, in_template
from ..expressions import build as b
from ..expressions.typed import Attribute, Expr, Literal, Op, Position, QueryTime
from ..logical import nodes
from ..logical.nodes import Plan
from ..runtime.batches import batch_of
from ..table import Condition

_SYMBOLS = {template: symbol for symbol, template in COMPARISONS.items()}
_MIRRORED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_WIDENINGS = frozenset(f"CAST({{0}} AS {b.sql_type(kind)})" for kind in (b.SHORT, b.INT, b.LONG))
_COMPARED_BY_SCANS = (t.IntegralType, t.StringType, t.DecimalType, t.DateType)


def push_into_scans(plan: Plan) -> Plan:
    if not (isinstance(plan, nodes.Filter) and isinstance(scan := plan.child, nodes.Scan)):
        return plan.with_children(map(push_into_scans, plan.children))
    positions = {column.id: at for column, at in zip(scan.columns, scan.positions, strict=True)}
    found = (each for part in b.split(plan.condition) for each in _conditions(part, positions))
    return plan.with_children([replace(scan, conditions=tuple(found))])


def _conditions(test: Expr, positions: dict[int, int]) -> Iterator[Condition]:
    if not isinstance(test, Op) or not test.args:
        return
    symbol: Any = _SYMBOLS.get(test.template)
    column, *values = test.args
    if symbol and isinstance(column, Literal):
        symbol, column, values = _MIRRORED[symbol], values[0], [column]
    is_widened = isinstance(column, Op) and column.template in _WIDENINGS
    if is_widened and isinstance(column.args[0].type, t.IntegralType):
        column = column.args[0]
    if not isinstance(column, Attribute) or positions[column.id] < 0:
        return
    constants = tuple(v.value for v in values if isinstance(v, Literal) and v.value is not None)
    if test.template in (b.IS_NULL, b.IS_NOT_NULL):
        yield Condition(positions[column.id], "null" if test.template == b.IS_NULL else "not null")
    elif len(constants) == len(values) and isinstance(column.type, _COMPARED_BY_SCANS):
        if symbol:
            yield Condition(positions[column.id], symbol, constants[0])
        elif test.template == in_template(len(values)):
            yield Condition(positions[column.id], "in", constants)


def folders_query(scan: nodes.Scan, condition: Expr) -> Plan | None:
    """Return a query for the numbers of the folders that may hold rows which pass the condition."""
    by_position = dict(zip(scan.positions, scan.columns, strict=True))
    arrays = zip(scan.table.partition_columns, scan.table.partition_values(), strict=True)
    known = {by_position[at]: array for at, array in arrays if at in by_position}
    ids = {column.id for column in known}
    tests = [p for p in b.split(condition) if p.references and p.references <= ids]
    tests = [test for test in tests if not test.has(QueryTime)]
    if not tests:
        return None
    count = len(next(iter(known.values())))
    folders = nodes.LocalRows((), tuple(known), batch_of(list(known.values()), count))
    row = Position(b.LONG, False, "row")
    number = Attribute.of("folder", row)
    passing = nodes.Filter((nodes.Number((folders,), ((number, row),)),), b.all_of(tests))
    return nodes.Project((passing,), ((number, number),))
