"""Dense and sparse vectors of doubles. They serve both `pyspark.ml` and `pyspark.mllib`."""

from __future__ import annotations

import operator
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]

_DENSE_TEXT = r"\[([^][]*)\]"
_SPARSE_TEXT = rf"\(\s*(\d+)\s*,\s*{_DENSE_TEXT}\s*,\s*{_DENSE_TEXT}\s*\)"


class Vector(ABC):
    """Vectors with the same elements are equal, however they are stored."""

    __UDT__ = None
    """PySpark's mark of a class with a column type of its own, which DataFrames here refuse."""

    @property
    @abstractmethod
    def values(self) -> Doubles:
        """The stored elements."""

    @abstractmethod
    def toArray(self) -> Doubles: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _nonzeros(self) -> tuple[NDArray[Any], Doubles]:
        """The positions of the elements that are not zero, and those elements."""

    def numNonzeros(self) -> int:
        return int(np.count_nonzero(self.values))

    def norm(self, p: Any) -> np.float64:
        return np.float64(np.linalg.norm(self.values, p))

    def asML(self) -> Self:
        return self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vector) or len(self) != len(other):
            return False
        return all(map(np.array_equal, self._nonzeros(), other._nonzeros()))

    def __hash__(self) -> int:
        positions, elements = self._nonzeros()
        # Bytes would hash differently in each process, and a NaN by its address.
        return hash((len(self), *positions.tolist(), *np.nan_to_num(elements).tolist()))

    def _operand(self, other: Any) -> Any:
        """Return a vector or an array, having checked that it is as long as this."""
        if hasattr(other, "toarray"):  # A column in one of SciPy's sparse formats.
            other = other.toarray().ravel()
        if not isinstance(other, Vector):
            other = np.asarray(other)
        if len(other) != len(self):
            # PySpark asserts this.
            raise AssertionError(f"dimension mismatch: {len(self)} and {len(other)}")
        return other


def _elementwise(operation: Callable[[Any, Any], Any], reflected: bool = False) -> Any:
    def method(self: DenseVector, other: Any) -> DenseVector:
        other = other.array if isinstance(other, DenseVector) else other
        operands = (other, self.array) if reflected else (self.array, other)
        return DenseVector(operation(*operands))

    return method


class DenseVector(Vector):
    """Holds every element in a NumPy array, whose other attributes it lends."""

    def __init__(self, ar: bytes | Iterable[float]) -> None:
        self.array: Doubles = np.frombuffer(ar) if isinstance(ar, bytes) else doubles(ar)

    @staticmethod
    def parse(s: str) -> DenseVector:
        if not (match := re.search(_DENSE_TEXT, s)):
            raise ValueError(f"{s!r} is not a dense vector such as '[1.0,2.0]'")
        return DenseVector(map(float, _items(match[1])))

    @property
    def values(self) -> Doubles:
        return self.array

    def toArray(self) -> Doubles:
        return self.array

    def dot(self, other: Any) -> Any:
        other = self._operand(other)
        if isinstance(other, SparseVector):
            return other.dot(self)
        return np.dot(self.array, other.array if isinstance(other, DenseVector) else other)

    def squared_distance(self, other: Any) -> Any:
        other = self._operand(other)
        difference = self.array - (other.toArray() if isinstance(other, Vector) else other)
        return np.dot(difference, difference)

    def _nonzeros(self) -> tuple[NDArray[Any], Doubles]:
        positions = np.flatnonzero(self.array)
        return positions, self.array[positions]

    def __len__(self) -> int:
        return len(self.array)

    def __iter__(self) -> Iterator[np.float64]:
        return iter(self.array)

    def __getitem__(self, item: Any) -> Any:
        return self.array[item]

    def __getattr__(self, name: str) -> Any:
        if name == "array":
            raise AttributeError(name)
        return getattr(self.array, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return DenseVector, (self.array.tobytes(),)

    def __deepcopy__(self, memo: object) -> DenseVector:
        return DenseVector(self.array.copy())

    def __str__(self) -> str:
        return _bracketed(self.array)

    def __repr__(self) -> str:
        return f"DenseVector([{', '.join(map(short_text, self.array))}])"

    def __neg__(self) -> DenseVector:
        return DenseVector(-self.array)

    __add__, __radd__ = _elementwise(operator.add), _elementwise(operator.add, True)
    __sub__, __rsub__ = _elementwise(operator.sub), _elementwise(operator.sub, True)
    __mul__, __rmul__ = _elementwise(operator.mul), _elementwise(operator.mul, True)
    __mod__, __rmod__ = _elementwise(operator.mod), _elementwise(operator.mod, True)
    __truediv__, __rtruediv__ = _elementwise(operator.truediv), _elementwise(operator.truediv, True)


class SparseVector(Vector):
    """Made from a size and then a dict, a list of pairs, or rising indices and their values."""

    def __init__(self, size: int, *args: Any) -> None:
        if len(args) == 1:
            pairs = sorted(args[0].items() if isinstance(args[0], Mapping) else args[0])
            args = [index for index, _ in pairs], [value for _, value in pairs]
        if len(args) != 2:
            raise AssertionError("give a dict, a list of pairs, or indices and values")
        self.size = int(size)
        if isinstance(args[0], bytes):
            args = np.frombuffer(args[0], np.int32), np.frombuffer(args[1])
        self.indices: NDArray[np.int32] = np.array(args[0], np.int32)
        self._values: Doubles = np.array(args[1], np.float64)
        # The classes of these errors are PySpark's.
        if len(self.indices) != len(self._values):
            raise AssertionError(f"{len(self.indices)} indices have {len(self._values)} values")
        if (self.indices[1:] <= self.indices[:-1]).any():
            raise TypeError(f"the indices {self.indices} must rise, with none repeated")
        if len(self.indices) and not (self.indices[0] >= 0 and self.indices[-1] < self.size):
            raise AssertionError(f"the indices {self.indices} must lie from 0 to {self.size - 1}")

    @staticmethod
    def parse(s: str) -> SparseVector:
        if not (match := re.search(_SPARSE_TEXT, s)):
            raise ValueError(f"{s!r} is not a sparse vector such as '(4,[0,2],[1.0,2.0])'")
        indices, values = list(map(int, _items(match[2]))), list(map(float, _items(match[3])))
        return SparseVector(int(match[1]), indices, values)

    @property
    def values(self) -> Doubles:
        return self._values

    @values.setter
    def values(self, values: Doubles) -> None:
        self._values = values

    def toArray(self) -> Doubles:
        array = np.zeros(self.size)
        array[self.indices] = self.values
        return array

    def dot(self, other: Any) -> Any:
        other = self._operand(other)
        if not isinstance(other, SparseVector):
            return np.dot(self.values, other[self.indices])
        _, here, there = np.intersect1d(self.indices, other.indices, True, True)
        return np.dot(self.values[here], other.values[there])

    def squared_distance(self, other: Any) -> Any:
        other = self._operand(other)
        if not isinstance(other, SparseVector):
            return DenseVector(self.toArray()).squared_distance(other)
        indices = np.union1d(self.indices, other.indices)
        difference = np.zeros(len(indices))
        difference[np.searchsorted(indices, self.indices)] = self.values
        difference[np.searchsorted(indices, other.indices)] -= other.values
        return np.dot(difference, difference)

    def _nonzeros(self) -> tuple[NDArray[Any], Doubles]:
        kept = self.values != 0
        return self.indices[kept], self.values[kept]

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[np.float64]:
        return iter(self.toArray())

    def __getitem__(self, index: int) -> np.float64:
        index = operator.index(index)
        if not -self.size <= index < self.size:
            raise IndexError(f"there is no index {index} in a vector of {self.size}")
        index %= self.size
        at = np.searchsorted(self.indices, index)
        stored = at < len(self.indices) and self.indices[at] == index
        return np.float64(self.values[at] if stored else 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseVector, (self.size, self.indices.tobytes(), self.values.tobytes())

    def __str__(self) -> str:
        return f"({self.size},{_bracketed(self.indices)},{_bracketed(self.values)})"

    def __repr__(self) -> str:
        pairs = zip(self.indices, map(short_text, self.values), strict=True)
        return f"SparseVector({self.size}, {{{', '.join(f'{i}: {v}' for i, v in pairs)}}})"


class Vectors:
    """Makes vectors."""

    @staticmethod
    def dense(*elements: Any) -> DenseVector:
        """Take the elements one by one, or as one sequence."""
        together = len(elements) == 1 and not np.isscalar(elements[0])
        return DenseVector(elements[0] if together else elements)

    @staticmethod
    def sparse(size: int, *args: Any) -> SparseVector:
        return SparseVector(size, *args)

    @staticmethod
    def zeros(size: int) -> DenseVector:
        return DenseVector(np.zeros(size))

    @staticmethod
    def norm(vector: Any, p: Any) -> np.float64:
        return as_vector(vector).norm(p)

    @staticmethod
    def squared_distance(v1: Any, v2: Any) -> Any:
        return as_vector(v1).squared_distance(v2)

    @staticmethod
    def parse(s: str) -> Vector:
        return SparseVector.parse(s) if "(" in s else DenseVector.parse(s)

    @staticmethod
    def stringify(vector: Vector) -> str:
        return str(vector)

    @staticmethod
    def fromML(vec: Vector) -> Vector:
        return vec


def as_vector(value: Any) -> DenseVector | SparseVector:
    if isinstance(value, DenseVector | SparseVector):
        return value
    if hasattr(value, "tocoo") and value.shape[1:] == (1,):  # One of SciPy's sparse columns.
        column = value.tocsc().sorted_indices()
        return SparseVector(column.shape[0], column.indices, column.data)
    if isinstance(value, str | bytes | Mapping) or not hasattr(value, "__len__"):
        raise TypeError(f"a {type(value).__name__} is not a vector; give a list of numbers")
    return DenseVector(value)


def doubles(values: Iterable[float]) -> Doubles:
    return np.asarray(list(values) if isinstance(values, Iterator) else values, np.float64)


def short_text(value: float) -> str:
    """Give at most four characters after the point, as PySpark's reprs do."""
    whole, point, fraction = str(round(value, 4)).partition(".")
    return whole + point + fraction[:4]


def _bracketed(values: NDArray[Any]) -> str:
    return f"[{','.join(map(str, values))}]"


def _items(text: str) -> list[str]:
    return [item for item in text.split(",") if item.strip()]
