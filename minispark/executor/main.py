"""Runs an executor process, which takes one task at a time from the driver and reports on it."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import pickle
import socket
import sys
from time import perf_counter
from typing import IO, TYPE_CHECKING, Any, Protocol

from .. import accumulators, broadcast, broadcast_file
from ..batch import Stream
from ..broadcast import Broadcast
from ..errors import MinisparkError
from ..plan.program import Program
from ..ports import load
from ..rpc import Channel, Message, MessageTooLarge
from ..serialization import Payload
from ..shuffle.blocks import FileSummary
from ..shuffle.fetch import Connect, Fetcher, FetchFailed, StoredFile
from ..sparkfiles import SparkFiles
from ..taskcontext import BarrierTaskContext, BarrierTaskInfo, TaskContext
from . import (
    exactness,
    failures,
    fast_json,
    materialize,
    results,
    stage_output,
    stage_runner,
    stdio,
)
from .incremental.states import states_in
from .operators import actions
from .operators.column_buffer import in_columns_where_possible
from .task import Task

if TYPE_CHECKING:
    from ..tracking.runtime.tracer import AccessTracer

# Rows are short-lived and rarely cyclic. With Python's default, collection takes a third of the
# time.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


class Site(Protocol):
    """Adapts paths between an executor and a driver whose disk the executor may not see."""

    def prepare(self, stage: Message) -> Message:
        """Returns the stage's `path`, `cwd` and `files` on this machine. Raises OSError."""

    def open_broadcast(self, path: str) -> IO[bytes]:
        """Opens this machine's copy of a file of the driver's. Raises OSError."""

    def drop_broadcast(self, name: str) -> None:
        """Deletes this machine's copy, if there is one."""

    def for_driver(self, seen: Any) -> Any:
        """Translates a task's access trace to the paths of the driver's machine."""


class Executor:
    def __init__(
        self,
        connection: socket.socket,
        host: int,
        folder: str,
        memory: int,
        connect: Connect | None,
        site: Site | None = None,
    ) -> None:
        self._site = site
        if site:
            broadcast_file.open_drivers_file = site.open_broadcast
        self._channel = Channel(connection)
        self._folder = folder
        self._memory = memory
        self._fetcher = Fetcher(host, folder, connect, self._channel.send)
        self._broadcasts: dict[int, Broadcast[Any]] = {}
        self._stage: Message = {}
        self._shipping_error: OSError | None = None
        self._stage_cache: dict[Any, Any] = {}
        self._added_files = 0
        self._setup_done = 0
        self._reloads_done = 0
        self._tracer: AccessTracer | None = None

    def serve(self, watches: bool) -> None:
        """Runs tasks until the driver leaves. With `watches`, reuse gets each task's accesses."""
        if watches:
            from ..tracking.runtime.tracer import AccessTracer

            self._tracer = AccessTracer()
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, 20, 20)
        stdio.forward_to(self._channel)
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                reply = self._attempt(self._receive("task"))
                try:
                    self._channel.send(reply)
                except MessageTooLarge as error:
                    refusal = {"kind": "raised", "text": str(error), "retry": False}
                    self._channel.send(refusal | {"metrics": reply["metrics"], "warnings": []})
                del reply

    def _receive(self, kind: str) -> Message:
        """Returns the next message of this kind, after applying the set-up messages before it."""
        while (message := self._channel.receive())["kind"] != kind:
            if message["kind"] == "stage":
                self._enter_stage(message)
            elif message["kind"] == "broadcast":
                self._broadcasts[message["id"]] = Broadcast(message["id"], Payload(message["data"]))
            elif message["kind"] == "evict":
                self._evict(message["id"])
            elif message["kind"] == "preload":
                with contextlib.suppress(ImportError):  # The task that needs it will say so.
                    importlib.import_module(message["module"])
        return message

    def _evict(self, id: int) -> None:
        if self._site:
            self._site.drop_broadcast(broadcast.file_name(id))
        shared = self._broadcasts.pop(id, None)
        if shared and broadcast_file.take_loaded(broadcast.file_name(id)):
            # The last stage's functions, and what was compiled from them, still hold the value.
            self._stage_cache = {}
            vars(shared).pop("value", None)
            gc.collect()

    def _enter_stage(self, stage: Message) -> None:
        self._stage, self._stage_cache = stage, {}
        self._fetcher.addresses = stage["addresses"]
        self._prepare()

    def _prepare(self) -> None:
        stage, self._shipping_error = self._stage, None
        try:
            stage = stage | self._site.prepare(stage) if self._site else stage
        except OSError as error:
            self._shipping_error = error
            return
        SparkFiles._root = stage["files"]
        if sys.path != stage["path"] or self._added_files != stage["added_files"]:
            sys.path[:] = stage["path"]
            self._added_files = stage["added_files"]
            importlib.invalidate_caches()
        with contextlib.suppress(OSError):
            os.chdir(stage["cwd"])
        for location in stage["setup"][self._setup_done :]:
            load(location)()
            self._setup_done += 1
        for name in stage["reloads"][self._reloads_done :]:
            _reload(name)
            self._reloads_done += 1

    def _attempt(self, order: Message) -> Message:
        if self._shipping_error:
            self._prepare()
        accumulators.begin_task()
        TaskContext._current = self._context(order)
        self._fetcher.begin_task()
        task = self._task(order)
        began = perf_counter()
        if self._tracer:
            self._tracer.begin_task()
        reply: Message
        try:
            if self._shipping_error:
                raise MinisparkError(
                    f"the program's files could not be shipped: {self._shipping_error}"
                )
            with contextlib.closing(task):
                reply = self._run_profiled(task, order)
                reply |= {"kind": "done", "updates": accumulators.task_updates()}
        except materialize.CacheReadError:
            reply = {"kind": "reuse_failed"}
        except exactness.Inexact:
            reply = {"kind": "inexact"}
        except FetchFailed as lost:
            reply = {"kind": "lost"} | lost.report()
        except BaseException as error:
            reply = {"kind": "raised", **failures.report(error, task)}
        if self._tracer:
            reply |= {"seen": self._tracer.end_task(), "seconds": perf_counter() - began}
            if self._site:
                reply["seen"] = self._site.for_driver(reply["seen"])
        stdio.flush()
        task.metrics["transport_bytes"] += self._fetcher.transport_bytes
        reply |= {"lanes": task.lanes, "rows_written": task.rows_written}
        reply["python_seconds"] = dict(task.function_times.seconds)
        return reply | {"metrics": task.metrics, "warnings": list(task.warnings)}

    def _task(self, order: Message) -> Task:
        files = {
            (stage, partition): StoredFile(
                self._fetcher, stage, partition, host, FileSummary(*rest)
            )
            for stage, partition, host, rest in order["cached"]
        }
        return Task(
            partition=order["partition"],
            attempt=order["attempt"],
            folder=self._folder,
            memory=self._memory,
            max_result_bytes=self._stage["max_result_bytes"],
            splits={(position, part): data for position, part, data in order["splits"]},
            cached=files,
            shuffled=self._shuffled,
            stage_cache=self._stage_cache,
            site=self._stage["site"],
            exact_only=order["exact_only"],
        )

    def _shuffled(self, stage: int) -> list[StoredFile]:
        """Returns a shuffle's files. They are kept for the stage, so each index is read once."""
        if ("files", stage) not in self._stage_cache:
            self._stage_cache["files", stage] = [
                StoredFile(self._fetcher, stage, partition, host, FileSummary(*summary))
                for partition, (host, summary) in enumerate(self._stage["shuffled"][stage])
            ]
        files: list[StoredFile] = self._stage_cache["files", stage]
        self._fetcher.fetch_indexes(files)
        return files

    def _run_profiled(self, task: Task, order: Message) -> Message:
        if self._stage["profiler"] is None:
            return self._run(task, order)
        # A user's profiler need not pass the result on.
        reply: Message = {}
        pickle.loads(self._stage["profiler"]).profile(lambda: reply.update(self._run(task, order)))
        return reply

    def _run(self, task: Task, order: Message) -> Message:
        if "program" not in self._stage_cache:
            self._stage_cache["program"] = pickle.loads(self._stage["program"])
        program: Program = self._stage_cache["program"]
        with fast_json.in_use() if program.compiled else contextlib.nullcontext():
            stream = stage_runner.open_stage(task, program)
            if task.compiled and not isinstance(program.sink, Payload):
                stream = in_columns_where_possible(stream)
            reuse = order["copy_for_reuse"] or {}
            task.states = states_in(reuse.get("states", ()))
            if "rows" in reuse:
                rows = materialize.StoredRows(**reuse["rows"])
                reply = rows.write(task, program, stream, order["reused_files"], order["name"])
            else:
                reply = self._drain(task, program, stream, order["name"])
            reports = [state.report for state in task.states.values()]
            return reply | {"states": reports} if reports else reply

    def _drain(self, task: Task, program: Program, stream: Stream, name: str) -> Message:
        if isinstance(program.sink, Payload):
            result = actions.run(task, program.sink.load(), stream)
            return {"result": results.deliver(task, result, self._channel.send)}
        return {"summary": stage_output.store(task, program.sink, stream, name)}

    def _context(self, order: Message) -> TaskContext:
        identity = self._stage["id"], order["partition"], order["number"], order["attempt"]
        if not self._stage["peers"]:
            return TaskContext._of(*identity, order["properties"])
        context = BarrierTaskContext._of(*identity, order["properties"])
        context._peers = [BarrierTaskInfo(address) for address in self._stage["peers"]]
        context._gather = self._gather
        return context

    def _gather(self, message: str) -> list[str]:
        self._channel.send({"kind": "gather", "message": message})
        messages: list[str] | None = self._receive("gathered")["messages"]
        if messages is None:
            raise MinisparkError(
                "a task of this barrier stage ended while others wait at a barrier; "
                "every task must call barrier() or allGather() equally often"
            )
        return messages


def _reload(name: str) -> None:
    if name in sys.modules:
        importlib.invalidate_caches()
        try:
            importlib.reload(sys.modules[name])
        except BaseException:  # The task that imports it next will report what is wrong.
            sys.modules.pop(name, None)
