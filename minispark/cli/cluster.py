"""`minispark cluster`: starts, attaches, shows and deletes Ray clusters."""

from __future__ import annotations

import signal
import sys
from typing import Any, Final

import click

from .cluster_options import (
    AtLeast,
    echo_fields,
    echo_json,
    echo_table,
    explained,
    json_option,
    opened,
)

_ONLY_LOCAL = ("workers", "worker_vcores", "worker_memory_mb", "worker_gpus", "driver_pool_size")
_ONLY_ATTACHED = ("token_file", "queue_port")
_FORMATS: Final = ("kuberay", "launcher")


@click.group()
def cluster() -> None:
    """Start a Ray cluster with a driver pool, or attach one."""


@cluster.command()
@click.argument("name")
@click.option("--workers", type=AtLeast(0), help="Nodes for executors. [default: 2]")
@click.option("--worker-vcores", type=AtLeast(1), help="[default: a share of the machine's]")
@click.option(
    "--worker-memory-mb", type=AtLeast(1), help="[default: a share of half the machine's]"
)
@click.option("--worker-gpus", type=AtLeast(0), help="[default: 0]")
@click.option("--driver-pool-size", type=AtLeast(0), help="Nodes for drivers. [default: 1]")
@click.option("--driver-pool-vcores", type=AtLeast(1), help="Of each. [default: 2]")
@click.option("--driver-pool-memory-mb", type=AtLeast(1), help="Of each. [default: 2048]")
@click.option("--max-concurrent-jobs", type=AtLeast(1), help="[default: as many as fit]")
@click.option("--address", metavar="HOST:PORT", help="Attach the Ray cluster there instead.")
@click.option("--token-file", metavar="FILE", help="Its token. [default: where Ray looks]")
@click.option("--queue-port", type=AtLeast(0), help="A port on its head. [default: any]")
def create(name: str, address: str | None, **options: Any) -> None:
    """Start a cluster on this machine, which stays up until it is deleted."""
    given = {key: value for key, value in options.items() if value is not None}
    for key in filter(given.__contains__, _ONLY_ATTACHED if address is None else _ONLY_LOCAL):
        relation = "needs" if address is None else "cannot go with"
        raise click.UsageError(f"--{key.replace('_', '-')} {relation} --address")
    with explained():
        from ..driverpool.client import Cluster

        # Treat SIGTERM like Ctrl-C, so that a half-started cluster is taken down again.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if address is None:
            if sys.stderr.isatty():
                click.echo(f"minispark: starting {name}, which can take half a minute", err=True)
            made = Cluster.create(name, **given)
        else:
            made = Cluster.attach(name, address, **given)
        _echo_description(made.describe())


@cluster.command("list")
@json_option
def list_clusters(as_json: bool) -> None:
    """Show the clusters that you have created or attached."""
    with explained():
        from ..driverpool import ClusterError
        from ..driverpool.client import Cluster

        names, found = Cluster.names(), []
        for name in names:
            try:
                found.append(Cluster(name).describe())
            except ClusterError as error:
                click.echo(f"minispark: {error}", err=True)
    if as_json:
        echo_json(found)
    elif found:
        rows = [
            (c["name"], c["state"], c["pool"]["size"] if c["pool"] else "-", c["address"])
            for c in found
        ]
        echo_table([("NAME", "STATE", "POOL", "ADDRESS"), *rows])
    elif not names:
        click.echo("minispark: there is no cluster; `minispark cluster create` makes one", err=True)


@cluster.command()
@click.argument("name")
@json_option
def describe(name: str, as_json: bool) -> None:
    """Show a cluster's addresses and size; with --json, each node."""
    with opened(name) as chosen:
        (echo_json if as_json else _echo_description)(chosen.describe())


@cluster.command()
@click.argument("name")
def delete(name: str) -> None:
    """Stop a cluster, and delete its jobs and logs. An attached one is only forgotten."""
    with opened(name) as chosen:
        chosen.delete()
    click.echo(f"Deleted {name}.")


@cluster.command()
@click.option("--format", "form", type=click.Choice(_FORMATS), help="[default: both]")
@click.option("--driver-pool-vcores", type=AtLeast(1), default=2, show_default=True)
@click.option("--driver-pool-memory-mb", type=AtLeast(1), default=2048, show_default=True)
@click.option("--max", type=AtLeast(1), default=10, show_default=True, help="Nodes.")
@click.option("--image", metavar="IMAGE", help="For KubeRay. [default: Ray's, for this Python]")
def config(form: str | None, **group: Any) -> None:
    """Print the node group that gives a real cluster a driver pool, as YAML."""
    with explained():
        from ..driverpool.client import Cluster

        documents = [Cluster.config(each, **group) for each in _FORMATS if form in (each, None)]
    click.echo("---\n".join(documents), nl=False)


def _echo_description(description: dict[str, Any]) -> None:
    fields = {key: description[key] for key in ("name", "state", "address", "dashboard", "metrics")}
    fields["token"] = description["environment"].get("RAY_AUTH_TOKEN_PATH")
    if not description["attached"]:
        fields["workers"] = sum(node["role"] == "worker" for node in description["nodes"])
    if description["pool"]:
        fields["pool size"] = description["pool"]["size"]
    echo_fields(fields)
