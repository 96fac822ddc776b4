"""Driver pools on one real cluster: a head, two workers, and pool nodes that fit three jobs."""

import ipaddress
import itertools
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from pages import data_in
from pool_support import Held, as_json, importing_ray, minispark, until

from minispark.advisor.optimizer import advise
from minispark.advisor.workload import Workload, WorkloadPart

pytestmark = pytest.mark.full

ON = ("--cluster", "team")
VCORES, MB = 3, 1536
SUM = """
import pyspark
from helper import double
sc = pyspark.SparkContext()
print(sc.master, sc.parallelize(range(100), 2).map(double).sum())
"""
WORD_COUNT = """
import json, sys, psutil, pyspark
sc = pyspark.SparkContext()
# Both nodes must take tasks for blocks to travel, however slowly their executors start.
sc.range(2, numSlices=2).barrier().mapPartitions(list).collect()
words = sc.textFile("logs").flatMap(str.split)
counts = words.map(lambda word: (word, 1)).reduceByKey(lambda a, b: a + b, 4).collectAsMap()
on_udp = {socket.pid for socket in psutil.net_connections("udp")}
workers = [psutil.Process(int(pid)).children(recursive=True) for pid in sys.argv[1:]]
has_udp = [any(process.pid in on_udp for process in each) for each in workers]
print(json.dumps([sc.master, has_udp, counts, sc.metrics()]))
"""


@pytest.fixture(scope="module")
def team(clusters_folder):
    from minispark.driverpool import Cluster

    minispark(
        *("cluster", "create", "team", "--workers", 2, "--worker-vcores", 1),
        *("--driver-pool-size", 1, "--driver-pool-vcores", VCORES, "--driver-pool-memory-mb", MB),
        env=os.environ | {"MINISPARK_TRANSPORT": "of the maker, and of no job"},
    )
    yield Cluster("team")
    if "team" in Cluster.names():
        Cluster("team").delete()


@pytest.fixture
def hold(team, tmp_path):
    numbers = itertools.count()
    yield lambda **options: Held(team, tmp_path / str(next(numbers)), **options)
    for job in team.jobs():
        if not job.has_ended:
            team.kill(job.id)
    team.limit(None)
    team.resize(1)


def nodes(team, role):
    return [node for node in team.describe()["nodes"] if node["role"] == role]


def processes(node):
    import psutil

    keeper = psutil.Process(node["pid"])
    return [keeper, *keeper.children(recursive=True)]


def named(node, title):
    return [process for process in processes(node) if title in command_line(process)]


def command_line(process):
    import psutil

    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


def is_alive(process):
    from minispark.driverpool.processes import is_alive

    return is_alive(process)


def get(url):
    from minispark.driverpool.connection import request

    return request("GET", url, None, None)


def test_a_cluster_stays_on_loopback_and_wants_its_token(team, clusters_folder):
    (listed,) = as_json("cluster", "list")
    assert listed == as_json("cluster", "describe", "team")
    assert (listed["state"], listed["pool"]["size"]) == ("RUNNING", 1)
    assert sorted(node["role"] for node in listed["nodes"]) == ["head", "pool", *["worker"] * 2]
    sockets = [
        socket
        for node in listed["nodes"]
        for process in processes(node)
        if is_alive(process)
        for socket in process.net_connections("inet")
    ]
    assert len(sockets) > 10
    for socket in sockets:
        assert ipaddress.ip_address(socket.laddr.ip.removeprefix("::ffff:")).is_loopback, socket
    assert get(listed["dashboard"] + "/api/jobs/")[0] == 401
    head = processes(nodes(team, "head")[0])[0].environ()
    assert (Path(head["HOME"]) / "ray_bootstrap_config.yaml").exists()
    assert head["RAY_USAGE_STATS_ENABLED"] == "0"
    assert head["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
    assert (clusters_folder / "team").stat().st_mode & 0o077 == 0
    assert "already exists" in minispark("cluster", "create", "team", code=1).stderr


@pytest.mark.parametrize("given", ["127.0.0.1:{}", "localhost:{}", "auto", "unrecorded"])
def test_a_script_that_imported_ray_first_reaches_a_cluster_on_loopback(team, given, tmp_path):
    described = team.describe()
    address = described["address"]
    variables = {"RAY_ADDRESS": given.format(address.rpartition(":")[2])}
    if given == "unrecorded":
        variables = described["environment"] | {"MINISPARK_CLUSTERS_DIR": str(tmp_path)}
    script = importing_ray(running=[address]) + (
        "import minispark\nprint(minispark.Context('ray').range(100, numSlices=2).sum())"
    )
    env = os.environ | variables
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=env, timeout=120) == b"4950\n"
    )


def test_entries_stay_off_the_drivers_command_line(team, tmp_path):
    (script := tmp_path / "job.py").write_text(
        "import psutil, pyspark\n"
        "print(pyspark.SparkConf().get('my.key'), 'hunter2' in str(psutil.Process().cmdline()))"
    )
    job = team.submit(str(script), memory_mb=256, conf={"my.key": "hunter2"})
    assert (team.wait(job.id).state, team.logs(job.id).split()) == ("DONE", ["hunter2", "False"])


def test_output_that_would_go_with_its_node_fails_the_job(team, hold, tmp_path):
    (script := tmp_path / "moved.py").write_text("open(__file__ + '.out', 'w').close()")
    blocker = hold(vcores=VCORES)
    blocker.running()
    job = team.submit(str(script), memory_mb=256)
    script.unlink()  # The node now lacks the script, so the job runs from a copy.
    blocker.finish()
    ended = team.wait(job.id)
    assert (ended.state, ended.exit_code) == ("ERROR", 1)
    kept = re.search(r"temporary folder, (\S+) on node", ended.message)[1]
    assert Path(f"{kept}{script}.out").exists()
    shutil.rmtree(kept)


def test_a_job_shows_its_name_its_error_and_its_page(team, tmp_path):
    (script := tmp_path / "job.py").write_text(
        "import pyspark\nsc = pyspark.SparkContext(appName='Nightly \\x1b[2J')\n"
        "sc.range(1).map(lambda n: 1 / n).count()"
    )
    job = team.submit(script, conf={"spark.app.name": "Given"})
    assert (job.name, job.page) == ("Given", None)
    job = team.wait(job.id)
    assert job.error == "JobFailed: ZeroDivisionError: division by zero"
    for command in (["list"], ["describe", job.id]):
        said = minispark("jobs", *command).stdout
        assert "Nightly  [2J" in said and job.error in said and job.page in said
    data = data_in(get(job.page)[1].decode())
    assert data["state"] == "failed" and "the record was: 0" in data["failures"][0]["text"]
    script.write_text("import missing_package")
    job = team.wait(team.submit(script).id)
    assert (job.name, job.page) == ("job.py", None) and job.error.startswith("ModuleNotFoundError")


def test_logs_follow_a_job_to_its_end(hold):
    held = hold()
    command = [sys.executable, "-m", "minispark", "jobs", "logs", "--follow", held.id]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as following:
        assert following.stdout.readline() == "holding\n"
        held.finish()
        assert (following.stdout.read(), following.wait()) == ("let go\n", 0)


def test_submit_streams_both_outputs_and_returns_the_exit_code(team, tmp_path):
    (tmp_path / "job.py").write_text(
        "import sys\nprint(sys.argv[1:], open('in.txt').read())\nprint('x' * 300_000)\n"
        "print('warned', file=sys.stderr)\nopen('out.txt', 'w').write('kept')\nsys.exit(7)\n"
    )
    (tmp_path / "in.txt").write_text("é")
    size = ("--driver-required-memory-mb", 200, "--driver-required-vcores", 2)
    words = ("submit", *ON, *size, "--driver-memory", "1g", "job.py", "a b", "--async")
    done = minispark(*words, code=7, cwd=tmp_path)
    assert done.stdout == f"['a b', '--async'] é\n{'x' * 300_000}\n"
    assert "warned" in done.stderr
    assert (tmp_path / "out.txt").read_text() == "kept"
    job = as_json("jobs", "list", *ON)[-1]
    assert job == as_json("jobs", "describe", job["id"], *ON)
    assert [job[key] for key in ("state", "exit_code", "vcores", "memory_mb")] == [
        "ERROR",
        7,
        2,
        200,
    ]
    assert "warned" in minispark("jobs", "logs", job["id"], *ON).stdout
    minispark("jobs", "wait", job["id"], *ON, code=7)
    assert "no job 'nope'" in minispark("jobs", "wait", "nope", *ON, code=1).stderr


def test_a_pool_job_on_ray_over_udp_with_reuse_is_right_before_and_after_an_append(team, tmp_path):
    (tmp_path / "count.py").write_text(WORD_COUNT)
    (tmp_path / "logs").mkdir()
    choose = random.Random(11)
    expected = Counter()

    def append(name):
        words = [f"word{choose.randrange(3000)}" for _ in range(10_000)]
        expected.update(words)
        with open(tmp_path / "logs" / name, "a") as file:
            return file.write("".join(f"{word}\n" for word in words))

    def run():
        flags = ("--conf", "minispark.transport=udp", "--reuse", "store", "--num-executors", 2)
        size = ("--driver-required-memory-mb", 512, "--driver-required-vcores", 1)
        workers = [node["pid"] for node in nodes(team, "worker")]
        done = minispark("submit", *ON, *flags, *size, "count.py", *workers, cwd=tmp_path)
        master, has_udp, counts, metrics = json.loads(done.stdout)
        assert (master, has_udp, counts) == ("ray", [True, True], expected)
        assert team.jobs()[-1].node == nodes(team, "pool")[0]["id"]
        return metrics

    written = sum(append(f"{day}.txt") for day in range(4))
    first = run()
    assert (first["input_bytes"], first["tasks_reused"]) == (written, 0)
    assert first["transport_bytes"] > 0
    appended = append("4.txt")
    second = run()
    assert second["tasks_reused"] > 0
    assert second["input_bytes"] == appended


@pytest.mark.parametrize("mode", ["cluster", "client"])
def test_the_other_deploy_modes_run_executors_on_the_workers(team, tmp_path, mode):
    (tmp_path / "sum.py").write_text(SUM)
    (tmp_path / "helper.py").write_text("def double(x):\n    return 2 * x\n")
    before = len(team.jobs())
    done = minispark(
        "submit", *ON, "--deploy-mode", mode, "--num-executors", 1, tmp_path / "sum.py"
    )
    assert done.stdout == "ray 9900\n"
    assert "ignoring" not in done.stderr
    workers = [node["id"] for node in nodes(team, "worker")]
    assert [job.node in workers for job in team.jobs()[before:]] == [True] * (mode == "cluster")


def test_the_smallest_tag_admits_a_driver_that_then_fits(team, tmp_path):
    tag = advise(Workload([WorkloadPart("all", work=1e6, rows=1000, input_bytes=10**6)], []))
    (tmp_path / "tag.json").write_text(tag.to_json())
    (tmp_path / "sum.py").write_text(SUM + "print(sc._settings.grid_parallelism)")
    (tmp_path / "helper.py").write_text("def double(x):\n    return 2 * x\n")
    done = minispark("submit", *ON, "--tag", "tag.json", "sum.py", cwd=tmp_path)
    assert done.stdout == f"ray 9900\n{tag.partitions}\n"
    assert team.jobs()[-1].memory_mb == tag.driver_memory_mb + 128


def test_a_job_that_can_never_fit_is_refused_with_the_sizes(team, tmp_path):
    (tmp_path / "job.py").touch()
    before = team.jobs()
    size = ("--driver-required-memory-mb", 9999, "--driver-required-vcores", 1)
    refusal = minispark("submit", *ON, *size, "--async", tmp_path / "job.py", code=1)
    assert "9999 MB" in refusal.stderr
    assert f"{MB} MB" in refusal.stderr
    assert not refusal.stdout
    assert team.jobs() == before


@pytest.mark.timeout(900)  # Ray starts a node's jobs one by one, and slowly on a busy machine.
def test_twenty_jobs_at_once_finish_and_never_oversubscribe_the_pool(team, tmp_path):
    # Each driver says for itself when it ran, and under which node's keeper.
    (tmp_path / "job.py").write_text(
        "import json, os, sys, time, psutil\nbegan = time.time()\ntime.sleep(0.2)\n"
        "while not os.path.exists(sys.argv[1]):\n    time.sleep(0.05)\n"
        "print(json.dumps([began, time.time(), [p.pid for p in psutil.Process().parents()]]))\n"
    )
    choose = random.Random(8).choice
    mixed = [(1, 512)] * 4 + [(1, 256), (2, 512), (1, 1024), (3, MB)]
    sizes = [(1, 512)] * 3 + [choose(mixed) for _ in range(17)]
    assert len(set(sizes)) > 3

    def submit(size):
        script, gate = tmp_path / "job.py", tmp_path / "go"
        return team.submit(script, [gate], vcores=size[0], memory_mb=size[1]).id

    with ThreadPoolExecutor(20) as threads:
        ids = [*threads.map(submit, sizes[:3])]
        ids += threads.map(submit, sizes[3:])
    try:
        until(lambda: all(team.job(job).state == "RUNNING" for job in ids[:3]))
        status = team.status()
    finally:
        (tmp_path / "go").touch()
    assert (status.allocated_containers, status.pending_containers) == (3, 17)
    assert [team.wait(job, timeout=240).state for job in ids] == ["DONE"] * 20
    runs = [json.loads(team.logs(job)) for job in ids]
    (pool,), (head,) = nodes(team, "pool"), nodes(team, "head")
    for moment, _, parents in runs:
        assert pool["pid"] in parents
        assert head["pid"] not in parents
        along = [size for size, run in zip(sizes, runs, strict=True) if run[0] <= moment < run[1]]
        assert sum(vcores for vcores, _ in along) <= VCORES
        assert sum(memory for _, memory in along) <= MB
    assert team.status().available_mb == MB


def test_the_queue_survives_its_holder_and_a_killed_pending_job_never_starts(team, hold):
    minispark("pool", "limit", "--max-concurrent-jobs", 1, *ON)
    first = hold(memory_mb=500).running()
    killed, last = hold(memory_mb=100), hold(memory_mb=100)
    assert "max-concurrent-jobs is 1" in last.job.message
    status = as_json("pool", "status", *ON)
    assert (status["size"], status["PendingContainers"], status["AvailableMB"]) == (1, 2, MB - 500)
    metrics = get(team.describe()["metrics"])[1].decode().splitlines()
    assert "minispark_pool_PendingContainers 2.0" in metrics
    assert f"minispark_pool_AvailableMB {MB - 500}.0" in metrics
    minispark("jobs", "kill", killed.id, *ON)
    command = [sys.executable, "-m", "minispark", "jobs", "wait", first.id, *ON]
    # A shell that runs the tests in the background has them ignore Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, preexec_fn=heed, **pipes) as follower:
        assert follower.stdout.readline() == "holding\n"
        follower.send_signal(signal.SIGINT)
        assert "the job goes on" in follower.communicate(timeout=60)[1]
    assert (follower.returncode, first.job.state) == (130, "RUNNING")

    before = team.jobs()
    (holder,) = named(nodes(team, "head")[0], "ray::QueueHost")
    holder.kill()
    until(lambda: not is_alive(holder))
    assert team.jobs() == before
    first.finish()
    assert team.logs(first.id) == "holding\nlet go\n"
    last.running()
    assert team.kill(last.id).state == "CANCELLED"
    assert not Path(f"/proc/{last.pid}").exists()
    assert (killed.job.state, killed.job.started, killed.has_started) == ("CANCELLED", None, False)


def test_a_job_killed_after_ray_has_it_never_starts(team, hold):
    from minispark.driverpool.connection import request

    entry = team.describe()
    token = Path(entry["environment"]["RAY_AUTH_TOKEN_PATH"]).read_text()

    def in_ray():
        status, answer = request("GET", f"{entry['dashboard']}/api/jobs/{killed.id}", None, token)
        return status == 200 and json.loads(answer)

    (raylet,) = [p for p in processes(nodes(team, "pool")[0])[0].children() if p.name() == "raylet"]
    raylet.suspend()  # Or the job might begin before we can kill it.
    try:
        killed = hold()
        until(in_ray)
        assert team.kill(killed.id).state == "CANCELLED"
    finally:
        raylet.resume()
    until(lambda: in_ray()["status"] == "FAILED")
    assert "killed or moved before it started" in in_ray()["message"]
    assert (killed.job.started, killed.has_started) == (None, False)


def test_a_driver_beyond_its_memory_is_ended_alone_and_leaves_no_files(team, hold, tmp_path):
    neighbour = hold(memory_mb=200)
    script = (
        f"import pyspark\nsc = pyspark.SparkContext('local', local_dir={str(tmp_path)!r})\n"
        "sc.range(1).count()\nprint('before')\nheap = b'x' * (400 << 20)\n"
    )
    greedy = hold(memory_mb=200, before=script, conf={"spark.master": "local"})
    job = greedy.ended()
    assert (job.state, job.exit_code) == ("ERROR", 137)
    assert "exceeding its declared memory" in job.message
    assert "declared 200 MB" in job.message
    assert team.logs(job.id).startswith("before\n")
    assert job.message in team.logs(job.id)
    assert not list(tmp_path.glob("minispark-scratch-*"))
    neighbour.running().finish()


def test_a_lost_pool_node_fails_its_job_frees_its_executors_and_is_replaced(
    team, hold, clusters_folder
):
    from minispark.driverpool.local.cluster import LocalCluster

    context = "import pyspark\nsc = pyspark.SparkContext()\nsc.parallelize([1], 1).count()\n"
    victim = hold(vcores=VCORES, before=context).running()
    next_in_line = hold()
    executors = [each for node in nodes(team, "worker") for each in named(node, "Executor")]
    assert executors
    assert not named(nodes(team, "pool")[0], "Executor")
    until(lambda: "holding" in team.logs(victim.id))
    local = LocalCluster(clusters_folder / "team")
    (node,) = local.nodes("pool")
    local.kill_node(node)
    job = victim.ended()
    assert job.state == "ERROR"
    assert f"pool node {node.id} was lost" in job.message
    assert "holding" in team.logs(victim.id)
    until(lambda: not any(map(is_alive, executors)))
    next_in_line.finish()
    assert next_in_line.job.node != node.id


def test_a_shrink_waits_for_its_driver_until_the_timeout(team, hold):
    minispark("pool", "resize", "--size", 2, *ON)
    assert len(nodes(team, "pool")) == 2
    held = [hold(vcores=VCORES), hold(vcores=VCORES)]
    by_node = {each.running().job.node: each for each in held}
    command = [sys.executable, "-m", "minispark", "pool", "resize", "--size", "1", *ON]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as shrink:
        (leaving,) = until(lambda: [n.id for n in team.status().nodes if n.state == "DRAINING"])
        with pytest.raises(subprocess.TimeoutExpired):
            shrink.wait(4)  # The autoscaler removes an idle node sooner than this.
        assert team.status().size == 2
        by_node.pop(leaving).finish()
        assert shrink.wait(120) == 0
    assert [node["id"] for node in nodes(team, "pool")] == list(by_node)

    (staying,) = by_node.values()
    minispark(
        "pool", "resize", "--size", 0, "--graceful-decommission-timeout", "1s", "--async", *ON
    )
    assert staying.ended().state == "ERROR"
    assert "graceful decommission timeout" in staying.job.message


def test_autoscaling_follows_the_queue_and_spares_a_running_driver(team, hold):
    minispark("pool", "autoscale", "--min", 0, "--max", 2, "--idle-timeout", "0s", *ON)
    first, second, third = (hold(vcores=VCORES) for _ in range(3))
    first.running()
    second.running()
    assert (team.status().size, third.job.state) == (2, "PENDING")
    team.kill(third.id)
    first.finish()
    until(lambda: len(nodes(team, "pool")) == 1)
    assert second.job.node == nodes(team, "pool")[0]["id"]
    assert team.logs(first.id) == "holding\nlet go\n"
    team.autoscale(0, 0)
    until(lambda: [node.state for node in team.status().nodes] == ["DRAINING"])
    second.finish()
    until(lambda: team.status().size == 0)


def test_an_existing_cluster_is_attached_by_address(start_ray, clusters_folder, tmp_path):
    theirs = start_ray(workers=0, pool_size=1, pool_memory_mb=700)
    (tmp_path / "job.py").write_text("print('attached')")
    (tmp_path / "wrong").write_text("wrong")
    attach = ("cluster", "create", "theirs", "--address")
    dashboard = f"http://{theirs.head.dashboard.removeprefix('http://')}"
    refusal = minispark(*attach, dashboard, "--token-file", tmp_path / "wrong", code=1)
    assert "refused the token" in refusal.stderr
    minispark(*attach, theirs.head.address, "--token-file", theirs.token_file)
    status = as_json("pool", "status", "--cluster", "theirs")
    assert (status["size"], status["AvailableMB"]) == (1, 700)
    printed = minispark("submit", "--cluster", "theirs", "--async", tmp_path / "job.py").stdout
    job = printed.removesuffix("\n")
    assert minispark("jobs", "wait", job, "--cluster", "theirs").stdout == "attached\n"
    minispark("cluster", "delete", "theirs")
    assert len(theirs.nodes()) == 2
    theirs.stop()


def test_delete_leaves_no_process(team, tmp_path, clusters_folder):
    """The last test, since it takes the cluster."""
    import psutil

    daemon = (
        "import subprocess\nsubprocess.run('sleep 600 & echo $! > daemon', shell=True, "
        f"start_new_session=True, cwd={str(tmp_path)!r})\n"
    )
    job = Held(team, tmp_path / "job", before=daemon).running()
    ours = [process for node in team.describe()["nodes"] for process in processes(node)]
    assert {job.pid, int((tmp_path / "daemon").read_text())} <= {process.pid for process in ours}
    temp_dir = json.loads((clusters_folder / "team/nodes/head.json").read_text())["temp_dir"]
    minispark("cluster", "delete", "team")
    assert not list(filter(is_alive, ours))
    assert not [p for p in psutil.process_iter() if temp_dir in command_line(p)]
    assert not os.path.exists(temp_dir)
    assert as_json("cluster", "list") == []
