"""When a function fails on a record, the error says where in its file the record is."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minispark import JobFailed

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
