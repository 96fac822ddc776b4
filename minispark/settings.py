"""Turns a master, keywords, a SparkConf and the environment into checked settings."""

from __future__ import annotations

import math
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from .conf.refused_keys import check_key
from .conf.sizing_tag import EXECUTORS_KEY, PARTITIONS_KEY, without_tag
from .conf.spark_conf import SparkConf
from .errors import SettingError
from .ports import load, transport_location
from .util.cgroups import memory_limit
from .util.process import available_cores

T = TypeVar("T")

NAMES = (
    "compile", "executor_memory", "local_dir", "transport",
    "reuse", "reuse_mode", "reuse_size", "reuse_hash", "device", "event_log",
    "bad_input",
)  # fmt: skip
_SPARK_KEYS = {"executor_memory": "spark.executor.memory", "local_dir": "spark.local.dir"}
_MIB = 1 << 20
_MIN_EXECUTOR_MEMORY = 16 * _MIB
REUSE_SIZE = 10 << 30
# Below this much input, importing NumPy and Arrow costs more than the compiled lane saves.
_COMPILE_FROM_BYTES = _MIB
# Tests lower the threshold through this key, which is not part of the public surface.
COMPILE_FROM_KEY = "spark.testing.compileFromBytes"
_MOST_FOR_A_CORE = 4
_DYNAMIC = "spark.dynamicAllocation."


@dataclass(frozen=True)
class Master:
    hosts: int
    cores_per_host: int
    attempts: int | None = None
    """The number of times that a task may raise, if the master itself says so."""
    host_memory: int | None = None
    """Set for `local-cluster` only."""
    is_ray: bool = False
    """On Ray, `cores` are those that the application could get when it started."""

    @property
    def cores(self) -> int:
        return self.hosts * self.cores_per_host

    @property
    def is_cluster(self) -> bool:
        return self.host_memory is not None


@dataclass(frozen=True)
class Speculation:
    """Once `quantile` of a stage is done, copy tasks that take `multiplier` times the median."""

    quantile: float = 0.9
    multiplier: float = 3.0
    min_seconds: float = 0.1


@dataclass(frozen=True)
class Reuse:
    folder: str
    mode: str
    size: int
    always_hash: bool


@dataclass(frozen=True)
class Allocation:
    """The number of executors that the `ray` master asks for, and for how long it keeps them."""

    least: int
    initial: int
    most: int | None
    gpus: float
    """The number of GPUs for each executor."""
    idle_seconds: float
    locality_wait: float


@dataclass(frozen=True)
class Settings:
    master: Master
    parallelism: int
    has_named_parallelism: bool
    """`spark.default.parallelism` is set, so every shuffle has exactly that many partitions."""
    compile_from_bytes: int | None
    """Stages with at least this much input use the compiled lane; None means never."""
    executor_memory: int
    local_dir: str | None
    transport: str
    """The transport's `module:factory`."""
    attempts: int
    max_result_bytes: int | None
    speculation: Speculation | None
    executor_env: Mapping[str, str]
    reuse: Reuse | None
    device: str
    event_log: str | None
    progress: bool
    ui_port: int | None
    """The live page's port. 0 means any that is free, and None means no live page."""
    allocation: Allocation | None = None
    grid_parallelism: int | None = None
    """The parallelism that a sizing tag advises for stages that cannot see their partitions."""
    permissive: bool = False
    """True if bad input is read as PySpark reads it, instead of failing the job."""
    block_ports: range | None = None
    """The ports from which each host's block server takes one. None means any."""
    driver_ports: range | None = None
    """The same for the port on which a driver on Ray listens."""
    exclusion_seconds: float = 0.0
    """For how long a host that keeps failing gets no tasks, the first time. 0 means never."""


def parse_master(text: str) -> Master:
    if match := re.fullmatch(r"local(?:\[\s*(\*|\d+)\s*(?:,\s*(\d+)\s*)?\])?", text):
        cores = available_cores() if match[1] == "*" else int(match[1] or 1)
        master = Master(1, cores, attempts=int(match[2] or 1))
    elif match := re.fullmatch(r"local-cluster\[\s*(\d+)\s*,\s*(\d+)\s*,\s*(\d+)\s*\]", text):
        master = Master(int(match[1]), int(match[2]), host_memory=int(match[3]) * _MIB)
    elif text == "ray":
        master = Master(1, 1, is_ray=True)
    else:
        raise SettingError(
            f"master {text!r} is not one that minispark has: use local, local[N], local[*], "
            "local[N,F], local-cluster[HOSTS,CORES,MB], or ray for the cluster at RAY_ADDRESS"
        )
    if 0 in (master.cores, master.attempts, master.host_memory):
        raise SettingError(f"master {text!r}: each number must be at least 1")
    return master


def resolve(master_text: str, conf: SparkConf, keywords: Mapping[str, object]) -> Settings:
    master = parse_master(master_text)
    for key, value in conf.getAll():
        check_key(key, value)
    given, cores = _Given(conf, keywords), master.cores
    if not (master.is_ray or master.is_cluster):
        master = replace(master, cores_per_host=_advised(given) or master.cores_per_host)
    compiling = given.setting("compile", _switch, True)
    threshold = given.key(COMPILE_FROM_KEY, int, _COMPILE_FROM_BYTES)
    prefix = "spark.executorEnv."
    chosen = Settings(
        master=master,
        parallelism=given.key("spark.default.parallelism", _count, cores),
        has_named_parallelism=conf.contains("spark.default.parallelism"),
        grid_parallelism=_advised_partitions(given),
        compile_from_bytes=threshold if compiling else None,
        executor_memory=given.setting("executor_memory", _memory, _default_memory(master)),
        local_dir=given.setting("local_dir", os.path.abspath, None),
        transport=transport_location(given.setting("transport", str, "tcp")),
        attempts=master.attempts or given.key("spark.task.maxFailures", _count, 4),
        max_result_bytes=given.key("spark.driver.maxResultSize", parse_size, 1024 * _MIB) or None,
        speculation=_speculation(given),
        executor_env={k.removeprefix(prefix): v for k, v in conf.getAll() if k.startswith(prefix)},
        reuse=_reuse(given),
        device=given.setting("device", _one_of("auto", "cpu", "gpu"), "auto"),
        event_log=_event_log(given),
        progress=given.key("spark.ui.showConsoleProgress", _switch, True),
        ui_port=_ui_port(given),
        permissive=given.setting("bad_input", _one_of("fail", "permissive"), "fail") != "fail",
        block_ports=_port_range(given, "spark.blockManager.port"),
        driver_ports=_port_range(given, "spark.driver.port"),
        exclusion_seconds=_exclusion_seconds(given),
    )
    for_tasks = {**os.environ, **chosen.executor_env}
    if any(name.startswith("MINISPARK_GPU_") for name in for_tasks):
        load("minispark.gpu.queue:check_settings")(for_tasks, is_local=not master.is_ray)
    return _on_ray(chosen, given, _Given(without_tag(conf), keywords)) if master.is_ray else chosen


def _advised(given: _Given) -> int:
    """Return the executors that a sizing tag advises, perhaps for a whole cluster; else 0."""
    advised, most = given.key(EXECUTORS_KEY, _count, 0), _MOST_FOR_A_CORE * available_cores()
    if advised > most:
        text = f"the tag asks for {advised:,} executors, and this machine gets {most}"
        print(f"minispark: {text}; name a --master to choose", file=sys.stderr)
    return min(advised, most)


def _advised_partitions(given: _Given) -> int | None:
    is_named = given.key("spark.default.parallelism", bool, False)
    return None if is_named else given.key(PARTITIONS_KEY, _count, None)


def _on_ray(chosen: Settings, given: _Given, untagged: _Given) -> Settings:
    """Fill in the defaults that depend on the cluster, which is asked after all other checks."""
    asked, asked_untagged = (
        (_allocation(each, chosen.device == "gpu"), each.setting("executor_memory", _memory, 0))
        for each in (given, untagged)
    )
    survey = load("minispark.driverpool.backend.nodes:survey")
    cores, memory = survey(*asked)
    parallelism = cores if asked == asked_untagged else survey(*asked_untagged)[0]
    return replace(
        chosen,
        master=replace(chosen.master, cores_per_host=cores),
        parallelism=given.key("spark.default.parallelism", _count, parallelism),
        executor_memory=memory,
        allocation=asked[0],
    )


class _Given:
    """Looks values up in their order of precedence, and says where a bad one came from."""

    def __init__(self, conf: SparkConf, keywords: Mapping[str, object]) -> None:
        self._conf = conf
        self._keywords = keywords
        prefix = "minispark."
        in_conf = [key.removeprefix(prefix) for key, _ in conf.getAll() if key.startswith(prefix)]
        for name in (*keywords, *in_conf):
            if name not in NAMES:
                raise SettingError(f"{name!r} is not a setting; they are: {', '.join(NAMES)}")

    def setting(self, name: str, parse: Callable[[str], T], default: T) -> T:
        variable, spark_key = f"MINISPARK_{name.upper()}", _SPARK_KEYS.get(name, "")
        for place, value in (
            (name, self._keywords.get(name)),
            (f"minispark.{name}", self._conf.get(f"minispark.{name}")),
            (spark_key, self._conf.get(spark_key)),
            (variable, os.environ.get(variable) or None),
        ):
            if value is not None:
                return _parsed(place, str(value), parse)
        return default

    def names(self, name: str) -> bool:
        """Tell whether the program gives this setting, as a keyword or as minispark's key."""
        return self._keywords.get(name) is not None or self._conf.contains(f"minispark.{name}")

    def key(self, key: str, parse: Callable[[str], T], default: T) -> T:
        text = self._conf.get(key)
        return default if text is None else _parsed(key, text, parse)


def _parsed(place: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise SettingError(f"{place}={text!r}: {error}") from None


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"use one of {', '.join(choices)}")
        return text.lower()

    return parse


def _switch(text: str) -> bool:
    return _one_of("on", "off", "true", "false")(text) in ("on", "true")


def _whole(text: str) -> int:
    if not text.strip().isdecimal():
        raise ValueError("use a whole number")
    return int(text)


def _count(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise ValueError("use a whole number of at least 1")
    return int(text)


def parse_size(text: str) -> int:
    """A bare number means MiB, as in Spark's memory settings."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])(?:i?b)?|(b))?", text.strip().lower())
    if not match:
        raise ValueError("use a size such as 512m or 4g")
    return int(float(match[1]) * 1024 ** "bkmgt".index(match[2] or match[3] or "m"))


def _memory(text: str) -> int:
    if parse_size(text) < _MIN_EXECUTOR_MEMORY:
        raise ValueError(f"an executor needs at least {_MIN_EXECUTOR_MEMORY // _MIB}m")
    return parse_size(text)


def parse_time(text: str, unit: str = "ms") -> float:
    """Return a time in seconds. A bare number is in `unit`."""
    units = {"ms": 0.001, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86400.0}
    match = re.fullmatch(r"(\d{1,19}(?:\.\d+)?)\s*(ms|s|min|m|h|d)?", text.strip().lower())
    if not match:
        raise ValueError("use a time such as 100ms or 2s")
    return float(match[1]) * units[match[2] or unit]


def _positive(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise ValueError("use a number that is not negative")
    return float(text)


def _speculation(given: _Given) -> Speculation | None:
    if not given.key("spark.speculation", _switch, False):
        return None
    return Speculation(
        given.key("spark.speculation.quantile", _positive, Speculation.quantile),
        given.key("spark.speculation.multiplier", _positive, Speculation.multiplier),
        given.key("spark.speculation.minTaskRuntime", parse_time, Speculation.min_seconds),
    )


def _allocation(given: _Given, wants_gpu: bool) -> Allocation:
    instances = given.key("spark.executor.instances", _whole, 0)
    is_dynamic = given.key(f"{_DYNAMIC}enabled", _switch, not instances)
    keys = ("spark.cores.max", EXECUTORS_KEY, *[f"{_DYNAMIC}maxExecutors"] * is_dynamic)
    limits = [*(given.key(key, _count, 0) for key in keys), 0 if is_dynamic else instances]
    most = min(filter(None, limits), default=None)
    least = given.key(f"{_DYNAMIC}minExecutors", _whole, 0)
    if is_dynamic and most is not None and least > most:
        raise SettingError(f"{_DYNAMIC}minExecutors={least} is above the limit of {most} executors")
    gpus = given.key("spark.executor.resource.gpu.amount", _gpus, float(wants_gpu))
    if wants_gpu and not gpus:
        raise SettingError("device='gpu' needs spark.executor.resource.gpu.amount above 0")
    return Allocation(
        least=least if is_dynamic else most or sys.maxsize,
        initial=max(instances, given.key(f"{_DYNAMIC}initialExecutors", _whole, 1)),
        most=most,
        gpus=gpus,
        idle_seconds=given.key(
            f"{_DYNAMIC}executorIdleTimeout", partial(parse_time, unit="s"), 10.0
        ),
        locality_wait=given.key("spark.locality.wait", parse_time, 0.1),
    )


def _gpus(text: str) -> float:
    amount = _positive(text)
    if 0 < amount < 0.001 or (amount > 1 and not amount.is_integer()):
        raise ValueError("use a whole number, or a share of one GPU such as 0.25")
    return amount


def _reuse(given: _Given) -> Reuse | None:
    folder = given.setting("reuse", _store_folder, "")
    mode = given.setting("reuse_mode", _one_of("mer", "ide", "verify"), "mer")
    size = given.setting("reuse_size", parse_size, REUSE_SIZE)
    hashing = given.setting("reuse_hash", _one_of("changed", "always"), "changed")
    return Reuse(folder, mode, size, hashing == "always" or mode == "verify") if folder else None


def _store_folder(text: str) -> str:
    if text.lower() in ("on", "off", "true", "false") or "://" in text:
        raise ValueError("name a local folder for the store, or leave it unset for no reuse")
    return text and os.path.abspath(os.path.expanduser(text))


def _event_log(given: _Given) -> str | None:
    is_enabled = given.key("spark.eventLog.enabled", _switch, None)
    if is_enabled is None or given.names("event_log"):
        return given.setting("event_log", _log_folder, None)
    if not is_enabled:
        return None
    folder = given.key("spark.eventLog.dir", _spark_log_folder, None)
    return folder or given.setting("event_log", _log_folder, None) or "/tmp/spark-events"


def _spark_log_folder(text: str) -> str | None:
    return _log_folder(re.sub(r"^file:(//(localhost)?)?(?=/)", "", text))


def _log_folder(text: str) -> str | None:
    if text.lower() in ("on", "off", "true", "false") or "://" in text:
        raise ValueError("name a local folder for the log, or leave it unset for none")
    return os.path.abspath(os.path.expanduser(text)) if text else None


def _port(text: str) -> int:
    if not text.strip().isdecimal() or int(text) > 65535:
        raise ValueError("use a port from 0 to 65535")
    return int(text)


def _port_range(given: _Given, key: str) -> range | None:
    """As in Spark, the named port is tried first, and then the next `spark.port.maxRetries`."""
    first, retries = given.key(key, _port, 0), given.key("spark.port.maxRetries", _whole, 16)
    return range(first, min(first + retries, 65535) + 1) if first else None


def _exclusion_seconds(given: _Given) -> float:
    seconds = given.key("spark.excludeOnFailure.timeout", parse_time, 60.0)
    return seconds if given.key("spark.excludeOnFailure.enabled", _switch, True) else 0.0


def _ui_port(given: _Given) -> int | None:
    is_enabled = given.key("spark.ui.enabled", _switch, True)
    return given.key("spark.ui.port", _port, 0) if is_enabled else None


def _default_memory(master: Master) -> int:
    if master.host_memory is not None:
        share = master.host_memory // master.cores_per_host
    else:
        share = min(machine_memory() // (2 * master.cores), 4096 * _MIB)
    return max(share, _MIN_EXECUTOR_MEMORY)


def machine_memory() -> int:
    """Return the machine's memory, or its container's limit if that is lower."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(physical, memory_limit() or physical)
