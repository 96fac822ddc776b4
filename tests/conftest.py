import pytest

import minispark
from minispark.settings import COMPILE_FROM_KEY


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """Keeps the tests apart from the user's clusters and device queues, and from each other's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINISPARK_CLUSTERS_DIR", str(tmp_path_factory.mktemp("clusters")))
        patch.setenv("MINISPARK_GPU_QUEUE_DIR", str(tmp_path_factory.mktemp("queues")))
        yield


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


@pytest.fixture
def as_if_large(monkeypatch):
    """Plans a few rows as it would plan many: in tasks, with shuffles and reordered joins."""
    monkeypatch.setattr("minispark.sql.execution._MOST_ROWS_IN_THE_DRIVER", -1)
    monkeypatch.setattr("minispark.sql.physical.exchanges._FEW_BYTES", 0)
    monkeypatch.setattr("minispark.sql.optimizer.join_order._FEW_ROWS", 0)
