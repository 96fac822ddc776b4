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


def settings(conf, **keywords):
    return resolve("local", SparkConf().setAll(conf.items()), keywords)


@pytest.mark.parametrize(
    ("key", "refused", "harmless"),
    [
        ("spark.io.encryption.enabled", "true", "false"),
        ("spark.network.crypto.enabled", "true", "False"),
        ("spark.ssl.ui.enabled", "true", "false"),
        ("spark.hadoop.fs.defaultFS", "hdfs://namenode", "file:///"),
        ("spark.hadoop.fs.s3a.server-side-encryption.key", "hunter2", ""),
        ("spark.hadoop.fs.s3a.bucket.b.acl.default", "Private", ""),
        ("spark.hadoop.fs.s3a.impl", "my.Own", "org.apache.hadoop.fs.s3a.S3AFileSystem"),
        (
            "spark.hadoop.fs.s3a.aws.credentials.provider",
            "my.Own",
            "a.SimpleAWSCredentialsProvider",
        ),
        ("spark.hadoop.fs.gs.auth.type", "USER_CREDENTIALS", "APPLICATION_DEFAULT"),
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused_by_name(key, refused, harmless):
    with pytest.raises(SettingError, match=f"cannot honour {key}") as caught:
        settings({key: refused})
    assert refused not in str(caught.value)
    assert settings({key: harmless}) == settings({})


def test_keys_that_only_tune_are_accepted():
    keys = ["spark.serializer", "spark.hadoop.fs.s3a.connection.maximum", "my.own.key"]
    assert settings(dict.fromkeys(keys, "1")) == settings({})


def test_sparks_keys_choose_the_event_log():
    conf = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": "file:///logs"}
    assert settings(conf).event_log == "/logs"
    assert settings(conf, event_log="/own").event_log == "/own"
    assert settings(conf | {"spark.eventLog.enabled": "false"}).event_log is None
    with pytest.raises(SettingError, match=r"spark\.eventLog\.dir"):
        settings(conf | {"spark.eventLog.dir": "hdfs://namenode/logs"})


def test_a_printed_conf_shows_no_secret():
    conf = SparkConf().set("spark.hadoop.fs.s3a.secret.key", "hunter2").set("spark.a", "b")
    assert conf.toDebugString() == "spark.hadoop.fs.s3a.secret.key=*********(redacted)\nspark.a=b"


def test_a_port_range_is_a_port_and_its_retries():
    assert (
        settings({}).block_ports is settings({"spark.blockManager.port": "0"}).block_ports is None
    )
    assert settings({"spark.blockManager.port": "7000"}).block_ports == range(7000, 7017)
    conf = {"spark.driver.port": "65533", "spark.port.maxRetries": "9"}
    assert settings(conf).driver_ports == range(65533, 65536)
    with pytest.raises(SettingError, match=r"spark\.blockManager\.port='70000'"):
        settings({"spark.blockManager.port": "70000"})
