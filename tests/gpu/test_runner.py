"""A task on its way through the GPU lane: the queue, the memory, and rows that stay there."""

import dataclasses
import math
import os
import sys
import threading
from contextlib import ExitStack, contextmanager
from subprocess import PIPE, Popen

import numpy as np
import pretend_cupy
import pytest
from programs import same

from minispark.batch import flatten
from minispark.columnar.column import ArrayColumn
from minispark.columnar.sort import stable_order
from minispark.executor import devices as hooks
from minispark.executor import pipeline
from minispark.executor.task import Task
from minispark.gpu import backend as backends
from minispark.gpu import devices, memory_budget, queue
from minispark.gpu.device_cache import CacheKey, DeviceCache, resident
from minispark.gpu.operators import arrays
from minispark.gpu.queue import state_file
from minispark.gpu.queue.folder import locked
from minispark.plan.offload import Offload
from minispark.plan.steps import Kind, OnBatches, Step
from minispark.shuffle.blocks import BlockWriter
from minispark.shuffle.fetch import Fetcher, StoredFile

CARD = devices.Device(0, "a card", 1 << 40, "gpu-test")
POINTS = np.arange(3000.0).reshape(-1, 3)
DOUBLE = Step(Kind.MAP, lambda p: p * 2, "here")
IN_BATCHES = Step(Kind.PARTITION, OnBatches(lambda batch: batch * 2), "here")
DOUBLED = list(POINTS * 2)
either_step = pytest.mark.parametrize("step", [DOUBLE, IN_BATCHES], ids=["map", "mapBatches"])


@pytest.fixture(autouse=True)
def card(monkeypatch, tmp_path):
    for name, module in pretend_cupy.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(devices, "may_be_present", lambda: True)
    monkeypatch.setattr(devices, "discover", lambda: devices.Discovery((CARD,)))
    monkeypatch.setenv("MINISPARK_GPU_QUEUE_DIR", str(tmp_path / "queues"))
    yield
    backends.backend_of.cache_clear()
    resident.clear()


@pytest.fixture
def new_task(tmp_path):
    def make(device="gpu", input_bytes=0):
        task = Task(0, 0, str(tmp_path), 1 << 30, None, {}, {}, list, {}, compiled=True)
        task.offload = Offload(device, input_bytes)
        return task

    return make


@pytest.fixture
def cached(tmp_path):
    with open(tmp_path / "cache", "xb", buffering=0) as file:
        writer = BlockWriter(file)
        for part in np.split(POINTS, 4):
            writer.write(0, ArrayColumn(part))
        return StoredFile(Fetcher(0, str(tmp_path), None), 1, 0, 0, writer.finish("cache"))


def run(task, *steps, cached=None, rows=POINTS):
    stream = cached.chunks(0) if cached else map(ArrayColumn, np.split(rows, 4))
    return list(flatten(pipeline.run(task, steps, stream, True, None, cached)))


@either_step
def test_chunks_are_gathered_into_one_batch(new_task, step):
    assert same(run(task := new_task(), step), DOUBLED)
    assert (task.metrics["gpu_batches"], task.metrics["gpu_rows"]) == (1, 1000)
    assert task.metrics["gpu_service_us"] > 0
    assert task.lanes[step.name] == ("gpu", "device is 'gpu'")


def test_map_batches_is_given_the_devices_array(new_task):
    names = Step(Kind.PARTITION, OnBatches(lambda b: [(type(b).__name__, b.sum())]), "here")
    assert same(run(new_task(), names), [("DeviceArray", float(POINTS.sum()))])
    assert same(run(new_task("cpu"), names), [("ndarray", float(POINTS.sum()))])


@either_step
def test_cached_rows_are_uploaded_and_read_once(new_task, cached, step, tmp_path):
    assert same(run(first := new_task(), step, cached=cached), DOUBLED)
    os.truncate(tmp_path / "cache", 0)
    assert same(run(second := new_task(), step, cached=cached), DOUBLED)
    assert [task.metrics["gpu_upload_bytes"] for task in (first, second)] == [POINTS.nbytes, 0]


def test_rows_on_the_device_are_read_again_for_a_replay(new_task, cached):
    run(new_task(), DOUBLE, cached=cached)
    mixed = Step(Kind.MAP, lambda p: p[0] if p[0] > 9 else 0, "here")
    assert same(run(task := new_task(), mixed, cached=cached), list(map(mixed.function, POINTS)))
    assert not task.metrics["gpu_rows"]


def test_unpersisted_rows_leave_the_device(new_task, cached, tmp_path):
    run(new_task(), DOUBLE, cached=cached)
    assert resident._kept
    os.remove(tmp_path / "cache")
    run(new_task(), DOUBLE)
    assert not resident._kept


def test_an_rdd_that_does_not_fit_keeps_its_part_until_another_needs_the_room():
    residence, column = DeviceCache(), ArrayColumn(np.zeros(10))
    keys = [CacheKey(None, "file", part) for part in range(4)]
    for key in keys[:3]:
        residence.keep(key, 1, column, room=160)
    assert [residence.find(key) is column for key in keys] == [True, True, False, False]
    residence.keep(keys[3], 2, column, room=160)
    assert [residence.find(key) is column for key in keys] == [False, True, False, True]


@either_step
def test_running_out_of_memory_halves_the_batch(new_task, monkeypatch, step):
    monkeypatch.setattr(pretend_cupy.State, "most_bytes", POINTS.nbytes // 4)
    assert same(run(task := new_task(), step), DOUBLED)
    assert [task.metrics[f"gpu_{name}"] for name in ("halvings", "batches", "rows")] == [2, 4, 1000]


@either_step
def test_with_no_memory_at_all_the_cpu_takes_over(new_task, monkeypatch, step):
    monkeypatch.setattr(pretend_cupy.State, "most_bytes", 0)
    assert same(run(task := new_task(), step), DOUBLED)
    assert (task.metrics["gpu_halvings"], task.metrics["gpu_rows"]) == (8, 0)


def test_large_temporaries_are_made_in_parts(new_task, monkeypatch):
    monkeypatch.setattr(arrays, "_MAX_ELEMENTS", 800)
    assert same(run(task := new_task(), DOUBLE), DOUBLED)
    assert (task.metrics["gpu_batches"], task.metrics["gpu_upload_bytes"]) == (4, POINTS.nbytes)


@contextmanager
def full_queue(monkeypatch, name):
    def hold():
        with queue.turn(name):
            entered.set()
            done.wait(60)

    monkeypatch.setenv("MINISPARK_GPU_SERVERS", "1")
    monkeypatch.setenv("MINISPARK_GPU_CAPACITY", "1")
    entered, done = threading.Event(), threading.Event()
    (holder := threading.Thread(target=hold)).start()
    try:
        assert entered.wait(60)
        yield
    finally:
        done.set()
        holder.join()


@either_step
def test_a_task_that_finds_the_queue_full_runs_on_the_cpu(new_task, monkeypatch, step):
    with full_queue(monkeypatch, CARD.queue):
        assert same(run(task := new_task(), step), DOUBLED)
    assert (task.metrics["gpu_turned_away"], task.metrics["gpu_rows"]) == (1, 0)


def test_a_full_cpu_queue_stops_nothing(new_task, monkeypatch):
    with full_queue(monkeypatch, queue.CPU):
        assert same(run(task := new_task("cpu"), IN_BATCHES), DOUBLED)
    assert task.metrics["gpu_turned_away"] == 1


@either_step
def test_a_device_that_fails_is_reported_and_left(new_task, monkeypatch, step):
    def fail(*arguments, **keywords):
        raise RuntimeError("cudaErrorLaunchFailure\nand much more")

    monkeypatch.setattr(pretend_cupy.DeviceArray, "get", fail)
    assert same(run(task := new_task(), step), DOUBLED)
    assert list(task.warnings) == [
        "the GPU failed, so the CPU took over (RuntimeError: cudaErrorLaunchFailure)"
    ]


@either_step
def test_a_device_that_fails_while_memory_is_freed_is_left(new_task, monkeypatch, step):
    def fail(backend):
        raise RuntimeError("cudaErrorIllegalAddress")

    monkeypatch.setattr(pretend_cupy.State, "most_bytes", 0)
    monkeypatch.setattr(backends.CupyBackend, "release", fail)
    assert same(run(task := new_task(), step), DOUBLED)
    assert "cudaErrorIllegalAddress" in "".join(task.warnings)


def test_map_batches_uses_the_device_only_when_asked_to(new_task):
    captured = np.full(3, 2.0)
    step = Step(Kind.PARTITION, OnBatches(lambda batch: batch * captured), "here")
    assert same(run(task := new_task("auto", 1 << 40), step), DOUBLED)
    assert not task.metrics["gpu_upload_bytes"] and not task.warnings
    with pytest.raises(TypeError, match="Unsupported type"):
        run(new_task("gpu"), step)
    with pytest.raises(ZeroDivisionError):
        run(new_task("auto", 1 << 40), Step(Kind.PARTITION, OnBatches(lambda b: 1 / 0), "here"))


@pytest.mark.parametrize(
    "inexact", [np.sum, np.mean, np.exp, np.linalg.norm, lambda m: m**3, lambda m: m[0] @ m[1]]
)
def test_auto_keeps_on_the_cpu_what_could_round_otherwise(new_task, inexact):
    centres, rows = np.ones((20, 3)), np.zeros((20_000, 3))
    step = Step(Kind.MAP, lambda p: np.max(inexact(abs(centres - p) * 2 + 1)), "here")
    for device, on_device in ("auto", 0), ("gpu", len(rows)):
        run(task := new_task(device, 1 << 40), step, rows=rows)
        assert task.metrics["gpu_rows"] == on_device


def test_a_row_that_falls_back_gives_pythons_error(new_task):
    with pytest.raises(ValueError, match=r"math domain error|nonnegative"):
        run(new_task(), Step(Kind.MAP, lambda p: math.sqrt(2000 - p[0]), "here"))


def test_auto_follows_the_estimate(new_task):
    centres, rows = np.ones((20, 3)), np.zeros((20_000, 3))
    heavy = Step(Kind.MAP, lambda p: (abs(centres - p) * 3).max(axis=1).min(), "here")
    for step, size, lane in [(heavy, 1 << 32, "gpu"), (heavy, 1 << 20, "compiled")]:
        assert run(task := new_task("auto", size), step, rows=rows) == [3.0] * len(rows)
        assert task.lanes[step.name][0] == lane
    run(task := new_task("auto", 1 << 40), DOUBLE, rows=rows)
    assert "does not exceed" in task.lanes[DOUBLE.name][1]


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("most_bytes", [math.inf, 1000])
def test_sorting_is_stable(new_task, monkeypatch, ascending, most_bytes):
    monkeypatch.setattr(pretend_cupy.State, "most_bytes", most_bytes)
    rng, order = np.random.default_rng(0), hooks.sorter(task := new_task())
    for keys in rng.integers(-9, 9, 500), rng.choice([0.0, -0.0, 1.5, -np.inf], 500):
        assert order(keys, ascending).tolist() == stable_order(keys, ascending).tolist()
    assert task.metrics["gpu_rows"] == 1000


def uploads_of_two_passes(new_task, cached):
    tasks = new_task(), new_task()
    for task in tasks:
        assert same(run(task, DOUBLE, cached=cached), DOUBLED)
    return [task.metrics["gpu_upload_bytes"] // POINTS.nbytes for task in tasks]


@contextmanager
def other_executors(count):
    """Processes that have joined the card's users."""
    script = (
        f"from minispark.gpu import queue; print(queue.join({CARD.queue!r}), flush=True); input()"
    )
    with ExitStack() as stack:
        for _ in range(count):
            command = [sys.executable, "-c", script]
            other = stack.enter_context(Popen(command, stdin=PIPE, stdout=PIPE))
            stack.callback(other.kill)
            assert int(other.stdout.readline())
        yield


@pytest.fixture
def small_card(monkeypatch):
    """Alone, an executor has room for the points. It takes three executors' contexts."""
    card = dataclasses.replace(CARD, memory=4 * POINTS.nbytes)
    monkeypatch.setattr(memory_budget, "CONTEXT_BYTES", card.memory // 6)
    monkeypatch.setattr(devices, "discover", lambda: devices.Discovery((card,)))
    return card


def test_the_caches_room_follows_the_executors_and_not_the_cores(
    new_task, cached, small_card, monkeypatch
):
    monkeypatch.setattr(os, "cpu_count", lambda: 192)
    assert uploads_of_two_passes(new_task, cached) == [1, 0]
    with other_executors(1):
        assert uploads_of_two_passes(new_task, cached) == [0, 1]
    assert uploads_of_two_passes(new_task, cached) == [1, 0]


@pytest.mark.parametrize("gibibytes", [4, 16, 80])
def test_contexts_caches_and_tasks_fit_the_device_together(gibibytes):
    card = dataclasses.replace(CARD, memory=gibibytes << 30)
    for executors in range(1, memory_budget.most_processes(card) + 1):
        budget = memory_budget.budget_of(card, executors)
        each = memory_budget.CONTEXT_BYTES + budget.cache + budget.idle
        assert card.memory - 1000 < budget.tasks + executors * each <= card.memory
        assert budget.tasks > card.memory // 5


def test_the_queue_is_told_the_memory_that_the_contexts_leave(new_task, small_card, tmp_path):
    with other_executors(2):
        assert same(run(new_task(), DOUBLE), DOUBLED)
        with locked(str(tmp_path / "queues"), CARD.queue) as descriptor:
            rules = state_file.read(descriptor).queue.rules
    assert rules.memory == memory_budget.budget_of(small_card, 3).tasks < small_card.memory // 4


@either_step
def test_an_executor_makes_no_context_on_a_device_that_has_enough(new_task, small_card, step):
    with other_executors(3):
        assert same(run(task := new_task(), step), DOUBLED)
    assert list(task.warnings) == ["a card has room for 3 executors, so the others use the CPU"]
    assert not backends.backend_of.cache_info().currsize
    run(task := new_task(), step)
    assert task.metrics["gpu_rows"] == 1000


def test_cupy_meets_each_operation_before_the_first_turn(new_task, monkeypatch):
    """CuPy compiles an operation when it first meets it."""
    seen, turn = [], queue.turn
    monkeypatch.setattr(pretend_cupy, "CALLS", set())
    monkeypatch.setattr(queue, "turn", lambda *a: seen.append({*pretend_cupy.CALLS}) or turn(*a))
    assert same(run(new_task(), DOUBLE), DOUBLED)
    assert seen == [pretend_cupy.CALLS]
    assert ("cupy", "multiply", 2, ()) in pretend_cupy.CALLS


def test_a_step_that_the_device_cannot_finish_does_not_take_the_others_off_it(new_task):
    def change(point):
        point[0] = 1.0
        return point

    table, many = {0: 1}, set(range(1000))
    containers = lambda p: [p[0], p[1]], lambda p: (1, {"x": p[0]})
    look_ups = lambda p: table.get(int(p[0]), 0), lambda p: int(p[0]) in many
    for last in (change, *containers, *look_ups):
        step = Step(Kind.MAP, last, "there")
        assert same(run(task := new_task(), DOUBLE, step), [last(p * 2) for p in POINTS])
        assert task.lanes[DOUBLE.name][0] == "gpu" != task.lanes[step.name][0]
