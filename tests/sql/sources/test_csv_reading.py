import gzip
import random
from datetime import date
from decimal import Decimal

import pytest

from minispark import DataWarning, JobFailed, OutOfScope
from minispark.errors import MinisparkError
from minispark.io.formats.csv.blocks import CsvBlock, Records
from minispark.sql.errors import AnalysisException, IllegalArgumentException
from minispark.sql.sources.formats.csv_dialect import CsvDialect
from minispark.sql.sources.options import Options


def test_the_defaults_are_sparks(spark, file):
    df = spark.read.csv(file('a,b\n1,""\n\n"x\\"y", z\n'))
    assert df.dtypes == [("_c0", "string"), ("_c1", "string")]
    assert df.collect() == [("a", "b"), ("1", None), ('x"y', " z")]


def test_another_separator_gives_a_warning(spark, file):
    with pytest.warns(DataWarning, match="sep=';'"):
        assert spark.read.csv(file("a;b\n")).collect() == [("a;b",)]


def test_a_header_gets_distinct_names(spark, file):
    assert spark.read.csv(file("a,,A,b\n"), header=True).columns == ["a0", "_c1", "A2", "b"]


@pytest.mark.parametrize(
    ("texts", "kind"),
    [
        (["1", "", "007"], "int"),
        (["1", "3000000000"], "bigint"),
        (["1", "99999999999999999999"], "decimal(20,0)"),
        (["1", "1.5", "NaN"], "double"),
        (["true", "FALSE"], "boolean"),
        (["2020-01-02"], "date"),
        (["2020-01-02", "2020-01-02 03:04:05"], "timestamp"),
        (["1", "0x10"], "string"),
        (["1.5", "inf"], "string"),
        (["2020-01-02", "2020-02-30"], "string"),
        ([""], "string"),
    ],
)
def test_inference(spark, file, texts, kind):
    df = spark.read.csv(file("".join(f"{text},x\n" for text in texts)), inferSchema=True)
    assert df.dtypes[0][1] == kind
    assert len(df.collect()) == len(texts)


def test_options_for_values(spark, file):
    path = file("# note\n02.01.2020; NA ;'1,000.25';2020-07-01 12:00\n".encode("utf-16"))
    df = spark.read.options(sep=";", quote="'", comment="#", nullValue="NA").csv(
        path,
        "d date, n int, m decimal(6,1), t timestamp",
        dateFormat="dd.MM.yyyy",
        ignoreLeadingWhiteSpace=True,
        ignoreTrailingWhiteSpace=True,
    )
    [row] = df.collect()
    assert row[:3] == (date(2020, 1, 2), None, Decimal("1000.3"))
    assert row.t.timestamp() == 1593597600


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x,2", "'x' in column 'a' is no int"),
        ("a,2", "header=True"),
        ("1", "has 1 field, but the schema has 2"),
        ("1,2,3", "has 3 fields"),
        ('1,"2', "multiLine=True"),
    ],
)
def test_a_bad_record_names_its_file_and_line(spark, file, small_splits, line, message):
    path = file("1,2\n\n" * 100 + line + "\n" + "1,2\n" * 100)
    with pytest.raises(JobFailed, match=f"{path}, line 201: .*{message}.*\n.*{line}"):
        spark.read.csv(path, "a int, b int").collect()


def test_modes(spark, file):
    path, schema = file("1,x\n2\n3,4,5\n6,7\n"), "a int, b int"
    with pytest.warns(DataWarning, match="read with nulls: 3"):
        rows = spark.read.csv(path, schema, mode="PERMISSIVE").collect()
    assert rows == [(1, None), (2, None), (3, 4), (6, 7)]
    with pytest.warns(DataWarning, match="left out: 3"):
        assert spark.read.csv(path, schema, mode="DROPMALFORMED").collect() == [(6, 7)]
    df = spark.read.csv(path, f"bad string, {schema}", columnNameOfCorruptRecord="bad")
    assert [row.bad for row in df.select("bad").collect()] == ["1,x", "2", "3,4,5", None]


def test_only_the_selected_columns_are_converted(spark, file):
    assert spark.read.csv(file("1,x\n"), "a int, b int").select("a").collect() == [(1,)]


def test_quotes_over_several_lines(spark, file, small_splits):
    path = file("a,b\r\n" + '1,"x\r\n""y"""\r\n' * 50)
    df = spark.read.csv(path, header=True, multiLine=True, escape='"', inferSchema=True)
    assert df.collect() == [(1, 'x\n"y"')] * 50
    with pytest.raises(JobFailed, match="line 2: a quote in this row is never closed"):
        spark.read.csv(file('a\n"b\nc\n'), multiLine=True).collect()


def test_doubled_quotes_stay_as_in_spark_with_a_warning(spark, file):
    with pytest.warns(DataWarning, match="escape="):
        assert spark.read.csv(file('"a ""b"" c"\n')).collect() == [('"a ""b"" c"',)]


def test_each_file_loses_its_header_however_it_is_cut(
    spark, file, tmp_path, table, scan, small_splits
):
    file("n\n" + "".join(f"{n}\n" for n in range(500)), "in/a.csv")
    file(gzip.compress(b"n\n500\n"), "in/b.csv.gz")
    found = table(spark.read.csv, tmp_path / "in", header=True, inferSchema=True)
    assert len(found.scan([0], ()).splits()) > 4
    assert scan(found, [0]) == [(n,) for n in range(501)]


def test_files_with_other_headers(spark, file):
    paths = [file("a,b\n1,2\n"), file("b,a\n3,4\n")]
    with pytest.warns(DataWarning, match="by position"):
        assert spark.read.csv(paths, header=True).collect() == [("1", "2"), ("3", "4")]
    with pytest.raises(JobFailed, match="enforceSchema"):
        spark.read.csv(paths, header=True, enforceSchema=False).collect()


def test_an_rdd_of_lines(spark, sc):
    df = spark.read.csv(sc.parallelize(["", "a,b", "1,x", "2,y"], 3), header=True, inferSchema=True)
    assert df.collect() == [(1, "x"), (2, "y")]
    assert df.dtypes == [("a", "int"), ("b", "string")]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"headers": True}, OutOfScope, "did you mean header"),
        ({"locale": "de-DE"}, OutOfScope, "locale"),
        ({"header": "yes"}, IllegalArgumentException, "header"),
        ({"mode": "lenient"}, IllegalArgumentException, "mode"),
        ({"dateFormat": "YYYY"}, IllegalArgumentException, "yyyy"),
        ({"encoding": "klingon"}, MinisparkError, "encoding"),
        ({"schema": "a array<int>"}, AnalysisException, "cannot hold"),
    ],
)
def test_refusals(spark, file, options, error, message):
    with pytest.raises(error, match=message):
        spark.read.csv(file("1\n"), **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"escape": '"'},
        {"nullValue": "a"},
        {"multiLine": True},
        {"ignoreLeadingWhiteSpace": True},
        {"ignoreTrailingWhiteSpace": True, "nullValue": "a"},
        {"sep": " "},
    ],
    ids=str,
)
def test_arrow_and_python_split_alike(options, monkeypatch):
    dialect, rng = CsvDialect.of(Options.of(options, ""), is_writing=False), random.Random(0)
    bits = ["a", "a", " ", "\t", dialect.sep, "\\", '\\"', '""', "\n"]

    def cell():
        text = "".join(rng.choices(bits, k=rng.randrange(3)))
        return f'"{text}"' if rng.random() < 0.5 else text

    def split(data, width):
        block = dialect.block(Records(data, 0, data.count(b"\n")), width)
        return [texts.to_pylist() for texts in block.split(range(width))], list(block.irregular)

    widths = [rng.randint(1, 3) for _ in range(1500)]
    blocks = [dialect.sep.join(cell() for _ in range(n)).encode() + b"\n" for n in widths]
    found = list(map(split, blocks, widths))
    monkeypatch.setattr(CsvBlock, "_by_arrow", lambda *arguments: None)
    for data, width, columns in zip(blocks, widths, found, strict=True):
        assert columns == split(data, width), data


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Sales report,,\n\nname,day,units\nann,mon,3\nbob,tue,4\n", "header on line 3"),
        ("Sales report\nname,day,units\nann,mon,3\nbob,tue,4\n", "header on line 2"),
        ("name;day;units\nann;mon;3\nbob;tue;4\n", "sep=';' would split it"),
        ("name\tunits\nann\t3\n", r"sep='\\t' would split it"),
    ],
)
def test_a_title_or_another_separator_is_named(spark, tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.warns(DataWarning, match=cause):
        spark.read.csv(str(tmp_path / "a.csv"), header=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["name\nann\nbob\n", ",units\n0,3\n1,4\n", "note\na, b\nc\nd\n"])
def test_a_sparse_header_is_no_title(spark, tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    assert spark.read.csv(str(tmp_path / "a.csv"), header=True).columns[-1] in text
