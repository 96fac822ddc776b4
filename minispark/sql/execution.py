"""Takes a logical plan to its rows: through the caches, the optimiser and the planner."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..errors import JobCancelled, JobFailed
from ..executor.failures import ResultTooLarge
from ..plan import actions
from ..plan.visibility import Result
from ..storagelevel import StorageLevel
from . import errors
from . import types as t
from .logical import nodes
from .logical.nodes import Plan
from .optimizer.estimates import Estimates
from .optimizer.rules import optimized
from .optimizer.scans import folders_query, push_into_scans
from .physical.fragment import applied
from .physical.planner import Planner
from .runtime.exchange import size_of
from .runtime.results import collect_batches, limited, unpacked

if TYPE_CHECKING:
    from ..rdd import RDD
    from .session import SparkSession

_MOST_ROWS_IN_THE_DRIVER = 10_000
_MOST_BYTES_IN_THE_DRIVER = 4 << 20
_TAKE_GROWTH = 4
# With none of these in a plan, no program can tell where it ran or how its rows were divided.
_NEEDS_TASKS = frozenset(
    {nodes.Scan, nodes.Batches, nodes.CallPython, nodes.MapTables, nodes.Number}
)
_SAME_IN_A_TABLE_BLOCK = (t.StringType, t.LongType, t.DoubleType, t.BooleanType)


@dataclass
class CacheEntry:
    session: SparkSession
    plan: Plan
    level: StorageLevel

    @cached_property
    def rdd(self) -> RDD[Any]:
        rows = Execution(self.session, self.plan, below=self).batches()
        # The batches may be another cache's, which must not be released along with this one.
        return applied(_unchanged, "cache", [rows]).persist(self.level)

    def release(self) -> None:
        if "rdd" in vars(self):
            self.rdd.unpersist()


def _unchanged(task: Any, partition: int, inputs: Any) -> Any:
    return inputs[0]


class Execution:
    def __init__(self, session: SparkSession, plan: Plan, below: CacheEntry | None = None) -> None:
        """A cache passes itself as `below`, to get the rows that it stores."""
        self._session = session
        self._written = plan
        self._below = below
        self._context = session.sparkContext

    @cached_property
    def plan(self) -> Plan:
        plan = self._written
        if self._session._caches and not _fits_the_driver(plan):
            plan = self._with_caches(plan)
        plan = optimized(plan, self._session.conf._excluded_rules)
        return self._with_narrow_scans(plan) if nodes.Scan in plan.kinds else plan

    def collect(self) -> list[pa.RecordBatch]:
        most_bytes = self._context._settings.max_result_bytes
        with spark_errors():
            if _fits_the_driver(self._written):
                return list(limited(self._in_driver(self.plan), most_bytes))
            if (first := self._first_rows()) is not None:
                return first
            return unpacked(self.batches()._run(actions.Consume(collect_batches)))

    def partitions(self) -> Iterator[list[pa.RecordBatch]]:
        """Fetch one partition at a time."""
        if _fits_the_driver(self._written):
            yield self.collect()
            return
        with spark_errors():
            rdd = self.batches()
            stage = rdd._plan(Result(actions.Consume(collect_batches)))
            for partition in range(stage.partitions):
                yield unpacked(rdd._submit(stage, [partition]))

    def batches(self) -> RDD[Any]:
        """Return an RDD of `TableBlock`s. The shuffles before its last stage are run now."""
        with spark_errors():
            planner = self._planner(in_driver=False)
            return planner.builder.rdd(planner.lower(self.plan), self._written.output)

    def rows(self) -> RDD[Any]:
        from .runtime.rows import ToRows

        plan, schema = self.plan, t.StructType([c.as_field() for c in self._written.output])
        is_plain = all(isinstance(field.dataType, _SAME_IN_A_TABLE_BLOCK) for field in schema)
        if isinstance(plan, nodes.Scan) and is_plain and plan.table.schema.names == schema.names:
            return self.batches()
        return applied(ToRows(schema), "make rows", [self.batches()])

    def stored(self, is_eager: bool) -> Plan:
        """Return a leaf with the same rows. They are kept for as long as some plan holds it."""
        entry = CacheEntry(self._session, self._written, StorageLevel.MEMORY_AND_DISK)
        size = Estimates().size(self._written)
        if is_eager:
            with spark_errors():
                size = sum(each for each, _ in entry.rdd._run(actions.Consume(size_of)))
        return nodes.Batches(
            (), self._written.output, lambda: entry.rdd, lambda: size, "Checkpoint"
        )

    def _planner(self, in_driver: bool) -> Planner:
        self._session._check_running()
        return Planner(self._session, self._with_narrow_scans, in_driver)

    def _with_narrow_scans(self, plan: Plan) -> Plan:
        excluded = self._session.conf._excluded_rules
        plan = plan if "push_into_scans" in excluded else push_into_scans(plan)
        return plan if "prune_folders" in excluded else self._prune_folders(plan)

    def _in_driver(self, plan: Plan) -> Iterator[pa.RecordBatch]:
        planner = self._planner(in_driver=True)
        return planner.builder.batches(planner.lower(plan), self._written.output)

    def _first_rows(self) -> list[pa.RecordBatch] | None:
        """For a limit, compute only as many partitions as it takes."""
        projections, plan = list[nodes.Project](), self.plan
        while isinstance(plan, nodes.Project):
            projections.append(plan)
            plan = plan.child
        if not isinstance(plan, nodes.Limit) or plan.count is None or plan.offset:
            return None
        if isinstance(plan.child, nodes.Sort):
            return None
        planner = self._planner(in_driver=False)
        fragment = planner.first_rows(planner.lower(plan.child), plan.count)
        for projection in reversed(projections):
            fragment = planner.builder.project(fragment, projection.items)
        rdd = planner.builder.rdd(fragment, self._written.output)
        stage = rdd._plan(Result(actions.Consume(collect_batches)))
        found: list[pa.RecordBatch] = []
        done, wanted = 0, plan.count
        while wanted and done < stage.partitions:
            more = range(done, min(_TAKE_GROWTH * done or 1, stage.partitions))
            for batch in unpacked(rdd._submit(stage, more)):
                found.append(batch[:wanted])
                wanted -= len(found[-1])
            done = more.stop
        return found

    def _with_caches(self, plan: Plan) -> Plan:
        entry = self._session._caches.get(plan)
        if entry is None or entry is self._below:
            return plan.with_children(map(self._with_caches, plan.children))
        size = partial(Estimates().size, plan)
        return nodes.Batches((), plan.output, lambda: entry.rdd, size, "Cached")

    def _prune_folders(self, plan: Plan) -> Plan:
        if not (isinstance(plan, nodes.Filter) and isinstance(scan := plan.child, nodes.Scan)):
            return plan.with_children(map(self._prune_folders, plan.children))
        query = folders_query(scan, plan.condition) if scan.table.partition_columns else None
        if query is None:
            return plan
        try:
            batches = list(Execution(self._session, query)._in_driver(query))
        except JobFailed:  # The rows of that folder may never reach the condition that failed.
            return plan
        folders = [number for batch in batches for number in batch.column(0).to_pylist()]
        return plan.with_children([replace(scan, table=scan.table.pruned(folders))])


def _fits_the_driver(plan: Plan) -> bool:
    """Tell whether the rows are so few that a stage would cost more than the query."""
    if not _NEEDS_TASKS.isdisjoint(plan.kinds):
        return False
    rows = size = 0
    for node in plan.walk():
        if isinstance(node, nodes.LocalRows):
            rows, size = rows + len(node.batch), size + node.batch.nbytes
        elif isinstance(node, nodes.Range):
            rows += len(node.numbers)
        elif _places_rows(node):
            return False
    return rows <= _MOST_ROWS_IN_THE_DRIVER and size <= _MOST_BYTES_IN_THE_DRIVER


def _places_rows(node: Plan) -> bool:
    """Tell whether the order of the node's rows shows their partitions."""
    is_local_sort = isinstance(node, nodes.Sort) and not node.is_global
    return is_local_sort or (isinstance(node, nodes.Repartition) and bool(node.keys))


@contextmanager
def spark_errors() -> Iterator[None]:
    """Raise the class of error that PySpark raises for a query's failed job."""
    try:
        yield
    except ResultTooLarge as error:
        raise JobFailed(str(error)) from None
    except JobFailed as failure:
        cause = failure.__cause__
        if isinstance(failure, errors.PySparkException | JobCancelled) or cause is None:
            raise
        if isinstance(cause, errors.PySparkException) and isinstance(cause, JobFailed):
            raise cause from None
        if isinstance(cause, OSError | ResultTooLarge):
            raise
        raise errors.PythonException(str(failure)) from cause
