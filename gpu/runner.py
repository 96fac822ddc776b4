"""Takes a task's batches through the queue and onto the device, or else back to the CPU."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property

from ..batch import Chunk, Stream
from ..columnar.column import Column
from ..columnar.guards import Fallback, TooLarge
from ..compiler.tiering import TASKS_THAT_SHARE_A_STATE
from ..executor.task import Task
from ..shuffle.fetch import StoredFile
from . import placement, slots
from .backend import DeviceBackend, KernelMissing, backend_of, cuda_status, is_out_of_memory, moved
from .cost_estimate import device_seconds
from .device_cache import CacheKey, resident
from .devices import Device
from .memory_budget import MemoryBudget

# Beyond this the batches are too small to repay a turn each.
_MAX_HALVINGS = 8
_MAX_FALLBACKS = 3
_MAX_TEMPORARIES = 32
_WARM_UP_ROWS = 32


class DeviceBatch:
    """A batch on its way to the device. If it is cached there, its file is read only on need."""

    def __init__(self, load: Callable[[], Column], key: CacheKey | None = None) -> None:
        self._load = load
        self.key = key
        self.on_device = resident.find(key)
        either = self.on_host if self.on_device is None else self.on_device
        self.rows, self.nbytes = len(either), either.nbytes

    @cached_property
    def on_host(self) -> Column:
        return self._load()


@dataclass(frozen=True)
class DeviceWork:
    on_device: Callable[[DeviceBackend, Column], Chunk]
    """Returns rows that are on the host. It may raise Fallback or TooLarge."""
    on_cpu: Callable[[Column], Stream]
    operations: float
    is_pure: bool = True
    """False for the user's own code, whose errors fail the task and which queues for the CPU."""
    name: Hashable = None
    """Tells this work from the stage's other work. Only work that has a name is warmed up."""


class DeviceRunner:
    """Runs one task's batches on its device, and halves or replays those that fail."""

    def __init__(
        self, task: Task, work: DeviceWork, is_wanted: bool, cached: StoredFile | None = None
    ) -> None:
        self._task = task
        self._work = work
        self._is_wanted = is_wanted
        self._cached = cached
        self._most_rows: int | None = None
        self._halvings = 0
        name = "gpu setbacks", task.partition // TASKS_THAT_SHARE_A_STATE
        self._fallbacks: list[int] = task.stage_cache.setdefault(name, [0]) if work.is_pure else [0]
        self._is_turned_away = task.has_turn
        self._budget: MemoryBudget | None = None
        self.device_rows = 0
        resident.forget_unpersisted()

    @cached_property
    def device(self) -> Device | None:
        """The device to use, or None if there is none or the task has given it up."""
        is_worth_trying = self._is_wanted and self._fallbacks[0] < _MAX_FALLBACKS
        return slots.usable_device(self._task) if is_worth_trying else None

    def serve(self, batch: DeviceBatch) -> Stream:
        start = 0
        while start < batch.rows:
            part = slice(start, min(batch.rows, start + (self._most_rows or batch.rows)))
            if (results := self._attempt(batch, part)) is not None:
                yield from results
                start = part.stop

    def _attempt(self, batch: DeviceBatch, part: slice) -> Stream | None:
        """Returns the results, or None if the rows must be retried, fewer or on the CPU."""
        device, rows = self.device, part.stop - part.start
        if device is None and self._work.is_pure:
            return self._work.on_cpu(batch.on_host.take(part))
        try:
            if device is None:
                return self._on_cpu(batch, part)
            return self._on_device(device, batch, part)
        except Fallback:
            self._fallbacks[0] += 1
            if self._fallbacks[0] >= _MAX_FALLBACKS:
                self._give_up()
            return self._work.on_cpu(batch.on_host.take(part))
        except TooLarge:
            self._most_rows = -(-rows // 4)
            if rows == 1:
                self._give_up()
            return None
        except Exception as error:
            is_the_devices = self._work.is_pure or cuda_status(error)
            if device and is_the_devices and not is_out_of_memory(error):
                self._report_broken(error)
                return None
            if not is_out_of_memory(error) or (device is None and rows == 1):
                raise
        # Outside the handler the error is gone, and so are the arrays that its frames held.
        self._halve(device, batch, rows)
        return None

    def _on_cpu(self, batch: DeviceBatch, part: slice) -> Stream:
        rows = batch.on_host.take(part)
        seconds = placement.cpu_seconds(self._work.operations, rows.nbytes)
        turn = nullcontext(False) if self._is_turned_away else slots.turn(self._task, None, seconds)
        with turn as admitted:
            self._is_turned_away = not admitted
            return iter(list(self._work.on_cpu(rows)))

    def _on_device(self, device: Device, batch: DeviceBatch, part: slice) -> Stream | None:
        task, rows = self._task, part.stop - part.start
        # Executors that start together are counted again before one of them caches anything.
        if self._budget is None or (batch.key and batch.on_device is None):
            self._budget = slots.share_of(task, device)
        if (budget := self._budget) is None:
            self._give_up()
            return None
        try:
            backend = backend_of(device)
        except Exception as error:  # Even a context needs memory, which may be taken.
            self._report_broken(error)
            return None
        resident.shrink(budget.cache)
        backend.most_idle_bytes, backend.kernel_folder = budget.idle, task.folder
        if self._warm_up(backend, batch):
            return None
        size = batch.nbytes * rows // batch.rows
        seconds = device_seconds(placement.cpu_seconds(self._work.operations, size), size)
        # Count the rows, the results, and at worst a temporary array for each operation.
        memory = size * (2 + int(min(self._work.operations, _MAX_TEMPORARIES)))
        try:
            with slots.turn(task, device, seconds, memory, budget.tasks) as admitted:
                if not admitted:
                    self._is_turned_away = True
                    self._give_up()
                    return None
                backend.may_compile = False
                with backend.in_use():
                    placed = self._placed(device, batch, part, budget.cache)
                    result = self._work.on_device(backend, placed)
        except KernelMissing as missing:
            missing.compile()
            return None
        finally:
            backend.may_compile = True
        self._fallbacks[0] = 0
        self.device_rows += rows
        task.metrics.update(gpu_batches=1, gpu_rows=rows)
        return iter([result])

    def _warm_up(self, backend: DeviceBackend, batch: DeviceBatch) -> bool:
        """Runs a few rows before the first turn, so that Numba and CuPy compile outside it.

        Returns False if that has been done before.
        """
        name = "gpu is warm", self._work.name
        if self._work.name is None or name in self._task.stage_cache:
            return False
        self._task.stage_cache[name] = True
        few = slice(_WARM_UP_ROWS)
        with suppress(Exception), backend.in_use():  # The whole batch will meet any error again.
            if batch.on_device is None:
                self._work.on_device(backend, moved(batch.on_host.take(few), backend.upload))
            else:
                self._work.on_device(backend, batch.on_device.take(few))
        return True

    def _placed(self, device: Device, batch: DeviceBatch, part: slice, room: int) -> Column:
        if batch.on_device is None:
            rows = batch.on_host.take(part) if self._halvings else batch.on_host
            placed = moved(rows, backend_of(device).upload)
            self._task.metrics["gpu_upload_bytes"] += rows.nbytes
            if self._halvings:
                return placed
            batch.on_device = placed
            if batch.key and self._cached:
                resident.keep(batch.key, self._cached.stage, placed, room)
        return batch.on_device.take(part)

    def _halve(self, device: Device | None, batch: DeviceBatch, rows: int) -> None:
        if device:
            batch.on_device = None
            resident.clear()
            try:
                backend_of(device).release()
            except Exception as error:
                self._report_broken(error)
                return
            if rows == 1 or self._halvings == _MAX_HALVINGS:
                self._give_up()
                return
        self._halvings += 1
        self._most_rows = -(-rows // 2)
        self._task.metrics["gpu_halvings"] += 1

    def _report_broken(self, error: Exception) -> None:
        self._task.stage_cache["gpu is broken"] = True
        resident.clear()
        reason = str(error).strip().partition("\n")[0]
        self._task.warn(f"the GPU failed, so the CPU took over ({type(error).__name__}: {reason})")
        self._give_up()

    def _give_up(self) -> None:
        self.device, self._most_rows = None, None
