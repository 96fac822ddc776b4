"""Every kernel on a GPU, or else in Numba's simulator, and compiled for an sm_90 card."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import cuda_checks as checks
import pytest
from gpu_cases import KERNEL_CASES, VECTOR_CASES

pytestmark = pytest.mark.cuda
ROOT = Path(__file__).parents[2]


def process(simulates):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, checks.begin, (simulates,)) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result()
        pool.submit(checks.stop).result()


@pytest.fixture(scope="module")
def with_cuda():
    yield from process(simulates=False)


@pytest.fixture(scope="module")
def on_device(with_cuda):
    yield from process(simulates=not with_cuda(checks.has_gpu))


@pytest.mark.parametrize("name", [*KERNEL_CASES, *VECTOR_CASES])
def test_operators_agree_with_python(on_device, name):
    on_device(checks.case, name)


def test_random_functions(on_device):
    assert on_device(checks.random_functions) > 0.5


def test_random_totals(on_device):
    assert on_device(checks.random_totals)


@pytest.mark.parametrize("name", checks.DOUBTS)
def test_kernels_raise_their_flag(on_device, name):
    assert not on_device(checks.stays_on_device, name)


def test_arithmetic_has_pythons_very_bits(on_device):
    assert on_device(checks.exact_floats)
    assert on_device(checks.exact_powers)


def test_each_librarys_lack_of_memory_is_recognised(with_cuda):
    assert with_cuda(checks.out_of_memory_is_recognised) == [True, True, False, True]


def test_a_full_table_is_made_again_larger(on_device):
    on_device(checks.more_keys_than_slots)


@pytest.mark.parametrize("name", KERNEL_CASES)
def test_kernels_compile_to_a_cubin(with_cuda, name):
    ptx, cubin = with_cuda(checks.compiled, name)
    assert ".target sm_90" in ptx
    assert cubin.startswith(b"\x7fELF")
    has_totals = name in ("sum", "count", "reduce", "keyed reduce", "item by item")
    assert ("atom." in ptx or "red." in ptx) == has_totals


def test_a_product_is_rounded_before_it_is_added(with_cuda):
    ptx, _ = with_cuda(checks.compiled, "product and sum")
    assert "mul.rn.f64" in ptx
    assert "fma." not in ptx


def test_the_libraries_have_all_that_is_called(with_cuda):
    lacking, count = with_cuda(checks.calls_that_are_lacking)
    assert lacking == []
    assert count > 80


@pytest.mark.parametrize("name", checks.JOBS)
def test_jobs(on_device, name):
    assert on_device(checks.job, name)["gpu_rows"] > 0


def test_cached_rows_stay_on_the_device(on_device):
    counted = on_device(checks.job, "iterations")
    assert (counted["gpu_rows"], counted["gpu_upload_bytes"]) == (3 * 60, 60 * 3 * 8)


def test_keys_are_sorted_on_the_device(on_device):
    assert on_device(checks.job, "sort")["gpu_rows"] >= 2 * 600


def test_no_kernel_is_compiled_during_a_turn(on_device):
    assert on_device(checks.compiles_in_a_turn) == [False, False]


def test_an_error_is_pythons(on_device):
    message = on_device(checks.failure)
    assert "ZeroDivisionError" in message
    assert "the record was: 0" in message


def test_explain(on_device):
    text = on_device(checks.explanation)
    assert "device for keyBy abs, combine by key with add, on numeric rows: GPU" in text


@pytest.mark.parametrize(("name", "rows"), [("kmeans.py", 54), ("logistic_regression.py", 2000)])
def test_the_examples_use_it_unchanged(on_device, name, rows):
    on_gpu, in_python, counted = on_device(checks.example, name)
    assert on_gpu == in_python
    assert counted["gpu_rows"] >= rows


def test_the_benchmark_checks_its_answers(with_cuda):
    command = [sys.executable, ROOT / "benchmarks/gpu_operators.py", "--rows=3000", "--repeat=1"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert ("no GPU" in done.stdout) != with_cuda(checks.has_gpu)
    assert done.stdout.splitlines()[-1].startswith("sort")
