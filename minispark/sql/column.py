"""`Column`: an expression over the columns of a DataFrame. It is resolved when a method uses it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import TYPE_CHECKING, Any, NoReturn

from ..unsupported import JVM, AttributeOutOfScope, Refusal, refusal
from .ddl import parse_type
from .errors import (
    IllegalArgumentException,
    PySparkAttributeError,
    PySparkTypeError,
    PySparkValueError,
)
from .expressions import syntax as s
from .expressions.spelling import spelled
from .types import DataType

if TYPE_CHECKING:
    from .window import WindowSpec

Operator = Callable[["Column", Any], "Column"]


def column_node(column: Column | str, argument: str = "col") -> s.Syntax:
    """Return the expression of an argument in which a string is a column's name."""
    if isinstance(column, Column):
        return column._node
    if not isinstance(column, str):
        raise PySparkTypeError(
            f"Argument `{argument}` should be a Column or str, got {type(column).__name__}. "
            "For a constant, use lit.",
            "NOT_COLUMN_OR_STR",
        )
    if column == "*" or column.endswith(".*"):
        return s.Star(s.name_parts(column[:-2]) if column != "*" else ())
    return s.Name(s.name_parts(column))


def value_node(value: Any) -> s.Syntax:
    """Return the expression of an argument in which a string is a constant."""
    if isinstance(value, Column):
        return value._node
    if isinstance(value, list) or (type(value).__name__ == "ndarray" and value.ndim == 1):
        return s.Call("array", tuple(map(value_node, value)))
    return s.Value(value.value if isinstance(value, Enum) else value)


def flattened(arguments: Iterable[Any]) -> list[Any]:
    """Most methods take their columns one by one, or in one list."""
    given = list(arguments)
    return list(given[0]) if len(given) == 1 and isinstance(given[0], list | tuple | set) else given


def _operator(name: str, is_reflected: bool = False) -> Operator:
    def apply(self: Column, other: Any) -> Column:
        operands = self._node, value_node(other)
        return Column(s.Call(name, operands[::-1] if is_reflected else operands))

    return apply


def _test(name: str) -> Callable[[Column], Column]:
    return lambda self: Column(s.Call(name, (self._node,)))


def _order(ascending: bool, nulls_first: bool) -> Callable[[Column], Column]:
    return lambda self: Column(s.Order(self._node, ascending, nulls_first))


class Column:
    """Make one with `df["name"]`, `df.name`, or the functions of `pyspark.sql.functions`."""

    def __init__(self, node: s.Syntax) -> None:
        self._node = node

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __mod__, __rmod__ = _operator("%"), _operator("%", True)
    __pow__, __rpow__ = _operator("power"), _operator("power", True)
    __and__, __rand__ = _operator("and"), _operator("and")
    __or__, __ror__ = _operator("or"), _operator("or")
    __eq__, __ne__ = _operator("="), _operator("!=")  # type: ignore[assignment]
    __lt__, __le__, __gt__, __ge__ = map(_operator, ("<", "<=", ">", ">="))
    __neg__, __invert__ = _test("negative"), _test("not")
    eqNullSafe = _operator("<=>")
    bitwiseAND, bitwiseOR, bitwiseXOR = map(_operator, "&|^")
    contains, startswith, endswith = map(_operator, ("contains", "startswith", "endswith"))
    like, ilike, rlike = map(_operator, ("like", "ilike", "rlike"))
    isNull, isNotNull, isNaN = map(_test, ("isnull", "isnotnull", "isnan"))
    asc = asc_nulls_first = _order(True, True)
    desc = desc_nulls_last = _order(False, False)
    asc_nulls_last, desc_nulls_first = _order(True, False), _order(False, True)

    def getItem(self, key: Any) -> Column:
        """Take an array's element, counting from 0, a map's value or a struct's field."""
        return Column(s.Item(self._node, value_node(key)))

    def getField(self, name: Any) -> Column:
        return self.getItem(name)

    def __getitem__(self, key: Any) -> Column:
        """A slice is `substr(start, stop)`, as in PySpark."""
        if not isinstance(key, slice):
            return self.getItem(key)
        if key.step is not None:
            raise PySparkValueError("A slice of a column cannot have a step.", "SLICE_WITH_STEP")
        return self.substr(key.start, key.stop)

    def __getattr__(self, name: str) -> Column:
        if name == "_jc":
            raise AttributeOutOfScope(refusal("Column._jc", JVM))
        if name.startswith("__") or name == "_node":
            raise PySparkAttributeError(f"a Column has no {name}", "CANNOT_ACCESS_TO_DUNDER")
        return self.getItem(name)

    def withField(self, fieldName: str, col: Column) -> Column:
        """Add a field to a struct, or replace one."""
        return Column(s.Call("with field", (self._node, s.Value(fieldName), _required(col))))

    def dropFields(self, *fieldNames: str) -> Column:
        node = self._node
        for name in fieldNames:
            node = s.Call("drop field", (node, s.Value(name)))
        return Column(node)

    def substr(self, startPos: int | Column, length: int | Column) -> Column:
        """Take `length` characters from `startPos`, which counts from 1."""
        return Column(s.Call("substr", (self._node, value_node(startPos), value_node(length))))

    def isin(self, *cols: Any) -> Column:
        values = flattened(cols)
        if len(values) == 1 and hasattr(type(values[0]), "_as_subquery"):
            return Column(values[0]._as_subquery("in", (self._node,)))
        return Column(s.Call("in", (self._node, *map(value_node, values))))

    def between(self, lowerBound: Any, upperBound: Any) -> Column:
        """Both bounds are included."""
        return self.__ge__(lowerBound) & self.__le__(upperBound)

    def alias(self, *alias: str, metadata: Mapping[str, Any] | None = None) -> Column:
        if not alias or not all(isinstance(name, str) for name in alias):
            raise PySparkTypeError("An alias should be a str.", "NOT_STR")
        return Column(s.Alias(self._node, alias, metadata))

    name = alias

    def cast(self, dataType: DataType | str) -> Column:
        return Column(s.Cast(self._node, as_type(dataType)))

    astype = cast

    def try_cast(self, dataType: DataType | str) -> Column:
        """Like `cast`, with a null for a value that cannot be cast."""
        return Column(s.Cast(self._node, as_type(dataType), is_try=True))

    def when(self, condition: Column, value: Any) -> Column:
        return self._continued("when", _required(condition), value_node(value))

    def otherwise(self, value: Any) -> Column:
        return self._continued("otherwise", value_node(value))

    def over(self, window: WindowSpec) -> Column:
        if not hasattr(type(window), "_applied_to"):
            raise PySparkTypeError("Argument `window` should be a WindowSpec.", "NOT_WINDOWSPEC")
        return Column(window._applied_to(self._node))

    outer = Refusal("write the correlated subquery in spark.sql, or as a join")

    def transform(self, f: Callable[[Column], Column]) -> Column:
        return f(self)

    def __bool__(self) -> NoReturn:
        raise PySparkValueError(
            "Cannot convert column into bool: write &, | and ~ in place of and, or and not, with "
            "brackets around each comparison.",
            "CANNOT_CONVERT_COLUMN_INTO_BOOL",
        )

    def __contains__(self, item: object) -> NoReturn:
        raise PySparkValueError(
            "Cannot apply 'in' to a column: use contains, array_contains or isin.",
            "CANNOT_APPLY_IN_FOR_COLUMN",
        )

    def __iter__(self) -> NoReturn:
        raise PySparkTypeError("Column is not iterable.", "NOT_ITERABLE")

    def __repr__(self) -> str:
        return f"Column<'{spelled(self._node)}'>"

    def _continued(self, method: str, *more: s.Syntax) -> Column:
        node = self._node
        if not isinstance(node, s.Call) or node.name != "when" or len(node.args) % 2:
            raise IllegalArgumentException(f"{method}() can only follow when(), before otherwise()")
        return Column(s.Call("when", (*node.args, *more)))


def as_type(kind: DataType | str) -> DataType:
    if not isinstance(kind, DataType | str):
        raise PySparkTypeError(
            f"A type should be a DataType or str, got {type(kind).__name__}.", "NOT_DATATYPE_OR_STR"
        )
    return parse_type(kind) if isinstance(kind, str) else kind


def _required(column: Column) -> s.Syntax:
    if not isinstance(column, Column):
        raise PySparkTypeError(f"A Column is needed, got {type(column).__name__}.", "NOT_COLUMN")
    return column._node
