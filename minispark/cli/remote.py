"""`minispark submit --cluster`: where the driver runs, and how large it is."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NoReturn

import click

from ..settings import parse_size
from .pooling import follow, opened

if TYPE_CHECKING:
    from ..driverpool.model import DeployMode


def join(name: str) -> None:
    """For client mode: points the `ray` master of this process at the cluster."""
    with opened(name) as cluster:
        from ..driverpool import registry

        cluster.status()  # It says clearly if the cluster is down, which Ray would not.
        registry.join(registry.load(name).environment())


def submit_to(
    name: str,
    script: str,
    arguments: Sequence[str],
    conf: Mapping[str, str],
    deploy_mode: DeployMode,
    memory_mb: int | None,
    vcores: int | None,
    is_async: bool,
) -> NoReturn:
    with opened(name) as cluster:
        job = cluster.submit(
            script,
            arguments,
            memory_mb=memory_mb,
            vcores=vcores or 1,
            deploy_mode=deploy_mode,
            conf=conf,
        )
        if is_async:
            click.echo(job.id)
            raise SystemExit
        waiting = f", and {job.message}" if job.state == "PENDING" and job.message else ""
        click.echo(f"minispark: job {job.id} is submitted{waiting}", err=True)
        follow(cluster, job.id)


def stated_size(conf: Mapping[str, str]) -> tuple[int | None, int | None]:
    """The driver's MB and cores, where Spark's own settings give them."""
    memory, cores = conf.get("spark.driver.memory"), conf.get("spark.driver.cores")
    try:
        memory_mb = None if memory is None else max(math.ceil(parse_size(memory) / 2**20), 1)
    except ValueError as error:
        raise click.UsageError(f"spark.driver.memory={memory!r}: {error}") from None
    if cores is not None and not (cores.isdecimal() and int(cores)):
        raise click.UsageError(f"spark.driver.cores={cores!r}: use a whole number of at least 1")
    return memory_mb, None if cores is None else int(cores)
