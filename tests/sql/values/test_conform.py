from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from minispark import OutOfScope
from minispark.sql.ddl import parse_schema
from minispark.sql.values.arrow_types import to_arrow_type
from minispark.sql.values.conform import from_table

NINE = datetime(2024, 1, 1, 9)
MIDNIGHT = datetime(2024, 1, 1, tzinfo=UTC)
TIMES = pa.map_(pa.large_string(), pa.struct([("t", pa.timestamp("s"))]))


@pytest.mark.parametrize(
    ("values", "arrow", "kind", "stored"),
    [
        ([255, None], pa.uint8(), "smallint", None),
        ([2**64 - 1], pa.uint64(), "decimal(20,0)", [Decimal(2**64 - 1)]),
        (["a", None], pa.dictionary(pa.int8(), pa.large_string()), "string", None),
        ([["a"], None, []], pa.large_list(pa.large_string()), "array<string>", None),
        ([[1, 2], None], pa.list_(pa.uint16(), 2), "array<int>", None),
        ([NINE, None], pa.timestamp("ns"), "timestamp", [MIDNIGHT, None]),
        (
            [{"a": {"t": NINE}, "b": None}, None],
            TIMES,
            "map<string,struct<t:timestamp>>",
            [[("a", {"t": MIDNIGHT}), ("b", None)], None],
        ),
    ],
)
def test_a_table_gets_sparks_types(values, arrow, kind, stored):
    if arrow is not None and pa.types.is_dictionary(arrow):
        array = pa.array(values * 2, arrow.value_type).dictionary_encode().cast(arrow)
    else:
        array = pa.array(values * 2, arrow)
    table = pa.table({"a": pa.chunked_array([array[:0], array[len(values) :]])})
    schema, (array,) = from_table(table, None, "Asia/Tokyo")
    array.validate(full=True)
    assert schema.simpleString() == f"struct<a:{kind}>"
    assert array.type == to_arrow_type(schema[0].dataType)
    assert array.to_pylist() == (stored or values)


def test_a_schema_casts_but_changes_no_value():
    table = pa.table({"a": [300, None]})
    assert from_table(table, parse_schema("b double"), "UTC")[1][0].to_pylist() == [300.0, None]
    for schema in "b byte", "b int not null", "b int, c int":
        with pytest.raises(ValueError, match=r"300|nullable|2 columns"):
            from_table(table, parse_schema(schema), "UTC")


def test_a_type_that_is_not_built_is_refused():
    with pytest.raises(OutOfScope, match="time64"):
        from_table(pa.table({"a": pa.nulls(1, pa.time64("us"))}), None, "UTC")
