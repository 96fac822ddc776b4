"""Implements the calls of clients and launchers. Each call runs with the lock `changed` held."""

from __future__ import annotations

import os
import re
import secrets
import threading
import time
from contextlib import suppress
from typing import Literal

import msgspec

from ..errors import ClusterError
from ..model import DeployMode, Job, PoolNode, PoolStatus
from .admission import DriverSize, LimitSet
from .jobs import JobTable
from .records import QueueSettings, RecordStore, StoredJob
from .scaling_policy import Bounds

CALLS = (
    "submit",
    "listing",
    "job",
    "output",
    "kill",
    "status",
    "scale",
    "limit",
    "expect",
    "begin",
    "report",
    "add_events",
)
PAGES = "/pages/"
_DEFAULT_MEMORY_MB = 1024
_LONGEST_WAIT = 10.0


class _LogHeader(msgspec.Struct):
    name: str = ""


class QueueService:
    def __init__(self, records: RecordStore, settings: QueueSettings) -> None:
        self.changed = threading.Condition()
        self.work = threading.Event()
        """This event wakes the reconciler when there may be something to tell Ray."""
        self.records = records
        self.settings = settings
        self.jobs = JobTable(records)
        self.jobs.handle(LimitSet(settings.max_concurrent_jobs))
        self.heard_from: dict[str, float] = {}

    def submit(
        self,
        job: str,
        script: str,
        arguments: list[str],
        deploy_mode: DeployMode,
        vcores: int,
        memory_mb: int | None,
        package: bytes,
        name: str = "",
    ) -> Job:
        """Add a job. The client chooses the id, so that it can safely repeat the call."""
        if not re.fullmatch(r"[a-z0-9-]{1,64}", job):
            raise ClusterError(f"{job!r} cannot be a job's id")
        if job not in self.jobs.all:
            size = self._checked_size(deploy_mode, vcores, memory_mb)
            new = Job(
                id=job,
                name=name or os.path.basename(script),
                script=script,
                arguments=arguments,
                deploy_mode=deploy_mode,
                vcores=size.vcores,
                memory_mb=size.memory_mb,
                submitted=time.time(),
            )
            self.jobs.add(new, package)
            self._announce()
        return self.job(job)

    def listing(self) -> list[Job]:
        return [self._shown(record) for record in self.jobs.all.values()]

    def job(self, job: str) -> Job:
        return self._shown(self.jobs[job])

    def output(self, job: str, offset: int, seconds: float) -> tuple[Job, bytes]:
        """Wait for output beyond `offset`, or for the job's end."""
        record = self.jobs[job]
        self.changed.wait_for(
            lambda: record.job.has_ended or self.records.output_size(job) > offset,
            min(seconds, _LONGEST_WAIT),
        )
        return self._shown(record), self.records.read_output(job, offset)

    def kill(self, job: str) -> Job:
        record = self.jobs[job]
        when = " before it started" if record.job.state == "PENDING" else ""
        self.jobs.stop(record, "CANCELLED", f"it was killed{when}")
        self._announce()
        return self._shown(record)

    def status(self) -> PoolStatus:
        admission = self.jobs.admission
        pool = [node for node in admission.nodes.values() if node.in_pool]
        free = [admission.free(node) for node in pool if node.is_open]
        taken = [entry.size for node in pool for entry in admission.on(node.id)]
        nodes = []
        for node in pool:
            jobs = [entry.job for entry in admission.on(node.id)]
            state: Literal["READY", "DRAINING", "RELEASED"]
            state = "READY" if node.is_open else "DRAINING" if jobs else "RELEASED"
            nodes.append(PoolNode(id=node.id, state=state, jobs=jobs, **node.size._asdict()))
        bounds = self.settings.bounds or Bounds(0, 0)
        return PoolStatus(
            size=sum(node.state != "RELEASED" for node in nodes),
            min=bounds.minimum,
            max=bounds.maximum,
            max_concurrent_jobs=self.settings.max_concurrent_jobs,
            pending_containers=sum(entry.in_pool for entry in admission.waiting()),
            allocated_containers=len(taken),
            available_mb=sum(size.memory_mb for size in free),
            allocated_mb=sum(size.memory_mb for size in taken),
            available_vcores=sum(size.vcores for size in free),
            allocated_vcores=sum(size.vcores for size in taken),
            nodes=nodes,
        )

    def scale(self, bounds: Bounds, drain_seconds: float | None) -> None:
        """Set the bounds.

        Drivers on released nodes get `drain_seconds` to end; None is for ever.
        """
        most = self.settings.most_nodes
        if most is not None and bounds.maximum > most:
            raise ClusterError(f"this cluster has room for {most} pool nodes, not {bounds.maximum}")
        self.settings.bounds = bounds
        self.settings.drain_by = None if drain_seconds is None else time.time() + drain_seconds
        self.records.save_settings(self.settings)
        self._announce()

    def limit(self, max_concurrent_jobs: int | None) -> None:
        self.settings.max_concurrent_jobs = max_concurrent_jobs
        self.records.save_settings(self.settings)
        self.jobs.handle(LimitSet(max_concurrent_jobs))
        self._announce()

    def expect(self, shape: DriverSize) -> None:
        """Set the size of a pool node. The size of any real node overrides it."""
        self.settings.shape = shape
        self.records.save_settings(self.settings)

    def begin(self, job: str, attempt: int) -> tuple[Job, bytes] | None:
        """Permit a launcher to run its script, or refuse: Ray starts even a job that was killed."""
        record = self.jobs[job]
        if record.job.has_ended or record.attempt != attempt or not record.job.node:
            return None
        package = self.records.package(job).read_bytes()
        if record.job.state == "PENDING":
            self.jobs.begin(record)
        self.heard_from[job] = time.monotonic()
        return record.job, package

    def report(
        self,
        job: str,
        offset: int,
        data: bytes,
        exit_code: int | None = None,
        message: str = "",
        error: str = "",
    ) -> bool:
        """Store a driver's output and, at the end, its exit code. Return whether it may go on."""
        record = self.jobs[job]
        if record.job.has_ended:
            return False
        self.heard_from[job] = time.monotonic()
        if data:
            self.records.write_output(job, offset, data)
            self.changed.notify_all()
        if exit_code is not None:
            record.job.error = error
            if record.stop:
                self.jobs.end(record, record.stop.state, record.stop.message, exit_code)
            else:
                self.jobs.end(record, "ERROR" if exit_code else "DONE", message, exit_code)
            self._announce()
        return record.stop is None

    def add_events(self, job: str, offset: int, data: bytes) -> None:
        """Store more lines of a driver's event log. The first names the application."""
        record = self.jobs[job]
        self.records.write_events(job, offset, data)
        if not offset:
            with suppress(msgspec.DecodeError, UnicodeError):
                header = msgspec.json.decode(data.partition(b"\n")[0], type=_LogHeader)
                record.job.name = header.name or record.job.name
            # The page shows records and source lines, so its address is a secret.
            record.job.page = record.job.page or f"{PAGES}{secrets.token_urlsafe(16)}/"
            self.records.save(record)

    def job_with_page(self, path: str) -> Job | None:
        given = path.encode(errors="replace")
        jobs = (record.job for record in self.jobs.all.values())
        return next(
            (j for j in jobs if j.page and secrets.compare_digest(j.page.encode(), given)), None
        )

    def _announce(self) -> None:
        self.changed.notify_all()
        self.work.set()

    def _checked_size(
        self, deploy_mode: DeployMode, vcores: int, memory_mb: int | None
    ) -> DriverSize:
        in_pool = deploy_mode == "pool"
        shapes = {n.size for n in self.jobs.admission.nodes.values() if n.in_pool == in_pool}
        if in_pool and self.settings.shape:
            shapes.add(self.settings.shape)
        if not shapes:
            raise ClusterError(
                "this cluster has no driver pool node. Add the node group that `minispark cluster "
                "config` writes and run `minispark pool resize --size 1`, or use --deploy-mode "
                "cluster or client"
                if in_pool
                else "this cluster has no worker for the driver to run on"
            )
        if memory_mb is None:
            memory_mb = min(_DEFAULT_MEMORY_MB, max(shape.memory_mb for shape in shapes))
        size = DriverSize(vcores, memory_mb)
        if not any(shape.holds(size) for shape in shapes):
            kind = "pool node" if in_pool else "worker"
            sizes = ", or ".join(map(str, sorted(shapes)))
            raise ClusterError(
                f"the job can never fit: its driver needs {size}, but a {kind} has {sizes}"
            )
        return size

    def _shown(self, record: StoredJob) -> Job:
        job, bounds = record.job, self.settings.bounds
        if job.state != "PENDING" or job.node:
            return job
        if not self.jobs.admission.free_slots():
            reason = f"max-concurrent-jobs is {self.settings.max_concurrent_jobs}"
        elif job.deploy_mode == "pool" and bounds and not bounds.maximum:
            reason = "the pool has no nodes; `minispark pool resize` adds some"
        else:
            reason = f"there is no room yet for {DriverSize(job.vcores, job.memory_mb)}"
        return msgspec.structs.replace(job, message=f"waiting: {reason}")
