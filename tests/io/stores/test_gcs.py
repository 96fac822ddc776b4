"""What only Google Cloud Storage has: folders with no marker, and objects that it unpacks."""

import gzip
import json
import subprocess
import sys

import pytest
from object_stores import GcsBucket

LINES = [f"line {number}" for number in range(20_000)]
ENCODED = "encoded.txt.gz"


@pytest.fixture(scope="module", autouse=True)
def objects(gcs):
    bucket = GcsBucket(gcs, "bucket")
    for name, data in {"2024/a.txt": b"a\n", "2025/b.txt": b"b\n", "2025/_SUCCESS": b"x"}.items():
        bucket.put(f"logs/{name}", data)
    bucket.put(ENCODED, gzip.compress("\n".join(LINES).encode()), "gzip")


@pytest.mark.parametrize("path", ["logs", "logs/*", "logs/202?/*.txt", "*/*/*"])
def test_folders_with_no_marker_are_found(lines, path):
    assert lines(f"gs://bucket/{path}") == ["a", "b"]


def test_a_gzip_encoded_object_is_read_whole(lines):
    assert lines(f"gs://bucket/{ENCODED}", 4) == LINES


def test_a_sample_run_reads_a_gzip_encoded_object(write, tmp_path):
    script = f"""
from pyspark import SparkContext
assert SparkContext().textFile("gs://bucket/{ENCODED}").first() == "line 0"
"""
    command = [
        sys.executable,
        "-m",
        "minispark",
        "advise",
        "--json",
        write("a.py", script.encode()),
    ]
    tag = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert "failed" not in " ".join(tag["notes"])
