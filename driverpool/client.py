"""The `Cluster` API, behind the commands `cluster`, `submit --cluster`, `jobs` and `pool`."""

from __future__ import annotations

import math
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

from ..errors import SettingError
from ..ports import load
from . import cluster_setup, nodegroups, registry
from .connection import Unreachable
from .dashboard import Dashboard
from .driver_size import driver_memory_mb, driver_vcores
from .errors import ClusterError
from .local.cluster import LocalCluster
from .model import DeployMode, Job, PoolStatus
from .output import STDOUT, unframe
from .package import pack
from .queue.admission import DriverSize
from .queue.discovery import QueueSpec
from .queue.scaling_policy import Bounds

if TYPE_CHECKING:
    from ..advisor.tag import Tag

_LARGEST = 2**31 - 1
_RESTART_SECONDS = 15
_GROW_SECONDS = 600
_REMOVAL_SECONDS = 30


class Cluster:
    """A cluster that has been created or attached. Every failure is a `ClusterError`."""

    def __init__(self, name: str | None = None) -> None:
        """With no name, open the one that MINISPARK_CLUSTER names, or else the only one."""
        self.name = registry.default_name() if name is None else name
        registry.require(self.name)

    @classmethod
    def create(
        cls,
        name: str,
        *,
        workers: int = 2,
        worker_vcores: int | None = None,
        worker_memory_mb: int | None = None,
        worker_gpus: int = 0,
        driver_pool_size: int = 1,
        driver_pool_vcores: int = 2,
        driver_pool_memory_mb: int = 2048,
        max_concurrent_jobs: int | None = None,
    ) -> Cluster:
        """Start a cluster on this machine. It stays up until `delete` is called."""
        _check(0, workers=workers, worker_gpus=worker_gpus, driver_pool_size=driver_pool_size)
        _check(1, worker_vcores=worker_vcores, worker_memory_mb=worker_memory_mb)
        _check(1, driver_pool_vcores=driver_pool_vcores, max_concurrent_jobs=max_concurrent_jobs)
        _check(1, driver_pool_memory_mb=driver_pool_memory_mb)
        shape = DriverSize(driver_pool_vcores, driver_pool_memory_mb)
        cluster_setup.create(
            name, workers, worker_vcores, worker_memory_mb, worker_gpus, driver_pool_size, shape
        )
        return cls(name)._once_ready(max_concurrent_jobs)

    @classmethod
    def attach(
        cls,
        name: str,
        address: str,
        *,
        token_file: str | os.PathLike[str] | None = None,
        queue_port: int = 0,
        driver_pool_vcores: int | None = None,
        driver_pool_memory_mb: int | None = None,
        max_concurrent_jobs: int | None = None,
    ) -> Cluster:
        """Register an existing Ray cluster. The sizes are needed only if its pool has no node."""
        _check(1, driver_pool_vcores=driver_pool_vcores, max_concurrent_jobs=max_concurrent_jobs)
        _check(1, driver_pool_memory_mb=driver_pool_memory_mb)
        _check(0, most=65535, queue_port=queue_port)
        shape = None
        if driver_pool_vcores and driver_pool_memory_mb:
            shape = DriverSize(driver_pool_vcores, driver_pool_memory_mb)
        elif driver_pool_vcores or driver_pool_memory_mb:
            raise ClusterError("give both the vcores and the memory of a pool node, or neither")
        token = os.fspath(token_file) if token_file else None
        cluster_setup.attach(name, address, token, QueueSpec(port=queue_port, shape=shape))
        cluster = cls(name)
        if shape:  # Someone may have started the queue earlier without giving a size.
            cluster._call("expect", None, shape=shape)
        return cluster._once_ready(max_concurrent_jobs)

    @staticmethod
    def names() -> list[str]:
        return registry.names()

    @staticmethod
    def config(
        format: Literal["kuberay", "launcher"],
        *,
        driver_pool_vcores: int = 2,
        driver_pool_memory_mb: int = 2048,
        max: int = 10,
        image: str | None = None,
    ) -> str:
        """Return the YAML of the node group that gives a real cluster a driver pool."""
        _check(1, driver_pool_vcores=driver_pool_vcores, max=max)
        _check(1, driver_pool_memory_mb=driver_pool_memory_mb)
        if format not in ("kuberay", "launcher"):
            raise ClusterError(f"format is 'kuberay' or 'launcher', not {format!r}")
        return nodegroups.as_yaml(format, driver_pool_vcores, driver_pool_memory_mb, max, image)

    def describe(self) -> dict[str, Any]:
        """Return the addresses, nodes and state: RUNNING, STARTING, STOPPED or UNREACHABLE."""
        entry = registry.load(self.name)
        nodes = LocalCluster(entry.folder).nodes()
        state, pool = "UNREACHABLE", None
        if self._has_stopped(entry):
            state = "STOPPED"
        elif not entry.queue:
            state = "STARTING"
        else:
            with suppress(Unreachable):
                pool, state = entry.queue.call("status", dict[str, Any]), "RUNNING"
        return {
            "name": self.name,
            "state": state,
            "attached": entry.is_attached,
            "address": entry.address,
            "dashboard": entry.dashboard,
            "metrics": entry.queue and f"{entry.queue.url}/metrics",
            "environment": entry.environment(),
            "nodes": [{"id": n.id, "role": n.kind, "pid": n.keeper.pid} for n in nodes],
            "pool": pool,
        }

    def delete(self) -> None:
        """Stop a created cluster and its jobs. An attached cluster is only forgotten."""
        cluster_setup.delete(self.name)

    def submit(
        self,
        script: str | os.PathLike[str],
        arguments: Sequence[object] = (),
        *,
        memory_mb: int | None = None,
        vcores: int | None = None,
        deploy_mode: DeployMode = "pool",
        conf: Mapping[str, object] | None = None,
        tag: str | os.PathLike[str] | None = None,
    ) -> Job:
        """Queue a job without waiting.

        The sizes are its driver's, and override `conf` and `tag`.
        """
        if deploy_mode not in ("pool", "cluster"):
            raise ClusterError(f"deploy_mode is 'pool' or 'cluster', not {deploy_mode!r}")
        if isinstance(arguments, str):
            raise ClusterError("give the script's arguments as a list, not as one string")
        words = list(map(str, arguments))
        values = {"spark.master": "ray"} | {key: str(value) for key, value in (conf or {}).items()}
        sizing = None if tag is None else _read_tag(tag)
        if memory_mb is None:
            memory_mb = driver_memory_mb(values, sizing)
        if vcores is None:
            vcores = driver_vcores(values, sizing)
        _check(1, memory_mb=memory_mb, vcores=vcores)
        if sizing:
            values = sizing.configuration(values)
        job: Job = self._call(
            "submit",
            Job,
            job=f"job-{secrets.token_hex(5)}",
            script=_printable(os.path.abspath(script)),
            arguments=list(map(_printable, words)),
            deploy_mode=deploy_mode,
            vcores=vcores,
            memory_mb=memory_mb,
            package=pack(os.fspath(script), words, values),
            name=_printable(values.get("spark.app.name", "")),
        )
        return job

    def jobs(self) -> list[Job]:
        """Return all jobs in the order of submission."""
        return self._with_addresses(self._call("listing", list[Job]))

    def job(self, job_id: str) -> Job:
        [job] = self._with_addresses([self._call("job", Job, job=_printable(job_id))])
        return job

    def logs(self, job_id: str) -> str:
        """Return what the driver has written so far to stdout and stderr."""
        return b"".join(data for _, data in self._output(job_id, None)).decode(errors="replace")

    def follow(self, job_id: str) -> Iterator[bytes]:
        """Yield the driver's output from its start, as it comes, until the job has ended."""
        return (data for _, data in self._output(job_id, math.inf))

    def wait(self, job_id: str, *, timeout: float | None = None, stream: bool = False) -> Job:
        """Return the job once it has ended. With `stream`, print its output in the meantime."""
        if timeout not in (None, math.inf):
            _check_seconds(timeout=timeout)
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        # No output reaches this offset, so without `stream` the call waits only for the job's end.
        for number, data in self._output(job_id, deadline, offset=0 if stream else 2**62):
            _write(sys.stdout if number == STDOUT else sys.stderr, data)
        job = self.job(job_id)
        if not job.has_ended:
            raise ClusterError(f"job {job_id} is still {job.state} after {timeout:g} s")
        return job

    def kill(self, job_id: str) -> Job:
        """End a job, and return once its driver has gone. A job that has ended is left as it is."""
        self._call("kill", Job, job=_printable(job_id))
        return self.wait(job_id)

    def status(self) -> PoolStatus:
        status: PoolStatus = self._call("status", PoolStatus)
        return status

    def resize(self, size: int, *, timeout: float = 3600, wait: bool = True) -> PoolStatus:
        """Set a fixed size.

        Drivers on the nodes that are removed get `timeout` seconds to finish.
        """
        _check(0, size=size)
        _check_seconds(timeout=timeout)
        self._call("scale", None, bounds=Bounds(size, size), drain_seconds=float(timeout))
        return self._await_size(size) if wait else self.status()

    def autoscale(self, min: int, max: int, *, idle_timeout: float = 10) -> PoolStatus:
        """Add nodes while jobs wait, and release a node that idles for `idle_timeout` seconds."""
        _check(0, min=min, max=max)
        _check_seconds(idle_timeout=idle_timeout)
        if min > max:
            raise ClusterError(f"the minimum ({min}) is more than the maximum ({max})")
        self._call("scale", None, bounds=Bounds(min, max, float(idle_timeout)), drain_seconds=None)
        return self.status()

    def limit(self, max_concurrent_jobs: int | None) -> None:
        """Limit the jobs that run at once, or lift the limit with None. Running jobs continue."""
        _check(1, max_concurrent_jobs=max_concurrent_jobs)
        self._call("limit", None, max_concurrent_jobs=max_concurrent_jobs)

    def _with_addresses(self, jobs: list[Job]) -> list[Job]:
        """The queue does not know by which name its users reach it."""
        queue = registry.load(self.name).queue
        for job in jobs:
            job.page = queue.url + job.page if queue and job.page else None
        return jobs

    def _once_ready(self, max_concurrent_jobs: int | None) -> Cluster:
        if max_concurrent_jobs:
            self.limit(max_concurrent_jobs)
        self._poll(lambda pool: pool.size >= min(pool.min, len(pool.nodes)), _REMOVAL_SECONDS)
        return self

    def _await_size(self, size: int) -> PoolStatus:
        def has_size(pool: PoolStatus) -> bool:
            return (pool.min, pool.max) != (size, size) or pool.size == size

        self._poll(lambda pool: has_size(pool) or pool.size < size, math.inf)
        pool = self._poll(has_size, _GROW_SECONDS)
        if not has_size(pool):
            raise ClusterError(
                f"the pool has {pool.size} of {size} nodes after {_GROW_SECONDS} s. The request "
                "stands; `ray status` shows what the autoscaler is doing about it"
            )
        entry = registry.load(self.name)
        if entry.is_attached:  # A real autoscaler removes nodes in its own time.
            return pool
        # Ray counts a node as gone a moment before its processes are.
        local = LocalCluster(entry.folder)
        return self._poll(
            lambda pool: pool.size == len(pool.nodes) == len(local.nodes("pool")), _REMOVAL_SECONDS
        )

    def _poll(self, is_done: Callable[[PoolStatus], bool], seconds: float) -> PoolStatus:
        deadline = time.monotonic() + seconds
        while not is_done(pool := self.status()) and time.monotonic() < deadline:
            time.sleep(0.1)
        return pool

    def _output(
        self, job_id: str, deadline: float | None, offset: int = 0
    ) -> Iterator[tuple[int, bytes]]:
        """Follow the job's output until `deadline`.

        With no deadline, yield only what exists now.
        """
        partial = b""
        while True:
            seconds = 0.0 if deadline is None else max(deadline - time.monotonic(), 0.0)
            job, data = self._call(
                "output", tuple[Job, bytes], job=_printable(job_id), offset=offset, seconds=seconds
            )
            offset += len(data)
            frames, used = unframe(partial := partial + data)
            partial = partial[used:]
            yield from frames
            if job.has_ended or deadline is None:
                if not data:
                    return
            elif not seconds:
                return

    def _call(self, name: str, result: Any, /, **arguments: object) -> Any:
        entry = registry.load(self.name)
        if entry.queue:
            with suppress(Unreachable):
                return entry.queue.call(name, result, **arguments)
        if self._has_stopped(entry):
            raise ClusterError(
                f"the cluster {self.name!r} has stopped: delete it, and create it again"
            )
        if not entry.queue:
            raise ClusterError(f"the cluster {self.name!r} is not up yet")
        try:
            Dashboard(entry.dashboard, entry.token()).check()
            with suppress(Unreachable):  # Ray restarts the queue, unless it was told not to.
                return entry.queue.call(name, result, _RESTART_SECONDS, **arguments)
            return cluster_setup.connect(entry).call(name, result, _RESTART_SECONDS, **arguments)
        except Unreachable as error:
            raise ClusterError(f"cannot reach the cluster {self.name!r}: {error}") from None

    @staticmethod
    def _has_stopped(entry: registry.ClusterRecord) -> bool:
        return not entry.is_attached and not LocalCluster(entry.folder).nodes("head")


def _check(least: int, /, most: int = _LARGEST, **numbers: int | None) -> None:
    for name, number in numbers.items():
        if number is not None and not (type(number) is int and least <= number <= most):
            raise ClusterError(f"{name} must be a whole number from {least} to {most}: {number!r}")


def _check_seconds(**times: float | None) -> None:
    for name, seconds in times.items():
        if not (isinstance(seconds, int | float) and 0 <= seconds < math.inf):
            raise ClusterError(f"{name} must be a number of seconds: {seconds!r}")


def _read_tag(path: str | os.PathLike[str]) -> Tag:
    try:
        tag: Tag = load("minispark.advisor.tag:read_tag")(path)
    except SettingError as error:
        raise ClusterError(str(error)) from None
    return tag


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _write(file: Any, data: bytes) -> None:
    file.flush()
    if hasattr(file, "buffer"):
        file.buffer.write(data)
    else:  # A notebook's streams take only text.
        file.write(data.decode(errors="replace"))
    file.flush()
