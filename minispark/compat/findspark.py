"""findspark puts a Spark installation on the path. minispark needs none."""

from __future__ import annotations

import os


def init(*arguments: object, **keywords: object) -> None:
    """Does nothing, since `import pyspark` works already."""


def find() -> str:
    """The folder of minispark."""
    return os.path.dirname(os.path.dirname(__file__))
