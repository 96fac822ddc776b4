"""The `ray` master on a real cluster of a head, two workers and a pool node."""

import json
import os
import subprocess
import sys

import pytest
import ray_programs
from ray_programs import CONFORMANCE, eventually

pytestmark = pytest.mark.full

ANSWERS = json.loads((CONFORMANCE / "answers.json").read_text())


@pytest.fixture(scope="module")
def ray_cluster(start_ray):
    from minispark.driverpool.local import cluster

    def with_our_cloud(*arguments, usual=cluster._autoscaler_config):
        config = usual(*arguments)
        config["provider"]["module"] = "ray_cloud.Cloud"
        return config

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cluster, "_autoscaler_config", with_our_cloud)
        patch.setenv("PYTHONPATH", os.path.dirname(ray_programs.__file__), prepend=os.pathsep)
        started = start_ray(workers=0, pool_size=1)
    for _ in range(2):  # One at a time: on a busy machine, a node that starts slowly gives up.
        started._wait_for([started.launch("worker", cores=1, memory_mb=2048, gpus=1)])
    return started


@pytest.fixture(scope="module")
def launch(ray_cluster):
    drivers = []

    def launch(name, folder, **variables):
        drivers.append(
            subprocess.Popen(
                [sys.executable, ray_programs.__file__, name, folder],
                env=os.environ | ray_cluster.client_environment() | variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
        )
        return drivers[-1]

    yield launch
    for driver in drivers:
        driver.kill()
        driver.communicate()


def outcome(driver):
    printed, errors = driver.communicate(timeout=280)
    assert driver.returncode == 0, errors
    return printed, errors


def marks(folder, word, driver):
    """The numbers in the names of the files by which tasks say how far they are."""
    assert driver.poll() is None, driver.communicate()[1]
    return [int(path.name.partition("-")[2]) for path in folder.glob(f"{word}-*")]


def processes_of(node):
    return node.keeper.find().children(recursive=True)


@pytest.fixture(scope="module")
def answers(launch, tmp_path_factory):
    printed, errors = outcome(launch("conformance", tmp_path_factory.mktemp("cases")))
    assert errors == ""
    return json.loads(printed)


@pytest.mark.parametrize("name", ANSWERS)
def test_conformance(answers, name):
    assert answers[name] == ANSWERS[name]


def test_barriers_locality_udp_and_tasks_that_crash_or_freeze(launch, tmp_path):
    outcome(launch("mishaps_over_udp", tmp_path))


def test_modules_and_files_reach_nodes_that_cannot_see_them(launch, tmp_path):
    outcome(launch("shipping", tmp_path))


def test_executors_hold_what_they_ask_for_and_follow_the_load(launch, tmp_path):
    outcome(launch("elasticity", tmp_path))


def test_the_dashboards_address_is_refused(ray_cluster, launch, tmp_path):
    address = ray_cluster.head.dashboard.removeprefix("http://")
    errors = launch("modest", tmp_path, RAY_ADDRESS=address).communicate(timeout=60)[1]
    assert "something else does, such as the dashboard" in errors


def test_executors_that_cannot_start_fail_the_job_with_the_cause(launch, tmp_path):
    outcome(launch("unwritable", tmp_path))


def test_reuse_with_a_shared_store(launch, tmp_path):
    assert "not shared" not in outcome(launch("reuse", tmp_path))[1]


def test_a_store_that_is_not_shared_is_reported(launch, tmp_path):
    assert "is not shared with the Ray node" in outcome(launch("unshared_store", tmp_path))[1]


def test_a_busy_application_makes_way_and_a_killed_one_leaves_nothing(
    ray_cluster, launch, tmp_path
):
    greedy = launch("greedy", tmp_path)
    eventually(lambda: len(marks(tmp_path, "started", greedy)) == 2)
    outcome(launch("modest", tmp_path))
    (tmp_path / "go").touch()
    eventually(lambda: len(marks(tmp_path, "hanging", greedy)) == 2)

    hanging = set(marks(tmp_path, "hanging", greedy))
    for worker in ray_cluster.nodes("worker"):  # So none is on the head or in the pool.
        assert len(hanging & {process.pid for process in processes_of(worker)}) == 1
    assert list(tmp_path.glob("scratch/*/host-0/*.blocks")) and list(tmp_path.glob("out/*"))
    greedy.kill()
    eventually(lambda: not any(os.path.exists(f"/proc/{pid}") for pid in hanging))
    eventually(lambda: not [*tmp_path.glob("scratch/*"), *tmp_path.glob("out/*")])


def test_a_worker_killed_during_a_shuffle_costs_only_recomputation(ray_cluster, launch, tmp_path):
    """It leaves the cluster a worker short, so it comes late."""
    driver = launch("node_loss", tmp_path)
    eventually(lambda: len(marks(tmp_path, "reducing", driver)) == 2)
    ray_cluster.kill_node(ray_cluster.nodes("worker")[0])
    (tmp_path / "killed").touch()
    printed, errors = outcome(driver)
    assert printed == "" and "marked dead" in errors


def test_the_autoscaler_adds_a_worker_for_an_executor_that_fits_nowhere(
    ray_cluster, launch, tmp_path
):
    from ray_cloud import offer_large_workers

    offer_large_workers(ray_cluster)
    outcome(launch("large", tmp_path))


LATE_ACTOR = """
import socket, ray, minispark
from minispark.driverpool.backend.actors import ActorConfig, MinisparkExecutor
sc = minispark.Context("ray")
with socket.socket() as gone:
    gone.bind(("127.0.0.1", 0))
    config = ActorConfig(f"127.0.0.1:{gone.getsockname()[1]}", b"s", minispark.__version__, 0, {})
    actor = ray.remote(MinisparkExecutor).options(num_cpus=0).remote()
    actor.run.remote(config, 0)
    ray.get(actor.__ray_ready__.remote())  # An actor answers its calls in order.
print(sc.range(10).sum())
"""


def test_an_actor_that_finds_its_driver_gone_adds_nothing_to_the_log(ray_cluster):
    environment = os.environ | ray_cluster.client_environment()
    command = [sys.executable, "-c", LATE_ACTOR]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)
    assert done.stdout == "45\n" and "Unhandled error" not in done.stderr, done.stderr
