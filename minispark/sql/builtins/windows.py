"""The functions that work only over a window."""

from __future__ import annotations

from ..expressions import build as b
from ..expressions.build import BOOLEAN, DOUBLE, INT, Env
from ..expressions.typed import Expr, RankingCall
from .registry import builtin, constant, implicit


@builtin("row_number")
@builtin("rank", shown="RANK()")
@builtin("dense_rank", shown="DENSE_RANK()")
def _rank(env: Env) -> Expr:
    return RankingCall(INT, False, f"CAST({env.function}(){{over}} AS INTEGER)")


@builtin("cume_dist")
@builtin("percent_rank", shown="PERCENT_RANK()")
def _share(env: Env) -> Expr:
    return RankingCall(DOUBLE, False, f"{env.function}(){{over}}")


def _positive(env: Env, value: Expr, what: str) -> int:
    number: int | None = constant(env, value, what)
    if number is None or number < 1:
        env.reject(f"{what} must be positive", "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE")
    return number


@builtin("ntile", takes=[INT])
def _ntile(env: Env, buckets: Expr) -> Expr:
    count = _positive(env, buckets, "a number of buckets")
    return RankingCall(INT, False, f"CAST(ntile({count:d}){{over}} AS INTEGER)")


@builtin(
    "lag",
    "lead",
    takes=[None, INT, None, BOOLEAN],
    shown="{name}({0}, {1}, {2})",
    defaults=["1", "NULL"],
)
def _neighbour(
    env: Env,
    value: Expr,
    offset: Expr | None = None,
    default: Expr | None = None,
    ignores_nulls: Expr = b.FALSE,
) -> Expr:
    distance = 1 if offset is None else constant(env, offset, "an offset")
    default = implicit(env, default or b.literal(None, b.NULL), value.type)
    template = f"{env.function}({{0}}, {distance:d}, {{1}}{_nulls(env, ignores_nulls)}){{over}}"
    nullable = value.nullable or default.nullable
    return RankingCall(value.type, nullable, template, args=(value, default))


def _nth_name(value: str, offset: str, ignores_nulls: str = "false") -> str:
    return f"nth_value({value}, {offset}){' ignore nulls' * (ignores_nulls == 'true')}"


@builtin("nth_value", takes=[None, INT, BOOLEAN], shown=_nth_name)
def _nth_value(env: Env, value: Expr, offset: Expr, ignores_nulls: Expr = b.FALSE) -> Expr:
    number = _positive(env, offset, "an offset")
    template = f"nth_value({{0}}, {number:d}{_nulls(env, ignores_nulls)}){{over}}"
    return RankingCall(value.type, True, template, takes_frame=True, args=(value,))


def _nulls(env: Env, ignores_nulls: Expr) -> str:
    return " IGNORE NULLS" if constant(env, ignores_nulls, "ignoreNulls") else ""
