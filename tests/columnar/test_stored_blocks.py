"""Stored blocks outlive the layout of the modules.

`version-1.blocks` holds each kind of column and batch as commit 6509bee wrote it, by module path.
`tagged.blocks` holds the same under tags. Neither file may ever be written again.
"""

import json
import re
from collections import Counter, namedtuple
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from programs import Point, Visit

from minispark import ResultIterable, Row
from minispark.batch import RangeBlock, TextBlock, rows_of
from minispark.columnar.column import Column, ConstantColumn
from minispark.columnar.convert import from_rows
from minispark.compiler.primitives import Method
from minispark.compiler.vector import kernels
from minispark.executor.compact import compact
from minispark.executor.materialize import CachedFile
from minispark.executor.operators.external_list import ExternalList, move_to_disk
from minispark.io.types.arrow_batch import TableBlock
from minispark.shuffle import blocks
from minispark.shuffle.spill import SpillFile
from minispark.util.stored_pickles import TAGS

SAMPLES = {
    "version-1.blocks": (6024, 351, 18405765927959690248),
    "tagged.blocks": (5384, 349, 8563809212354654320),
}
ROWS = [
    [None, None],
    [1, -2],
    [np.array([1.5, 2.0]), np.array([0.0, -1.0])],
    [date(2020, 1, 2), date(2021, 3, 4)],
    ["one", "café"],
    [(1.5, True), (2.5, False)],
    [Point(1, "a"), Point(2, "b")],
    [Row(a=1, b="x"), Row(a=2, b="y")],
    [Visit(1, "a"), Visit(2, "b")],
    [[1, 2], []],
    [ResultIterable([1, 2]), ResultIterable([3])],
    [1, "a", None],
]


def every_kind(folder):
    spill, values = SpillFile(str(folder)), [1, 2, 3]
    move_to_disk(values, spill)
    return [
        *map(from_rows, ROWS),
        kernels.apply(range, [from_rows([1, 3])]),
        kernels.apply(Method("split"), [from_rows(["a,b", "c"]), ConstantColumn(",", 2)]),
        kernels.apply(json.loads, [from_rows(['{"a": 1}', '{"b": [2]}'])]),
        TextBlock(b"a\nb\n", [("f.txt", 4)]),
        RangeBlock(range(1, 7, 2)),
        TableBlock(pa.record_batch({"a": [1, None]}), "f.parquet"),
        [("key", ResultIterable(ExternalList([*values, 4], spill)))],
        blocks.Pairs(["k", "l"], [1, 2]),
    ]


def write(path, chunks):
    with open(path, "xb", 0) as file:
        writer = blocks.BlockWriter(file)
        for chunk in chunks:
            writer.write(0, chunk)
        return writer.finish(str(path))


def plain(value):
    if isinstance(value, ResultIterable):
        return "group", list(value)
    return type(value)(map(plain, value)) if type(value) in (list, tuple) else value


def contents(chunks):
    pairs = (zip(*c, strict=True) if isinstance(c, blocks.Pairs) else rows_of(c) for c in chunks)
    return [repr(plain(list(rows))) for rows in pairs]


@pytest.mark.parametrize("name", SAMPLES)
def test_stored_blocks_of_every_kind_still_load(name, tmp_path):
    summary = blocks.FileSummary(str(Path(__file__).with_name(name)), *SAMPLES[name])
    loaded = list(CachedFile(summary).chunks())
    assert contents(loaded) == contents(every_kind(tmp_path))
    assert all(isinstance(chunk, Column) for chunk in loaded[: len(ROWS) + 3])


def test_a_new_block_names_only_public_modules(tmp_path):
    local = namedtuple("Local", "a")
    chunks = [*every_kind(tmp_path), from_rows([local(1)]), [local(2), Row(a=1)]]
    chunks += from_rows([b"a", b""]), from_rows([1] * 1024)
    chunks.append(TableBlock(pa.record_batch({"a": [1, None]}).select([])))
    chunks.append(compact(from_rows(["a text that repeats"] * 4096)))
    chunks += (
        kernels.apply(cls, [from_rows([(1, "a"), (2, "b")])]) for cls in (list, set, Counter)
    )
    summary = write(tmp_path / "new", chunks)
    data = (tmp_path / "new").read_bytes()
    assert set(re.findall(rb"minispark\.[a-z_.]+", data)) == {
        b"minispark.row",
        b"minispark.resultiterable",
    }
    assert [tag for tag in TAGS if tag.encode() not in data] == []
    assert contents(CachedFile(summary).chunks()) == contents(chunks)
