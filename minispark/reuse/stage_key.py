"""Computes the three keys of a stage.

    code      its operators and functions, and those of the stages before it
    content   the code and the input, which together determine the rows in order
    layout    how the input and each shuffle are cut into partitions

The layout follows the number of cores and the input's size, and most results do not depend on it.
So it is a separate key, which counts only if the job can observe partition boundaries.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import astuple
from functools import cache

from ..plan import operators as op
from ..plan.program import ReadSplit, ReadStored
from ..plan.stages import Stage
from ..ports import Split, load
from ..serialization import Payload
from ..tracking.dependencies import Dependency
from ..tracking.static.fingerprint import fingerprint
from ..util.graph import parents_first
from .accumulators import UpdateTracker
from .code_key import StageCode, uses_accumulator
from .input_key import InputKey
from .key_hash import key_of

_LAYOUT_ONLY = (op.Union, op.Coalesce, op.Cartesian, op.RoundRobin)


class StageKey:
    """The keys of one stage. This object must not refer to the stage, or that is never freed."""

    def __init__(
        self,
        stage: Stage,
        upstream: Mapping[int, StageKey],
        environment: bytes,
        input_of: Callable[[op.Scan], InputKey],
        veto: str | None = None,
    ) -> None:
        self.site = stage.site
        self.program = program = stage.program
        self.upstream = upstream
        self.code = StageCode()
        self._environment = environment
        self.operators = [operator for operator, _ in program.entries]
        self.declarations = [o for o in self.operators if isinstance(o, op.Declaration)]
        self.declared = frozenset[Dependency]()
        self._labels = list(map(self._label, self.operators))
        self._action = None if veto else self._label_of_sink(stage)

        self.is_cache: bool = stage.is_cache
        self.visibility = stage.visibility
        self._veto = veto
        self._blocker_of_rows = self._own_blocker(stage) or next(
            filter(None, (parent.blocker for parent in upstream.values())), None
        )
        self.blocker: str | None = veto or self._blocker_of_rows
        """The reason why the stage cannot be reused, if the plan alone shows one."""

        # Hashing the input is not worth it for a stage that is not reusable anyway.
        self.inputs = {} if self.blocker else {at: input_of(s) for at, s in stage.scans.items()}
        for source in self.inputs.values():
            self.code.include(*source.prints.values())
        self.blocker = self.blocker or self.code.blocker
        self.all_inputs: frozenset[InputKey] = frozenset(self.inputs.values()).union(
            *(parent.all_inputs for parent in upstream.values())
        )
        self.reads_input: bool = bool(stage.scans) or any(
            parent.is_cache and parent.reads_input for parent in upstream.values()
        )
        self.follows_shuffle: bool = any(
            not parent.is_cache or parent.follows_shuffle for parent in upstream.values()
        )
        self.counting_caches: frozenset[int] = frozenset(
            position
            for position, parent in upstream.items()
            if parent.is_cache and (parent.tracker or parent.counting_caches)
        )
        """The positions of the caches that count into accumulators, or read such a cache.

        Their tasks run even for a reused task of this stage, so that each counts for itself.
        """
        self._compute_keys(stage)

        self.tracker: UpdateTracker | None = None
        if self.code.accumulators and not self.blocker:
            by_task = stage.is_cache or stage.action is not None
            self.tracker = UpdateTracker(self.content, self.code.accumulators, by_task)
        self.earlier_trackers: tuple[UpdateTracker, ...] = tuple(
            tracker
            for tracker in dict.fromkeys(
                tracker
                for parent in upstream.values()
                for tracker in (*parent.earlier_trackers, parent.tracker)
            )
            if tracker and not tracker.is_closed
        )

    @property
    def blocker_of_rows(self) -> str | None:
        """The blocker, unless it is only that the action must run."""
        return self._blocker_of_rows if self.blocker == self._veto else self.blocker

    @property
    def partial(self) -> op.Aggregate | None:
        root = self.operators[0]
        return root if isinstance(root, op.Aggregate) and root.partial else None

    @property
    def may_merge(self) -> bool:
        """Merging ahead of the reducers would hide the combiner's calls from an accumulator."""
        return self.partial is not None and not uses_accumulator(self.partial.combiner)

    def code_at(self, position: int) -> bytes:
        """Return the key of the code that gives the rows of one entry of the program."""
        return key_of(self._environment, self._codes[position])

    def content_at(self, position: int) -> bytes:
        """Return the key of the code and the input that give the rows of one entry."""
        return self._contents[position]

    def key_of_task(self, partition: int, split: Split | None = None) -> bytes:
        """Hash only what this task reads, so that the key survives changes to the rest of the
        input.
        """
        keys: dict[tuple[int, int], bytes] = {}
        for read in parents_first((0, partition), lambda at: self.program.inputs(*at), keys):
            position, part = read
            operator, inputs = self.operators[position], self.program.inputs(*read)
            if isinstance(operator, op.Union):
                keys[read] = keys[inputs[0]]
            elif isinstance(operator, ReadSplit):
                keys[read] = self.inputs[position].key_of_split(part, split)
            elif isinstance(operator, ReadStored):
                keys[read] = self._key_of_stored(position, part)
            else:
                may_see = isinstance(operator, op.Pipeline | op.Relational) and operator.is_indexed
                index = part if may_see else None
                parents = [keys[needed] for needed in inputs]
                keys[read] = key_of(self._labels[position], parents, index, None)
        return key_of(
            self._environment,
            keys[0, partition],
            self._action,
            partition if "partitionId" in self.code.names else None,
            # Accumulators are numbered across the whole stage.
            self.code_key if self.tracker else None,
        )

    def _key_of_stored(self, position: int, partition: int) -> bytes:
        parent, operator = self.upstream[position], self.operators[position]
        assert isinstance(operator, ReadStored)
        if parent.is_cache:
            if partition not in parent._cached_keys:
                parent._cached_keys[partition] = parent.key_of_task(partition)
            return parent._cached_keys[partition]
        return key_of(self._contents[position], parent.layout, _cuts(operator), partition)

    def _compute_keys(self, stage: Stage) -> None:
        self._cached_keys: dict[int, bytes] = {}
        self._contents: dict[int, bytes] = {}
        self._codes: dict[int, bytes] = {}
        codes = self._codes
        for position in self.program.parents_first():
            label, parents = self._labels[position], self.program.entries[position][1]
            code, content = [codes[p] for p in parents], [self._contents[p] for p in parents]
            if parent := self.upstream.get(position):
                code, content = [parent.code_key], [parent.content]
            elif source := self.inputs.get(position):
                content = [source.content]
            codes[position], self._contents[position] = key_of(label, code), key_of(label, content)
        whole = self._environment, self._action, self.code.sharing
        self.code_key: bytes = key_of(whole, codes[0])
        self.content: bytes = key_of(whole, self._contents[0])
        self.layout: bytes = key_of(
            stage.plain_partitions,
            list(map(_cuts, self.operators)),
            [source.layout for source in self.inputs.values()],
            [parent.layout for parent in self.upstream.values()],
        )

    def _label(self, operator: op.Operator) -> object:
        """Describe what an operator computes, leaving out how it partitions its rows."""
        match operator:
            case op.Declaration(values=values):
                return "declared", operator.files, values and self.code.add_function(values)
            case op.Pipeline(steps):
                return "steps", self.code.add_function(steps)
            case op.Aggregate(combiner, partial, of_totals):
                return "aggregate", self.code.add_function(combiner), partial, of_totals
            case ReadStored(_, written_by):
                return "stored", self._label(written_by)
            case op.Shuffle(partitioner):
                return "shuffle", None if operator.bucketed else fingerprint(partitioner).digest
            case op.Relational(function):
                code = self.code.add_function(function)
                return "query", code, sorted(operator.broadcast), _query_libraries()
            case op.Sort():
                return "sort", operator.ascending
            case op.Group() | op.Join() | op.SortWithin():
                return type(operator).__name__, astuple(operator)
        return type(operator).__name__

    def _label_of_sink(self, stage: Stage) -> object:
        """Describe the action, if any. Stored rows are the same whichever operator stores them."""
        sink = stage.program.sink
        if isinstance(sink, op.Shuffle):
            self.code.add_partitioner(sink.partitioner)
        return self.code.add_function(sink) if isinstance(sink, Payload) else None

    def _own_blocker(self, stage: Stage) -> str | None:
        if any(declaration.opts_out for declaration in self.declarations):
            return "noReuse() was called on it"
        if stage.barrier:
            return "it is a barrier stage"
        return self.code.blocker


@cache
def _query_libraries() -> list[str]:
    """The engine's own use of a library is not traced, and these two compute a query's values."""
    return [load("importlib.metadata:version")(name) for name in ("duckdb", "pyarrow")]


def _cuts(operator: op.Operator) -> object:
    match operator:
        case ReadStored(_, written_by):
            return _cuts(written_by)
        case op.Shuffle() | op.Sort() | op.Exchange():
            return operator.partitions
    return astuple(operator) if isinstance(operator, _LAYOUT_ONLY) else None
