"""numba-cuda's real compiler, loader and launch code, against a stand-in for the driver."""

import json
import os
import subprocess
import sys
from pathlib import Path

import launch_checks
import pytest
import stand_in_driver

pytestmark = pytest.mark.cuda
CASES = "captured", "many rows", "keyed reduce"


def environment(folder, cuda):
    variables = os.environ | stand_in_driver.build(folder, cuda)
    variables["PYTHONPATH"] = os.pathsep.join([str(Path(launch_checks.__file__).parent), *sys.path])
    return {name: text for name, text in variables.items() if not name.startswith("NUMBA_")}


@pytest.fixture(scope="module")
def executors(tmp_path_factory):
    """The reports of two processes of one host, which launch the same kernels at the same time."""
    folder = tmp_path_factory.mktemp("host")
    command = [sys.executable, launch_checks.__file__, folder, *CASES]
    variables = environment(folder, 13000)
    both = [subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) for _ in range(2)]
    return [json.loads(process.communicate()[0]) for process in both]


@pytest.mark.parametrize("name", CASES)
def test_the_driver_gets_each_argument_as_the_kernel_declares_it(executors, name):
    for report in executors:
        launch = report["cases"][name]
        assert launch["parameters"] == launch["expected"]
        assert len(launch["parameters"]) > 20
        assert report["lacking"] == []


def test_kernels_go_to_the_arrays_stream_on_a_bounded_grid(executors):
    shapes = [executors[0]["cases"][name]["shape"] for name in ("captured", "many rows")]
    assert shapes == [[[n, 1, 1], [256, 1, 1], launch_checks.STREAM] for n in (1, 1024)]


@pytest.mark.parametrize("name", CASES)
def test_a_host_compiles_each_kernel_once(executors, name):
    assert sorted(report["cases"][name]["compiled"] for report in executors) == [False, True]


def test_a_kernel_is_launched_although_its_folder_cannot_be_written(tmp_path):
    (tmp_path / "kernels").write_text("not a folder")
    command = [sys.executable, launch_checks.__file__, tmp_path, "many rows"]
    report = json.loads(subprocess.check_output(command, env=environment(tmp_path, 13000)))
    launch = report["cases"]["many rows"]
    assert launch["compiled"] and launch["parameters"] == launch["expected"]


def test_a_driver_that_is_too_old_for_the_real_cupy(tmp_path):
    script = """if True:
        from minispark.gpu import devices
        devices._has_driver = lambda: True
        print(devices.discover().missing)
    """
    variables = environment(tmp_path, 11080) | {"CUDA_VISIBLE_DEVICES": "0"}
    said = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert said.startswith("the NVIDIA driver runs CUDA 11, and CuPy is built for CUDA 1")
