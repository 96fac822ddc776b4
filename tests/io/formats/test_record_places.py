"""When a function fails on a record, the error says where in its file the record is."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minispark import DataWarning, JobFailed

BAD, COUNT = 412_345, 420_000
TEXTS = ["N/A" if number == BAD else str(number) for number in range(1, COUNT + 1)]


def text(sc, folder):
    (folder / "f").write_text("\r\n".join(TEXTS))
    return sc.textFile(str(folder / "f"), 2), f"f, line {BAD} "


def compressed(sc, folder):
    (folder / "f.gz").write_bytes(gzip.compress("\n".join(TEXTS).encode(), 1))
    return sc.textFile(str(folder / "f.gz")), f"f.gz, line {BAD} "


def table(sc, folder):
    (folder / "f.csv").write_text('a,b\n"0","two\nlines"\n\n' + ",x\n".join(TEXTS) + ",x\n,\n")
    rows = sc.csvFile(str(folder / "f.csv"), header=True, inferSchema=False)
    return rows.map(lambda row: row.a), f"f.csv, line {BAD + 4} "


def parquet(sc, folder):
    pq.write_table(pa.table({"a": TEXTS}), folder / "f.parquet", row_group_size=100_000)
    return sc.parquetFile(str(folder / "f.parquet")).map(lambda row: row.a), f"parquet, row {BAD} "


def json_lines(sc, folder):
    (folder / "f.json").write_text("\n" + "\n".join(map(json.dumps, TEXTS)) + "\n\n")
    return sc.jsonFile(str(folder / "f.json")), f"f.json, line {BAD + 1} "


def json_document(sc, folder):
    (folder / "f.json").write_text(json.dumps(TEXTS))
    return sc.jsonFile(str(folder / "f.json"), multiLine=True), f"f.json, item {BAD} "


@pytest.mark.parametrize("lane", ["interpreted", "compiled"])
@pytest.mark.parametrize("read", [text, compressed, table, parquet, json_lines, json_document])
def test_the_error_names_the_place(request, tmp_path, lane, read):
    rdd, place = read(request.getfixturevalue(lane), tmp_path)
    with pytest.raises(JobFailed) as failure:
        rdd.map(int).sum()
    assert place in str(failure.value)


def test_rows_that_know_their_place_are_collected_as_plain_lists(sc, tmp_path):
    (tmp_path / "f.json").write_text("1\n2\n")
    rows = sc.jsonFile(str(tmp_path / "f.json"), 1).cache()
    assert [(type(part), part) for part in rows.glom().collect()] == [(list, [1, 2])]


def test_dropmalformed_leaves_out_values_of_the_wrong_type_and_keeps_the_lines(sc, tmp_path):
    (tmp_path / "f.csv").write_text("id,x\n1,1.5\n2,zz\nq,zz\n\n4\n5,0\n6,\n")
    rows = sc.csvFile(str(tmp_path / "f.csv"), schema="id long, x double", mode="dropmalformed")
    with pytest.warns(DataWarning) as warnings:
        assert rows.collect() == [(1, 1.5), (5, 0.0), (6, None)]
    assert any("wrong type. Rows left out: 2" in str(warning.message) for warning in warnings)
    with pytest.raises(JobFailed, match=r"f\.csv, line 7 "):
        rows.map(lambda row: 1 / row.x).collect()
