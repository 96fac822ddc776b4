"""Writes typed expressions as DuckDB's SQL."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import xxhash

from .. import types as t
from ..expressions import build as b
from ..expressions.build import sql_type
from ..expressions.typed import (
    AggregateCall,
    Attribute,
    Expr,
    Fail,
    Frame,
    Generator,
    KernelCall,
    Literal,
    Op,
    Position,
    QueryTime,
    SortKey,
    Variable,
    WindowCall,
)
from ..runtime import failures
from ..runtime.query import KernelUse, quoted

ARRIVAL = "arrival"
"""The name of a column that numbers the rows as they come, by which a sort keeps ties in order."""
_EPOCH = datetime(1970, 1, 1)
_NO_COLUMNS = 'CAST(NULL AS "NULL") AS nothing'


class SqlWriter:
    """Also gathers what the SQL needs in order to run."""

    def __init__(self) -> None:
        self.kernels: dict[str, KernelUse] = {}
        self.sees_partition = False
        self.sites: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._now = datetime.now(UTC).replace(tzinfo=None)

    def name(self, column: Attribute) -> str:
        """Columns are numbered afresh in each query, so that the same query has the same text."""
        return self._names.setdefault(column.id, f"c{len(self._names)}")

    def names(self, columns: Iterable[Attribute]) -> str:
        return ", ".join(map(self.name, columns)) or _NO_COLUMNS

    def items(self, items: Iterable[tuple[Attribute, Expr]]) -> str:
        """The casts keep a small difference between DuckDB's types and ours from spreading."""
        return (
            ", ".join(
                self.name(column)
                if column == value
                else f"CAST({self.text(value)} AS {sql_type(column.type)}) AS {self.name(column)}"
                for column, value in items
            )
            or _NO_COLUMNS
        )

    def texts(self, values: Iterable[Expr]) -> str:
        return ", ".join(map(self.text, values))

    def text(self, value: Expr) -> str:
        match value:
            case Attribute():
                return self.name(value)
            case Literal():
                return literal_text(value.value, value.type)
            case Op(template=b.AND | b.OR):
                return self._logic(value)
            case Op() if "try(" in value.template and value.may_fail:
                return self._with_arguments_outside(value)
            case Op():
                return value.template.format(*map(self.text, value.args))
            case Variable():
                return f"v{value.key}"
            case KernelCall():
                return f"{self._kernel(value)}({self.texts(value.args)})"
            case Fail():
                # A line's number in the text would make an edit above it look like a new query.
                site = self.sites.setdefault(value.site, len(self.sites) + 1) if value.site else 0
                opening = quoted(failures.opening(value.error, value.condition, site))
                message = f"concat({opening}, {self.texts(value.args)}, {quoted(failures.END)})"
                return f"CAST(error({message}) AS {sql_type(value.type)})"
            case SortKey():
                return f"{self.text(value.args[0])} {direction(value)}"
            case AggregateCall():
                return self._aggregate(value, value.args, "")
            case WindowCall():
                return self._window(value)
            case Generator():
                return f"unnest({self.text(value.args[0])})"
            case Position(of="row"):
                return "(row_number() OVER () - 1)"
            case Position():
                self.sees_partition = True
                return "CAST(getvariable('partition') AS INTEGER)"
            case QueryTime():
                return literal_text(self._now, value.type)
        raise AssertionError(f"{type(value).__name__} has no SQL")

    def _with_arguments_outside(self, call: Op) -> str:
        """DuckDB's `try` must not hide an argument's error, so that argument is computed first."""
        own = {arg for arg in call.args if isinstance(arg, Variable) and "lambda" in call.template}
        texts, wrapping = list(map(self.text, call.args)), "{}"
        for at, arg in enumerate(call.args):
            if arg.may_fail and own.isdisjoint(arg.walk()):
                value, texts[at] = texts[at].replace("{", "{{").replace("}", "}}"), f"argument{at}"
                wrapping = f"list_transform([{value}], lambda {texts[at]}: {wrapping})[1]"
        return wrapping.format(call.template.format(*texts))

    def _logic(self, chain: Op) -> str:
        """DuckDB computes both sides of AND and OR, so CASE guards a side that could fail."""
        word, deciding = ("AND", "FALSE") if chain.template == b.AND else ("OR", "TRUE")
        runs: list[list[str]] = []
        for part in b.split(chain, chain.template) or [b.TRUE]:
            runs += [[]] if part.may_fail or not runs else []
            runs[-1].append(self.text(part))
        *earlier, last = (f"({f' {word} '.join(run)})" for run in runs)
        if not earlier:
            return last
        guards = " ".join(f"WHEN {run} IS {deciding} THEN {deciding}" for run in earlier)
        return f"(CASE {guards} ELSE {f' {word} '.join([*earlier, last])} END)"

    def condition(self, parts: Sequence[Expr]) -> str:
        """Write the conditions of a filter, in which a null is as good as false."""
        text = "TRUE"
        for at, part in enumerate(parts):
            if at and part.may_fail:
                text = f"(CASE WHEN {text} THEN {self.text(part)} ELSE FALSE END)"
            else:
                text = f"{text} AND {self.text(part)}" if at else self.text(part)
        return text

    def _kernel(self, call: KernelCall) -> str:
        kernel, parameters = call.kernel, tuple(sql_type(arg.type) for arg in call.args)
        function = kernel.function.__module__, kernel.function.__qualname__
        described = ascii((function, kernel.constants, parameters, sql_type(call.type)))
        name = f"kernel_{xxhash.xxh3_128_hexdigest(described.encode())}"
        self.kernels[name] = KernelUse(name, kernel, parameters, sql_type(call.type))
        return name

    def _aggregate(self, call: AggregateCall, args: Sequence[Expr], over: str) -> str:
        *inputs, where = args
        if where != b.TRUE:
            over = f" FILTER (WHERE {self.text(where)}){over}"
        distinct = "DISTINCT " if call.distinct else ""
        return call.template.format(*map(self.text, inputs), distinct=distinct, over=over)

    def _window(self, call: WindowCall) -> str:
        clauses = [f"PARTITION BY {self.texts(call.keys)}"] if call.keys else []
        orders = [self.text(_wide_enough(order, call.frame)) for order in call.orders]
        orders += [ARRIVAL] if counts_rows(call) else []
        clauses += [f"ORDER BY {', '.join(orders)}"] if orders else []
        if frame := call.frame:
            bounds = f"{_bound(frame.start, 'PRECEDING')} AND {_bound(frame.end, 'FOLLOWING')}"
            clauses.append(f"{frame.unit} BETWEEN {bounds}")
        over = f" OVER ({' '.join(clauses)})"
        if isinstance(call.function, AggregateCall):
            return self._aggregate(call.function, call.inputs, over)
        return call.function.template.format(*map(self.text, call.inputs), over=over)


def counts_rows(call: WindowCall) -> bool:
    """Tell whether the result depends on the order of rows whose sort keys are equal."""
    if call.frame is None:
        return not any(word in call.function.template for word in ("rank", "cume_dist"))
    is_whole = call.frame.start is None and call.frame.end is None
    return call.frame.unit == "ROWS" and (
        not is_whole or getattr(call.function, "sees_order", True)
    )


def direction(key: SortKey) -> str:
    return f"{'ASC' if key.ascending else 'DESC'} NULLS {'FIRST' if key.nulls_first else 'LAST'}"


def _wide_enough(order: Expr, frame: Frame | None) -> Expr:
    """Adding a frame's distance to the key must not overflow."""
    is_measured = frame and frame.unit == "RANGE" and (frame.start or frame.end)
    if not is_measured or not isinstance(order.type, t.IntegralType):
        return order
    return order.with_args([b.op("CAST({0} AS HUGEINT)", order.type, order.args[0])])


def _bound(distance: Any, if_unbounded: str) -> str:
    if distance is None:
        return f"UNBOUNDED {if_unbounded}"
    if not distance:
        return "CURRENT ROW"
    side = "FOLLOWING" if abs(distance) == distance else "PRECEDING"
    if isinstance(distance, timedelta):
        return f"to_microseconds({abs(distance) // timedelta(microseconds=1):d}) {side}"
    return f"{Decimal(abs(distance)):f} {side}"


def literal_text(value: Any, kind: t.DataType) -> str:
    if value is None:
        return f"CAST(NULL AS {sql_type(kind)})"
    match value:
        case str():
            return quoted(value)
        case bool():
            return str(value).upper()
        case bytes():
            return f"unhex('{value.hex()}')"
        case datetime():
            return f"make_timestamp({(value - _EPOCH) // timedelta(microseconds=1):d})"
        case date():
            return f"DATE '{date.isoformat(value)}'"
        case (months, days, microseconds):
            return (
                f"(to_months({months:d}) + to_days({days:d}) + to_microseconds({microseconds:d}))"
            )
        case float():
            number = float.__repr__(value) if math.isfinite(value) else str(float(value))
        case Decimal():
            number = f"{value:f}"
        case _:
            number = f"{value:d}"
    return f"CAST('{number}' AS {sql_type(kind)})"
