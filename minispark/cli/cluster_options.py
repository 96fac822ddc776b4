"""Options, error handling and output that the commands for clusters share."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NoReturn

import click

from ..driverpool.errors import ClusterError, require_ray

if TYPE_CHECKING:
    from ..driverpool.client import Cluster
    from ..driverpool.model import PoolStatus

_INTERRUPTED = 130
_LONGEST_SECONDS = 1e14
# A job's name or error may be another user's, and must not steer the terminal.
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")

cluster_option = click.option(
    "--cluster", "name", metavar="NAME", help="[default: $MINISPARK_CLUSTER, or the only cluster]"
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


class AtLeast(click.IntRange):
    def __init__(self, least: int) -> None:
        super().__init__(min=least)

    def get_metavar(self, *_: Any, **__: Any) -> str:
        return "N"


class Duration(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "time"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        from ..settings import parse_time

        with suppress(ValueError):
            if (seconds := parse_time(str(value), "s")) < _LONGEST_SECONDS:
                return seconds
        self.fail(f"{value!r} is not a time such as 30s, 10m or 1h", param, ctx)


@contextmanager
def explained() -> Iterator[None]:
    """Check for the ray extra, and turn failures into messages."""
    try:
        require_ray()
        yield
    except BrokenPipeError:
        raise  # click ends quietly on it.
    except (ClusterError, OSError) as error:
        raise click.ClickException(str(error)) from None


@contextmanager
def opened(name: str | None) -> Iterator[Cluster]:
    with explained():
        from ..driverpool.client import Cluster

        yield Cluster(name)


@contextmanager
def going_on(message: str) -> Iterator[None]:
    """On Ctrl-C, stop waiting and print `message`, which says that the work continues."""
    try:
        yield
    except KeyboardInterrupt:
        click.echo(f"minispark: {message}", err=True)
        sys.exit(_INTERRUPTED)


def follow(cluster: Cluster, job_id: str, timeout: float | None = None) -> NoReturn:
    """Stream a job's output, and exit with its code."""
    command = f"minispark jobs kill {job_id} --cluster {cluster.name}"
    with going_on(f"the job goes on; `{command}` ends it"):
        job = cluster.wait(job_id, timeout=timeout, stream=True)
    sys.exit(0 if job.state == "DONE" else job.exit_code or 1)


def echo_json(value: object) -> None:
    import msgspec

    click.echo(json.dumps(msgspec.to_builtins(value), indent=2))


def echo_fields(fields: Mapping[str, object]) -> None:
    echo_table([(f"{key}:", value) for key, value in fields.items() if value not in (None, "")])


def echo_table(rows: Sequence[Sequence[object]]) -> None:
    texts = [[_CONTROL.sub(" ", str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    for row in texts:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def echo_status(status: PoolStatus, as_json: bool = False) -> None:
    import msgspec

    if as_json:
        return echo_json(status)
    echo_fields(msgspec.to_builtins(status) | {"nodes": None})
    if status.nodes:
        rows = [(n.id[:12], n.state, n.vcores, n.memory_mb, " ".join(n.jobs)) for n in status.nodes]
        click.echo()
        echo_table([("NODE", "STATE", "VCORES", "MB", "JOBS"), *rows])
