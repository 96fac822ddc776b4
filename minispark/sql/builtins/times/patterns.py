"""Writes timestamps as text and reads them back, by Java's patterns.

DuckDB does the work where its own patterns can say the same, and a kernel does the rest.
"""

from __future__ import annotations

import re

from ... import errors
from ... import types as t
from ...expressions import build as b
from ...expressions import zones
from ...expressions.build import DATE, LONG, STRING, TIMESTAMP, TIMESTAMP_NTZ, Env
from ...expressions.casts import cast, wrapped
from ...expressions.typed import Expr, Literal
from ...kernels import times
from ...options import TIME_PARSER_POLICY, time_zone
from ...values.datetime_patterns import formatter, parser, tokens
from ..registry import builtin, constant, implicit
from .clocks import SECOND, micros_of, now, of_micros

_USUAL = "yyyy-MM-dd HH:mm:ss"
_USUAL_PATTERN = b.literal(_USUAL, STRING)
_WRITTEN = {
    "yyyy": "%Y", "yy": "%y", "M": "%-m", "MM": "%m", "MMM": "%b", "MMMM": "%B", "d": "%-d",
    "dd": "%d", "D": "%-j", "DDD": "%j", "E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A",
    "H": "%-H", "HH": "%H", "h": "%-I", "hh": "%I", "a": "%p", "m": "%-M", "mm": "%M", "s": "%-S",
    "ss": "%S", "SSS": "%g", "SSSSSS": "%f",
}  # fmt: skip
_MONTHS = "January February March April May June July August September October November December"
_OFFSET = "[+-](?:0[0-9]|1[0-7])%s[0-5][0-9]"
_READ = {
    "yyyy": ("%Y", "[1-9][0-9]{3}"),
    "yy": ("%y", "(?:[0-5][0-9]|6[0-8])"),  # DuckDB puts the later ones in the last century.
    "MM": ("%m", "[0-9]{2}"), "M": ("%m", "[0-9]{1,2}"),
    "MMM": ("%b", f"(?i:{'|'.join(name[:3] for name in _MONTHS.split())})"),
    "MMMM": ("%B", f"(?:{'|'.join(_MONTHS.split())})"),
    "dd": ("%d", "[0-9]{2}"), "d": ("%d", "[0-9]{1,2}"),
    "HH": ("%H", "(?:[01][0-9]|2[0-3])"), "H": ("%H", "(?:[01]?[0-9]|2[0-3])"),
    "hh": ("%I", "(?:0[1-9]|1[0-2])"), "h": ("%I", "(?:0?[1-9]|1[0-2])"), "a": ("%p", "[AP]M"),
    "mm": ("%M", "[0-5][0-9]"), "m": ("%M", "[0-5]?[0-9]"),
    "ss": ("%S", "[0-5][0-9]"), "s": ("%S", "[0-5]?[0-9]"),
    **{"S" * count: ("%f", f"[0-9]{{1,{count}}}") for count in range(1, 7)},
    **dict.fromkeys(("Z", "ZZ", "ZZZ", "xx"), ("%z", _OFFSET % "")),
    **dict.fromkeys(("X", "XX"), ("%z", f"(?:Z|{_OFFSET % ''})")),
    "xxx": ("%z", _OFFSET % ":"), "XXX": ("%z", f"(?:Z|{_OFFSET % ':'})"),
}  # fmt: skip


def _native_writing(pattern: str, zone: str) -> str | None:
    """Translate a pattern for `strftime`, if that can be done."""
    is_fixed, parts = time_zone(zone).utcoffset(None) is not None, []
    for letter, text in tokens(pattern):
        if not letter:
            parts.append(text.replace("%", "%%"))
        elif text in _WRITTEN:
            parts.append(_WRITTEN[text])
        elif letter in "XxZ" and is_fixed:
            parts.append(formatter(text, zone)(0))
        elif letter not in "[]":
            return None
    return "".join(parts) or None


def _native_reading(pattern: str) -> tuple[str, str] | None:
    """Translate a pattern for `strptime`, with a regex of the texts that it reads as Java does."""
    parts = tokens(pattern)
    letters = [token.letter for token in parts if token.letter]
    if (
        "y" not in letters
        or len({letter.lower() if letter in "Hh" else letter for letter in letters}) < len(letters)
        or ("h" in letters) != ("a" in letters)
    ):
        return None
    native, regex = "", ""
    for at, (letter, text) in enumerate(parts):
        if not letter and text.isascii() and text.isprintable() and not re.search(r"\d", text):
            native, regex = native + text.replace("%", "%%"), regex + re.escape(text)
            continue
        # A number with no fixed width must end at something that is not a number.
        is_open = (len(text) == 1 and letter in "MdHhms") or letter == "S"
        following = parts[at + 1].letter if at + 1 < len(parts) else ""
        if not letter or text not in _READ or (is_open and following not in "aZXx"):
            return None
        native, regex = native + _READ[text][0], regex + _READ[text][1]
    return native, regex


@builtin("date_format", takes=[TIMESTAMP, STRING])
def _format(env: Env, time: Expr, pattern: Expr) -> Expr:
    def written(instant: Expr) -> Expr:
        slow = b.kernel(times.formatted, STRING, micros_of(instant), pattern, constants=[env.zone])
        if not isinstance(pattern, Literal) or pattern.value is None:
            return slow
        formatter(pattern.value, env.zone)  # A wrong pattern is reported before the job runs.
        if (native := _native_writing(pattern.value, env.zone)) is None:
            return slow
        args = zones.to_clock(instant, env.zone), b.literal(native, STRING)
        quick = b.op("strftime({0}, {1})", STRING, *args)
        is_far = b.test("({0} < TIMESTAMP '0001-01-02' OR {0} > TIMESTAMP '9999-12-31')", instant)
        return b.when(is_far, _far_year(args[0], native) or slow, quick)

    return b.let(time, written)


def _far_year(clock: Expr, native: str) -> Expr | None:
    """Java writes a year with its sign if it is negative, or too long for its letters."""
    if "%%" in native or "%y" in native:
        return None
    year = (
        "CASE WHEN year({0}) > 9999 THEN '+' || year({0}) "
        "ELSE printf('%s%04d', CASE WHEN year({0}) < 0 THEN '-' ELSE '' END, abs(year({0}))) END"
    )
    parts = native.split("%Y")
    texts = (f"strftime({{0}}, {{{at}}})" if part else "''" for at, part in enumerate(parts, 1))
    template = f"({f' || {year} || '.join(texts)})"
    return b.op(template, STRING, clock, *(b.literal(part, STRING) for part in parts))


@builtin("from_unixtime", takes=[LONG, STRING], defaults=[_USUAL])
def _from_unix_time(env: Env, seconds: Expr, pattern: Expr = _USUAL_PATTERN) -> Expr:
    # Java lets the product wrap around.
    product = b.op(f"(CAST({{0}} AS HUGEINT) * {SECOND})", LONG, seconds)
    return b.retyped(_format(env, of_micros(wrapped(product, LONG)), pattern), STRING, True)


def _parsed(env: Env, text: Expr, pattern: Expr, kind: t.DataType) -> Expr:
    zone = env.zone if kind == TIMESTAMP else None
    attempt = of_micros(b.kernel(times.parsed, LONG, text, pattern, constants=[zone]), kind)
    if env.options.legacy_times:
        attempt = b.first_present(attempt, _beyond_legacy(env, text, pattern, kind))
    if env.ansi and not env.function.startswith("try_"):
        failure = env.fail(
            kind, errors.DateTimeException, "CANNOT_PARSE_TIMESTAMP", "Text '", text,
            "' could not be parsed by the pattern '", pattern,
            "'. Use try_to_timestamp or try_to_date to get NULL for such values",
        )  # fmt: skip
        attempt = b.first_present(attempt, b.unless_null(pattern, failure))
    attempt = b.retyped(b.unless_null(text, attempt), kind, True)
    if not isinstance(pattern, Literal) or pattern.value is None:
        return attempt
    parser(pattern.value, zone)  # A wrong pattern is reported before the job runs.
    native = _native_reading(pattern.value)
    has_offset = any(token.letter in ("Z", "X", "x") for token in tokens(pattern.value))
    if native is None or (has_offset and not zone):
        return attempt
    template = "(CASE WHEN regexp_full_match({0}, {2}) THEN try_strptime({0}, {1}) END)"
    quick = b.op(template, kind, text, *(b.literal(each, STRING) for each in native), nullable=True)
    if has_offset:
        quick = of_micros(micros_of(quick))
    elif zone:
        quick = b.let(quick, lambda clock: zones.to_instant(clock, zone))
    return b.first_present(quick, attempt)


def _beyond_legacy(env: Env, text: Expr, pattern: Expr, kind: t.DataType) -> Expr:
    """The old parser is lenient, so a text with digits that does not fit has no sure answer."""
    advice = f"unset {TIME_PARSER_POLICY}"
    for token in tokens(constant(env, pattern, "a pattern") or ""):
        if token.text == "yy" or (token.letter == "S" and token.text != "SSS"):
            env.refuse(f"{token.text} in a pattern of the LEGACY parser", advice)
    failure = env.fail(
        kind, errors.SparkUpgradeException, "INCONSISTENT_BEHAVIOR_CROSS_VERSION", "Text '", text,
        "' does not fit the pattern '", pattern, "' exactly, and minispark does not have the "
        f"LEGACY parser. Make the pattern fit, or {advice}",
    )  # fmt: skip
    return b.when(b.test(r"regexp_matches({0}, '\pN')", text), failure, b.literal(None, kind))


def _read(env: Env, value: Expr, pattern: Expr, kind: t.DataType) -> Expr:
    """Parse text. A date or a timestamp needs no pattern."""
    if isinstance(value.type, t.DatetimeType):
        return cast(env, value, kind)
    return b.let(implicit(env, value, STRING), lambda text: _parsed(env, text, pattern, kind))


@builtin(
    "to_timestamp", "try_to_timestamp", "to_timestamp_ltz", "to_timestamp_ntz", "to_date",
    "try_to_date", takes=[None, STRING],
)  # fmt: skip
def _to_time(env: Env, value: Expr, pattern: Expr | None = None) -> Expr:
    is_date, is_try = env.function.endswith("date"), env.function.startswith("try_")
    kind = TIMESTAMP_NTZ if env.function.endswith("ntz") else TIMESTAMP
    if pattern is not None:
        time = _read(env, value, pattern, kind)
        result = cast(env, time, DATE) if is_date else time
    else:
        if is_date or kind == TIMESTAMP_NTZ or not isinstance(value.type, t.NumericType):
            value = implicit(env, value, (STRING, t.DatetimeType))
        result = cast(env, value, DATE if is_date else kind, is_try)
    return b.retyped(result, result.type, True)


def _unix_name(*texts: str) -> str:
    return f"unix_timestamp({', '.join([*texts, *('current_timestamp()', _USUAL)[len(texts) :]])})"


@builtin("unix_timestamp", takes=[None, STRING], shown=_unix_name)
def _unix_time(env: Env, value: Expr | None = None, pattern: Expr = _USUAL_PATTERN) -> Expr:
    return _to_unix_time(env, value or now(env), pattern)


@builtin("to_unix_timestamp", takes=[None, STRING], defaults=[_USUAL])
def _to_unix_time(env: Env, value: Expr, pattern: Expr = _USUAL_PATTERN) -> Expr:
    time = value if value.type == TIMESTAMP_NTZ else _read(env, value, pattern, TIMESTAMP)
    return b.op(f"(epoch_us({{0}}) // {SECOND})", LONG, time, nullable=True)
