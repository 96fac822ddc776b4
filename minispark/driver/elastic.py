"""Joins the scheduler to a backend whose executors and hosts come and go."""

from __future__ import annotations

from .. import ports
from ..scheduler import events as m
from .dispatch import Dispatcher


class Elasticity:
    """Only the driver's thread may call its methods."""

    def __init__(self, backend: ports.ElasticBackend, dispatcher: Dispatcher) -> None:
        self._backend = backend
        self._dispatcher = dispatcher
        self._recalled: dict[int, bool] = {}
        self._was_busy = False

    def handle(self, event: ports.ElasticEvent) -> None:
        dispatcher = self._dispatcher
        match event:
            case ports.ExecutorRecalled(executor, is_urgent):
                self._recalled[executor] = is_urgent
                dispatcher.handle(m.Retire(executor))
            case ports.HostLost(host):
                dispatcher.handle(m.HostDown(host))
                dispatcher.addresses.pop(host, None)
            case ports.Resized(slots):
                dispatcher.handle(m.Resize(slots))
            case ports.HostsAvailable(count):
                dispatcher.handle(m.HostsAvailable(count))
            case ports.NoExecutors(cause):
                dispatcher.handle(m.FailAll(cause))

    def update(self, has_ticked: bool) -> None:
        """Release the recalled executors that are free to go, and report how much work there is."""
        dispatcher = self._dispatcher
        for executor, is_urgent in list(self._recalled.items()):
            connection = dispatcher.connections.get(executor)
            attempt = connection and connection.attempt
            # Ending one task of a barrier stage would lose the work of all its tasks.
            if not attempt or (is_urgent and not attempt.stage.barrier):
                del self._recalled[executor]
                dispatcher.remove_executor(executor, "was given back to the cluster")
                self._backend.release(executor)
        if has_ticked or dispatcher.is_busy != self._was_busy:
            self._was_busy = dispatcher.is_busy
            scheduler = dispatcher.scheduler
            busy = {attempt.executor: attempt.started for attempt in scheduler.attempts.values()}
            unwanted = scheduler.unwanted_hosts()
            self._backend.report(ports.Load(*scheduler.executors_wanted(), busy, unwanted))
