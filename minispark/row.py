"""`Row`: a tuple whose values can also be read by name."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, ClassVar, NoReturn

_CACHED_TYPES = 4096
# The descriptor of a namedtuple reads the tuple directly, where a property would call __getitem__.
_FieldGetter: Any = type(vars(namedtuple("_Probe", "field"))["field"])


class NoSuchField(KeyError, ValueError):
    """PySpark raises ValueError here, and code written for dicts expects KeyError."""

    def __str__(self) -> str:
        return str(self.args[0])


class Row(tuple[Any, ...]):
    """`Row(name="Ann", age=7)` is a record; `Row("name", "age")` makes records when called.

    A record's class is `row_type(names)`, so that a record is no larger than a tuple. The class's
    own attributes have double underscores, which leaves every other name free for a field.
    """

    __slots__ = ()
    __fields__: ClassVar[list[str]]
    __positions__: ClassVar[dict[str, int] | None] = None
    __maker__: ClassVar[_Maker]

    def __new__(cls, /, *values: Any, **fields: Any) -> Row:
        if values and fields:
            raise ValueError("a Row takes values by position or by name, not both")
        base: Any = cls if cls.__positions__ is None else cls.__base__
        if fields:
            return tuple.__new__(_named(base, tuple(fields)), fields.values())
        unnamed: Row = tuple.__new__(base, values)
        return unnamed

    def __call__(self, *values: Any) -> Row:
        """Make a record that has this row's items as the names of its fields."""
        if len(values) > len(self):
            raise ValueError(f"{self!r} names {len(self)} fields, but got {len(values)} values")
        return tuple.__new__(row_type(self[: len(values)]), values)

    def asDict(self, recursive: bool = False) -> dict[str, Any]:
        """Return the fields as a dict. With `recursive`, the Rows inside become dicts too."""
        if self.__positions__ is None:
            raise TypeError(f"{self!r} has no field names, so it cannot become a dict")
        return dict(zip(self.__fields__, map(_plain, self) if recursive else self, strict=True))

    def __getitem__(self, item: Any) -> Any:
        if isinstance(item, str):
            try:
                item = (self.__positions__ or {})[item]
            except KeyError:
                raise NoSuchField(_no_field(self, item)) from None
        return tuple.__getitem__(self, item)

    def __getattr__(self, name: str) -> Any:
        # A field has a descriptor, so only a program that calls this itself gets here for one.
        if name in (self.__positions__ or ()) and not name.startswith("__"):
            return self[name]
        raise AttributeError(_no_field(self, name))

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise RuntimeError("a Row is read-only; make another with Row(**{**row.asDict(), ...})")

    def __contains__(self, item: object) -> bool:
        if self.__positions__ is None:
            return tuple.__contains__(self, item)
        return item in self.__fields__

    def __reduce__(self) -> tuple[Any, ...]:
        if self.__positions__ is None:
            return Row, tuple(self)
        # Go through the class, since from Python 3.14 a partial binds like a method.
        return type(self).__maker__, (tuple(self),)

    def __repr__(self) -> str:
        if self.__positions__ is None:
            return f"<Row({', '.join(map(repr, self))})>"
        pairs = zip(self.__fields__, self, strict=True)
        return f"Row({', '.join(f'{name}={value!r}' for name, value in pairs)})"


class _Maker(partial[Row]):
    """Makes a record from its values. A pickle of many records holds the names only once, here."""

    def __reduce__(self) -> tuple[Any, ...]:
        return row_maker, (tuple(self.args[0].__fields__),)


def row_type(names: tuple[str, ...]) -> type[Row]:
    """Return the class of records with these fields. `tuple.__new__(cls, values)` makes one."""
    return _named(Row, names)


def row_maker(names: tuple[str, ...]) -> Callable[[Iterable[Any]], Row]:
    """Return the fastest function that makes a record with these fields from its values."""
    return row_type(names).__maker__


@lru_cache(maxsize=_CACHED_TYPES)
def _named(base: type[Row], names: tuple[str, ...]) -> type[Row]:
    positions: dict[str, int] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, position)
    members: dict[str, Any] = {
        name: _FieldGetter(position, name)
        for name, position in positions.items()
        if isinstance(name, str) and not name.startswith("__") and name != "asDict"
    }
    members.update(
        __slots__=(), __module__=base.__module__, __fields__=list(names), __positions__=positions
    )
    named: Any = type(base.__name__, (base,), members)
    named.__maker__ = _Maker(tuple.__new__, named)
    return named  # type: ignore[no-any-return]


def _no_field(row: Row, name: str) -> str:
    if row.__positions__ is None:
        return f"this Row has no field names, so it has no {name!r}"
    return f"this Row has no field {name!r}; its fields are {', '.join(map(repr, row.__fields__))}"


def _plain(value: Any) -> Any:
    if isinstance(value, Row):
        return value.asDict(recursive=True)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return value
