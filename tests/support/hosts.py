"""A Ray cluster of separate hosts on this machine. It needs root and iproute2.

Each host has its own network, mount, PID, IPC and UTS namespaces, and its own /tmp and /dev/shm.
Only /tmp/shared is common to all. A bridge in one more namespace joins them, and none has a route
out. Every namespace ends with its first process, which waits for the end of a pipe from the test.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

ADDRESSES = {"head": "10.77.0.1", "w1": "10.77.0.2", "w2": "10.77.0.3", "pool": "10.77.0.4"}
RAY_ADDRESS = f"{ADDRESSES['head']}:6379"
SHARED, SCRATCH = "/tmp/shared", "/tmp/scratch"

_BOOT = """
root=$1; hostname "$2"; shift 2
ip link set lo up
mount --bind "$root/../hosts" /etc/hosts
if [ -e /etc/resolv.conf ]; then mount --bind /dev/null /etc/resolv.conf; fi
mount -t tmpfs -o size=1g shm /dev/shm
mount -t tmpfs -o size=64m scratch "$root/scratch"
mount --bind "$root/../shared" "$root/shared"
for kept; do mkdir -p "$root${kept#/tmp}"; mount --bind "$kept" "$root${kept#/tmp}"; done
mount --rbind "$root" /tmp
echo up; cat; true
"""
# Ray finds its address by looking up a route to a public one, so it is told the address instead.
_START_RAY = """
import os, sys, ray._private.services as services
own = sys.argv[sys.argv.index("--node-ip-address") + 1]
services.node_ip_address_from_perspective = lambda address=None: own
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
from ray.scripts.scripts import main
main()
"""
# A cut-off node is declared dead after about 20 s, well before a fetch gives up on its own.
_RAY_CONFIG = {
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 5000,
    "health_check_failure_threshold": 4,
    "agent_register_timeout_ms": 180_000,
    "worker_register_timeout_seconds": 180,
}
_ENVIRONMENT = {
    "HOME": "/tmp/home",
    "LANG": "C.UTF-8",
    "PATH": f"{Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin",
    "MINISPARK_LOCAL_DIR": SCRATCH,
    "RAY_ADDRESS": RAY_ADDRESS,
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


class Hosts:
    def __init__(self, folder):
        self.folder = folder
        self.shared = folder / "shared"
        self._keepers = []
        self._pids = {}

    def start(self):
        self.shared.mkdir()
        names = "".join(f"{address} {host}\n" for host, address in ADDRESSES.items())
        (self.folder / "hosts").write_text(f"127.0.0.1 localhost\n{names}")
        self._pids["switch"] = self._keep("--net", "sh", "-c", "echo up; exec cat").pid
        self._ip("switch", "link add br0 type bridge", "link set br0 up")
        token = os.urandom(32).hex()
        for host in ADDRESSES:
            self._add(host, token)
        for host in ADDRESSES:  # One at a time: on a busy machine, a slow node gives up.
            self._start_ray(host)

    def stop(self):
        for keeper in self._keepers:
            keeper.communicate()

    def popen(self, host, *command, **variables):
        """Start a command in the host's /tmp/job, with its two outputs in one pipe."""
        settings = _ENVIRONMENT | variables
        return subprocess.Popen(
            [
                *("nsenter", "-t", str(self._pids[host]), "-n", "-m", "-u", "-i", "-p"),
                *("env", "-i", "-C", "/tmp/job"),
                *(f"{name}={value}" for name, value in settings.items() if value),
                *map(str, command),
            ],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, host, *command, **variables):
        return output_of(self.popen(host, *command, **variables))

    def cut_link(self, host):
        self._ip("switch", f"link set v-{host} nomaster")

    def firewall(self, state):
        """With `on`, w1 and w2 cannot reach each other, but both reach the other hosts."""
        rules = (f"link set v-{host} type bridge_slave isolated {state}" for host in ("w1", "w2"))
        self._ip("switch", *rules)

    def _keep(self, *arguments):
        keeper = subprocess.Popen(
            ["unshare", *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._keepers.append(keeper)
        assert keeper.stdout.readline() == "up\n", "making namespaces needs root and iproute2"
        return keeper

    def _ip(self, host, *commands):
        command = ["nsenter", "-t", str(self._pids[host]), "-n", "ip", "-batch", "-"]
        subprocess.run(command, input="\n".join(commands) + "\n", text=True, check=True)

    def _add(self, host, token):
        root = self.folder / host
        for name in ("home/.ray", "job", "shared", "scratch"):
            (root / name).mkdir(parents=True)
        # With this file, Ray does not ask metadata services which cloud it is on.
        (root / "home/ray_bootstrap_config.yaml").write_text("{}")
        (root / "home/.ray/auth_token").write_text(token)
        needed = {str(Path(__file__).parents[2]), sys.prefix, sys.base_prefix}
        spaces = "--net --mount --uts --ipc --pid --fork --kill-child --mount-proc".split()  # noqa: SIM905
        hidden = sorted(path for path in needed if path.startswith("/tmp/"))
        keeper = self._keep(*spaces, "bash", "-ec", _BOOT, "host", root, host, *hidden)
        children = Path(f"/proc/{keeper.pid}/task/{keeper.pid}/children")
        pid = self._pids[host] = int(children.read_text())
        self._ip(
            "switch",
            f"link add v-{host} type veth peer name eth0 address {_mac(host)} netns {pid}",
            f"link set v-{host} master br0 up",
        )
        # With no ARP request to fail, packets are lost silently, as behind a firewall.
        neighbours = (
            f"neigh add {address} lladdr {_mac(other)} dev eth0 nud permanent"
            for other, address in ADDRESSES.items()
        )
        self._ip(host, f"addr add {ADDRESSES[host]}/24 dev eth0", "link set eth0 up", *neighbours)

    def _start_ray(self, host):
        from minispark.driverpool.resources import pool_resources

        flags = ["--address", RAY_ADDRESS]
        if host == "head":
            flags = ["--head", "--port", 6379, "--dashboard-host", "0.0.0.0"]
            flags += ["--disable-usage-stats", "--system-config", json.dumps(_RAY_CONFIG)]
        elif host == "pool":
            flags += ["--resources", json.dumps(pool_resources(2, 2048))]
        flags += ["--num-cpus", int(host in ("w1", "w2")), "--node-ip-address", ADDRESSES[host]]
        flags += ["--memory", 2 << 30, "--object-store-memory", 80 << 20]
        # Ray's daemons keep their output open, so it cannot be a pipe.
        quietly = '"$@" >/tmp/ray.log 2>&1 || { cat /tmp/ray.log; exit 1; }'
        self.run(
            *(host, "sh", "-c", quietly, "sh", sys.executable, "-c", _START_RAY, "start", *flags),
            RAY_ADDRESS="",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="1",
            RAY_raylet_start_wait_time_s="150",
        )


def output_of(process):
    printed, _ = process.communicate(timeout=240)
    assert process.returncode == 0, printed
    return printed


def _mac(host):
    return f"02:00:00:00:00:0{ADDRESSES[host][-1]}"
