"""Checks on arguments, made in the driver so that mistakes are reported where they are made."""

from __future__ import annotations

from typing import Any, TypeVar

R = TypeVar("R")


def partition_count(value: Any, name: str = "numPartitions") -> int | None:
    """None stays None, which means the default."""
    if value is None:
        return None
    if isinstance(value, str) or int(value) < 1:
        raise ValueError(f"{name} must be a number of at least 1, not {value!r}")
    return int(value)


def function(value: Any, name: str) -> None:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {type(value).__name__}")


def rdd(value: R) -> R:
    if not hasattr(value, "_node"):
        raise TypeError(f"expected an RDD, not {type(value).__name__}; see Context.parallelize")
    return value
