"""Which arguments of `pyspark.sql.functions` are columns' names, and which are constants."""

import awkward_values as tables
import pytest
from frame_oracle import Oracle

from minispark.sql import functions
from minispark.unsupported import OutOfScope

oracle = Oracle(__file__)

oracle.expressions(
    "strings",
    "s string, t string, n int",
    [("s.t s", "s", 2), (None, None, None)],
    lambda F: F.concat_ws("t", "s", "t"),
    lambda F: F.trim("s", "t"),
    lambda F: F.lpad("s", 7, "t"),
    lambda F: F.repeat("s", "n"),
    lambda F: F.substring("s", "n", 2),
    lambda F: F.substring_index("s", "t", 1),
    lambda F: F.overlay("s", "t", "n"),
    lambda F: F.instr("s", "t"),
    lambda F: F.locate("t", "s", 2),
    lambda F: F.replace("s", "t"),
    lambda F: F.translate("s", "t", "s"),
    lambda F: F.mask("s", lowerChar=F.lit("?")),
    lambda F: F.format_string("s%s", "t"),
    lambda F: F.regexp_extract("s", "t", 0),
    lambda F: F.regexp_extract_all("s", "t", 0),
    lambda F: F.regexp_replace("s", "t", "s"),
    lambda F: F.split("s", "t"),
    lambda F: F.like("s", "t"),
    lambda F: F.col("s").like("s%"),
    lambda F: F.col("s").ilike("S%"),
    lambda F: F.col("s").rlike("t"),
    lambda F: F.col("s").contains("t"),
    lambda F: F.col("s").startswith("t"),
    lambda F: F.col("s").substr(2, 2),
    lambda F: F.when(F.col("n") > 1, "t").otherwise("s"),
    lambda F: F.call_function("upper", "s"),
    lambda F: F.struct(["s", "n"]),
)
oracle.expressions(
    "numbers",
    "i int, d double",
    [(5, 2.345), (None, None)],
    lambda F: F.log("d"),
    lambda F: F.log(2.0, "d"),
    lambda F: F.pow("i", 2),
    lambda F: F.col("d") ** 2,
    lambda F: F.round("d", 2),
    lambda F: F.ceil("d"),
    lambda F: F.pmod(-7, "i"),
    lambda F: F.negate("i"),
    lambda F: F.bitwise_not("i"),
    lambda F: F.shiftLeft("i", 1),
    lambda F: F.toDegrees("d"),
    lambda F: F.greatest("i"),
    lambda F: F.sha2("i", 1),
)


@oracle.case
def aggregates(spark, api):
    F, (schema, rows) = api.F, tables.GROUPS
    return spark.createDataFrame(rows[:5], schema).agg(
        F.countDistinct("i", "s"),
        F.sumDistinct("i"),
        F.mean("i"),
        F.product("i"),
        F.first("i", ignorenulls=True),
        F.percentile("d", (0.25, 0.5)),
        F.percentile_approx("i", 0.5),
        F.listagg("s", "s"),
        F.mode("i"),
    )


@oracle.case
def last_digits_of_exponentials_and_logarithms(spark, api):
    F = api.F
    x = (F.col("id") * 7919 % 10007 + 1) / (F.col("id") % 97 * 11 + 15)
    calls = F.exp, F.expm1, F.cosh, F.ln, F.log2, F.log10, F.log1p
    return spark.range(20_000).select(
        [F.sum(F.hash(call(x))).alias(call.__name__) for call in calls]
    )


@oracle.case
def rounding_beside_halves(spark, api):
    F = api.F
    x = (F.col("id") - 10_000) * 5 / 1000
    rounded = [
        call(y, n)
        for call in (F.round, F.bround)
        for y in (x, x * 1.1, x * 1e12)
        for n in (2, 1, -1)
    ]
    return spark.range(20_000).select(F.sum(F.hash(*rounded)).alias("digest"))


test_as_spark_does = oracle.test()


def test_a_star_imports_only_public_functions():
    assert {"col", "countDistinct", "udf", "xxhash64"} <= set(functions.__all__)
    assert not {"call", "unary", "flattened", "strings"} & set(functions.__all__)


def test_a_column_with_no_seed_keeps_its_numbers(spark):
    drawn = spark.range(5).select(functions.rand(), functions.uuid())
    assert drawn.collect() == drawn.collect()


@pytest.mark.parametrize(
    "call",
    [
        r"s RLIKE '\\p{IsHan}'",
        "s RLIKE '(?<=a+)b'",
        "s RLIKE '(?U)a'",
        "format_string('%tY', 1)",
        "format_number(1, '#.#')",
        "sentences(s)",
    ],
)
def test_what_cannot_be_exact_is_refused_when_the_plan_is_made(spark, call):
    with pytest.raises(OutOfScope):
        spark.createDataFrame([("a",)], "s string").selectExpr(call)


@pytest.mark.parametrize(
    ("call", "error", "condition"),
    [
        ("regexp_extract(s, '(', 0)", "SparkRuntimeException", "INVALID_PARAMETER_VALUE.PATTERN"),
        ("regexp_replace(s, 'a', '$')", "SparkRuntimeException", "INVALID_REGEXP_REPLACE"),
        ("split_part(s, ',', 0)", "SparkRuntimeException", "INVALID_INDEX_OF_ZERO"),
        ("if(s = 'a', raise_error(s), 1)", "SparkRuntimeException", "USER_RAISED_EXCEPTION"),
        ("elt(2, s)", "ArrayIndexOutOfBoundsException", "INVALID_ARRAY_INDEX"),
        ("parse_url('a b', s)", "IllegalArgumentException", "INVALID_URL"),
        ("ceil(1e30)", "ArithmeticException", "ARITHMETIC_OVERFLOW"),
        ("CAST(s AS DECIMAL)", "NumberFormatException", "CAST_INVALID_INPUT"),
        ("uper(s)", "AnalysisException", "UNRESOLVED_ROUTINE"),
    ],
)
def test_an_error_has_the_class_and_the_condition_of_sparks(spark, call, error, condition):
    with pytest.raises(Exception, match=rf"^\[{condition}\] [^[]") as caught:
        spark.createDataFrame([("a",)], "s string").selectExpr(call).collect()
    assert type(caught.value).__name__ == error
