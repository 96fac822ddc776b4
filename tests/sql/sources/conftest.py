import itertools
import warnings

import pytest

from minispark import DataWarning
from minispark.io.streams import LookAheadReport
from minispark.sql import SparkSession


@pytest.fixture
def spark(sc):
    session = SparkSession(sc).newSession()
    session.conf.set("spark.sql.session.timeZone", "Europe/Berlin")
    return session


@pytest.fixture(autouse=True)
def no_unexpected_warning():
    with warnings.catch_warnings():
        warnings.simplefilter("error", DataWarning)
        yield


@pytest.fixture
def file(tmp_path):
    """Writes text or bytes to a new file, and gives its path."""
    numbers = itertools.count()

    def write(content, name=None):
        path = tmp_path / (name or f"{next(numbers)}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def small_splits(monkeypatch):
    """Cuts files of a few hundred bytes."""
    monkeypatch.setattr("minispark.io.splits._LEAST_SHARE_BYTES", 1)
    monkeypatch.setattr("minispark.io.splits._LARGEST_SHARE_BYTES", 200)
    monkeypatch.setattr("minispark.io.splits._SHARED_OPEN_COST_BYTES", 4)


@pytest.fixture
def table(spark, monkeypatch):
    """Calls a method of the reader, and gives the table in place of a DataFrame."""
    monkeypatch.setattr(spark, "_from_table", lambda table: table)
    return lambda read, *arguments, **options: read(*arguments, **options)


@pytest.fixture
def scan():
    """Reads some columns of a table in this process."""

    def scan(table, columns, conditions=()):
        splits = table.scan(columns, conditions).splits()
        batches = [block.table for split in splits for block in split.read(LookAheadReport())]
        return [
            row for b in batches for row in zip(*(c.to_pylist() for c in b.columns), strict=True)
        ]

    return scan
