import pytest

from minispark.sql.ddl import parse_type
from minispark.sql.errors import SparkRuntimeException
from minispark.sql.values.json import from_json, to_json


@pytest.mark.parametrize(
    ("kind", "text", "again"),
    [
        (
            "a int, b string",
            '{"a": "x", "b": {"y": [1.50, "\\u001f"]}}',
            r'{"b":"{\"y\":[1.5,\"\\u001F\"]}"}',
        ),
        ("a int", "{'a': 1} and more", '{"a":1}'),
        ("a int, _corrupt_record string", "{bad", '{"_corrupt_record":"{bad"}'),
        ("a int", " ", None),
        ("array<struct<a: int>>", '{"a": 1}', '[{"a":1}]'),
        ("array<int>", '[1, "x"]', None),
        (
            "map<string, double>",
            '{"a": "NaN", "b": 1e7, "c": null}',
            '{"a":"NaN","b":1.0E7,"c":null}',
        ),
        (
            "t timestamp, b binary",
            '{"t": 1, "b": "YQ=="}',
            '{"t":"1970-01-01T00:00:01.000Z","b":"YQ=="}',
        ),
    ],
)
def test_there_and_back(kind, text, again):
    values = from_json([None, text], parse_type(kind))
    assert to_json(values, parse_type(kind)).to_pylist() == [None, again]
    assert to_json(values[1:], parse_type(kind)).to_pylist() == [again]


def test_failing_on_malformed_text():
    with pytest.raises(SparkRuntimeException, match="in the field 'a' is no int"):
        from_json(['{"a": 1.5}'], parse_type("a int"), fails=True)
