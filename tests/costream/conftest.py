import subprocess
import sys

import pytest
from costream_support import printed


@pytest.fixture
def source(tmp_path):
    def source(text, name="test.cos"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return source


@pytest.fixture
def run(sc, source):
    """The lines that a program prints on the engine."""

    def run(text, iterations=None, **parameters):
        return printed(sc, source(text), iterations, **parameters).splitlines()

    return run


@pytest.fixture
def python(tmp_path):
    def python(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")

    return python


@pytest.fixture
def command(python):
    return lambda *arguments: python("-m", "minispark", "costream", *arguments)
