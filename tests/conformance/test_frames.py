"""frames.py against the answers that PySpark 4.3 gave, on one host and across two."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# The cases import pyspark, and `install_as_pyspark` cannot be undone, so they run apart.
RUNNER = """
import json, pathlib, runpy, sys
import minispark

minispark.install_as_pyspark()
answers = {}
with minispark.Context(sys.argv[2]) as sc:
    for name, case in runpy.run_path(sys.argv[1]).items():
        if name.startswith("case_"):
            (folder := pathlib.Path(name).absolute()).mkdir()
            answers[name] = repr(case(sc, folder))
print(json.dumps(answers))
"""


def printed(folder, *arguments):
    env = os.environ | {"TZ": "UTC", "MINISPARK_BAD_INPUT": "permissive"}
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("master", ["local[2]", "local-cluster[2,1,1024]"])
def test_cases(master, tmp_path):
    answers = json.loads(printed(tmp_path, "-c", RUNNER, HERE / "frames.py", master))
    assert answers == json.loads((HERE / "frames.json").read_text())


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_docstrings_of_the_installed_pyspark(tmp_path):
    printed(tmp_path, HERE / "sql_doctests.py", "--least", "430", "--allow", "10")
