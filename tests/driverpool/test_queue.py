"""The queue's records, upkeep and HTTP, beside a stand-in for Ray that fails on demand."""

import json
import shutil
import threading
from pathlib import Path

import pytest
from pages import Log, data_in

from minispark.driverpool import ClusterError, registry
from minispark.driverpool.connection import QueueConnection, Unreachable, request
from minispark.driverpool.log_sender import LogSender
from minispark.driverpool.output import STDERR, STDOUT, frame, unframe
from minispark.driverpool.queue import reconciler
from minispark.driverpool.queue.admission import DriverSize, QueueNode
from minispark.driverpool.queue.records import QueueSettings, RecordStore
from minispark.driverpool.queue.server import QueueServer
from minispark.driverpool.queue.service import QueueService

SAMPLES = Path(__file__).parent / "samples"


class FakeRay:
    def __init__(self, nodes):
        self.alive, self.submitted, self.stopped, self.ended = nodes, set(), [], {}
        self.refusal = None

    def nodes(self):
        return [QueueNode(name, True, DriverSize(2, 1000)) for name in self.alive]

    def holds(self):
        return {name: name for name in self.alive}

    def add_hold(self):
        pass

    def submit(self, record):
        if self.refusal:
            raise ClusterError(self.refusal)
        self.submitted.add(record.ray_id)

    def stop(self, ray_id):
        self.stopped.append(ray_id)

    def why_ended(self, ray_id):
        return self.ended.get(ray_id)


class Queue:
    def __init__(self, folder, nodes=("a",)):
        self.folder, self.ray = folder, FakeRay(nodes)
        self.restart()

    def restart(self):
        records = RecordStore(self.folder)
        self.service = QueueService(records, records.settings(QueueSettings(secret="secret")))
        self.round = reconciler.Reconciler(self.service, self.ray).round
        self.round()

    def call(self, name, *arguments):
        with self.service.changed:
            answer = getattr(self.service, name)(*arguments)
        self.round()
        return answer

    def submit(self, job):
        return self.call("submit", job, "job.py", [], "pool", 2, None, b"package")

    def states(self):
        return {job.id: job.state for job in self.call("listing")}


@pytest.fixture
def queue(tmp_path, monkeypatch):
    for name in ("_SILENCE", "_NODE_LOSS_SECONDS", "_SUBMIT_PATIENCE"):
        monkeypatch.setattr(reconciler, name, 0)
    return Queue(tmp_path)


def test_a_restart_after_every_step_and_a_repeat_of_every_call_change_nothing(queue):
    hello = frame(STDOUT, b"hello")
    for step in [
        *(("submit", job, "job.py", [], "pool", 2, 500, b"") for job in ("z", "y", "x")),
        ("begin", "z", 1),
        ("report", "z", 0, hello),
        ("kill", "y"),
        ("report", "z", len(hello), hello, 0),
    ]:
        for _ in range(2):
            queue.call(*step)
            queue.restart()
    assert list(queue.states().items()) == [("z", "DONE"), ("y", "CANCELLED"), ("x", "PENDING")]
    assert queue.ray.submitted == {"z", "x"}
    assert queue.call("output", "z", 0, 0)[1] == hello * 2


def test_a_job_whose_node_is_lost_before_it_begins_runs_once_elsewhere(queue):
    queue.submit("job")
    queue.ray.alive = ["b"]
    queue.round()
    assert queue.ray.submitted == {"job", "job-2"}
    assert queue.call("begin", "job", 1) is None
    job, package = queue.call("begin", "job", 2)
    assert (job.node, job.memory_mb, package) == ("b", 1000, b"package")


def test_a_job_that_ray_drops_or_refuses_fails_and_frees_its_room(queue):
    queue.submit("dropped")
    queue.submit("refused")
    queue.call("begin", "dropped", 1)
    queue.ray.ended["dropped"], queue.ray.refusal = "the supervisor died", "no agent"
    queue.round()
    queue.round()
    assert queue.states() == {"dropped": "ERROR", "refused": "ERROR"}
    assert "the supervisor died" in queue.call("job", "dropped").message
    assert "no agent" in queue.call("job", "refused").message
    assert queue.call("status").available_mb == 1000


def test_a_kill_ends_even_if_the_launcher_never_answers(queue, monkeypatch):
    queue.submit("job")
    queue.call("begin", "job", 1)
    queue.call("kill", "job")
    assert queue.states() == {"job": "RUNNING"}
    monkeypatch.setattr(reconciler, "_STOP_PATIENCE", -1)
    queue.round()
    assert (queue.states(), queue.ray.stopped) == ({"job": "CANCELLED"}, ["job"])


def test_an_empty_pool_takes_jobs_once_it_is_told_the_size_of_a_node(tmp_path):
    queue = Queue(tmp_path, nodes=[])
    with pytest.raises(ClusterError, match="no driver pool node"):
        queue.submit("job")
    queue.call("expect", DriverSize(2, 700))
    queue.restart()
    job = queue.submit("job")
    assert (job.state, job.memory_mb) == ("PENDING", 700)
    assert "the pool has no nodes" in job.message


def test_the_server_wants_its_secret_and_explains_bad_requests(queue):
    with QueueServer("127.0.0.1", 0, queue.service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(Unreachable, match="401"):
            QueueConnection(url, "wrong").call("listing", list)
        call = QueueConnection(url, "secret").call
        assert call("listing", list) == []
        with pytest.raises(ClusterError, match="no job 'none'"):
            call("kill", dict, job="none")
        for name, arguments in [("unknown", {}), ("kill", {"job": 1}), ("kill", {})]:
            with pytest.raises(ClusterError, match="cannot read the request"):
                call(name, dict, **arguments)
        server.shutdown()


def test_a_jobs_page_is_drawn_from_the_log_that_its_launcher_sends(queue, tmp_path):
    queue.submit("job")
    queue.call("begin", "job", 1)
    (folder := tmp_path / "node").mkdir()
    Log(name="Earlier").write(folder).rename(folder / "local-1.jsonl")
    whole = Log(name="Nightly").job(([1, 1], {})).write(tmp_path).read_bytes()
    with QueueServer("127.0.0.1", 0, queue.service) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"

        def sent():
            LogSender(QueueConnection(url, "secret"), "job", folder).close()
            job = queue.call("job", "job")
            return job, json.loads(request("GET", f"{url}{job.page}data", None, None)[1])

        first, _ = sent()
        page = first.page
        assert first.name == "Earlier" and len(page) > 25
        (folder / "local-2.jsonl").write_bytes(whole[: whole.index(b'"end", "job"')])
        job, data = sent()
        assert (job.name, job.page, data["state"], data["notices"]) == (
            "Nightly",
            page,
            "running",
            [],
        )
        (folder / "local-2.jsonl").write_bytes(whole)
        sent()
        queue.call("report", "job", 0, b"", 0)
        assert data_in(request("GET", url + page, None, None)[1].decode())["state"] == "succeeded"
        for path in ("/pages/", "/pages/guess/", f"{page[:-2]}/data", f"{page}other"):
            assert request("GET", url + path, None, None)[0] == 404
        server.shutdown()


def test_a_job_record_of_the_second_version_opens(tmp_path):
    (tmp_path / "jobs").mkdir()
    shutil.copy(SAMPLES / "job-version-2.json", tmp_path / "jobs/job-1.json")
    [job] = Queue(tmp_path).call("listing")
    assert (job.name, job.error, job.page) == ("Nightly", "KeyError: 'id'", "/pages/sample/")


def test_the_sample_records_open(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES / "team", tmp_path / "team")
    monkeypatch.setenv("MINISPARK_CLUSTERS_DIR", str(tmp_path))
    assert registry.load("team").environment()["RAY_ADDRESS"] == "127.0.0.1:6379"
    queue = Queue(tmp_path / "team/queue")
    job, output = queue.call("output", "job-1", 0, 0)
    assert (job.state, job.exit_code, job.arguments) == ("ERROR", 3, ["in.txt"])
    assert (job.name, job.error, job.page) == ("job.py", "", None)
    assert unframe(output)[0] == [
        (STDOUT, b"hello\n"),
        (STDERR, b"minispark: job job-1: the driver exited with code 3\n"),
    ]
    assert (queue.call("status").max_concurrent_jobs, queue.ray.submitted) == (5, {"job-2"})


@pytest.mark.parametrize(
    ("text", "reason"), [(json.dumps({"version": 3}), "newer minispark"), ("{", "is damaged")]
)
def test_a_newer_or_damaged_record_is_refused(tmp_path, monkeypatch, caplog, text, reason):
    shutil.copytree(SAMPLES / "team", tmp_path / "team")
    monkeypatch.setenv("MINISPARK_CLUSTERS_DIR", str(tmp_path))
    for name in ("cluster.json", "queue/jobs/job-1.json"):
        (tmp_path / "team" / name).write_text(text)
    with pytest.raises(ClusterError, match=reason):
        registry.load("team")
    assert Queue(tmp_path / "team/queue").states() == {"job-2": "PENDING"}
    assert reason in caplog.text
