"""What a user is told when something is wrong."""

import socket
import sys
import threading

import pytest

import minispark
from minispark import ClosureError, InputError, JobFailed, SettingError


@pytest.fixture(params=["compiled", "interpreted"])
def context(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def logs(tmp_path):
    good = "".join(f"2026-05-01,{i},GET\n" for i in range(3000))
    (tmp_path / "04.csv").write_text(good)
    (tmp_path / "05.csv").write_text(good + "2026-05-02,n/a,GET\n" + good)
    return tmp_path


def failure(action):
    with pytest.raises(JobFailed) as caught:
        action()
    return caught.value


def test_a_failing_function_gives_its_line_the_file_and_the_record(context, logs):
    def size(fields):
        return int(fields[1])

    fields = context.textFile(logs).map(lambda line: line.split(",")).filter(lambda f: f[1] != "7")
    error = failure(fields.map(size).sum)
    text, line = str(error), size.__code__.co_firstlineno + 1
    assert text.startswith("ValueError: invalid literal for int() with base 10: 'n/a'\n")
    assert f"in size at test_errors.py:{line}, reading {logs}/05.csv, line 3001 (partition " in text
    assert "the record was: '2026-05-02,n/a,GET'" in text
    assert "return int(fields[1])" in text
    assert "minispark/" not in text
    assert isinstance(error.__cause__, ValueError)
    assert context.parallelize([1, 2]).sum() == 3


def test_the_record_is_found_after_a_flat_map_and_a_python_function(context, logs):
    calls = context.accumulator(0)
    counted = context.textFile(logs).map(lambda line: (calls.add(1), line)[1])
    fields = counted.flatMap(lambda line: line.split(",")[1:2] * 2)
    text = str(failure(fields.map(lambda f: (int(f) % 2, 1)).reduceByKey(max).count))
    assert "05.csv" in text
    assert "the record was: '2026-05-02,n/a,GET'" in text
    assert "the function was given: 'n/a'" in text


def test_a_built_in_is_named_with_the_line_that_used_it(context):
    text = str(failure(context.parallelize(["1"] * 99 + ["x"], 1).map(int).collect))
    assert "in int, used at test_errors.py:" in text
    assert "the record was: 'x'" in text


def test_a_failing_reducer_is_named(context):
    pairs = context.parallelize([("k", 1)] * 99 + [("k", "one")], 1).map(lambda pair: pair)
    text = str(failure(pairs.reduceByKey(lambda a, b: a + b).collect))
    assert text.startswith("TypeError: unsupported operand")
    assert "in <lambda> at test_errors.py:" in text
    assert "the record was: ('k', 'one')" in text


@pytest.mark.parametrize("operation", ["groupByKey", "countByKey"])
def test_rows_that_are_not_pairs(context, operation):
    rows = context.parallelize([(1, 2)] * 99 + [7], 1)
    text = str(failure(lambda: len(getattr(rows, operation)().keys().collect())))
    assert "the record was: 7" in text


def test_an_exception_that_cannot_be_pickled_is_still_reported(sc):
    def fail(row):
        raise RuntimeError("held", threading.Lock())

    assert "RuntimeError: ('held'" in str(failure(sc.parallelize([1]).map(fail).collect))


def test_a_missing_input_is_named(sc, tmp_path):
    with pytest.raises(InputError, match=r"gone\.txt"):
        sc.textFile(tmp_path / "gone.txt").count()


def test_a_closure_that_cannot_be_pickled_names_the_variable(sc):
    with socket.socket() as connection:
        clients = {"db": connection}
        with pytest.raises(ClosureError, match=r"<lambda> at test_errors.py:\d+ .*clients\['db'\]"):
            sc.range(3).map(lambda x: clients["db"].send(x)).collect()


def test_an_rdd_inside_a_function_is_explained(sc):
    other = sc.range(3)
    with pytest.raises(ClosureError, match=r"'other'.*cannot be used inside a task"):
        sc.range(3).map(lambda x: other.count()).collect()


def test_a_row_that_cannot_be_pickled_is_explained(sc):
    assert "a row cannot be pickled" in str(
        failure(sc.range(1).map(lambda _: threading.Lock()).collect)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"master": "yarn"}, r"'yarn'.*local\[N\]"),
        ({"master": "local[0]"}, "at least 1"),
        ({"compile": "maybe"}, r"compile='maybe'.*on, off"),
        ({"executor_memory": "lots"}, r"executor_memory='lots'.*512m"),
        ({"transport": "pigeon"}, r"'pigeon'.*tcp"),
        ({"compil": "off"}, r"'compil' is not a setting"),
        ({"local_dir": "/proc/nowhere"}, "local_dir"),
    ],
)
def test_a_bad_setting_is_named(arguments, message):
    with pytest.raises(SettingError, match=message):
        minispark.Context(**arguments)


def test_a_row_that_no_function_failed_on_names_the_operations_line(sc):
    totals, line = sc.parallelize([1], 1).reduceByKey(max), sys._getframe().f_lineno
    with pytest.raises(JobFailed) as caught:
        totals.mapValues(str).collect()
    assert f"in the stage that ends at test_errors.py:{line} (partition 0)" in str(caught.value)
