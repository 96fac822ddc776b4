"""Finds this machine's GPUs. Where there is no driver, no CUDA library is imported to learn so."""

from __future__ import annotations

import contextlib
import functools
import os
from dataclasses import dataclass
from importlib.util import find_spec

from ..errors import SettingError

# The first file is Linux's, and the second is WSL's.
_DRIVER_FILES = ("/dev/nvidiactl", "/dev/dxg")
_PACKAGES = {"cupy": "CuPy", "numba_cuda": "numba-cuda"}
_NO_DRIVER = "there is no NVIDIA GPU with a driver (/dev/nvidiactl does not exist)"
_FIRST_DRIVERS = {12: 525, 13: 580}
_HIDDEN = "CUDA_VISIBLE_DEVICES hides every GPU"


class _Unusable(Exception):
    """The message says why, and how to mend it."""


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    memory: int
    queue: str
    """The name of the device's queue, the same in every process whichever devices each can see."""
    is_simulated: bool = False


@dataclass(frozen=True)
class Discovery:
    devices: tuple[Device, ...] = ()
    missing: str | None = None
    """If there is no device, a message that says what is missing and how to mend it."""


SIMULATOR = Device(0, "Numba's CUDA simulator", 1 << 30, "gpu-simulator", is_simulated=True)


@functools.cache
def may_be_present() -> bool:
    """Tells at once whether `discover`, which may take a second, could find anything."""
    return _is_simulating() or (_has_driver() and not _are_all_hidden())


@functools.cache
def discover() -> Discovery:
    needed = ["numba_cuda"] if _is_simulating() else _PACKAGES
    lacks = []
    if not may_be_present():
        lacks.append(_HIDDEN if _has_driver() and _are_all_hidden() else _NO_DRIVER)
    if absent := [_PACKAGES[name] for name in needed if find_spec(name) is None]:
        verb = "are" if absent[1:] else "is"
        extra = "gpu-cuda12" if _has_driver() and _drivers_cuda() == 12 else "gpu"
        lacks.append(f"{' and '.join(absent)} {verb} not installed ({_install(extra)})")
    if lacks:
        return Discovery(missing=", and ".join(lacks))
    if _is_simulating():
        return Discovery((SIMULATOR,))
    try:
        _check_driver()
        devices = _ask_cuda()
    except _Unusable as error:
        return Discovery(missing=str(error))
    except Exception as error:  # The driver may be too old, or a library may be broken.
        reason = " ".join(str(error).split())
        advice = "check nvidia-smi and CUDA_VISIBLE_DEVICES"
        return Discovery(missing=f"CUDA cannot use any GPU ({reason}); {advice}")
    return Discovery(devices, None if devices else "CUDA sees no GPU; check CUDA_VISIBLE_DEVICES")


def require() -> None:
    """Raises SettingError unless there is a device."""
    if missing := discover().missing:
        raise SettingError(
            f"device='gpu' cannot be used: {missing}. With device='auto' the job runs on the CPU."
        )


def own_device() -> Device | None:
    """Returns this process's device. Executors have neighbouring ids, so they spread evenly."""
    devices = discover().devices
    return devices[os.getpid() % len(devices)] if devices else None


def _is_simulating() -> bool:
    return os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


def _has_driver() -> bool:
    return any(map(os.path.exists, _DRIVER_FILES))


def _are_all_hidden() -> bool:
    """CUDA reads the list up to the first entry that names no device."""
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip() in ("", "-1")


def _install(extra: str) -> str:
    return f"pip install 'minispark[{extra}]'"


def _drivers_cuda() -> int | None:
    """Returns the newest major version of CUDA that the driver runs. This starts nothing."""
    import ctypes

    version = ctypes.c_int()
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return version.value // 1000 or None


def _cupys_cuda() -> int:
    from cupy.cuda import driver

    return int(driver.get_build_version()) // 1000


def _check_driver() -> None:
    runs = _drivers_cuda()
    if runs is None or runs >= (needs := _cupys_cuda()) or needs not in _FIRST_DRIVERS:
        return
    other = f", or replace CuPy and numba-cuda: {_install('gpu-cuda12')}" if runs == 12 else ""
    raise _Unusable(
        f"the NVIDIA driver runs CUDA {runs}, and CuPy is built for CUDA {needs}; "
        f"install driver {_FIRST_DRIVERS[needs]} or later{other}"
    )


def _ask_cuda() -> tuple[Device, ...]:
    from cupy.cuda import runtime

    devices, too_old = [], []
    oldest = (7, 5) if _cupys_cuda() >= 13 else (0, 0)
    for index in range(runtime.getDeviceCount()):
        properties = runtime.getDeviceProperties(index)
        queue = "gpu-" + runtime.deviceGetPCIBusId(index).replace(":", "-")
        name, memory = properties["name"].decode(), properties["totalGlobalMem"]
        if (properties["major"], properties["minor"]) < oldest:
            too_old.append(name)
        else:
            devices.append(Device(index, name, memory, queue))
    if too_old and not devices:
        raise _Unusable(
            f"CUDA 13 cannot compile for the {too_old[0]}; "
            f"replace CuPy and numba-cuda: {_install('gpu-cuda12')}"
        )
    return tuple(devices)
