"""JSON and CSV inside values, beside PySpark."""

from datetime import date

from frame_oracle import Oracle

oracle = Oracle(__file__)


DOCUMENTS = "s string", [(text,) for text in (
    '{"a": 1, "b": {"c": [1.50, {"d": "é\\n😀"}, null]}, "e f": "x"}', None, "", "{",
    "[1, [2, 3], []]",
    '{"a": null, "b": "text"}', "{'a': 1e3, 'b': [true]}", '{"a": "1", "a": 2} x', "7",
    '{"a": NaN}',
    '[{"a": 1, "b": [1, 2]}, {"a": "s", "b": [3]}, {}]',
    '{"b": {"c": [{"d": 1}]}, "a": "\\u00e9\\"q"}',
    '{"a": 123456789012345678901234567890, "b": -0}', '{"a": 1,}', '{"a": "x\ty"}',
    '{"a": true, "a": null}',
)]  # fmt: skip
oracle.expressions(
    "reading", *DOCUMENTS,
    "get_json_object(s, '$.a')", "get_json_object(s, '$.b')", "get_json_object(s, '$')",
    "get_json_object(s, '$.b.c[1].d')", "get_json_object(s, '$.b.c[0]')",
    "get_json_object(s, '$.b.c[2]')", "get_json_object(s, \"$['e f']\")",
    "get_json_object(s, '$[*].a')", "get_json_object(s, '$.b.c[*].d')",
    "get_json_object(s, '$[*].b[*]')", "get_json_object(s, '$[*][*]')",
    "get_json_object(s, '$[1][*]')", "get_json_object(s, '$.*')", "get_json_object(s, 'a')",
    "get_json_object(s, '$[*]')", "get_json_object(s, null)", "get_json_object(s, '$..a')",
    "json_tuple(s, 'a', 'b', cast(null as string), 'a')", "json_array_length(s)",
    "json_object_keys(s)", "from_json(s, 'a int, b string')",
    "from_json(s, 'array<struct<a:string>>')", "from_json(s, 'int')",
    "from_json(s, 'map<string,string>')", "from_json(s, s)",
    "from_json(s, schema_of_json('{\"a\": 1.5}'))", "from_json(s, 'map<int,int>')",
)  # fmt: skip
# Spark also checks the earlier values of a name that comes twice, and minispark only the last.
oracle.expressions(
    "malformed", DOCUMENTS[0], [row for row in DOCUMENTS[1][:-1] if row != DOCUMENTS[1][7]],
    "from_json(s, 'a int', map('mode', 'FAILFAST'))",
    "from_json(s, 'a int, _corrupt_record string')",
)  # fmt: skip
VALUES = "n double, s string, d date", [
    (1.5, 'é,"q"', date(2024, 1, 2)), (None, None, None), (float("nan"), "", date(1969, 1, 1)),
]  # fmt: skip
oracle.expressions(
    "writing", *VALUES,
    "to_json(struct(n, s, d, cast(d as timestamp) as t))", "to_json(array(n))",
    "to_json(map('k', struct(s)))", "to_json(n)",
    "to_json(struct(d, s), map('dateFormat', 'dd/MM/yyyy', 'ignoreNullFields', 'false'))",
    "from_json(to_json(struct(d, cast(d as timestamp) as t, 1.25 as m)), 'd date, t "
    "timestamp, m decimal(4,2)')",
    "schema_of_json('{\"b\": [1, 2.5], \"a b\": {\"c\": null}}')", "schema_of_json('[]')",
    "schema_of_json(s)", "schema_of_json('{\"a\": 01}', map('allowNumericLeadingZeros', 'true'))",
    "schema_of_json('{}')", "schema_of_json('[{\"a\": {}}]')", "schema_of_json('1')",
    "to_csv(struct(n, s, d))", "to_csv(struct(n, s), map('sep', ';'))",
    "from_csv(to_csv(struct(n, s, d)), 'n double, s string, d date')",
    "from_csv(s, 'a int, b string, c int')", "from_csv(s, 'a int', map('mode', 'FAILFAST'))",
    "schema_of_csv('1,a,2.5,,2024-01-02')",
    zone="Asia/Tokyo",
)  # fmt: skip
oracle.expressions(
    "well-formed documents", "s string",
    [('{"a": 1, "b": {"c": ["é"]}, "t": "2024-01-02T03:04:05"}',), (None,), ('{"b": null}',)],
    "from_json(s, 'a long, b struct<c:array<string>>, t timestamp')",
    "to_json(from_json(s, 'b map<string,array<string>>, a decimal(3,1)'))",
    zone="Asia/Tokyo",
)  # fmt: skip
MAP_AS_JSON = '{"type":"map","keyType":"string","valueType":"string","valueContainsNull":true}'
oracle.expressions(
    "documents in Python", DOCUMENTS[0], DOCUMENTS[1][:4],
    lambda F: F.from_json("s", MAP_AS_JSON),
    lambda F: F.from_json("s", "a long", {"allowComments": True}),
    lambda F: F.json_tuple("s", "a"),
    lambda F: F.get_json_object("s", "$.a"),
    lambda F: F.to_json(F.struct("s")),
)  # fmt: skip

test_as_spark_does = oracle.test()
