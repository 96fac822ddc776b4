"""The errors for parts of PySpark that minispark leaves out, each saying what to use instead."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any, NoReturn

from .errors import MinisparkError

PYSPARK_VERSION = "4.3.0"

HADOOP_INPUT = (
    "Hadoop input formats need a JVM. Use textFile, binaryFiles, binaryRecords, pickleFile, "
    "csvFile, jsonFile or parquetFile"
)
HADOOP_OUTPUT = (
    "Hadoop output formats need a JVM. Use saveAsTextFile, saveAsPickleFile, saveAsCsvFile, "
    "saveAsJsonFile or saveAsParquetFile"
)
NOT_BUILT = "that part of Spark SQL is not built. Use other functions, a UDF or df.rdd"
JVM = (
    "there is no JVM. Use Python's logging for logs, pyarrow.fs for file systems, and "
    "sc._jsc.hadoopConfiguration() for S3 credentials"
)


class OutOfScope(MinisparkError, NotImplementedError):
    """The program uses a part of PySpark that minispark leaves out."""


class AttributeOutOfScope(OutOfScope, AttributeError):
    """Also an AttributeError, so that `hasattr` and inspecting tools work."""


def refusal(what: str, advice: str) -> str:
    return f"{what} is out of scope for minispark: {advice}"


class Refusal:
    """A method that PySpark has and minispark leaves out. Calling it says what to use."""

    def __init__(self, advice: str) -> None:
        self._advice = advice

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Callable[..., NoReturn]:
        return self

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise OutOfScope(refusal(self._name, self._advice))


class Absent:
    """A property that PySpark has and minispark leaves out. Reading it says what to use."""

    def __init__(self, advice: str) -> None:
        self._advice = advice

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Absent:
        if instance is None:
            return self
        raise AttributeOutOfScope(refusal(self._name, self._advice))


class JavaHandle:
    """An attribute through which PySpark reaches its JVM.

    `_jvm` and `_gateway` lead to log4j, and any other is refused.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        # That module is built on this one, and few programs need it.
        handles = import_module(".jvm", __package__).HANDLES
        if self._name not in handles:
            raise AttributeOutOfScope(refusal(self._name, JVM))
        return handles[self._name]
