import os

import pytest


@pytest.fixture(scope="module")
def start_ray(tmp_path_factory):
    """Starts real clusters, with `LocalCluster.start`'s arguments, and stops them afterwards."""
    from minispark.driverpool.local.cluster import LocalCluster

    clusters = []

    def start(**shape):
        clusters.append(LocalCluster(tmp_path_factory.mktemp("ray")))
        clusters[-1].start(owner=os.getpid(), **shape)
        return clusters[-1]

    yield start
    for cluster in clusters:
        cluster.stop()


@pytest.fixture(scope="module")
def clusters_folder(tmp_path_factory):
    """Where `minispark cluster` keeps its records, in place of the user's home."""
    folder = tmp_path_factory.mktemp("clusters")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINISPARK_CLUSTERS_DIR", str(folder))
        yield folder
