import pytest

import minispark
from minispark.settings import COMPILE_FROM_KEY


def eager_conf():
    """Compiles inputs of any size, so that small tests reach the compiled lane."""
    return minispark.SparkConf().set(COMPILE_FROM_KEY, 0)


@pytest.fixture(scope="session")
def sc():
    with minispark.Context("local[2]") as context:
        yield context


@pytest.fixture(scope="session")
def compiled():
    with minispark.Context("local[2]", conf=eager_conf()) as context:
        yield context


@pytest.fixture(scope="session")
def interpreted():
    with minispark.Context("local[2]", compile="off") as context:
        yield context


@pytest.fixture(scope="session")
def cluster():
    with minispark.Context("local-cluster[2,1,1024]", conf=eager_conf()) as context:
        yield context


@pytest.fixture(scope="session")
def udp_cluster():
    with minispark.Context("local-cluster[2,1,1024]", transport="udp") as context:
        yield context
