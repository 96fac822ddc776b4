"""However a file is cut, its rows are those that Python's csv module finds."""

import csv
import gzip
import io
import random
import sys

import pytest

from minispark import InputError
from minispark.io.formats.csv import blocks, dialect, parser, scan, syntax
from minispark.io.formats.csv.dialect import CsvLayout
from minispark.io.formats.csv.options import CsvOptions
from minispark.io.formats.csv.reader import csv_source
from minispark.io.listing import InputPaths
from minispark.io.streams import LookAheadReport, OpenFile

PARTS = ["a", "é", ",", ";", '"', '""', "\n", "\r\n", "\r", " ", "\t", "\n1,x,y\n", "\ufeff", "\0"]


def rows_of(path, partitions, **options):
    """Runs the tasks in this process, which makes hundreds of cases quick."""

    def chunks(source):
        return [chunk for split in source.splits() for chunk in split.read(LookAheadReport())]

    source = csv_source(
        InputPaths(path),
        options,
        min_partitions=partitions,
        parallelism=1,
        collect=lambda first_pass: [result for chunk in chunks(first_pass) for result in chunk],
        warn=pytest.fail,
    )
    return [tuple(row) for block in chunks(source) for row in block.rows()]


@pytest.mark.parametrize("seed", range(12))
def test_random_tables(file, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr("minispark.io.lines.RUN_BYTES", 97)
    monkeypatch.setattr("minispark.io.streams._PLAIN_CHUNK_BYTES", 61)
    for _ in range(6):
        rows = [
            (n, *("".join(rng.choices(PARTS, k=rng.randrange(1, 6))) + "w" for _ in "ab"))
            for n in range(rng.randrange(1, 30))
        ]
        out, sep = io.StringIO(), rng.choice(",;\t|")
        quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])
        csv.writer(out, delimiter=sep, quoting=quoting).writerows([("n", "a", "b"), *rows])
        path = file(out.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
        for partitions in (1, rng.randrange(2, 25)):
            assert rows_of(path, partitions, trim=False) == rows


def test_a_quoted_field_that_holds_a_table_misleads_no_task(sc, file):
    inner = "".join(f"{n},x\n" for n in range(3000))
    rdd = sc.csvFile(file(f'n,text\n1,"{inner}"\n2,y\n3,"{inner}"\n'), 8)
    assert rdd.getNumPartitions() >= 8
    assert rdd.collect() == [(1, inner), (2, "y"), (3, inner)]


def test_a_file_full_of_quoted_line_breaks_is_scanned_in_one_round(sc, file):
    path = file("n,text\n" + "".join(f'{n},"a\nb, c\n\nd"\n' for n in range(5000)))
    before = sc.metrics()["tasks_run"]
    rdd = sc.csvFile(path, 8)
    assert sc.metrics()["tasks_run"] - before == rdd.getNumPartitions() >= 8
    assert min(rdd.glom().map(len).collect()) > 0
    assert rdd.map(lambda row: row.n).collect() == list(range(5000))


def test_a_single_byte_encoding_is_cut_below_its_title(file):
    path = file(("Größen\n\nn;wört\n" + "".join(f"{n};äö\n" for n in range(99))).encode("cp1252"))
    assert rows_of(path, 9, encoding="cp1252") == [(n, "äö") for n in range(99)]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_bad_row_is_reported_with_its_physical_line(file, ending, pack):
    text = "Title\n\na,b\n" + '"x\ny",1\n\n' * 400 + "1,2,3\n" + "z,2\n" * 400 + "4\n"
    with pytest.raises(InputError, match=r"(?s)0.txt, line 1204: .* 3 fields.*'1,2,3'"):
        rows_of(file(pack(text.replace("\n", ending).encode())), 7)


def limit_rows_to(size, monkeypatch):
    for module in (blocks, dialect, scan, syntax):
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", size)


def test_a_row_may_be_larger_than_a_block_up_to_a_limit(file, monkeypatch):
    text = "x\n" * 1_200_000
    path = file(f'a,b\n1,"{text}"\n2,y\n')
    assert rows_of(path, 1) == [(1, text), (2, "y")]
    limit_rows_to(1 << 20, monkeypatch)
    with pytest.raises(InputError, match="line 2: this row is longer than the limit of 1 MiB"):
        rows_of(path, 1)


def work_of(action):
    """Counts the lines of Python that an action executes."""
    lines = 0

    def trace(frame, event, argument):
        nonlocal lines
        lines += event == "line"
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(previous)
    return lines


@pytest.mark.parametrize(("name", "cell"), [("c{}", "1"), ("c", '"1"'), ("c{}", '" a "')])
def test_the_work_is_linear_in_the_columns(file, name, cell):
    def work(columns):
        header = ",".join(map(name.format, range(columns)))
        path = file(header + "\n" + (",".join([cell] * columns) + "\n") * 3)
        return work_of(lambda: rows_of(path, 1, header=True))

    work(2)  # The first reading imports modules and compiles patterns.
    assert work(400) < 4.2 * work(100)


def test_the_work_for_each_small_file_is_small_and_constant(file):
    def work(count):
        text = "a,b\n" + "".join(f"{n},w{n}\n" for n in range(10))
        paths = [file(text, f"{count}/{n}.csv") for n in range(count)]
        return work_of(lambda: rows_of(paths[0].parent, 1))

    work(1)
    few, many = work(150), work(600)
    assert many < 4.1 * few
    assert many / 600 < 2400


def test_a_row_of_many_fields_is_not_parsed_by_every_task(file):
    def refuse():
        with pytest.raises(InputError, match="line 3: this row has 200001 fields"):
            rows_of(file("a,b\n1,2\n" + "," * 200_000 + "x\n"), 16)

    refuse()
    assert work_of(refuse) < 50_000  # That is far less than one line for each field.


@pytest.mark.parametrize("row", ["z" * 30, '"z\n' + "z\n" * 15])
def test_an_early_row_past_the_limit_is_refused_before_the_rest_is_read(file, monkeypatch, row):
    limit_rows_to(1 << 20, monkeypatch)
    counts, read_at = [], OpenFile.read_at

    def counting(self, offset, count):
        counts.append(count)
        return read_at(self, offset, count)

    monkeypatch.setattr(OpenFile, "read_at", counting)
    with pytest.raises(InputError, match="line 3: this row is longer than the limit of 1 MiB"):
        rows_of(file("a,b\n1,2\n3," + row + row[1:] * 300_000), 16)
    assert sum(counts) < 1.2 * (1 << 20)


@pytest.mark.parametrize("partitions", [1, 16])
def test_a_late_row_past_the_limit_is_refused(file, monkeypatch, partitions):
    limit_rows_to(1 << 20, monkeypatch)
    with pytest.raises(InputError, match="line 202: this row is longer than the limit of 1 MiB"):
        rows_of(file("a,b\n" + "1,2\n" * 200 + "3," + "z" * (5 << 20) + "\n4,5\n"), partitions)


@pytest.mark.parametrize("skips_blanks", [True, False])
@pytest.mark.parametrize("width", [1, 2, 3])
def test_python_and_arrow_split_tiny_blocks_alike(monkeypatch, width, skips_blanks):
    pick = random.Random(width).choice
    layout = CsvLayout(";", tuple("abc"[:width]), None, 0, 0, False, False, False)
    options = CsvOptions(nulls=("NA",), skip_blank_rows=skips_blanks, mode="permissive")
    cells = ["", " ", "NA", " NA", "7", "é", "a,b", "\x0b", "\0", "\ufeff"]

    def columns(data, most):
        monkeypatch.setattr(blocks, "_TINY_BLOCK_BYTES", most)
        return [
            column.to_pylist()
            for column in parser.LayoutBlock(blocks.Records(data, 0, 0), layout, options).columns()
        ]

    for _ in range(300):
        rows = (";".join(pick(cells) for _ in range(pick([width] * 8 + [0, 4]))) for _ in range(4))
        data = "".join(row + pick(["\n", "\r\n", "\r"]) for row in rows).encode()
        assert columns(data, len(data) + 100) == columns(data, 0), data
