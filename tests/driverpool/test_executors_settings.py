"""What the `ray` master says when it cannot work, and how it reads Spark's keys."""

import os
import socket
import subprocess
import sys

import pytest
from pool_support import importing_ray

import minispark
from minispark import SettingError, SparkConf, settings

DYNAMIC = "spark.dynamicAllocation."


def refusal(prelude, address):
    program = f"""{prelude}
import minispark
try:
    minispark.Context("ray")
except minispark.SettingError as error:
    print(error)
"""
    env = os.environ | {"RAY_ADDRESS": address}
    return subprocess.check_output([sys.executable, "-c", program], env=env, text=True)


def test_without_ray_the_master_says_how_to_install_it():
    assert "pip install 'minispark[ray]'" in refusal("import sys; sys.modules['ray'] = None", "")


@pytest.mark.full
def test_without_a_cluster_none_is_started(tmp_path, monkeypatch):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert f"no Ray cluster answers at RAY_ADDRESS={address}" in refusal("", address)
        (tmp_path / "ray").mkdir()
        (tmp_path / "ray/ray_current_cluster").write_text(address)
        monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
        assert address in refusal(importing_ray(running=[]), "auto")
        assert "Ray Client" in refusal("", f"ray://{address}")
        assert "does not name a Ray cluster" in refusal("", f"http://{address}")
    for address in ("", "local"):
        assert "needs a running Ray cluster" in refusal("", address)


@pytest.mark.parametrize(
    ("conf", "least", "most"),
    [
        ({}, 0, None),
        ({"spark.executor.instances": 3}, 3, 3),
        ({"spark.executor.instances": 3, "spark.cores.max": 2}, 2, 2),
        ({"spark.executor.instances": 3, f"{DYNAMIC}enabled": "true"}, 0, None),
        ({f"{DYNAMIC}minExecutors": 1, f"{DYNAMIC}maxExecutors": 5}, 1, 5),
        ({f"{DYNAMIC}enabled": "false"}, sys.maxsize, None),
        ({"spark.minispark.executors": 4}, 0, 4),
    ],
)
def test_sparks_keys_bound_the_executors(conf, least, most):
    given = settings._Given(SparkConf().setAll(conf.items()), {})
    allocation = settings._allocation(given, wants_gpu=False)
    assert (allocation.least, allocation.most) == (least, most)


@pytest.mark.parametrize(
    ("conf", "message"),
    [
        ({"spark.executor.instances": "many"}, "instances='many': use a whole number"),
        ({"spark.cores.max": 0}, "at least 1"),
        ({"spark.executor.resource.gpu.amount": 1.5}, "a share of one GPU"),
        ({"spark.executor.resource.gpu.amount": 0, "minispark.device": "gpu"}, "above 0"),
        ({f"{DYNAMIC}minExecutors": 3, "spark.cores.max": 2}, "above the limit of 2"),
        ({f"{DYNAMIC}executorIdleTimeout": "soon"}, "use a time"),
    ],
)
def test_a_bad_key_is_refused_before_ray_is_asked(conf, message):
    with pytest.raises(SettingError, match=message):
        minispark.Context("ray", conf=SparkConf().setAll(conf.items()))
