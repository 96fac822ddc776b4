import gzip
import io
import os
import random
import re
import shutil
import subprocess
import sys
import tarfile

import pytest

from minispark.errors import InputError
from minispark.io import lines as cutting
from minispark.io import splits as grid
from minispark.io import streams
from minispark.io.config import FileConfig
from minispark.io.filesystems.base import InputFile
from minispark.io.formats import delimited
from minispark.io.listing import InputPaths

BOM = b"\xef\xbb\xbf"

MIB = 1 << 20


def oracle(data):
    found = re.split(rb"\r\n|\r|\n", data.removeprefix(BOM))
    return found if found[-1] else found[:-1]


def sparse(path, size):
    with open(path, "wb") as file:
        file.truncate(size)
    return path


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"one\r\ntwo\rthree\n\nfour\r\r\nfive", ["one", "two", "three", "", "four", "", "five"]),
        ("a\x0cb\x85c\u2028d\x00e\x1a\n".encode(), ["a\x0cb\x85c\u2028d\x00e\x1a"]),
        (b"", []),
        (b"\n", [""]),
        (BOM, []),
        (BOM + b"a\n" + BOM + b"b", ["a", "\ufeffb"]),
    ],
)
def test_lines(lines, write, data, expected):
    assert lines(write("a", data)) == expected


@pytest.mark.parametrize("seed", range(8))
def test_any_split_gives_the_lines_of_an_oracle(lines, write, permissive, monkeypatch, seed):
    rng = random.Random(seed)
    tokens = [b"\n", b"\r", b"\r\n", b"a", b"long" * 9, "é中😀".encode(), b"\xe2\x82", BOM, b"\xff"]
    for _ in range(40):
        monkeypatch.setattr(cutting, "RUN_BYTES", rng.choice([1, 2, 7, 64, MIB]))
        monkeypatch.setattr(cutting, "_FIRST_PROBE_BYTES", rng.choice([1, 3, 1024]))
        monkeypatch.setattr(streams, "_PLAIN_CHUNK_BYTES", rng.choice([1, 5, MIB]))
        monkeypatch.setattr(streams, "_COMPRESSED_CHUNK_BYTES", rng.choice([1, 5, MIB]))
        use_unicode = rng.random() < 0.7
        paths, expected = [], []
        for index in range(rng.randint(1, 3)):
            data = b"".join(rng.choices(tokens, k=rng.randint(0, 60)))
            expected += oracle(data)
            choice, cut = rng.random(), rng.randint(0, len(data))
            if choice < 0.25:
                data = gzip.compress(data[:cut]) + gzip.compress(data[cut:])
            elif choice < 0.4 and use_unicode:
                data = data.removeprefix(BOM).decode(errors="replace").encode("utf-16")
            paths.append(write(str(index), data))
        if use_unicode:
            expected = [line.decode(errors="replace") for line in expected]
        count, on_grid = rng.choice([1, 2, 5, 30, 200]), rng.random() < 0.5
        assert lines(permissive(paths), count, on_grid=on_grid, use_unicode=use_unicode) == expected


def test_a_line_across_many_splits_comes_once(lines, write, report):
    path = write("a", b"s\n" + b"x" * 5_000_000 + b"\ne\n")
    assert list(map(len, lines(path, 5))) == [1, 5_000_000, 1]
    assert report.input_bytes == path.stat().st_size


def test_blocks_hold_about_a_mebibyte(text_splits, write, report):
    splits = text_splits(write("a", b"0123456789\n" * 1_000_000), parallelism=1, on_grid=True)
    sizes = [len(block.data) for block in splits[0].read(report)]
    assert len(sizes) == 4
    assert all(abs(size - MIB) < 100 for size in sizes)


def test_small_files_share_a_block_that_knows_their_names(text_splits, write, report, monkeypatch):
    monkeypatch.setattr(grid, "MOST_FILES_APART", 2)
    paths = [write("a", b"1\r\n2"), write("b", b""), write("c", b"3\n")]
    (split,) = text_splits(paths, 1, on_grid=True)
    (block,) = split.read(report)
    assert block.data == b"1\n2\n3\n"
    assert [block.origin(row) for row in range(3)] == [
        f"{paths[0]}, line 1",
        f"{paths[0]}, line 2",
        f"{paths[2]}, line 1",
    ]


def test_one_small_file_fewer_leaves_most_partitions_as_they_were():
    files = [InputFile(f"logs/{hour}.log", 500_000 + hour) for hour in range(2000)]
    before, after = (
        set(map(tuple, grid.divide(listed, min_partitions=None, parallelism=2)))
        for listed in (files, files[1:])
    )
    assert 30 < len(before) < 70
    assert len(after - before) <= 3
    assert len(grid.divide(files[:100], min_partitions=None, parallelism=2)) == 100


@pytest.mark.parametrize(
    ("size", "min_partitions", "cell"),
    [
        (200 * MIB, None, grid.CELL_BYTES),
        (100 * MIB, None, 16 * MIB),
        (MIB, None, MIB // 4),
        (MIB, 16, MIB // 16),
        (100, None, 64),
        (3, 1000, 1),
    ],
)
def test_cells_halve_until_there_are_enough(text_splits, tmp_path, size, min_partitions, cell):
    splits = text_splits(sparse(tmp_path / "a", size), min_partitions, on_grid=True)
    assert [split.pieces[0].start for split in splits] == list(range(0, size, cell))
    assert sum(split.size for split in splits) == size


def test_appends_after_listing_are_not_read(text_splits, rows, write):
    splits = text_splits([write("a", b"one\ntw"), write("b", b"")])
    write("a", b"one\ntwo\nthree\n")
    write("b", b"late\n")
    assert rows(splits) == ["one", "tw"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda path: path.write_bytes(b"one\n"), "shrunk"),
        (lambda path: path.unlink(), "vanished"),
        (lambda path: path.write_bytes(gzip.compress(b"one\ntwo\n")), "been rewritten"),
    ],
)
def test_a_changed_file_is_an_error(text_splits, rows, write, change, message):
    path = write("a.log", b"one\ntwo\n")
    splits = text_splits(path)
    change(path)
    with pytest.raises(InputError, match=rf"a\.log has {message}"):
        rows(splits)


def rewrite_in_place(path, data):
    earlier = path.stat().st_mtime_ns
    path.write_bytes(data)
    os.utime(path, ns=(earlier + 10**9,) * 2)


def replace_by_rename(path, data):
    rewrite_in_place(shutil.copy2(path, path.with_name("new")), data)
    path.with_name("new").replace(path)


@pytest.mark.parametrize(
    ("rewrite", "new"),
    [
        (rewrite_in_place, b"11111\n" * 20_000),
        (rewrite_in_place, b"100\n" * 5000 + b"200\n" + b"100\n" * 4999),
        (replace_by_rename, b"100\n" * 5000 + b"200\n" + b"100\n" * 6000),
    ],
    ids=["longer", "in the middle", "replaced"],
)
def test_a_rewritten_file_is_not_read_up_to_its_old_size(text_splits, rows, write, rewrite, new):
    path = write("a.log", b"100\n" * 10_000)
    splits = text_splits(path)
    rewrite(path, new)
    with pytest.raises(InputError, match=r"a\.log has been rewritten"):
        rows(splits)


def test_an_exact_copy_in_a_files_place_is_no_rewrite(text_splits, rows, write):
    path = write("a.log", b"100\n" * 10_000)
    splits = text_splits(path)
    shutil.copy2(path, path.with_name("new")).replace(path)
    assert rows(splits) == ["100"] * 10_000


@pytest.mark.parametrize("delimiter", ["\n\n", "|", "aba", "é"])
def test_any_split_gives_the_records_between_delimiters(lines, write, monkeypatch, delimiter):
    rng, config = random.Random(delimiter), FileConfig(delimiter=delimiter)
    for _ in range(60):
        monkeypatch.setattr(delimited, "_PROBE_BYTES", rng.choice([1, 4, 1024]))
        monkeypatch.setattr(streams, "_PLAIN_CHUNK_BYTES", rng.choice([1, 5, MIB]))
        text = "".join(rng.choices([*delimiter, delimiter, "x", "\r"], k=rng.randint(0, 50)))
        data = text.encode(rng.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"]))
        path = InputPaths(write("a", rng.choice([bytes, bytes, gzip.compress])(data)), config)
        *expected, last = text.split(delimiter)
        found = lines(path, rng.choice([1, 2, 7, 100]), on_grid=rng.random() < 0.5)
        assert found == expected + [last] * bool(last)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_tar_archive_is_refused(lines, write, pack):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.add(write("inner.txt"), "inner.txt")
    with pytest.raises(InputError, match="logs is a tar archive"):
        lines(write("logs", pack(archive.getvalue())))
    assert lines(write("text", pack(b"\0" + b" " * 256 + b"ustar" * 99))) != []


def test_a_file_that_shrinks_while_it_is_read_is_an_error(text_splits, write, report):
    blocks = text_splits(write("a", b"line\n" * 2 * MIB), parallelism=1)[0].read(report)
    next(blocks)
    write("a", b"")
    with pytest.raises(InputError, match="shrunk"):
        next(blocks)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\nb", b"\rb"])
def test_the_line_limit_is_exact(lines, write, monkeypatch, pack, ending):
    monkeypatch.setattr(cutting, "MAX_LINE_BYTES", 1000)
    monkeypatch.setattr(cutting, "RUN_BYTES", 100)
    monkeypatch.setattr(streams, "_COMPRESSED_CHUNK_BYTES", 1)
    monkeypatch.setattr("minispark.io.compression._OUTPUT_BYTES", 100)
    for partitions in (1, 9):
        assert len(lines(write("a", pack(b"a\n" + b"x" * 1000 + ending)), partitions)[1]) == 1000
        with pytest.raises(InputError, match="line longer"):
            lines(write("a", pack(b"a\n" + b"x" * 1001 + ending)), partitions)


def test_an_endless_line_is_refused(lines, tmp_path):
    with pytest.raises(InputError, match="256 MiB"):
        lines(sparse(tmp_path / "a", 8 << 30))


def test_reading_plain_text_imports_nothing_heavy(write):
    script = """
import sys, types
before = set(sys.modules)
from minispark.io.formats.text import TextSource
report = types.SimpleNamespace(add_input_bytes=int)
(split,) = TextSource(sys.argv[1], min_partitions=1, parallelism=1).splits()
heavy = {"numpy", "pyarrow", "cloudpickle", "lzma", "bz2", "backports.zstd", "compression.zstd"}
print([block.rows() for block in split.read(report)], heavy & set(sys.modules) - before)
"""
    output = subprocess.check_output([sys.executable, "-c", script, write("a")], text=True)
    assert output == "[['a']] set()\n"
