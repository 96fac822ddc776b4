"""What the page has to say about a run."""

import os
import random
import re
import signal
import threading
from operator import add

import pytest
from pages import MARKUP, Log, shown, start, written

import minispark
from minispark.settings import COMPILE_FROM_KEY


def hints(data):
    return "\n".join(" ".join(hint) for hint in data["hints"])


def test_the_graph_has_the_users_lines(runs):
    data = shown(runs.heavy)
    [job] = data["jobs"]
    assert (data["name"], data["state"], job["action"]) == ("Heavy", "succeeded", "sum")
    assert job["source"] == "assert sizes.values().sum() == 120_000"
    first, last = (data["outlines"][str(stage["id"])] for stage in job["stages"])
    assert last["parents"] == [job["stages"][0]["id"]]
    assert (first["endsIn"], first["source"]) == (
        "shuffle",
        "sizes = pairs.groupByKey(3).map(stamp)",
    )
    assert [what for what, _, _ in first["steps"]] == ["read range(0, 120000)", "map"]
    assert [what for what, _, _ in last["steps"]] == ["group by key", "map", "map"]
    assert re.fullmatch(r"pages\.py:\d+", first["steps"][1][1])
    assert first["steps"][1][2].startswith("pairs = sc.range(120_000")


def test_stages_have_their_rows_shuffle_spill_and_skew(runs):
    data = shown(runs.heavy)
    first, last = data["jobs"][0]["stages"]
    assert first["metrics"]["rows_written"] == last["rowsRead"] == 120_000
    assert first["metrics"]["shuffle_bytes"] == runs.heavy_metrics["shuffle_bytes"] > 1 << 20
    assert data["metrics"]["spilled_bytes"] == runs.heavy_metrics["spilled_bytes"] > 0
    assert last["slowest"] >= 0.7 and last["skew"] > 1
    assert len(data["tasks"]) == runs.heavy_metrics["tasks_run"] == 7
    assert {task[0] for task in data["tasks"]} == {executor for _, executor in data["executors"]}


def test_functions_have_their_lanes_and_reasons(runs):
    lanes = [lane for stage in shown(runs.heavy)["outlines"].values() for lane in stage["lanes"]]
    assert any(name.startswith("map <lambda> at pages.py:") for name, _, _ in lanes)
    assert "compiled" in {lane for _, lane, _ in lanes}
    [(lane, reason)] = [rest for name, *rest in lanes if name.startswith("map stamp at pages.py")]
    assert lane == "python" and "sleep" in reason


def test_an_append_shows_what_was_reused_and_why_the_rest_was_not(runs):
    [job] = shown(runs.appended)["jobs"]
    reuse = job["stages"][0]["reuse"]
    assert reuse["tasks"] > 0 and reuse["seconds"] >= 0.1 and reuse["reason"].endswith("d is new")
    assert job["reuse"]["tasks"] == reuse["tasks"]


def test_a_job_that_ran_no_task_is_there_with_the_time_saved(runs):
    data = shown(runs.same)
    [job] = data["jobs"]
    assert data["tasks"] == [] and job["outcome"] == "succeeded"
    assert [stage["state"] for stage in job["stages"]] == ["reused", "reused"]
    assert job["reuse"]["seconds"] == data["reused"][1] >= 0.2
    assert "when they ran" in data["account"]


def test_a_failure_has_its_record_and_traceback(runs):
    data = shown(runs.failed)
    [failure] = data["failures"]
    assert failure["text"] == runs.error and "Traceback" in runs.error
    assert data["jobs"][0]["outcome"] == data["jobs"][0]["stages"][0]["state"] == "failed"
    assert "failed: ValueError" in data["hints"][0][0]


def test_markup_never_reaches_the_file_as_markup(runs):
    html = written(runs.failed).read_text(encoding="utf-8")
    assert shown(runs.failed)["name"] == MARKUP
    assert "<img" not in html and "<!--" not in html and html.count("</script>") == 2
    assert not re.search(r"https?:|@import|url\(|<\w+[^<>]* src=", html)


def test_every_kind_of_ending_is_told(tmp_path):
    def dies_once(n):
        if minispark.TaskContext.get().attemptNumber() == 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return n

    with start("local-cluster[2,1,512]", event_log=tmp_path / "log") as sc:
        totals = sc.range(4, numSlices=2).keyBy(bool).reduceByKey(add, 4).cache()
        assert totals.count() == 2
        assert len(totals.take(5)) == len(list(totals.toLocalIterator())) == 2
        assert sc.range(1, numSlices=1).map(dies_once).collect() == [0]
        with pytest.raises(ZeroDivisionError):
            sc.range(2, numSlices=2).reduce(lambda a, b: b / a)
    data = shown(tmp_path / "log")
    actions = ["count", "take", *["toLocalIterator"] * 4, "collect", "reduce"]
    assert [job["action"] for job in data["jobs"]] == actions
    assert [stage["state"] for stage in data["jobs"][1]["stages"]] == ["kept", "done"]
    in_driver, death = data["failures"]
    assert in_driver["text"].startswith("ZeroDivisionError") and "b / a" in in_driver["text"]
    assert death["what"].startswith("1 attempt failed") and "SIGKILL" in death["text"]
    assert len({host for host, _ in data["executors"]}) == data["mostExecutors"] == 2


def test_an_action_that_cannot_be_planned_is_a_failed_job_told_once(tmp_path):
    def complain(row):
        raise ValueError("long " * 100_000)

    lock = threading.Lock()
    with pytest.raises(minispark.InputError), start("local[1]", event_log=tmp_path / "log") as sc:
        with pytest.raises(minispark.JobFailed):
            sc.range(1).foreach(complain)
        with pytest.raises(minispark.ClosureError):
            sc.range(1).map(lambda n: lock).collect()
        sc.textFile(tmp_path / "missing").count()
    data = shown(tmp_path / "log")
    assert [(job["action"], len(job["stages"])) for job in data["jobs"]] == [
        ("foreach", 1), ("collect", 0), ("count", 0),
    ]  # fmt: skip
    missing, unpicklable, long = (failure["text"] for failure in data["failures"])
    assert "missing" in missing and "'lock'" in unpicklable and len(long) < 21_000
    assert missing.startswith("InputError: ") and "Traceback" not in missing
    assert data["hints"][0][0].startswith("count at test_contents.py")


def test_lanes_are_those_that_rows_really_took(tmp_path):
    with start("local[1]", conf={COMPILE_FROM_KEY: 0}, event_log=tmp_path / "log") as sc:
        sc.range(1000).map(lambda n: n + 1).map(lambda n: os.getpid()).count()
        sc.range(1000).map(abs).reduce(add)
        sc.parallelize([1, 2, 3]).map(abs).count()
        sc.parallelize([]).map(abs).count()
        sc.range(1000).mapBatches(lambda batch: batch * 2).count()
    data = shown(tmp_path / "log")
    twins, reduced, few, none, batches = (stage["lanes"] for stage in data["outlines"].values())
    assert [lane for _, lane, _ in twins] == ["compiled", "python"]
    assert twins[1][0] == f"{twins[0][0]} (2)"
    assert reduced == [["map abs", "compiled", ""], ["fold with add", "compiled", ""]]
    assert few == [["map abs", "python", "its rows come too few at a time"]]
    assert none == []
    assert batches[0][0].startswith("mapBatches <lambda>")
    assert "gpu_service_us" in data["jobs"][-1]["stages"][0]["metrics"]


@pytest.mark.parametrize("seed", range(10))
def test_the_time_spent_adds_up_to_the_run(seed, tmp_path):
    dice = random.Random(seed)
    log, pauses = Log(dice.randint(1, 9)), 0
    for job in range(dice.randint(1, 5)):
        pauses += (pause := dice.random() * bool(job))
        log.time += pause
        log.job(*(([dice.random() for _ in range(dice.randint(1, 20))], {}) for _ in range(3)))
    spent = shown(log.write(tmp_path))["spent"]
    assert spent["between"] == pytest.approx(pauses)
    assert sum(seconds for _, seconds in spent["stages"]) == pytest.approx(log.time - pauses)


def test_the_account_names_the_stages_that_took_longest(tmp_path):
    data = shown(Log().job(([1, 1], {}), ([3, 3], {})).write(tmp_path))
    assert data["account"] == (
        "1 job took 4.0 s. Of that, 75% went to the last stage at job.py:1, "
        "and 25% to the shuffle stage at job.py:0."
    )
    assert data["hints"] == []


@pytest.mark.parametrize(
    ("times", "metrics", "expected"),
    [
        ([1, 1, 1, 9], {}, "is skewed: partition 3 took 9.0 s, and the median task 1.0 s"),
        ([1, 1], {"spilled_bytes": 3 << 20}, "spilled 6.0 MiB to disk. Raise executor_memory"),
        ([1, 1], {"shuffle_bytes": 1 << 30}, "wrote 2.0 GiB"),
        ([5], {}, "has 1 task for 2 executors"),
        ([0.001] * 1000, {}, "use fewer partitions"),
        ([2, 2], {"gpu_wait_us": 10**6}, "waited 2.0 s in the GPU queue"),
        ([9, 9], {"input_bytes": 1 << 30}, "Reuse is off"),
    ],
)
def test_advice_on_a_stage(times, metrics, expected, tmp_path):
    data = shown(Log().job((times, metrics)).write(tmp_path))
    assert len(data["hints"]) == 1 and expected in hints(data)


def test_loading_libraries_is_not_taken_for_skew(tmp_path):
    log = Log().job(([1, 1, *[0.1] * 10], {"rows_compiled": 1000}))
    assert shown(log.write(tmp_path))["hints"] == []
    log.job(([1.5, 1, *[0.1] * 10], {"rows_compiled": 1000}))  # The user's own, in a later job.
    assert shown(log.write(tmp_path))["hints"] == []


def test_the_last_stage_has_the_rows_that_it_delivers(tmp_path):
    with start("local[1]", event_log=tmp_path / "log") as sc:
        rows = sc.range(100, numSlices=2).filter(lambda n: n % 4)
        rows.count(), rows.collect(), rows.take(5)
        rows.saveAsTextFile(tmp_path / "text"), sc.range(7).saveAsPickleFile(tmp_path / "pickles")
    stages = [job["stages"][0] for job in shown(tmp_path / "log")["jobs"]]
    assert [stage["metrics"]["rows_written"] for stage in stages] == [75, 75, 5, 75, 7]


def test_advice_on_the_python_lane_names_the_function_at_fault(tmp_path):
    log = Log().job(([2, 2], {"rows_interpreted": 10**6}))
    functions = {"map f": ["python", "its rows come from the Python lane"]}
    log.add("lanes", stage=0, functions=functions | {"map g": ["python", "it calls print"]})
    assert "map g ran row by row in Python, as it calls print" in hints(shown(log.write(tmp_path)))


def test_a_cheap_function_is_blamed_for_the_costly_ones_that_it_keeps_in_python(tmp_path):
    log = Log().job(([2, 2], {}))
    for event in log.events:
        if event.get("event") == "task":
            event["python_seconds"] = {"map f": 0.1, "map g": 1.5, "map h": 0.3}
    reasons = ["it prints; remove it", "its rows come from the Python lane", "it waits"]
    functions = {f"map {name}": ["python", why] for name, why in zip("fgh", reasons, strict=True)}
    log.add("lanes", stage=0, functions=functions)
    assert hints(shown(log.write(tmp_path))) == (
        "map f and the functions after it took 3.2 s of CPU time in Python, as it prints. "
        "Remove it."
    )


@pytest.mark.parametrize(
    ("times", "metrics"), [([1, 1, 1, 9], {}), ([3, 3], {"spilled_bytes": 1 << 30})]
)
def test_more_partitions_are_not_advised_for_a_common_key(times, metrics, tmp_path):
    log = Log().job(([0.1, 0.1], {}), (times, {}))
    log.events[-2]["metrics"] = metrics
    advice = hints(shown(log.write(tmp_path)))
    assert "very common key" in advice and "partitions" not in advice


def test_advice_on_executors_that_came_late(tmp_path):
    log = Log().job(([1, 1], {}))
    for event in log.events:
        if event.get("event") in ("joined", "end"):
            event["time"] += 5
        elif event.get("event") == "task":
            event.update(start=5, end=6)
    assert "waited 5.0 s for an executor" in hints(shown(log.write(tmp_path)))


def test_advice_on_the_program(tmp_path):
    reading, tiny, idle = Log(reuse=True), Log(), Log().job(([1, 1], {}))
    for _ in range(3):
        reading.job(([1, 1], {"input_bytes": 100}))
    assert "was read 3 times. Call cache()" in hints(shown(reading.write(tmp_path)))
    for _ in range(300):
        tiny.job(([0.01, 0.01], {}))
    assert "300 jobs took less than" in hints(shown(tiny.write(tmp_path)))
    idle.time += 30
    assert "no job for 30.0 s" in hints(shown(idle.job(([1, 1], {})).write(tmp_path)))
