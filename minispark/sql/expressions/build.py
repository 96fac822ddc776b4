"""The means by which typed expressions are made.

Inside DuckDB a value has a plainer type than in Spark. A timestamp is a TIMESTAMP in UTC, a
day-time interval a BIGINT of microseconds, and a year-month interval an INTEGER of months. The
fields of a struct are called f0, f1 and so on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NoReturn

from ...unsupported import OutOfScope, refusal
from .. import types as t
from ..errors import AnalysisException
from ..options import Options
from ..types import DataType
from .typed import Expr, Fail, Kernel, KernelCall, Literal, Op, Variable

NULL, BOOLEAN, STRING, BINARY = t.NullType(), t.BooleanType(), t.StringType(), t.BinaryType()
BYTE, SHORT, INT, LONG = t.ByteType(), t.ShortType(), t.IntegerType(), t.LongType()
FLOAT, DOUBLE = t.FloatType(), t.DoubleType()
DATE, TIMESTAMP, TIMESTAMP_NTZ = t.DateType(), t.TimestampType(), t.TimestampNTZType()

AND, OR, NOT = "({0} AND {1})", "({0} OR {1})", "(NOT {0})"
EQUAL, SAME = "({0} = {1})", "({0} IS NOT DISTINCT FROM {1})"
IS_NULL, IS_NOT_NULL = "({0} IS NULL)", "({0} IS NOT NULL)"

# An argument whose SQL is longer than this is computed once, even if that is slower. Otherwise
# nested calls would double the length of the query at each level.
_LONGEST_REPEATED = 600

_SQL_TYPES: dict[type, str] = {
    t.NullType: '"NULL"', t.BooleanType: "BOOLEAN", t.ByteType: "TINYINT",
    t.ShortType: "SMALLINT", t.IntegerType: "INTEGER", t.LongType: "BIGINT", t.FloatType: "FLOAT",
    t.DoubleType: "DOUBLE", t.StringType: "VARCHAR", t.CharType: "VARCHAR",
    t.VarcharType: "VARCHAR", t.BinaryType: "BLOB", t.DateType: "DATE",
    t.TimestampType: "TIMESTAMP", t.TimestampNTZType: "TIMESTAMP",
    t.DayTimeIntervalType: "BIGINT", t.YearMonthIntervalType: "INTEGER",
    t.CalendarIntervalType: "INTERVAL",
}  # fmt: skip


@dataclass(frozen=True)
class Env:
    """The circumstances in which a function is called."""

    options: Options
    site: str = ""
    function: str = ""

    @property
    def ansi(self) -> bool:
        return self.options.ansi

    @property
    def zone(self) -> str:
        return self.options.zone

    def with_ansi(self, ansi: bool) -> Env:
        return replace(self, options=replace(self.options, ansi=ansi))

    def reject(
        self, why: str, condition: str = "DATATYPE_MISMATCH.UNEXPECTED_INPUT_TYPE"
    ) -> NoReturn:
        """Raise the error for a call that Spark rejects too."""
        subject = f"{self.function}: " if self.function else ""
        raise AnalysisException(f"{subject}{why}{self._where}", condition)

    def refuse(self, what: str, advice: str = "use a udf") -> NoReturn:
        """Raise the error for something that Spark can do and minispark cannot."""
        raise OutOfScope(refusal(what, advice) + self._where)

    def fail(self, kind: DataType, error: type, condition: str, *message: str | Expr) -> Expr:
        """Return an expression that raises `error` for each row that reaches it."""
        parts = tuple(literal(part, STRING) if isinstance(part, str) else part for part in message)
        return Fail(kind, False, error.__name__, condition, self.site, args=parts)

    def fail_if_ansi(self, kind: DataType, error: type, condition: str, *text: str | Expr) -> Expr:
        return self.fail(kind, error, condition, *text) if self.ansi else literal(None, kind)

    @property
    def _where(self) -> str:
        return f"\n  at {self.site}" if self.site else ""


def sql_type(kind: DataType) -> str:
    match kind:
        case t.DecimalType():
            return f"DECIMAL({kind.precision:d},{kind.scale:d})"
        case t.ArrayType():
            return f"{sql_type(kind.elementType)}[]"
        case t.MapType():
            return f"MAP({sql_type(kind.keyType)}, {sql_type(kind.valueType)})"
        case t.StructType():
            fields = (f"f{at} {sql_type(field.dataType)}" for at, field in enumerate(kind.fields))
            return f"STRUCT({', '.join(fields)})" if kind.fields else "STRUCT"
    return _SQL_TYPES[type(kind)]


def type_name(kind: DataType) -> str:
    """Spell a type as Spark does in column names and messages."""
    match kind:
        case t.ArrayType():
            return f"ARRAY<{type_name(kind.elementType)}>"
        case t.MapType():
            return f"MAP<{type_name(kind.keyType)}, {type_name(kind.valueType)}>"
        case t.StructType():
            fields = (
                f"{field.name}: {type_name(field.dataType)}{'' if field.nullable else ' NOT NULL'}"
                for field in kind.fields
            )
            return f"STRUCT<{', '.join(fields)}>"
    return kind.simpleString().upper()


def literal(value: Any, kind: DataType) -> Literal:
    return Literal(kind, value is None, value)


TRUE, FALSE = literal(True, BOOLEAN), literal(False, BOOLEAN)


def op(
    template: str,
    kind: DataType,
    *args: Expr,
    nullable: bool | None = None,
    can_raise: bool = False,
) -> Expr:
    """Make an expression of DuckDB's SQL, which must have exactly the type `sql_type(kind)`.

    The template must need no brackets around it, and doubles any brace of its own. By default the
    result can be null if an argument can. An argument whose slot is repeated may be computed
    even where a CASE would not reach it.
    """
    if nullable is None:
        nullable = any(arg.nullable for arg in args)
    declared = {arg for arg in args if isinstance(arg, Variable)} if "lambda" in template else ()
    for at, arg in enumerate(args):
        if arg.weight > _LONGEST_REPEATED and template.count(f"{{{at}}}") > 1:  # noqa: SIM102
            if not any(part in declared for part in arg.walk()):

                def rest(value: Expr, at: int = at) -> Expr:
                    new = (*args[:at], value, *args[at + 1 :])
                    return op(template, kind, *new, nullable=nullable, can_raise=can_raise)

                return let(arg, rest)
    return Op(kind, nullable, template, can_raise, args=args)


def slots(count: int, separator: str = ", ", start: int = 0) -> str:
    """Return `{0}, {1}, ...`, for a template that takes any number of arguments."""
    return separator.join(f"{{{at}}}" for at in range(start, start + count))


def let(value: Expr, body: Callable[[Expr], Expr]) -> Expr:
    """Return `body(value)`, where `body` may use the value many times."""
    if value.weight <= _LONGEST_REPEATED:
        return body(value)
    name = variable(value.type, value.nullable, value)
    result = body(name)
    template = "list_transform([{0}], lambda {1}: {2})[1]"
    return Op(result.type, result.nullable, template, args=(value, name, result))


def variable(kind: DataType, nullable: bool, *source: object) -> Variable:
    """Make a lambda's parameter. Its name follows from `source`, so equal calls stay equal."""
    return Variable(kind, nullable, f"{hash(source) % 2**48:x}")


def kernel(
    function: Callable[..., Any],
    kind: DataType,
    *args: Expr,
    constants: Sequence[Any] = (),
    nullable: bool | None = None,
    takes_arrays: bool = False,
    takes_nulls: bool = False,
) -> Expr:
    """Call a function of `sql.kernels` for each row, as `function(*constants, *values)`.

    The values are in DuckDB's form, in which a struct is a dict of f0, f1 and so on. A null
    argument gives a null with no call, unless the function `takes_nulls`. One that `takes_arrays`
    gets and returns Arrow arrays, with their nulls. It may raise the classes of `sql.errors`.
    """
    if nullable is None:
        nullable = any(arg.nullable for arg in args)
    code = Kernel(function, tuple(constants), takes_arrays, takes_nulls)
    return KernelCall(kind, nullable, kernel=code, args=args)


def retyped(value: Expr, kind: DataType, nullable: bool | None = None) -> Expr:
    """Give a value another Spark type that DuckDB stores in the same way."""
    nullable = value.nullable if nullable is None else nullable
    if isinstance(value, Op | Literal | KernelCall):
        return replace(value, type=kind, nullable=nullable)
    return Op(kind, nullable, "{0}", args=(value,), text=value.text)


def native_cast(value: Expr, kind: DataType) -> Expr:
    """Cast by DuckDB's rules. They are Spark's only where no value can change."""
    return op(f"CAST({{0}} AS {sql_type(kind)})", kind, value)


def when(*branches: Expr) -> Expr:
    """Make a CASE of condition, value, ..., last value. Only the chosen value is computed."""
    pairs = " ".join(f"WHEN {{{at}}} THEN {{{at + 1}}}" for at in range(0, len(branches) - 1, 2))
    values = (*branches[1::2], branches[-1])
    template = f"(CASE {pairs} ELSE {{{len(branches) - 1}}} END)"
    return op(template, values[0].type, *branches, nullable=any(v.nullable for v in values))


def first_present(*values: Expr) -> Expr:
    """Make a COALESCE. A later value is computed only where the earlier ones are null."""
    nullable = all(value.nullable for value in values)
    return op(f"coalesce({slots(len(values))})", values[0].type, *values, nullable=nullable)


def test(template: str, *args: Expr) -> Expr:
    return op(template, BOOLEAN, *args)


def is_null(value: Expr) -> Expr:
    return op(IS_NULL, BOOLEAN, value, nullable=False)


def is_not_null(value: Expr) -> Expr:
    return op(IS_NOT_NULL, BOOLEAN, value, nullable=False)


def unless_null(value: Expr, result: Expr) -> Expr:
    """Return a null where `value` is null, and else `result`."""
    return when(is_null(value), literal(None, result.type), result) if value.nullable else result


def both(left: Expr, right: Expr) -> Expr:
    """Make an AND. The optimiser takes these apart, and `sql_text` keeps their order of guards."""
    return Op(BOOLEAN, left.nullable or right.nullable, AND, args=(left, right))


def either(left: Expr, right: Expr) -> Expr:
    return Op(BOOLEAN, left.nullable or right.nullable, OR, args=(left, right))


def all_of(conditions: Iterable[Expr]) -> Expr:
    parts = list(conditions)
    return reduce(both, parts) if parts else TRUE


def split(condition: Expr, template: str = AND) -> list[Expr]:
    """List the operands of a chain of ANDs, or of ORs, from left to right."""
    found, pending = [], [condition]
    while pending:
        if isinstance(part := pending.pop(), Op) and part.template == template:
            pending += reversed(part.args)
        elif template != AND or part != TRUE:
            found.append(part)
    return found


def struct_of(names: Sequence[str], values: Sequence[Expr]) -> Expr:
    pairs = zip(names, values, strict=True)
    kind = t.StructType([t.StructField(name, v.type, v.nullable) for name, v in pairs])
    fields = ", ".join(f"f{at} := {{{at}}}" for at in range(len(values)))
    return op(f"struct_pack({fields})", kind, *values, nullable=False)


def field_of(struct: Expr, position: int) -> Expr:
    assert isinstance(struct.type, t.StructType)
    field = struct.type.fields[position]
    nullable = struct.nullable or field.nullable
    return op(f"struct_extract({{0}}, 'f{position}')", field.dataType, struct, nullable=nullable)


def array_of(kind: DataType, values: Sequence[Expr]) -> Expr:
    array = t.ArrayType(kind, any(value.nullable for value in values))
    template = f"CAST([{slots(len(values))}] AS {sql_type(array)})"
    return op(template, array, *values, nullable=False)


def each(array: Expr, body: Callable[[Expr], Expr]) -> Expr:
    """Apply `body` to each element of an array."""
    assert isinstance(array.type, t.ArrayType)
    element = variable(array.type.elementType, array.type.containsNull, array, "element")
    result = body(element)
    kind = t.ArrayType(result.type, result.nullable)
    template = "list_transform({0}, lambda {1}: {2})"
    return op(template, kind, array, element, result, nullable=array.nullable)


def entries_of(mapping: Expr) -> Expr:
    """Turn a map into an array of structs of key and value."""
    kind = mapping.type
    assert isinstance(kind, t.MapType)
    key = t.StructField("key", kind.keyType, False)
    entry = t.StructType([key, t.StructField("value", kind.valueType, kind.valueContainsNull)])
    template = "list_transform(map_entries({0}), lambda e: struct_pack(f0 := e.key, f1 := e.value))"
    return op(template, t.ArrayType(entry, False), mapping)


def sortable(value: Expr) -> Expr:
    """Return a value that DuckDB orders as Spark orders this one.

    The two differ only for a null inside an array or a struct, which Spark puts first.
    """

    def inner(part: Expr) -> Expr:
        ordered = sortable(part)
        return struct_of(["present", "value"], [is_not_null(part), ordered])

    def fields(struct: Expr) -> Expr:
        assert isinstance(struct.type, t.StructType)
        parts = [inner(field_of(struct, at)) for at in range(len(struct.type.fields))]
        return unless_null(struct, struct_of(struct.type.fieldNames(), parts))

    if isinstance(value.type, t.ArrayType):
        return each(value, inner)
    return let(value, fields) if isinstance(value.type, t.StructType) else value
