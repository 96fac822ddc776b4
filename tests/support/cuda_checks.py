# ruff: noqa: E501
"""What `test_cuda.py` runs in processes of their own, since Numba's simulator cannot be undone."""

import contextlib
import functools
import inspect
import io
import math
import os
import random
import runpy
import sys
import warnings
from operator import add
from pathlib import Path
from types import SimpleNamespace

import gpu_cases as cases
import numpy as np
import pretend_cupy
import pytest
from gpu_cases import Case
from programs import same

import minispark
from minispark.gpu import backend as backends
from minispark.gpu import devices, pipeline
from minispark.gpu.operators import fused_kernel

EXAMPLES = Path(__file__).parents[2] / "examples"


def has_gpu():
    return any(not device.is_simulated for device in devices.discover().devices)


def begin(simulates):
    os.environ["NUMBA_ENABLE_CUDASIM"] = str(int(simulates))
    if vars(np).pop("row_stack", None):  # As in NumPy 2.5, which Python 3.12 and later get.
        np.__all__.remove("row_stack")
    # The simulator's main thread spins while it waits for those that do the work.
    sys.setswitchinterval(0.0005)


def backend():
    return backends.backend_of(devices.own_device())


def case(name):
    cases.check(backend(), (cases.KERNEL_CASES | cases.VECTOR_CASES)[name])


def _count(on_a_gpu, simulated):
    """On a device each new function takes a second to compile."""
    return on_a_gpu if has_gpu() else simulated * int(os.environ.get("FUZZ_SEEDS", 1))


def random_functions():
    rng, count = random.Random(0), _count(30, 300)
    drawn = [cases.random_case(rng, cases.KERNEL_GRAMMAR) for _ in range(count)]
    drawn += [cases.random_case(rng, cases.VECTOR_GRAMMAR) for _ in range(count // 3)]
    return sum(cases.stays_on_device(backend(), c, source) for source, c in drawn) / len(drawn)


def random_totals():
    rng = random.Random(0)
    drawn = [cases.random_totals(rng) for _ in range(_count(30, 200))]
    return all(cases.stays_on_device(backend(), case) for case in drawn)


DOUBTS = {
    "overflow": Case([1, 2**40], [lambda n: n * n]),
    "division by zero": Case([1, 0], [lambda n: 1 / n]),
    "no square root": Case([1.0, -1.0], [math.sqrt]),
    "no such int": Case([1.0, math.inf], [math.floor]),
    "index out of range": Case([0, 3], [lambda n: cases.TABLE[n]]),
    "a cube root that is nearly whole": Case([2.0, 64.0], [lambda x: int(x ** (1 / 3))]),
    "a logarithm that is nearly whole": Case([3, 2**52 - 1], [lambda n: int(math.log2(n))]),
    "in a sum": Case([1, 0], [lambda n: 1 // n], "sum"),
}


def stays_on_device(name):
    return cases.stays_on_device(backend(), DOUBTS[name])


def exact_floats():
    """Where a fused multiply-add, or the device's own % and pow, would give other bits."""

    def function(x):
        return x * x - 0.01, x * 1e22 % 7.0, x * 1e15 // 0.1, (x * 10 // 1) ** 5

    rows = [0.1, 0.3, -0.7, 1.1, 0.5]
    return cases.on_device(backend(), Case(rows, [function])) == list(map(function, rows))


def exact_powers():
    """CUDA's library misses many of these by the last digit."""

    def function(row):
        k, two, ten = row
        return math.log2(two), math.log10(ten), 2.0 ** (3 * k), 10.0**k

    rows = [(k, 2.0 ** (3 * k), float(f"1e{k}")) for k in range(-22, 23)]
    expected = [(3 * k, k, two, ten) for k, two, ten in rows]
    return cases.on_device(backend(), Case(rows, [function])) == expected


def out_of_memory_is_recognised():
    from cupy.cuda import memory, runtime
    from numba.cuda.cudadrv.driver import CudaAPIError

    errors = [
        memory.OutOfMemoryError(1, 1),
        runtime.CUDARuntimeError(2),
        runtime.CUDARuntimeError(700),
    ]
    errors.append(CudaAPIError(2, "Call to cuModuleLoadDataEx results in CUDA_ERROR_OUT_OF_MEMORY"))
    return list(map(backends.is_out_of_memory, errors))


def more_keys_than_slots():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused_kernel, "_SMALL_TABLE_SLOTS", 4)
        cases.check(backend(), Case([(n % 30 << 40, n) for n in range(50)], [], add, True))


class _Compiler(backends.DeviceBackend):
    """Compiles each kernel where it would be launched."""

    def __init__(self):
        self.built = []

    def launch(self, source, rows, arguments):
        """By the way of a real launch, which links with LTO, as far as it goes with no driver."""
        from minispark.gpu import cuda_kernels  # isort: skip
        from numba.cuda import dispatcher

        with pytest.MonkeyPatch.context() as patch:
            card = SimpleNamespace(compute_capability=(9, 0))
            patch.setattr(dispatcher, "get_current_device", lambda: card)
            patch.setattr(
                "numba.cuda.codegen.devices.get_context", lambda: SimpleNamespace(device=card)
            )
            patch.setattr(dispatcher._Kernel, "bind", lambda kernel: None)
            kernel = cuda_kernels.kernel_for(source, 0, arguments)
            compiler = cuda_kernels.cuda.jit(cuda_kernels.define(source))
            library = compiler.compile(kernel._signature).library
            self.built.append((library.get_asm_str(), bytes(library.get_cubin().code)))


def compiled(name):
    """The PTX and the cubin of the kernel that the case launches."""
    every = cases.KERNEL_CASES | {"product and sum": Case([0.1], [lambda x: x * x + 1])}
    compiler = _Compiler()
    with np.errstate(all="ignore"):  # Its results are never written.
        cases.on_device(compiler, every[name])
    [built] = compiler.built
    return built


def calls_that_are_lacking():
    """Runs the array operators on the stand-in, and looks for each of their calls in CuPy."""
    import cupy
    import cupyx

    from minispark.gpu.cuda_kernels import cuda
    from minispark.gpu.operators import arrays

    with pytest.MonkeyPatch.context() as patch:
        for name, module in pretend_cupy.MODULES.items():
            patch.setitem(sys.modules, name, module)
        pretend = backends.CupyBackend(0)
    for case in cases.VECTOR_CASES.values():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(pipeline, "FusedKernel", cases.no_kernel)
            cases.check(pretend, case)
    calls = pretend_cupy.CALLS | {("cupy", name, 1, ()) for name in arrays.ELEMENTWISE.values()}
    calls |= {("cupyx", "empty_pinned", 2, ()), ("runtime", "deviceGetPCIBusId", 1, ())}
    owners = {"cupy": cupy, "cupy.ufunc": cupy.add, "ndarray": cupy.ndarray, "cupyx": cupyx}
    launching = ("select_device", "external_stream", "is_cuda_array", "as_cuda_array")
    calls |= {("cuda", name, 1, ("sync",) * (name == "as_cuda_array")) for name in launching}
    owners |= {"runtime": cupy.cuda.runtime, "cuda": cuda}
    lacking = []
    for owner, name, positional, keywords in calls:
        function = getattr(owners[owner], name, None)
        try:
            if inspect.isfunction(function):
                inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))
            elif function is None or not all(word in function.__doc__ for word in keywords):
                lacking.append((owner, name))
        except TypeError:
            lacking.append((owner, name))
    return lacking, len(calls)


@functools.cache
def contexts():
    return minispark.Context("local[1]", device="gpu"), minispark.Context("local[1]", compile="off")


def stop():
    for context in contexts() if contexts.cache_info().currsize else ():
        context.stop()


def _after_python(sc):
    seen = sc.accumulator(0)
    counted = sc.range(40).map(lambda n: seen.add(1) or n)
    return counted.map(lambda n: n * n).sum(), seen.value


def _iterations(sc):
    points = sc.parallelize(cases.POINTS, 2).cache()
    return [points.map(lambda p: p * scale).reduce(add) for scale in (1, 2, 3)]  # noqa: B023


JOBS = {
    "map and filter": lambda sc: sc.range(50).map(lambda n: n * 0.5).filter(lambda x: x > 9).collect(),
    "actions": lambda sc: [getattr(sc.range(50).map(abs), name)() for name in ("sum", "max", "count")],
    "by key": lambda sc: sc.range(50).keyBy(lambda n: n % 4).foldByKey(5, add).collect(),
    "means": lambda sc: sc.range(50).keyBy(lambda n: n % 4).aggregateByKey((0, 0), lambda t, n: (t[0] + n, t[1] + 1), cases.both).collect(),
    "from text to text": lambda sc: sc.parallelize(map(str, range(50))).map(float).map(math.sqrt).map(lambda x: f"{x:.3f}").collect(),
    "after the Python lane": _after_python,
    "a replayed batch": lambda sc: sc.parallelize([1, 2, 3, 2**40], 2).map(lambda n: n**2).collect(),
    "a sum beyond 64 bits": lambda sc: sc.range(2**60, 2**60 + 40).map(abs).sum(),
    "sort": lambda sc: sc.range(600).keyBy(lambda n: n % 9).sortByKey(False).collect(),
    "batches": lambda sc: sc.range(50).mapBatches(lambda b: (b % 3, b * b)).reduceByKey(add).collect(),
    "iterations": _iterations,
    "instances": lambda sc: sc.range(50).map(lambda n: cases.Vector(n, 0.5)).filter(lambda v: v.x % 3).map(lambda v: v.norm()).collect(),
    "ends in lists": lambda sc: sc.range(50).map(lambda n: n * 0.5).map(lambda x: [x, x]).collect(),
    "item by item": lambda sc: sc.range(50).map(lambda n: (n % 4, (n, 1))).reduceByKey(lambda a, b: tuple(x + y for x, y in zip(a, b))).collect(),  # noqa: B905
}  # fmt: skip


def job(name):
    """What the GPU's context counted meanwhile."""
    on_gpu, in_python = contexts()
    before = on_gpu.metrics()
    with warnings.catch_warnings(action="error", category=minispark.DataWarning):
        got, expected = JOBS[name](on_gpu), JOBS[name](in_python)
    assert same(got, expected), f"{got}\nis not\n{expected}"
    return {name: count - before.get(name, 0) for name, count in on_gpu.metrics().items()}


def compiles_in_a_turn():
    """For each kernel that a job compiles, whether its executor held a place in the queue."""

    def watch(_):
        from minispark.gpu import cuda_kernels
        from minispark.gpu.queue import client

        define, cuda_kernels.held = cuda_kernels._defined, []

        def noting(*arguments, **names):
            cuda_kernels.held.append(bool(client._process.admitted))
            return define(*arguments, **names)

        cuda_kernels._defined = noting

    with minispark.Context("local[1]", device="gpu") as sc:
        sc.range(1, numSlices=1).foreachPartition(watch)
        # Only a late row makes the sum fall back to a second kernel, so no warm-up foresees that.
        numbers = sc.parallelize([*range(99), 2**61], 1)
        assert numbers.map(lambda n: n + 1).sum() == sum(range(100)) + 2**61 + 1
        assert sc.metrics()["gpu_rows"] == 100
        held = lambda _: sys.modules["minispark.gpu.cuda_kernels"].held  # noqa: E731
        return sc.range(1, numSlices=1).mapPartitions(held).collect()


def failure():
    with pytest.raises(minispark.JobFailed) as caught:
        contexts()[0].range(-5, 5).map(lambda n: 1 / n).sum()
    return str(caught.value)


def explanation():
    return contexts()[0].range(5).keyBy(abs).reduceByKey(add).toDebugString().decode()


def example(name):
    """What it prints on the GPU and in the Python lane, and what the GPU's context counted."""
    printed, before = [], contexts()[0].metrics()
    for context in contexts():
        with (
            pytest.MonkeyPatch.context() as patch,
            contextlib.redirect_stdout(io.StringIO()) as out,
        ):
            patch.setattr(sys, "argv", [name])
            patch.setattr(minispark, "SparkContext", lambda **_: contextlib.nullcontext(context))  # noqa: B023
            runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        printed.append(out.getvalue())
    return *printed, {k: n - before.get(k, 0) for k, n in contexts()[0].metrics().items()}
