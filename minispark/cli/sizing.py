"""The flags that describe a cluster, for the commands that give a tag."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from ..advisor.machines import describe
from ..settings import parse_size


def _megabytes(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    try:
        size = None if text is None else parse_size(text) >> 20
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if size == 0:
        raise click.BadParameter("use a size such as 512m or 4g")
    return size


def cluster_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and gives the command a `cluster` in their place."""
    count = click.IntRange(min=1)

    @click.option("--hosts", type=count, metavar="N", help="Size it for N hosts.  [default: 1]")
    @click.option(
        "--cores", type=count, metavar="N", help="Cores of each host.  [default: as here]"
    )
    @click.option(
        "--memory", callback=_megabytes, metavar="SIZE", help="Its memory.  [default: as here]"
    )
    @click.option(
        "--gpus", type=click.IntRange(min=0), metavar="N", help="Its GPUs.  [default: as here]"
    )
    @functools.wraps(command)
    def with_cluster(
        hosts: int | None, cores: int | None, memory: int | None, gpus: int | None, **rest: Any
    ) -> None:
        command(cluster=describe(hosts, cores, memory, gpus), **rest)

    return with_cluster
