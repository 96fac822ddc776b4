"""Has both engines read the same awkward files, and read what the other one has written.

Run as a script, this file is PySpark's side.
"""

import json
import subprocess
import sys
import warnings
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

TEXTS = [
    "1", " 1", "+1", "007", "3000000000", "99999999999999999999", "1.25", "1e3", "1d", "NaN",
    "inf", "0x10", '"1,000"', ".5", "5.", "TRUE", "2020-01-02", "2020-1-2", "2020-01", "2020-02-30",
    "2020-01-02 03:04", "2020-03-29 02:30:00", "2020-10-25 02:30:00", "2050-07-01 12:00:00",
    "2020-01-02T03:04:05.123456789Z", "2020-01-02 03:04:05+01:00", "2020-01-02 junk", '""',
    "-Inf",
]  # fmt: skip
VALUES = [
    "1", "1.50", '"1"', '""', '"NaN"', "true", "3000000000", '"2020-01-02T03:04:05Z"', "[1, null]",
    '[1, "x"]', '{"x": 1}', '{"x": "q", "y": 1}', "null",
]  # fmt: skip
TYPES = ["int", "double", "decimal(6,1)", "boolean", "string", "timestamp", "timestamp_ntz"]
QUOTES = 'a,"b""c","d\\"e", "f" ,"g"h,"",,"i\\\\j",k\\"l,"x" ,"a"",b",NA,"NA"\n'
READS = [
    ("csv", QUOTES, {}),
    ("csv", QUOTES, {"escape": '"', "nullValue": "NA"}),
    ("csv", QUOTES, {"ignoreLeadingWhiteSpace": True, "emptyValue": "E"}),
    (
        "csv",
        '\ufeffa,,A\r\n\r\n#b\r\n"c\r\nd",,\r\n',
        {"header": True, "comment": "#", "multiLine": True},
    ),
    ("csv", ",".join(TEXTS), {"inferSchema": True}),
    (
        "csv",
        "02/01/2020||1 PM",
        {"sep": "||", "inferSchema": True, "dateFormat": "dd/MM/yyyy", "timestampFormat": "h a"},
    ),
    ("csv", "1,x\n2\n3,4,5\n6,7\n", {"schema": "a int, b int, _corrupt_record string"}),
    ("csv", "1,x\n2\n3,4,5\n6,7\n", {"schema": "a int, b int", "mode": "DROPMALFORMED"}),
    *(("csv", "\n".join(TEXTS), {"schema": f"a {kind}"}) for kind in (*TYPES, "date")),
    ("json", "{" + ",".join(f'"f{at}": {value}' for at, value in enumerate(VALUES)) + "}", {}),
    ("json", '{"a": 1.50, "b": [1], "c": {}}', {"prefersDecimal": True}),
    ("json", '{"a": 1.50, "b": [1], "c": null}', {"primitivesAsString": True}),
    ("json", "1\n{'a': NaN}\n[{}, {\"a\": 2}]\n{\n", {}),
    ("json", '[\n {"a": {"b": 1}},\n {"a": {"c": [2]}}\n]', {"multiLine": True}),
    *(
        ("json", "".join(f'{{"a": {value}}}\n' for value in VALUES), {"schema": f"a {kind}"})
        for kind in (*TYPES, "array<int>", "struct<x: int, y: int>", "map<string, int>")
    ),
]
FLAT = (
    "s string, d double, f float, day date, t timestamp, ntz timestamp_ntz, m decimal(12,10), k int"
)
NESTED = f"{FLAT}, a array<struct<t: timestamp, b: binary>>, map map<int, tinyint>"
MOMENT = datetime(1880, 1, 2, 3, 4, 5, 678901, UTC)
ROWS = [
    (
        ' a,"\\\n',
        1e7,
        0.1,
        date(1000, 1, 2),
        MOMENT,
        datetime(2020, 1, 2),
        Decimal("1e-8"),
        1,
        [(MOMENT, b"\xff"), None],
        {1: None},
    ),
    (
        "#é\x1f:",
        float("nan"),
        -1e-4,
        None,
        datetime(2050, 7, 1, tzinfo=UTC),
        None,
        Decimal(1),
        2,
        [],
        {},
    ),
    ("", *[None] * 6, 3, None, None),
]
WRITES = [
    ("csv", {"header": True}),
    ("csv", {"quoteAll": True, "escape": '"', "nullValue": "N", "dateFormat": "d MMM y"}),
    ("json", {}),
    ("json", {"ignoreNullFields": False, "partitionBy": ["s", "day"]}),
    ("parquet", {}),
    ("parquet", {"partitionBy": ["k", "day"], "compression": "zstd"}),
]


def shown(df):
    rows = (repr(row).replace("bytearray(", "(") for row in df.collect())
    return [df.schema.simpleString(), *sorted(rows)]


def read_awkward(spark, folder):
    answers = []
    for number, (name, text, options) in enumerate(READS):
        (path := folder / str(number)).write_text(text)
        answers.append(shown(spark.read.load(str(path), name, **{"mode": "PERMISSIVE"} | options)))
    return answers


def write_all(spark, folder):
    df = spark.createDataFrame(ROWS, NESTED).coalesce(1)
    for number, (name, options) in enumerate(WRITES):
        own = df.drop("a", "map") if name == "csv" else df
        own.write.save(str(folder / str(number)), name, **options)


def read_back(spark, folder):
    """Gives the rows of each Parquet save, and the folders and the text of each other one."""
    answers = []
    for number, (name, _) in enumerate(WRITES):
        path = folder / str(number)
        if name == "parquet":
            answers.append(shown(spark.read.parquet(str(path))))
        else:
            parts = sorted(path.rglob("part-*"))
            answers.append([f"{p.parent.relative_to(path)}: {p.read_text()}" for p in parts])
    return answers


def test_both_engines_agree(spark, tmp_path):
    warnings.simplefilter("ignore")
    write_all(spark, tmp_path / "ours")
    subprocess.run([sys.executable, __file__], cwd=tmp_path, check=True)
    theirs = json.loads((tmp_path / "answers").read_text())
    for case, ours, expected in zip(
        READS, read_awkward(spark, tmp_path), theirs["reads"], strict=True
    ):
        assert ours == expected, case
    assert theirs["ours"] == theirs["theirs"]
    assert read_back(spark, tmp_path / "theirs") == theirs["theirs"]


if __name__ == "__main__":
    from pyspark.sql import SparkSession

    settings = {"spark.ui.enabled": False, "spark.sql.session.timeZone": "Europe/Berlin"}
    session = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    write_all(session, Path("theirs"))
    answers = {name: read_back(session, Path(name)) for name in ("ours", "theirs")}
    Path("answers").write_text(json.dumps(answers | {"reads": read_awkward(session, Path())}))
