"""Connects a client to a shared queue: it runs the scheduler, and carries out its commands."""

from __future__ import annotations

import contextlib
import os
import select
import time
from collections.abc import Iterator

from . import config, pipes, state_file
from .folder import check_owner
from .scheduler import DeviceQueue, Event, Leave, QueueRules, StartTask
from .state_file import QueueState, QueueUnusable

_SWEEP_SECONDS = 0.1
_PRUNE_SECONDS = 10.0
_OPEN_ATTEMPTS = 20


class QueueSession:
    """A client's files, for one thread at a time. Any method but `close` may raise OSError."""

    def __init__(self, folder: str, device: str) -> None:
        self.folder, self.device = folder, device
        self.client = 0
        self._file = self._pipe = -1
        self._now = 0.0

    @property
    def is_open(self) -> bool:
        return self._pipe >= 0

    @contextlib.contextmanager
    def transaction(self) -> Iterator[QueueState]:
        """Yields the state under the lock, without dead clients, and saves it afterwards."""
        self._lock()
        try:
            self._now = now = time.monotonic()
            state = state_file.read(self._file)
            # The clock starts again when the host does.
            if state is None or state.queue.clock > now:
                state = QueueState(
                    DeviceQueue(QueueRules("priority", 1), config.new_tuner(self.device), now)
                )
            if now - state.swept > _SWEEP_SECONDS:
                self.sweep(state)
            if now - state.pruned > _PRUNE_SECONDS:
                state.pruned = now
                pipes.remove_dead(self.folder, self.device)
            yield state
            state_file.write(self._file, state)
        finally:
            state_file.unlock(self._file)

    def send(self, queue: DeviceQueue, event: Event) -> None:
        """Handles an event in a transaction. A woken client looks once the lock is free."""
        for command in queue.handle(event, self._now):
            if isinstance(command, StartTask) and command.client != self.client:
                pipes.wake(self._pipe_of(command.client))

    def sweep(self, state: QueueState) -> None:
        state.swept = self._now
        for client in (*state.queue.waiting, *state.queue.serving):
            if client != self.client and not pipes.is_alive(self._pipe_of(client)):
                self.send(state.queue, Leave(client, is_done=False))

    def sleep(self) -> None:
        """Waits until woken, or until it is time to look for dead clients, which wake nobody."""
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        if poll.poll(2000 * _SWEEP_SECONDS):
            os.read(self._pipe, 4096)

    def close(self) -> None:
        """Leaves as if it had died, which frees the slot even if the lock cannot be had."""
        if self._pipe >= 0:
            with contextlib.suppress(OSError):
                os.unlink(self._pipe_of(self.client))
        self.abandon()

    def abandon(self) -> None:
        """Closes the descriptors only, so that a forked child does not keep its parent's alive."""
        descriptors, self._file, self._pipe = (self._file, self._pipe), -1, -1
        for descriptor in descriptors:
            if descriptor >= 0:
                with contextlib.suppress(OSError):
                    os.close(descriptor)

    def _lock(self) -> None:
        """Locks the file, and retries: until there is a pipe, `tidy` may remove file and folder."""
        for _ in range(_OPEN_ATTEMPTS):
            with contextlib.suppress(FileNotFoundError):
                if self._file < 0:
                    self._open_file()
                state_file.lock(self._file)
                if os.fstat(self._file).st_nlink:
                    if self._pipe < 0:
                        self._open_pipe()
                    return
            self.close()
        raise QueueUnusable("its folder cannot be made, or keeps being removed")

    def _open_file(self) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        check_owner(self.folder)
        path = state_file.path(self.folder, self.device)
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self._share(self._file)

    def _open_pipe(self) -> None:
        self.client = int.from_bytes(os.urandom(7))
        os.mkfifo(self._pipe_of(self.client), 0o600)
        self._pipe = os.open(self._pipe_of(self.client), os.O_RDWR | os.O_NONBLOCK)
        self._share(self._pipe)

    def _share(self, descriptor: int) -> None:
        """Shares a file with whoever may write to the folder."""
        writers = os.stat(self.folder).st_mode & 0o222
        with contextlib.suppress(PermissionError):
            os.fchmod(descriptor, writers | writers << 1)

    def _pipe_of(self, client: int) -> str:
        return pipes.path(self.folder, self.device, client)
