"""Looks for one string in another, with LIKE too, and measures the distance between two."""

from __future__ import annotations

from ...expressions import build as b
from ...expressions.build import BINARY, BOOLEAN, INT, STRING, Env
from ...expressions.typed import Expr, Literal
from ...kernels.text import strings
from ..registry import builtin, constant
from .strings import alike, lower, text

_TESTS = {"contains": "contains", "startswith": "starts_with", "endswith": "ends_with"}
_ONE = b.literal(1, INT)


@builtin(*_TESTS)
def _holds(env: Env, value: Expr, part: Expr) -> Expr:
    value, part = alike(env, value, part)
    if value.type == BINARY:
        name = [env.function]
        return b.kernel(strings.holds_bytes, BOOLEAN, value, part, constants=name, nullable=True)
    return b.test(f"{_TESTS[env.function]}({{0}}, {{1}})", value, part)


def _instr_name(*texts: str) -> str:
    return f"instr({', '.join(texts)}{', 1' * (len(texts) == 3)})"


@builtin("instr", takes=[STRING, STRING, INT], shown=_instr_name)
def _instr(
    env: Env, value: Expr, part: Expr, start: Expr | None = None, occurrence: Expr = _ONE
) -> Expr:
    if start is None:
        return b.op("CAST(instr({0}, {1}) AS INTEGER)", INT, value, part)
    return b.kernel(strings.find_occurrence, INT, value, part, start, occurrence)


@builtin("locate", "position", takes=[STRING, STRING, INT], defaults=["1"])
def _locate(env: Env, part: Expr, value: Expr, start: Expr = _ONE) -> Expr:
    if start == _ONE:
        return _instr(env, value, part)
    template = (
        "CAST(CASE WHEN {2} IS NULL THEN 0 WHEN {0} IS NULL OR {1} IS NULL THEN NULL "
        "WHEN {2} < 1 THEN 0 WHEN {0} = '' THEN 1 "
        "ELSE coalesce(nullif(instr(substring({1}, {2}), {0}), 0) + {2} - 1, 0) END AS INTEGER)"
    )
    return b.op(template, INT, part, value, start, nullable=part.nullable or value.nullable)


@builtin("find_in_set", takes=[STRING])
def _find_in_set(env: Env, value: Expr, members: Expr) -> Expr:
    found = "coalesce(list_position(string_split({1}, ','), {0}), 0)"
    template = (
        f"CAST(CASE WHEN {{0}} IS NOT NULL AND {{1}} IS NOT NULL THEN {found} END AS INTEGER)"
    )
    return b.op(template, INT, value, members)


@builtin("levenshtein", takes=[STRING, STRING, INT])
def _levenshtein(env: Env, left: Expr, right: Expr, threshold: Expr | None = None) -> Expr:
    distance = b.op("CAST(levenshtein({0}, {1}) AS INTEGER)", INT, left, right)
    if threshold is None:
        return distance
    template = "(CASE WHEN {0} <= {1} THEN {0} WHEN {0} > {1} THEN -1 END)"
    return b.op(template, INT, distance, threshold)


def _like_name(value: str, pattern: str, escape: str = "\\") -> str:
    return f"{value} LIKE {pattern}" + ("" if escape == "\\" else f" ESCAPE '{escape}'")


@builtin("like", takes=[STRING], shown=_like_name)
def _like(env: Env, value: Expr, pattern: Expr, escape: Expr | None = None) -> Expr:
    mark = "\\" if escape is None else constant(env, escape, "an escape character")
    if mark is None or len(mark) != 1:
        env.reject("the escape must be one character", "INVALID_ESCAPE_CHAR")
    escaped = r"({0} LIKE {1} ESCAPE '\')"
    if isinstance(pattern, Literal):
        if mark not in (pattern.value or ""):
            return b.test("({0} LIKE {1})", value, pattern)
        return b.test(escaped, value, text(strings.like_pattern(mark, pattern.value)))

    def match(string: Expr, each: Expr) -> Expr:
        has_escape = b.test("(contains({0}, {1}) AND {2} IS NOT NULL)", each, text(mark), string)
        checked = b.kernel(strings.like_pattern, STRING, each, constants=[mark])
        plain = b.test("({0} LIKE {1})", string, each)
        return b.when(has_escape, b.test(escaped, string, checked), plain)

    return b.let(value, lambda string: b.let(pattern, lambda each: match(string, each)))


@builtin("ilike", takes=[STRING], shown="ilike({0}, {1})")
def _ilike(env: Env, value: Expr, pattern: Expr, escape: Expr | None = None) -> Expr:
    return _like(env, lower(env, value), lower(env, pattern), escape)
