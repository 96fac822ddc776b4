import json
import random
from decimal import Decimal

import pytest

from minispark import DataWarning, InputError, JobFailed
from minispark.sql.sources.formats import json_reader


def test_inference_sorts_widens_and_drops_empty_objects(spark, file):
    text = (
        '{"b": 1, "a": 1, "c": null, "d": [], "e": {}, "f": {"z": 1}, "g": 1, "h": {"x": 1.50}}\n'
        '\n[{"b": 1.5, "a": "x", "f": {"y": true}, "g": 99999999999999999999, "h": 2.50}]\n'
    )
    df = spark.read.json(file(text))
    assert df.schema.simpleString() == (
        "struct<a:string,b:double,c:string,d:array<string>,f:struct<y:boolean,z:bigint>,"
        "g:decimal(20,0),h:string>"
    )
    assert df.select("a", "g", "h").collect() == [
        ("1", Decimal(1), '{"x": 1.50}'),
        ("x", Decimal(10**20 - 1), "2.50"),
    ]


def test_a_document(spark, file):
    path = file(json.dumps([{"n": n} for n in range(3)], indent=2))
    assert spark.read.json(path, multiLine=True).collect() == [(0,), (1,), (2,)]
    with pytest.raises(InputError, match=r"line 1: .*multiLine=True"):
        spark.read.json(path)
    with pytest.raises(InputError, match=r"line 2: .*leave out multiLine"):
        spark.read.json(file('{"n": 1}\n{"n": 2}\n'), multiLine=True)


def test_a_value_of_another_type_names_its_line(spark, file, small_splits):
    path = file('{"s": {"a": 1}}\n' * 100 + '{"s": {"a": "x"}}\n')
    with pytest.raises(JobFailed, match=f"{path}, line 101: \"x\" in the field 's.a' is no int"):
        spark.read.json(path, "s struct<a: int>").collect()


def test_modes(spark, file):
    path = file('{"a": 1, "b": 1}\n{"a": "x", "b": 2}\n{\n')
    with pytest.warns(DataWarning, match="left out: 2"):
        assert spark.read.json(path, "a int, b int", mode="DROPMALFORMED").collect() == [(1, 1)]
    df = spark.read.json(path, "a int, b int, _corrupt_record string")
    assert df.collect()[1:] == [(None, 2, '{"a": "x", "b": 2}'), (None, None, "{")]
    assert spark.read.json(path, mode="PERMISSIVE").columns == ["_corrupt_record", "a", "b"]


def test_the_liberties_that_options_allow(spark, file):
    path = file("/* 1 */ {a: 007, 'b': 'it\\'s \"//\"', c: \"\\q\", d: -INF} // 2\n")
    df = spark.read.json(
        path,
        allowComments=True,
        allowUnquotedFieldNames=True,
        allowNumericLeadingZero=True,
        allowBackslashEscapingAnyCharacter=True,
    )
    assert df.collect() == [(7, 'it\'s "//"', "q", float("-inf"))]
    with pytest.raises(InputError, match="not JSON"):
        spark.read.json(path)


def test_an_rdd_of_strings_or_dicts(spark, sc):
    df = spark.read.json(sc.parallelize(['{\n "a": 1\n}', {"a": 2, "b": ["x"]}], 3))
    assert df.collect() == [(1, None), (2, ["x"])]


def test_deep_nesting_is_an_error(spark, file):
    with pytest.raises(JobFailed, match="line 1"):
        spark.read.json(file('{"a": ' + "[" * 200_000 + "\n"), "a array<int>").collect()


@pytest.mark.parametrize(
    "kind", ["int", "double", "string", "boolean", "date", "array<long>", "struct<x: tinyint>"]
)
def test_arrow_and_python_parse_alike(spark, file, tmp_path, monkeypatch, table, scan, kind):
    values = ["1", "-1", "1.0", "1e2", "300", "3000000000", '"1"', '""', "true", "null", "NaN"]
    values += ['"2020-01-02"', '"\\ud800"', "[]", "[1, null]", "{}", '{"x": 1, "y": []}', "1e999"]
    rng = random.Random(0)
    for number, value in enumerate(values):
        file(f'{{"b": {rng.choice(values)}, "a": {value}}}\n{{}}\n', f"in/{number:02}")

    def read():
        return list(
            map(
                repr,
                scan(table(spark.read.json, tmp_path / "in", f"a {kind}", mode="permissive"), [0]),
            )
        )

    with_arrow = read()
    monkeypatch.setattr(json_reader, "by_arrow", lambda *arguments: None)
    assert with_arrow == read()
