"""Spark's casts.

Each cast that can fail is first built to give a null for a value that it cannot convert. ANSI mode
then adds an error for those nulls. Text in the usual form is converted by DuckDB, and the rest by a
kernel.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .. import errors
from .. import types as t
from ..kernels import parsing
from ..types import DataType
from . import build as b
from .build import BOOLEAN, DATE, DOUBLE, LONG, STRING, TIMESTAMP, TIMESTAMP_NTZ, Env, sql_type
from .coercion import BITS, INTEGRAL, as_decimal, without_lengths
from .to_text import to_text
from .typed import Expr, Literal
from .zones import to_clock, to_instant

_BLANKS = r"[\x00-\x20\x7f]*"
_WHOLE = rf"'{_BLANKS}([+-]?[0-9]+){_BLANKS}'"
_WITH_FRACTION = rf"'{_BLANKS}([+-]?[0-9]*)(\.[0-9]*)?{_BLANKS}'"
_PLAIN_NUMBER = r"'-?[0-9]+(\.[0-9]+)?'"
_ANY_NUMBER = rf"'{_BLANKS}[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?{_BLANKS}'"
_NAN = f"'{_BLANKS}((?i:nan)|[+-]NaN){_BLANKS}'"
_PLAIN_DATE = "'[1-9][0-9]{{3}}-[0-9][0-9]-[0-9][0-9]'"
_PLAIN_CLOCK = r"([ T]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](\.[0-9]{{1,6}})?)?'"
_OUT_OF_RANGE = "NUMERIC_VALUE_OUT_OF_RANGE.WITH_SUGGESTION"
_UNIT_MICROSECONDS = (86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000)


def cast(env: Env, value: Expr, target: DataType, is_try: bool = False) -> Expr:
    target = without_lengths(target)
    result = _Caster(env.with_ansi(True) if is_try else env, is_try).cast(value, target)
    return b.retyped(result, result.type, True) if is_try else result


def wrapped(value: Expr, target: DataType) -> Expr:
    """Keep the low bits of an integer of up to 128 bits, as Java's narrowing does."""
    half = 2 ** (BITS[target] - 1)
    low_bits = f"(((CAST({{0}} AS HUGEINT) + {half}) & {2 * half - 1}) - {half})"
    return b.op(f"CAST({low_bits} AS {sql_type(target)})", target, value)


def _tried(value: Expr, target: DataType, template: str = "{0}") -> Expr:
    return b.op(f"TRY_CAST({template} AS {sql_type(target)})", target, value, nullable=True)


@dataclass(frozen=True)
class _Caster:
    env: Env
    is_try: bool

    def cast(self, value: Expr, target: DataType) -> Expr:
        source = value.type
        if source == target:
            return value
        if source == b.NULL and value.may_fail:  # The error of raise_error must survive.
            return b.op(f"CAST({{0}} AS {sql_type(target)})", target, value, nullable=True)
        if source == b.NULL or (isinstance(value, Literal) and value.value is None):
            return b.literal(None, target)
        if (folded := self._folded(value, target)) is not None:
            return folded
        if target == STRING:
            return to_text(self.env, value)
        result = b.let(value, lambda v: self._convert(v, target))
        return result if result.type == target else b.retyped(result, target)

    def _folded(self, value: Expr, target: DataType) -> Expr | None:
        """Cast the commonest literals now, so that a scan can use them to skip rows."""
        if not isinstance(value, Literal):
            return None
        constant = value.value
        if value.type in INTEGRAL and target in INTEGRAL:
            constant = constant if abs(constant) < 2 ** (BITS[target] - 1) else None
        elif (value.type in INTEGRAL and target == DOUBLE) or (
            isinstance(value.type, t.DecimalType) and target == DOUBLE
        ):
            constant = float(constant)
        elif isinstance(target, t.DecimalType) and not isinstance(constant, float):
            is_number = isinstance(value.type, t.NumericType)
            sizes = target.precision, target.scale
            constant = parsing.parse_decimal(*sizes, str(constant)) if is_number else None
        elif value.type == STRING and target == DATE:
            constant = parsing.parse_date(constant)
        elif value.type == STRING and target in (TIMESTAMP, TIMESTAMP_NTZ):
            zone = self.env.zone if target == TIMESTAMP else None
            constant = parsing.parse_timestamp(zone, constant)
        else:
            return None
        if constant is None:
            return None
        return Literal(target, value.type == STRING, constant)

    def _convert(self, value: Expr, target: DataType) -> Expr:
        source = value.type
        rule: Callable[[Expr, DataType], Expr | None] = self._from_container
        if source == STRING:
            rule = self._from_text
        elif isinstance(source, t.NumericType | t.BooleanType):
            rule = self._from_number
        elif isinstance(source, t.DatetimeType):
            rule = self._from_time
        elif isinstance(source, t.AnsiIntervalType):
            rule = self._from_interval
        result = rule(value, target)
        if result is None:
            names = f'"{b.type_name(source)}" to "{b.type_name(target)}"'
            self.env.reject(f"cannot cast {names}", "DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION")
        return result

    def _checked(self, value: Expr, attempt: Expr, nullable: bool = True) -> Expr:
        """Raise an error in ANSI mode where `attempt` has made a null of a value."""
        if self.is_try or not self.env.ansi:
            return b.retyped(attempt, attempt.type, True)
        error: type = errors.ArithmeticException
        condition, reason, text = "CAST_OVERFLOW", "it is out of range", to_text(self.env, value)
        if value.type == STRING:
            condition, reason = "CAST_INVALID_INPUT", "it is malformed or out of range"
            error = errors.NumberFormatException
            if not isinstance(attempt.type, t.NumericType):
                is_time = isinstance(attempt.type, t.DatetimeType)
                error = errors.DateTimeException if is_time else errors.SparkRuntimeException
        elif isinstance(attempt.type, t.DecimalType):
            condition = _OUT_OF_RANGE
        source, target = b.type_name(value.type), b.type_name(attempt.type)
        failure = self.env.fail(
            attempt.type, error, condition, "The value '", text,
            f'\' of the type "{source}" cannot be cast to "{target}" because {reason}. '
            "Use try_cast to get NULL for such values",
        )  # fmt: skip
        result = b.first_present(attempt, b.unless_null(value, failure))
        return b.retyped(result, attempt.type, nullable or value.nullable)

    def _from_text(self, text: Expr, target: DataType) -> Expr | None:
        def parsed(pattern: str, quick: Expr, function: Callable[..., object], *c: object) -> Expr:
            is_plain = b.test(f"coalesce(regexp_full_match({{0}}, {pattern}), TRUE)", text)
            slow = b.kernel(function, quick.type, text, constants=c, nullable=True)
            return b.when(is_plain, quick, slow)

        match target:
            case t.BinaryType():
                return b.op("encode({0})", target, text)
            case t.IntegralType():
                attempt = self._whole_number(text, target)
            case t.DoubleType():
                attempt = parsed(_PLAIN_NUMBER, _tried(text, DOUBLE), parsing.parse_double)
                nan = f"CASE WHEN regexp_full_match({{0}}, {_NAN}) THEN 'nan' END"
                attempt = b.first_present(attempt, _tried(text, DOUBLE, nan))
            case t.FloatType():
                attempt = _narrowed(_Caster(self.env, True).cast(text, DOUBLE))
            case t.DecimalType():
                sizes = target.precision, target.scale
                attempt = parsed(_PLAIN_NUMBER, _tried(text, target), parsing.parse_decimal, *sizes)
                if self.env.ansi and not self.is_try:
                    is_number = b.test(f"regexp_full_match({{0}}, {_ANY_NUMBER})", text)
                    too_large = self.env.fail(
                        target, errors.ArithmeticException, _OUT_OF_RANGE, text,
                        f" does not fit in {b.type_name(target)}. Use try_cast to get NULL",
                    )  # fmt: skip
                    rest = b.when(is_number, too_large, b.literal(None, target))
                    attempt = b.first_present(attempt, rest)
            case t.BooleanType():
                word = f"lower(regexp_extract({{0}}, '^{_BLANKS}([a-zA-Z01]+){_BLANKS}$', 1))"
                template = (
                    f"(CASE WHEN {word} IN ('t', 'true', 'y', 'yes', '1') THEN TRUE "
                    f"WHEN {word} IN ('f', 'false', 'n', 'no', '0') THEN FALSE END)"
                )
                attempt = b.op(template, BOOLEAN, text)
            case t.DateType():
                attempt = parsed(_PLAIN_DATE, _tried(text, DATE), parsing.parse_date)
            case t.TimestampType() | t.TimestampNTZType():
                zone = self.env.zone if target == TIMESTAMP else None
                clock = _tried(text, TIMESTAMP_NTZ)
                quick = to_instant(clock, zone) if zone else clock
                pattern = _PLAIN_DATE[:-1] + _PLAIN_CLOCK
                attempt = parsed(pattern, quick, parsing.parse_timestamp, zone)
            case t.AnsiIntervalType() | t.CalendarIntervalType():
                self.env.refuse("a cast from a string to an interval", "use make_dt_interval")
            case _:
                return None
        return self._checked(text, attempt)

    def _whole_number(self, text: Expr, target: DataType) -> Expr:
        quick = _tried(text, target)
        # DuckDB also reads 1.5, 1e3 and 0x1F, so its number counts only if it prints as the text.
        is_plain = b.test("(CAST({0} AS VARCHAR) = {1})", quick, text)
        pattern = _WHOLE if self.env.ansi else _WITH_FRACTION
        digits = f"regexp_extract({{0}}, '^' || {pattern} || '$', 1)"
        if not self.env.ansi:  # A number may begin with its point.
            has_no_digit = rf"regexp_full_match({{0}}, '{_BLANKS}[+-]?\.[0-9]*{_BLANKS}')"
            digits = f"CASE WHEN {has_no_digit} THEN '0' ELSE {digits} END"
        return b.when(is_plain, quick, _tried(text, target, f"nullif(nullif({digits}, '-'), '+')"))

    def _from_number(self, value: Expr, target: DataType) -> Expr | None:
        source = value.type
        if target == BOOLEAN:
            return b.op("({0} <> 0)", BOOLEAN, value)
        if source == BOOLEAN:
            is_allowed = isinstance(target, t.NumericType) or (
                target == TIMESTAMP and not self.env.ansi
            )
            if is_allowed and target == TIMESTAMP:
                return b.op("make_timestamp(CAST({0} AS BIGINT))", target, value)
            return self.cast(b.native_cast(value, b.BYTE), target) if is_allowed else None
        match target:
            case t.IntegralType():
                return self._to_integer(value, target)
            case t.DoubleType() if isinstance(source, t.DecimalType) and source.precision > 15:
                # DuckDB divides two rounded numbers, which can miss the nearest double.
                return b.op("CAST(CAST({0} AS VARCHAR) AS DOUBLE)", DOUBLE, value)
            case t.DoubleType():
                return b.native_cast(value, target)
            case t.FloatType():
                return _narrowed(self.cast(value, DOUBLE))
            case t.DecimalType():
                return self._to_decimal(value, target)
            case t.TimestampType():
                seconds = value if source in INTEGRAL else self.cast(value, DOUBLE)
                whole = "CAST({0} AS HUGEINT)" if source in INTEGRAL else "{0}"
                template = f"try(make_timestamp(CAST(trunc({whole} * 1000000) AS BIGINT)))"
                return self._checked(value, b.op(template, target, seconds), source not in INTEGRAL)
            case t.AnsiIntervalType() if source in INTEGRAL:
                template = f"(CAST({{0}} AS {sql_type(target)}) * {_unit(target)})"
                return b.op(template, target, value, can_raise=True)
            case t.BinaryType() if source in INTEGRAL and not self.env.ansi:
                return b.op("CAST(CAST({0} AS BIT) AS BLOB)", target, value)
        return None

    def _to_integer(self, value: Expr, target: DataType) -> Expr:
        source = value.type
        if source in INTEGRAL and BITS[source] < BITS[target]:
            return b.native_cast(value, target)
        is_decimal = isinstance(source, t.DecimalType)
        whole = value if source in INTEGRAL else b.op("trunc({0})", source, value)
        if self.env.ansi:
            attempt = _tried(whole, target)
            if target == LONG and not is_decimal:  # Spark's check lets this one double through.
                edge = b.test("({0} = 9223372036854775808e0)", value)
                attempt = b.when(edge, b.literal(2**63 - 1, LONG), attempt)
            return self._checked(value, attempt, source not in INTEGRAL)
        if source in INTEGRAL or is_decimal:
            return b.retyped(wrapped(whole, target), target, value.nullable or is_decimal)
        # Java stops at the ends of an int or a long, and only then drops the high bits.
        wide = LONG if target == LONG else b.INT
        most = 2 ** (BITS[wide] - 1)
        template = (
            f"CAST(CASE WHEN isnan({{0}}) THEN 0 WHEN {{0}} >= {most}e0 THEN {most - 1} "
            f"WHEN {{0}} <= -{most}e0 THEN -{most} ELSE CAST({{0}} AS BIGINT) END "
            f"AS {sql_type(wide)})"
        )
        stopped = b.op(template, wide, whole, nullable=True)
        return stopped if wide == target else wrapped(stopped, target)

    def _to_decimal(self, value: Expr, target: t.DecimalType) -> Expr:
        if value.type in (b.FLOAT, DOUBLE):
            number, sizes = b.native_cast(value, DOUBLE), (target.precision, target.scale)
            quick = _tried(number, target, "CAST({0} AS VARCHAR)")
            slow = b.kernel(parsing.double_to_decimal, target, number, constants=sizes)
            is_plain = "coalesce({0} = 0 OR (abs({0}) > 0.001 AND abs({0}) < 1e15), TRUE)"
            attempt = b.when(b.test(is_plain, number), quick, slow)
            is_finite = b.test("coalesce(isfinite({0}), FALSE)", number)
            return b.when(is_finite, self._checked(value, attempt), b.literal(None, target))
        source = as_decimal(value.type)
        spare = (target.precision - target.scale) - (source.precision - source.scale)
        if spare > 0 or (spare == 0 and target.scale >= source.scale):
            return b.native_cast(value, target)
        return self._checked(value, _tried(value, target))

    def _from_time(self, value: Expr, target: DataType) -> Expr | None:
        source, zone = value.type, self.env.zone
        if isinstance(target, t.DatetimeType):
            clock = to_clock(value, zone) if source == TIMESTAMP else value
            clock = b.native_cast(clock, DATE if target == DATE else TIMESTAMP_NTZ)
            return to_instant(clock, zone) if target == TIMESTAMP else clock
        is_lenient = not self.env.ansi and isinstance(target, t.NumericType | t.BooleanType)
        if source == DATE and is_lenient:
            return b.literal(None, target)
        if source != TIMESTAMP:
            return None
        if target in INTEGRAL:
            floored = "(epoch_us(date_trunc('second', {0})) // 1000000)"
            seconds = b.op(floored, LONG, value)
            return seconds if target == LONG else self._checked(value, _tried(seconds, target))
        if isinstance(target, t.NumericType):
            return self.cast(b.op("(epoch_us({0}) / 1e6)", DOUBLE, value), target)
        return b.op("(epoch_us({0}) <> 0)", BOOLEAN, value) if is_lenient else None

    def _from_interval(self, value: Expr, target: DataType) -> Expr | None:
        source = value.type
        assert isinstance(source, t.AnsiIntervalType)
        if isinstance(target, type(source)):
            return b.op(f"({{0}} // {_unit(target)} * {_unit(target)})", target, value)
        units = b.op(f"CAST({{0}} // {_unit(source)} AS BIGINT)", LONG, value)
        if isinstance(target, t.DecimalType) and _unit(source) == _UNIT_MICROSECONDS[-1]:
            units = b.op("(CAST({0} AS DECIMAL(19,0)) * 0.000001)", t.DecimalType(26, 6), value)
        is_exact = isinstance(target, t.IntegralType | t.DecimalType)
        return (
            _Caster(self.env.with_ansi(True), self.is_try).cast(units, target) if is_exact else None
        )

    def _from_container(self, value: Expr, target: DataType) -> Expr | None:
        source = value.type
        if not isinstance(source, t.ArrayType | t.MapType | t.StructType):
            return None
        if not isinstance(target, type(source)):
            return None
        if _same_but_for_nulls(source, target):
            return b.retyped(value, target)
        if isinstance(target, t.ArrayType):
            return b.each(value, lambda element: self.cast(element, target.elementType))
        if isinstance(target, t.MapType):
            kinds = {"key": target.keyType, "value": target.valueType}
            entry = t.StructType([t.StructField(*field) for field in kinds.items()])
            entries = b.each(b.entries_of(value), lambda pair: self.cast(pair, entry))
            return b.op("map_from_entries({0})", target, entries, can_raise=True)
        assert isinstance(source, t.StructType) and isinstance(target, t.StructType)
        if len(source.fields) != len(target.fields):
            return None
        fields = [self.cast(b.field_of(value, n), f.dataType) for n, f in enumerate(target.fields)]
        return b.unless_null(value, b.struct_of(target.fieldNames(), fields))


def _narrowed(double: Expr) -> Expr:
    template = "coalesce(TRY_CAST({0} AS FLOAT), CAST(sign({0}) * 'inf'::DOUBLE AS FLOAT))"
    return b.op(template, b.FLOAT, double)


def _unit(interval: t.AnsiIntervalType) -> int:
    """Return the size of the interval's last field, in microseconds or in months."""
    units = _UNIT_MICROSECONDS if isinstance(interval, t.DayTimeIntervalType) else (12, 1)
    return units[interval.endField]


def _same_but_for_nulls(left: DataType, right: DataType) -> bool:
    if isinstance(left, t.ArrayType) and isinstance(right, t.ArrayType):
        return _same_but_for_nulls(left.elementType, right.elementType)
    if isinstance(left, t.MapType) and isinstance(right, t.MapType):
        pairs = [(left.keyType, right.keyType), (left.valueType, right.valueType)]
    elif isinstance(left, t.StructType) and isinstance(right, t.StructType):
        if len(left.fields) != len(right.fields):
            return False
        pairs = [(a.dataType, c.dataType) for a, c in zip(left.fields, right.fields, strict=True)]
    else:
        return left == right
    return all(_same_but_for_nulls(*pair) for pair in pairs)
