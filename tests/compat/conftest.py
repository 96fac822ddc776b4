import subprocess
import sys
import textwrap

import pytest


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"))
        return name

    return write


@pytest.fixture
def python(tmp_path):
    """`install_as_pyspark` cannot be undone, so these tests run in processes of their own."""

    def python(*arguments, status=0, **options):
        done = subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True, **options
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return python


@pytest.fixture
def submit(python):
    return lambda *arguments, **options: python("-m", "minispark", "submit", *arguments, **options)


@pytest.fixture
def run_notebook(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    for variable in ("JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))

    def run_notebook(sources, **options):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
        nbclient.execute(notebook, cwd=str(tmp_path), timeout=120, **options)
        return notebook

    return run_notebook
