"""`minispark jobs`: lists, follows and ends the jobs that were submitted to a cluster."""

from __future__ import annotations

import shlex
import time
from typing import TYPE_CHECKING

import click

from .cluster_options import (
    Duration,
    cluster_option,
    echo_fields,
    echo_json,
    echo_table,
    follow,
    going_on,
    json_option,
    opened,
)

if TYPE_CHECKING:
    from ..driverpool.model import Job

_job_argument = click.argument("job_id", metavar="ID")


@click.group()
def jobs() -> None:
    """Follow and end the jobs of a cluster."""


@jobs.command("list")
@cluster_option
@json_option
def list_jobs(name: str | None, as_json: bool) -> None:
    """Show every job, the oldest first."""
    with opened(name) as cluster:
        found = cluster.jobs()
    if as_json:
        echo_json(found)
    elif found:
        columns = "ID", "STATE", "NAME", "SUBMITTED", "VCORES", "MB", "PAGE", "ERROR"
        echo_table([columns, *map(_row, found)])


@jobs.command()
@_job_argument
@cluster_option
@json_option
def describe(job_id: str, name: str | None, as_json: bool) -> None:
    """Show a job's name, state and page, and why it waits or has failed."""
    import msgspec

    with opened(name) as cluster:
        job = cluster.job(job_id)
    if as_json:
        return echo_json(job)
    dates = {key: _date(getattr(job, key)) for key in ("submitted", "started", "ended")}
    echo_fields(msgspec.structs.asdict(job) | dates | {"arguments": shlex.join(job.arguments)})


@jobs.command()
@_job_argument
@cluster_option
@click.option("-f", "--follow", "follows", is_flag=True, help="Go on until the job ends.")
def logs(job_id: str, name: str | None, follows: bool) -> None:
    """Print what a job's driver has written so far."""
    with opened(name) as cluster, going_on("the job goes on"):
        for data in cluster.follow(job_id) if follows else [cluster.logs(job_id).encode()]:
            click.echo(data, nl=False)


@jobs.command()
@_job_argument
@cluster_option
@click.option("--timeout", type=Duration(), help="Give up after this long, such as 30s or 10m.")
def wait(job_id: str, name: str | None, timeout: float | None) -> None:
    """Stream a job's output, and exit with its code."""
    with opened(name) as cluster:
        follow(cluster, job_id, timeout)


@jobs.command()
@_job_argument
@cluster_option
def kill(job_id: str, name: str | None) -> None:
    """End a job. One that is pending never starts."""
    with opened(name) as cluster:
        job = cluster.kill(job_id)
    already = "" if job.state == "CANCELLED" else "already "
    click.echo(f"{job.id} is {already}{job.state}.")


def _row(job: Job) -> tuple[object, ...]:
    error = (job.error or job.message) if job.state == "ERROR" else ""
    when, sizes = _date(job.submitted), (job.vcores, job.memory_mb)
    return job.id, job.state, _cut(job.name, 30), when, *sizes, job.page or "-", _cut(error, 80)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def _date(seconds: float | None) -> str | None:
    return None if seconds is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
