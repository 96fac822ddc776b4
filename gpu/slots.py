"""Queues a task for its device, or for the CPU if it has none, and counts the waits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ..executor.task import Task
from . import devices, queue
from .devices import Device
from .memory_budget import MemoryBudget, budget_of, most_processes


def usable_device(task: Task) -> Device | None:
    """Returns the task's device. The simulator is never faster, so only `device=gpu` uses it."""
    if task.offload.device == "cpu" or "gpu is broken" in task.stage_cache:
        return None
    device = devices.own_device() if devices.may_be_present() else None
    if device is None and (task.offload.device == "gpu" or devices.may_be_present()):
        task.warn(f"a task ran on the CPU, as on its host {devices.discover().missing}")
    return None if device and device.is_simulated and task.offload.device != "gpu" else device


def share_of(task: Task, device: Device) -> MemoryBudget | None:
    """Joins the device's users. Returns None if it has no room for this executor's context."""
    most = most_processes(device)
    if (processes := queue.join(device.queue, most)) is None:
        task.warn(f"{device.name} has room for {most} executors, so the others use the CPU")
        return None
    return budget_of(device, processes)


@contextmanager
def turn(
    task: Task, device: Device | None, seconds: float = 0, size: int = 0, memory: int | None = None
) -> Iterator[bool]:
    """Yields whether the task was admitted. It needs `size` of the `memory` that tasks share."""
    name = device.queue if device else queue.CPU
    taken = None
    try:
        with queue.turn(name, task.priority or 0, seconds, size, memory) as taken:
            yield taken.admitted
    finally:
        if taken:
            _count(task, "gpu_wait_us", round(1e6 * taken.waited))
            _count(task, "gpu_service_us", round(1e6 * taken.served))
            _count(task, "gpu_turned_away", int(taken.full))


def hold_cpu_turn(task: Task) -> None:
    """Queues once for the whole task if it has no device, as the Python lane has no batches."""
    if usable_device(task) is None:
        task.cleanup.enter_context(turn(task, None))
        task.has_turn = True


def _count(task: Task, name: str, amount: int) -> None:
    if amount:
        task.metrics[name] += amount
