"""Dense matrices of doubles."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ..unsupported import Refusal
from .vectors import Doubles, doubles, short_text

_SHOWN = 16
_NO_SPARSE = "it has dense matrices only. Use scipy.sparse"


class Matrix:
    __UDT__ = None
    """PySpark's mark of a class with a column type of its own, which DataFrames here refuse."""

    def __init__(self, numRows: int, numCols: int, isTransposed: bool = False) -> None:
        self.numRows = numRows
        self.numCols = numCols
        self.isTransposed = isTransposed


class DenseMatrix(Matrix):
    """Holds its values column by column, or row by row if it `isTransposed`."""

    def __init__(
        self, numRows: int, numCols: int, values: Iterable[float], isTransposed: bool = False
    ) -> None:
        super().__init__(numRows, numCols, isTransposed)
        self.values = doubles(values)
        if len(self.values) != numRows * numCols:
            # PySpark asserts this.
            raise AssertionError(f"{len(self.values)} values do not fill {numRows} by {numCols}")

    def toArray(self) -> Doubles:
        shape = self.numRows, self.numCols
        return np.asfortranarray(
            self.values.reshape(shape, order="C" if self.isTransposed else "F")
        )

    def asML(self) -> Self:
        return self

    toSparse = Refusal(_NO_SPARSE)

    def __getitem__(self, indices: tuple[int, int]) -> Any:
        row, column = indices
        if not (0 <= row < self.numRows and 0 <= column < self.numCols):
            raise IndexError(f"{indices} lies outside {self.numRows} by {self.numCols}")
        if self.isTransposed:
            return self.values[row * self.numCols + column]
        return self.values[column * self.numRows + row]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DenseMatrix) and np.array_equal(self.toArray(), other.toArray())

    def __str__(self) -> str:
        lines = repr(self.toArray()).removeprefix("array").splitlines()
        return "DenseMatrix" + f"\n{' ' * 6}".join(lines)

    def __repr__(self) -> str:
        texts = list(map(short_text, self.values[:_SHOWN]))
        if len(self.values) > _SHOWN:
            texts[_SHOWN // 2 :] = ["...", *map(short_text, self.values[-_SHOWN // 2 :])]
        shape = f"{self.numRows}, {self.numCols}"
        return f"DenseMatrix({shape}, [{', '.join(texts)}], {self.isTransposed})"


class Matrices:
    """Makes matrices."""

    @staticmethod
    def dense(numRows: int, numCols: int, values: Iterable[float]) -> DenseMatrix:
        return DenseMatrix(numRows, numCols, values)

    @staticmethod
    def fromML(mat: Matrix) -> Matrix:
        return mat

    sparse = Refusal(_NO_SPARSE)
