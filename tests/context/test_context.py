import subprocess
import sys
import time

import pytest

import minispark
from minispark import OutOfScope, resources


def test_identity(sc):
    assert sc.applicationId == sc.getConf().get("spark.app.id")
    assert 0 <= time.time() - sc.startTime / 1000 < 86_400
    assert sc.version.startswith("4.")
    assert sc.sparkUser()


def test_system_properties_are_defaults_of_later_confs(monkeypatch):
    monkeypatch.setitem(minispark.conf.spark_conf.system_properties, "spark.some.key", "")
    minispark.Context.setSystemProperty("spark.some.key", "v")
    assert minispark.SparkConf().get("spark.some.key") == "v"
    assert minispark.Context.getSystemProperty("spark.some.key") == "v"
    assert minispark.SparkConf(loadDefaults=False).getAll() == []


def test_a_checkpoint_outlives_its_input(tmp_path):
    (tmp_path / "in.txt").write_text("a\nb\n")
    with minispark.Context("local") as sc:
        with pytest.raises(minispark.OutputError, match="cannot hold checkpoints"):
            sc.setCheckpointDir(tmp_path / "in.txt")
        sc.setCheckpointDir(tmp_path / "100% [odd], name")
        lines = sc.textFile(tmp_path / "in.txt").map(str.upper)
        lines.checkpoint()
        lines.count()
        (tmp_path / "in.txt").unlink()
        assert lines.collect() == sc.pickleFile(lines.getCheckpointFile()).collect() == ["A", "B"]


def test_resource_profiles_are_recorded(sc):
    builder = resources.ResourceProfileBuilder()
    builder.require(resources.ExecutorResourceRequests().cores(2).memory("6g"))
    profile = builder.require(resources.TaskResourceRequests().cpus(2)).build
    rdd = sc.range(3).withResources(profile)
    assert rdd.getResourceProfile().executorResources["memory"].amount == 6144
    assert rdd.getResourceProfile().taskResources["cpus"].amount == 2
    assert rdd.sum() == 3


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda sc: sc.sequenceFile("a"), "sequenceFile is out of scope.*pickleFile"),
        (lambda sc: sc.newAPIHadoopRDD("a", "b", "c"), "textFile"),
        (lambda sc: sc.range(1).saveAsHadoopFile("a", "b"), "saveAsTextFile"),
        (lambda sc: sc._jsc.sc(), "_jsc.sc is out of scope.*no JVM"),
    ],
)
def test_what_is_out_of_scope_says_what_to_use(sc, use, advice):
    with pytest.raises(OutOfScope, match=advice):
        use(sc)


def test_programs_can_ask_whether_a_java_class_is_there(sc):
    assert not hasattr(sc._jvm, "java")


def test_every_public_name_loads():
    assert [name for name in minispark.__all__ if not callable(getattr(minispark, name))] == []


def test_a_small_job_loads_nothing_heavy():
    script = "import sys, minispark; minispark.Context('local').range(9).sum(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"click", "numpy", "pstats", "pyarrow", "tarfile", "urllib.request"}.isdisjoint(loaded)
