"""Python's syntax as functions, so that every operation in a kernel is a plain call."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Method:
    name: str

    def __call__(self, receiver: Any, /, *arguments: Any, **keywords: Any) -> Any:
        return getattr(receiver, self.name)(*arguments, **keywords)


@dataclass(frozen=True)
class Attribute:
    name: str

    def __call__(self, owner: Any) -> Any:
        return getattr(owner, self.name)


@dataclass(frozen=True)
class InPlace:
    """`a += b` and its kin. It is only applied where `a` is immutable."""

    operation: Callable[[Any, Any], Any]

    def __call__(self, left: Any, right: Any) -> Any:
        return self.operation(left, right)


@dataclass(frozen=True)
class Construct:
    """Makes a named tuple, a `Row` or a dataclass from the values of all its fields."""

    cls: type

    def __call__(self, *values: Any) -> Any:
        return tuple.__new__(self.cls, values) if issubclass(self.cls, tuple) else self.cls(*values)


@dataclass(frozen=True)
class Listed:
    """A built-in that gives an iterator, with the items as a list."""

    function: Callable[..., Iterable[Any]]

    def __call__(self, *arguments: Any, **keywords: Any) -> list[Any]:
        return list(self.function(*arguments, **keywords))


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def make_set(*items: Any) -> set[Any]:
    return set(items)


def make_dict(*keys_and_values: Any) -> dict[Any, Any]:
    return dict(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))


def concatenate(*parts: str) -> str:
    return "".join(parts)


def unpack(sequence: Any, count: int) -> tuple[Any, ...]:
    items = tuple(sequence)
    if len(items) != count:
        raise ValueError("wrong number of values to unpack")
    return items


def unpack_with_star(sequence: Any, before: int, after: int) -> list[Any]:
    items = list(sequence)
    if len(items) < before + after:
        raise ValueError("too few values to unpack")
    return items


def extension(items: Any) -> list[Any]:
    """What `+=` appends to a list."""
    if hasattr(items, "__array_interface__"):
        raise TypeError("an array is added to the list's items, which is left to Python")
    return list(items)


def sort_by(items: list[Any], keys: list[Any], reverse: bool) -> list[Any]:
    return [items[i] for i in sorted(range(len(keys)), key=keys.__getitem__, reverse=reverse)]
