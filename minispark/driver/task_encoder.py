"""Writes the messages that start a task."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..broadcast import Broadcast
from ..plan.stages import Stage
from ..rpc import Message, check_size, encode
from ..scheduler.events import Attempt
from ..scheduler.output_tracker import MapOutputTracker
from ..serialization import Payload, pack
from .executor_connection import ExecutorConnection
from .jobs import JobRecord


def file_name(attempt: Attempt) -> str:
    return f"{attempt.stage.id}-{attempt.partition}-{attempt.id}.blocks"


def interface_of(addresses: Mapping[int, str], host: int) -> str:
    """Return the host's IP address, if the address of its block server shows it."""
    match = re.fullmatch(r"([\d.]+):\d+", addresses.get(host, ""))
    return match[1] if match else "127.0.0.1"


class TaskEncoder:
    """Sends a stage's functions, its shuffle inputs and each broadcast to an executor only once."""

    def __init__(self, tracker: MapOutputTracker, addresses: Mapping[int, str]) -> None:
        self._tracker = tracker
        self._addresses = addresses

    def frames(
        self, connection: ExecutorConnection, attempt: Attempt, job: JobRecord
    ) -> list[bytes]:
        stage = attempt.stage
        assert isinstance(stage, Stage)
        # Under a union, a task may start before the shuffles of other branches are done.
        shuffles = [s for s in stage.parents if not s.is_cache and self._tracker.has(s, None)]
        revisions = [(s.id, self._tracker[s].revision) for s in shuffles]
        key = job.id, stage.id, *revisions, *self._addresses.values()
        if stage.barrier:
            key += tuple(attempt.peers)
        messages: list[Message] = []
        payloads: list[Payload[Any]] = [stage.packed]
        if connection.stage_key != key:
            messages.append(self._stage(stage, shuffles, job, attempt.peers))
        splits, cached = [], []
        work = stage.work(attempt.partition)
        for position, partition in (
            () if work.reused_files else stage.program.leaves(work.partition)
        ):
            if scan := stage.scans.get(position):
                payloads.append(pack(work.split or scan.splits[partition]))
                splits.append((position, partition, payloads[-1].data))
            elif (parent := stage.upstream[position]).is_cache:
                output = self._tracker[parent].outputs[partition]
                cached.append((parent.id, partition, output.host, output.value))
        check_size(sum(len(data) for _, _, data in splits))
        broadcasts = {
            shared._id: shared._valid_payload().data
            for payload in payloads
            for shared in payload.attachments
            if isinstance(shared, Broadcast) and shared._id not in connection.broadcasts
        }
        messages += ({"kind": "broadcast", "id": id, "data": d} for id, d in broadcasts.items())
        messages.append(
            {
                "kind": "task",
                "attempt": attempt.id,
                "partition": work.partition,
                "number": attempt.number,
                "name": file_name(attempt),
                "properties": job.properties,
                "splits": splits,
                "cached": cached,
                "exact_only": stage.is_provisional,
                "reused_files": work.reused_files,
                "copy_for_reuse": stage.copy_for_reuse(attempt.partition),
            }
        )
        frames = list(map(encode, messages))
        connection.stage_key = key
        connection.broadcasts.update(broadcasts)
        return frames

    def _stage(
        self, stage: Stage, shuffles: Sequence[Stage], job: JobRecord, peers: Sequence[int]
    ) -> Message:
        shuffled = {
            parent.id: [(o.host, o.value) for _, o in sorted(self._tracker[parent].outputs.items())]
            for parent in shuffles
        }
        return {
            "kind": "stage",
            "id": stage.id,
            "site": stage.site,
            "program": stage.packed.data,
            "shuffled": shuffled,
            "addresses": dict(self._addresses),
            "peers": [interface_of(self._addresses, host) for host in peers]
            if stage.barrier
            else None,
            **job.environment,
        }
