import pytest

from minispark import SparkSession


@pytest.fixture
def spark(sc):
    """Each test has its own settings, views and functions."""
    return SparkSession(sc).newSession()
