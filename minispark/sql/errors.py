"""The classes of `pyspark.errors`.

Each is made as `AnalysisException("no column x", errorClass="UNRESOLVED_COLUMN")`. Those that a
running job raises are also `JobFailed`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ..errors import AnalysisException, ClosureError, JobFailed, PySparkException

__all__ = [
    "AnalysisException",
    "ArithmeticException",
    "ArrayIndexOutOfBoundsException",
    "DateTimeException",
    "IllegalArgumentException",
    "NumberFormatException",
    "ParseException",
    "PySparkAssertionError",
    "PySparkAttributeError",
    "PySparkException",
    "PySparkImportError",
    "PySparkIndexError",
    "PySparkKeyError",
    "PySparkNotImplementedError",
    "PySparkPicklingError",
    "PySparkRuntimeError",
    "PySparkTypeError",
    "PySparkValueError",
    "PythonException",
    "QueryExecutionException",
    "SparkNoSuchElementException",
    "SparkRuntimeException",
    "SparkUpgradeException",
    "TempTableAlreadyExistsException",
    "UnknownException",
    "UnsupportedOperationException",
]


class ParseException(AnalysisException):
    """SQL or DDL is not well formed."""


class TempTableAlreadyExistsException(AnalysisException):
    """A view of that name exists."""


class IllegalArgumentException(PySparkException, ValueError):
    """An argument or an option has a value that cannot be used."""


class UnsupportedOperationException(PySparkException):
    """Spark itself does not allow the operation."""


class SparkNoSuchElementException(PySparkException):
    """A key, such as that of a setting, is not there."""


class UnknownException(PySparkException):
    """An error of no other class."""


class ArithmeticException(PySparkException, JobFailed):
    """A number overflowed or was divided by zero."""


class ArrayIndexOutOfBoundsException(PySparkException, JobFailed):
    """An index lies outside its array."""


class DateTimeException(PySparkException, JobFailed):
    """A value is not a valid date or time."""


class NumberFormatException(IllegalArgumentException, JobFailed):
    """A string is not a valid number."""


class PythonException(PySparkException, JobFailed):
    """A function of the program raised an error."""


class QueryExecutionException(PySparkException, JobFailed):
    """A query failed as it ran."""


class SparkRuntimeException(PySparkException, JobFailed):
    """An expression cannot be evaluated for some row."""


class SparkUpgradeException(PySparkException, JobFailed):
    """Older versions of Spark would give another answer for some row."""


class PySparkAssertionError(PySparkException, AssertionError):
    """`data` holds the pairs of rows that differ, if the comparison was asked to keep them."""

    def __init__(
        self,
        message: str | None = None,
        errorClass: str | None = None,
        messageParameters: dict[str, str] | None = None,
        data: Iterable[Any] | None = None,
    ) -> None:
        super().__init__(message, errorClass, messageParameters)
        self.data = data


class PySparkAttributeError(PySparkException, AttributeError):
    pass


class PySparkImportError(PySparkException, ImportError):
    pass


class PySparkIndexError(PySparkException, IndexError):
    pass


class PySparkKeyError(PySparkException, KeyError):
    pass


class PySparkNotImplementedError(PySparkException, NotImplementedError):
    pass


class PySparkPicklingError(PySparkException, ClosureError):
    pass


class PySparkRuntimeError(PySparkException, RuntimeError):
    pass


class PySparkTypeError(PySparkException, TypeError):
    pass


class PySparkValueError(PySparkException, ValueError):
    pass
