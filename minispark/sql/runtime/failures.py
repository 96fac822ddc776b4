"""Turns DuckDB's errors into Spark's.

An error leaves DuckDB only as text. The errors that we raise inside it therefore carry their class,
their condition and the number of their place in the program between marks.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .. import errors
from ..errors import PySparkException

END = "\x1e"
_START = "\x1dminispark "
_MARKED = re.compile(rf"{_START}(\w+) ([\w.]*) (\d+) (.*){END}", re.DOTALL)
_OVERFLOW = re.compile(r"Out of Range Error: (.*)|Conversion Error: (.*out of range.*)")
_OWN_ERRORS = {
    "Map keys must be unique": ("DUPLICATED_MAP_KEY", "A map cannot have the same key twice"),
    "Map keys can not be NULL": ("NULL_MAP_KEY", "Cannot use null as map key"),
}


def opening(error: str, condition: str, site: int = 0) -> str:
    return f"{_START}{error} {condition} {site} "


def marked(error: PySparkException) -> str:
    condition = error.getCondition() or ""
    message = error.getMessage().removeprefix(f"[{condition}] ")
    return f"{opening(type(error).__name__, condition)}{message}{END}"


def spark_error(error: Exception, sites: Sequence[str]) -> PySparkException:
    text, where = str(error), f"\n  in the query at {sites[0]}"
    if (found := _MARKED.search(text)) and found[1] in errors.__all__:
        kind: type[PySparkException] = getattr(errors, found[1])
        if 0 < (site := int(found[3])) < len(sites):
            where = f"\n  at {sites[site]}"
        return kind(found[4] + where, found[2] or None)
    if overflow := _OVERFLOW.search(text):
        message = (overflow[1] or overflow[2]).rstrip("!")
        return errors.ArithmeticException(
            f"{message}. Cast to a wider type, or use a try_ function to get NULL{where}",
            "ARITHMETIC_OVERFLOW",
        )
    for sign, (condition, message) in _OWN_ERRORS.items():
        if sign in text:
            return errors.SparkRuntimeException(message + where, condition)
    if "Out of Memory Error" in text:
        return errors.QueryExecutionException(
            "A part of the query that cannot be spilled to disk, such as one group's collect_list, "
            f"does not fit in memory. Raise executor_memory{where}\n  {text.splitlines()[0]}"
        )
    return errors.QueryExecutionException(text.partition("\n\nLINE ")[0] + where)
