"""The benchmarks run, and check their own answers. These sizes say nothing about speed."""

import json
import os

import pytest


@pytest.fixture
def benchmark(script, tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    return lambda command: script(*f"benchmarks/{command}".split(), env=env)


def test_memory(benchmark):
    lines = benchmark("memory.py --megabytes 3 --memory 16m")
    assert [(*line.split()[:2], line.split()[-1]) for line in lines] == [
        *((job, lane, "ok") for lane in ("compiled", "python") for job in ("sort", "group")),
        *((f"{job}_frame", "frames", "ok") for job in ("sort", "group", "join", "window")),
    ]


@pytest.mark.full
def test_scaling(benchmark):
    lines = benchmark("scaling.py --scale 0.01 --tasks 100 --partitions 200 --jobs 50")
    cases = ["100", "shuffle", "frame_shuffle", "many_jobs", "wordcount", "sort"]
    assert [line.split()[0] for line in lines] == cases


@pytest.mark.full
def test_start_up_beside_pyspark(benchmark):
    lines = benchmark("startup.py --repeat 1 --queries 3")
    assert [line.split()[0] for line in lines if "ratio" in line] == ["rdd", "frame", "queries"]


@pytest.mark.full
@pytest.mark.timeout(900)
def test_tpch_gives_the_answers_that_pyspark_gives(benchmark):
    lines = benchmark("tpch.py --scale 0.01 --engines pyspark,minispark,duckdb")
    assert len(lines) == 23 and lines[-1].endswith("answers that differ: none")


@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_jobs_on_dataframes_give_the_answers_that_pyspark_gives(benchmark, tmp_path):
    benchmark("run.py --module frames --scale 0.01 --json ratios.json")
    assert len(json.loads((tmp_path / "ratios.json").read_text())) == 3


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_the_jobs_give_one_answer_in_both_lanes_and_on_pyspark(benchmark, tmp_path):
    """Each job on PySpark starts a JVM, so only `make bench` runs all ten there."""
    benchmark("run.py logs join kmeans --scale 0.03 --json ratios.json")
    assert len(json.loads((tmp_path / "ratios.json").read_text())) == 3
    benchmark("run.py --engines uncompiled,minispark --scale 0.03 --json ratios.json")
    assert len(json.loads((tmp_path / "ratios.json").read_text())) == 10


@pytest.mark.full
def test_the_jobs_in_public_idioms_give_one_answer_in_both_lanes(benchmark, tmp_path):
    benchmark("run.py --module real --engines uncompiled,minispark --scale 0.03 --json ratios.json")
    assert len(json.loads((tmp_path / "ratios.json").read_text())) == 9


@pytest.mark.full
def test_reuse(benchmark):
    lines = benchmark("reuse.py --megabytes 2 --appends 3 --repeat 1")
    assert [line.split()[-5] for line in lines if "unchanged" in line] == ["0", "0"]
    assert lines[-1].startswith("mer, append 3")


@pytest.mark.full
def test_transports(benchmark):
    lines = benchmark("transport_speed.py --megabytes 20 --repeat 1")
    lines += benchmark("transport_jobs.py udp --scale 0.01 --repeat 1")
    assert [line.split()[0] for line in lines] == "bare tcp udp wordcount sort pagerank".split()  # noqa: SIM905
