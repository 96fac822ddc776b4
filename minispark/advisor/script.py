"""Finds the workload of a Python job, by running it on a sample in processes of its own."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..conf import SUBMITTED_CONF
from ..errors import MinisparkError
from . import records
from .machines import Cluster
from .records import Created, Input, Note, Options, StagePlan, TaskRun, Withheld
from .scaling import workload_of
from .workload import Workload

_BOOT = (
    "import sys; sys.path.append(sys.argv.pop(1)); from minispark.advisor.trial import main; main()"
)
# A side table that the script looks keys up in must be whole, if it is no larger than this.
_SIDE_BYTES = 256 << 20
_MOST_BARRIER_TASKS = 64
_SHOWN_BYTES = 8 << 10
_SHOWN_PATHS = 3


@dataclass(frozen=True)
class Job:
    script: str
    arguments: Sequence[str]
    conf: Mapping[str, str]
    launcher: str
    """The `module:name` of what runs a script."""


@dataclass(frozen=True)
class _Outcome:
    status: int | None
    """None if it ran out of time."""
    ended: float
    records: list[object]
    output: str

    @property
    def plans(self) -> list[StagePlan]:
        return [record for record in self.records if isinstance(record, StagePlan)]

    def sampled(self) -> list[Input]:
        """The inputs of which some job saw only a part, smallest first."""
        inputs = {e.input.name: e.input for p in self.plans for e in p.entries if e.input}
        cut = {name for r in self.records if isinstance(r, TaskRun) for name in r.shortened}
        partial = (i for i in inputs.values() if i.name in cut or (i.beyond > 1 and i.rows))
        return sorted(partial, key=lambda input: input.bytes * input.beyond)


def measure(job: Job, cluster: Cluster, sample_bytes: int | None, seconds: float) -> Workload:
    """Raises MinisparkError if the script fails or runs no job."""
    options = Options(sample_bytes, cores=cluster.hosts * cluster.cores)
    outcome, notes = _run(job, options, seconds), []
    if outcome.status and (again := _second_try(outcome, options)) != options:
        outcome = _run(job, again, seconds)
        notes.append("The script failed at first, so it was run again with " + _change(again))
    if outcome.status:
        raise MinisparkError(_failure(job, outcome))
    if not any(isinstance(record, TaskRun) for record in outcome.records):
        why = "ran no job" if outcome.status == 0 else f"began no job within {seconds:g} s"
        raise MinisparkError(
            f"{job.script} {why}, so there is nothing to size: it needs an action, such as count "
            f"or saveAsTextFile{'' if outcome.status == 0 else ', or a longer --timeout'}"
        )
    if outcome.status is None:
        notes.append(
            f"The sample run was stopped after {seconds:g} s, so later jobs are left out. "
            "Give a longer --timeout or a smaller --sample."
        )
    workload = workload_of(outcome.records, outcome.ended)
    return replace(workload, notes=(*workload.notes, *notes, *_notes(outcome.records)))


def _second_try(failed: _Outcome, options: Options) -> Options:
    """Without what may have made a sound script fail."""
    gang = max((plan.partitions for plan in failed.plans if plan.is_barrier), default=1)
    if 1 < gang <= _MOST_BARRIER_TASKS:
        return replace(options, executors=gang)
    inputs = [e.input for plan in failed.plans for e in plan.entries if e.input]
    largest = max(inputs, key=lambda input: input.bytes * input.beyond, default=None)
    sides = [i for i in failed.sampled() if i != largest and i.bytes * i.beyond <= _SIDE_BYTES]
    return replace(options, whole=frozenset(side.name for side in sides))


def _change(options: Options) -> str:
    if options.whole:
        return f"all of {', '.join(sorted(options.whole))}."
    return f"{options.executors} executors, for its barrier."


def _failure(job: Job, outcome: _Outcome) -> str:
    assert outcome.status
    how = f"exit status {outcome.status}"
    if outcome.status < 0:
        how = signal.strsignal(-outcome.status) or how
    text = f"{job.script} failed ({how}), so there is no advice."
    if outcome.sampled():
        text += " It saw only a sample of its input; if it needs more, give a larger --sample."
    return f"{text} It wrote:\n{outcome.output}" if outcome.output else text


def _notes(found: Sequence[object]) -> list[str]:
    notes = [record.text for record in found if isinstance(record, Note)]
    if saves := [record.path for record in found if isinstance(record, Withheld)]:
        notes.append(f"Saves were withheld: {_some(saves)}.")
    written = [record.path for record in found if isinstance(record, Created)]
    if written := [path for path in written if os.path.lexists(path) and "__pycache__" not in path]:
        notes.append(f"Not withheld: the script itself wrote {_some(written)}, from the sample.")
    return list(dict.fromkeys(notes))


def _some(paths: Sequence[str]) -> str:
    paths = list(dict.fromkeys(paths))
    more = len(paths) - _SHOWN_PATHS
    return ", ".join(paths[:_SHOWN_PATHS]) + (f" and {more} more" if more > 0 else "")


def _run(job: Job, options: Options, seconds: float) -> _Outcome:
    folder = os.path.realpath(tempfile.mkdtemp(prefix="minispark-advise-"))
    try:
        with open(os.path.join(folder, "options"), "wb") as file:
            pickle.dump(options, file)
        with open(os.path.join(folder, "output"), "a+b") as output:
            status = _wait(_start(job, folder, output.fileno()), seconds)
            output.seek(max(output.seek(0, os.SEEK_END) - _SHOWN_BYTES, 0))
            shown = output.read().decode(errors="replace").strip()
        return _Outcome(status, time.time(), list(records.read(folder)), shown)
    finally:
        # Such as a folder that the script made for its saves.
        for made in reversed(list(records.read(folder, "paths"))):
            if isinstance(made, Created) and made.is_folder:
                with contextlib.suppress(OSError):
                    os.rmdir(made.path)
        shutil.rmtree(folder, ignore_errors=True)


def _start(job: Job, folder: str, output: int) -> subprocess.Popen[bytes]:
    home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    env = os.environ | {records.FOLDER_VARIABLE: folder, SUBMITTED_CONF: json.dumps(job.conf)}
    command = [sys.executable, "-P", "-u", "-c", _BOOT, home, job.launcher, job.script]
    # Only the end of what it says on stderr is shown, and only if it fails.
    return subprocess.Popen(
        [*command, *job.arguments], stdout=subprocess.DEVNULL, stderr=output, env=env
    )


def _wait(driver: subprocess.Popen[bytes], seconds: float) -> int | None:
    try:
        return driver.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        driver.kill()  # Its executors end with it.
        driver.wait()
