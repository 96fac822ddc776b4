"""`minispark submit`: turns spark-submit's flags into configuration, and runs the script."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from ..conf import SUBMITTED_CONF, listed
from .script import run_script

F = TypeVar("F", bound=Callable[..., Any])

# flag: (key, metavar, help)
_HONOURED = {
    "master": ("spark.master", "MASTER", "local[N], local-cluster[H,C,MB]... [default: local[*]]"),
    "name": ("spark.app.name", "NAME", "The application's name."),
    "py-files": ("spark.submit.pyFiles", "A,B", ".py, .zip or .egg files to make importable."),
    "files": ("spark.files", "A,B", "Files for SparkFiles.get."),
    "archives": ("spark.archives", "A,B", "Archives to unpack for SparkFiles.get."),
    "executor-memory": ("spark.executor.memory", "SIZE", "Memory for each executor, such as 4g."),
    "reuse": ("minispark.reuse", "DIR", "The folder of results that later runs reuse."),
}
_IGNORED = {
    "there is no JVM": (
        "driver-memory", "driver-java-options", "driver-library-path", "driver-class-path",
        "jars", "packages", "exclude-packages", "repositories", "class",
    ),
    "--master sets the executors, with one core each": (
        "num-executors", "executor-cores", "total-executor-cores",
    ),
    "the script runs in this process": ("deploy-mode", "driver-cores", "queue", "supervise"),
    "it changes nothing here": ("verbose", "load-spark-defaults"),
}  # fmt: skip
_REFUSED = {
    "the script runs as you, with your credentials": ("proxy-user", "principal", "keytab"),
    "Spark Connect has no RDDs; use --master": ("remote",),
}
_SWITCHES = ("supervise", "verbose", "load-spark-defaults")
_PROPERTY = re.compile(r"\s*([^\s=:#!][^\s=:]*)\s*[=:]?\s*(.*?)\s*")


def _spark_submit_flags(command: F) -> F:
    for flags in (*_IGNORED.values(), *_REFUSED.values()):
        for flag in flags:
            click.option(f"--{flag}", hidden=True, is_flag=flag in _SWITCHES)(command)
    for flag, (_, metavar, text) in reversed(_HONOURED.items()):
        click.option(f"--{flag}", metavar=metavar, help=text)(command)
    return command


@click.command(
    context_settings={"allow_interspersed_args": False},
    epilog="spark-submit's flags for the JVM and for cluster managers are ignored, with a note.",
)
@_spark_submit_flags
@click.option("-c", "--conf", multiple=True, metavar="KEY=VALUE", help="A SparkConf entry.")
@click.option(
    "--properties-file",
    type=click.Path(exists=True, dir_okay=False),
    help="SparkConf entries, one on each line.",
)
@click.argument("script", type=click.Path(exists=True, dir_okay=False))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[ARG]...")
def submit(
    script: str,
    arguments: tuple[str, ...],
    conf: tuple[str, ...],
    properties_file: str | None,
    **options: Any,
) -> None:
    """Run SCRIPT, with `import pyspark` meaning minispark."""
    if script.endswith((".jar", ".R")):
        raise click.UsageError(f"{script} is not a Python script; only spark-submit can run it")
    flags = {name.replace("_", "-"): value for name, value in options.items() if value}
    _answer_unused(flags)
    values = _read_properties(properties_file) if properties_file else {}
    values |= map(_entry, conf)
    values |= {key: flags[flag] for flag, (key, _, _) in _HONOURED.items() if flag in flags}
    os.environ[SUBMITTED_CONF] = json.dumps(values)
    run_script(script, arguments, listed(values.get("spark.submit.pyFiles")))


def _answer_unused(flags: Mapping[str, object]) -> None:
    for reason, names in _REFUSED.items():
        for name in filter(flags.__contains__, names):
            raise click.UsageError(f"--{name} cannot be honoured: {reason}")
    for reason, names in _IGNORED.items():
        given = [
            f"--{name}"
            for name in names
            if name in flags and (name, flags[name]) != ("deploy-mode", "client")
        ]
        if given:
            click.echo(f"minispark: ignoring {', '.join(given)}: {reason}", err=True)


def _entry(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise click.UsageError(f"--conf takes KEY=VALUE, not {text!r}")
    return key, value


def _read_properties(path: str) -> dict[str, str]:
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        lines = re.sub(r"\\\n\s*", "", file.read()).splitlines()
    return {match[1]: match[2] for match in map(_PROPERTY.fullmatch, lines) if match}
