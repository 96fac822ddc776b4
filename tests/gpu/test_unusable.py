"""What is said, and how often, when a host has a GPU that cannot be used."""

import sys
import warnings
from types import SimpleNamespace

import pytest

import minispark
from minispark.gpu import devices


@pytest.fixture
def host(monkeypatch):
    def missing(driver, cupy=None, cards=()):
        runtime = SimpleNamespace(
            getDeviceCount=lambda: len(cards),
            getDeviceProperties=lambda index: cards[index] | {"totalGlobalMem": 1 << 34},
            deviceGetPCIBusId=str,
        )
        build = SimpleNamespace(get_build_version=lambda: cupy * 1000 + 90)
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace())
        monkeypatch.setitem(
            sys.modules, "cupy.cuda", SimpleNamespace(runtime=runtime, driver=build)
        )
        monkeypatch.delenv("NUMBA_ENABLE_CUDASIM", raising=False)
        monkeypatch.setattr(devices, "may_be_present", lambda: True)
        monkeypatch.setattr(devices, "_has_driver", lambda: True)
        monkeypatch.setattr(devices, "_drivers_cuda", lambda: driver)
        monkeypatch.setattr(devices, "find_spec", lambda name: cupy)
        return devices.discover.__wrapped__().missing

    return missing


def test_the_extra_that_is_named_suits_the_driver(host):
    assert host(driver=12).endswith("(pip install 'minispark[gpu-cuda12]')")
    assert host(driver=13).endswith("(pip install 'minispark[gpu]')")


def test_a_driver_older_than_cupy(host):
    said = host(driver=12, cupy=13)
    assert "runs CUDA 12, and CuPy is built for CUDA 13; install driver 580" in said
    assert "minispark[gpu-cuda12]" in said


def test_a_card_that_cuda_13_has_dropped(host):
    old, new = ({"name": b"V100", "major": 7, "minor": 0}, {"name": b"T4", "major": 7, "minor": 5})
    assert "cannot compile for the V100" in host(13, 13, [old])
    assert host(13, 12, [old]) is host(13, 13, [old, new]) is None


def test_by_default_the_reason_is_given_once_and_only_for_work_that_would_pay():
    def pretend(_):
        devices.may_be_present = lambda: True
        devices.discover = lambda: devices.Discovery(missing="the driver is too old")
        from minispark.gpu import cost_estimate

        cost_estimate._START_SECONDS = 0.05

    def heavy(n):
        for _ in range(20):
            n = (n * 3 + 1) % 1001
        return n

    with minispark.Context("local[1]") as sc, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sc.range(1, numSlices=1).foreachPartition(pretend)
        sc.range(200_000).map(abs).max()
        assert not caught
        for _ in range(2):
            assert sc.range(1_000_000, numSlices=3).map(heavy).max() == 1000
    assert [str(warning.message) for warning in caught] == [
        "a task ran on the CPU, as on its host the driver is too old"
    ]
