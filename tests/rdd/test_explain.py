import re
from operator import add


def explanation(rdd, capsys):
    rdd.explain()
    return re.sub(r"test_explain.py:\d+", "HERE", capsys.readouterr().out)


def test_stages_and_lanes(compiled, capsys):
    pairs = compiled.range(100, numSlices=4).map(lambda x: (x % 3, x))
    assert explanation(pairs.reduceByKey(add).mapValues(print), capsys) == (
        "Stage 1: 4 tasks\n"
        "  read range(0, 100)\n"
        "  map <lambda> at HERE: compiled\n"
        "  combine by key with add: compiled\n"
        "  -> shuffle by key\n"
        "Stage 2: 4 tasks\n"
        "  read stage 1\n"
        "  combine by key with add: compiled\n"
        "  mapValues print: Python lane, as it prints or logs for every row (HERE)\n"
        "    remedy: remove it, or keep it for rare rows\n"
        "  -> result\n"
    )


def test_the_construct_and_its_line_are_named(compiled, capsys):
    counts = {}

    def tally(word):
        counts[word] = 1
        return counts

    compiled.parallelize(["a"]).map(tally).explain()
    line = tally.__code__.co_firstlineno + 1
    reason = f"it assigns to an item of counts (test_explain.py:{line}), which changes a captured"
    assert reason in capsys.readouterr().out


def test_small_inputs_and_the_setting_are_reasons(sc, interpreted, capsys):
    assert "too small" in explanation(sc.range(9).map(abs), capsys)
    assert "it prints or logs" in explanation(sc.range(9).map(print), capsys)
    assert "compile is off" in explanation(interpreted.range(10**7).map(abs), capsys)


def test_it_runs_no_task(compiled, capsys):
    before = compiled.metrics()["tasks_run"]
    numbers = compiled.range(9).keyBy(abs)
    assert "inner join" in explanation(numbers.join(numbers.sortByKey()), capsys)
    assert compiled.metrics()["tasks_run"] == before
