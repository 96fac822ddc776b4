"""Reads and saves against a moto server on the loopback interface."""

import gzip
import os
import socket
import subprocess
import sys
import uuid

import pytest

from minispark import Context, SparkConf
from minispark.errors import InputError, OutputError
from minispark.io.config import FileConfig, S3Options
from minispark.io.filesystems.object_store import connect
from minispark.io.formats.whole_files import WholeTextSource
from minispark.io.output.folder import StagedFile
from minispark.sql import SparkSession

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_ACCESS_KEY_ID", "testing")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "testing")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        yield boto3.client("s3", endpoint_url=endpoint)
        server.stop()


class Bucket:
    def __init__(self, client):
        self.client = client
        self.name = uuid.uuid4().hex
        self.uri = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def put(self, key, data=None):
        self.client.put_object(Bucket=self.name, Key=key, Body=data or key.encode())
        return f"{self.uri}/{key}"

    def keys(self):
        listing = self.client.list_objects_v2(Bucket=self.name)
        return [entry["Key"] for entry in listing.get("Contents", [])]


@pytest.fixture
def bucket(client):
    return Bucket(client)


def test_folders_globs_and_lists(bucket, lines, rows, write):
    for key in ["in/a b.txt", "in/sub/c.txt", "in/_SUCCESS", "in/_temporary/d", "inner", "x,y"]:
        bucket.put(key)
    bucket.put("in/b", gzip.compress(b"packed"))
    assert lines(f"{bucket.uri}/in/") == ["in/a b.txt", "packed", "in/sub/c.txt"]
    assert lines(bucket.uri) == ["in/a b.txt", "packed", "in/sub/c.txt", "inner", "x,y"]
    assert lines(f"s3a://{bucket.name}/*/{{sub,none}}/*.txt") == ["in/sub/c.txt"]
    listed = f"{bucket.uri}/x,y,s3n://{bucket.name}/inner,{write('local')}"
    assert lines(listed) == ["x,y", "inner", "local"]
    source = WholeTextSource(f"{bucket.uri}/in/b", min_partitions=None, parallelism=1)
    assert rows(source.splits()) == [(f"{bucket.uri}/in/b", "packed")]


def test_a_large_object_is_split(bucket, text_splits, rows):
    expected = [f"{number:099}" for number in range(100_000)]
    splits = text_splits(bucket.put("big", "\r\n".join(expected).encode()), 3)
    assert len(splits) == 3
    assert rows(splits) == expected


def test_missing_and_changed_objects(bucket, text_splits, rows):
    for path in [f"{bucket.uri}/gone", f"{bucket.uri}/*.csv", "s3://no-such-bucket/a"]:
        with pytest.raises(InputError, match=r"does not exist|no file matches"):
            text_splits(path)
    splits = text_splits(bucket.put("a", b"one\ntwo\n"))
    bucket.put("a", b"one\n")
    with pytest.raises(InputError, match="shrunk"):
        rows(splits)
    bucket.put("a", b"first\nsecond\n")
    with pytest.raises(InputError, match="rewritten"):
        rows(splits)
    bucket.client.delete_object(Bucket=bucket.name, Key="a")
    with pytest.raises(InputError, match="vanished"):
        rows(splits)


@pytest.mark.parametrize("copy_limit", [0, 1000], ids=["streamed", "copied by the server"])
def test_save(bucket, stage, lines, monkeypatch, copy_limit):
    monkeypatch.setattr(
        "minispark.io.output.object_store_committer.MAX_SERVER_COPY_BYTES", copy_limit
    )
    folder, names = stage(f"{bucket.uri}/out", [b"a\n", b"b\n"], codec="gzip")
    assert folder.staging_path is None
    assert lines(bucket.uri) == []
    folder.commit(names)
    assert bucket.keys() == ["out/_SUCCESS", "out/part-00000.gz", "out/part-00001.gz"]
    assert lines(f"{bucket.uri}/out") == ["a", "b"]
    with pytest.raises(FileExistsError):
        stage(f"{bucket.uri}/out", [])


def test_abort_leaves_nothing_behind_a_straggler(bucket, stage):
    folder, _ = stage(f"{bucket.uri}/out", [b"a\n"])
    with pytest.raises(OutputError, match="save is over"), folder.open_part(1, 0) as out:
        folder.abort()
        out.write(b"late")
    assert bucket.keys() == []


def test_a_failed_commit_leaves_nothing(bucket, stage):
    folder, names = stage(f"{bucket.uri}/out", [b"a\n"])
    with pytest.raises(OutputError):
        folder.commit([*names, folder.part_name(1, 0)])
    assert bucket.keys() == []


def test_a_missing_bucket_cannot_be_saved_to(client, stage):
    with pytest.raises(OutputError, match="no-such-bucket"):
        stage("s3://no-such-bucket/out", [])


@pytest.mark.parametrize("kind", ["Csv", "Json", "Parquet"])
def test_tables_round_trip(bucket, kind):
    with Context("local[1]") as sc:  # Its own, so that executors inherit the server's address.
        getattr(sc.parallelize([("7", 1), ("", None)], 2), f"saveAs{kind}File")(f"{bucket.uri}/out")
        rows = getattr(sc, f"{kind.lower()}File")(f"{bucket.uri}/out").collect()
    assert list(map(tuple, rows)) == [("7", 1), ("", None)]


def test_overwriting_replaces_only_the_old_parts(bucket, stage, lines):
    for name in ["part-00000", "part-00001", "_notes"]:
        bucket.put(f"out/{name}")
    folder, names = stage(f"{bucket.uri}/out", [b"new\n"], config=FileConfig(overwrites=True))
    folder.commit(names)
    assert set(bucket.keys()) - {"out/"} == {"out/_SUCCESS", "out/_notes", "out/part-00000"}
    assert lines(f"{bucket.uri}/out") == ["new"]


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


@pytest.mark.parametrize(
    ("mode", "kept"), [("overwrite", []), ("dynamic", ["k=1/a"]), ("append", ["k=1/a", "k=2/b"])]
)
def test_save_modes(bucket, stage, lines, mode, kept):
    for name in ["_SUCCESS", "k=1/a", "k=2/b"]:
        bucket.put(f"out/{name}", name.encode())
    bucket.put("outer/c")
    before = bucket.keys()
    folder, [name] = stage(f"{bucket.uri}/out", [b"new"], mode=mode)
    with pytest.raises(OutputError):
        folder.commit([[StagedFile(name, "k=2"), StagedFile("gone", "k=3")]])
    assert [key for key in bucket.keys() if not key.endswith("/")] == before  # noqa: SIM118
    folder, [name] = stage(f"{bucket.uri}/out", [b"new"], mode=mode)
    folder.commit([[StagedFile(name, "k=2")]])
    assert lines(f"{bucket.uri}/out") == [*kept, "new"]
    assert {"out/_SUCCESS", "outer/c"} <= set(bucket.keys())
    assert any("k=1" in key for key in set(bucket.keys())) == bool(kept)


def test_dataframes(bucket):
    with Context("local[2]") as context:
        spark, path = SparkSession(context), f"{bucket.uri}/table"
        df = spark.createDataFrame([(1, "a b"), (2, "c/d")], "v long, k string")
        for name in ("json", "parquet"):
            df.write.save(path, name, "overwrite", "k")
            assert spark.read.load(path, name).collect() == df.collect()
