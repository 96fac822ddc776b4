"""What travels with a job, and where it runs from."""

import os
import shutil
from pathlib import Path

import pytest

from minispark.driverpool import ClusterError, package
from minispark.driverpool.package import pack, unpack

FILES = {
    "app/main.py": "import os, tools.text as text\n",
    "app/tools/__init__.py": "from deep.er import thing\n",
    "app/tools/words.txt": "words",
    "app/deep/er.py": "",
    "app/beside.py": "",
    "app/unrelated/other.py": "",
    "app/data.csv": "1,2",
    "lib/extra.zip": "zip",
}


@pytest.fixture
def packed(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / "home" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "home" / name).write_text(text)
    (tmp_path / "scratch").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("MINISPARK_COMPILE", "off")
    conf = {"spark.archives": "lib/extra.zip#there,s3://bucket/key"}
    conf["spark.yarn.appMasterEnv.DAY"] = "monday"
    return pack("app/main.py", ["a b", os.fsdecode(b"\xff")], conf)


def test_unchanged_files_run_in_place(packed, tmp_path):
    job = unpack(packed, tmp_path / "scratch")
    home = tmp_path / "home"
    assert (job.script, job.directory, job.warning) == (f"{home}/app/main.py", str(home), None)
    assert job.arguments == ["a b", os.fsdecode(b"\xff")]
    assert job.conf["spark.archives"] == f"{home}/lib/extra.zip#there,s3://bucket/key"
    assert job.environment.items() >= {"MINISPARK_COMPILE": "off", "DAY": "monday"}.items()
    assert "PATH" not in job.environment


def test_an_edit_after_submitting_is_not_run_and_data_is_still_beside_it(packed, tmp_path):
    Path("app/beside.py").write_text("edited")
    job = unpack(packed, tmp_path / "scratch")
    app = Path(job.script).parent
    assert not job.has_new_files(tmp_path / "scratch")
    (app / "result.txt").touch()
    assert job.has_new_files(tmp_path / "scratch")
    assert (app / "beside.py").read_text() == ""
    assert (app / "data.csv").read_text() == "1,2"
    assert (app / "../lib/extra.zip").exists()
    shutil.rmtree(tmp_path / "scratch")
    assert Path("app/beside.py").read_text() == "edited"


def test_a_node_without_the_files_gets_the_modules_and_a_warning(packed, tmp_path):
    os.chdir(tmp_path)
    shutil.rmtree("home")
    job = unpack(packed, tmp_path / "scratch")
    home = Path(job.script).parents[1]
    arrived = {str(path.relative_to(home)) for path in home.rglob("*.*")}
    assert arrived == FILES.keys() - {"app/unrelated/other.py", "app/data.csv"}
    assert job.conf["spark.archives"].startswith(f"{home}/lib/extra.zip#there,")
    assert f"relative paths start from {job.directory}" in job.warning


def test_missing_and_huge_files_are_refused(packed, monkeypatch):
    with pytest.raises(ClusterError, match=r"cannot send .*gone\.txt"):
        pack("app/main.py", [], {"spark.files": "gone.txt"})
    monkeypatch.setattr(package, "_MOST_BYTES", 40)
    with pytest.raises(ClusterError, match="come to more than"):
        pack("app/main.py", [], {})
