"""The events of the event log. This is the one definition, for the writer and the reader alike.

They are plain dataclasses, so that a job that only writes them need not load msgspec. Times are
seconds since the run began.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Seconds = float
Count = int
Outcome = Literal["succeeded", "failed", "cancelled"]
ExitOutcome = Outcome | Literal["unknown"]
TaskOutcome = Literal["done", "reused", "failed", "abandoned", "running"]


@dataclass
class Header:
    started: Seconds
    """Unlike other times, this one counts from the epoch."""
    name: str = ""
    id: str = ""
    master: str = ""
    minispark: str = ""
    executor_memory: Count = 0
    reuse: bool = False


@dataclass
class Joined:
    time: Seconds
    executor: int
    host: int


@dataclass
class Left:
    time: Seconds
    executor: int
    cause: str


@dataclass
class Stage:
    stage: int
    site: str = ""
    source: str = ""
    tasks: Count = 0
    parents: tuple[int, ...] = ()
    steps: tuple[tuple[str, str, str], ...] = ()
    ends_in: str = ""


@dataclass
class Job:
    job: int
    time: Seconds
    action: str
    site: str
    source: str
    description: str | None
    stages: tuple[int, ...]


@dataclass
class Task:
    job: int
    stage: int
    partition: int
    attempt: int
    executor: int
    host: int
    start: Seconds
    end: Seconds
    outcome: TaskOutcome
    metrics: dict[str, int] = field(default_factory=dict)
    error: str = ""
    python_seconds: dict[str, float] = field(default_factory=dict)
    """The sampled CPU time in each function, under the name that `Lanes` gives it."""

    @property
    def seconds(self) -> float:
        return max(self.end - self.start, 0.0)


@dataclass
class Lanes:
    stage: int
    functions: dict[str, tuple[str, str | None]]


@dataclass
class Reuse:
    job: int
    stage: int | None
    tasks: Count
    seconds: Seconds
    reason: str | None


@dataclass
class End:
    job: int
    time: Seconds
    outcome: Outcome
    error: str = ""


@dataclass
class Stop:
    """The context has stopped. The outcome is that of any error that was then under way."""

    time: Seconds
    outcome: Outcome = "succeeded"
    error: str = ""


@dataclass
class Exit:
    """The program has ended. This overrides `Stop`, as a program may catch an error or go on."""

    time: Seconds
    outcome: ExitOutcome
    error: str = ""


Event = Joined | Left | Stage | Job | Task | Lanes | Reuse | End | Stop | Exit


def to_json(event: Event) -> dict[str, Any]:
    """The key `event` comes first and names the class. Empty optional fields are left out."""
    fields = {"event": type(event).__name__.lower(), **vars(event)}
    if fields.get("error") == "":
        del fields["error"]
    if fields.get("python_seconds") == {}:
        del fields["python_seconds"]
    return fields
