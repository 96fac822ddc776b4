"""What each stage has stored, and what that was computed from."""

from __future__ import annotations

import weakref
from collections import Counter
from dataclasses import dataclass, field

from .model import Output, Stage


@dataclass
class Record:
    """A recomputed task may give other rows than before: its function may be random, or its input
    may arrive in another order. Mixing readers of the old and the new rows would lose some and
    double others. So a stage's `generation` rises whenever its content changes, and all of a
    stage's outputs must be `built_on` the same generations of its parents.
    """

    outputs: dict[int, Output] = field(default_factory=dict)
    checksums: dict[int, int] = field(default_factory=dict)
    generation: int = 0
    built_on: tuple[int, ...] | None = None
    revision: int = 0
    """Rises with every change to `outputs`."""
    launches: Counter[int] = field(default_factory=Counter)
    delivered: bool = False
    """A finished job has handed results of this stage to the user."""
    counted: set[int] = field(default_factory=set)
    """Partitions whose accumulator updates have been applied."""
    uncounted: dict[int, bytes] = field(default_factory=dict)


class Ledger:
    def __init__(self) -> None:
        self._records = weakref.WeakKeyDictionary[Stage, Record]()
        self._with_files: dict[int, Stage] = {}
        self._held: set[int] = set()
        self._unheld: set[int] = set()

    def __getitem__(self, stage: Stage) -> Record:
        record = self._records.get(stage)
        if record is None:
            record = self._records[stage] = Record()
        return record

    def has(self, stage: Stage, partition: int | None) -> bool:
        outputs = self[stage].outputs
        return len(outputs) == stage.partitions if partition is None else partition in outputs

    def generations_read_by(self, stage: Stage) -> tuple[int, ...]:
        return tuple(self[parent].generation for parent in stage.parents)

    def store(self, stage: Stage, partition: int, output: Output) -> None:
        record = self[stage]
        if record.checksums.setdefault(partition, output.checksum) != output.checksum:
            record.checksums[partition] = output.checksum
            record.generation += 1
        record.outputs[partition] = output
        record.revision += 1
        self._with_files[stage.id] = stage
        if stage.id not in self._held:
            self._unheld.add(stage.id)

    def drop(self, stage: Stage, partition: int | None = None) -> list[Output]:
        """Forget one output, or all of a stage's."""
        record = self[stage]
        partitions = list(record.outputs) if partition is None else [partition]
        dropped = [record.outputs.pop(p) for p in partitions]
        record.revision += 1
        if not record.outputs:
            self._with_files.pop(stage.id, None)
            self._unheld.discard(stage.id)
        return dropped

    def hold(self, stage_id: int) -> None:
        self._held.add(stage_id)
        self._unheld.discard(stage_id)

    def release(self, stage_id: int) -> None:
        self._held.discard(stage_id)
        if stage_id in self._with_files:
            self._unheld.add(stage_id)

    def unheld(self) -> list[Stage]:
        """Stages with files that no later job will ask for."""
        return [self._with_files[stage_id] for stage_id in sorted(self._unheld)]
