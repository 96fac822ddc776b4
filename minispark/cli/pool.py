"""`minispark pool`: shows and scales the nodes of a cluster that run drivers."""

from __future__ import annotations

import click

from .cluster_options import (
    AtLeast,
    Duration,
    cluster_option,
    echo_status,
    going_on,
    json_option,
    opened,
)


@click.group()
def pool() -> None:
    """Watch and scale a cluster's driver pool."""


@pool.command()
@cluster_option
@json_option
def status(name: str | None, as_json: bool) -> None:
    """Show the pool's size, the drivers that wait, and the room that is left."""
    with opened(name) as cluster:
        echo_status(cluster.status(), as_json)


@pool.command()
@cluster_option
@click.option("--size", type=AtLeast(0), required=True, help="Nodes.")
@click.option(
    "--graceful-decommission-timeout",
    "timeout",
    type=Duration(),
    default="1h",
    show_default=True,
    help="How long the drivers on a node that goes may run on.",
)
@click.option("--async", "is_async", is_flag=True, help="Do not wait for the new size.")
def resize(name: str | None, size: int, timeout: float, is_async: bool) -> None:
    """Give the pool a fixed size."""
    with opened(name) as cluster:
        now = cluster.status().size
        if now != size and not is_async:
            awaited = "the new nodes" if now < size else "the drivers on the nodes that go"
            click.echo(f"minispark: resizing from {now} to {size}; waiting for {awaited}", err=True)
        command = f"minispark pool status --cluster {cluster.name}"
        with going_on(f"the resize goes on; `{command}` shows it"):
            echo_status(cluster.resize(size, timeout=timeout, wait=not is_async))


@pool.command()
@cluster_option
@click.option("--min", "least", type=AtLeast(0), required=True, help="Nodes.")
@click.option("--max", "most", type=AtLeast(0), required=True, help="Nodes.")
@click.option(
    "--idle-timeout",
    type=Duration(),
    default="10s",
    show_default=True,
    help="How long an empty node is kept.",
)
def autoscale(name: str | None, least: int, most: int, idle_timeout: float) -> None:
    """Let the pool's size follow the queue, until the next resize."""
    with opened(name) as cluster:
        echo_status(cluster.autoscale(least, most, idle_timeout=idle_timeout))


@pool.command()
@cluster_option
@click.option("--max-concurrent-jobs", type=AtLeast(0), required=True, help="0 means no limit.")
def limit(name: str | None, max_concurrent_jobs: int) -> None:
    """Limit how many jobs run at once."""
    with opened(name) as cluster:
        cluster.limit(max_concurrent_jobs or None)
        echo_status(cluster.status())
