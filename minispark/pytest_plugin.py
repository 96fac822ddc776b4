"""Gives pytest the fixture `minispark_context` and short tracebacks, and loads nothing unasked."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import TracebackType
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from .context import Context


@pytest.fixture(scope="session")
def minispark_context() -> Iterator[Context]:
    """A context on two cores, shared by the whole run. `MINISPARK_*` variables configure it."""
    from .context import Context

    with Context("local[2]", "pytest") as context:
        yield context


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    """Leave the engine's frames out of an error that it raised on purpose, as a script does."""
    errors = sys.modules.get("minispark.errors")
    if not call.excinfo or not errors or item.config.getoption("fulltrace", False):
        return
    if isinstance(error := call.excinfo.value, errors.MinisparkError):
        # pytest walks the chain itself, so it needs one that lacks those frames.
        call.excinfo = pytest.ExceptionInfo.from_exception(
            error.with_traceback(_without_ours(call.excinfo.tb))
        )


def _without_ours(first: TracebackType | None) -> TracebackType | None:
    from .serialization import is_ours

    theirs = []
    while first:
        if not is_ours(first.tb_frame.f_code.co_filename):
            theirs.append(first)
        first = first.tb_next
    for entry in reversed(theirs):
        first = TracebackType(first, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return first
