"""The log opens whatever happened to it, and costs a job nothing."""

import gc
import json
import os
import random
import subprocess
import sys
import textwrap
import tracemalloc
import weakref
from operator import add
from pathlib import Path

import pytest
from pages import Log, data_in, report, shown, start

from minispark.errors import InputError
from minispark.events import log
from minispark.ui import event_reader, page

SAMPLE = Path(__file__).with_name("version-1.jsonl")
WENT_ON = "1 job failed, and the program went on."


def run(source, folder):
    return subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", textwrap.dedent(source)],
        env=os.environ | {"MINISPARK_EVENT_LOG": str(folder), "MINISPARK_LOCAL_DIR": str(folder)},
        capture_output=True,
        text=True,
        timeout=120,
    )


def test_the_first_version_of_the_format_opens(tmp_path):
    assert report(SAMPLE, "-o", tmp_path / "new" / "page.html").exit_code == 0
    data = data_in((tmp_path / "new" / "page.html").read_text(encoding="utf-8"))
    assert (data["name"], data["notices"]) == ("sample", [WENT_ON])
    assert [job["outcome"] for job in data["jobs"]] == ["succeeded", "succeeded", "failed"]
    assert data["reused"][0] == 4 and data["metrics"]["rows_written"] == 4
    assert any(stage["lanes"] for stage in data["outlines"].values())
    assert "ZeroDivisionError" in data["failures"][0]["text"]


def test_the_second_version_of_the_format_opens():
    data = json.loads(page.data(event_reader.read(str(SAMPLE.with_name("version-2.jsonl")))))
    assert (data["state"], data["notices"]) == ("failed", [])
    assert data["failures"][0]["text"] == "SystemExit: validation failed"
    assert data["hints"][1][0].startswith("map slow at sample.py:")


def test_a_log_cut_anywhere_after_its_first_line_opens(tmp_path):
    whole, cut = SAMPLE.read_bytes(), tmp_path / "cut.jsonl"
    jobs = 0
    for length in range(whole.index(b"\n"), len(whole) - 2, 37):
        cut.write_bytes(whole[:length])
        data = json.loads(page.data(event_reader.read(str(cut))))
        assert "ends before the run did" in data["notices"][0]
        assert len(data["jobs"]) >= jobs
        jobs = len(data["jobs"])
    assert jobs == 3


def test_damage_costs_only_the_lines_that_it_hits(tmp_path):
    first, *others = SAMPLE.read_text().splitlines()
    strange = [None, -1, 0, 1e300, float("nan"), 10**30, "x", "\ud800", [], [[]], {}, {"a": "b"}]
    dice, damaged = random.Random(0), tmp_path / "damaged.jsonl"
    for _ in range(150):
        events = [json.loads(line) for line in others if dice.random() < 0.9]
        for event in dice.sample(events, 4):
            event[dice.choice(list(event))] = dice.choice(strange)
        lines = [first, "\0\xff", "[" * 5000, *map(json.dumps, events)]
        damaged.write_text("\n".join(lines), encoding="latin-1")
        run = event_reader.read(str(damaged))
        assert 2 <= run.damaged_lines <= 6
        text = page.data(run)
        assert "could not be read" in text and "NaN" not in text and "Infinity" not in text


def test_a_killed_driver_leaves_its_jobs_in_the_log(tmp_path):
    source = """
        import os, threading, time, minispark
        sc = minispark.Context("local[1]")
        sc.range(10).count()
        def kill_once_logged():
            folder = os.environ["MINISPARK_EVENT_LOG"]
            [name] = [name for name in os.listdir(folder) if name.endswith(".jsonl")]
            while '"foreach"' not in open(os.path.join(folder, name)).read():
                time.sleep(0.02)
            os.kill(os.getpid(), 9)
        threading.Thread(target=kill_once_logged).start()
        sc.range(1).foreach(lambda n: time.sleep(100))
    """
    assert run(source, tmp_path / "log").returncode == -9
    data = shown(tmp_path / "log")
    assert [job["outcome"] for job in data["jobs"]] == ["succeeded", "unfinished"]
    assert data["state"] == "unfinished"


CAUGHT = "try: sc.range(1).foreach(lambda n: 1 / n)\nexcept Exception: pass"


@pytest.mark.parametrize(
    ("program", "state", "error"),
    [
        ("sc.textFile('/no/such/file').groupByKey()", "failed", "/no/such/file"),
        ("with sc: 1 / 0", "failed", "ZeroDivisionError"),
        ("sc.stop(); 1 / 0", "failed", "ZeroDivisionError"),
        ("sys.exit('validation failed')", "failed", "validation failed"),
        ("sc.stop(); sys.exit(3)", "failed", "exited with status 3"),
        ("with sc: raise SystemExit('validation failed')", "failed", "validation failed"),
        ("raise KeyboardInterrupt", "cancelled", None),
        ("sys.exit(0)", "succeeded", None),
        ("try: sys.exit(1)\nexcept SystemExit: pass", "succeeded", None),
        ("try:\n with sc: 1 / 0\nexcept Exception: pass", "succeeded", None),
        ("try: 1 / 0\nexcept Exception as error: sys.last_value = error", "succeeded", None),
        (CAUGHT, "succeeded", "ZeroDivisionError"),
    ],
)
def test_the_state_is_that_of_the_program(program, state, error, tmp_path):
    source = "import sys, minispark; sc = minispark.Context('local[1]')\n"
    done = run(source + program, tmp_path / "log")
    data = shown(tmp_path / "log")
    assert data["state"] == state and (done.returncode == 0) == (state == "succeeded")
    assert [error in failure["text"] for failure in data["failures"]] == [True] * bool(error)
    assert data["notices"] == [WENT_ON] * (program == CAUGHT)


def test_an_exit_that_python_may_hide_is_never_called_a_success(tmp_path):
    script = tmp_path / "job.py"
    script.write_text("import minispark; minispark.Context('local[1]').stop(); raise SystemExit(3)")
    for name, command in {"python": [], "submit": ["-m", "minispark", "submit"]}.items():
        environment = os.environ | {"MINISPARK_EVENT_LOG": str(tmp_path / name)}
        assert subprocess.run([sys.executable, *command, script], env=environment).returncode == 3
    assert shown(tmp_path / "submit")["state"] == "failed"
    expected = "failed" if sys.version_info >= (3, 12) else "exited"
    assert shown(tmp_path / "python")["state"] == expected


def test_a_log_that_fills_its_disk_costs_no_job_and_a_small_job_loads_nothing_more(tmp_path):
    source = """
        import resource, sys, minispark
        sc = minispark.Context("local[1]")
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
        print(sum(sc.range(10).map(abs).count() for _ in range(20)))
        unwanted = "minispark.ui", "minispark.compiler", "numpy", "tqdm", "http.server", "msgspec"
        print([name for name in unwanted if name in sys.modules])
    """
    result = run(source, tmp_path / "log")
    assert (result.returncode, result.stdout) == (0, "200\n[]\n")
    [complaint] = result.stderr.splitlines()
    assert "the event log cannot be written" in complaint and "File too large" in complaint
    assert 0 < len(shown(tmp_path / "log")["jobs"]) < 20


def test_a_folder_that_cannot_be_made_costs_no_job(tmp_path, capsys):
    (tmp_path / "file").touch()
    with start("local[1]", event_log=tmp_path / "file" / "log") as sc:
        assert sc.range(10).count() == 10
    assert "the event log cannot be written" in capsys.readouterr().err


def test_recording_keeps_no_stage_alive_and_any_text_whole(tmp_path):
    name = '},{"event":"stop"\n\udcff'
    with start("local[1]", name, event_log=tmp_path / "log") as sc:
        sc.setJobDescription(name)
        totals = sc.range(10).keyBy(bool).reduceByKey(add)
        assert totals.count() == 2
        [stage] = map(weakref.ref, sc._planner._stages.values())
        del totals
        for _ in range(3):  # The driver's thread lets go of one job as it takes the next.
            assert sc.range(1).count() == 1
            gc.collect()
        assert stage() is None
    data = shown(tmp_path / "log")
    assert (data["name"], data["jobs"][0]["description"], data["notices"]) == (name, name, [])


def test_memory_holds_only_the_latest_tasks_and_the_log_all(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "_BLOCKS", 4)
    record = log.EventLog()
    record.begin({"id": "long"}, str(tmp_path))
    events, sizes = Log().job(([0.1] * 8000, {"rows_compiled": 1})).events[1:], []
    tracemalloc.start()
    for number, event in enumerate(events):
        record.add(event_reader.parse_event(event))
        if number % 256 == 0:
            record.flush()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    record.close("succeeded", "")
    assert sizes[-1] - sizes[8] < 20_000
    live = event_reader.live(record)
    assert live.forgotten_until and len(live.jobs) == 1 and 1000 < len(live.tasks) < 1300
    assert live.tasks[-1].partition == 7999
    data = json.loads(page.data(live))
    assert "no longer shown" in data["notices"][0]
    assert "100% went to the last stage" in data["account"]  # And none to waiting.
    assert len(event_reader.read(event_reader.find(str(tmp_path))[0]).tasks) == 8000


def test_a_folder_gives_its_latest_run(tmp_path):
    for name, started in {"a": 5, "b": 9, "c": 7}.items():
        Log(name=name, started=started).write(tmp_path).rename(tmp_path / f"{name}.jsonl")
    (tmp_path / "rows.jsonl").write_text('{"other": "data"}\n')
    result = report(tmp_path, "-o", tmp_path / "page.html")
    assert "b.jsonl, the latest of 3 runs" in result.output
    data = data_in((tmp_path / "page.html").read_text(encoding="utf-8"))
    assert (data["name"], data["account"]) == ("b", "No job ran.")


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"version 3 of the format.*upgrade minispark"):
        event_reader.read(str(Log(version=3).write(tmp_path)))


@pytest.mark.parametrize(
    ("log", "output", "message"),
    [
        ("missing", "page.html", "missing cannot be read: No such file"),
        ("empty", "page.html", "holds no event log"),
        ("binary", "page.html", "is not an event log"),
        ("made-up.jsonl", "made-up.jsonl", "is an event log; name another file"),
        ("made-up.jsonl", "script.py", "is not a page of minispark's; name another file"),
        ("made-up.jsonl", "index.html", "is not a page of minispark's"),
        ("made-up.jsonl", "empty", "cannot be written: Is a directory"),
    ],
)
def test_mistakes_get_a_message(log, output, message, tmp_path):
    before = Log().write(tmp_path).read_text()
    (tmp_path / "empty").mkdir()
    (tmp_path / "binary").write_bytes(bytes(range(255, 0, -1)))
    own = {"script.py": "print(1)\n", "index.html": "<!doctype html>\n<title>Mine</title>"}
    for name, text in own.items():
        (tmp_path / name).write_text(text)
    result = report(tmp_path / log, "-o", tmp_path / output)
    assert {name: (tmp_path / name).read_text() for name in own} == own
    assert result.exit_code == 1 and message in result.output
    assert (tmp_path / "made-up.jsonl").read_text() == before
    assert not (tmp_path / "page.html").exists()


def test_a_page_is_named_after_its_log_unless_told(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert report(SAMPLE).exit_code == report(SAMPLE).exit_code == 0  # It replaces its own.
    (page,) = tmp_path.iterdir()
    assert page.name == f"{SAMPLE.stem}.html"
    assert page.read_bytes().lower().startswith(b"<!doctype html>")
