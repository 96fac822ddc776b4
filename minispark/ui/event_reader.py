"""Finds and reads event logs. A line that is cut short or damaged costs only that line."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from typing import Any, TypeVar, get_args

import msgspec

from ..errors import InputError
from ..events import schema
from ..events.log import FORMAT, SUFFIX, VERSION, EventLog
from .model import Run

T = TypeVar("T")

_LONGEST_HEADER = 1 << 20
_EVENTS = {kind.__name__.lower(): kind for kind in get_args(schema.Event)}
# A number past these limits is damage, and would break the page's arithmetic.
_LARGEST = {"Seconds": 1e11, "Count": 2**62}


def find(path: str) -> list[str]:
    """Return that file, or the logs in that folder with the latest run first."""
    if not os.path.isdir(path):
        return [path]
    try:
        files = [os.path.join(path, name) for name in os.listdir(path) if name.endswith(SUFFIX)]
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    headers = {file: header for file in files if (header := _header_of(file))}
    if not headers:
        raise InputError(
            f"{path} holds no event log; a run writes one there if its event_log setting, "
            "or MINISPARK_EVENT_LOG, names that folder"
        )
    return sorted(headers, key=lambda file: (_started(headers[file]), file), reverse=True)


def is_log(path: str) -> bool:
    return _header_of(path) is not None


def read(path: str) -> Run:
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return _parse(file.readline(_LONGEST_HEADER), file, path)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def live(log: EventLog) -> Run:
    run = Run(_checked(log.header, schema.Header))
    recent, whole_since = log.snapshot()
    for event in recent:
        try:
            run.add(parse_event(event))
        except ValueError:
            run.damaged_lines += 1
    if run.stop is None:
        run.is_live, run.latest, run.progress = True, log.now(), log.progress.copy()
    run.begin_at(whole_since)
    return run


def parse_event(fields: Any) -> schema.Event:
    """Raises ValueError for anything but a valid event."""
    kind = _EVENTS.get(str(fields.get("event"))) if isinstance(fields, dict) else None
    if kind is None:
        raise ValueError("it is no known event")
    event: schema.Event = _checked(fields, kind)
    if isinstance(event, schema.Task) and any(abs(n) > 2**62 for n in event.metrics.values()):
        raise ValueError("a metric is out of range")
    times = event.python_seconds.values() if isinstance(event, schema.Task) else ()
    if not all(0 <= seconds <= _LARGEST["Seconds"] for seconds in times):
        raise ValueError("a function's time is out of range")
    return event


def _checked(fields: dict[str, Any], kind: type[T]) -> T:
    event = msgspec.convert(fields, kind)
    for name, annotation in kind.__annotations__.items():
        if annotation in _LARGEST and not 0 <= getattr(event, name) <= _LARGEST[annotation]:
            raise ValueError(f"`{name}` is out of range")
    return event


def _parse(first: str, others: Iterable[str], name: str) -> Run:
    header = _header(first)
    if header is None:
        raise InputError(f"{name} is not an event log of minispark's, or its first line is damaged")
    if isinstance(version := header.get("version"), int) and version > VERSION:
        raise InputError(
            f"{name} has version {version} of the format, and this minispark reads up to "
            f"{VERSION}; upgrade minispark to open it"
        )
    try:
        run = Run(_checked(header, schema.Header))
    except ValueError as error:
        raise InputError(f"the first line of {name} is damaged: {error}") from None
    for line in others:
        try:
            # msgspec's own parser refuses the lone surrogates that file names may hold.
            event = parse_event(json.loads(line))
        except (ValueError, RecursionError):
            run.damaged_lines += 1
        else:
            run.add(event)
    return run


def _header_of(path: str) -> dict[str, Any] | None:
    if not os.path.isfile(path):  # Opening a pipe would wait.
        return None
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return _header(file.readline(_LONGEST_HEADER))
    except OSError:
        return None


def _header(line: str) -> dict[str, Any] | None:
    try:
        header = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return header if isinstance(header, dict) and header.get("format") == FORMAT else None


def _started(header: dict[str, Any]) -> float:
    started = header.get("started")
    return started if isinstance(started, int | float) else 0
