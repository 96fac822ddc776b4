"""Sends a task's result to the driver in parts, as it is made.

The executor then holds little of a large result, and the driver can end a job at its limit before
any more has arrived.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Generator, Iterator

from ..errors import too_large_a_result
from ..rpc import Message
from ..serialization import dumps_rows
from .failures import ResultTooLarge
from .task import Task

_PART_BYTES = 4 << 20


def deliver(task: Task, result: object, send: Callable[[Message], None]) -> bytes:
    """Sends all but the end of the result's pickle, and returns that end.

    A generator arrives as a list, which has the pickle of each of its items.
    """
    fragments = _as_list(result) if isinstance(result, Generator) else [dumps_rows(result)]
    held = bytearray()
    for fragment in fragments:
        task.result_bytes += len(fragment)
        check_size(task, task.result_bytes)
        for start in range(0, len(fragment), _PART_BYTES):
            if len(held) >= _PART_BYTES:
                send({"kind": "result part", "data": held})
                held = bytearray()
            held += memoryview(fragment)[start : start + _PART_BYTES]
    return bytes(held)


def check_size(task: Task, size: int) -> None:
    if task.max_result_bytes is not None and size > task.max_result_bytes:
        raise ResultTooLarge(too_large_a_result(task.max_result_bytes))


def _as_list(items: Iterator[object]) -> Iterator[bytes]:
    """Spells the pickle of a list by hand, since a pickler would hold on to every item."""
    yield pickle.PROTO + b"\5" + pickle.EMPTY_LIST
    for data in map(dumps_rows, items):
        yield pickle.BINBYTES8 + len(data).to_bytes(8, "little")
        yield data
        yield pickle.APPEND
    yield pickle.STOP
