"""The entry point of each Ray job, which runs and supervises one driver.

The launcher asks the queue for permission to start, sends the output to the head so that it
outlives the node, and ends a driver that uses more memory than it declared.
"""

from __future__ import annotations

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import IO

import psutil

from ..conf.spark_conf import POOL_CONF
from ..events import job_folder
from ..util.process import adopt_orphans, die_with_parent
from .connection import QueueConnection, Unreachable
from .errors import ClusterError
from .log_sender import LogSender
from .model import Job
from .output import STDERR, STDOUT, frame, note
from .package import UnpackedJob, unpack
from .processes import descendants, kill, kill_descendants

SECRET_VARIABLE = "_MINISPARK_QUEUE_SECRET"
_RAY_JOB_CONFIG = "RAY_JOB_CONFIG_JSON_ENV_VAR"
_QUEUE_PATIENCE = 3600.0
_HEARTBEAT = 0.5
_GRACE = 5.0
_TIDYING = 2.0
_MOST_UNSENT = 8 << 20
_KILLED = 128 + signal.SIGKILL


class _Reporter:
    """Sends a driver's output to the queue. A driver that writes faster waits, as on any pipe."""

    def __init__(self, queue: QueueConnection, job: str) -> None:
        self.may_go_on = True
        self.failure = ""
        self._queue = queue
        self._job = job
        self._changed = threading.Condition()
        self._unsent = bytearray()
        self._outcome: dict[str, object] = {}
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def write(self, framed: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._unsent) < _MOST_UNSENT)
            self._unsent += framed
            self._changed.notify_all()

    def copy(self, stream: int, pipe: IO[bytes]) -> None:
        while data := os.read(pipe.fileno(), 1 << 16):
            self.write(frame(stream, data))

    def finish(self, exit_code: int, message: str, error: str) -> None:
        with self._changed:
            self._outcome = {"exit_code": exit_code, "message": message, "error": error}
            self._changed.notify_all()
        self._thread.join()

    def _send(self) -> None:
        offset = 0
        outcome: dict[str, object] = {}
        while not outcome:
            time.sleep(0.02)  # Lines that are written together are sent together.
            with self._changed:
                self._changed.wait_for(lambda: self._unsent or self._outcome, _HEARTBEAT)
                data, outcome = bytes(self._unsent), self._outcome
                self._unsent.clear()
                self._changed.notify_all()
            if not self.failure:
                self._report(offset=offset, data=data, **outcome)
            offset += len(data)

    def _report(self, **fields: object) -> None:
        deadline = time.monotonic() + _QUEUE_PATIENCE
        while True:
            try:
                self.may_go_on = self._queue.call("report", bool, job=self._job, **fields)
                return
            except ClusterError as error:
                if time.monotonic() > deadline:
                    self.may_go_on, self.failure = False, str(error)
                    return
                time.sleep(0.2 if isinstance(error, Unreachable) else 2)


def main(url: str, address: str, job_id: str, attempt: str) -> int | str:
    queue = QueueConnection(url, os.environ.pop(SECRET_VARIABLE))
    leave = queue.call(
        "begin", tuple[Job, bytes] | None, _QUEUE_PATIENCE, job=job_id, attempt=int(attempt)
    )
    if leave is None:
        return "the job was killed or moved before it started"
    job, package = leave
    reporter = _Reporter(queue, job_id)
    raised = ""
    try:
        with (
            tempfile.TemporaryDirectory(
                prefix=f"{job.id}-", dir=_scratch_parent(), ignore_cleanup_errors=True
            ) as folder,
            closing(LogSender(queue, job_id, Path(folder))),
        ):
            os.environ[job_folder.VARIABLE] = folder
            exit_code, message = _unpack_and_run(job, package, address, reporter)
            with suppress(OSError):
                raised = Path(folder, job_folder.ERROR_FILE).read_bytes().decode(errors="replace")
    except (OSError, ValueError, ClusterError) as error:
        exit_code, message = 1, f"the driver could not start: {error}"
    reporter.finish(exit_code, message, raised if exit_code else "")
    return reporter.failure or exit_code


def _scratch_parent() -> str | None:
    parent = os.environ.get("MINISPARK_LOCAL_DIR", "")
    return parent if os.path.isdir(parent) else None


def _unpack_and_run(job: Job, package: bytes, address: str, reporter: _Reporter) -> tuple[int, str]:
    scratch = Path(tempfile.mkdtemp(prefix=f"{job.id}-", dir=_scratch_parent()))
    unpacked = None
    try:
        unpacked = unpack(package, scratch)
        exit_code, message = _run(job, unpacked, address, reporter)
    finally:
        has_written = unpacked is not None and unpacked.has_new_files(scratch)
        if not has_written:
            shutil.rmtree(scratch, ignore_errors=True)
    if not has_written:
        return exit_code, message
    # The autoscaler removes an idle node within seconds, so this job must not count as a success.
    stranded = (
        f"the script wrote into a temporary folder, {scratch} on node {job.node}, which is lost "
        "with that node. Write to an absolute path on a shared disk, or to object storage"
    )
    return exit_code or 1, f"{message}; {stranded}" if message else stranded


def _run(job: Job, unpacked: UnpackedJob, address: str, reporter: _Reporter) -> tuple[int, str]:
    if unpacked.warning:
        reporter.write(note(unpacked.warning))
    adopt_orphans()
    # The entries may hold credentials, and every user of the node can read a command line.
    conf = {POOL_CONF: json.dumps(unpacked.conf)}
    command = [sys.executable, "-P", "-m", "minispark", "submit"]
    driver = subprocess.Popen(
        [*command, unpacked.script, *unpacked.arguments],
        cwd=unpacked.directory,
        env=_environment(address) | unpacked.environment | conf,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=die_with_parent,
    )
    # `ray job stop` signals the driver too, and the launcher must survive to report that.
    signal.signal(signal.SIGTERM, lambda *_: None)
    copiers = [
        threading.Thread(target=reporter.copy, args=pair, daemon=True)
        for pair in ((STDOUT, driver.stdout), (STDERR, driver.stderr))
    ]
    for copier in copiers:
        copier.start()
    used_mb = _watch(driver, job.memory_mb, reporter)
    _await_cleanup(driver, job.memory_mb)
    kill_descendants(psutil.Process())
    code = driver.wait()
    for copier in copiers:
        copier.join()
    if used_mb:
        return _KILLED, (
            f"the driver was ended for exceeding its declared memory: it used {used_mb} MB, and "
            f"declared {job.memory_mb} MB. Raise --driver-required-memory-mb, or collect less"
        )
    if code < 0:
        return 128 - code, f"the driver was ended by signal {-code} ({signal.strsignal(-code)})"
    return code, f"the driver exited with code {code}" if code else ""


def _environment(address: str) -> dict[str, str]:
    # The metadata ties the driver to its Ray job. The job's runtime_env is for the launcher alone.
    metadata = json.loads(os.environ.get(_RAY_JOB_CONFIG, "{}")).get("metadata", {})
    config = json.dumps({"runtime_env": {}, "metadata": metadata})
    return {**os.environ, "RAY_ADDRESS": address, _RAY_JOB_CONFIG: config}


def _watch(driver: subprocess.Popen[bytes], limit_mb: int, reporter: _Reporter) -> int | None:
    """Wait until the driver ends or must be killed. Return its megabytes if it used too many."""
    tree: list[psutil.Process] = []
    next_search = 0.0
    while reporter.may_go_on:
        with suppress(subprocess.TimeoutExpired):
            driver.wait(0.1)
            return None
        if time.monotonic() > next_search:  # A search reads all of /proc.
            tree, next_search = descendants(psutil.Process()), time.monotonic() + 1
        if (used_mb := _memory_mb(tree, limit_mb)) > limit_mb:
            return used_mb
    driver.terminate()
    with suppress(subprocess.TimeoutExpired):
        driver.wait(_GRACE)
    return None


def _await_cleanup(driver: subprocess.Popen[bytes], limit_mb: int) -> None:
    """Give the dead driver's fork server time to delete its files and exit."""
    driver.kill()
    driver.wait()
    deadline = time.monotonic() + _TIDYING
    while (tree := descendants(psutil.Process())) and time.monotonic() < deadline:
        if _memory_mb(tree, limit_mb) > limit_mb:
            kill([max(tree, key=_private_bytes)])
        time.sleep(0.05)


def _private_bytes(process: psutil.Process) -> int:
    try:
        memory = process.memory_info()
    except psutil.Error:
        return 0
    return int(memory.rss - getattr(memory, "shared", 0))


def _memory_mb(tree: list[psutil.Process], limit_mb: int) -> int:
    """Return the memory of these processes, without mapped files, which the system can drop."""
    private, proportional = sum(map(_private_bytes, tree)), 0
    if private >> 20 <= limit_mb or len(tree) == 1:
        return private >> 20
    # That sum counts twice the pages that forked processes share. PSS does not, but is far slower.
    for process in tree:
        with suppress(psutil.Error):
            whole = process.memory_full_info()
            proportional += getattr(whole, "pss", whole.uss)
    return min(private, proportional) >> 20


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
