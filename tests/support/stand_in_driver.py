"""A stand-in for NVIDIA's driver, so that numba-cuda's real launch code runs with no device.

A small `libcuda.so.1` hands every look-up of a function to this module. The driver takes the
kernels that are loaded, and notes each launch; it runs none. A call that it lacks fails.
"""

import ctypes
import struct
import subprocess
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import NamedTuple

_SOURCE = """
#include <stdlib.h>
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **found, int version, long flags, int *status) {
    *found = find ? find(name) : 0;
    if (status) *status = 0;
    return 0;
}
int cuDriverGetVersion(int *version) { *version = atoi(getenv("STAND_IN_CUDA")); return 0; }
"""
_NOT_SUPPORTED, _INVALID_IMAGE, _INVALID_CONTEXT, _NOT_FOUND = 801, 200, 201, 500
_CONTEXT = 0xC0
_ATTRIBUTES = {75: 9, 76: 0}  # The compute capability.


def build(folder, cuda=13000):
    """Return the variables with which a new process finds the stand-in."""
    command = ["gcc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-x", "c", "-", "-o"]
    subprocess.run([*command, Path(folder, "libcuda.so.1")], input=_SOURCE, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(folder), "STAND_IN_CUDA": str(cuda)}


class Launch(NamedTuple):
    kernel: str
    grid: tuple
    block: tuple
    stream: int
    parameters: list
    """The bytes of each, at the sizes that the compiled kernel declares."""


class _LaunchConfig(ctypes.Structure):
    _fields_ = [
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("stream", c_void_p),
    ]


def _takes(*types):
    def declare(method):
        method.prototype = ctypes.CFUNCTYPE(c_int, *types)
        return method

    return declare


def _gives(value, kind=c_int, others=0):
    return _takes(POINTER(kind), *[c_void_p] * others)(
        lambda self, out, *_: out.__setitem__(0, value)
    )


class Driver:
    def __init__(self):
        self.launches, self.images, self.lacking = [], [], []
        self._contexts, self._kernels, self._callbacks = [], [], []
        self._library = ctypes.CDLL("libcuda.so.1")
        self._finder = ctypes.CFUNCTYPE(c_void_p, c_char_p)(self._find)
        c_void_p.in_dll(self._library, "find").value = ctypes.cast(self._finder, c_void_p).value

    def _find(self, name):
        if method := getattr(self, name.decode(), None):
            callback = method.prototype(lambda *arguments: method(*arguments) or 0)
        else:
            callback = ctypes.CFUNCTYPE(c_int)(lambda: self.lacking.append(name) or _NOT_SUPPORTED)
        self._callbacks.append(callback)
        return ctypes.cast(callback, c_void_p).value

    cuInit = _takes(c_uint)(lambda self, flags: 0)
    cuDeviceGetCount = _gives(1)
    cuDeviceGet = _gives(0, others=1)
    cuDevicePrimaryCtxRetain = _gives(_CONTEXT, c_void_p, 1)
    cuDevicePrimaryCtxRelease = _takes(c_int)(lambda self, device: 0)
    cuCtxGetDevice = _gives(0)
    cuLibraryUnload = _takes(c_void_p)(lambda self, library: 0)
    cuGetErrorName = cuGetErrorString = _takes(c_int, POINTER(c_char_p))(
        lambda self, error, out: out.__setitem__(0, b"refused by the stand-in")
    )

    @_takes(POINTER(c_int))
    def cuDriverGetVersion(self, out):
        return self._library.cuDriverGetVersion(out)

    @_takes(POINTER(c_int), c_int, c_int)
    def cuDeviceGetAttribute(self, out, attribute, device):
        out[0] = _ATTRIBUTES.get(attribute, 1024)

    @_takes(c_void_p, c_int, c_int)
    def cuDeviceGetName(self, out, size, device):
        ctypes.memmove(out, b"stand-in\0", 9)

    @_takes(c_void_p, c_int)
    def cuDeviceGetUuid(self, out, device):
        ctypes.memset(out, 7, 16)

    @_takes(POINTER(c_void_p))
    def cuCtxGetCurrent(self, out):
        out[0] = self._contexts[-1] if self._contexts else None

    @_takes(c_void_p)
    def cuCtxSetCurrent(self, context):
        self._contexts[-1:] = [context] if context else []

    @_takes(c_void_p)
    def cuCtxPushCurrent(self, context):
        self._contexts.append(context)

    @_takes(POINTER(c_void_p))
    def cuCtxPopCurrent(self, out):
        popped = self._contexts.pop()
        if out:
            out[0] = popped

    @_takes(POINTER(c_size_t), POINTER(c_size_t))
    def cuMemGetInfo(self, free, total):
        free[0] = total[0] = 80 << 30

    @_takes(POINTER(c_void_p), c_void_p)
    def cuLibraryLoadData(self, out, image):
        header = ctypes.string_at(image, 64)
        if not header.startswith(b"\x7fELF"):
            return _INVALID_IMAGE
        self.images.append(_sections(image, header))
        out[0] = len(self.images)
        return 0

    @_takes(POINTER(c_void_p), c_void_p, c_char_p)
    def cuLibraryGetKernel(self, out, library, name):
        if (facts := self.images[library - 1].get(b".nv.info." + name)) is None:
            return _NOT_FOUND
        self._kernels.append((name.decode(), _parameter_sizes(facts)))
        out[0] = len(self._kernels)
        return 0

    @_takes(POINTER(c_int), c_int, c_void_p, c_int)
    def cuKernelGetAttribute(self, out, attribute, kernel, device):
        out[0] = 0

    @_takes(POINTER(_LaunchConfig), c_void_p, POINTER(c_void_p), c_void_p)
    def cuLaunchKernelEx(self, config, kernel, parameters, extra):
        if self._contexts[-1:] != [_CONTEXT]:
            return _INVALID_CONTEXT
        (name, sizes), given = self._kernels[kernel - 1], config.contents
        values = [ctypes.string_at(parameters[at], size) for at, size in enumerate(sizes)]
        self.launches.append(Launch(name, (*given.grid,), (*given.block,), given.stream, values))
        return 0


def _sections(image, header):
    """The sections of an ELF file in memory, by name."""
    table, (size, count, names) = (
        struct.unpack_from("<Q", header, 40)[0],
        struct.unpack_from("<3H", header, 58),
    )
    rows = [
        struct.unpack("<IIQQQQ", ctypes.string_at(image + table + n * size, 40))
        for n in range(count)
    ]
    return {
        ctypes.string_at(image + rows[names][4] + name): ctypes.string_at(image + start, length)
        for name, kind, _, _, start, length in rows
        if kind != 8  # NOBITS takes no room in the file.
    }


def _parameter_sizes(facts):
    """Read the KPARAM_INFO records of a kernel's `.nv.info` section."""
    sizes, at = {}, 0
    while at < len(facts):
        form, attribute, length = struct.unpack_from("<BBH", facts, at)
        if attribute == 0x17:
            _, ordinal, _, flags = struct.unpack_from("<IHHI", facts, at + 4)
            sizes[ordinal] = flags >> 18
        at += 4 + length * (form == 4)
    return [sizes[ordinal] for ordinal in range(len(sizes))]
