"""The assertions of `pyspark.testing`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from difflib import ndiff
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from ..row import Row, row_maker
from . import types as t
from .errors import PySparkAssertionError, PySparkTypeError

__all__ = ["assertDataFrameEqual", "assertSchemaEqual"]

_ABSENT: Any = object()


class _Table(NamedTuple):
    schema: t.StructType | None
    """A list of rows has none."""
    rows: Sequence[Any]


class _Pair(NamedTuple):
    actual: Any
    expected: Any
    equal: bool


def assertSchemaEqual(
    actual: t.StructType,
    expected: t.StructType,
    ignoreNullable: bool = True,
    ignoreColumnOrder: bool = False,
    ignoreColumnName: bool = False,
) -> None:
    """Raise PySparkAssertionError, with the difference, unless the schemas are equal."""
    __tracebackhide__ = True
    schemas = []
    for name, schema in ("actual", actual), ("expected", expected):
        if not isinstance(schema, t.StructType):
            raise PySparkTypeError(
                f"{name} must be a StructType, not a {type(schema).__name__}", "NOT_EXPECTED_TYPE"
            )
        schemas.append(_rearranged(_Table(schema, []), ignoreColumnOrder, ignoreColumnName).schema)
    first, second = map(_outline, schemas) if ignoreNullable else schemas
    if first != second:
        difference = "\n".join(ndiff([repr(schemas[0])], [repr(schemas[1])]))
        raise PySparkAssertionError(
            f"Schemas do not match.\n--- actual\n+++ expected\n{difference}",
            "DIFFERENT_SCHEMA",
            {"error_msg": difference},
        )


def assertDataFrameEqual(
    actual: Any,
    expected: Any,
    checkRowOrder: bool = False,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    ignoreNullable: bool = True,
    ignoreColumnOrder: bool = False,
    ignoreColumnName: bool = False,
    ignoreColumnType: bool = False,
    maxErrors: int | None = None,
    showOnlyDiff: bool = False,
    includeDiffRows: bool = False,
) -> None:
    """Raise PySparkAssertionError, with the difference, unless the two hold the same rows.

    Each is a DataFrame, a pandas DataFrame or a list of Rows. Floats and decimals are equal when
    they differ by at most `atol + rtol * abs(expected)`.
    """
    __tracebackhide__ = True
    if actual is None and expected is None:
        return
    left, right = (
        _rearranged(_table(name, given, ignoreColumnType), ignoreColumnOrder, ignoreColumnName)
        for name, given in (("actual", actual), ("expected", expected))
    )
    if left.schema is not None and right.schema is not None:
        assertSchemaEqual(left.schema, right.schema, ignoreNullable)
    pairs = list(_pairs(left.rows, right.rows, checkRowOrder, rtol, atol))
    wrong = list(islice((at for at, pair in enumerate(pairs) if not pair.equal), maxErrors or None))
    if not wrong:
        return
    stopped = len(wrong) == maxErrors
    shown = (
        [pairs[at] for at in wrong] if showOnlyDiff else pairs[: wrong[-1] + 1 if stopped else None]
    )
    share = 100 * len(wrong) / max(len(left.rows), len(right.rows))
    text = f"Results do not match: ( {share:.5f} % )\n{_listing(shown)}"
    data = [tuple(None if row is _ABSENT else row for row in pairs[at][:2]) for at in wrong]
    raise PySparkAssertionError(
        text, "DIFFERENT_ROWS", {"error_msg": text}, data if includeDiffRows else None
    )


def _table(name: str, given: Any, as_text: bool) -> _Table:
    if isinstance(given, list):
        return _Table(None, given)
    if type(given).__module__.partition(".")[0] == "pandas" and hasattr(given, "itertuples"):
        make = row_maker(tuple(map(str, given.columns)))
        schema = t.StructType([t.StructField(str(label), t.NullType()) for label in given.columns])
        return _Table(schema, list(map(make, given.itertuples(index=False, name=None))))
    if not hasattr(given, "schema") or not hasattr(given, "collect"):
        raise PySparkAssertionError(
            f"{name} must be a DataFrame or a list of Rows, not a {type(given).__name__}",
            "INVALID_TYPE_DF_EQUALITY_ARG",
        )
    if not as_text:
        return _Table(given.schema, given.collect())
    texts = given.select([given[at].cast("string") for at in range(len(given.columns))])
    make = row_maker(tuple(given.columns))
    schema = t.StructType([t.StructField(column, t.StringType()) for column in given.columns])
    return _Table(schema, [make(map(_without_point, row)) for row in texts.collect()])


def _without_point(text: str | None) -> str | None:
    """Spell a whole number one way, so that 1.0 equals 1."""
    with suppress(ValueError, TypeError):
        number = float(text)  # type: ignore[arg-type]
        if number.is_integer() and abs(number) < 2**31:
            return str(int(number))
    return text


def _rearranged(table: _Table, by_name: bool, unnamed: bool) -> _Table:
    schema = table.schema
    if schema is None or not (by_name or unnamed):
        return table
    order = list(range(len(schema)))
    if by_name:
        order.sort(key=schema.names.__getitem__)
    fields = [schema[at] for at in order]
    if unnamed:
        fields = [t.StructField(str(at), f.dataType, f.nullable) for at, f in enumerate(fields)]
    make = row_maker(tuple(field.name for field in fields))
    return _Table(t.StructType(fields), [make(row[at] for at in order) for row in table.rows])


def _outline(kind: t.DataType | None) -> Any:
    """Reduce a type to what counts when nulls are ignored. Metadata and lengths then do not."""
    if isinstance(kind, t.StructType):
        return [(field.name, _outline(field.dataType)) for field in kind]
    if isinstance(kind, t.ArrayType):
        return "array", _outline(kind.elementType)
    if isinstance(kind, t.MapType):
        return "map", _outline(kind.keyType), _outline(kind.valueType)
    return kind if isinstance(kind, t.DecimalType) else type(kind)


def _pairs(
    actual: Sequence[Any], expected: Sequence[Any], in_order: bool, rtol: float, atol: float
) -> Iterator[_Pair]:
    if not in_order:
        actual, expected = sorted(actual, key=str), sorted(expected, key=str)
    if in_order or len(actual) == len(expected):
        for one, other in zip_longest(actual, expected, fillvalue=_ABSENT):
            yield _Pair(one, other, _close(one, other, rtol, atol))
        return
    # Merge the sorted rows, so that one missing row does not put all the later ones out of step.
    left, right = list(reversed(actual)), list(reversed(expected))
    while left or right:
        if left and right and _close(left[-1], right[-1], rtol, atol):
            yield _Pair(left.pop(), right.pop(), True)
        elif not right or (left and str(left[-1]) < str(right[-1])):
            yield _Pair(left.pop(), _ABSENT, False)
        else:
            yield _Pair(_ABSENT, right.pop(), False)


def _close(actual: Any, expected: Any, rtol: float, atol: float) -> bool:
    def both(cls: type) -> bool:
        return isinstance(actual, cls) and isinstance(expected, cls)

    # A test that passes under PySpark must pass here. So, as there, the longer of two Rows has its
    # last values ignored, and NaN is close to every float.
    if both(Row) or (both(list) and len(actual) == len(expected)):
        return all(_close(a, e, rtol, atol) for a, e in zip(actual, expected, strict=False))
    if both(dict) and actual.keys() == expected.keys():
        return all(_close(actual[key], expected[key], rtol, atol) for key in actual)
    if both(float):
        return not abs(actual - expected) > atol + rtol * abs(expected)
    if both(Decimal):
        return bool(abs(actual - expected) <= Decimal(atol) + Decimal(rtol) * abs(expected))
    return bool(actual == expected)


def _listing(pairs: Sequence[_Pair]) -> str:
    def side(title: str, at: int) -> str:
        lines = (f"{' ' if p.equal else '!'} {p[at]}" for p in pairs if p[at] is not _ABSENT)
        return "\n".join([f"*** {title} ***", *lines])

    return f"{side('actual', 0)}\n\n{side('expected', 1)}"
