"""The statistical aggregates: spread, correlation, regression and percentiles."""

from __future__ import annotations

from dataclasses import replace

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import DOUBLE, LONG, Env
from ..expressions.typed import AggregateCall, Expr, Literal
from .aggregates import aggregate, aggregate_function, average, count_where, listed
from .registry import orderable

_MOMENTS = t.StructType([t.StructField(name, DOUBLE) for name in ("n", "x", "y", "xy")])
# The count, the two means, and the sum of the products of the distances from those means.
_OF_ROWS = (
    "struct_pack(f0 := CAST(count(*){over} AS DOUBLE), f1 := avg({0}){over}, "
    "f2 := avg({1}){over}, f3 := covar_pop({0}, {1}){over} * count(*){over})"
)
# With the means known first, hardly any digit is lost. That needs all the values at once.
_OF_FEW_ROWS = (
    "list_transform([struct_pack(rows := list([{0}, {1}]){over}, x := favg({0}){over}, "
    "y := favg({1}){over})], lambda s: struct_pack(f0 := CAST(len(s.rows) AS DOUBLE), f1 := s.x, "
    "f2 := s.y, f3 := list_sum(list_transform(s.rows, lambda p: (p[1] - s.x) * (p[2] - s.y)))))[1]"
)
# Chan's formula, which loses no digits when the means are large beside the spread.
_MERGED = (
    "list_reduce(list({0}) FILTER (WHERE struct_extract({0}, 'f0') > 0), lambda p, q: struct_pack("
    "f0 := p.f0 + q.f0, f1 := p.f1 + (q.f1 - p.f1) * q.f0 / (p.f0 + q.f0), "
    "f2 := p.f2 + (q.f2 - p.f2) * q.f0 / (p.f0 + q.f0), "
    "f3 := p.f3 + q.f3 + (q.f1 - p.f1) * (q.f2 - p.f2) * p.f0 * q.f0 / (p.f0 + q.f0)))"
)
_NOTHING = b.literal(None, DOUBLE)


def _pairs(*values: Expr) -> Expr:
    return b.all_of(b.is_not_null(value) for value in dict.fromkeys(values))


def _moments(x: Expr, y: Expr, where: Expr) -> tuple[Expr, Expr]:
    """Return the number of rows, and the sum of the products of their distances from the means."""
    state = aggregate(_OF_ROWS, _MOMENTS, x, y, merge=_MERGED, where=where)
    assert isinstance(state, AggregateCall)
    state = replace(state, of_few_rows=_OF_FEW_ROWS)
    return b.field_of(state, 0), b.field_of(state, 3)


def _covariance(x: Expr, y: Expr, is_sample: bool) -> Expr:
    rows, products = _moments(x, y, _pairs(x, y))
    template = f"(CASE WHEN {{1}} > {is_sample:d} THEN {{0}} / ({{1}} - {is_sample:d}) END)"
    return b.op(template, DOUBLE, products, rows)


@aggregate_function("variance", "var_samp", "var_pop", takes=[DOUBLE])
def _variance(env: Env, value: Expr) -> Expr:
    return _covariance(value, value, not env.function.endswith("_pop"))


@aggregate_function("stddev", "std", "stddev_samp", "stddev_pop", takes=[DOUBLE])
def _deviation(env: Env, value: Expr) -> Expr:
    return b.op("sqrt({0})", DOUBLE, _variance(env, value))


@aggregate_function("covar_samp", "covar_pop", takes=[DOUBLE])
def _covar(env: Env, x: Expr, y: Expr) -> Expr:
    return _covariance(x, y, env.function == "covar_samp")


def _sums_of_squares(x: Expr, y: Expr) -> tuple[Expr, Expr, Expr, Expr]:
    where = _pairs(x, y)
    rows, xy = _moments(x, y, where)
    return rows, xy, _moments(x, x, where)[1], _moments(y, y, where)[1]


@aggregate_function("corr", takes=[DOUBLE])
def _correlation(env: Env, x: Expr, y: Expr) -> Expr:
    rows, xy, xx, yy = _sums_of_squares(x, y)
    template = "(CASE WHEN {0} > 1 THEN {1} / nullif(sqrt({2} * {3}), 0) END)"
    return b.op(template, DOUBLE, rows, xy, xx, yy)


@aggregate_function("regr_count", takes=[DOUBLE])
def _regr_count(env: Env, y: Expr, x: Expr) -> Expr:
    return count_where(_pairs(x, y))


@aggregate_function("regr_avgx", "regr_avgy", takes=[t.NumericType])
def _regr_average(env: Env, y: Expr, x: Expr) -> Expr:
    value = x if env.function == "regr_avgx" else y
    return average(env, b.when(_pairs(x, y), value, b.literal(None, value.type)))


_REGRESSIONS = {
    "regr_sxy": "{0}",
    "regr_sxx": "{1}",
    "regr_syy": "{2}",
    "regr_slope": "({0} / nullif({1}, 0))",
    "regr_intercept": "({4} - {0} / nullif({1}, 0) * {3})",
    "regr_r2": "(CASE WHEN {1} = 0 THEN NULL WHEN {2} = 0 THEN 1 ELSE {0} * {0} / ({1} * {2}) END)",
}


@aggregate_function(*_REGRESSIONS, takes=[DOUBLE])
def _regression(env: Env, y: Expr, x: Expr) -> Expr:
    _, *sums = _sums_of_squares(x, y)
    means = (average(env, b.when(_pairs(x, y), each, _NOTHING)) for each in (x, y))
    return b.op(_REGRESSIONS[env.function], DOUBLE, *sums, *means)


@aggregate_function("skewness", "kurtosis", takes=[DOUBLE])
def _shape(env: Env, value: Expr) -> Expr:
    def total(power: int) -> str:
        """The distances from the mean are times the count, which keeps whole numbers whole."""
        product = " * ".join(["(v * s.size - s.sum)"] * power)
        return f"list_sum(list_transform(s.values, lambda v: {product}))"

    rows, squares = "s.size", f"nullif({total(2)}, 0)"
    ratio = f"sqrt({rows}) * {total(3)} / sqrt(pow({squares}, 3))"
    if env.function == "kurtosis":
        ratio = f"{rows} * {total(4)} / pow({squares}, 2) - 3"
    both = "[struct_pack(values := {0}, size := len({0}), sum := list_sum({0}))]"
    return b.op(f"list_transform({both}, lambda s: {ratio})[1]", DOUBLE, listed(value))


def _at_fractions(env: Env, fractions: Expr, values: Expr, kind: t.DataType, pick: str) -> Expr:
    """Apply `pick` to the sorted values, `s`, for one fraction or for each of an array."""
    if fractions.references:
        env.reject("the percentage must be a constant", "DATATYPE_MISMATCH.NON_FOLDABLE_INPUT")
    outside = env.fail(
        DOUBLE, errors.IllegalArgumentException, "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE",
        "The percentage must be between 0 and 1",
    )  # fmt: skip

    def checked(fraction: Expr) -> Expr:
        if isinstance(fraction, Literal) and not (
            fraction.value is not None and 0 <= fraction.value <= 1
        ):
            env.reject("the percentage must be from 0 to 1", "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE")
        return b.when(b.test("({0} BETWEEN 0 AND 1)", fraction), fraction, outside)

    if isinstance(fractions.type, t.ArrayType):
        fractions, kind = b.each(fractions, checked), t.ArrayType(kind, False)
        body = f"list_transform({{1}}, lambda p: {pick})"
    else:
        fractions, body = checked(fractions), f"list_transform([{{1}}], lambda p: {pick})[1]"
    guarded = f"CASE WHEN len(s) > 0 THEN {body} END"
    template = f"list_transform([list_sort({{0}})], lambda s: {guarded})[1]"
    return b.op(template, kind, values, fractions, nullable=True)


_FRACTIONS = (DOUBLE, t.ArrayType(DOUBLE))


@aggregate_function("percentile", takes=[DOUBLE, _FRACTIONS, LONG], defaults=["1"])
def _percentile(env: Env, value: Expr, fractions: Expr, frequency: Expr | None = None) -> Expr:
    values = listed(value)
    if frequency is not None and frequency != b.literal(1, LONG):
        values = _repeated(env, value, frequency)
    at = "(p * (len(s) - 1))"
    low, high = (f"s[CAST({round}({at}) AS BIGINT) + 1]" for round in ("floor", "ceil"))
    between = f"(ceil({at}) - {at}) * {low} + ({at} - floor({at})) * {high}"
    pick = f"CASE WHEN {low} = {high} THEN {low} ELSE {between} END"
    return _at_fractions(env, fractions, values, DOUBLE, pick)


def _repeated(env: Env, value: Expr, frequency: Expr) -> Expr:
    negative = env.fail(
        LONG, errors.IllegalArgumentException, "NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION",
        "The frequency for a percentile cannot be negative",
    )  # fmt: skip
    count = b.when(b.test("({0} < 0)", frequency), negative, frequency)
    copies = b.op("repeat([{0}], {1})", t.ArrayType(DOUBLE), value, count)
    return b.op("flatten({0})", copies.type, listed(copies, _pairs(value)))


@aggregate_function("median", takes=[DOUBLE])
def _median(env: Env, value: Expr) -> Expr:
    return _percentile(env, value, b.literal(0.5, DOUBLE))


@aggregate_function(
    "percentile_approx",
    "approx_percentile",
    takes=[(t.NumericType, t.DatetimeType, t.AnsiIntervalType), _FRACTIONS, LONG],
    defaults=["10000"],
)
def _nearest_rank(env: Env, value: Expr, fractions: Expr, accuracy: Expr | None = None) -> Expr:
    """The percentile is exact, which is within any accuracy that was asked for."""
    pick = "s[greatest(CAST(ceil(p * len(s)) AS BIGINT), 1)]"
    return _at_fractions(env, fractions, listed(value), value.type, pick)


def _mode_name(value: str, deterministic: str = "false") -> str:
    is_ordered = deterministic == "true"
    return f"mode() WITHIN GROUP (ORDER BY {value} DESC)" if is_ordered else f"mode({value})"


@aggregate_function("mode", takes=[None, b.BOOLEAN], shown=_mode_name)
def _mode(env: Env, value: Expr, deterministic: Expr = b.FALSE) -> Expr:
    """Of several values that are equally common, this gives the least."""
    orderable(env, value)
    return aggregate("mode({0} ORDER BY {0}){over}", value.type, value, merge=None)
