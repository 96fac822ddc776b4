import copy
import json
import pickle
import subprocess
import sys

import pytest
from sql_samples import COLUMNS

from minispark import OutOfScope
from minispark.sql import types as t
from minispark.sql.ddl import parse_schema, parse_type

TYPES = [*COLUMNS, "char(3)", "varchar(4)", "interval", "interval year", "interval hour to second"]
SCHEMA = t.StructType(
    [t.StructField(f"c\t{at}", parse_type(k), at > 3) for at, k in enumerate(TYPES)]
)


@pytest.mark.parametrize("text", TYPES)
def test_a_type_survives_each_of_its_spellings(text):
    kind = parse_type(text)
    assert kind.simpleString() == text
    copies = [
        parse_type(t.sql_text(kind)),
        t.type_from_json(json.loads(kind.json())),
        eval(repr(kind), vars(t)),
        pickle.loads(pickle.dumps(kind)),
        copy.deepcopy(kind),
    ]
    assert set(copies) == {kind}


def test_types_differ_by_class_and_by_parameters():
    assert len(set(map(parse_type, TYPES))) == len(TYPES)
    assert t.ArrayType(t.LongType()) != t.ArrayType(t.LongType(), False)
    assert t.LongType() is t.LongType()


def test_a_schema_is_built_and_read_like_a_list():
    schema = t.StructType().add("a", "integer", False).add(t.StructField("b", t.StringType()))
    assert schema.names == schema.fieldNames() == ["a", "b"]
    assert schema["b"] is schema[1] is schema[-1]
    assert schema[:1] == parse_schema("a int not null")
    assert schema.toNullable() == t.StructType.fromDDL("a int, b string")
    for key, error in ("c", KeyError), (2, IndexError), (1.0, TypeError):
        with pytest.raises(error):
            schema[key]


def test_ddl_keeps_names_nulls_and_comments():
    text = r"`a b` INT NOT NULL COMMENT 'it\'s',c STRUCT<`d``e`: MAP<STRING, DECIMAL(3,1)>>"
    assert parse_schema(text).toDDL() == text


def test_a_tree_can_be_cut_at_a_depth():
    schema = parse_schema("a array<struct<b: int>> not null")
    lines = [
        "root",
        " |-- a: array (nullable = false)",
        " |    |-- element: struct (containsNull = true)",
        " |    |    |-- b: integer (nullable = true)",
    ]
    assert schema.treeString().splitlines() == lines
    assert schema.treeString(1).splitlines() == lines[:2]


def test_a_class_in_place_of_a_type_is_explained():
    with pytest.raises(AssertionError, match=r"such as StringType\(\)"):
        t.StructField("a", t.StringType)


def test_collations_are_refused():
    with pytest.raises(OutOfScope, match="UTF8_LCASE"):
        t.StringType("UTF8_LCASE")


def test_importing_types_loads_no_heavy_library():
    code = "import sys, minispark.sql.ddl; print({'numpy', 'pyarrow', 'sqlglot'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.full
def test_every_spelling_is_pysparks():
    from pyspark.sql.types import StructType

    theirs = StructType.fromJson(SCHEMA.jsonValue())
    for method in "__repr__", "json", "simpleString", "treeString":
        assert getattr(SCHEMA, method)() == getattr(theirs, method)()
    assert SCHEMA.treeString(2) == theirs.treeString(2)
    assert [f.dataType.typeName() for f in SCHEMA] == [f.dataType.typeName() for f in theirs]


def test_a_type_needs_conversion_if_it_holds_a_time_or_a_struct():
    needs = ["date", "array<timestamp>", "map<string,date>", "struct<a:int>"]
    assert all(parse_type(text).needConversion() for text in needs)
    assert not any(parse_type(text).needConversion() for text in ("int", "array<string>"))
    assert [f.needConversion() for f in parse_schema("a int, b date")] == [False, True]
