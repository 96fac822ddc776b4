"""DataFrames and SQL, as in `pyspark.sql`.

A query goes through `analysis` to a `logical` plan, through the `optimizer` and the `physical`
planner to the engine's own stages, and runs in the `runtime` of each task.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

# Loaded on first use, so that importing the types does not load Arrow.
_HOMES = {
    "Catalog": ".catalog",
    "Column": ".column",
    "DataFrame": ".dataframe",
    "DataFrameNaFunctions": ".na",
    "DataFrameReader": ".sources.reader",
    "DataFrameStatFunctions": ".stat",
    "DataFrameWriter": ".sources.writer",
    "GroupedData": ".group",
    "Row": "..row",
    "SQLContext": ".session",
    "SparkSession": ".session",
    "UDFRegistration": ".udf",
    "Window": ".window",
    "WindowSpec": ".window",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
