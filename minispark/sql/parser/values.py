"""Turns sqlglot's expressions into the ones that `Column` builds."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from decimal import Decimal
from functools import partial, reduce
from typing import Any, NoReturn

from sqlglot import exp

from ...serialization import call_site
from ...unsupported import OutOfScope, refusal
from .. import types as t
from ..builtins.positions import SEEDED
from ..ddl import parse_type
from ..errors import AnalysisException
from ..expressions import build as b
from ..expressions import syntax as s
from ..expressions.coercion import BITS
from ..expressions.typed import Frame
from ..kernels.parsing import parse_date, parse_timestamp
from .grammar import Constant, Conversion, syntax_error

_OPERATORS: dict[type, str] = {
    exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.IntDiv: "div", exp.EQ: "=", exp.NEQ: "!=",
    exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=", exp.NullSafeEQ: "<=>", exp.And: "and",
    exp.Or: "or", exp.RegexpLike: "rlike", exp.Add: "+", exp.Sub: "-",
}  # fmt: skip
_CASTING = frozenset({
    "bigint", "binary", "boolean", "date", "decimal", "double", "float", "int", "smallint",
    "string", "timestamp", "tinyint",
})  # fmt: skip
_TAKE_A_UNIT = frozenset(
    {"timestampadd", "timestampdiff", "dateadd", "datediff", "date_add", "date_diff"}
)
_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}


def unsupported(node: exp.Expr, advice: str = "write it another way") -> NoReturn:
    """Refuse syntax that sqlglot knows and we do not, so that it is never ignored."""
    raise OutOfScope(
        refusal(f"the SQL construct {node.key.upper()}", advice) + f"\n  at {call_site()}"
    )


def check_parts(node: exp.Expr, *known: str) -> None:
    for name, part in node.args.items():
        if part and name not in known:
            first = part[0] if isinstance(part, list) else part
            unsupported(first if isinstance(first, exp.Expr) else node)


def type_of(node: exp.DataType) -> t.DataType:
    # sqlglot would write a TIME as a TIMESTAMP, where our own parser refuses it.
    has_time = any(each.is_type("time") for each in node.find_all(exp.DataType))
    return parse_type("time" if has_time else node.sql("spark"))


@dataclass(frozen=True)
class Converter:
    subquery: Callable[[exp.Expr, Any], Any]
    """Takes a query and the resolver of the query around it, and returns its plan."""
    parameters: Mapping[str | int, Any] = field(default_factory=dict)
    windows: Mapping[str, exp.Window] = field(default_factory=dict)
    zone: str | None = None

    def each(self, nodes: Iterable[exp.Expr]) -> tuple[s.Syntax, ...]:
        return tuple(map(self.convert, nodes))

    def call(self, name: str, *nodes: exp.Expr | None) -> s.Syntax:
        return s.Call(name, self.each(node for node in nodes if node is not None))

    def convert(self, node: exp.Expr) -> s.Syntax:
        if name := _OPERATORS.get(type(node)):
            return self.call(name, node.this, node.expression)
        found = self._name(node) or self._constant(node) or self._test(node) or self._other(node)
        return found or unsupported(node)

    def _name(self, node: exp.Expr) -> s.Syntax | None:
        match node:
            case exp.Star():
                check_parts(node, "except_")
                return s.Star((), self.each(node.args.get("except_") or ()))  # type: ignore[arg-type]
            case exp.Identifier() | exp.Var():
                return s.Name((node.name,))
            case exp.Column():
                return reduce(self._dotted, node.parts[1:], self.convert(node.parts[0]))
            case exp.Dot():
                return self._dotted(self.convert(node.this), node.expression)
            case exp.Bracket() if len(node.expressions) == 1:
                return s.Item(self.convert(node.this), self.convert(node.expressions[0]))
            case exp.Alias():
                return s.Alias(self.convert(node.this), (node.alias,))
            case exp.Aliases():
                return s.Alias(self.convert(node.this), tuple(e.name for e in node.expressions))
            case exp.Lambda():
                return s.Lambda(tuple(e.name for e in node.expressions), self.convert(node.this))
        return None

    def _dotted(self, left: s.Syntax, right: exp.Expr) -> s.Syntax:
        last = self.convert(right)
        if isinstance(left, s.Name) and isinstance(last, s.Star):
            return replace(last, qualifier=left.parts)
        if not isinstance(last, s.Name):
            unsupported(right)
        if isinstance(left, s.Name):
            return s.Name((*left.parts, *last.parts))
        return s.Item(left, s.Value(last.parts[0]))

    def _constant(self, node: exp.Expr) -> s.Syntax | None:
        match node:
            case exp.Null():
                return s.Value(None)
            case exp.Boolean() | exp.RawString():
                return s.Value(node.this)
            case exp.Literal():
                return s.Value(node.this if node.is_string else _number(node.this))
            case exp.Neg(this=exp.Literal(is_string=False) as number):
                return s.Value(_number(f"-{number.this}"))
            case exp.HexString():
                return s.Value(bytes.fromhex("0" * (len(node.this) % 2) + node.this))
            case exp.Concat():  # Strings that stand side by side.
                return s.Value("".join(part.this for part in node.expressions))
            case Constant():
                return s.Value(node.meta["value"], node.meta["type"])
            case exp.Placeholder():
                return self.parameter(node)  # type: ignore[no-any-return]
            case exp.CurrentDate() | exp.CurrentTimestamp() | exp.CurrentUser():
                return s.Name((node.sql_name().lower(),))
        return None

    def parameter(self, marker: exp.Expr) -> Any:
        if marker.this not in self.parameters:
            name = (
                f"number {marker.this + 1}" if isinstance(marker.this, int) else f":{marker.this}"
            )
            raise AnalysisException(
                f"The parameter {name} has no value in args", "UNBOUND_SQL_PARAMETER"
            )
        return self.parameters[marker.this]

    def _test(self, node: exp.Expr) -> s.Syntax | None:
        match node:
            case exp.Not(this=exp.Is(expression=exp.Null()) as test):
                return self.call("isnotnull", test.this)
            case exp.Not():
                return self.call("not", node.this)
            case exp.Is(expression=exp.Null()):
                return self.call("isnotnull" if node.args.get("negate") else "isnull", node.this)
            case exp.Is(expression=exp.Boolean()):
                return self.call("<=>", node.this, node.expression)
            case exp.NullSafeNEQ():
                return s.Call("not", (self.call("<=>", node.this, node.expression),))
            case exp.Between():
                return self.call("between", node.this, node.args["low"], node.args["high"])
            case exp.In() if query := node.args.get("query"):
                values = node.this.expressions if isinstance(node.this, exp.Tuple) else [node.this]
                return s.Subquery("in", partial(self.subquery, query), self.each(values))
            case exp.In():
                check_parts(node, "this", "expressions")
                return self.call("in", node.this, *node.expressions)
            case exp.Exists():
                return s.Subquery("exists", partial(self.subquery, node.this))
            case exp.Like() | exp.ILike():
                return self._like(node, None)
            case exp.Escape(this=exp.Like() | exp.ILike()):
                return self._like(node.this, node.expression)
        return None

    def _like(self, node: exp.Expr, escape: exp.Expr | None) -> s.Syntax:
        right, patterns, word = node.expression, [node.expression], "or"
        if isinstance(right, exp.Anonymous | exp.Any | exp.All):
            name = right.name.lower() if isinstance(right, exp.Anonymous) else right.key
            if name in ("any", "some", "all"):
                listed = right if isinstance(right, exp.Anonymous) else right.this
                patterns, word = listed.expressions or [listed], "and" if name == "all" else "or"
        tests = [self.call(node.key, node.this, pattern, escape) for pattern in patterns]
        tests = [s.Call("not", (test,)) for test in tests] if node.args.get("negate") else tests
        return reduce(lambda left, right: s.Call(word, (left, right)), tests)

    def _other(self, node: exp.Expr) -> s.Syntax | None:
        args = node.args
        match node:
            case exp.Paren():
                return self.convert(node.this)
            case exp.Anonymous():
                return self._function(node.name.lower(), node.expressions)
            case exp.Neg() | exp.BitwiseNot():
                return self.call("unary-" if isinstance(node, exp.Neg) else "~", node.this)
            case Conversion():
                return s.Cast(self.convert(node.this), node.meta["type"], node.meta["is_try"])
            case exp.Cast():
                return self._typed(node, type_of(node.to))
            case exp.Case():
                branches = [self._branch(node.this, branch) for branch in args["ifs"]]
                last = self.each([args["default"]] if args.get("default") else [])
                return s.Call("when", (*(part for pair in branches for part in pair), *last))
            case exp.Tuple():
                return self.call("struct", *node.expressions)
            case exp.Subquery() | exp.Select():
                return s.Subquery("scalar", partial(self.subquery, node))
            case exp.Ordered():
                return s.Order(
                    self.convert(node.this), not args.get("desc"), bool(args["nulls_first"])
                )
            case exp.Window():
                return self._window(node)
            case exp.Filter() | exp.IgnoreNulls() | exp.RespectNulls() | exp.WithinGroup():
                return self._modified(node, self.convert(node.this))
            case exp.Extract():
                return s.Call("extract", (s.Value(node.this.name), self.convert(node.expression)))
            case exp.Trim():
                return self.call(
                    _TRIMS.get(args.get("position") or "", "trim"),
                    args.get("expression"),
                    node.this,
                )
            case exp.StrPosition():
                return self.call("position", args["substr"], node.this, args.get("position"))
            case exp.Overlay():
                return self.call(
                    "overlay", node.this, node.expression, args["from_"], args.get("for_")
                )
        return None

    def _branch(self, subject: exp.Expr | None, branch: exp.Expr) -> tuple[s.Syntax, s.Syntax]:
        test = self.call("=", subject, branch.this) if subject else self.convert(branch.this)
        return test, self.convert(branch.args["true"])

    def _function(self, name: str, nodes: list[exp.Expr]) -> s.Syntax:
        if nodes and isinstance(nodes[0], exp.Distinct):
            return s.Call(name, self.each([*nodes[0].expressions, *nodes[1:]]), distinct=True)
        if nodes and isinstance(last := nodes[-1], exp.IgnoreNulls | exp.RespectNulls):
            return self._modified(last, self._function(name, [*nodes[:-1], last.this]))
        args = self.each(nodes)
        if name in _CASTING and len(args) == 1:
            return s.Cast(args[0], parse_type(name))
        if name == "identifier" and len(args) == 1 and isinstance(args[0], s.Value):
            return s.Name(s.name_parts(args[0].value))
        if name in _TAKE_A_UNIT and len(args) == 3 and isinstance(args[0], s.Name):
            name = "timestampadd" if "add" in name else "timestampdiff"
            args = (s.Value(args[0].parts[0]), *args[1:])
        if name in SEEDED and not args:
            args = (s.Value(random.SystemRandom().getrandbits(62)),)
        return s.Call(name, args)

    def _modified(self, node: exp.Expr, call: s.Syntax) -> s.Syntax:
        if not isinstance(call, s.Call):
            unsupported(node)
        if isinstance(node, exp.Filter):
            return replace(call, filter=self.convert(node.expression.this))
        if isinstance(node, exp.WithinGroup):
            [order, *others] = node.expression.expressions
            function = {"percentile_cont": "percentile", "percentile_disc": "percentile_approx"}
            if others or order.args.get("desc") or call.name not in function:
                unsupported(node, "use array_sort of collect_list")
            return s.Call(function[call.name], (self.convert(order.this), *call.args))
        defaults = (s.Value(1), s.Value(None))[len(call.args) - 1 :]
        args = (*call.args, *(defaults if call.name in ("lag", "lead") else ()))
        return replace(call, args=(*args, s.Value(isinstance(node, exp.IgnoreNulls))))

    def _typed(self, node: exp.Expr, kind: t.DataType) -> s.Syntax:
        """sqlglot gives a cast for `DATE '2024-01-31'`, for `1L`, and for `x::int`."""
        inner = node.this
        if not isinstance(inner, exp.Literal):
            return s.Cast(self.convert(inner), kind)
        value: object = None
        if kind == b.DATE and inner.is_string:
            value = parse_date(inner.this)
        elif kind in (b.TIMESTAMP, b.TIMESTAMP_NTZ) and inner.is_string:
            if kind == b.TIMESTAMP_NTZ or self.zone:
                value = parse_timestamp(self.zone if kind == b.TIMESTAMP else None, inner.this)
        elif isinstance(kind, t.DecimalType) and inner.is_string:
            return (
                s.Cast(s.Value(inner.this), kind)
                if not _is_literal_of(inner.this, kind)
                else s.Value(Decimal(inner.this))
            )
        elif kind in (b.DOUBLE, b.FLOAT) and not inner.is_string:
            value = float(inner.this)
        elif kind in BITS and inner.this.isdecimal() and int(inner.this) < 2 ** (BITS[kind] - 1):
            value = int(inner.this)
        return s.Cast(self.convert(inner), kind) if value is None else s.Value(value, kind)

    def _window(self, node: exp.Expr) -> s.Syntax:
        parts, named = dict(node.args), node
        while (name := named.args.get("alias")) is not None:
            if name.name.lower() not in self.windows:
                raise AnalysisException(
                    f"There is no window `{name.name}`", "MISSING_WINDOW_SPECIFICATION"
                )
            named = self.windows[name.name.lower()]
            parts = named.args | {key: part for key, part in parts.items() if part}
        frame = None
        if spec := parts.get("spec"):
            check_parts(spec, "kind", "start", "start_side", "end", "end_side")
            bounds = (
                self._bound(spec.args.get(end), spec.args.get(f"{end}_side"))
                for end in ("start", "end")
            )
            frame = Frame(spec.args["kind"].upper(), *bounds)
        orders = self.each(parts["order"].expressions if parts.get("order") else ())
        return s.Over(
            self.convert(node.this), self.each(parts.get("partition_by") or ()), orders, frame
        )

    def _bound(self, distance: exp.Expr | str | None, side: str | None) -> Any:
        if not isinstance(distance, exp.Expr):
            return None if distance == "UNBOUNDED" else 0
        written = self.convert(distance)
        if not isinstance(written, s.Value) or isinstance(written.type, t.YearMonthIntervalType):
            unsupported(distance, "give the frame a number, or an interval of days or less")
        is_time = isinstance(written.type, t.DayTimeIntervalType)
        size = timedelta(microseconds=written.value) if is_time else written.value
        return -size if (side or "").upper() == "PRECEDING" else size


def _is_literal_of(text: str, kind: t.DecimalType) -> bool:
    return (
        text.replace(".", "", 1).isdecimal()
        and len(text.partition(".")[2]) == kind.scale
        and len(text.replace(".", "").lstrip("0")) == kind.precision
    )


def _number(text: str) -> int | float | Decimal:
    try:
        if "e" in text.lower():
            return float(text)
        return int(text) if "." not in text and -(2**63) <= int(text) < 2**63 else Decimal(text)
    except ValueError:
        raise syntax_error(f"{text} is not a number", text) from None
