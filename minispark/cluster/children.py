"""What the fork server's children do: each is an executor or a block server."""

from __future__ import annotations

import functools
import os
import socket
import sys
import traceback
from typing import NoReturn

from ..executor.main import Executor, Site
from ..ports import load
from ..rpc import Channel, Message, encode
from ..util.process import watch_parent
from . import blockserver

_BOOT = (
    "import sys; sys.path += sys.argv[2:]; "
    "from minispark.cluster.children import main; main(int(sys.argv[1]))"
)


def run(role: Message, link: socket.socket, site: Site | None = None) -> None:
    """`role` is the server's configuration, with this child's kind, host and folder."""
    watch_parent(role["parent"])
    if role["kind"] == "block server":
        blockserver.serve(
            role["transport"], role["interface"], role["secret"], role["folder"], link
        )
        return
    connect = None
    if role["transport"]:
        connect = functools.partial(load(role["transport"])().connect, secret=role["secret"])
    Executor(link, role["host"], role["folder"], role["memory"], connect, site).serve(
        role["watches"]
    )


def run_afresh(role: Message, link: socket.socket) -> NoReturn:
    """Replace this process with a new Python that runs the role.

    The role holds the secret, so it travels through a socket and not on the command line.
    """
    from .local import server_command  # Where forking is enough, the server never loads this.

    ours, theirs = socket.socketpair()
    ours.sendall(encode(role | {"link": link.fileno()}))
    for inherited in (theirs, link):
        inherited.set_inheritable(True)
    os.execv(sys.executable, server_command(_BOOT, theirs.fileno(), sys.flags.optimize))


def main(descriptor: int) -> NoReturn:
    with socket.socket(fileno=descriptor) as connection:
        role = Channel(connection).receive()
    os.set_inheritable(role["link"], False)
    try:
        run(role, socket.socket(fileno=role["link"]))
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
        os._exit(1)
    os._exit(0)
