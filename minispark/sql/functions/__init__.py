"""`pyspark.sql.functions`: the functions that make columns, with one module for each family."""

# ruff: noqa: F403
from __future__ import annotations

from types import FunctionType as _FunctionType

from ..udf import ArrowUDFType as ArrowUDFType
from ..udf import PandasUDFType as PandasUDFType
from ..udf import arrow_udf as arrow_udf
from ..udf import pandas_udf as pandas_udf
from ..udf import udf as udf
from . import _calls
from .aggregates import *
from .collections import *
from .core import *
from .dates import *
from .json import *
from .maths import *
from .strings import *

# A star brings along whatever a family imported. Only the functions that it made are public.
__all__ = ["ArrowUDFType", "PandasUDFType", "arrow_udf", "pandas_udf", "udf"]
__all__ += sorted(
    name
    for name, value in globals().items()
    if isinstance(value, _FunctionType)
    and value.__module__.startswith(__name__)
    and name not in vars(_calls)
    and not name.startswith("_")
)
