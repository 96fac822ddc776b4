"""A client's place at a shared queue.

Each client reads a named pipe of its own. Another wakes it by writing there, and knows that it is
dead when the pipe has no reader, which holds across containers and after any kind of death.
"""

from __future__ import annotations

import contextlib
import errno
import os
import select
import stat
import time
from collections.abc import Iterator

from . import choices, statefile
from .machine import Event, Leave, Queue, Rules, Start
from .statefile import Broken, State

_SEAT = ".seat"
_SWEEP_SECONDS = 0.1
_OPEN_ATTEMPTS = 20


class Seat:
    """For one thread at a time. Any method but `close` may raise OSError."""

    def __init__(self, folder: str, device: str) -> None:
        self.folder, self.device = folder, device
        self.client = 0
        self._file = self._pipe = -1
        self._now = 0.0

    @contextlib.contextmanager
    def visit(self) -> Iterator[State]:
        """The machine, under the lock, and without its dead. What is done to it is kept."""
        self._lock()
        try:
            self._now = now = time.monotonic()
            state = statefile.read(self._file)
            # The clock starts again when the host does.
            if state is None or state.queue.clock > now:
                state = State(Queue(Rules("priority", 1), choices.new_tuner(self.device), now))
            if now - state.swept > _SWEEP_SECONDS:
                self.sweep(state)
            yield state
            statefile.write(self._file, state)
        finally:
            statefile.unlock(self._file)

    def send(self, queue: Queue, event: Event) -> None:
        """During a visit. A client that is woken looks for itself, once the lock is free."""
        for command in queue.handle(event, self._now):
            if isinstance(command, Start) and command.client != self.client:
                _wake(self._pipe_of(command.client))

    def sweep(self, state: State) -> None:
        state.swept = self._now
        for client in (*state.queue.waiting, *state.queue.serving):
            if client != self.client and not _is_alive(self._pipe_of(client)):
                self.send(state.queue, Leave(client, is_done=False))

    def sleep(self) -> None:
        """Until woken, or until it is time to look for the dead, who wake nobody."""
        poll = select.poll()
        poll.register(self._pipe, select.POLLIN)
        if poll.poll(2000 * _SWEEP_SECONDS):
            os.read(self._pipe, 4096)

    def close(self) -> None:
        """To the others this is a death, so it frees the slot even if the lock cannot be had."""
        if self._pipe >= 0:
            with contextlib.suppress(OSError):
                os.unlink(self._pipe_of(self.client))
        self.abandon()

    def abandon(self) -> None:
        """For the child of a fork, which must not keep its parent's seat alive."""
        descriptors, self._file, self._pipe = (self._file, self._pipe), -1, -1
        for descriptor in descriptors:
            if descriptor >= 0:
                with contextlib.suppress(OSError):
                    os.close(descriptor)

    def _lock(self) -> None:
        """`tidy` may remove the file, and the folder, at any moment before there is a pipe."""
        for _ in range(_OPEN_ATTEMPTS):
            with contextlib.suppress(FileNotFoundError):
                if self._file < 0:
                    self._open_file()
                statefile.lock(self._file)
                if os.fstat(self._file).st_nlink:
                    if self._pipe < 0:
                        self._open_pipe()
                    return
            self.close()
        raise Broken("its folder cannot be made, or keeps being removed")

    def _open_file(self) -> None:
        os.makedirs(self.folder, 0o700, exist_ok=True)
        _check_owner(self.folder)
        path = os.path.join(self.folder, self.device + statefile.SUFFIX)
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        self._share(self._file)

    def _open_pipe(self) -> None:
        _remove_dead_pipes(self.folder, self.device)
        self.client = int.from_bytes(os.urandom(7))
        os.mkfifo(self._pipe_of(self.client), 0o600)
        self._pipe = os.open(self._pipe_of(self.client), os.O_RDWR | os.O_NONBLOCK)
        self._share(self._pipe)

    def _share(self, descriptor: int) -> None:
        """With whoever may write to the folder."""
        writers = os.stat(self.folder).st_mode & 0o222
        with contextlib.suppress(PermissionError):
            os.fchmod(descriptor, writers | writers << 1)

    def _pipe_of(self, client: int) -> str:
        return f"{self.folder}/{self.device}.{client:x}{_SEAT}"


def devices(folder: str) -> list[str]:
    """Those that have a queue."""
    try:
        _check_owner(folder)
        names = sorted(os.listdir(folder))
    except FileNotFoundError:
        return []
    return [n.removesuffix(statefile.SUFFIX) for n in names if n.endswith(statefile.SUFFIX)]


def tidy() -> None:
    """Removes the files of the queues that have no client left. It never raises."""
    with contextlib.suppress(OSError):
        tidy_folder(choices.folder())


def tidy_folder(folder: str) -> None:
    for device in devices(folder):
        path = os.path.join(folder, device + statefile.SUFFIX)
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            descriptor = os.open(path, os.O_RDWR | os.O_NOFOLLOW)
            stack.callback(os.close, descriptor)
            statefile.lock(descriptor)
            stack.callback(statefile.unlock, descriptor)
            # The folder is the user's choice, and may hold a file of theirs with such a name.
            is_ours = not os.fstat(descriptor).st_size or statefile.read(descriptor)
            if is_ours and os.fstat(descriptor).st_nlink and not _remove_dead_pipes(folder, device):
                os.unlink(path)
    if folder == choices.default_folder():
        os.rmdir(folder)


def _remove_dead_pipes(folder: str, device: str) -> int:
    """Under the lock, as a pipe is made a moment before it is opened. Returns how many live."""
    alive = 0
    for name in os.listdir(folder):
        if name.endswith(_SEAT) and name.rsplit(".", 2)[0] == device:
            if _is_alive(path := os.path.join(folder, name)):
                alive += 1
            else:
                with contextlib.suppress(OSError):
                    os.unlink(path)
    return alive


def _check_owner(folder: str) -> None:
    """Anyone could have taken the default name first."""
    if folder == choices.default_folder():
        status = os.lstat(folder)
        if status.st_uid != os.geteuid() or not stat.S_ISDIR(status.st_mode):
            raise Broken("its folder is not this user's; set MINISPARK_GPU_QUEUE_DIR")


def _is_alive(pipe: str) -> bool:
    try:
        os.close(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK | os.O_NOFOLLOW))
    except OSError as error:
        return error.errno not in (errno.ENXIO, errno.ENOENT)
    return True


def _wake(pipe: str) -> None:
    with contextlib.suppress(OSError):
        # As a reader too, so that a client that has just died cannot cause a SIGPIPE.
        descriptor = os.open(pipe, os.O_RDWR | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.write(descriptor, b"\0")
        finally:
            os.close(descriptor)
