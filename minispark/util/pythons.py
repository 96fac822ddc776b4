"""Tells whether the compiler knows the bytecode of the running Python."""

from __future__ import annotations

import functools
import sys

NEWEST_KNOWN = (3, 15)


def is_known() -> bool:
    return sys.version_info[:2] <= NEWEST_KNOWN


@functools.cache
def say_once_if_unknown() -> None:
    if not is_known():
        print(
            "minispark: this release compiles nothing on Python {}.{}, so functions run at "
            "Python's own speed; upgrade minispark, or use Python {}.{}".format(
                *sys.version_info[:2], *NEWEST_KNOWN
            ),
            file=sys.stderr,
        )
