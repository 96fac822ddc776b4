"""The statistical aggregates: spread, correlation, regression and percentiles."""

from __future__ import annotations

from .. import errors
from .. import types as t
from ..expressions import build as b
from ..expressions.build import DOUBLE, LONG, Env
from ..expressions.typed import Expr
from .aggregates import aggregate, aggregate_function, average, count_where, listed
from .registry import constant, orderable

_MOMENTS = t.StructType([t.StructField(name, DOUBLE) for name in ("n", "x", "y", "xy")])
# The count, the two means, and the sum of the products of the distances from those means.
_OF_ROWS = (
    "struct_pack(f0 := CAST(count(*){over} AS DOUBLE), f1 := avg({0}){over}, "
    "f2 := avg({1}){over}, f3 := covar_pop({0}, {1}){over} * count(*){over})"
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
    by_zero = env.fail_if_ansi(
        DOUBLE, errors.ArithmeticException, "DIVIDE_BY_ZERO", "A column of corr does not vary"
    )
    return b.when(
        b.test("coalesce({0} <= 1, TRUE)", rows), _NOTHING,
        b.test("({0} * {1} = 0)", xx, yy), by_zero,
        b.op("({0} / sqrt({1} * {2}))", DOUBLE, xy, xx, yy),
    )  # fmt: skip


@aggregate_function("regr_count", takes=[DOUBLE])
def _regr_count(env: Env, y: Expr, x: Expr) -> Expr:
    return count_where(_pairs(x, y))


@aggregate_function("regr_avgx", "regr_avgy", takes=[DOUBLE])
def _regr_average(env: Env, y: Expr, x: Expr) -> Expr:
    return average(env, b.when(_pairs(x, y), x if env.function == "regr_avgx" else y, _NOTHING))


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
    def moment(power: int) -> str:
        return f"list_avg(list_transform(s.values, lambda v: pow(v - s.mean, {power})))"

    ratio = f"{moment(3)} / nullif(pow({moment(2)}, 1.5), 0)"
    if env.function == "kurtosis":
        ratio = f"{moment(4)} / nullif(pow({moment(2)}, 2), 0) - 3"
    both = "[struct_pack(values := {0}, mean := list_avg({0}))]"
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
    if frequency is not None and constant(env, frequency, "a frequency") != 1:
        env.refuse("percentile with a frequency", "repeat the rows with explode")
    at = "(p * (len(s) - 1))"
    low, high = (f"s[CAST({round}({at}) AS BIGINT) + 1]" for round in ("floor", "ceil"))
    between = f"(ceil({at}) - {at}) * {low} + ({at} - floor({at})) * {high}"
    pick = f"CASE WHEN {low} = {high} THEN {low} ELSE {between} END"
    return _at_fractions(env, fractions, listed(value), DOUBLE, pick)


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


@aggregate_function("mode", takes=[None, b.BOOLEAN], shown="mode({0})")
def _mode(env: Env, value: Expr, deterministic: Expr = b.FALSE) -> Expr:
    """Of several values that are equally common, this gives the least."""
    orderable(env, value)
    return aggregate("mode({0} ORDER BY {0}){over}", value.type, value, merge=None)
