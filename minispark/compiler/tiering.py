"""Chooses the tier that runs each step: Python, the vector interpreter, or Numba.

`planner` says which steps can be compiled. Every rule and timer that says whether compiling them
pays is here, in the order in which a task meets them. No rule can change an answer, because
compiled steps have no side effects. Every executor imports this module, so it loads NumPy and the
rest of the compiler only when it needs them.
"""

from __future__ import annotations

import math
import opcode
import sys
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from time import perf_counter, thread_time
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeAlias

from ..batch import Batch, RangeBlock, Stream, rows_of
from ..plan.steps import Kind, Step

if TYPE_CHECKING:
    from ..columnar.column import Column
    from .planner import CompiledStep

Choices: TypeAlias = "Sequence[CompiledStep | str]"
PythonLoop = Callable[[Iterable[Any]], Iterable[Any]]

# These reasons complete "Python lane, as ..." in `explain` and on the page.
COMPILE_IS_OFF = "compile is off"
TOO_SMALL = "the input is too small to repay loading the compiled lane"
SMALL_BUT_SLOW = "its input is small, and no loop in it was seen in time to compile it"
FROM_PYTHON = "its rows come from the Python lane"
TOO_FEW_ROWS = "its rows come too few at a time"
GAVE_UP = "the compiled lane gave up on these rows, or was slower on them"
MANY_ROWS = "its small input makes many rows"

# Which steps of a stage are compiled

_OPERATIONS_WORTH_CONVERTING = 7


def leading(choices: Choices) -> list[CompiledStep]:
    """Returns the steps that compile, up to the first that does not."""
    return list(takewhile(lambda choice: not isinstance(choice, str), choices))  # type: ignore[arg-type]


def trailing(choices: Choices) -> list[CompiledStep]:
    """Returns the steps after the last Python step, if they do enough to repay making columns."""
    steps = leading(choices[::-1])[::-1]
    return steps if len(steps) < len(choices) and repays_converting(steps) else []


def repays_converting(steps: Sequence[CompiledStep]) -> bool:
    graphs = [step.graph for step in steps if step.graph and not step.graph.by_value]
    operations = len(graphs) + sum(len(graph.instructions()) for graph in graphs)
    repeats = any(step.is_flat for step in steps) or any(graph.loops() for graph in graphs)
    return repeats or operations >= _OPERATIONS_WORTH_CONVERTING


def reasons(choices: Choices, is_drained: bool) -> list[str | None]:
    """Returns why each step runs in the Python lane, or None for a step that is compiled."""
    between = range(len(leading(choices)), len(choices) - len(trailing(choices)) * is_drained)
    unpaid = f"{FROM_PYTHON}, and converting them would not pay"
    return [
        choice if isinstance(choice, str) else unpaid if index in between else None
        for index, choice in enumerate(choices)
    ]


# A small stage starts in Python, and is compiled if it proves slow or makes many rows

_SLOW_SECONDS = 0.2
# This is about twice the time that loading the compiled lane takes.
_REPAYS_LOADING_SECONDS = 0.6
MANY_JOINED_ROWS = 250_000
_CALLS_OR_LOOPS = bytes(
    code for name, code in opcode.opmap.items() if code < 256 and ("CALL" in name or "BACK" in name)
)


def is_large_product(pairs: int, is_compiled: bool) -> bool:
    """Python makes a product's pairs so cheaply that a small stage needs many to repay loading."""
    return pairs >= (TRIAL_ROWS if is_compiled else 3 * MANY_JOINED_ROWS)


def may_prove_slow(steps: Sequence[Step]) -> bool:
    """Tells from the opcodes alone whether the steps may contain a loop that can be compiled."""
    return steps[0].kind is not Kind.PARTITION and any(
        not isinstance(step.function, FunctionType)
        or not set(step.function.__code__.co_code[::2]).isdisjoint(_CALLS_OR_LOOPS)
        for step in steps
    )


def timed_until_slow(
    stream: Stream, seconds: list[float], when_slow: Callable[[float], bool]
) -> Stream:
    """Yields the rows in growing slices, and adds the time that the reader takes to `seconds`.

    `when_slow` gets the seconds that are spent or foreseen, and returns True to end the timing.
    """
    for chunk in stream:
        if not isinstance(chunk, RangeBlock | list):
            yield chunk
            continue
        rows, start, ahead = list(rows_of(chunk)), 0, 0.0
        while start < len(rows):
            is_slow = seconds[0] > _SLOW_SECONDS or ahead > _REPAYS_LOADING_SECONDS
            if is_slow and when_slow(seconds[0] + ahead):
                yield rows[start:]
                yield from stream
                return
            began, end = perf_counter(), 4 * start + 1
            yield rows[start:end]
            seconds[0] += (spent := perf_counter() - began)
            # The first row may pay for imports, and a short timing is mostly noise.
            if start and spent > _SLOW_SECONDS / 8:
                ahead = spent * max(0, len(rows) - end) / (end - start)
            start = end


def why_compiled_late(steps: Sequence[CompiledStep], seconds: float) -> str | None:
    """Returns the reason to compile the steps of a small stage that is slow, if there is one."""
    if has_sequential_loop(steps):
        return "its loop proved slow"
    repeats = any(step.is_flat or (step.graph and step.graph.loops()) for step in steps)
    return MANY_ROWS if repeats and seconds > _REPAYS_LOADING_SECONDS else None


def is_too_slow_to_call_small(seconds: float) -> bool:
    """Finding the true reason takes the compiler, which a short stage must not load for that."""
    is_loaded = f"{__package__}.planner" in sys.modules
    return seconds > _REPAYS_LOADING_SECONDS * (1 if is_loaded else 5)


def has_sequential_loop(steps: Sequence[CompiledStep]) -> bool:
    return any(step.graph and step.graph.has_sequential_loop for step in steps)


# Which batches are tried, and which rows are left to Python

# With fewer rows, the fixed cost of each vector operation outweighs what it saves.
MIN_ROWS = 32
# Converting objects may not pay, which is best learnt before all of them are converted.
TRIAL_ROWS = 16384
# Rows that cannot be converted are retried in slices of this size, as only a few may be unusual.
RETRY_ROWS = 1024
# One vector iteration of a loop costs as much as this many rows do in Python.
_FEW_ROWS, _FEW_ROWS_OF_ARRAYS = 768, 48
MIN_ITERATIONS = 64


def is_worth_trying(chunk: Batch | list[Any], steps: Sequence[CompiledStep]) -> bool:
    is_short = isinstance(chunk, list) and len(chunk) < MIN_ROWS
    return has_sequential_loop(steps) if is_short else bool(steps)


def abandons_batch(fallbacks: int, rows: int) -> bool:
    return 2 * fallbacks > rows


def abandons_loop(rows_left: int, has_arrays: bool) -> bool:
    """Tells whether the rows that remain in a loop after `MIN_ITERATIONS` go to Python."""
    return rows_left < (_FEW_ROWS_OF_ARRAYS if has_arrays else _FEW_ROWS)


# Whether the vector interpreter beats Python

TASKS_THAT_SHARE_A_STATE = 16  # Other parts of the input may behave differently.
_LOSSES_TO_GIVE_UP = 2
_WINS_TO_STOP_TIMING = 2
_MIN_TIMED_SECONDS = 0.004
_MIN_TIMED_ROWS = 128
_ROWS_FOR_EACH_SAMPLE = 16
_MAX_SAMPLE_ROWS = 512
# A shuffle or an aggregation saves this much for each row that reaches it in columns.
_GAIN_SECONDS = 2e-7
_MARGIN = 1.25
_MIN_TRIED_ROWS = 512
# A batch that takes Python less time than this is its own trial.
_WORTH_A_TRIAL_SECONDS = 0.04
_FIRST_SAMPLE_ROWS = 16
_TRIAL_SECONDS = 0.002
_TRIAL_MARGIN = 2


@dataclass
class TierState:
    """How a run of steps has fared. Tasks share it, as one has too few batches to learn from."""

    limit: int
    """The number of leading steps that are still compiled."""
    losses: int = 0
    wins: int = 0
    tried: set[int] = field(default_factory=set)
    """The steps that have had their trial."""

    def fails_trial(
        self,
        index: int,
        step: CompiledStep,
        rows: Column,
        loop: PythonLoop,
        compiled: Callable[[Column], object],
    ) -> bool:
        """Tries a step that loops on a few rows, as one batch may be all of a long task."""
        if index in self.tried or len(rows) < _MIN_TRIED_ROWS or not step.graph:
            return False
        self.tried.add(index)
        has_loops = step.graph.loops() and not step.graph.by_value
        if has_loops and _is_slower(rows, loop, compiled, step.graph.has_sequential_loop):
            self.limit, self.losses, self.wins = index, 0, 0
        return self.limit <= index

    def record_loss(self, step: int) -> None:
        """Notes that a batch did better, or had to go on, in Python from this step."""
        self.losses += 1
        if self.losses >= _LOSSES_TO_GIVE_UP:
            self.limit, self.losses, self.wins = step, 0, 0

    def record_batch(
        self, timing: BatchTiming, loops: Iterable[PythonLoop], stays_in_columns: bool
    ) -> None:
        """Compares a finished batch with Python. `loops` has the Python loop of each timed step."""
        if self.wins < _WINS_TO_STOP_TIMING and timing.is_reliable():
            if (cut := timing.best_cut(loops, stays_in_columns)) < timing.steps:
                self.record_loss(cut)
                return
            self.wins += 1
        self.losses = 0


class BatchTiming:
    """The time that each compiled step took on one batch, to compare with Python on a sample.

    No count of operations can say as much: one loop may end early in Python, and one call may cost
    as much as a hundred others.
    """

    def __init__(self, rows: Column, converting: float | None) -> None:
        """`converting` is the time that it took to make the column, if the rows were objects."""
        self.steps = 0
        self._columns = [rows]
        self._converting = converting
        self._seconds = [converting or 0.0]
        self._may_jit = False
        self._modules = len(sys.modules)
        self._began = thread_time()

    def record_step(self, output: Column, may_jit: bool) -> None:
        self.steps += 1
        self._columns.append(output)
        self._seconds.append(self._seconds[0] + thread_time() - self._began)
        self._may_jit |= may_jit

    @contextmanager
    def paused(self) -> Iterator[None]:
        began = thread_time()
        yield
        self._began += thread_time() - began

    def is_reliable(self) -> bool:
        """A timing misleads if the batch is small, paid for an import, or may yet go to Numba."""
        return (
            self.steps > 0
            and self._seconds[-1] > _MIN_TIMED_SECONDS
            and len(self._columns[0]) >= _MIN_TIMED_ROWS
            and len(sys.modules) == self._modules
            and not self._may_jit
        )

    def best_cut(self, loops: Iterable[PythonLoop], stays_in_columns: bool) -> int:
        """Returns how many of the leading steps are best compiled."""
        nothing: PythonLoop = iter
        making, running = zip(*map(_sampled, self._columns, [*loops, nothing]), strict=True)
        in_python = list(accumulate(reversed(running[:-1]), initial=0.0))[::-1]
        costs = list(map(sum, zip(self._seconds, making, in_python, strict=True)))
        costs[0] = in_python[0] + (making[0] if self._converting is None else 0)
        if stays_in_columns:
            costs[-1] = self._seconds[-1]
            costs[:-1] = (cost + _GAIN_SECONDS * len(self._columns[-1]) for cost in costs[:-1])
        return costs.index(min(costs)) if costs[-1] > _MARGIN * min(costs) else self.steps


def _sampled(column: Column, loop: PythonLoop) -> tuple[float, float]:
    """Estimates the time to make all the rows into objects, and to run the loop on them."""
    if not len(column):
        return 0.0, 0.0
    count = min(len(column) // _ROWS_FOR_EACH_SAMPLE + 2, _MAX_SAMPLE_ROWS)
    # The first run warms up, and the difference between the others leaves out the fixed costs.
    _, few = (_timed(column, loop, 1) for _ in range(2))
    count = min(count, max(_FIRST_SAMPLE_ROWS, int(4 * _TRIAL_SECONDS / max(few[1], 1e-9))))
    many = _timed(column, loop, count)
    scale = len(column) / (count - 1)
    return max(0.0, many[0] - few[0]) * scale, max(0.0, many[1] - few[1]) * scale


def _is_slower(
    rows: Column, loop: PythonLoop, compiled: Callable[[Column], object], is_sequential: bool
) -> bool:
    """Tells whether each further row costs clearly more in the compiled lane than in Python."""

    def seconds(count: int) -> float:
        # The fixed cost of a sequential loop grows with its longest row, so the rows are repeated.
        distinct = min(count, first) if is_sequential else count
        sample = _sample(_sample(rows, distinct), count)
        began = thread_time()
        compiled(sample)
        return thread_time() - began

    try:
        _timed(rows, loop, 1)
        in_python = sum(_timed(rows, loop, _FIRST_SAMPLE_ROWS)) / _FIRST_SAMPLE_ROWS
        if in_python * len(rows) < _WORTH_A_TRIAL_SECONDS:
            return False
        few = first = min(len(rows) // 64, max(2, int(_TRIAL_SECONDS / in_python)))
        modules, shorter = len(sys.modules), seconds(few)
        if len(sys.modules) != modules:
            shorter = seconds(few)
        # The difference leaves out the fixed costs, so it must stand out from their noise.
        while shorter > (allowed := _TRIAL_MARGIN * in_python * few) and few <= len(rows) // 32:
            longer = seconds(4 * few)
            if longer - shorter > max(3 * allowed, shorter / 3):
                return True
            if longer < 4 * in_python * few + shorter:
                break
            few, shorter = 4 * few, longer
        return False
    except Exception:
        # A few rows fall back where a whole batch does not by chance, or if their loop is long.
        return not is_sequential and _falls_back(_sample(rows, MIN_ROWS), compiled)


def _falls_back(rows: Column, compiled: Callable[[Column], object]) -> bool:
    from ..columnar.guards import Fallback

    try:
        compiled(rows)
    except Exception as error:
        return isinstance(error, Fallback)
    return False


def _sample(column: Column, count: int) -> Column:
    import numpy as np

    return column.take((2 * np.arange(count) + 1) * len(column) // (2 * count)).packed()


def _timed(column: Column, loop: PythonLoop, count: int) -> tuple[float, float]:
    sample = _sample(column, count)
    began = thread_time()
    rows = sample.rows()
    made = thread_time()
    deque(loop(rows), 0)
    return made - began, thread_time() - made


# Whether a running loop's counting is quicker on columns

_FIRST_PYTHON_ROWS = 16
_COMPILED_ROWS_FOR_EACH_SAMPLE = 16
_MAX_PIECE_ROWS = 1 << 16


class LoopTiming:
    """Times the loop itself on its first rows, and the columns on ever larger pieces after that."""

    def __init__(self) -> None:
        self.rows = _FIRST_PYTHON_ROWS
        """The size of the next piece."""
        self.is_slower = False
        self._in_python: float | None = None
        self._losses = 0
        self._has_won = False

    @property
    def has_given_up(self) -> bool:
        return self._losses >= _LOSSES_TO_GIVE_UP

    @property
    def wants_columns(self) -> bool:
        return self._in_python is not None and not self.has_given_up

    def record_python(self, rows: int, seconds: float) -> None:
        if self._in_python is None and (seconds > _TRIAL_SECONDS / 4 or rows >= _MAX_SAMPLE_ROWS):
            self._in_python = seconds / rows
            self.rows *= _COMPILED_ROWS_FOR_EACH_SAMPLE
        elif self._in_python is None or self.has_given_up:
            self.rows *= 2

    @contextmanager
    def compiled(self, rows: int) -> Iterator[None]:
        modules, began = len(sys.modules), thread_time()
        yield
        seconds, allowed = thread_time() - began, _MARGIN * (self._in_python or 0) * rows
        is_reliable = seconds > _MIN_TIMED_SECONDS and len(sys.modules) == modules
        self._has_won = not is_reliable or seconds < allowed

    def record_success(self) -> None:
        self._losses = 0 if self._has_won else self._losses + 1
        self.is_slower = self.has_given_up
        self.rows = min(4 * self.rows, _MAX_PIECE_ROWS) if self._has_won else self.rows

    def record_fallback(self) -> None:
        """The piece may have been too large, or may have had a row that Python must see."""
        self._losses += 1
        self.rows = max(MIN_ROWS, self.rows // 4)


# When a fold of Python's rows moves to columns

_MANY_KEYS = 1 << 15
_ROWS_FOR_EACH_KEY = 2


def has_many_keys(keys: int, rows: int) -> bool:
    """A large dict waits for memory at each row, and its totals must be converted anyway."""
    return keys > _MANY_KEYS and _ROWS_FOR_EACH_KEY * keys > rows


# Whether a combining function that follows no rule runs in rounds

MIN_KEYS_IN_A_ROUND = 256
_SAMPLE_KEYS = 32


def seconds_to_combine(
    function: Callable[[Any, Any], Any], totals: Column, values: Column
) -> float:
    """Estimates the time that Python takes to make one value and one total, and to combine them."""
    samples = [_sample(column, _SAMPLE_KEYS) for column in (totals, values)]
    began = thread_time()
    deque(map(function, *(sample.rows() for sample in samples)), 0)
    return (thread_time() - began) / _SAMPLE_KEYS


# When a numeric loop goes to Numba

# This is about half of the time that importing Numba and compiling a first function take.
JIT_AFTER_SECONDS = 0.4
# The key is the loop's source text, so a total outlives the task and a change of captured values.
_loop_milliseconds = Counter[str]()


class TierUp(Exception):
    """A loop has taken long enough to repay compiling it with Numba."""


@contextmanager
def jit_timer(source: str) -> Iterator[Callable[[], None]]:
    """Times a loop in the slower tiers. Yields a function that raises TierUp when time is up."""

    def check() -> None:
        if perf_counter() > deadline:
            raise TierUp

    began = perf_counter()
    deadline = began + JIT_AFTER_SECONDS - _loop_milliseconds[source] / 1000
    try:
        yield check
    finally:
        _loop_milliseconds[source] += math.ceil(1000 * (perf_counter() - began))
