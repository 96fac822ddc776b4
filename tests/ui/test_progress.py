"""Progress bars, as a real terminal and a real notebook get them."""

import contextlib
import os
import pty
import re
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor

import pytest

SLOW = """\
import sys, time, minispark
sc = minispark.Context("local[2]", conf=minispark.SparkConf().setAll({conf}))
def nap(row):
    time.sleep({seconds})
    return row
first = sc.range(6, numSlices=6).map(nap).keyBy(int).partitionBy(6)
print(first.map(nap).map(lambda row: {effect}).count())
"""


def program(seconds=0.6, conf=(), effect="row"):
    return SLOW.format(seconds=seconds, conf=list(conf), effect=effect)


def in_terminal(source, size=(24, 80), hangs_up=False):
    """What it printed, and what the terminal on its stderr got."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, size)
    env = os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    command = [sys.executable, "-c", source]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        got = b""
        with contextlib.suppress(OSError):  # That is how a terminal ends.
            while not (hangs_up and got) and (more := os.read(ours, 4096)):
                got += more
        os.close(ours)
        return process.stdout.read().decode(), got.decode(errors="replace")


def screen(output):
    """The lines that are left to see."""
    lines, row, column = [[]], 0, 0
    for token in re.findall(r"\x1b\[A|.", output, re.S):
        if token == "\r":
            column = 0
        elif token in ("\n", "\x1b[A"):
            row += 1 if token == "\n" else -1
            lines += [[]] * (row == len(lines))
        else:
            lines[row] = [*"".join(lines[row]).ljust(column)]
            lines[row][column : column + 1] = token
            column += 1
    return [text for line in lines if (text := "".join(line).strip())]


def in_pipe(source):
    result = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    return result.stdout, result.stderr


@pytest.fixture(scope="module")
def seen():
    """They mostly sleep, so all run at once."""
    off = [("spark.ui.showConsoleProgress", "false")]
    # Where its clock stands still, no job is long, however busy the machine is.
    timeless = "import time; time.monotonic_ns = lambda: 0\n"
    odd = "import os; os.environ['TQDM_ASCII'] = '1'\n"  # tqdm then divides by zero.
    with ThreadPoolExecutor(8) as pool:
        return {
            "long": pool.submit(in_terminal, program()),
            "printing": pool.submit(in_terminal, program(0.4, effect="print('hello')"), (0, 0)),
            "hung up": pool.submit(in_terminal, program(), hangs_up=True),
            "short": pool.submit(in_terminal, timeless + program(0.1)),
            "odd": pool.submit(in_terminal, odd + program(0.3, effect="print('hello')")),
            "off": pool.submit(in_terminal, program(0.3, off)),
            "pipe": pool.submit(in_pipe, program(0.3)),
        }


def test_each_stage_of_a_long_job_has_a_bar_that_fills_and_goes(seen):
    printed, terminal = seen["long"].result()
    assert printed == "6\n"
    bars = re.findall(r"Stage \d+ at <string>:(\d+) +\d+%\|[^|]*\| (\d)/6 tasks", terminal)
    assert set(re.findall(r"/(\d+) tasks", terminal)) == {"6"}
    assert list(dict.fromkeys(line for line, _ in bars)) == ["6", "7"]
    counts = [done for line, done in bars if line == "7"]
    assert counts == sorted(counts) and len(set(counts)) > 1
    assert max(map(len, re.split(r"[\r\n]|\x1b\[A", terminal))) < 80
    assert screen(terminal) == []


def test_what_tasks_print_is_not_mixed_with_a_bar_even_on_a_terminal_of_no_size(seen):
    _, terminal = seen["printing"].result()
    assert "/6 tasks" in terminal
    assert screen(terminal) == ["hello"] * 6


def test_a_terminal_that_goes_away_costs_no_job(seen):
    printed, terminal = seen["hung up"].result()
    assert printed == "6\n" and terminal


def test_nor_does_a_bar_that_cannot_be_drawn(seen):
    printed, terminal = seen["odd"].result()
    assert printed == "6\n" and screen(terminal) == ["hello"] * 6


@pytest.mark.parametrize("case", ["short", "off", "pipe"])
def test_otherwise_there_is_silence(case, seen):
    assert seen[case].result() == ("6\n", "")


@pytest.mark.full
def test_a_notebook_gets_bars_in_the_cell_and_a_link_to_the_page(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    for variable in ("JUPYTER_RUNTIME_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    fetch = (
        "import http.client\n"
        "server = http.client.HTTPConnection(sc.uiWebUrl.removeprefix('http://'))\n"
        "server.request('GET', '/')\n"
        "print(server.getresponse().read().decode())\n"
        "sc.stop()"
    )
    cells = [nbformat.v4.new_code_cell(source) for source in (program(), "sc", fetch)]
    NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=120).execute()

    def stream(cell, name):
        return "".join(output.text for output in cell.outputs if output.get("name") == name)

    bars = stream(cells[0], "stderr")
    assert len(set(re.findall(r"Stage (\d+) at .*?/6 tasks", bars))) == 2
    assert "\x1b" not in bars and screen(bars) == []
    assert stream(cells[0], "stdout") == "6\n"
    assert 'href="http://127.0.0.1:' in cells[1].outputs[0].data["text/html"]
    assert "first = sc.range(6, numSlices=6)" in stream(cells[2], "stdout")
