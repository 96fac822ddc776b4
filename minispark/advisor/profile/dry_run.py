"""The driver of a sample run, which runs the user's script on samples and withholds its saves."""

from __future__ import annotations

import atexit
import os
import sys
import weakref
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from ... import settings
from ...accumulators import Accumulator
from ...broadcast import Broadcast
from ...conf.spark_conf import SparkConf, listed
from ...context import Context
from ...driver.runner import Runner
from ...io import splits
from ...plan import operators as op
from ...plan.actions import Save
from ...plan.program import ReadStored
from ...plan.stages import Stage
from ...ports import Source, load
from ...rdd import RDD
from ...serialization import call_site, pack
from ...util import task_setup
from ...util.graph import parents_first
from . import csv_sample, measurements, probes
from .measurements import (
    PIECES,
    DriverMemory,
    JobFailure,
    PlannedOperator,
    SampleJob,
    SampleOptions,
    StagePlan,
    TagNote,
)
from .patches import around
from .resource_usage import peak_bytes
from .sampling import SampledSource
from .sandbox import store_proxy
from .saves import SaveRedirector
from .task_counts import RealDefaults, TaskCounts

_WITHHELD = {"reuse": "", "event_log": "", "device": "cpu"}
_SIZING_KEYS = ("spark.executor.memory", "minispark.executor_memory", "spark.default.parallelism")


def main() -> None:
    """Take as arguments the `module:name` of the script runner, the script and its arguments."""
    launcher, script, *arguments = sys.argv[1:]
    [options] = measurements.read(measurements.folder(), "options")
    assert isinstance(options, SampleOptions)
    run_script = load(launcher)
    _SampleRun(options).install()
    atexit.register(lambda: measurements.write(DriverMemory(peak_bytes())))
    run_script(script, arguments, listed(SparkConf().get("spark.submit.pyFiles")))


class _SampleRun:
    def __init__(self, options: SampleOptions) -> None:
        self._options = options
        self._names = Counter[str]()
        self._planned = weakref.WeakSet[Stage]()
        self._saves = SaveRedirector(options.has_overlay)
        self._scales: dict[int, float] = {}
        self._csv = csv_sample.CsvSampler(options)
        self._counts = TaskCounts(options.cores)

    def install(self) -> None:
        store_proxy.install()
        task_setup.run_in_executors(probes.install)
        around(settings, "resolve", self._settings)
        around(op.Scan, "__init__", self._scan)
        around(Runner, "_run", self._job)
        self._saves.install()
        around(Context, "setCheckpointDir", _withheld_checkpoints)
        for name in () if self._options.runs_foreach else ("foreach", "foreachPartition"):
            around(RDD, name, _withheld_effects)
        self._csv.install()
        self._counts.install()
        # Files are cut as for two cores, so that a split is large enough to hold a full batch.
        vars(splits)["SPLITS_PER_CORE"] *= 2 / PIECES

    def _settings(
        self,
        real: Callable[..., settings.Settings],
        master: str,
        conf: SparkConf,
        keywords: Mapping[str, object],
    ) -> settings.Settings:
        """Override the script's settings, so that it runs on this machine and leaves nothing."""
        if master != "local[*]":
            measurements.write(TagNote(_about_master(master)))
        pinned = [key for key in _SIZING_KEYS if conf.contains(key)]
        for name in (*pinned, *({"executor_memory"} & set(keywords))):
            measurements.write(TagNote(f"The script sets {name} itself, which wins over a tag."))
        self._counts.defaults = self._real_defaults(master, conf)
        own = SparkConf(loadDefaults=False).setAll(conf.getAll())
        own.set("spark.default.parallelism", PIECES).set("spark.speculation", "false")
        own.set("spark.ui.enabled", "false").set("spark.ui.showConsoleProgress", "false")
        private = {"local_dir": os.path.join(measurements.folder(), "scratch"), "transport": "tcp"}
        chosen = {**keywords, **_WITHHELD, **private, "executor_memory": "1g"}
        attempts = settings.parse_master(master).attempts if master.startswith("local") else None
        return real(f"local[{self._options.executors},{attempts or 1}]", own, chosen)

    def _real_defaults(self, master: str, conf: SparkConf) -> RealDefaults:
        if (named := conf.get("spark.default.parallelism") or "").strip().isdecimal():
            return RealDefaults(max(int(named), 1), True)
        is_sized = master.startswith("local") and "*" not in master
        cores = settings.parse_master(master).cores if is_sized else self._options.cores
        return RealDefaults(cores, False)

    def _scan(self, real: Callable[..., None], scan: op.Scan, source: Source, *_: object) -> None:
        name = str(source)
        self._names[name] += 1
        name += f" #{self._names[name]}" if self._names[name] > 1 else ""
        real(
            scan, SampledSource(source, name, self._options, self._saves.stage_of, self._csv.beyond)
        )

    def _job(
        self,
        real: Callable[..., list[bytes]],
        runner: Runner,
        stage: Stage,
        partitions: Sequence[int],
        *rest: Any,
    ) -> list[bytes]:
        for new in parents_first(stage, lambda each: each.parents, self._planned):
            self._planned.add(new)
            if new.id not in self._scales:
                measurements.write(self._plan_of(new))
        if isinstance(stage.action, Save):
            self._saves.note(stage.action.folder.path, stage.id)
        scale = self._scales[stage.id]
        measurements.write(SampleJob(stage.id, len(partitions)))
        runner.thread.properties[probes.SCALE_PROPERTY] = str(scale)
        try:
            return real(runner, stage, partitions, *rest)
        except Exception:
            measurements.write(JobFailure())
            raise
        finally:
            del runner.thread.properties[probes.SCALE_PROPERTY]
            measurements.write(DriverMemory(peak_bytes()))

    def _plan_of(self, stage: Stage) -> StagePlan:
        entries, scales = [], [self._scales[parent.id] for parent in stage.parents]
        for position, (operator, parents) in enumerate(stage.program.entries):
            kind = type(operator).__name__
            if isinstance(operator, ReadStored):
                entries.append(PlannedOperator(kind, stage=operator.stage))
            elif position in stage.scans:
                source = stage.scans[position].source
                assert isinstance(source, SampledSource)
                entries.append(PlannedOperator(kind, input=source.input))
                scales.append(self._scales.get(source.input.saved_by or -1, source.scale))
            elif isinstance(operator, op.Aggregate) and operator.partial:
                entries.append(PlannedOperator("Combine", parents))
            elif isinstance(operator, op.Join) and operator.left_is_smaller:
                entries.append(
                    PlannedOperator(kind, parents[::-1])
                )  # The model holds the second parent.
            else:
                entries.append(PlannedOperator(kind, parents))
        self._scales[stage.id] = max(scales, default=1)
        sink = stage.action or stage.program.sink
        shared = (a for a in stage.packed.attachments if isinstance(a, Broadcast))
        return StagePlan(
            stage.id,
            stage.site,
            stage.partitions,
            tuple(entries),
            tuple(stage.program.parents_first()),
            type(sink).__name__,
            getattr(sink, "partitions", 0),
            stage.barrier,
            len(stage.packed.data)
            + sum(b._file.size if b._file else len(b._payload.data) for b in shared if b._payload),
            self._counts.of_stage[stage.id],
        )


def _about_master(master: str) -> str:
    if master.startswith("local") and not master.startswith("local-cluster"):
        return (
            f"The script names the master {master}. `minispark submit --tag` gives it the advised "
            "executors all the same, but its default partitions follow the master that it names."
        )
    return f"The script names the master {master}. The sample ran on this machine instead."


def _withheld_effects(real: Callable[..., None], rdd: RDD[Any], f: Callable[..., Any]) -> None:
    """Skip the function of `foreach`, which may write to a database, unless it counts something."""
    if not callable(f) or any(isinstance(a, Accumulator) for a in pack(f).attachments):
        return real(rdd, f)
    measurements.write(
        TagNote(
            f"The function of {real.__name__} at {call_site()} was withheld, so its time and "
            "memory are left out. If it may run on a sample, give --run-foreach."
        )
    )
    return real(rdd, id if real.__name__ == "foreach" else partial(deque, maxlen=0))


def _withheld_checkpoints(real: Callable[..., None], context: Context, dirName: Any) -> None:
    real(context, os.path.join(measurements.folder(), "checkpoints"))
