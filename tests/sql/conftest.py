import pytest

from minispark import SparkSession


@pytest.fixture
def spark(sc):
    """Each test has its own settings, views and functions."""
    return SparkSession(sc).newSession()


@pytest.fixture
def as_if_large(monkeypatch):
    """Plans a few rows as it would plan many: in tasks, with shuffles and reordered joins."""
    monkeypatch.setattr("minispark.sql.execution._MOST_ROWS_IN_THE_DRIVER", -1)
    monkeypatch.setattr("minispark.sql.physical.exchanges._FEW_BYTES", 0)
    monkeypatch.setattr("minispark.sql.optimizer.join_order._FEW_ROWS", 0)
