"""A make-believe cluster that carries out the scheduler's commands on real rows, and checks them.

A row is a number. A stage passes on every row that it reads, and gives each a tag that decides
which task of a shuffle's reader takes it. A random stage tags afresh on every attempt, so mixing
two of its runs loses some rows and doubles others.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from minispark.scheduler import events as m
from minispark.scheduler.dag_scheduler import ATTEMPTS_AFTER_LOSS, Scheduler

SOURCE_ROWS = 3


@dataclass(eq=False)
class Stage:
    id: int
    partitions: int
    shuffled: tuple = ()
    """Every task reads a share of all of these stages' outputs."""
    cached: tuple = ()
    """The partitions of these stages, end to end, are dealt out to the tasks."""
    barrier: bool = False
    is_provisional = False
    is_random: bool = False
    site: str = "job.py:1"

    def __repr__(self):
        return f"Stage{self.id}"

    @property
    def parents(self):
        return (*self.shuffled, *self.cached)

    def cached_inputs(self, partition):
        inputs = [(stage, p) for stage in self.cached for p in range(stage.partitions)]
        return inputs[partition :: self.partitions]

    def is_quick(self, partition):
        return False

    def needs(self, partition):
        yield from ((stage, None) for stage in self.shuffled)
        yield from ((s, None if s.barrier else p) for s, p in self.cached_inputs(partition))

    def own_rows(self, partition):
        first = (100 * self.id + partition) * SOURCE_ROWS
        return [] if self.parents else list(range(first, first + SOURCE_ROWS))

    @cached_property
    def right_rows(self):
        own = Counter(row for p in range(self.partitions) for row in self.own_rows(p))
        return sum((parent.right_rows for parent in self.parents), own)


@dataclass(eq=False)
class File:
    tagged_rows: tuple
    lineage: frozenset
    """The (stage, partition, checksum) of everything that went into it."""
    host: int = 0


@dataclass
class Running:
    attempt: m.Attempt
    inputs: dict = field(default_factory=dict)


class Cluster:
    def __init__(self, policy, seed=0, hosts=1):
        self.scheduler = Scheduler(policy)
        self.policy = policy
        self.rng = random.Random(seed)
        self.now = 0.0
        self.executors = set()
        self.hosts = list(range(hosts))
        self.host_of = {}
        self.retired = set()
        self.walls = set()
        """The (reader, peer) pairs of hosts between which no block can be fetched."""
        self.excluded = []
        self.running = {}
        self.launched = []
        self.disk = set()
        self.submitted = {}
        self.verdicts = {}
        self.delivered = {}
        self.counted = {}
        self.failures = Counter()
        self._updates = {}
        self._executors_started = 0
        for _ in range(policy.slots):
            self.start_executor()

    # What can happen

    def submit(self, stage, partitions=None):
        job = len(self.submitted)
        self.submitted[job] = stage, range(stage.partitions) if partitions is None else partitions
        self.send(m.Submit(job, *self.submitted[job]))
        return job

    def start_executor(self, host=None):
        if host is None:
            host = self.hosts[self._executors_started % len(self.hosts)]
        self._executors_started += 1
        self.host_of[self._executors_started] = host
        self.executors.add(self._executors_started)
        self.send(m.ExecutorUp(self._executors_started, host))

    def kill(self, executor):
        self.executors.remove(executor)
        if (work := self.running.pop(executor, None)) and executor not in self.retired:
            self._note_failure("died", work.attempt)
        self.send(m.ExecutorDown(executor, "died"))
        return work

    def retire(self, executor):
        self.retired.add(executor)
        self.send(m.Retire(executor))

    def replace_host(self, host):
        """It goes with its executors and files, and an empty one takes its place."""
        for executor in sorted(self.executors):
            if self.host_of[executor] == host:
                self.kill(executor)
        self.hosts[self.hosts.index(host)] = max(self.hosts) + 1
        self.disk -= {file for file in self.disk if file.host == host}
        self.send(m.HostDown(host))
        stages = {stage for stage, _ in self.launched}
        assert all(
            o.host != host for s in stages for o in self.scheduler.tracker[s].outputs.values()
        )

    def fail(self, executor):
        attempt = self.running.pop(executor).attempt
        self._note_failure("raised", attempt)
        self.send(m.Raised(attempt.id, "raised"))

    def lose(self, stage, partition):
        self.disk.discard(self.scheduler.tracker[stage].outputs[partition].value)

    def complete(self, executor, has_read_inputs=False):
        """The attempt succeeds, or finds that one of its inputs is gone."""
        work = self.running.pop(executor)
        tracker, attempt = self.scheduler.tracker, work.attempt
        for task, output in {} if has_read_inputs else work.inputs.items():
            is_stored = tracker[task[0]].outputs.get(task[1]) == output
            if is_stored and (attempt.host, output.host) in self.walls:
                self._note_failure("unreachable", attempt)
                self.send(m.Unreachable(attempt.id, output.host, "no route"))
                return
            if output.value not in self.disk:
                stored = tracker.stored_on(output.host)
                also = [(s, p) for s, p in stored if tracker[s].outputs[p].value not in self.disk]
                self.failures.update(("lost", *lost) for lost in {task, *also})
                self.send(m.InputLost(attempt.id, *task, output, "gone", also))
                return
        self.report_success(work)

    def report_success(self, work):
        attempt = work.attempt
        stage, partition = attempt.stage, attempt.partition
        rows = stage.own_rows(partition)
        for parent in stage.shuffled:
            for part in range(parent.partitions):
                tagged = work.inputs[parent, part].value.tagged_rows
                rows += (row for row, tag in tagged if tag % stage.partitions == partition)
        for task in stage.cached_inputs(partition):
            rows += (row for row, _ in work.inputs[task].value.tagged_rows)
        tagged = tuple((row, self.rng.randrange(60) if stage.is_random else row) for row in rows)
        lineage = frozenset().union(
            *({(*task, o.checksum), *o.value.lineage} for task, o in work.inputs.items())
        )
        host = self.host_of[attempt.executor]
        file, updates = File(tagged, lineage, host), b"%d" % attempt.id
        if not self._is_last(stage):
            self.disk.add(file)
        self._updates[updates] = (stage, partition), rows
        self.send(m.Succeeded(attempt.id, m.Output(host, file, hash(tagged), len(rows)), updates))

    def tick(self, seconds):
        self.now += seconds
        self.send(m.Tick())

    def drain(self):
        """Let everything run to its end, with no further failure."""
        for executor in sorted(self.executors & self.retired):
            self.kill(executor)
        while len(self.executors) < self.policy.slots:
            self.start_executor()
        for _ in range(5000):
            if not self.running:
                return
            self.complete(min(self.running, key=lambda e: self.running[e].attempt.id))
        raise AssertionError("the jobs never end")

    def _note_failure(self, how, attempt):
        self.failures[how, attempt.stage, attempt.partition] += not attempt.abandoned

    def _is_last(self, stage):
        return any(stage is last for last, _ in self.submitted.values())

    # Commands

    def send(self, event):
        commands = self.scheduler.handle(event, self.now)
        for command in commands:
            match command:
                case m.Launch(attempt):
                    self._launch(attempt)
                case m.Abandon(attempt):
                    assert self.running[attempt.executor].attempt is attempt
                case m.Discard(outputs):
                    self.disk -= {output.value for output in outputs}
                case m.Accumulate(updates):
                    task, rows = self._updates[updates]
                    assert task not in self.counted, "an accumulator counts a task twice"
                    self.counted[task] = rows
                case m.StageStored(stage):
                    assert self.scheduler.tracker.has(stage, None)
                case m.Excluded():
                    self.excluded.append((command.host, command.seconds))
                case m.Finish() | m.Fail():
                    assert command.job not in self.verdicts
                    self.verdicts[command.job] = command
                    self._check_verdict(command)
        starts = Counter(c.attempt.stage for c in commands if isinstance(c, m.Launch))
        for stage, count in starts.items():
            assert not stage.barrier or count == stage.partitions, "a barrier stage starts in part"
        self._check_invariants()

    def _launch(self, attempt):
        tracker = self.scheduler.tracker
        assert attempt.executor in self.executors - set(self.running) - self.retired
        assert attempt.job not in self.verdicts
        assert not tracker.has(attempt.stage, attempt.partition), "a stored task runs again"
        work = self.running[attempt.executor] = Running(attempt)
        for parent, part in attempt.stage.needs(attempt.partition):
            for p in range(parent.partitions) if part is None else [part]:
                work.inputs[parent, p] = tracker[parent].outputs[p]
        self.launched.append((attempt.stage, attempt.partition))

    # Checks

    def _check_verdict(self, verdict):
        stage, partitions = self.submitted[verdict.job]
        if isinstance(verdict, m.Fail):
            limits = {"raised": self.policy.attempts}
            has_cause = (
                verdict.cancelled
                or ("came out differently" in verdict.error and stage in self.delivered)
                or ("barrier" in verdict.error and widest_barrier(stage) > self.policy.slots)
                or any(n >= limits.get(k[0], ATTEMPTS_AFTER_LOSS) for k, n in self.failures.items())
            )
            assert has_cause, verdict
            return
        assert set(verdict.results) == set(partitions)
        assert all((stage, partition) in self.counted for partition in partitions)
        files = self.delivered.setdefault(stage, {})
        files.update({p: output.value for p, output in verdict.results.items()})
        lineage = frozenset().union(*(file.lineage for file in files.values()))
        assert len({entry[:2] for entry in lineage}) == len(lineage), "two runs are mixed"
        rows = Counter(row for file in files.values() for row, _ in file.tagged_rows)
        assert rows <= stage.right_rows, "rows are doubled"
        assert len(files) < stage.partitions or rows == stage.right_rows, "rows are lost"

    def _check_invariants(self):
        scheduler = self.scheduler
        attempts = [work.attempt for work in self.running.values()]
        assert set(scheduler.attempts.values()) == set(attempts)
        assert set(scheduler.jobs) == set(self.submitted) - set(self.verdicts)
        live = Counter((a.stage, a.partition) for a in attempts if not a.abandoned)
        for (stage, _), copies in live.items():
            assert copies <= (2 if self.policy.speculation and not stage.barrier else 1)
        assert scheduler.jobs or not live, "a task outlives every job"
        is_whole = len(self.executors - self.retired) == self.policy.slots
        assert attempts or not scheduler.jobs or not is_whole, "a job hangs"
        stages = {stage for stage, _ in self.launched}
        known = {o.value for stage in stages for o in scheduler.tracker[stage].outputs.values()}
        assert self.disk <= known, "a file is leaked"


def widest_barrier(stage):
    return max([stage.partitions * stage.barrier, *map(widest_barrier, stage.parents)])
