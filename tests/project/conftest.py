import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def run():
    """What a command prints. It must succeed."""

    def run(*command, **options):
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def script(run, pytestconfig, tmp_path):
    """The lines that one of the repository's scripts prints."""

    def script(path, *arguments, **options):
        command = sys.executable, pytestconfig.rootpath / path, *map(str, arguments)
        return run(*command, cwd=tmp_path, **options).splitlines()

    return script
