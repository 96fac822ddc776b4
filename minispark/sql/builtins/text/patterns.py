"""The functions of regular expressions. DuckDB's RE2 does the work wherever it agrees with Java."""

from __future__ import annotations

from collections.abc import Callable

from ... import types as t
from ...errors import SparkRuntimeException
from ...expressions import build as b
from ...expressions.build import BOOLEAN, INT, STRING, Env
from ...expressions.typed import Expr, Literal
from ...kernels.text import character_sets, patterns
from ...kernels.text.java_regex import Pattern, translate
from ...types import DataType
from ..registry import builtin, constant
from .strings import text

_ZERO, _ONE, _NO_LIMIT = (b.literal(number, INT) for number in (0, 1, -1))
_LAST_NATIVE_GROUP = 9


def _translated(pattern: Expr) -> Pattern | None:
    """Return a literal pattern that RE2 can run. A malformed one fails only when a row meets it."""
    if not isinstance(pattern, Literal) or pattern.value is None:
        return None
    try:
        translated = translate(pattern.value)
    except SparkRuntimeException:
        return None
    return None if translated.re2 is None else translated


def _apply(
    kind: DataType,
    function: Callable[..., object],
    args: tuple[Expr, ...],
    translated: Pattern | None = None,
    template: str | None = None,
    *more: Expr,
) -> Expr:
    """Use `template` on the text, RE2's pattern and `more` if there is one, and else `function`."""
    if translated is None or template is None:
        return b.kernel(function, kind, *args)

    def choose(value: Expr) -> Expr:
        native = b.op(template, kind, value, text(translated.re2 or ""), *more)
        if not translated.hazards:
            return native
        hazards = text(character_sets.spelled(translated.hazards, for_re2=True))
        is_hazardous = b.test("regexp_matches({0}, {1})", value, hazards)
        return b.when(is_hazardous, b.kernel(function, kind, value, *args[1:]), native)

    return b.let(args[0], choose)


def _native_group(translated: Pattern | None, group: Expr) -> bool:
    if translated is None or not isinstance(group, Literal) or group.value is None:
        return False
    return bool(0 <= group.value <= min(translated.groups, _LAST_NATIVE_GROUP))


@builtin("rlike", takes=[STRING], shown="RLIKE({0}, {1})")
@builtin("regexp", takes=[STRING], shown="REGEXP({0}, {1})")
@builtin("regexp_like", takes=[STRING], shown="REGEXP_LIKE({0}, {1})")
def _rlike(env: Env, value: Expr, pattern: Expr) -> Expr:
    template = "regexp_matches({0}, {1})"
    return _apply(BOOLEAN, patterns.is_found, (value, pattern), _translated(pattern), template)


@builtin("regexp_extract", takes=[STRING, STRING, INT], defaults=["1"])
def _extract(env: Env, value: Expr, pattern: Expr, group: Expr = _ONE) -> Expr:
    translated = _translated(pattern)
    template = "regexp_extract({0}, {1}, {2})" if _native_group(translated, group) else None
    return _apply(STRING, patterns.extract, (value, pattern, group), translated, template, group)


@builtin("regexp_substr", takes=[STRING])
def _first_match(env: Env, value: Expr, pattern: Expr) -> Expr:
    return b.op("nullif({0}, '')", STRING, _extract(env, value, pattern, _ZERO), nullable=True)


@builtin("regexp_extract_all", takes=[STRING, STRING, INT], defaults=["1"])
def _extract_all(env: Env, value: Expr, pattern: Expr, group: Expr = _ONE) -> Expr:
    translated, template = _translated(pattern), None
    if translated and _native_group(translated, group) and not translated.may_be_empty:
        template = "list_transform(regexp_extract_all({0}, {1}, {2}), lambda m: coalesce(m, ''))"
    kind, args = t.ArrayType(STRING), (value, pattern, group)
    return _apply(kind, patterns.extract_all, args, translated, template, group)


@builtin("regexp_count", takes=[STRING])
def _count(env: Env, value: Expr, pattern: Expr) -> Expr:
    return b.op("CAST(len({0}) AS INTEGER)", INT, _extract_all(env, value, pattern, _ZERO))


@builtin("regexp_instr", takes=[STRING, STRING, INT], defaults=["0"])
def _position(env: Env, value: Expr, pattern: Expr, group: Expr = _ZERO) -> Expr:
    """Spark gives the position of the whole match, whichever group is asked for."""
    _translated(pattern)
    return b.unless_null(group, b.kernel(patterns.position, INT, value, pattern))


@builtin("regexp_replace", takes=[STRING, STRING, STRING, INT], defaults=["1"])
def _replace(env: Env, value: Expr, pattern: Expr, new: Expr, position: Expr = _ONE) -> Expr:
    start = constant(env, position, "a position")
    if start is not None and start < 1:
        env.reject("the position must be positive", "DATATYPE_MISMATCH.VALUE_OUT_OF_RANGE")
    translated, args, parts = _translated(pattern), (value, pattern, new, position), None
    is_native = translated and not translated.may_be_empty and start == 1
    if is_native and isinstance(new, Literal) and new.value is not None:
        parts = patterns.replacement_parts(constant(env, pattern, "a pattern"), new.value)
    groups = [part for part in parts or () if isinstance(part, int)]
    if translated is None or parts is None or max(groups, default=0) > _LAST_NATIVE_GROUP:
        return _apply(STRING, patterns.replace, args)
    if translated.plain and not groups:
        old, new = text(translated.plain), text("".join(map(str, parts)))
        return b.op("replace({0}, {1}, {2})", STRING, value, old, new)
    rewrite = "".join(f"\\{p}" if isinstance(p, int) else p.replace("\\", r"\\") for p in parts)
    template = "regexp_replace({0}, {1}, {2}, 'g')"
    return _apply(STRING, patterns.replace, args, translated, template, text(rewrite))


@builtin("split", takes=[STRING, STRING, INT], defaults=["-1"])
def split(env: Env, value: Expr, pattern: Expr, limit: Expr = _NO_LIMIT) -> Expr:
    kind, translated, template = t.ArrayType(STRING, False), _translated(pattern), None
    if translated and isinstance(limit, Literal) and limit.value is not None:
        if translated.plain and limit.value > 0:
            kept = f"p[1:{limit.value - 1:d}]"
            rest = f"[array_to_string(p[{limit.value:d}:], {{1}})]"
            cut = f"CASE WHEN len(p) > {limit.value:d} THEN {kept} || {rest} ELSE p END"
            template = f"list_transform([string_split({{0}}, {{1}})], lambda p: {cut})[1]"
            return b.op(template, kind, value, text(translated.plain))
        if translated.plain:
            return b.op("string_split({0}, {1})", kind, value, text(translated.plain))
        if limit.value <= 0 and pattern == text(""):
            return b.op(
                "(CASE WHEN {0} = '' THEN [''] ELSE string_split({0}, '') END)", kind, value
            )
        # DuckDB searches the rest of the text anew, in which an anchor would see a false start.
        if limit.value <= 0 and not translated.may_be_empty and not translated.has_anchor:
            template = "regexp_split_to_array({0}, {1})"
    return _apply(kind, patterns.split, (value, pattern, limit), translated, template)
