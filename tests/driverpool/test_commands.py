"""The commands where no cluster is needed: tags, bad input, node groups, and a missing extra."""

import json
import shlex
import socket
import sys

import pytest
from click.testing import CliRunner
from pool_support import minispark

from minispark.advisor.optimizer import advise
from minispark.advisor.workload import Workload, WorkloadPart
from minispark.cli import main
from minispark.cli.cluster_options import Duration
from minispark.driverpool import ClusterError
from minispark.driverpool.driver_size import driver_memory_mb, driver_vcores


@pytest.fixture(autouse=True)
def in_a_folder_with_a_script(clusters_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "job.py").write_text(
        "import json, pyspark; print(json.dumps(dict(pyspark.SparkConf().getAll())))"
    )


@pytest.fixture
def tag(tmp_path):
    made = advise(Workload([WorkloadPart("all", work=1e6, rows=1000, input_bytes=10**6)], []))
    (tmp_path / "tag.json").write_text(made.to_json())
    return made


def run(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def refusal(line):
    result = run(line)
    assert result.exit_code
    return result.output


@pytest.mark.parametrize(
    "line",
    [
        *("cluster create c", "cluster list", "cluster describe c", "cluster delete c"),
        *("cluster config", "jobs list --cluster c", "jobs wait j --cluster c"),
        *("pool status --cluster c", "pool autoscale --min 0 --max 1 --cluster c"),
        *("submit --cluster c job.py", "submit --cluster c --deploy-mode client job.py"),
    ],
)
def test_without_ray_each_command_says_how_to_install_it(line, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert "pip install 'minispark[ray]'" in refusal(line)
    assert run(line.replace(" job.py", "") + " --help").exit_code == 0


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("submit --async job.py", "--async needs --cluster"),
        ("submit --driver-required-vcores 1 job.py", "needs --cluster"),
        ("submit --cluster c --driver-required-memory-mb 0 job.py", "not in the range"),
        ("submit --cluster c --deploy-mode yarn job.py", "pool, cluster or client"),
        ("submit --cluster c --deploy-mode client --async job.py", "cannot go with"),
        ("submit --tag job.py job.py", "job.py"),
        ("submit --tag gone.json job.py", "gone.json"),
        ("cluster create c --address 127.0.0.1:9 --workers 2", "cannot go with --address"),
        ("cluster create c --token-file t", "needs --address"),
        ("pool resize --cluster c --size 1 --graceful-decommission-timeout soon", "such as 30s"),
    ],
)
def test_bad_flags_are_explained(line, reason):
    assert reason in refusal(line)


def test_a_tag_configures_the_script_and_flags_win(tag):
    done = minispark("submit", "--tag", "tag.json", "--executor-memory", "77m", "job.py")
    assert json.loads(done.stdout) == tag.configuration({"spark.executor.memory": "77m"})


def test_a_drivers_size_comes_from_sparks_settings_then_the_tag(tag):
    def size(conf, tag=None):
        return driver_memory_mb(conf, tag), driver_vcores(conf, tag)

    assert size({}) == (None, 1)
    assert size({}, tag) == (tag.driver_memory_mb + 128, tag.driver_cores)
    assert size({"spark.driver.memory": "2g", "spark.driver.cores": "3"}, tag) == (2048, 3)
    assert size({"spark.driver.memory": "30m"}) == (256, 1)
    with pytest.raises(ClusterError, match="such as 512m"):
        size({"spark.driver.memory": "lots"})
    with pytest.raises(ClusterError, match="at least 1"):
        size({"spark.driver.cores": "0"})


def test_a_script_whose_own_master_wins_over_ray_is_told_so(tmp_path):
    (tmp_path / "job.py").write_text("import pyspark; pyspark.SparkContext('local').stop()")
    assert "run beside the driver" in minispark("submit", "--master", "ray", "job.py").stderr


@pytest.mark.full
def test_bad_names_sizes_and_addresses_are_explained_and_leave_nothing(clusters_folder):
    assert "no cluster named 'c'" in refusal("jobs list --cluster c")
    assert "cannot be a cluster's name" in refusal("cluster delete ..")
    assert "no room for 100000 workers" in refusal("cluster create c --workers 100000")
    assert "not a cluster's address" in refusal("cluster create c --address ray://127.0.0.1:1")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        assert "no Ray cluster at" in refusal(f"cluster create c --address {address}")
    assert not list(clusters_folder.iterdir())
    (clusters_folder / "mine/work").mkdir(parents=True)
    assert "is not a cluster" in refusal("cluster create mine")
    assert "no cluster named" in refusal("cluster delete mine")
    (clusters_folder / "mine/work").rmdir()
    (clusters_folder / "mine").rmdir()


@pytest.mark.full
def test_the_default_cluster_is_the_only_one_or_the_one_in_the_environment(tmp_path, monkeypatch):
    def record(name):
        (tmp_path / name).mkdir()
        fields = {"version": 1, "name": name, "is_attached": False}
        (tmp_path / name / "cluster.json").write_text(json.dumps(fields))

    monkeypatch.setenv("MINISPARK_CLUSTERS_DIR", str(tmp_path))
    assert "there is no cluster" in refusal("jobs list")
    record("one")
    assert "'one' has stopped" in refusal("pool status")
    record("two")
    assert "several clusters (one, two)" in refusal("jobs kill j")
    monkeypatch.setenv("MINISPARK_CLUSTER", "two")
    assert "'two' has stopped" in refusal("jobs list")
    assert "'one' has stopped" in refusal("jobs list --cluster one")
    assert minispark("submit", "job.py").stdout == "{}\n"  # It still runs here.


@pytest.mark.full
def test_a_cluster_that_has_stopped_says_so_and_can_be_deleted(clusters_folder):
    (clusters_folder / "old/nodes").mkdir(parents=True)
    (clusters_folder / "old/nodes/head.json").touch()  # As a power cut leaves it.
    record = {"version": 1, "name": "old", "is_attached": False}
    (clusters_folder / "old/cluster.json").write_text(json.dumps(record))
    assert "STOPPED" in run("cluster list").output
    assert "has stopped" in refusal("submit --cluster old job.py")
    assert run("cluster delete old").exit_code == 0
    assert not list(clusters_folder.iterdir())


@pytest.mark.full
def test_ray_reads_the_node_groups_as_a_pool_with_no_cpus():
    import yaml
    from ray.autoscaler._private.kuberay.autoscaling_config import _node_type_from_group_spec
    from ray.autoscaler._private.util import validate_config

    text = run("cluster config --driver-pool-vcores 4 --driver-pool-memory-mb 9000 --max 7").output
    kuberay, launcher = yaml.safe_load_all(text)
    pool = {"minispark_driver_vcores": 4, "minispark_driver_mb": 9000, "minispark_pool_node": 1}
    [container] = kuberay["spec"]["workerGroupSpecs"][0]["template"]["spec"]["containers"]
    assert container["image"].endswith(f"-py3{sys.version_info.minor}")
    read = _node_type_from_group_spec(kuberay["spec"]["workerGroupSpecs"][0], is_head=False)
    for group in (read, launcher["available_node_types"]["driver_pool"]):
        assert group["resources"].items() >= (pool | {"CPU": 0}).items()
        assert (group["min_workers"], group["max_workers"]) == (0, 7)
    launcher["available_node_types"]["head"] = {"resources": {}, "node_config": {}}
    rest = {"cluster_name": "c", "provider": {"type": "external"}, "head_node_type": "head"}
    validate_config(launcher | rest | {"max_workers": 7, "cluster_synced_files": []})


@pytest.mark.parametrize(
    ("text", "seconds"), [("45", 45), ("1.5m", 90), ("2 min", 120), ("250ms", 0.25), ("1d", 86400)]
)
def test_a_flag_takes_the_times_that_a_setting_does(text, seconds):
    assert Duration().convert(text, None, None) == seconds


@pytest.mark.full
def test_an_empty_list_of_clusters_says_so_beside_its_output():
    result = run("cluster list")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "`minispark cluster create` makes one" in result.stderr


@pytest.mark.full
def test_rays_news_is_passed_on_but_for_its_alarm_at_spare_requests(monkeypatch, capsys):
    from ray._private import worker

    from minispark.driverpool.backend import session

    monkeypatch.setattr(worker, "print_to_stdstream", worker.print_to_stdstream)
    monkeypatch.setattr(session, "_is_ours", True)
    session._keep_ray_off_stdout()
    for line in ("There are tasks with infeasible resource requests that cannot", "A node died"):
        worker.print_to_stdstream({"lines": [line], "pid": "raylet", "is_err": False}, False)
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
    assert "A node died" in err
