import gzip
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minispark import DataWarning, InputError, JobFailed
from minispark.row import Row


@pytest.fixture
def parquet(file):
    def write(columns, name=None, **options):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table(columns), sink, **options)
        return file(sink.getvalue().to_pybytes(), name)

    return write


def test_values_keep_their_meaning(sc, parquet):
    path = parquet(
        {
            "small": pa.array([-1, None], pa.int8()),
            "huge": pa.array([2**64 - 1, 0], pa.uint64()),
            "single": pa.array([0.5, None], pa.float32()),
            "coded": pa.array(["a", None]).dictionary_encode(),
            "deep": [[{"x": 1}, None], None],
            "map": pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int32())),
        }
    )
    first = Row(
        small=-1, huge=2**64 - 1, single=0.5, coded="a", deep=[Row(x=1), None], map={"k": 1}
    )
    rows = sc.parquetFile(path).collect()
    assert repr(rows[0]) == repr(first) and rows[1] == (None, 0, None, None, None, None)


def test_dropped_nanoseconds_are_mentioned(sc, parquet):
    path = parquet({"at": pa.array([[1001]], pa.list_(pa.timestamp("ns")))})
    with pytest.warns(DataWarning, match="column 'at' has nanoseconds"):
        assert sc.parquetFile(path).first().at == [datetime(1970, 1, 1, microsecond=1)]


def test_row_groups_are_shared_among_tasks(sc, parquet):
    rdd = sc.parquetFile(parquet({"n": range(10_000)}, row_group_size=500), 4)
    assert rdd.getNumPartitions() >= 4
    assert rdd.map(lambda row: row.n).collect() == list(range(10_000))


def test_columns_are_matched_by_name(sc, parquet):
    paths = [parquet({"a": [1], "b": [2]}), parquet({"b": [4], "a": [3]})]
    assert sc.parquetFile(paths).collect() == [(1, 2), (3, 4)]
    paths.append(parquet({"a": [5]}))
    with pytest.raises(InputError, match="mergeSchema=True"):
        sc.parquetFile(paths).collect()
    assert sc.parquetFile(paths, mergeSchema=True).collect()[2] == (5, None)
    assert sc.parquetFile(paths, columns=["a"]).collect() == [(1,), (3,), (5,)]
    with pytest.raises(InputError, match="has no column 'z'"):
        sc.parquetFile(paths, columns=["z"]).collect()


def test_folder_names_give_columns(sc, parquet, tmp_path):
    parquet({"n": [1]}, "run=9/year=2023/city=New%20York/a.parquet")
    parquet({"n": [2]}, "run=9/year=2024/city=__HIVE_DEFAULT_PARTITION__/a.parquet")
    expected = [Row(n=1, year=2023, city="New York"), Row(n=2, year=2024, city=None)]
    assert repr(sc.parquetFile(tmp_path / "run=9").collect()) == repr(expected)


def test_a_file_that_was_compressed_whole(sc, parquet, file):
    path = file(gzip.compress(parquet({"n": range(900)}, row_group_size=100).read_bytes()))
    assert sc.parquetFile(path, 3).collect() == [(n,) for n in range(900)]


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"PAR1\x15" + bytes(50)])
def test_another_kind_of_file_is_refused(sc, file, content):
    with pytest.raises(InputError, match=r"0\.txt is not a Parquet file"):
        sc.parquetFile(file(content)).collect()


def test_a_flipped_bit_in_a_saved_file_is_noticed(sc, tmp_path):
    sc.range(1000, numSlices=1).saveAsParquetFile(tmp_path / "out", compression=None)
    part = tmp_path / "out" / "part-00000.parquet"
    data = bytearray(part.read_bytes())
    data[500] ^= 1
    part.write_bytes(data)
    with pytest.raises(JobFailed, match="is damaged"):
        sc.parquetFile(part).collect()
