import pytest
from simulation import Cluster, Stage

from minispark.scheduler import events as m
from minispark.scheduler.dag_scheduler import Policy
from minispark.scheduler.pending_tasks import PendingTasks
from minispark.settings import Speculation


@pytest.fixture
def cluster():
    return Cluster(Policy(slots=2))


def held(cluster, *arguments, **options):
    stage = Stage(*arguments, **options)
    cluster.send(m.Hold(stage.id))
    return stage


def run(cluster, stage, partitions=None):
    """The job's verdict, and the tasks that it started."""
    before = len(cluster.launched)
    job = cluster.submit(stage, partitions)
    cluster.drain()
    return cluster.verdicts[job], cluster.launched[before:]


def executor_of(cluster, stage, partition):
    """Where that task's latest attempt runs."""
    attempts = (work.attempt for work in reversed(cluster.running.values()))
    return next(a.executor for a in attempts if (a.stage, a.partition) == (stage, partition))


def test_a_job_computes_only_the_cached_partitions_that_it_reads(cluster):
    cache = held(cluster, 0, 4)
    last = Stage(1, 4, cached=(cache,))
    assert run(cluster, last, [2])[1] == [(cache, 2), (last, 2)]


def test_a_partition_that_is_asked_for_twice_runs_once(cluster):
    last = Stage(0, 2)
    verdict, tasks = run(cluster, last, [1, 1])
    assert (set(verdict.results), tasks) == ({1}, [(last, 1)])


def test_jobs_share_a_stage_and_one_survives_the_others_cancellation(cluster):
    shuffle = held(cluster, 0, 4)
    first, second = (cluster.submit(Stage(id, 1, shuffled=(shuffle,))) for id in (1, 2))
    cluster.send(m.Cancel(first, "no longer wanted"))
    cluster.drain()
    assert cluster.verdicts[first].cancelled
    assert isinstance(cluster.verdicts[second], m.Finish)
    assert len(cluster.launched) == 4 + 1


def test_a_small_job_does_not_wait_for_a_large_one(cluster):
    cluster.submit(Stage(0, 50))
    small = Stage(1, 1)
    cluster.submit(small)
    cluster.complete(executor_of(cluster, cluster.launched[0][0], 0))
    assert cluster.launched[2] == (small, 0)


def test_a_loss_that_is_recomputed_alike_rolls_nothing_back(cluster):
    first = held(cluster, 0, 2)
    second = held(cluster, 1, 2, shuffled=(first,))
    run(cluster, Stage(2, 1, shuffled=(second,)))
    cluster.lose(first, 0)
    cluster.lose(second, 1)
    _, tasks = run(cluster, Stage(3, 1, shuffled=(second,)))
    assert [task for task in tasks if task[0] is not second and task[0].id < 3] == [(first, 0)]
    assert (second, 0) not in tasks


def test_a_changed_output_rolls_back_its_indirect_readers_and_no_others(cluster):
    """The last stage reads the random rows by two ways, and both must show the same run."""
    random = held(cluster, 0, 2, is_random=True)
    copy = held(cluster, 1, 2, cached=(random,))
    shuffle = held(cluster, 2, 2, cached=(copy,))
    run(cluster, Stage(3, 1, shuffled=(shuffle,)))
    cluster.lose(random, 0)
    verdict, tasks = run(cluster, last := Stage(4, 1, shuffled=(shuffle,), cached=(random,)))
    assert isinstance(verdict, m.Finish)
    assert tasks == [(last, 0), (random, 0), (copy, 0), (shuffle, 0), (last, 0)]


def test_rows_that_no_longer_fit_with_those_delivered_are_refused(cluster):
    random = held(cluster, 0, 2, is_random=True)
    last = Stage(1, 3, shuffled=(random,))
    run(cluster, last, [0])
    cluster.lose(random, 1)
    for partition in (1, 2):
        assert "came out differently" in run(cluster, last, [partition])[0].error


def test_a_block_that_is_lost_every_time_fails_the_job(cluster):
    shuffle = held(cluster, 0, 1)
    job = cluster.submit(Stage(1, 1, shuffled=(shuffle,)))
    for _ in range(4):
        cluster.complete(*cluster.running)
        cluster.lose(shuffle, 0)
        cluster.complete(*cluster.running)
    assert "partition 0 of the stage at job.py:1 was lost each time" in cluster.verdicts[job].error


def test_one_failure_starts_a_whole_barrier_stage_again(cluster):
    barrier = held(cluster, 0, 2, barrier=True)
    cluster.submit(Stage(1, 2, cached=(barrier,)))
    cluster.complete(executor_of(cluster, barrier, 0))
    cluster.kill(executor_of(cluster, barrier, 1))
    cluster.drain()
    assert cluster.launched[:4] == [(barrier, 0), (barrier, 1)] * 2


def test_a_running_barrier_stage_is_not_half_freed_while_no_job_needs_it():
    cluster = Cluster(Policy(slots=5, attempts=2))
    barrier = held(cluster, 0, 2, barrier=True)
    reader = held(cluster, 1, 1, shuffled=(barrier,))
    cluster.submit(Stage(2, 1, shuffled=(reader,)))
    for partition in range(2):
        cluster.complete(executor_of(cluster, barrier, partition))
    # Another job starts the barrier stage again, and goes away.
    cluster.lose(barrier, 0)
    job = cluster.submit(other := Stage(3, 1, shuffled=(barrier,)))
    cluster.complete(executor_of(cluster, other, 0))
    cluster.send(m.Cancel(job, "no longer wanted"))
    cluster.complete(executor_of(cluster, barrier, 0))
    cluster.complete(executor_of(cluster, reader, 0), has_read_inputs=True)
    # An unrelated failure makes every job work out afresh what it needs.
    cluster.submit(Stage(5, 1, cached=(unrelated := Stage(4, 1, barrier=True),)))
    cluster.fail(executor_of(cluster, unrelated, 0))

    cluster.send(m.Release(barrier.id))
    verdict, tasks = run(cluster, Stage(6, 1, shuffled=(barrier,)))
    assert isinstance(verdict, m.Finish)
    assert (barrier, 0) not in tasks


def test_a_barrier_stage_wider_than_the_cluster_is_refused(cluster):
    verdict, tasks = run(cluster, Stage(1, 3, cached=(Stage(0, 3, barrier=True),)))
    assert "needs 3 executors at once, and there are 2" in verdict.error
    assert not tasks


def test_a_straggler_is_copied_once_it_is_late_and_the_first_result_wins():
    cluster = Cluster(Policy(slots=3, speculation=Speculation(quantile=0.5, multiplier=3)))
    stage = Stage(0, 2)
    job = cluster.submit(stage)
    cluster.tick(10)
    cluster.complete(executor_of(cluster, stage, 0))
    cluster.tick(19)
    assert len(cluster.launched) == 2
    cluster.tick(2)
    cluster.tick(100)
    assert cluster.launched[2:] == [(stage, 1)]
    cluster.complete(executor_of(cluster, stage, 1))
    assert isinstance(cluster.verdicts[job], m.Finish)
    assert [work.attempt.abandoned for work in cluster.running.values()] == [True]


def revise(cluster, stage, partition, partitions):
    """That task reports, and the stage gives all its tasks new work."""
    attempt = cluster.running.pop(executor_of(cluster, stage, partition)).attempt
    stage.partitions = partitions
    cluster.send(m.Revised(attempt.id))


@pytest.mark.parametrize("partitions", [1, 3, 5])
def test_a_revised_stage_starts_again_and_keeps_nothing_of_its_old_tasks(cluster, partitions):
    shuffle = held(cluster, 0, 3)
    job = cluster.submit(Stage(1, 2, shuffled=(shuffle,)))
    cluster.complete(executor_of(cluster, shuffle, 0))
    before = len(cluster.launched)
    revise(cluster, shuffle, 1, partitions)
    cluster.drain()
    assert isinstance(cluster.verdicts[job], m.Finish)
    again = [partition for stage, partition in cluster.launched[before:] if stage is shuffle]
    assert sorted(again) == list(range(partitions))


def test_a_revised_last_stage_gives_only_the_results_of_its_new_tasks(cluster):
    last = Stage(0, 4)
    job = cluster.submit(last)
    cluster.complete(executor_of(cluster, last, 0))
    before = len(cluster.launched)
    revise(cluster, last, 1, 2)
    cluster.submitted[job] = last, range(2)
    cluster.drain()
    assert len(cluster.verdicts[job].results) == 2
    assert sorted(partition for _, partition in cluster.launched[before:]) == [0, 1]


def test_the_revision_of_an_abandoned_attempt_changes_nothing(cluster):
    shuffle = held(cluster, 0, 2)
    job = cluster.submit(Stage(1, 1, shuffled=(shuffle,)))
    late = executor_of(cluster, shuffle, 1)
    revise(cluster, shuffle, 0, 2)
    cluster.complete(executor_of(cluster, shuffle, 0))
    cluster.send(m.Revised(cluster.running.pop(late).attempt.id))
    cluster.drain()
    assert isinstance(cluster.verdicts[job], m.Finish)
    assert cluster.launched.count((shuffle, 0)) == 2


def test_tasks_that_are_known_to_be_quick_start_last():
    maps = Stage(1, 4)
    maps.is_quick = lambda partition: partition != 2
    pending = PendingTasks([(Stage(2, 1, shuffled=(maps,)), 0)], lambda *task: False)
    assert [partition for _, partition in pending.ready] == [2, 0, 1, 3]
