"""Pins the store's format, so that the stores of earlier releases keep hitting.

If a change here is meant, raise `FORMAT`, and then run this file to write `format.blocks` anew.
"""

import shutil
import subprocess
from contextlib import closing
from operator import add, itemgetter
from pathlib import Path

import pytest

import minispark
from minispark.batch import rows_of
from minispark.columnar.convert import from_rows
from minispark.executor.materialize import CachedFile
from minispark.reuse import planner
from minispark.reuse.store.layout import FORMAT
from minispark.reuse.store.store import Store
from minispark.shuffle import blocks

BLOCKS = Path(__file__).with_name("format.blocks")
SUMMARY = (2000, 137, 17972085281098412172)
CHUNKS = [
    [("one", 1), ("café", -2)],
    [(1.5, True, [1, 2]), (2.5, False, [])],
    [{"a": b"x", "b": None}, {"a": b"y", "b": 3}],
    [minispark.Row(a=1, b="x"), minispark.Row(a=2, b="y")],
]
KEYS = [
    "result 04df5639bb28e797e55cfcd2f3c68f6d",
    "result 8b743f938259842e02549d11b1dddfff",
    "state e2ca527f40cf3f0e83811adfed250f09",
    "task 0157f704c7df564f683d8c4ebc9c75a7",
    "task 94e14632019643743c103518e752ec4b",
    "task ba0486460f62a2b87a93e7b7e39868fd",
    "task fbd8084b60a3e574c9ba5f9a94e348a1",
]


def test_the_keys_of_a_plain_job(tmp_path, monkeypatch):
    """Its functions travel by name, so the keys do not depend on Python's bytecode."""
    monkeypatch.setattr(planner, "_environment", lambda *_: b"")
    for name, text in [("a", "k 1\nl 2\n"), ("b", "k 3\n"), ("c", "l 4\n"), ("d", "m 5\n")]:
        (tmp_path / f"{name}.txt").write_text(text)
    with minispark.Context("local[2]", reuse=tmp_path / "store") as sc:
        for files in ("[a-c].txt", "*.txt"):
            rows = sc.textFile(str(tmp_path / files)).map(str.split).map(itemgetter(0, 1))
            rows.reduceByKey(add, 1).collect()
    with closing(Store(str(tmp_path / "store"), 1 << 20)) as store:
        keys = sorted(f"{entry.kind} {entry.key.hex()}" for entry in store.listing())
    assert (FORMAT, keys) == (1, KEYS)


def test_the_released_versions_store_opens_and_its_wrong_answer_is_not_served(tmp_path):
    """That version read both of these lines as one, and stored a count of 1."""
    store = shutil.copytree(Path(__file__).with_name("store-1"), tmp_path / "store")
    subprocess.run(["chmod", "-R", "go=", store], check=True)
    (tmp_path / "latin.txt").write_bytes(b"caf\xe9\ncaf\xe8\n")
    (tmp_path / "words.txt").write_text("a b\nb\n")

    def keys():
        with closing(Store(str(store), 1 << 20)) as opened:
            return {entry.key for entry in opened.listing()}

    before = keys()
    with minispark.Context("local[1]", reuse=store) as sc:
        with pytest.raises(minispark.JobFailed, match="not valid utf-8"):
            sc.textFile(str(tmp_path / "latin.txt")).distinct().count()
        for _ in range(2):
            words = sc.textFile(str(tmp_path / "words.txt")).flatMap(str.split)
            assert words.countByValue() == {"a": 1, "b": 2}
        assert sc.metrics()["tasks_reused"]
    assert len(before) == 2
    assert before < keys()


def test_stored_columns_and_rows_still_load():
    chunks = list(CachedFile(blocks.FileSummary(str(BLOCKS), *SUMMARY)).chunks())
    assert [isinstance(chunk, list) for chunk in chunks] == [False, True] * len(CHUNKS)
    assert repr(list(map(rows_of, chunks))) == repr([rows for rows in CHUNKS for _ in range(2)])


if __name__ == "__main__":
    with BLOCKS.open("wb", 0) as file:
        writer = blocks.BlockWriter(file)
        for rows in CHUNKS:
            writer.write(0, from_rows(rows))
            writer.write(0, rows)
        print("SUMMARY =", writer.finish("")[1:])
