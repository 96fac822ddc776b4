import pytest

from minispark import SettingError, SparkConf
from minispark.settings import resolve


def memory(conf, **keywords):
    return resolve("local", SparkConf().setAll(conf.items()), keywords).executor_memory >> 20


def test_a_keyword_beats_the_conf_which_beats_the_environment(monkeypatch):
    monkeypatch.setenv("MINISPARK_EXECUTOR_MEMORY", "100m")
    conf = {"spark.executor.memory": "200m", "minispark.executor_memory": "0.5g"}
    assert memory(conf, executor_memory="400") == 400
    assert memory(conf) == 512
    assert memory({"spark.executor.memory": "200m"}) == 200
    assert memory({}) == 100


def test_a_bad_value_is_traced_to_its_variable(monkeypatch):
    monkeypatch.setenv("MINISPARK_COMPILE", "sometimes")
    with pytest.raises(SettingError, match="MINISPARK_COMPILE='sometimes'"):
        resolve("local", SparkConf(), {})


@pytest.mark.parametrize(
    ("master", "cores", "attempts"),
    [("local", 1, 1), ("local[3]", 3, 1), ("local[2, 5]", 2, 5), ("local-cluster[3,2,512]", 6, 4)],
)
def test_masters(master, cores, attempts):
    settings = resolve(master, SparkConf(), {})
    assert (settings.parallelism, settings.attempts) == (cores, attempts)
