import bz2
import gzip
import itertools
import lzma
import os
import resource
import zlib
from concurrent.futures import ThreadPoolExecutor, wait
from itertools import count
from threading import Barrier, Event

import pytest

from minispark.errors import OutputError, SettingError
from minispark.io.config import FileConfig
from minispark.io.output.folder import OutputFolder, StagedFile

HADOOP = "org.apache.hadoop.io.compress."


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_only_the_winners_appear_and_only_at_commit(stage, tmp_path):
    target = tmp_path / "new" / "out"
    folder, names = stage(f"file://{target}", [b"loser\n", b""], suffix=".csv")
    with folder.open_part(0, 1) as out:
        out.write(b"winner\n")
    assert [str(path) for path in target.parent.iterdir()] == [folder.staging_path]
    folder.commit([folder.part_name(0, 1), names[1]])
    folder.abort()
    assert contents(target) == {
        "part-00000.csv": b"winner\n",
        "part-00001.csv": b"",
        "_SUCCESS": b"",
    }
    assert os.listdir(target.parent) == ["out"]


@pytest.mark.parametrize(
    ("codec", "suffix", "unpack"),
    [
        ("gzip", ".gz", gzip.decompress),
        ("xz", ".xz", lzma.decompress),
        (HADOOP + "GzipCodec", ".gz", gzip.decompress),
        (HADOOP + "BZip2Codec", ".bz2", bz2.decompress),
        (HADOOP + "DefaultCodec", ".deflate", zlib.decompress),
        (HADOOP + "DeflateCodec", ".deflate", zlib.decompress),
        (HADOOP + "ZStandardCodec", ".zst", None),
    ],
)
def test_compressed_parts(stage, lines, tmp_path, codec, suffix, unpack):
    data = b"row\n" * 70_000
    folder, names = stage(tmp_path / "out", [data, b""], codec=codec)
    folder.commit(names)
    assert lines(tmp_path / "out") == ["row"] * 70_000
    stored = contents(tmp_path / "out")[f"part-00000{suffix}"]
    assert unpack(stored) == data if unpack else stored.startswith(b"\x28\xb5\x2f\xfd")


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(SettingError, match=r"SnappyCodec.*gzip"):
        OutputFolder("out", codec=HADOOP + "SnappyCodec")
    with pytest.raises(OutputError, match="hdfs: is not supported"):
        OutputFolder("hdfs://namenode/out")
    with pytest.raises(OutputError, match="is a bucket"):
        OutputFolder("s3://bucket/")


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo, lambda path: os.symlink("gone", path)])
def test_an_existing_path_is_refused(tmp_path, make):
    make(tmp_path / "out")
    with pytest.raises(FileExistsError, match="out already exists") as caught:
        OutputFolder(tmp_path / "out").begin()
    assert isinstance(caught.value, OutputError)
    assert os.listdir(tmp_path) == ["out"]


def test_an_unwritable_place(write):
    for path in [write("file") / "below" / "out", "/proc/minispark/out"]:
        with pytest.raises(OutputError, match="cannot save to"):
            OutputFolder(path).begin()


def test_one_of_several_concurrent_saves_wins(stage, tmp_path):
    saves = [stage(tmp_path / "out", [b"%d" % index] * 2) for index in range(6)]
    together = Barrier(len(saves))

    def commit(folder, names):
        together.wait()
        folder.commit(names)

    with ThreadPoolExecutor(len(saves)) as pool:
        errors = [future.exception() for future in [pool.submit(commit, *save) for save in saves]]
    assert sum(isinstance(error, FileExistsError) for error in errors) == 5
    assert set(contents(tmp_path / "out").values()) == {b"%d" % errors.index(None), b""}
    assert os.listdir(tmp_path) == ["out"]


def test_abort_leaves_nothing_while_stragglers_write(stage, tmp_path):
    folder, _ = stage(tmp_path / "a" / "b" / "out", [b"done"])
    busy = Event()

    def straggle(partition):
        for attempt in count():
            with folder.open_part(partition, attempt) as out:
                out.write(b"late")
            if attempt == 20:
                busy.set()

    with ThreadPoolExecutor() as pool:
        stragglers = [pool.submit(straggle, partition) for partition in (1, 2, 3)]
        busy.wait(10)
        folder.abort()
        wait(stragglers)
    assert all(isinstance(straggler.exception(), OutputError) for straggler in stragglers)
    assert os.listdir(tmp_path) == []


def test_a_straggler_cannot_touch_a_committed_result(stage, tmp_path):
    folder, names = stage(tmp_path / "out", [b"winner"])
    with pytest.raises(OutputError, match="save is over"), folder.open_part(0, 1) as out:
        folder.commit(names)
        out.write(b"late")
    assert contents(tmp_path / "out") == {"part-00000": b"winner", "_SUCCESS": b""}
    assert os.listdir(tmp_path) == ["out"]


def test_a_failed_attempt_keeps_its_error_and_cannot_be_committed(stage, tmp_path):
    folder, _ = stage(tmp_path / "out", [])
    with pytest.raises(FileNotFoundError, match="the user's"), folder.open_part(0, 0) as out:
        out.write(b"half")
        raise FileNotFoundError("the user's own")
    with pytest.raises(OutputError):
        folder.commit([folder.part_name(0, 0)])
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("size", [2000, 2_000_000], ids=["on closing", "on writing"])
def test_running_out_of_room(stage, tmp_path, size):
    folder, _ = stage(tmp_path / "out", [])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OutputError, match="has room"), folder.open_part(0, 0) as out:
            out.write(bytes(size))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [name for _, _, names in os.walk(tmp_path) for name in names] == []


def test_a_save_is_on_disk_before_it_is_published(stage, tmp_path, monkeypatch):
    target, synced = tmp_path / "new" / "out", {}
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.update({os.fstat(fd).st_ino: target.exists()})
    )
    folder, names = stage(target, [b"a", b"b"])
    folder.commit(names, {"_note": b"c"})
    was_visible = [synced[path.stat().st_ino] for path in (target, *target.iterdir())]
    assert was_visible == [False] * 5
    assert synced[target.parent.stat().st_ino] and synced[tmp_path.stat().st_ino]


def test_overwriting_replaces_the_old_parts_and_nothing_else(stage, write, tmp_path):
    kept = {"notes.txt": b"mine", "part-00000.csv": b"other"}
    old = dict.fromkeys(["part-00000", "part-00001.gz", ".part-00000.crc", "_SUCCESS"], b"old")
    for name, data in (kept | old).items():
        write(f"out/{name}", data)
    stage(tmp_path / "out", [b"failed"], config=FileConfig(overwrites=True))[0].abort()
    assert contents(tmp_path / "out") == kept | old
    folder, names = stage(tmp_path / "out", [b"new"], config=FileConfig(overwrites=True))
    folder.commit(names)
    assert contents(tmp_path / "out") == kept | {"part-00000": b"new", "_SUCCESS": b""}


def tree(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


@pytest.mark.parametrize("mode", ["overwrite", "dynamic", "append"])
def test_a_publication_that_fails_at_any_step_is_undone(stage, write, tmp_path, monkeypatch, mode):
    for name in ("_SUCCESS", "k=1/a", "k=2/b"):
        write(f"out/{name}")
    before, rename = tree(tmp_path), os.rename
    for fatal in itertools.count():
        steps = itertools.count()

        def failing(source, destination, steps=steps, fatal=fatal):
            if next(steps) == fatal:
                raise OSError("no luck")
            rename(source, destination)

        folder, names = stage(tmp_path / "out", [b"2", b"3"], mode=mode)
        monkeypatch.setattr(os, "rename", failing)
        try:
            folder.commit([[StagedFile(names[0], "k=2")], [StagedFile(names[1], "k=3")]])
            break
        except OutputError:
            assert tree(tmp_path) == before
    old = {"overwrite": [], "dynamic": [b"out/k=1/a"], "append": [b"out/k=1/a", b"out/k=2/b"]}
    assert sorted(filter(None, tree(tmp_path).values())) == [b"2", b"3", *old[mode]]


def test_overwriting_a_file_or_through_a_link(stage, write, tmp_path):
    (tmp_path / "link").symlink_to(write("real/old").parent)
    for target in (write("file"), tmp_path / "link"):
        folder, names = stage(target, [b"new"], mode="overwrite")
        folder.commit(names)
        assert contents(target) == {"part-00000": b"new", "_SUCCESS": b""}
    assert sorted(os.listdir(tmp_path)) == ["file", "link", "real"]


def test_appends_that_begin_together_both_arrive(stage, tmp_path):
    for folder, names in [stage(tmp_path / "out", [data], mode="append") for data in (b"a", b"b")]:
        folder.commit(names)
    assert sorted(contents(tmp_path / "out").values()) == [b"", b"a", b"b"]


@pytest.mark.parametrize("target", [".", "..", "../../link", "../../home", "../../repository"])
def test_an_overwrite_spares_folders_that_are_no_result(write, tmp_path, monkeypatch, target):
    monkeypatch.chdir(write("project/work/job.py").parent)
    monkeypatch.setenv("HOME", str(write("home/notes").parent))
    write("repository/.git/HEAD")
    (tmp_path / "link").symlink_to("project")
    before = tree(tmp_path)
    with pytest.raises(OutputError, match="would delete"):
        OutputFolder(target, mode="overwrite").begin()
    assert tree(tmp_path) == before
