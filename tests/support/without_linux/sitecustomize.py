"""With this folder on `PYTHONPATH`, every Python lacks what macOS lacks of Linux."""

import errno
import os
import socket
import sys

from minispark.util import process

process.IS_LINUX = False
for name in ("sched_getaffinity", "posix_fadvise", "memfd_create", "pidfd_open", "eventfd"):
    delattr(os, name)


def hide_proc(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")):
        raise FileNotFoundError(errno.ENOENT, "No such file or directory", arguments[0])


def send_fds(*arguments, send=socket.send_fds, refusals=[]):  # noqa: B006
    """Finds the socket full at every other try."""
    refusals.append(None)
    if len(refusals) % 2:
        raise OSError(errno.EMSGSIZE, "Message too long")
    return send(*arguments)


sys.addaudithook(hide_proc)
socket.send_fds = send_fds
