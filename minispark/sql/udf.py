"""The program's own functions: `udf`, `pandas_udf`, `arrow_udf` and `spark.udf`."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from .. import unsupported
from ..unsupported import OutOfScope, refusal
from .column import Column, as_type, column_node
from .errors import PySparkTypeError
from .expressions import syntax as s
from .expressions.coercion import without_lengths
from .logical.python_function import Calling, PythonFunction
from .types import DataType, StringType


class PandasUDFType:
    SCALAR = 200
    GROUPED_MAP = 201
    GROUPED_AGG = 202
    SCALAR_ITER = 204


class ArrowUDFType:
    SCALAR = 250
    SCALAR_ITER = 251
    GROUPED_AGG = 252


_KINDS = {
    101: (Calling.ROW, False),
    PandasUDFType.SCALAR: (Calling.SERIES, False),
    PandasUDFType.GROUPED_MAP: (Calling.GROUP, False),
    PandasUDFType.GROUPED_AGG: (Calling.AGGREGATE, False),
    PandasUDFType.SCALAR_ITER: (Calling.SERIES_ITERATOR, False),
    ArrowUDFType.SCALAR: (Calling.SERIES, True),
    ArrowUDFType.SCALAR_ITER: (Calling.SERIES_ITERATOR, True),
    ArrowUDFType.GROUPED_AGG: (Calling.AGGREGATE, True),
}
"""PySpark's number for each way of calling a function, and whether it is with Arrow's arrays."""
_BATCH = re.compile(r"\b(Series|DataFrame|Array)\b")
_ITERATOR = re.compile("Itera|Generator")


class UserDefinedFunction:
    """Calling it on columns gives a column."""

    def __init__(
        self,
        func: Callable[..., Any],
        returnType: DataType | str = StringType(),  # noqa: B008
        name: str | None = None,
        calling: Calling = Calling.ROW,
        uses_arrow: bool = False,
    ) -> None:
        if not callable(func):
            raise PySparkTypeError(
                f"A udf needs a function, got {type(func).__name__}.", "NOT_CALLABLE"
            )
        functools.update_wrapper(self, func, updated=())
        self.func = func
        self.returnType = without_lengths(as_type(returnType))
        self.name = name or getattr(func, "__name__", type(func).__name__)
        self.deterministic = True
        self._calling = calling
        self._uses_arrow = uses_arrow
        self._frozen: PythonFunction | None = None

    def __call__(self, *args: Column | str, **kwargs: Column | str) -> Column:
        self.frozen()
        nodes = tuple(map(column_node, (*args, *kwargs.values())))
        return Column(s.UdfCall(self, nodes, tuple(kwargs)))

    def __get__(self, instance: Any, owner: type) -> Any:
        """In a class it binds like a method, since PySpark's is a plain function."""
        return self if instance is None else functools.partial(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.func, self.returnType, self.name, self._calling, self._uses_arrow)

    @property
    def evalType(self) -> int:
        own = self._calling, self._uses_arrow
        return next(number for number, kind in _KINDS.items() if kind == own)

    def asNondeterministic(self) -> UserDefinedFunction:
        """Have each call that is written run on its own, even where two have the same arguments."""
        self.deterministic = False
        return self

    def frozen(self) -> PythonFunction:
        if self._frozen is None:
            self._frozen = PythonFunction.of(
                self.name, self.func, self.returnType, self._calling, self._uses_arrow
            )
        return self._frozen if self.deterministic else replace(self._frozen)


def udf(
    f: Callable[..., Any] | DataType | str | None = None,
    returnType: DataType | str = StringType(),  # noqa: B008
    *,
    useArrow: bool | None = None,
) -> Any:
    """Make a function of columns from a function of values. It also works as a decorator."""
    if f is None or isinstance(f, str | DataType):
        return functools.partial(udf, returnType=returnType if f is None else f)
    hints = _hints(f)
    if len(hints) > 1 and all(re.search(r"\b(Series|Array)\b", hint) for hint in hints.values()):
        uses_arrow = "Array" in hints.get("return", "")
        return _on_batches(f, returnType, None, uses_arrow)
    return UserDefinedFunction(f, returnType)


def pandas_udf(f: Any = None, returnType: Any = None, functionType: int | None = None) -> Any:
    """Make a function of columns from one of pandas Series. Its annotations say its kind."""
    return _on_batches(f, returnType, functionType, uses_arrow=False)


def arrow_udf(f: Any = None, returnType: Any = None, functionType: int | None = None) -> Any:
    """Like `pandas_udf`, for a function of Arrow arrays."""
    return _on_batches(f, returnType, functionType, uses_arrow=True)


def _on_batches(f: Any, returns: Any, kind: int | None, uses_arrow: bool) -> Any:
    if f is None or isinstance(f, str | DataType):
        returns, kind = (returns, kind) if f is None else (f, kind or returns)
        return lambda function: _on_batches(function, returns, kind, uses_arrow)
    if returns is None:
        raise PySparkTypeError("The udf needs a returnType.", "CANNOT_BE_NONE")
    if kind is not None and kind not in _KINDS:
        raise OutOfScope(refusal(f"the function type {kind}", "use SCALAR or GROUPED_AGG"))
    calling, hints = _KINDS[kind][0] if kind else Calling.SERIES, _hints(f)
    if kind is None and (result := hints.pop("return", None)):
        calling = Calling.SERIES if _BATCH.search(result) else Calling.AGGREGATE
        calling = Calling.SERIES_ITERATOR if _ITERATOR.search(result) else calling
        if calling is Calling.AGGREGATE and any(map(_ITERATOR.search, hints.values())):
            raise OutOfScope(refusal("an aggregate of an iterator", "take the whole Series"))
    return UserDefinedFunction(f, returns, calling=calling, uses_arrow=uses_arrow)


def _hints(function: Any) -> dict[str, str]:
    """Annotations may be strings that name what is not imported, so they are read as text."""
    try:
        return {
            name: str(hint) for name, hint in inspect.getfullargspec(function).annotations.items()
        }
    except TypeError:
        return {}


class UDFRegistration:
    def __init__(self) -> None:
        self._functions: dict[str, UserDefinedFunction] = {}

    def register(
        self, name: str, f: Callable[..., Any], returnType: DataType | str | None = None
    ) -> UserDefinedFunction:
        """Let SQL call a function, or a udf, by this name."""
        if not isinstance(f, UserDefinedFunction):
            function = UserDefinedFunction(f, returnType or StringType(), name)
        elif returnType is None:
            function = UserDefinedFunction(f.func, f.returnType, name, f._calling, f._uses_arrow)
            function.deterministic = f.deterministic
        else:
            raise PySparkTypeError(
                "A udf has its return type already.", "CANNOT_SPECIFY_RETURN_TYPE_FOR_UDF"
            )
        function.frozen()
        self._functions[name.lower()] = function
        return function

    registerJavaFunction = unsupported.Refusal("there is no JVM. Write the function in Python")
    registerJavaUDAF = unsupported.Refusal("there is no JVM. Write the function in Python")
