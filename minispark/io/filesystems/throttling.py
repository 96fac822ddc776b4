"""Repeats the requests that an object store refuses because it gets too many."""

from __future__ import annotations

import random
import re
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

PATIENCE_SECONDS = 300.0
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 10.0
_NOTICE_SECONDS = 5.0
# Arrow gives the server's answer only as text. A server that cannot be reached is not among these.
_THROTTLED = re.compile(
    r"AWS Error (SLOW_DOWN|THROTTLING|SERVICE_UNAVAILABLE|INTERNAL_FAILURE)"
    r"|HTTP status (429|500|503)\b"
    r"|google::cloud::Status\((UNAVAILABLE|RESOURCE_EXHAUSTED): (?!.*CURL)",
    re.DOTALL,
)
# The program's own random numbers must not depend on how often a request was repeated.
_jitter = random.SystemRandom()


class ThrottledError(OSError):
    """The store refuses a request for now."""


def patiently(request: Callable[..., T], *arguments: Any, **options: Any) -> T:
    """Makes a request that is safe to repeat, with growing pauses while it is throttled."""
    began, pause, has_told = time.monotonic(), _FIRST_PAUSE_SECONDS, False
    while True:
        try:
            return request(*arguments, **options)
        except OSError as error:
            if not (isinstance(error, ThrottledError) or _THROTTLED.search(str(error))):
                raise
            waited = time.monotonic() - began
            if waited >= PATIENCE_SECONDS:
                problem = f"the object store has throttled a request for {waited:.0f} s"
                raise ThrottledError(f"{problem} ({error})") from None
        if waited >= _NOTICE_SECONDS and not has_told:
            print("minispark: the object store is throttling requests; waiting", file=sys.stderr)
            has_told = True
        # Executors that were refused together must not all come back together.
        time.sleep(_jitter.uniform(pause / 2, pause))
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


class Patient:
    """Stands for one of Arrow's file systems, and makes each of its requests `patiently`."""

    def __init__(self, system: Any) -> None:
        self._system = system

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._system, name)
        return partial(patiently, member) if callable(member) else member
