import json
import os
import subprocess
import sys
import textwrap

import pytest

PREAMBLE = """\
import os, sys
from operator import add
from pyspark import SparkContext
sc = SparkContext()
"""


class Project:
    """A user's folder, and the command as they would run it there."""

    def __init__(self, root):
        self.folder, self.temporary = root / "project", root / "temporary"
        self.folder.mkdir()
        self.temporary.mkdir()
        self.env = os.environ | {"TMPDIR": str(self.temporary)}

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def job(self, body, preamble=PREAMBLE):
        self.write("job.py", preamble + textwrap.dedent(body))

    def command(self, *arguments):
        return [sys.executable, "-m", "minispark", *map(str, arguments)]

    def run(self, *arguments):
        return subprocess.run(
            self.command(*arguments), cwd=self.folder, env=self.env, capture_output=True, text=True
        )

    def output(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def tag(self, *arguments):
        return json.loads(self.output("advise", "--json", *arguments))

    def refusal(self, *arguments):
        done = self.run(*arguments)
        assert done.returncode and not done.stdout
        return done.stderr

    def contents(self):
        """All that a run could have changed or left."""
        return {
            path: (
                path.lstat().st_mode,
                path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns),
            )
            for root in (self.folder, self.temporary)
            for path in root.rglob("*")
        }


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
