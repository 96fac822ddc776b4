"""Opens and closes a context's event log, and serves its live page."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from ..driver.event_listener import EventListener, outcome_of_program
from ..errors import JobFailed
from ..events import job_folder, program_end, schema
from ..events.log import EventLog, append
from ..plan.stages import Stage
from ..ports import load
from ..settings import Settings
from ..tracebacks import shorten_uncaught

if TYPE_CHECKING:
    from ..ui.server import Server

T = TypeVar("T")


class Monitoring:
    def __init__(
        self,
        log: EventLog,
        application: Mapping[str, str],
        settings: Settings,
        job_description: Callable[[], str | None],
    ) -> None:
        self._pid = os.getpid()
        self._log = log
        self._job_description = job_description
        sizes = {"executor_memory": settings.executor_memory, "reuse": settings.reuse is not None}
        log.begin({**application, **sizes}, settings.event_log or job_folder.path())
        self._listener = EventListener(log, settings.progress)
        self._earlier_error = sys.exception()
        shorten_uncaught()
        # The context registers its `stop` later, so at exit that runs first.
        self._exit = _ExitRecorder(log)
        atexit.register(self._exit.record)
        if log.path:
            job_folder.link(log.path)
            program_end.watch()
        self._port = settings.ui_port
        self._server: Server | None = None
        self._serving = threading.Lock()

    def record(self, last: Stage, run: Callable[[], T]) -> T:
        """Call `run`, which carries out the action that ends in this stage."""
        if os.getpid() != self._pid:  # A fork must not write to its parent's log.
            return run()
        return self._listener.record(last, self._job_description(), run)

    def plan(self, planning: Callable[[], T]) -> T:
        """Call `planning`, and log any error from it as a failed job with no stages."""
        try:
            return planning()
        except Exception as error:
            # A JobFailed comes from a job that the planner ran, which is in the log already.
            if os.getpid() == self._pid and not isinstance(error, JobFailed):
                self._listener.record_refusal(self._job_description(), error)
            raise

    def serve(self) -> str | None:
        """Start the live page's server if it is not running, and return its address."""
        with self._serving:
            if self._server is None and self._port is not None:
                with contextlib.suppress(OSError):  # A sandbox may allow no server.
                    self._server = load("minispark.ui.server:Server")(self._log, self._port)
                    self._exit.servers.add(self._server)
                    program_end.watch()
            return self._server.url if self._server else None

    def close(self) -> None:
        error, earlier, self._earlier_error = sys.exception(), self._earlier_error, None
        if isinstance(error, SystemExit):
            program_end.note_exit_under_way(error)
        is_ending = isinstance(error, Exception | KeyboardInterrupt | SystemExit)
        if not threading.main_thread().is_alive():
            error = program_end.error_at_exit()
        elif error is earlier or not is_ending:
            error = None
        self._log.close(*outcome_of_program(error))
        with self._serving:
            server, self._server, self._port = self._server, None, None
        if server:
            server.stop()
        self._exit.path = self._log.path
        if program_end.is_interactive() or not (self._log.path or server):
            atexit.unregister(self._exit.record)


class _ExitRecorder:
    """Tells a closed log, and any page that is still open, how the program has ended."""

    def __init__(self, log: EventLog) -> None:
        self.path: str | None = None
        self.servers = weakref.WeakSet["Server"]()
        """Once it has stopped, only an open page keeps a server, and so its events, in memory."""
        self._pid = os.getpid()
        self._zero = time.monotonic() - log.now()

    def record(self) -> None:
        if os.getpid() != self._pid:
            return
        error, now = program_end.error_at_exit(), round(time.monotonic() - self._zero, 6)
        if isinstance(error, program_end.UnknownExit):
            event = schema.Exit(now, "unknown")
        else:
            event = schema.Exit(now, *outcome_of_program(error))
        if self.path:
            append(self.path, event)
        for server in self.servers:
            server.log.add(event)
            server.push()
