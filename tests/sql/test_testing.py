from decimal import Decimal

import pytest

from minispark import Row
from minispark.sql.ddl import parse_schema
from minispark.sql.testing import assertDataFrameEqual, assertSchemaEqual


class Frame:
    def __init__(self, schema, *rows):
        self.schema = parse_schema(schema)
        self.columns = self.schema.names
        self.rows = [Row(*self.columns)(*row) for row in rows]

    def collect(self):
        return self.rows


@pytest.mark.parametrize(
    ("actual", "expected", "option"),
    [
        (Frame("a int, b double", (1, 2.0)), Frame("b double, a int", (2.0, 1)), "ColumnOrder"),
        (Frame("a int", (1,)), Frame("b int", (1,)), "ColumnName"),
        (Frame("a struct<b: int not null>"), Frame("a struct<b: int>"), "Nullable"),
    ],
)
def test_what_can_be_ignored(actual, expected, option):
    for check, arguments in (
        (assertDataFrameEqual, (actual, expected)),
        (assertSchemaEqual, (actual.schema, expected.schema)),
    ):
        check(*arguments, **{f"ignore{option}": True})
        with pytest.raises(AssertionError, match="DIFFERENT_SCHEMA"):
            check(*arguments, **{f"ignore{option}": False})


def test_the_order_of_rows_counts_only_on_request():
    frame, rows = Frame("a int", (1,), (2,)), [Row(a=2), Row(a=1)]
    assertDataFrameEqual(frame, rows)
    with pytest.raises(AssertionError, match=r"DIFFERENT_ROWS.*100\.00000 %"):
        assertDataFrameEqual(frame, rows, checkRowOrder=True)


@pytest.mark.parametrize("number", [float, Decimal])
def test_tolerance_reaches_into_nested_values(number):
    actual, expected = ([Row(a={"k": [Row(b=number(x))]})] for x in ("1.000001", "1"))
    assertDataFrameEqual(actual, expected)
    with pytest.raises(AssertionError):
        assertDataFrameEqual(actual, expected, rtol=1e-7)


def test_a_missing_row_is_the_only_difference_reported():
    rows = [Row(a=n) for n in range(4)]
    with pytest.raises(AssertionError) as caught:
        assertDataFrameEqual(rows[1:], rows, showOnlyDiff=True, includeDiffRows=True)
    assert caught.value.data == [(None, Row(a=0))]
    assert str(caught.value).endswith(
        "25.00000 % )\n*** actual ***\n\n*** expected ***\n! Row(a=0)"
    )


def test_the_report_stops_at_max_errors():
    with pytest.raises(AssertionError) as caught:
        assertDataFrameEqual([Row(a=1), Row(a=2)], [Row(a=3), Row(a=4)], maxErrors=1)
    assert "a=2" not in str(caught.value)


def test_other_arguments_are_refused():
    assertDataFrameEqual(None, None)
    with pytest.raises(AssertionError, match="INVALID_TYPE_DF_EQUALITY_ARG"):
        assertDataFrameEqual([], None)
    with pytest.raises(TypeError):
        assertSchemaEqual("a int", "a int")
