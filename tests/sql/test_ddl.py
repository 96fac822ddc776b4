import pytest

from minispark import OutOfScope
from minispark.sql.ddl import parse_schema, parse_type
from minispark.sql.errors import ParseException


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("INTEGER", "int"),
        ("dec", "decimal(10,0)"),
        ("numeric( 5 )", "decimal(5,0)"),
        ("map<long, array<real>>", "map<bigint,array<float>>"),
        ("a: int,\n b string -- why", "struct<a:int,b:string>"),
        ("struct<a int, b: byte>", "struct<a:int,b:tinyint>"),
        ("date date, time string", "struct<date:date,time:string>"),
        ("time timestamp, map int", "struct<time:timestamp,map:int>"),
        ("interval int", "struct<interval:int>"),
        ("1a int, `é,` int", "struct<1a:int,é,:int>"),
        ("", "struct<>"),
    ],
)
def test_spellings(text, parsed):
    assert parse_type(text).simpleString() == parsed


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        ("a int,", "PARSE_SYNTAX_ERROR"),
        ("a.b int", "PARSE_SYNTAX_ERROR"),
        ("a array<int", "PARSE_SYNTAX_ERROR"),
        ("a int comment 'x' not null", "PARSE_SYNTAX_ERROR"),
        ("int", "PARSE_SYNTAX_ERROR"),
        ("a text", "UNSUPPORTED_DATATYPE"),
        ("varchar", "DATATYPE_MISSING_SIZE"),
        ("a varchar", "DATATYPE_MISSING_SIZE"),
        ("a array", "INCOMPLETE_TYPE_DEFINITION.ARRAY"),
        ("a decimal(3,4)", "DECIMAL_SCALE_EXCEEDS_PRECISION"),
    ],
)
def test_mistakes(text, condition):
    with pytest.raises(ParseException) as caught:
        parse_schema(text)
    assert caught.value.getCondition() == condition


@pytest.mark.parametrize("text", ["variant", "time(3)", "a time", "array<variant>"])
def test_types_that_are_not_built_are_refused(text):
    with pytest.raises(OutOfScope):
        parse_type(text)
