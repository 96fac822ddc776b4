import json
import shutil
import signal
import subprocess
import sys

import pytest

import minispark

SHOW_CONF = "import json, pyspark; print(json.dumps(dict(pyspark.SparkConf().getAll())))"


def test_version(python):
    assert python("-m", "minispark", "--version").stdout == f"minispark {minispark.__version__}\n"


def test_the_script_runs_as_python_would_run_it(submit, python, write):
    write("app/beside.py", "")
    script = write("app/main.py", "import sys, beside; print(sys.argv, __name__, sys.path)")
    arguments = [script, "--master", "x", "--", "-h", "--help", "*", ""]
    assert submit(*arguments).stdout == python(*arguments).stdout


def test_flags_beat_conf_which_beats_the_properties_file(submit, write):
    properties = write(
        "spark.conf", "# note\nspark.master  a\nspark.one = b c\nspark.two:d\nspark.3 e,\\\n  f\n"
    )
    flags = ["--conf", "spark.master=x", "-c", "spark.two=k=v", "--master=local[3]"]
    flags += ["--name", "n", "--executor-memory", "1g", "--properties-file", properties]
    assert json.loads(submit(*flags, write("a.py", SHOW_CONF)).stdout) == {
        "spark.master": "local[3]",
        "spark.one": "b c",
        "spark.two": "k=v",
        "spark.3": "e,f",
        "spark.app.name": "n",
        "spark.executor.memory": "1g",
    }


def test_files_modules_and_archives(submit, write, tmp_path):
    write("lib/single.py", "def word(): return 'py'")
    write("src/zipped.py", "def word(): return 'zip'")
    write("data.txt", "file")
    shutil.make_archive(tmp_path / "deps", "zip", tmp_path / "src")
    script = """
        import os, single, zipped
        from pyspark import SparkContext, SparkFiles
        def look(_):
            data = open(SparkFiles.get("data.txt")).read()
            return single.word(), zipped.word(), data, os.listdir(SparkFiles.get("env"))
        sc = SparkContext()
        print(sc.master, sc.range(1).map(look).first())
    """
    flags = ["--py-files", "lib/single.py,deps.zip", "--files", "data.txt", "--master", "local"]
    done = submit(*flags, "--archives", "deps.zip#env", write("main.py", script))
    assert done.stdout == "local ('py', 'zip', 'file', ['zipped.py'])\n"


def test_flags_for_the_jvm_are_ignored_with_a_note(submit, write):
    flags = ["--jars", "a.jar", "--driver-memory", "2g", "--deploy-mode", "client", "--verbose"]
    done = submit(*flags, write("a.py", SHOW_CONF))
    assert done.stdout == "{}\n"
    assert "ignoring --driver-memory, --jars: there is no JVM" in done.stderr
    assert "deploy-mode" not in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--proxy-user", "ann", "a.py"], "--proxy-user cannot be honoured"),
        (["--conf", "key", "a.py"], "KEY=VALUE"),
        (["gone.py"], "does not exist"),
        (["a.jar"], "not a Python script"),
    ],
)
def test_refusals(submit, write, arguments, message):
    write("a.py", "")
    write("a.jar", "")
    assert message in submit(*arguments, status=2).stderr


@pytest.mark.parametrize(
    ("script", "status"), [("exit(7)", 7), ("raise SystemExit('why')", 1), ("{}[1]", 1), ("(", 1)]
)
def test_the_scripts_own_end_looks_as_it_does_in_python(submit, python, write, script, status):
    name = write("a.py", script)
    assert submit(name, status=status).stderr == python(name, status=status).stderr


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ("sc.range(1).map(lambda x: 1 / x).sum()", "JobFailed: ZeroDivisionError"),
        ("sc.range(1).map(lambda x: sc).sum()", "ClosureError: "),
        ("import pyspark.mllib.tree", "pyspark.mllib.tree is out of scope"),
    ],
)
def test_errors_show_only_the_users_frames(submit, write, job, message):
    script = write("job.py", f"import pyspark\nsc = pyspark.SparkContext('local')\n{job}\n")
    report = submit(script, status=1).stderr
    assert 'job.py", line 3' in report
    assert report.count(message) == 1
    assert minispark.__path__[0] not in report
    assert "importlib" not in report


def test_ctrl_c(write, tmp_path):
    script = """
        import pyspark, time
        pyspark.SparkContext("local").range(1).foreach(lambda x: (print("busy"), time.sleep(60)))
    """
    command = [sys.executable, "-m", "minispark", "submit", write("a.py", script)]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        # A shell makes the commands that it runs in the background ignore the signal.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stderr.readline() == "busy\n"
        process.send_signal(signal.SIGINT)
        assert process.stderr.read().endswith("KeyboardInterrupt\n")
    assert process.returncode == 130
