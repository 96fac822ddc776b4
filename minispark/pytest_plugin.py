"""Gives pytest the fixture `minispark_context`. Until a test asks for it, nothing is loaded."""

from __future__ import annotations

from collections.abc import Iterator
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
