"""Compares DataFrame answers with PySpark's, which are recorded beside each test file.

    oracle = Oracle(__file__)
    oracle.expressions("case", "s string", [("a",), (None,)], "upper(s)", lambda F: F.lower("s"))

    @oracle.case
    def self_join(spark, api):  # `api` has F, T, Window and Row.
        return ...  # A DataFrame, whose rows may come in any order, or a value with a steady repr.

    test_as_spark_does = oracle.test()

An expression is SQL or a function of the `functions` module. Its answer is its column's name, its
type and its value for each row, or the class of its error. With `ansi=False` it runs in Spark's
older mode, and with `zone=` in another time zone. To record, with PySpark installed:

    python tests/support/frame_oracle.py [--all] FILE...

That runs only the cases which have no answer yet, unless `--all` is given. `make test-full` runs a
sample of the recorded cases on PySpark again.
"""

import importlib
import inspect
import json
import os
import random
import runpy
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest


def api_of(package):
    sql = importlib.import_module(f"{package}.sql")
    F, T = (importlib.import_module(f"{package}.sql.{name}") for name in ("functions", "types"))
    return SimpleNamespace(F=F, T=T, Window=sql.Window, Row=sql.Row)


def spelled(value):
    """Floats keep 13 digits, since libraries and orders of adding differ in the last ones."""
    if isinstance(value, float):
        return repr(float(f"{value:.13g}"))
    if isinstance(value, dict):
        return (
            "{" + ", ".join(sorted(f"{spelled(k)}: {spelled(v)}" for k, v in value.items())) + "}"
        )
    if isinstance(value, list | tuple):
        return ("[%s]" if isinstance(value, list) else "(%s)") % ", ".join(map(spelled, value))
    if hasattr(type(value), "printSchema"):
        return f"{value.schema.simpleString()} {sorted(map(spelled, value.collect()))}"
    return repr(bytes(value) if isinstance(value, bytearray) else value)


def outcome(action):
    try:
        return action()
    except Exception as error:
        name = type(error).__name__
        if name in ("OutOfScope", "AssertionError"):
            return f"{name}: {error}"
        return "analysis error" if name in ("AnalysisException", "ParseException") else "error"


@contextmanager
def settings(spark, ansi=True, zone="UTC"):
    """Python's side is in UTC too, so that the record holds on any machine."""
    keys = {"spark.sql.ansi.enabled": str(ansi).lower(), "spark.sql.session.timeZone": zone}
    before, own_zone = {key: spark.conf.get(key) for key in keys}, os.environ.get("TZ")
    os.environ["TZ"] = "UTC"
    time.tzset()
    for key, value in keys.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key, value in before.items():
            spark.conf.set(key, value)
        os.environ.pop("TZ") if own_zone is None else os.environ.update(TZ=own_zone)
        time.tzset()


class Oracle:
    def __init__(self, file):
        self.record = Path(file).with_suffix(".json")
        self.groups = {}
        """For each test, its cases by name."""

    def case(self, function=None, **how):
        if function is None:
            return lambda function: self.case(function, **how)

        def run(spark, api):
            with settings(spark, **how):
                return outcome(lambda: spelled(function(spark, api)))

        self._add(function.__name__, function.__name__, run)
        return function

    def expressions(self, group, schema, rows, *expressions, **how):
        frames = {}

        def frame(spark):
            if spark not in frames:
                numbered = [(at, *row) for at, row in enumerate(rows)]
                made = spark.createDataFrame(numbered, f"row_ int, {schema}").coalesce(1)
                frames[spark] = made.cache()
            return frames[spark]

        for at, expression in enumerate(expressions):

            def run(spark, api, expression=expression):
                with settings(spark, **how):
                    return outcome(lambda: _evaluated(frame(spark), len(rows), expression, api.F))

            name = expression if isinstance(expression, str) else _source(expression, at)
            self._add(group, f"{group}: {name}", run)

    def in_both_modes(self, group, *table_and_expressions):
        self.expressions(group, *table_and_expressions)
        self.expressions(f"{group}_without_ansi", *table_and_expressions, ansi=False)

    def queries(self, group, set_up, *statements, **how):
        """Add SQL statements, which run after `set_up(spark)`."""
        for statement in statements:

            def run(spark, api, statement=statement):
                with settings(spark, **how):
                    set_up(spark)
                    return outcome(lambda: spelled(spark.sql(statement)))

            self._add(group, f"{group}: {' '.join(statement.split())}", run)

    def _add(self, group, name, run):
        assert name not in self.groups.setdefault(group, {}), f"two cases are called {name}"
        self.groups[group][name] = run

    @property
    def cases(self):
        return {name: run for group in self.groups.values() for name, run in group.items()}

    def answers(self):
        return json.loads(self.record.read_text()) if self.record.exists() else {}

    def test(self):
        @pytest.mark.parametrize("group", self.groups)
        def test(spark, group):
            api, answers = api_of("minispark"), self.answers()
            found = {name: run(spark, api) for name, run in self.groups[group].items()}
            wrong = [
                f"{name}\n  Spark: {answers.get(name, 'not recorded')}\n  ours:  {answer}"
                for name, answer in found.items()
                if answer != answers.get(name)
            ]
            assert not wrong, "\n" + "\n".join(wrong)

        return test


def _source(function, position):
    lines, first = inspect.findsource(function)
    return f"{position} {lines[first].strip().rstrip(',').removeprefix('lambda F: ')}"


def _evaluated(frame, count, expression, F):
    column = F.expr(expression) if isinstance(expression, str) else expression(F)

    def values(rows):
        return " | ".join(
            spelled(row[0] if len(row) == 1 else row) for row in rows.select(column).collect()
        )

    head = frame.select(column).schema.simpleString()[len("struct<") : -1]
    found = outcome(lambda: values(frame))
    if found == "error":  # One row's error must not hide the other rows' values.
        each = (frame.where(F.col("row_") == at) for at in range(count))
        found = " | ".join(outcome(lambda row=row: values(row)) for row in each)
    return f"{head} = {found}"


def real_spark():
    from pyspark.sql import SparkSession

    os.environ.update(PYSPARK_PYTHON=sys.executable, TZ="UTC")
    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    spark = builder.config("spark.sql.shuffle.partitions", "2").getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    importlib.import_module("logging").disable()
    return spark


def main(arguments):
    """`--check N` runs N of the recorded cases again, and fails if an answer has changed."""
    sample = int(arguments.pop(arguments.index("--check") + 1)) if "--check" in arguments else 0
    oracles = [runpy.run_path(file)["oracle"] for file in arguments if not file.startswith("--")]
    spark, api = real_spark(), api_of("pyspark")
    if sample:
        every = [(o.answers(), *case) for o in oracles for case in o.cases.items()]
        chosen = random.Random(0).sample(every, min(sample, len(every)))
        wrong = [name for answers, name, run in chosen if run(spark, api) != answers[name]]
        sys.exit("\n".join(wrong) or None)
    for oracle in oracles:
        known = {} if "--all" in arguments else oracle.answers()
        answers = {name: known.get(name) or run(spark, api) for name, run in oracle.cases.items()}
        oracle.record.write_text(json.dumps(answers, indent=0, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    main(sys.argv[1:])
