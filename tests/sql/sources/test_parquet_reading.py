from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minispark import DataWarning, JobFailed
from minispark.io.streams import LookAheadReport
from minispark.sql.errors import AnalysisException
from minispark.sql.table import Condition


@pytest.fixture
def parquet(tmp_path):
    def write(name, columns, **options):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        pq.write_table(pa.table(columns), path, **options)
        return str(path)

    return write


def test_the_types_of_other_writers(spark, parquet):
    columns = {
        "u": pa.array([2**64 - 1], pa.uint64()),
        "d": pa.array(["x"], pa.large_string()).dictionary_encode(),
        "v": pa.array([[1.5]], pa.list_(pa.float32(), 1)),
        "t": pa.array([datetime(2020, 1, 2)], pa.timestamp("ns")),
    }
    df = spark.read.parquet(parquet("a", columns))
    assert [kind for _, kind in df.dtypes] == [
        "decimal(20,0)",
        "string",
        "array<float>",
        "timestamp_ntz",
    ]
    assert df.collect() == [(Decimal(2**64 - 1), "x", [1.5], datetime(2020, 1, 2))]


def test_int96_is_an_instant(spark, parquet, table, scan):
    moment = datetime(1500, 1, 2, tzinfo=UTC)
    columns = {"t": [moment], "in": [[{"t": moment}]]}
    path = parquet("a", columns, use_deprecated_int96_timestamps=True, store_schema=False)
    found = table(spark.read.parquet, path)
    assert found.schema.simpleString() == "struct<t:timestamp,in:array<struct<t:timestamp>>>"
    assert scan(found, [0, 1]) == [(moment, [{"t": moment}])]


def test_nanoseconds_are_not_cut_off(spark, parquet):
    with pytest.raises(JobFailed, match="column 't' cannot be read"):
        spark.read.parquet(parquet("a", {"t": pa.array([1], pa.timestamp("ns"))})).collect()


def test_a_schema_finds_columns_by_name_and_widens_them(spark, parquet):
    path = parquet("a", {"s": [{"x": 1, "y": 2}], "N": pa.array([1], pa.int32())})
    df = spark.read.schema("n long, gone date, s struct<Y: long, z: string>").parquet(path)
    assert df.collect() == [(1, None, (2, None))]
    with pytest.raises(JobFailed, match="column 'N' holds int, which cannot be read as string"):
        spark.read.schema("n string").parquet(path).collect()


def test_merging_schemas(spark, parquet, tmp_path):
    parquet("t/a", {"a": [1], "s": [{"x": 1}]}), parquet("t/b", {"b": [2], "s": [{"y": 2}]})
    with pytest.warns(DataWarning, match="'b' is left out"):
        assert spark.read.parquet(tmp_path / "t").collect() == [(1, (1,)), (None, (None,))]
    merged = spark.read.parquet(tmp_path / "t", mergeSchema=True)
    assert merged.collect() == [(1, (1, None), None), (None, (None, 2), 2)]
    parquet("t/c", {"a": ["x"]})
    with pytest.raises(AnalysisException, match="CANNOT_MERGE_SCHEMAS"):
        spark.read.parquet(tmp_path / "t", mergeSchema=True)


@pytest.mark.parametrize(
    ("condition", "groups"),
    [
        (Condition(0, "=", 2), [1]),
        (Condition(0, "<", 2), [0]),
        (Condition(0, "<=", 2), [0, 1]),
        (Condition(0, ">", 3), [2]),
        (Condition(0, ">=", 3), [1, 2]),
        (Condition(0, "in", (0, 5)), [0, 2]),
        (Condition(1, ">", "z"), [1]),
        (Condition(1, "null"), [2]),
        (Condition(1, "not null"), [0, 1]),
        (Condition(2, "=", date(2020, 1, 1)), [0]),
        (Condition(3, ">", Decimal("1.5")), [2]),
    ],
)
def test_row_groups_are_skipped(spark, parquet, table, scan, condition, groups):
    columns = {
        "n": range(6),
        "s": ["a", "b", "c", "é", None, None],
        "d": [date(2020, 1, day) for day in range(1, 7)],
        "m": [Decimal(n) / 2 for n in range(6)],
    }
    found = table(spark.read.parquet, parquet("a", columns, row_group_size=2))
    assert [n // 2 for (n,) in scan(found, [0], [condition])[::2]] == groups


def test_each_row_group_is_in_one_split(spark, parquet, table, scan, small_splits):
    found = table(spark.read.parquet, parquet("a", {"n": range(100)}, row_group_size=7))
    assert found.rows == 100
    assert scan(found, [0]) == [(n,) for n in range(100)]


def test_batches_are_bounded_when_a_dictionary_hides_their_size(spark, parquet, table):
    found = table(spark.read.parquet, parquet("a", {"s": ["x" * 5000] * 8000}))
    [split] = found.scan([0], ()).splits()
    assert max(block.table.nbytes for block in split.read(LookAheadReport())) < 6 << 20
