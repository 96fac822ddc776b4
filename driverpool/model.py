"""Defines the jobs and pools that clients see. The fields are the keys of the `--json` output."""

from __future__ import annotations

from typing import Literal

import msgspec

State = Literal["PENDING", "RUNNING", "DONE", "ERROR", "CANCELLED"]
DeployMode = Literal["pool", "cluster"]


class Job(msgspec.Struct, kw_only=True):
    id: str
    name: str = ""
    """The application's name, or until that is known, the script's."""
    state: State = "PENDING"
    script: str
    arguments: list[str]
    deploy_mode: DeployMode
    vcores: int
    memory_mb: int
    node: str | None = None
    """Ray's id of the driver's node."""
    submitted: float
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    message: str = ""
    """Says what the job is waiting for, or why it failed."""
    error: str = ""
    """The first line of the error that ended the script."""
    page: str | None = None
    """The address of the job's page, once it has a context. The queue keeps only the path."""

    @property
    def has_ended(self) -> bool:
        return self.state not in ("PENDING", "RUNNING")


class PoolNode(msgspec.Struct, kw_only=True):
    id: str
    state: Literal["READY", "DRAINING", "RELEASED"]
    vcores: int
    memory_mb: int
    jobs: list[str]


class PoolStatus(msgspec.Struct, kw_only=True):
    size: int
    """The number of nodes that accept drivers or are still draining."""
    min: int
    max: int
    max_concurrent_jobs: int | None
    pending_containers: int = msgspec.field(name="PendingContainers")
    allocated_containers: int = msgspec.field(name="AllocatedContainers")
    available_mb: int = msgspec.field(name="AvailableMB")
    allocated_mb: int = msgspec.field(name="AllocatedMB")
    available_vcores: int = msgspec.field(name="AvailableVCores")
    allocated_vcores: int = msgspec.field(name="AllocatedVCores")
    nodes: list[PoolNode]
