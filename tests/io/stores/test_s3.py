"""What only S3 has: regions, and keys among the settings."""

import socket
import subprocess
import sys

import pytest

from minispark import Context, SparkConf
from minispark.io.config import S3Options
from minispark.io.filesystems.object_store import connect

pytestmark = pytest.mark.full


@pytest.fixture
def bucket(s3_bucket):
    return s3_bucket


def test_the_region_comes_from_the_key_and_then_from_aws_region(client, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-north-1")
    assert connect("s3://b/a")[0].region == "eu-north-1"
    assert connect("s3://b/a", S3Options(region="ap-south-1"))[0].region == "ap-south-1"


@pytest.fixture
def s3a_keys(client, monkeypatch):
    """Only these keys lead to the server. The variable names a port where nothing listens."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{unused.getsockname()[1]}")
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
        yield {
            "fs.s3a.endpoint": client.meta.endpoint_url.removeprefix("http://"),
            "fs.s3a.connection.ssl.enabled": "false",
            "fs.s3a.path.style.access": "true",
            "fs.s3a.access.key": "hunter1",
            "fs.s3a.secret.key": "hunter2",
        }


def test_s3a_keys_reach_every_read_and_save_and_are_never_stored(bucket, s3a_keys, tmp_path):
    conf = SparkConf().setAll((f"spark.hadoop.{key}", value) for key, value in s3a_keys.items())
    path = bucket.put("in.csv", b"n\n1\n2\n")
    with Context("local[1]", conf=conf, reuse=tmp_path / "store", event_log=tmp_path / "log") as sc:
        sc.addFile(path)
        sc.setCheckpointDir(f"{bucket.uri}/checkpoints")
        assert sc.textFile(path).count() == 3
        rows = sc.csvFile(path)
        assert rows.count() == 2
        rows.checkpoint()
        rows.saveAsCsvFile(f"{bucket.uri}/out")
        assert sc.csvFile(f"{bucket.uri}/out").collect() == rows.collect() == [(1,), (2,)]
    stored = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    assert {path.relative_to(tmp_path).parts[0] for path in stored} == {"store", "log"}
    assert [path for path, data in stored.items() if b"hunter" in data] == []


def test_a_sample_run_reads_with_the_scripts_s3a_keys(bucket, s3a_keys, write, tmp_path):
    script = f"""
from pyspark import SparkContext
sc = SparkContext()
for key, value in {s3a_keys!r}.items():
    sc._jsc.hadoopConfiguration().set(key, value)
assert sc.textFile({bucket.put("in", b"a")!r}).collect() == ["a"]
"""
    command = [
        sys.executable,
        "-m",
        "minispark",
        "advise",
        "--json",
        write("job.py", script.encode()),
    ]
    tag = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "failed" not in tag
    assert "hunter" not in tag
