"""Where retries go, and when a host is excluded."""

from itertools import permutations

import pytest
from simulation import Cluster, Stage

from minispark.scheduler import events as m
from minispark.scheduler.dag_scheduler import Policy
from minispark.scheduler.host_health import FAILURES_IN_A_ROW
from minispark.scheduler.placement import NEW_HOST_SECONDS


def cluster_of(hosts, slots=None, exclusion_seconds=60):
    policy = Policy(slots or hosts, attempts=4, exclusion_seconds=exclusion_seconds)
    return Cluster(policy, hosts=hosts)


def run(cluster, stage, sick=()):
    """Tasks fail at once on the sick hosts. Returns the verdict, and the number that failed."""
    job, failed = cluster.submit(stage), 0
    while cluster.running:
        executor = min(
            cluster.running,
            key=lambda e: (cluster.host_of[e] not in sick, cluster.running[e].attempt.id),
        )
        if cluster.host_of[executor] in sick:
            failed += 1
            cluster.fail(executor)
        else:
            cluster.complete(executor)
    return cluster.verdicts[job], failed


def busy_hosts(cluster):
    return sorted(cluster.host_of[executor] for executor in cluster.running)


def test_a_retry_waits_for_another_host_even_without_exclusions():
    cluster = cluster_of(2, exclusion_seconds=0)
    verdict, failed = run(cluster, Stage(0, 20), sick={0})
    assert isinstance(verdict, m.Finish) and (failed, cluster.excluded) == (19, [])


def test_a_task_that_fails_everywhere_tries_each_host_and_uses_all_its_attempts():
    verdict, failed = run(cluster_of(3), Stage(0, 1), sick={0, 1, 2})
    assert (failed, sorted(verdict.hosts)) == (4, [0, 1, 2])


def test_a_sick_host_is_excluded_for_longer_each_time():
    cluster = cluster_of(2)
    for id, (pause, failures) in enumerate(
        [(0, FAILURES_IN_A_ROW), (59, 0), (2, FAILURES_IN_A_ROW)]
    ):
        cluster.tick(pause)
        verdict, failed = run(cluster, Stage(id, 50), sick={0})
        assert isinstance(verdict, m.Finish) and failed == failures
    assert cluster.excluded == [(0, 60), (0, 120)]
    cluster.tick(121)
    cluster.submit(Stage(9, 2))
    assert busy_hosts(cluster) == [0, 1]


def test_failures_in_jobs_of_one_task_add_up():
    cluster = cluster_of(2)
    assert sum(run(cluster, Stage(id, 1), sick={0})[1] for id in range(20)) == FAILURES_IN_A_ROW


def test_a_bug_in_the_program_excludes_no_host():
    cluster = cluster_of(4)
    assert isinstance(run(cluster, Stage(0, 100), sick={0, 1, 2, 3})[0], m.Fail)
    cluster.submit(Stage(1, 4))
    assert (busy_hosts(cluster), cluster.excluded) == ([0, 1, 2, 3], [])


def test_failing_tasks_exclude_at_most_half_of_the_hosts():
    cluster = cluster_of(4)
    assert isinstance(run(cluster, Stage(0, 100), sick={0, 1, 2})[0], m.Finish)
    assert len(cluster.excluded) == 2


def test_an_excluded_host_is_used_when_there_is_no_other():
    cluster = cluster_of(2)
    run(cluster, Stage(0, 10), sick={0})
    assert isinstance(run(cluster, Stage(1, 2, barrier=True))[0], m.Finish)
    cluster.kill(2)
    assert isinstance(run(cluster, Stage(2, 3))[0], m.Finish)


def test_a_barrier_stage_starts_again_on_other_hosts():
    cluster = cluster_of(3)
    verdict, failed = run(cluster, Stage(0, 2, barrier=True), sick={0})
    assert isinstance(verdict, m.Finish) and failed == 1


@pytest.mark.parametrize("comes", [True, False])
def test_a_retry_waits_a_while_for_an_executor_on_a_second_host(comes):
    cluster = cluster_of(2)
    cluster.kill(2)
    cluster.send(m.HostsAvailable(2))
    cluster.submit(Stage(0, 1))
    cluster.fail(1)
    scheduler = cluster.scheduler
    assert not cluster.running
    assert (scheduler.executors_wanted(), scheduler.unwanted_hosts()) == ((2, 1), {0})
    cluster.start_executor(1) if comes else cluster.tick(NEW_HOST_SECONDS)
    assert (busy_hosts(cluster), scheduler.unwanted_hosts()) == ([int(comes)], set())


def shuffle(maps=12, reducers=12):
    return Stage(1, reducers, shuffled=(Stage(0, maps),))


def test_a_job_moves_to_one_side_of_a_firewall():
    cluster = cluster_of(2, slots=4)
    cluster.walls = {(0, 1), (1, 0)}
    assert isinstance(run(cluster, stage := shuffle())[0], m.Finish)
    assert len(cluster.excluded) == 1
    assert sum(each is not stage for each, _ in cluster.launched) == 12 + 6


def test_a_host_that_reaches_nobody_does_not_have_all_the_others_excluded():
    cluster = cluster_of(6)
    cluster.walls = {(0, peer) for peer in range(1, 6)}
    assert isinstance(run(cluster, shuffle(30, 30))[0], m.Finish)
    assert len(cluster.excluded) == 2 and cluster.excluded[-1][0] == 0


def test_a_job_that_cannot_avoid_the_firewall_fails_with_the_cause():
    cluster = cluster_of(2)
    cluster.walls = set(permutations(range(2)))
    maps = Stage(0, 2, barrier=True)
    assert run(cluster, Stage(1, 2, shuffled=(maps,)))[0].error == "no route"


def test_a_replaced_block_server_costs_no_output():
    cluster = cluster_of(2)
    cluster.submit(stage := shuffle(2, 1))
    for executor in list(cluster.running):
        cluster.complete(executor)
    attempt = cluster.running.pop(*cluster.running).attempt
    cluster.send(m.Unreachable(attempt.id, 1 - attempt.host, "refused", has_restarted=True))
    assert (cluster.launched[2:], cluster.excluded) == ([(stage, 0)] * 2, [])
