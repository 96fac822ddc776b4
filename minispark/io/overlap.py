"""Overlaps the driver's requests to an object store, each of which costs a round trip."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeVar

from .filesystems.base import InputFile
from .paths import is_remote

T = TypeVar("T")
Item = TypeVar("Item", str, InputFile)

_THREADS = 16


def overlapped(function: Callable[[Item], T], items: Sequence[Item]) -> list[Callable[[], T]]:
    """Returns for each file or location a call that gives the function's result, or raises.

    Remote items are all dealt with now, on threads. A local one waits for its call.
    """
    locations = (item if isinstance(item, str) else item.location for item in items)
    if len(items) < 2 or not any(map(is_remote, locations)):
        return [partial(function, item) for item in items]
    from concurrent.futures import ThreadPoolExecutor  # A local job need not import this.

    pool = ThreadPoolExecutor(_THREADS)
    try:
        futures = [pool.submit(function, item) for item in items]
        pool.shutdown()
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    return [future.result for future in futures]


def overlapped_map(function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    return [result() for result in overlapped(function, items)]
