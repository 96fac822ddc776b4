import gzip
import json
import random
from collections import namedtuple
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import numpy as np
import pytest

from minispark import DataWarning, JobFailed
from minispark.row import Row


def random_value(rng, depth=0):
    match rng.randrange(6 if depth < 3 else 4):
        case 4:
            return [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
        case 5:
            return {
                key: random_value(rng, depth + 1) for key in rng.sample("abc", rng.randrange(4))
            }
        case 3:
            return "".join(rng.choices('a\n"\\é\u2028\x85😀,]', k=rng.randrange(5)))
    return rng.choice([None, True, 1, 1.0, -0.0, 2**80, rng.random(), float("inf"), float("nan")])


@pytest.mark.parametrize("seed", range(4))
def test_values_are_those_of_json_loads(sc, file, tmp_path, seed):
    rng = random.Random(seed)
    values = [random_value(rng) for _ in range(500)]
    ending = ["\n", "\r\n", "\n\n", " \n \t\n"][seed]
    rdd = sc.jsonFile(file(ending.join(json.dumps(v, ensure_ascii=False) for v in values)), 5)
    assert repr(rdd.collect()) == repr(values)
    rdd.saveAsJsonFile(tmp_path / "out", compression="gzip" if seed % 2 else None)
    assert repr(sc.jsonFile(tmp_path / "out").collect()) == repr(values)


def test_encodings_and_compression(sc, file):
    paths = [file(gzip.compress('{"a":"é"}'.encode("utf-16"))), file(b'{"a":"\xe9"}'), file("")]
    assert sc.jsonFile(paths, encoding="latin-1").collect() == [{"a": "é"}] * 2


@pytest.mark.parametrize(
    ("bad", "advice"),
    [
        ("{'a': 1}", "double quotes"),
        ("1,2", "Extra data"),
        ("[1\n2]", "delimiter"),
        ('"a\nb"', "Unterminated"),
        ('[\n{"a": 1}\n]', "wholeTextFiles"),
        ('{"a": 1},', "no comma after it"),
        ("// note", "no comments"),
        ("[" * 100_000 + "]" * 100_000, "nested too deeply"),
    ],
    ids=range(8),
)
def test_a_bad_line_is_reported_with_its_number(sc, file, bad, advice):
    path = file('{"a": 1}\r\n' * 700 + bad + "\n" + "2\n" * 50)
    with pytest.raises(JobFailed, match=f"0.txt, line 701: .*{advice}"):
        sc.jsonFile(path, 4).count()


def test_records_become_objects(sc, tmp_path):
    @dataclass
    class Box:
        inside: object

    pair = namedtuple("Pair", "x y")
    rows = [Row(a=Box(pair(1, (2, Row(b=None))))), date(2024, 1, 2), Decimal("1.10"), "\ud800"]
    sc.parallelize([*rows, np.arange(2)], 7).saveAsJsonFile(tmp_path / "out")
    first = {"a": {"inside": {"x": 1, "y": [2, {"b": None}]}}}
    assert sc.jsonFile(tmp_path / "out").collect() == [
        first,
        "2024-01-02",
        "1.10",
        "\ud800",
        [0, 1],
    ]


def test_what_json_cannot_hold_fails_the_save(sc, tmp_path):
    with pytest.raises(JobFailed, match="JSON cannot hold a value of type set"):
        sc.parallelize([{"a": {1}}]).saveAsJsonFile(tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fields", [{1: "a", "1": "b"}, {None: 1, "null": 2}, {True: 1, "true": 2}])
def test_keys_that_would_merge_fail_the_save(sc, tmp_path, fields):
    with pytest.raises(JobFailed, match="would both be written as the JSON key"):
        sc.parallelize([{"m": fields}]).saveAsJsonFile(tmp_path / "out")


def test_a_document(sc, file):
    path = file(json.dumps([{"n": n} for n in range(60)], indent=2))
    assert sc.jsonFile(path, multiLine=True).collect() == [{"n": n} for n in range(60)]
    assert sc.jsonFile(file('{\n"a": 1}'), multiLine=True).collect() == [{"a": 1}]
    with pytest.raises(JobFailed, match=r"line 2: .*leave out multiLine"):
        sc.jsonFile(file("1\n2\n"), multiLine=True).collect()


def test_every_partition_of_a_document_gives_the_same_advice(sc, file):
    lines = sc.jsonFile(file(json.dumps([{"n": n} for n in range(60)], indent=2)), 3)
    for partition in range(3):
        with pytest.raises(JobFailed, match=r"line 1: .*multiLine=True"):
            sc.runJob(lines, list, [partition])


def test_take_stops_before_a_bad_line(sc, file):
    assert sc.jsonFile(file("1\n2\n{\n" + "3\n" * 9)).take(2) == [1, 2]


@pytest.mark.parametrize(("mode", "rows"), [("permissive", [1, None]), ("dropmalformed", [1])])
def test_modes(sc, file, mode, rows):
    with pytest.warns(DataWarning, match="not JSON.*: 1"):
        assert sc.jsonFile(file("1\n{\n"), mode=mode).collect() == rows
