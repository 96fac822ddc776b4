"""Tests what all formats share: listing, partition folders and splits."""

import random
import subprocess
import sys
from datetime import date
from itertools import pairwise

import pytest

from minispark import Context, DataWarning, OutOfScope
from minispark.io.filesystems.base import InputFile
from minispark.io.splits import share_out
from minispark.sql import SparkSession
from minispark.sql.errors import AnalysisException
from minispark.sql.table import FILE_NAME


@pytest.fixture
def folders(file, tmp_path):
    file("a", "t/day=2020-01-02/n=1/a.txt")
    file("b", "t/day=2020-01-03/n=__HIVE_DEFAULT_PARTITION__/b c.log")
    return tmp_path / "t"


def test_partition_folders(spark, folders):
    df = spark.read.text(folders)
    assert df.dtypes == [("value", "string"), ("day", "date"), ("n", "int")]
    assert df.collect() == [("a", date(2020, 1, 2), 1), ("b", date(2020, 1, 3), None)]
    df = spark.read.csv(folders, "N string, x string")
    assert df.dtypes == [("x", "string"), ("day", "date"), ("n", "string")]


def test_choosing_files(spark, folders):
    assert spark.read.text(f"{folders}/day=*2").columns == ["value", "n"]
    assert spark.read.option("basePath", folders).text(f"{folders}/day=*2").first() == (
        "a",
        date(2020, 1, 2),
        1,
    )
    assert spark.read.text(
        folders, pathGlobFilter="*.{log,gz}", recursiveFileLookup=True
    ).collect() == [("b",)]
    assert spark.read.text(folders, modifiedBefore="2001-01-01T00:00:00").collect() == []
    with pytest.raises(AnalysisException, match="basePath"):
        spark.read.option("basePath", folders / "other").text(folders)


def test_pruning_and_the_name_of_a_rows_file(spark, folders, table, scan):
    found = table(spark.read.text, folders)
    assert [array.to_pylist() for array in found.partition_values()][1] == [1, None]
    [(name, value)] = scan(found.pruned([1]), [FILE_NAME, 0])
    assert value == "b" and name.startswith("file:///") and name.endswith("/b%20c.log")
    assert scan(found.pruned([]), [0]) == []


def test_missing_and_empty_inputs(spark, tmp_path):
    with pytest.raises(AnalysisException, match=r"\[PATH_NOT_FOUND\] Path does not exist"):
        spark.read.parquet(tmp_path / "gone")
    for name in ("csv", "json", "parquet"):
        with pytest.raises(AnalysisException, match="UNABLE_TO_INFER_SCHEMA"):
            spark.read.load(tmp_path, name)
        assert spark.read.load(tmp_path, name, "a int").collect() == []


def test_binary_files(spark, folders):
    df = spark.read.format("binaryFile").load(folders)
    assert df.select("length", "content", "n").collect() == [(1, b"a", 1), (1, b"b", None)]


def test_other_formats_and_options(spark, folders):
    with pytest.raises(OutOfScope, match="delta"):
        spark.read.format("delta").load(folders)
    with pytest.raises(OutOfScope, match="orc"):
        spark.read.orc(folders)
    with pytest.warns(DataWarning, match="header has no effect"):
        spark.read.option("header", True).text(folders)


def test_a_schema_starts_no_job(spark, sc, file):
    path, before = file("1\n" * 2_000_000), sc.metrics()
    spark.read.csv(path, "a int")
    assert sc.metrics() == before


def test_reading_and_writing_load_no_slow_library(file, tmp_path):
    program = f"""
import sys
from minispark.sql import SparkSession
spark = SparkSession.builder.master("local[1]").getOrCreate()
df = spark.read.csv({file("1,2020-01-02 03:04:05,1.5,true")!r}, inferSchema=True)
for name in ("csv", "json", "parquet"):
    df.write.partitionBy("_c0").save(name, name)
    spark.read.load(name, name).collect()
assert not {{"pandas", "pyarrow.compute", "pyarrow.dataset"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def shares(sizes, cores=4):
    files = [InputFile(f"/{at}", size) for at, size in enumerate(sizes)]
    return files, share_out(files, cores, lambda file: True, 1)


@pytest.mark.parametrize(
    ("sizes", "count"),
    [
        ([], 0),
        ([0], 1),
        ([3 << 20], 1),
        ([100] * 30, 1),
        ([40 << 20], 4),
        ([200 << 20], 4),
        ([4 << 30], 36),
    ],
)
def test_the_number_of_splits(sizes, count):
    assert len(shares(sizes)[1]) == count


@pytest.mark.parametrize(("count", "size"), [(20, 50 << 20), (9, 300 << 20), (2000, 200 << 10)])
def test_a_new_file_leaves_the_splits_of_many_files_as_they_were(count, size):
    before, after = (shares([size] * files)[1] for files in (count, count + 1))
    assert len(before) >= 12 and before[:-1] == after[: len(before) - 1]


def test_splits_hold_every_byte_once_and_in_order():
    rng = random.Random(0)
    for _ in range(200):
        sizes = [rng.randrange(1 << rng.randrange(30)) for _ in range(rng.choice([6, 60]))]
        files, splits = shares(sizes)
        pieces = [piece for split in splits for piece in split]
        assert [piece.file for piece in pieces if not piece.start] == files
        assert pieces[-1].end == files[-1].size
        for before, after in pairwise(pieces):
            assert before.end == (after.start or before.file.size)
        assert all(sum(p.end - p.start for p in split) < 150 << 20 for split in splits)


def test_a_renamed_file_is_not_answered_from_the_reuse_store(file, tmp_path):
    file("1\n", "t/k=1/a")
    for name in ("k=2", "k=3"):
        next((tmp_path / "t").iterdir()).rename(tmp_path / "t" / name)
        with Context("local[1]", reuse=str(tmp_path / "store")) as context:
            read = SparkSession(context).read
            assert read.csv(tmp_path / "t").collect() == [("1", int(name[2]))]
            assert name in read.load(tmp_path / "t", "binaryFile").select("path").collect()[0].path
