"""Defines `Column`, and the columns of constants, numbers, arrays, tuples, records and lists.

Columns never change, and `rows()` gives exactly the values and types that Python would have.
"""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise, repeat
from typing import Any, Self

import numpy as np

from ..batch import Batch
from ..resultiterable import ResultIterable
from ..row import row_type
from ..util.sizeof import size_of_items
from ..util.stored_pickles import tagged
from . import value_types
from .indexes import Array, Index, Mask, count_of, narrowed, offsets_of, spans

Concatenate = Callable[[Sequence["Column"]], "Column"]


class Column(Batch):
    """The base of all columns. A subclass pickles itself with `stored_pickles.tagged`."""

    __slots__ = ()
    is_columnar = True

    @property
    @abstractmethod
    def kind(self) -> Any:
        """A key that is equal for columns that `join` can put end to end."""

    @property
    def nbytes(self) -> int:
        """The size of the children. A column that has buffers of its own must override this."""
        return sum(child.nbytes for child in self.children)

    @abstractmethod
    def take(self, rows: Index | slice) -> Column: ...

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Any], concatenate: Concatenate) -> Column:
        """Joins columns of one kind. Their children may differ in kind, and use `concatenate`."""

    @property
    def children(self) -> Sequence[Column]:
        """The columns that hold the fields or the items of the rows."""
        return ()

    @property
    def makes_mutable_rows(self) -> bool:
        """Whether each row that `rows()` returns is itself a new mutable object."""
        return False

    @property
    def recipe(self) -> tuple[object, Sequence[Column]] | None:
        """For rows that are made of simpler columns: a constant that says how, and those."""
        return None

    def row(self, index: int) -> Any:
        return self.take(slice(index, index + 1)).rows()[0]

    def packed(self) -> Column:
        """Returns the same rows in a column that keeps no larger buffer alive."""
        return self

    def slices(self, length: int) -> Iterator[Column]:
        return (self.take(slice(start, start + length)) for start in range(0, len(self), length))

    def where(self, mask: Mask) -> Column:
        return self if mask.all() else self.take(np.flatnonzero(mask))


def has_plain_layout(array: Array) -> bool:
    """Tells whether NumPy treats the array just as it would treat a copy of it."""
    return array.flags.c_contiguous and min(array.strides, default=0) >= 0


class ConstantColumn(Column):
    """A column with the same object in every row."""

    __slots__ = ("length", "value")

    def __init__(self, value: Any, length: int) -> None:
        self.value = value
        self.length = length

    def __len__(self) -> int:
        return self.length

    @property
    def kind(self) -> Any:
        return ConstantColumn, id(self.value)

    @property
    def nbytes(self) -> int:
        return 8 * self.length

    def rows(self) -> list[Any]:
        return [self.value] * self.length

    def take(self, rows: Index | slice) -> ConstantColumn:
        return ConstantColumn(self.value, count_of(rows, self.length))

    @classmethod
    def join(cls, parts: Sequence[Self], concatenate: Concatenate) -> ConstantColumn:
        return ConstantColumn(parts[0].value, sum(map(len, parts)))

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("constant", self.value, self.length)


class _Dense(Column):
    __slots__ = ("data",)
    _tag: str

    def __init__(self, data: Array) -> None:
        self.data = data

    def __len__(self) -> int:
        return len(self.data)

    @property
    def kind(self) -> Any:
        return type(self), self.data.dtype.kind, self.data.shape[1:]

    @property
    def nbytes(self) -> int:
        return self.data.nbytes

    def take(self, rows: Index | slice) -> Self:
        return type(self)(self.data[rows] if isinstance(rows, slice) else self.data.take(rows, 0))

    @classmethod
    def join(cls, parts: Sequence[Self], concatenate: Concatenate) -> Self:
        return cls(np.concatenate([part.data for part in parts]))

    def rows(self) -> list[Any]:
        values: list[Any] = self.data.tolist()
        return values

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged(self._tag, self.data)


class NumberColumn(_Dense):
    """Python's ints, floats or bools, as int64, float64 or bool."""

    __slots__ = ()
    _tag = "numbers"

    def __reduce__(self) -> tuple[Any, ...]:
        narrow = narrowed(self.data) if self.data.dtype.kind == "i" else self.data
        return super().__reduce__() if narrow is self.data else tagged("narrow numbers", narrow)


def _widened(narrow: Array) -> NumberColumn:
    return NumberColumn(narrow.astype(np.int64))


class ArrayColumn(_Dense):
    """NumPy's own arrays or scalars, of one shape and dtype, stacked along a first axis."""

    __slots__ = ()
    _tag = "arrays"

    @property
    def makes_mutable_rows(self) -> bool:
        return self.data.ndim > 1

    def rows(self) -> list[Any]:
        return list(self.data) if self.data.ndim == 1 else [row.copy() for row in self.data]


class ObjectColumn(_Dense):
    """Built-in values that have no column of their own: huge ints, sets, parsed JSON."""

    __slots__ = ()
    _tag = "objects"

    @classmethod
    def of(cls, values: Sequence[Any]) -> ObjectColumn:
        return cls(np.fromiter(values, object, len(values)))

    @property
    def nbytes(self) -> int:
        return size_of_items(self.data.tolist())


class TupleColumn(Column):
    """Tuples of one length and class, with a column for each field."""

    __slots__ = ("cls", "fields")

    def __init__(self, fields: Sequence[Column], cls: Any = tuple) -> None:
        self.fields = fields
        self.cls = cls

    def __len__(self) -> int:
        return len(self.fields[0])

    @property
    def kind(self) -> Any:
        return self.cls, len(self.fields)

    @property
    def children(self) -> Sequence[Column]:
        return self.fields

    def rows(self) -> list[Any]:
        rows = zip(*(field.rows() for field in self.fields), strict=True)
        return list(rows if self.cls is tuple else map(tuple.__new__, repeat(self.cls), rows))

    def take(self, rows: Index | slice) -> TupleColumn:
        return TupleColumn([field.take(rows) for field in self.fields], self.cls)

    def packed(self) -> TupleColumn:
        return TupleColumn([field.packed() for field in self.fields], self.cls)

    @classmethod
    def join(cls, parts: Sequence[Self], concatenate: Concatenate) -> TupleColumn:
        columns = zip(*(part.fields for part in parts), strict=True)
        return TupleColumn([concatenate(field) for field in columns], parts[0].cls)

    def __reduce__(self) -> tuple[Any, ...]:
        if value_types.is_row_type(self.cls):  # A `Row` class has no name that pickle could find.
            return tagged("rows", self.fields, tuple(self.cls.__fields__))
        return tagged("tuples", self.fields, self.cls)


def _of_rows(fields: Sequence[Column], names: tuple[str, ...]) -> TupleColumn:
    return TupleColumn(fields, row_type(names))


@functools.lru_cache(maxsize=256)
def _dict_maker(names: tuple[str, ...]) -> Any:
    """Returns a function from values to a dict. A display is much faster than `dict(zip(...))`."""
    numbers = range(len(names))
    parameters, items = (", ".join(map(text.format, numbers)) for text in ("v{}", "k{0}: v{0}"))
    return eval(f"lambda {parameters}: {{{items}}}", {f"k{n}": names[n] for n in numbers})


class RecordColumn(Column):
    """Instances of one class, or dicts, that have the same fields in the same order."""

    __slots__ = ("cls", "names", "values")

    def __init__(self, names: tuple[str, ...], values: TupleColumn, cls: Any) -> None:
        self.names = names
        self.values = values
        self.cls = cls

    def __len__(self) -> int:
        return len(self.values)

    @property
    def kind(self) -> Any:
        return self.cls, self.names

    @property
    def children(self) -> Sequence[Column]:
        return self.values.fields

    @property
    def makes_mutable_rows(self) -> bool:
        return self.cls is not slice

    def rows(self) -> list[Any]:
        if self.cls is dict:
            return list(map(_dict_maker(self.names), *(field.rows() for field in self.children)))
        if not value_types.is_plain_class(self.cls):
            return list(map(self.cls, *(field.rows() for field in self.values.fields)))
        instances = list(map(object.__new__, repeat(self.cls, len(self))))
        if self.names:
            dicts = RecordColumn(self.names, self.values, dict).rows()
            deque(map(setattr, instances, repeat("__dict__"), dicts), 0)
        return instances

    def take(self, rows: Index | slice) -> RecordColumn:
        return RecordColumn(self.names, self.values.take(rows), self.cls)

    def packed(self) -> RecordColumn:
        return RecordColumn(self.names, self.values.packed(), self.cls)

    @classmethod
    def join(cls, parts: Sequence[Self], concatenate: Concatenate) -> RecordColumn:
        values = TupleColumn.join([part.values for part in parts], concatenate)
        return RecordColumn(parts[0].names, values, parts[0].cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("records", self.names, self.values, self.cls)


class ListColumn(Column):
    """Lists, tuples or `ResultIterable`s of any length. Each row is a range of one item column."""

    __slots__ = ("_ends", "_items", "_starts", "cls")

    def __init__(self, items: Column, starts: Index, ends: Index, cls: Any = list) -> None:
        self._items = items
        self._starts = starts
        self._ends = ends
        self.cls = cls

    @classmethod
    def of(cls, items: Column, lengths: Index, row_class: Any = list) -> ListColumn:
        offsets = offsets_of(lengths)
        return ListColumn(items, offsets[:-1], offsets[1:], row_class)

    def __len__(self) -> int:
        return len(self._starts)

    @property
    def kind(self) -> Any:
        return ListColumn, self.cls

    @property
    def nbytes(self) -> int:
        share = int(self.lengths().sum()) / max(1, len(self._items))
        return int(self._items.nbytes * share) + 16 * len(self)

    def lengths(self) -> Index:
        return self._ends - self._starts

    def owners(self) -> Index:
        """Returns the row to which each item of `flat()` belongs."""
        return np.repeat(np.arange(len(self)), self.lengths())

    def item(self, positions: Any) -> Column:
        """Returns from each row the item at the given position, which must be in range."""
        return self._items.take(self._starts + positions)

    def window(self, starts: Any, ends: Any) -> ListColumn:
        """Returns a slice of each row. The bounds must be in range."""
        return ListColumn(self._items, self._starts + starts, self._starts + ends, self.cls)

    def without_repeats(self) -> tuple[ListColumn, Index]:
        """Drops each row that is the very range of the one before, as a loop's outer values are.

        Also returns, for each of this column's rows, the row of the result that stands for it.
        """
        is_new = np.ones(len(self), bool)
        is_new[1:] = (self._starts[1:] != self._starts[:-1]) | (self._ends[1:] != self._ends[:-1])
        return self if is_new.all() else self.take(np.flatnonzero(is_new)), np.cumsum(is_new) - 1

    def flat(self) -> Column:
        """Returns the items of every row, in order."""
        if len(self) and np.array_equal(self._starts[1:], self._ends[:-1]):
            return self._items.take(slice(self._starts[0], self._ends[-1]))
        return self._items.take(spans(self._starts, self.lengths()))

    @property
    def children(self) -> Sequence[Column]:
        """The one child has every item that is held, once, including any that no row uses."""
        return (self._items,)

    @property
    def makes_mutable_rows(self) -> bool:
        return self.cls is list

    def with_items(self, items: Column) -> ListColumn:
        """Returns the same ranges of another column, which is as long as the one child."""
        return ListColumn(items, self._starts, self._ends, self.cls)

    def as_class(self, cls: Any) -> ListColumn:
        return ListColumn(self._items, self._starts, self._ends, cls)

    def rows(self) -> list[Any]:
        items, offsets = self.flat().rows(), offsets_of(self.lengths()).tolist()
        rows = [items[start:end] for start, end in pairwise(offsets)]
        return rows if self.cls is list else list(map(self.cls, rows))

    def take(self, rows: Index | slice) -> ListColumn:
        return ListColumn(self._items, self._starts[rows], self._ends[rows], self.cls)

    def packed(self) -> ListColumn:
        return ListColumn.of(self.flat().packed(), self.lengths(), self.cls)

    @classmethod
    def join(cls, parts: Sequence[ListColumn], concatenate: Concatenate) -> ListColumn:
        lengths = np.concatenate([part.lengths() for part in parts])
        return ListColumn.of(concatenate([part.flat() for part in parts]), lengths, parts[0].cls)

    def __reduce__(self) -> tuple[Any, ...]:
        return tagged("lists", self.flat(), narrowed(self.lengths()), self.cls)

    @property
    def is_indexable(self) -> bool:
        return self.cls is not ResultIterable
