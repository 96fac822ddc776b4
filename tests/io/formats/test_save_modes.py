"""Tests `mode=` and `partitionBy=` of the RDD's table saves."""

import os
from datetime import date

import pytest

from minispark import JobFailed
from minispark.errors import OutputError, SettingError


@pytest.fixture(params=["Csv", "Json", "Parquet"])
def save(request, sc, tmp_path):
    """Saves rows, and gives all the rows that are then in the folder."""

    def save(rows, **options):
        getattr(sc.parallelize(rows, 2), f"saveAs{request.param}File")(tmp_path / "out", **options)
        found = getattr(sc, f"{request.param.lower()}File")(tmp_path / "out").collect()
        records = [row if isinstance(row, dict) else row.asDict() for row in found]
        return sorted(records, key=lambda record: record["v"])

    return save


def test_partition_folders(save, tmp_path):
    day = date(2024, 5, 1)
    rows = [{"v": f"00{n}", "day": day, "k": k} for n, k in enumerate(["a/b", None, "a/b"])]
    assert save(rows, partitionBy=["day", "k"]) == rows
    assert sorted(os.listdir(tmp_path / "out/day=2024-05-01")) == [
        "k=__HIVE_DEFAULT_PARTITION__",
        "k=a%2Fb",
    ]


@pytest.mark.parametrize(
    ("options", "values"),
    [
        ({"mode": "append"}, [1, 2, 3]),
        ({"mode": "ignore"}, [1, 2]),
        ({"mode": "overwrite"}, [3]),
        ({"mode": "append", "partitionBy": "k"}, [1, 2, 3]),
        ({"mode": "overwrite", "partitionBy": "k"}, [3]),
        ({"mode": "overwrite", "partitionBy": "k", "partitionOverwriteMode": "dynamic"}, [1, 3]),
    ],
    ids=str,
)
def test_modes(save, options, values):
    save([{"k": "a", "v": 1}, {"k": "b", "v": 2}], **options)
    assert [row["v"] for row in save([{"k": "b", "v": 3}], **options)] == values
    with pytest.raises(FileExistsError):
        save([], mode="error")


def test_no_rows(save):
    assert save([], partitionBy="k") == save([], mode="append") == []
    assert save([{"v": 1}], mode="append") == save([], mode="append") == [{"v": 1}]


def test_bad_partition_columns(save, tmp_path):
    with pytest.raises((SettingError, JobFailed), match=r"partitionBy .*'x'"):
        save([{"k": 1, "v": 1}], partitionBy="x")
    with pytest.raises(JobFailed, match="holds bytes"):
        save([{"k": b"x", "v": 1}], partitionBy="k")
    assert os.listdir(tmp_path) == []


def test_appended_csv_must_have_the_same_columns(sc, tmp_path):
    sc.parallelize([{"v": 1}]).saveAsCsvFile(tmp_path / "out")
    with pytest.raises(OutputError, match="cannot append"):
        sc.parallelize([{"v": "x"}]).saveAsCsvFile(tmp_path / "out", mode="append")
    assert sc.csvFile(tmp_path / "out").collect() == [(1,)]
