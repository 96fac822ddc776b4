"""Reads the queue's settings. A queue outlives any one context, so they are in the environment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple, cast, get_args

from ...errors import SettingError
from ...util.process import available_cores
from .scheduler import DeviceQueue, Policy, QueueRules
from .tuner import Tuner

CPU = "cpu"
"""The name of the CPU's queue, which works like that of any device."""

_MOST_TASKS = 4096
_FEW_CORES = 8
_SECONDS_FOR_A_CORE = 0.0005


class QueueConfig(NamedTuple):
    """The user's settings. A field is None if the user has not set it."""

    policy: Policy | None
    servers: int | None
    capacity: int | None
    record: str | None

    def rules(self, device: str, queue: DeviceQueue | None, memory: int | None) -> QueueRules:
        """Returns the rules. An unset one stays as it is while tasks run, which may have set it."""
        is_busy = queue is not None and bool(queue.serving)
        now = queue.rules if queue and is_busy else QueueRules("priority", _capacity(device))
        servers = self.servers or now.servers
        capacity = self.capacity or max(now.capacity, self.servers or 1)
        return QueueRules(self.policy or now.policy, capacity, servers, memory or now.memory)

    def free_seconds(self, device: str) -> float:
        """Returns for how long a turn that did not wait also covers this process's next ones.

        Turns pass through one lock, which a many-core host with short batches would saturate.
        """
        if device != CPU or any(self):
            return 0.0
        return max(0, _cores() - _FEW_CORES) * _SECONDS_FOR_A_CORE


def chosen(variables: Mapping[str, str] = os.environ) -> QueueConfig:
    policy = variables.get("MINISPARK_GPU_POLICY", "").strip().lower()
    if policy and policy not in get_args(Policy):
        raise SettingError(
            f"MINISPARK_GPU_POLICY={policy!r}: use one of {', '.join(get_args(Policy))}"
        )
    servers = _count(variables, "MINISPARK_GPU_SERVERS")
    capacity = _count(variables, "MINISPARK_GPU_CAPACITY")
    if servers and capacity and capacity < servers:
        raise SettingError(
            f"MINISPARK_GPU_CAPACITY={capacity} is less than MINISPARK_GPU_SERVERS={servers}: "
            "it counts the tasks in service as well as those that wait"
        )
    record = os.path.expanduser(variables.get("MINISPARK_GPU_RECORD", ""))
    return QueueConfig(cast(Policy, policy) or None, servers, capacity, record or None)


def check_settings(variables: Mapping[str, str] = os.environ, is_local: bool = True) -> None:
    """Raises now for a setting that a task would raise for, or would only warn of."""
    if (record := chosen(variables).record) is None or not is_local:
        return
    place = record if os.path.exists(record) else os.path.dirname(os.path.abspath(record))
    if os.path.isdir(record) or not os.access(place, os.W_OK):
        raise SettingError(f"MINISPARK_GPU_RECORD={record!r}: name a file that can be written")


def folder() -> str:
    given = os.environ.get("MINISPARK_GPU_QUEUE_DIR")
    return os.path.abspath(os.path.expanduser(given)) if given else default_folder()


@cache
def default_folder() -> str:
    """Returns a folder outside TMPDIR, which differs between the applications of one host."""
    parent = "/dev/shm" if os.access("/dev/shm", os.W_OK) else "/tmp"
    return f"{parent}/minispark-queues-{os.geteuid()}"


def new_tuner(device: str) -> Tuner:
    if device == CPU:
        return Tuner(best=_cpu_servers(), least=_cpu_servers())
    # With two in service, the transfers of one task overlap the kernels of the other.
    return Tuner(best=4, least=2)


def _capacity(device: str) -> int:
    return max(64, 4 * _cpu_servers()) if device == CPU else 64


@cache
def _cores() -> int:
    return available_cores()


def _cpu_servers() -> int:
    """Returns more than one application has executors, so that it never waits for itself."""
    return max(16, 2 * _cores())


def _count(variables: Mapping[str, str], variable: str) -> int | None:
    text = variables.get(variable, "").strip()
    if text.lower() in ("", "auto"):
        return None
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= _MOST_TASKS):
        raise SettingError(
            f"{variable}={text!r}: use auto, or a whole number from 1 to {_MOST_TASKS}"
        )
    return int(text)
