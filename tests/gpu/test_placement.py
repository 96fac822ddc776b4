"""Which device is chosen, what is said about it, and what a machine with none is spared."""

import os
import subprocess
import sys
from operator import add

import numpy as np
import pytest

import minispark
from minispark import SettingError
from minispark.gpu import devices
from minispark.gpu.cost_estimate import estimate

CARD = devices.Device(0, "a card", 1 << 34, "gpu-test")


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setattr(devices, "_has_driver", lambda: False)
    monkeypatch.setattr(devices, "may_be_present", devices.may_be_present.__wrapped__)
    monkeypatch.setattr(devices, "discover", devices.discover.__wrapped__)
    monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)


@pytest.fixture
def a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "may_be_present", lambda: True)
    monkeypatch.setattr(devices, "discover", lambda: devices.Discovery((CARD,)))


def devices_of(rdd):
    return [line for line in rdd.toDebugString().decode().splitlines() if "device for" in line]


def polynomial(x):
    total = 0.0
    for power in range(20):
        total = total * x + power
    return total


def test_the_estimate():
    assert estimate(cpu_seconds=100, bytes_moved=1e9, cores=4).pays
    assert not estimate(cpu_seconds=100, bytes_moved=1e12, cores=4).pays
    assert not estimate(cpu_seconds=1, bytes_moved=0).pays
    assert not estimate(cpu_seconds=1e6, bytes_moved=0, cores=200).pays


def test_demanding_a_gpu_fails_at_start_up(no_gpu, monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    with pytest.raises(SettingError, match=r"no NVIDIA GPU.*CuPy and numba-cuda.*minispark\[gpu\]"):
        minispark.Context("local[1]", device="gpu")


def test_a_driver_that_does_not_work_is_named(no_gpu, monkeypatch):
    def ask():
        raise RuntimeError("cudaErrorInsufficientDriver:\n too old")

    monkeypatch.setattr(devices, "may_be_present", lambda: True)
    monkeypatch.setattr(devices, "find_spec", str)
    monkeypatch.setattr(devices, "_drivers_cuda", lambda: None)
    monkeypatch.setattr(devices, "_ask_cuda", ask)
    with pytest.raises(SettingError, match="cudaErrorInsufficientDriver: too old"):
        devices.require()


@pytest.mark.parametrize("visible", ["", "-1", "-1,0"])
def test_hidden_devices_are_not_looked_for(no_gpu, monkeypatch, visible):
    monkeypatch.setattr(devices, "_has_driver", lambda: True)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1,-1")
    assert devices.may_be_present()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert not devices.may_be_present()
    assert "CUDA_VISIBLE_DEVICES hides every GPU" in devices.discover().missing


def test_a_bad_setting_of_the_queue_fails_at_start_up(monkeypatch):
    with pytest.raises(SettingError, match="MINISPARK_GPU_SERVERS='many'"):
        minispark.Context("local[1]", environment={"MINISPARK_GPU_SERVERS": "many"})
    monkeypatch.setenv("MINISPARK_GPU_POLICY", "lifo")
    with pytest.raises(SettingError, match="MINISPARK_GPU_POLICY='lifo'"):
        minispark.Context("local[1]", device="cpu")


def test_explain_speaks_of_a_gpu_only_if_one_is_present_or_asked_for(sc, no_gpu, monkeypatch):
    for rdd in sc.range(10**10).map(polynomial), sc.range(9).mapBatches(abs):
        assert "GPU" not in rdd.toDebugString().decode()
    with monkeypatch.context() as patch:  # A driver whose executors are on Ray needs no GPU.
        patch.setattr(devices, "require", lambda: None)
        asking = minispark.Context("local[1]", device="gpu")
    with asking:
        [line] = devices_of(asking.range(10**10).map(polynomial))
        assert "map polynomial at" in line and "CPU, as there is no NVIDIA GPU" in line
        assert devices_of(asking.range(10**10).map(str)) == []


def test_explain_weighs_the_gain_against_the_transfer(sc, a_gpu):
    huge, small = sc.range(10**10), sc.range(10**6)
    assert "GPU (a card), as the estimated gain of" in devices_of(huge.map(polynomial))[0]
    for cheap in huge.map(abs), small.map(polynomial):
        assert "CPU, as the estimated gain of" in devices_of(cheap)[0]
    centres = np.ones((8, 3))
    nearest = huge.cache().map(lambda p: (np.argmin(abs(centres - p).max(axis=1)), p[0]))
    [line] = devices_of(nearest.reduceByKey(max))
    assert "combine by key with max, on numeric rows: GPU" in line
    assert line.endswith("over 10 passes of the cached rows")
    assert "device for sort: GPU" in "".join(devices_of(huge.sortBy(abs)))


def test_explain_says_that_auto_leaves_out_what_could_round_otherwise(sc, a_gpu):
    huge = sc.range(10**10)
    for inexact in huge.map(lambda x: polynomial(x) ** 0.3), huge.mapBatches(abs):
        assert "CPU, as a GPU could give other last digits" in devices_of(inexact)[0]
    [line] = devices_of(huge.keyBy(polynomial).reduceByKey(add))
    assert "keyBy polynomial" in line and "combine by key" not in line


def test_ordinary_jobs_load_nothing_of_the_gpu(tmp_path):
    script = """
import sys, minispark

def loaded(rows=()):
    names = ("cupy", "cuda", "numba", "minispark.gpu.")
    return [name for name in sys.modules if name.startswith(names)]

with minispark.Context("local[1]", environment={"NUMBA_ENABLE_CUDASIM": "0"}, device=sys.argv[1]) as sc:
    sc.range(200_000).map(lambda n: n * n).sum()
    print(loaded(), sc.range(1, numSlices=1).mapPartitions(loaded).collect())
"""  # noqa: E501
    device = "cpu" if devices.may_be_present() else "auto"
    plain = {name: value for name, value in os.environ.items() if "MINISPARK_GPU" not in name}
    command = [sys.executable, "-c", script, device]
    done = subprocess.run(command, capture_output=True, text=True, env=plain)
    expected = [] if device == "cpu" else ["minispark.gpu.devices"]
    assert done.stdout == f"[] {expected}\n", done.stderr
