"""The Ray actors. Each holds its resources for as long as the fork server that it starts lives."""

from __future__ import annotations

import os
import socket
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass

import ray

from ... import __version__
from ...cluster.local import server_command
from . import listener

# The first process only waits, either for the server or for the end of its input, which comes when
# the actor dies. Ray kills a dead actor's children, so the server is a grandchild: it must live
# long enough to delete the files.
_BOOT = """
import os, signal, sys
signal.signal(signal.SIGCHLD, lambda *_: os._exit(0))
if os.fork():
    os.close(int(sys.argv[1]))
    os.read(0, 1)
    os._exit(0)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
signal.signal(signal.SIGCHLD, signal.SIG_DFL)
sys.path += sys.argv[2:]
from {package}.servers import main
main({server!r}, int(sys.argv[1]))
"""


@dataclass(frozen=True, repr=False)
class ActorConfig:
    """The settings with which an actor starts its fork server and reaches the driver."""

    driver: str
    secret: bytes
    version: str
    optimize: int
    env: Mapping[str, str]


class _Actor:
    server: str

    def run(self, actor_config: ActorConfig, actor: int) -> str:
        """Return why the actor ended.

        Nothing is raised, because Ray prints an error that nobody collects, and a driver that has
        finished hangs up on the actors that are still starting.
        """
        try:
            self._serve(actor_config, actor)
        except Exception as error:
            return str(error).strip().rpartition("\n")[2] or type(error).__name__
        return "its process ended"

    def _serve(self, actor_config: ActorConfig, actor: int) -> None:
        if actor_config.version != __version__:
            raise RuntimeError(
                f"the node has minispark {__version__}, and the driver {actor_config.version}"
            )
        hello = {
            "kind": "actor",
            "actor": actor,
            "node": ray.get_runtime_context().get_node_id(),
            "hostname": socket.gethostname(),
            "interface": ray.util.get_node_ip_address(),
        }
        # Without this variable, a task that calls Ray would start a cluster of its own.
        cluster = {"RAY_ADDRESS": ray.get_runtime_context().gcs_address}
        boot = _BOOT.format(package=__package__, server=self.server)
        with listener.dial(actor_config.driver, actor_config.secret, hello) as control:
            server = subprocess.Popen(
                server_command(boot, control.fileno(), actor_config.optimize),
                stdin=subprocess.PIPE,
                pass_fds=[control.fileno()],
                env={**os.environ, **cluster, **actor_config.env},
                start_new_session=True,
            )
        server.wait()


class MinisparkExecutor(_Actor):
    server = "executor"


class MinisparkHost(_Actor):
    server = "host"
