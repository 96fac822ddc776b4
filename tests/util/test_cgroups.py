"""A container's limits, in the layouts that Docker, Kubernetes and systemd give them."""

import os
import subprocess
import sys

import pytest

from minispark.util.cgroups import cpu_quota, memory_limit

GIB = 1 << 30
V1 = "5:memory:{0}\n4:cpu,cpuacct:{0}\n0::/\n"
LAYOUTS = {
    "v2, with a namespace": ("0::/\n", {"cpu.max": "150000 100000", "memory.max": GIB}, 2, GIB),
    "v2, unlimited": ("0::/\n", {"cpu.max": "max 100000", "memory.max": "max"}, None, None),
    "v2, the lowest on the way up": (
        "0::/pods/a:b\n",
        {
            "pods/cpu.max": "300000 100000",
            "pods/memory.max": 4 * GIB,
            "pods/a:b/cpu.max": "800000 100000",
            "pods/a:b/memory.max": 2 * GIB,
            "pods/other/memory.max": 1,
        },
        3,
        2 * GIB,
    ),
    "v2, outside the mounted group": ("0::/../b\n", {"memory.max": GIB}, None, None),
    "v1, the container's group as the root": (
        V1.format("/docker/abc"),
        {
            "cpu,cpuacct/cpu.cfs_quota_us": 25000,
            "cpu,cpuacct/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": GIB,
        },
        1,
        GIB,
    ),
    "v1, the host's tree": (
        V1.format("/job"),
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/job/cpu.cfs_quota_us": 200000,
            "cpu/job/cpu.cfs_period_us": 50000,
            "memory/memory.limit_in_bytes": 9223372036854771712,
            "memory/job/memory.limit_in_bytes": 3 * GIB,
        },
        4,
        3 * GIB,
    ),
    "no cgroups": (None, {}, None, None),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_limits(layout, tmp_path):
    membership, files, cores, memory = LAYOUTS[layout]
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    if membership:
        (tmp_path / "membership").write_text(membership)
    where = str(tmp_path), str(tmp_path / "membership")
    assert (cpu_quota(*where), memory_limit(*where)) == (cores, memory)


@pytest.mark.full
@pytest.mark.parametrize(
    "files",
    [
        f"echo 100000 100000 >cpu.max; echo {GIB} >memory.max",
        "mkdir cpu memory; echo 100000 | tee cpu/cpu.cfs_quota_us >cpu/cpu.cfs_period_us; "
        f"echo {GIB} >memory/memory.limit_in_bytes",
    ],
    ids=["v2", "v1"],
)
def test_the_default_master_and_budget_fit_the_container(files):
    assert len(os.sched_getaffinity(0)) > 1
    program = (
        "import minispark; from minispark.settings import resolve; "
        "chosen = resolve('local[*]', minispark.SparkConf(), {}); "
        "print(chosen.master.cores, chosen.executor_memory)"
    )
    script = f'mount -t tmpfs none /sys/fs/cgroup; (cd /sys/fs/cgroup; {files}); exec "$0" -c "$1"'
    command = ["unshare", "--mount", "sh", "-ec", script, sys.executable, program]
    assert subprocess.check_output(command, text=True).split() == ["1", str(GIB // 2)]
