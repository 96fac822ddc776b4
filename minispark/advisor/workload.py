"""What a job has to do, in terms that do not depend on how it was written or where it runs."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Part:
    """Work between two points where rows are stored. Figures are for one run, over all tasks."""

    name: str
    work: float = 0
    """In COStream's units: 1 for an integer operation, 2 for a floating one or for a variable."""
    rows: float = 0
    """How many enter it."""
    input_bytes: float = 0
    """Text or tables that it parses, once uncompressed."""
    read_bytes: float = 0
    """What it reads from shuffles and caches."""
    written_bytes: float = 0
    """What it writes to a shuffle, a cache or a save."""
    keys: float = 0
    """The distinct keys whose totals it holds."""
    held_bytes: float = 0
    """Rows that it holds at once and could spill: totals, groups, a sort, a join's table."""
    is_combining: bool = False
    """It comes before a shuffle, so each task may meet every one of the keys."""
    shared_bytes: float = 0
    """What every executor holds whole: broadcasts, captured tables, an operator's state."""
    result_bytes: float = 0
    """What it hands to the driver."""
    runs: int = 1
    """How often it is run, as by a loop."""
    max_tasks: int | None = None
    """1 if it is stateful or ordered; None if it can be cut anywhere."""
    is_compiled: bool = False
    """It runs on columns or as machine code, and not row by row in Python."""
    numeric_work: float = 0
    """The share of `work`, in the same units, that is arithmetic which a GPU could take."""


@dataclass(frozen=True)
class Workload:
    parts: tuple[Part, ...]
    notes: tuple[str, ...] = ()
    """What the reader of the tag should know about these figures."""
