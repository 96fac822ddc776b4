"""Reads and saves, alike on S3 and on Google Cloud Storage."""

import gzip
import io
import socket
import threading
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from minispark import Context
from minispark.errors import InputError, OutputError
from minispark.io.config import FileConfig
from minispark.io.filesystems import object_store, throttling
from minispark.io.filesystems.base import InputFile
from minispark.io.formats.whole_files import WholeTextSource
from minispark.io.output.folder import StagedFile
from minispark.io.overlap import overlapped_map
from minispark.io.streams import OpenFile
from minispark.sql import SparkSession

COPIES = r"rewriteTo|^PUT \S+ \S"


def test_folders_globs_and_lists(bucket, lines, rows, write):
    for key in ["in/a b.txt", "in/sub/c.txt", "in/_SUCCESS", "in/_temporary/d", "inner", "x,y"]:
        bucket.put(key)
    bucket.put("in/b", gzip.compress(b"packed"))
    assert lines(f"{bucket.uri}/in/") == ["in/a b.txt", "packed", "in/sub/c.txt"]
    assert lines(bucket.uri) == ["in/a b.txt", "packed", "in/sub/c.txt", "inner", "x,y"]
    assert lines(f"{bucket.uri.replace('s3:', 's3a:')}/*/{{sub,none}}/*.txt") == ["in/sub/c.txt"]
    listed = f"{bucket.uri}/x,y,{bucket.uri.replace('s3:', 's3n:')}/inner,{write('local')}"
    assert lines(listed) == ["x,y", "inner", "local"]
    source = WholeTextSource(f"{bucket.uri}/in/b", min_partitions=None, parallelism=1)
    assert rows(source.splits()) == [(f"{bucket.uri}/in/b", "packed")]


def test_a_large_object_is_split(bucket, text_splits, rows):
    expected = [f"{number:099}" for number in range(100_000)]
    splits = text_splits(bucket.put("big", "\r\n".join(expected).encode()), 3)
    assert len(splits) == 3
    assert rows(splits) == expected


def test_missing_and_changed_objects(bucket, text_splits, rows):
    for path in [f"{bucket.uri}/gone", f"{bucket.uri}/*.csv", f"{bucket.uri[:5]}no-such-bucket/a"]:
        with pytest.raises(InputError, match=r"does not exist|no file matches"):
            text_splits(path)
    splits = text_splits(bucket.put("a", b"one\ntwo\n"))
    bucket.put("a", b"one\n")
    with pytest.raises(InputError, match="shrunk"):
        rows(splits)
    bucket.put("a", b"first\nsecond\n")
    with pytest.raises(InputError, match="rewritten"):
        rows(splits)
    bucket.delete("a")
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


def test_a_missing_bucket_cannot_be_saved_to(bucket, stage):
    with pytest.raises(OutputError, match="no-such-bucket"):
        stage(f"{bucket.uri[:5]}no-such-bucket/out", [])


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


def parquet(**columns):
    pq.write_table(pa.table(columns), out := io.BytesIO())
    return out.getvalue()


def test_emrs_folder_markers_are_passed_over(bucket):
    for folder in ("t", "t/year=2024", "t/year=2024/_day=1"):
        bucket.put(f"{folder}_$folder$", b"")
    bucket.put("t/year=2024/_day=1/part-0.parquet", parquet(n=[1, 2]))
    with Context("local[1]") as sc:
        assert sc.parquetFile(f"{bucket.uri}/t").collect() == [(1, 2024, 1), (2, 2024, 1)]
        assert SparkSession(sc).read.parquet(f"{bucket.uri}/t/*").count() == 2


def test_folders_are_listed_and_footers_read_at_once(bucket, sc):
    for day in range(8):
        bucket.put(f"t/{day}/part-0.parquet", parquet(n=[day]))
    for rdd in (
        lambda: sc.parquetFile(f"{bucket.uri}/t"),
        lambda: sc.binaryFiles(f"{bucket.uri}/t/*/*.parquet"),
        lambda: sc.binaryFiles([f"{bucket.uri}/t/{day}" for day in range(8)]),
    ):
        bucket.store.behave(delay=0.1)
        assert rdd().getNumPartitions()
        assert bucket.store.behave()["most"] > 1


def test_the_heads_of_files_are_read_at_once():
    """Each read waits for the other, so neither would end if they took turns."""
    both = threading.Barrier(2, timeout=60)

    def read_at(offset, count):
        both.wait()
        return b"text"

    handle = SimpleNamespace(is_transcoded=False, read_at=read_at)
    files = [InputFile(f"s3://bucket/{name}", 4) for name in "ab"]
    assert overlapped_map(lambda file: OpenFile(file, handle).codec, files) == [None, None]


@pytest.fixture
def refusals(bucket, monkeypatch):
    """So many refusals of one request are more than the store's own library puts up with."""
    monkeypatch.setattr(object_store, "_GCS_SECONDS", 0.001)
    object_store._gcs.cache_clear()
    yield 3 if bucket.uri.startswith("s3") else 2
    object_store._gcs.cache_clear()


def test_throttled_reads_wait_their_turn(bucket, lines, refusals):
    path = bucket.put("a", b"one")
    bucket.store.behave(r"^(GET|HEAD)", refusals)
    assert lines(path) == ["one"]
    assert bucket.store.behave()["refused"] >= 2 * refusals


def test_a_server_that_cannot_be_reached_is_not_waited_for(bucket, lines, refusals, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for name in ("AWS_ENDPOINT_URL", "STORAGE_EMULATOR_HOST"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{unused.getsockname()[1]}")
        monkeypatch.setattr(throttling, "PATIENCE_SECONDS", 0)
        with pytest.raises(InputError, match="onnect") as failure:
            lines(f"{bucket.uri}/a")
    assert "throttled" not in str(failure.value)


@pytest.mark.parametrize("requests", [COPIES, r"^(PUT|POST) \S*part-00000\S* $"])
def test_a_throttled_save_is_finished(bucket, stage, lines, refusals, requests):
    bucket.store.behave(requests, refusals)
    folder, names = stage(f"{bucket.uri}/out", [b"a\n"])
    folder.commit(names)
    assert bucket.store.behave()["refused"] >= refusals
    assert (bucket.keys(), lines(f"{bucket.uri}/out")) == (
        ["out/_SUCCESS", "out/part-00000"],
        ["a"],
    )


def test_finished_parts_outlast_throttling_that_never_ends(bucket, stage, refusals, monkeypatch):
    monkeypatch.setattr(throttling, "PATIENCE_SECONDS", 0.2)
    folder, [name] = stage(f"{bucket.uri}/out", [b"a\n"])
    bucket.store.behave(COPIES, 1000)
    with pytest.raises(OutputError, match=r"has throttled.*is kept in \S+/\.out") as failure:
        folder.commit([name])
    folder.abort()
    [kept] = [key for key in set(bucket.keys()) if "part" in key]
    assert f"{bucket.uri}/{kept.removesuffix(f'/{name}')};" in str(failure.value)
