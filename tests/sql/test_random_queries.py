"""Random queries give one answer: in the driver, in tasks, with no rule on, and on PySpark."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import random_queries

from minispark import SparkSession
from minispark.sql.conf import EXCLUDED_RULES
from minispark.sql.optimizer.rules import NAMES

SUPPORT = Path(random_queries.__file__).parent


def on_pyspark(script, *arguments):
    command = [sys.executable, SUPPORT / script, *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(SUPPORT)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.mark.parametrize(
    ("context", "excluded", "seeds"),
    [
        ("sc", "", range(20)),
        ("cluster", "broadcast_small_sides", range(20, 35)),
        ("sc", ",".join(NAMES), range(35, 50)),
    ],
    ids=["every rule", "shuffled on a cluster", "no rule"],
)
def test_how_a_query_runs_changes_no_answer(request, context, excluded, seeds):
    spark = SparkSession(request.getfixturevalue(context)).newSession()
    in_driver = random_queries.answers(spark, seeds)
    assert all(isinstance(answer, list) for answer in in_driver.values())
    request.getfixturevalue("as_if_large")
    spark.conf.set(EXCLUDED_RULES, excluded)
    before = spark.sparkContext.metrics()["shuffle_bytes"]
    assert random_queries.answers(spark, seeds) == in_driver
    assert spark.sparkContext.metrics()["shuffle_bytes"] > before


@pytest.mark.full
def test_random_queries_give_pysparks_answers(spark):
    expected = json.loads(on_pyspark("random_queries.py", 0, 120))
    assert random_queries.answers(spark, range(120)) == expected


@pytest.mark.full
def test_the_recorded_answers_are_pysparks():
    files = [record.with_suffix(".py") for record in Path(__file__).parent.rglob("test_*.json")]
    assert files
    on_pyspark("frame_oracle.py", "--check", 60, *sorted(files))
