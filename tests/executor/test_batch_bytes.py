"""Batches are bounded in bytes, also where rows grow late or are far larger than what is stored.

Each job would hold 500 MB or more at once if a batch were bounded only in rows.
"""

import gzip
import os
import resource
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import minispark
from minispark.io.types.resizing import resized
from minispark.sql import SparkSession

ROWS, LONG = 200_000, 60_000
LATE = range(30_000, 39_000)


def growing(sc):
    def text(number):
        return "w" * LONG + str(number % 10) if number in LATE and os.getpid() else "w"

    return sc.range(ROWS, numSlices=1).map(text)


def coded_file(folder):
    """A few kilobytes of Parquet, whose dictionary holds the one long value."""
    codes = pa.array(np.isin(np.arange(ROWS), LATE).astype(np.int32))
    table = pa.table({"s": pa.DictionaryArray.from_arrays(codes, ["w", "w" * (LONG + 1)])})
    pq.write_table(table, folder / "coded.parquet", store_schema=False)
    return str(folder / "coded.parquet")


def into_the_compiled_lane(sc, folder):
    return growing(sc).flatMap(lambda text: text.split("\n")).map(len).sum()


def into_a_cache(sc, folder):
    return growing(sc).map(lambda text: [text]).cache().map(lambda row: len(row[0])).sum()


def out_of_a_kernel(sc, folder):
    long = "w" * (LONG + 1)
    marks = sc.range(ROWS, numSlices=1).map(lambda n: str(int(LATE.start <= n < LATE.stop)))
    return marks.map(lambda mark: mark.replace("1", long)).map(len).sum()


def out_of_parquet(sc, folder):
    return sc.parquetFile(coded_file(folder)).map(lambda row: len(row.s)).sum()


def out_of_parquet_as_a_frame(sc, folder):
    return SparkSession(sc).read.parquet(coded_file(folder)).rdd.map(lambda row: len(row.s)).sum()


def out_of_a_join(sc, folder):
    keys = sc.range(ROWS, numSlices=1).map(lambda n: (LATE.start <= n < LATE.stop, n))
    texts = sc.parallelize([(False, "w"), (True, "w" * (LONG + 1))], 1)
    return keys.join(texts, 1).map(lambda row: row[1][1].count("w")).sum()


def peak_of(sc):
    def peak(_):
        return resource.getrusage(0).ru_maxrss >> (20 if sys.platform == "darwin" else 10)

    return sc.parallelize([0], 1).map(peak).first()


@pytest.mark.parametrize(
    "job",
    [
        into_the_compiled_lane,
        into_a_cache,
        out_of_a_kernel,
        out_of_parquet,
        out_of_parquet_as_a_frame,
        out_of_a_join,
    ],
)
def test_rows_that_grow_part_way_stay_within_bounds(job, tmp_path):
    with minispark.Context("local[1]", executor_memory="64m") as sc:
        assert job(sc, tmp_path) == ROWS + len(LATE) * LONG
        assert peak_of(sc) < 300


def test_a_querys_long_results_come_in_small_batches():
    with minispark.Context("local[1]", executor_memory="64m") as sc:
        texts = SparkSession(sc).range(ROWS, numPartitions=1)
        texts = texts.selectExpr("repeat('x', if(id between 70000 and 129999, 8000, 1)) AS s")
        assert texts.rdd.map(lambda row: len(row.s)).sum() == ROWS + 60_000 * 7999
        assert peak_of(sc) < 300


def test_a_file_that_unpacks_past_the_limit_is_refused_before_it_is_held(tmp_path):
    (tmp_path / "large.gz").write_bytes(gzip.compress(b"a" * (16 << 20), 1) * 130)
    with minispark.Context("local[1]") as sc:
        with pytest.raises(minispark.JobFailed, match="more than the 2 GiB that one row may"):
            sc.wholeTextFiles(str(tmp_path / "large.gz")).count()
        assert peak_of(sc) < 300


def test_resizing_keeps_the_rows_and_bounds_each_batch():
    texts = ["a"] * 5000 + ["b" * 1000] * 500 + ["c"] * 5000 + ["d" * 50_000]
    whole = pa.record_batch({"s": texts})
    parts = [pa.concat_batches([whole[at : at + 10]]) for at in range(0, 4000, 10)]
    found = list(resized([*parts, pa.concat_batches([whole[4000:]])], 10_000, 1 << 16))
    assert [text for batch in found for text in batch["s"].to_pylist()] == texts
    assert all(b.get_total_buffer_size() < 30_000 or b["s"][-1].as_py()[0] == "d" for b in found)
    assert len(found) < 80
