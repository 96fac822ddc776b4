"""Seeded schedules of everything that can go wrong. The cluster checks after every event."""

from collections import Counter
from dataclasses import replace

import pytest
from simulation import Cluster, Stage

from minispark.scheduler import events as m
from minispark.scheduler.dag_scheduler import Policy
from minispark.settings import Speculation

SEEDS = 1000
BATCHES = 10
STEPS = 150


class Schedule:
    def __init__(self, seed):
        speculation = Speculation(quantile=0.3, multiplier=1.5) if seed % 2 else None
        policy = Policy(slots=1 + seed // 2 % 4, attempts=1 + seed % 5, speculation=speculation)
        # Two seeds in seven keep to one host, as `local` does.
        self.is_spread = seed % 7 > 1
        policy = replace(policy, locality_wait=0.5 * (seed % 7 % 2), exclusion_seconds=seed % 11)
        self.cluster = Cluster(policy, seed, hosts=2 + seed % 7 // 5 if self.is_spread else 1)
        self.rng = self.cluster.rng
        # Only a job that reads all and ends well promises that an accumulator sees every row.
        self.has_whole_jobs = seed % 3 == 0
        self.stages, self.last_stages, self.dead = [], [], []
        for _ in range(self.rng.randint(1, 6)):
            stage = self.new_stage(barrier=self.rng.random() < 0.2)
            self.stages.append(stage)
            if self.rng.random() < 0.8:
                self.cluster.send(m.Hold(stage.id))

    def new_stage(self, barrier=False):
        rng, recent = self.rng, self.stages[-3:]
        parents = rng.sample(recent, min(len(recent), rng.choice([0, 1, 1, 1, 2, 2, 2])))
        cut = rng.randint(0, len(parents))
        widest = self.cluster.policy.slots + (rng.random() < 0.1) if barrier else 4
        return Stage(
            id=len(self.stages) + len(self.last_stages),
            partitions=rng.randint(1, widest),
            shuffled=tuple(parents[:cut]),
            cached=tuple(parents[cut:]),
            barrier=barrier,
            is_random=rng.random() < 0.5,
        )

    def run(self):
        weights = {
            self.complete: 40,
            self.start_executor: 10,
            self.tick: 5,
            self.submit: self.rng.choice([2, 6]),
            self.lose_output: self.rng.choice([0, 3, 10]),
            self.kill: self.rng.choice([0, 2, 5]),
            self.fail: self.rng.choice([0, 0, 2]),
            self.cancel: 0 if self.has_whole_jobs else 1,
            self.report_late: 2,
            self.release: 0.5,
            self.retire: self.is_spread,
            self.lose_host: self.is_spread,
            self.move_wall: self.is_spread,
            self.strand: 0.5,
        }
        self.submit()
        for step in self.rng.choices(list(weights), list(weights.values()), k=STEPS):
            step()
        self.cluster.walls.clear()
        self.cluster.drain()

    def submit(self):
        if self.last_stages and not self.has_whole_jobs and self.rng.random() < 0.4:
            stage = self.last_stages[-1]  # As `take` and `toLocalIterator` do.
        else:
            stage = self.new_stage()
            self.last_stages.append(stage)
        some = self.rng.choices(range(stage.partitions), k=self.rng.randint(0, 3))
        self.cluster.submit(stage, None if self.has_whole_jobs or self.rng.random() < 0.5 else some)

    def complete(self):
        for executor in self.one_of(self.cluster.running):
            self.cluster.complete(executor, has_read_inputs=self.rng.random() < 0.3)

    def fail(self):
        for executor in self.one_of(self.cluster.running):
            self.cluster.fail(executor)

    def kill(self):
        for executor in self.one_of(self.cluster.executors):
            self.dead += filter(None, [self.cluster.kill(executor)])

    def retire(self):
        for executor in self.one_of(self.cluster.executors & self.cluster.retired):
            self.cluster.kill(executor)
        for executor in self.one_of(self.cluster.executors):
            self.cluster.retire(executor)

    def lose_host(self):
        self.cluster.replace_host(self.rng.choice(self.cluster.hosts))

    def move_wall(self):
        pair = tuple(self.rng.sample(self.cluster.hosts, 2))
        self.cluster.walls = self.rng.choice([set(), {pair}, {pair, pair[::-1]}])

    def strand(self):
        for executor in self.one_of(self.cluster.running):
            self.cluster.send(m.Stranded(self.cluster.running[executor].attempt.id))

    def start_executor(self):
        if len(self.cluster.executors) < self.cluster.policy.slots:
            self.cluster.start_executor()

    def report_late(self):
        if self.dead:
            self.cluster.report_success(self.dead.pop(0))

    def lose_output(self):
        """One file, or as with a lost disk, one partition of every stage."""
        tracker, partition = self.cluster.scheduler.tracker, self.rng.randrange(3)
        for stage in self.stages if self.rng.random() < 0.4 else [self.rng.choice(self.stages)]:
            if tracker.has(stage, partition):
                self.cluster.lose(stage, partition)

    def cancel(self):
        for job in self.one_of(self.cluster.scheduler.jobs):
            self.cluster.send(m.Cancel(job, "cancelled"))

    def release(self):
        self.cluster.send(m.Release(self.rng.choice(self.stages).id))

    def tick(self):
        self.cluster.tick(self.rng.choice([0.01, 1, 30]))

    def one_of(self, choices):
        return [self.rng.choice(sorted(choices))] if choices else []

    def check_the_end(self):
        cluster = self.cluster
        assert set(cluster.verdicts) == set(cluster.submitted)
        for stage in self.stages:
            stored = cluster.scheduler.tracker[stage].outputs
            assert all((stage, partition) in cluster.counted for partition in stored)
        if self.has_whole_jobs and all(isinstance(v, m.Finish) for v in cluster.verdicts.values()):
            for stage in {stage for stage, _ in cluster.launched}:
                counted = [cluster.counted[stage, p] for p in range(stage.partitions)]
                assert sum(map(Counter, counted), Counter()) == stage.right_rows
        for stage in self.stages:
            cluster.send(m.Release(stage.id))
        assert not cluster.disk


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_failure_schedules(batch):
    verdicts = Counter()
    for seed in range(batch, SEEDS, BATCHES):
        schedule = Schedule(seed)
        try:
            schedule.run()
            schedule.check_the_end()
        except Exception as error:
            error.add_note(f"in Schedule({seed})")
            raise
        verdicts.update(map(type, schedule.cluster.verdicts.values()))
    # Failing every job would satisfy every other check.
    assert verdicts[m.Finish] > 2 * verdicts[m.Fail] > 0
