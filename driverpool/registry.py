"""Records the clusters that this user has created or attached, in a folder for each."""

from __future__ import annotations

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import msgspec

from . import versioned_json
from .connection import QueueConnection
from .errors import ClusterError
from .queue.discovery import QueueSpec

LOOPBACK_ONLY = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # A head posts one report even with the statistics off.
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    # Despite its name, this makes Ray use 127.0.0.1 instead of looking up a route out.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_FILE = "cluster.json"


class ClusterRecord(msgspec.Struct, kw_only=True):
    name: str
    is_attached: bool
    address: str = ""
    dashboard: str = ""
    spec: QueueSpec = msgspec.field(default=QueueSpec(), name="wish")
    queue: QueueConnection | None = None
    """The queue's address and secret, or None until the cluster is up."""

    @property
    def folder(self) -> Path:
        return folder_of(self.name)

    @property
    def token_file(self) -> Path:
        return self.folder / "token"

    def token(self) -> str | None:
        return self.token_file.read_text() if self.token_file.exists() else None

    def environment(self) -> dict[str, str]:
        variables = {"RAY_ADDRESS": self.address, "RAY_AUTH_MODE": "disabled"}
        if self.token_file.exists():
            variables |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN_PATH": str(self.token_file)}
        return variables | LOOPBACK_ONLY if self.address.startswith("127.") else variables

    def save(self) -> None:
        versioned_json.save(self.folder / _FILE, self)


def _root() -> Path:
    chosen = os.environ.get("MINISPARK_CLUSTERS_DIR") or "~/.minispark/clusters"
    return Path(os.path.abspath(os.path.expanduser(chosen)))


def folder_of(name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", name):
        raise ClusterError(
            f"{name!r} cannot be a cluster's name: use up to 63 letters, digits, '-', '_' and '.', "
            "and start with a letter or a digit"
        )
    return _root() / name


def names() -> list[str]:
    return sorted(path.parent.name for path in _root().glob(f"*/{_FILE}"))


def default_name() -> str:
    if chosen := os.environ.get("MINISPARK_CLUSTER"):
        return chosen
    known = names()
    if not known:
        raise ClusterError("there is no cluster; `minispark cluster create` makes one")
    if len(known) > 1:
        raise ClusterError(
            f"there are several clusters ({', '.join(known)}): "
            "choose one with --cluster or MINISPARK_CLUSTER"
        )
    return known[0]


def require(name: str) -> Path:
    folder = folder_of(name)
    if not (folder / _FILE).exists():
        known = f"there are: {', '.join(names())}" if names() else "there is none yet"
        raise ClusterError(
            f"there is no cluster named {name!r} ({known}); `minispark cluster create` makes one"
        )
    return folder


def load(name: str) -> ClusterRecord:
    entry = versioned_json.load(require(name) / _FILE, ClusterRecord)
    entry.name = name
    return entry


def claim(entry: ClusterRecord) -> None:
    """Reserve a cluster's name. If two processes try at once, one is refused."""
    try:
        _root().mkdir(parents=True, exist_ok=True)
        # The folder appears with its record in it, so that `delete` can always free the name.
        with tempfile.TemporaryDirectory(dir=_root(), prefix=".") as parent:
            (draft := Path(parent, entry.name)).mkdir(mode=0o700)
            versioned_json.save(draft / _FILE, entry)
            draft.rename(entry.folder)
    except OSError as error:
        if (entry.folder / _FILE).exists():
            raise ClusterError(
                f"a cluster named {entry.name!r} already exists in {_root()}: choose another name, "
                f"or run `minispark cluster delete {entry.name}`"
            ) from None
        if entry.folder.exists():
            raise ClusterError(
                f"{entry.folder} exists, and is not a cluster: remove it, or choose another name"
            ) from None
        raise ClusterError(
            f"cannot record clusters in {_root()}: {error.strerror}; set MINISPARK_CLUSTERS_DIR"
        ) from None


def join(variables: dict[str, str]) -> None:
    """Point this process at a cluster. Ray reads most of the variables once, on import."""
    if "RAY_AUTH_TOKEN_PATH" in variables:
        os.environ.pop("RAY_AUTH_TOKEN", None)  # Ray would prefer it to the file.
    os.environ.update(variables)


def join_if_recorded(address: str) -> None:
    """Set the token of a recorded cluster, so that RAY_ADDRESS alone is enough to join it."""
    if entry := at(address):
        join(entry.environment())


def at(address: str) -> ClusterRecord | None:
    spellings = {address, address.replace("localhost:", "127.0.0.1:")} - {""}
    for name in names():
        with suppress(ClusterError, OSError):
            entry = load(name)
            if spellings & {entry.address, entry.dashboard}:
                return entry
    return None
