"""A function of the program's own, as a query holds it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Any

from ...plan.purity import Effects, effects_of
from ...serialization import Payload, call_site, pack
from ..errors import PySparkTypeError
from ..types import DataType, StructType


class Calling(Enum):
    """What the function is given, and what it returns."""

    ROW = "values, and a value"
    SERIES = "a batch of each column, and a batch of results"
    SERIES_ITERATOR = "an iterator of such batches, and an iterator of results"
    AGGREGATE = "all of a group's values, and one value"
    TABLES = "an iterator of tables, and an iterator of tables"
    GROUP = "a group as a table, and a table"


@dataclass(frozen=True, eq=False)
class PythonFunction:
    name: str
    code: Payload[Any]
    """Captured variables are frozen when the function is first used, as in PySpark."""
    returns: DataType
    calling: Calling
    uses_arrow: bool
    """True if a batch is Arrow's and not pandas'."""
    effects: Effects
    site: str

    @classmethod
    def of(
        cls, name: str, function: Any, returns: DataType, calling: Calling, uses_arrow: bool = False
    ) -> PythonFunction:
        effects = effects_of(function)
        return cls(name, pack(function), returns, calling, uses_arrow, effects, call_site())

    @classmethod
    def of_tables(
        cls, function: Any, returns: DataType, calling: Calling, uses_arrow: bool
    ) -> PythonFunction:
        if not isinstance(returns, StructType):
            raise PySparkTypeError(f"The schema should be a struct, not {returns}.", "NOT_STRUCT")
        name = getattr(function, "__name__", type(function).__name__)
        return cls.of(name, function, returns, calling, uses_arrow)
