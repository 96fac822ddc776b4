"""Applies a window to a function, and checks its frame."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from .. import types as t
from ..expressions import build as b
from ..expressions.build import Env
from ..expressions.typed import AggregateCall, Expr, Frame, RankingCall, WindowCall

_WHOLE, _SO_FAR = Frame("ROWS", None, None), Frame("RANGE", None, 0)


def over(
    env: Env, function: Expr, keys: Sequence[Expr], orders: Sequence[Expr], frame: Frame | None
) -> Expr:
    """A function of Spark's may be made of several aggregates, and each gets the window."""
    if not function.has(AggregateCall, RankingCall):
        env.reject(f'"{function.text}" cannot be used over a window', "UNSUPPORTED_EXPR_FOR_WINDOW")
    shown = frame or (_SO_FAR if orders else _WHOLE)
    frame = _checked(env, shown, orders) if frame else shown
    if isinstance(function, RankingCall):
        if not orders:
            env.reject(
                f"{function.text} requires window to be ordered; add orderBy to the window",
                "WINDOW_FUNCTION_FRAME_NOT_ORDERED",
            )
        if not function.takes_frame:
            frame, shown = None, _own_frame(function)

    def windowed(part: Expr) -> Expr | None:
        if not isinstance(part, AggregateCall | RankingCall):
            return None
        if isinstance(part, AggregateCall) and part.distinct:
            env.reject(
                "a distinct aggregate cannot be used over a window; use size of collect_set",
                "DISTINCT_WINDOW_FUNCTION_UNSUPPORTED",
            )
        if part.template in ("first({0}){over}", "last({0}){over}") and part.args[-1] != b.TRUE:
            # Over a window DuckDB has no FILTER for these. Their values are boxed, so never null.
            kept = b.when(part.args[-1], part.args[0], b.literal(None, part.type))
            template = part.template.replace("{0}", "{0} IGNORE NULLS")
            part = RankingCall(part.type, True, template, takes_frame=True, args=(kept,))
        return WindowCall(
            part.type, part.nullable, len(keys), len(orders), frame,
            function=replace(part, args=()), args=(*part.args, *keys, *orders),
        )  # fmt: skip

    clauses = [
        f"{words} {', '.join(value.text for value in values)} "
        for words, values in (("PARTITION BY", keys), ("ORDER BY", orders))
        if values
    ]
    bounds = f"{_bound(shown.start, 'PRECEDING')} AND {_bound(shown.end, 'FOLLOWING')}"
    text = f"{function.text} OVER ({''.join(clauses)}{shown.unit} BETWEEN {bounds})"
    return function.rewritten(windowed).named(text)


def _own_frame(function: RankingCall) -> Frame:
    """Return the frame that Spark shows in the name of a function that takes none."""
    if neighbour := re.match(r"(lag|lead)\(\{0\}, (-?\d+)", function.template):
        distance = int(neighbour[2]) * (-1 if neighbour[1] == "lag" else 1)
        return Frame("ROWS", distance, distance)
    return _SO_FAR if function.template.startswith("cume_dist") else Frame("ROWS", None, 0)


def _bound(distance: object, direction: str) -> str:
    if distance is None:
        return f"UNBOUNDED {direction}"
    return f"{distance} FOLLOWING" if distance else "CURRENT ROW"


def _checked(env: Env, frame: Frame, orders: Sequence[Expr]) -> Frame:
    start, end = (
        d.total_seconds() if isinstance(d, timedelta) else d for d in (frame.start, frame.end)
    )
    if start is not None and end is not None and start > end:
        env.reject(
            "the window's frame begins after it ends",
            "DATATYPE_MISMATCH.SPECIFIED_WINDOW_FRAME_WRONG_COMPARISON",
        )
    if frame.unit == "ROWS" or (frame.start is frame.end is None):
        return replace(frame, unit="ROWS")
    if not orders:
        env.reject("a range frame needs orderBy", "DATATYPE_MISMATCH.RANGE_FRAME_WITHOUT_ORDER")
    if not frame.start and not frame.end:
        return frame
    if len(orders) > 1:
        env.reject("a range frame takes one sort key", "DATATYPE_MISMATCH.RANGE_FRAME_MULTI_ORDER")
    is_time = any(isinstance(bound, timedelta) for bound in (frame.start, frame.end))
    kind = orders[0].type
    if kind != b.DATE and not isinstance(kind, t.DatetimeType if is_time else t.NumericType):
        env.reject(
            f'a range frame cannot measure distances in "{b.type_name(kind)}"',
            "DATATYPE_MISMATCH.RANGE_FRAME_INVALID_TYPE",
        )
    return frame
