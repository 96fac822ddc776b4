"""What `test_launch.py` runs in processes whose CUDA driver is the stand-in.

Prints, as JSON, what reached the driver for each named case.
"""

import json
import os
import struct
import sys
from importlib import import_module

import gpu_cases as cases
import numpy as np
from stand_in_driver import Driver

from minispark.gpu import backend as backends

STREAM = 0x57


class OnDevice:
    """Host memory behind the interface by which CuPy's arrays reach Numba."""

    def __init__(self, array):
        self.dtype, self.ndim = array.dtype, array.ndim
        self.__cuda_array_interface__ = array.__array_interface__ | {"stream": STREAM}


def expected_parameters(argument):
    """Numba passes an array as two null pointers, its size, item size, data, shape and strides."""
    if not isinstance(argument, np.ndarray):
        return [np.array(argument).tobytes()]
    size, each = argument.size, argument.itemsize
    return [struct.pack("q", n) for n in (0, 0, size, each, argument.ctypes.data, size, each)]


class Backend(backends.DeviceBackend):
    _index, _stream_pointer = 0, STREAM

    def launch(self, source, rows, arguments):
        self.expected = [part for argument in arguments for part in expected_parameters(argument)]
        wrapped = [OnDevice(a) if isinstance(a, np.ndarray) else a for a in arguments]
        super().launch(source, rows, wrapped)


def main(folder, *names):
    driver, backend = Driver(), Backend()
    import_module("minispark.gpu.cuda_kernels")  # Only it can import numba-cuda on NumPy 2.5.
    from numba.cuda.cudadrv import nvvm

    compilations, compile_ir = [], nvvm.compile_ir
    nvvm.compile_ir = lambda *a, **k: compilations.append(1) or compile_ir(*a, **k)
    backend.kernel_folder = folder
    every = cases.KERNEL_CASES | {"captured": CAPTURED, "many rows": MANY_ROWS}
    report = {}
    for name in names:
        compilations.clear()
        driver.launches.clear()
        with np.errstate(all="ignore"):  # The results are never written.
            cases.on_device(backend, every[name])
        [launch] = driver.launches
        report[name] = {
            "compiled": bool(compilations),
            "shape": [launch.grid, launch.block, launch.stream],
            "parameters": [each.hex() for each in launch.parameters],
            "expected": [each.hex() for each in backend.expected],
        }
    print(
        json.dumps({"cases": report, "lacking": list(map(bytes.decode, driver.lacking))}),
        flush=True,
    )
    os._exit(0)  # CUDA's finalisers would call the stand-in after Python has gone.


SCALE, SHIFT, IS_ON = 0.25, 1 << 40, True
CAPTURED = cases.Case(
    [(n, n / 2, n > 1) for n in range(4)],
    [lambda r: (r[0] + SHIFT, r[1] * SCALE + cases.TABLE[r[0] % 3], r[2] & IS_ON)],
)
MANY_ROWS = cases.Case(list(range(300_000)), [lambda n: n + 1])

if __name__ == "__main__":
    main(*sys.argv[1:])
