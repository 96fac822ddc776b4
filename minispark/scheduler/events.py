"""The events that the scheduler takes in, and the commands that it gives out."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


class Stage(Protocol):
    """All that the scheduler knows of a stage. Stages compare by identity."""

    @property
    def id(self) -> int: ...

    @property
    def site(self) -> str:
        """The `file:line` of the call that made the stage."""

    @property
    def partitions(self) -> int: ...

    @property
    def parents(self) -> Sequence[Stage]: ...

    @property
    def barrier(self) -> bool:
        """True if the stage's tasks must all run at the same time."""

    @property
    def is_provisional(self) -> bool:
        """True if the stage may yet be revised, which would discard its finished tasks."""

    def is_quick(self, partition: int) -> bool:
        """True if a task is known to be short, so that it is best started after the others."""

    def needs(self, partition: int) -> Iterable[tuple[Stage, int | None]]:
        """List the outputs that a task reads. None means all of that stage's."""


Task = tuple[Stage, int]


@dataclass(frozen=True)
class Output:
    """The output of an attempt: a block file on `host`, or a job's result for one partition."""

    host: int
    value: Any
    checksum: int = 0
    size: int = 0
    at: float = field(default=0.0, compare=False)
    """The time at which it was reported."""


@dataclass(eq=False)
class Attempt:
    id: int
    job: int
    stage: Stage
    partition: int
    number: int
    executor: int
    started: float
    host: int = 0
    abandoned: bool = False
    peers: Sequence[int] = ()
    """In a barrier stage, the host of each partition's attempt."""
    result_bytes: int = 0
    """The size of the parts of its result that have reached the driver."""


# Events


@dataclass(frozen=True)
class Submit:
    """Start a job. Jobs that share a last stage see one consistent run of it, or fail."""

    job: int
    stage: Stage
    partitions: Sequence[int]


@dataclass(frozen=True)
class Cancel:
    job: int
    reason: str


@dataclass(frozen=True)
class ExecutorUp:
    executor: int
    host: int = 0


@dataclass(frozen=True)
class ExecutorDown:
    executor: int
    cause: str


@dataclass(frozen=True)
class Retire:
    """Give this executor no more tasks. If it then goes down, its task does not count as failed."""

    executor: int


@dataclass(frozen=True)
class HostDown:
    """All of this host's files are gone."""

    host: int


@dataclass(frozen=True)
class Resize:
    """From now on there can be this many executors."""

    slots: int


@dataclass(frozen=True)
class HostsAvailable:
    """Executors could be started on this many hosts, including those that have some."""

    count: int


@dataclass(frozen=True)
class FailAll:
    reason: str


@dataclass(frozen=True)
class Succeeded:
    attempt: int
    output: Output
    updates: bytes | None = None


@dataclass(frozen=True)
class ResultGrew:
    """Another part of an attempt's result has arrived, and the attempt goes on."""

    attempt: int
    size: int


@dataclass(frozen=True)
class Raised:
    attempt: int
    error: Any
    retry: bool = True


@dataclass(frozen=True)
class InputLost:
    """An attempt could not read `output`, which `stage` made for `partition`."""

    attempt: int
    stage: Stage
    partition: int
    output: Output
    reason: str
    also_lost: Sequence[Task] = ()
    """The other outputs that were found to be missing from that host."""


@dataclass(frozen=True)
class Unreachable:
    """An attempt could not fetch from `host`, which is still supposed to have its input."""

    attempt: int
    host: int
    reason: str
    has_restarted: bool = False
    """True if the host's block server has been replaced since, so that nothing need be lost."""


@dataclass(frozen=True)
class Stranded:
    """An attempt is waiting for input that will not come. It is ended, and does not count."""

    attempt: int


@dataclass(frozen=True)
class Revised:
    """After this attempt's report, its stage has other tasks than before, for the same rows."""

    attempt: int


@dataclass(frozen=True)
class Hold:
    """Keep this stage's outputs between jobs."""

    stage: int


@dataclass(frozen=True)
class Release:
    stage: int


@dataclass(frozen=True)
class Tick:
    """Time has passed."""


Event = (
    Submit | Cancel | ExecutorUp | ExecutorDown | Succeeded | Raised | InputLost
    | Revised | Hold | Release | Tick | Retire | HostDown | Resize | FailAll
    | HostsAvailable | Unreachable | Stranded | ResultGrew
)  # fmt: skip

# Commands


@dataclass(frozen=True)
class Launch:
    attempt: Attempt


@dataclass(frozen=True)
class Abandon:
    """Stop an attempt that is not wanted. Its executor stays busy until it reports or ends."""

    attempt: Attempt


@dataclass(frozen=True)
class Discard:
    outputs: Sequence[Output]


@dataclass(frozen=True)
class Accumulate:
    updates: bytes


@dataclass(frozen=True)
class StageStored:
    stage: Stage


@dataclass(frozen=True)
class Excluded:
    """Tell the user that a host gets no tasks for a while."""

    host: int
    seconds: float
    error: Any
    """The last error of a task there, or None if the host is cut off from another."""


@dataclass(frozen=True)
class Finish:
    job: int
    results: Mapping[int, Output]


@dataclass(frozen=True)
class Fail:
    """The job has failed. `error` is the last `Raised.error`, or else a sentence."""

    job: int
    error: Any
    attempts: int = 1
    cancelled: bool = False
    results: Mapping[int, Output] = field(default_factory=dict, compare=False)
    """For a cancelled job, the results that had arrived by then."""
    hosts: Sequence[int] = field(default=(), compare=False)
    """The hosts on which the task failed, the latest last."""


Command = Launch | Abandon | Discard | Accumulate | StageStored | Excluded | Finish | Fail
