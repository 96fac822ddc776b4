"""Writes the node group that gives a real cluster a driver pool, for KubeRay or Ray's launcher."""

from __future__ import annotations

import json
import sys
from typing import Any

from .resources import pool_resources

# These megabytes allow for Ray's own processes on a node, and for those that it adds per job.
_NODE_MB, _JOB_MB = 512, 256
_IDLE_SECONDS = 60


def kuberay(vcores: int, memory_mb: int, most_nodes: int, image: str | None) -> dict[str, Any]:
    """Return the settings to merge into a RayCluster."""
    # This import is slow, and every client loads this module.
    from importlib.metadata import version

    resources = json.dumps(pool_resources(vcores, memory_mb))
    amounts = {"cpu": str(vcores), "memory": f"{_machine_mb(vcores, memory_mb)}Mi"}
    # Ray's image without a suffix has its oldest Python, which minispark does not support.
    python = f"py{sys.version_info.major}{sys.version_info.minor}"
    container = {
        "name": "ray-worker",
        "image": image or f"rayproject/ray:{version('ray')}-{python}",
        "resources": {"requests": amounts, "limits": dict(amounts)},
    }
    group = {
        "groupName": "driver-pool",
        "replicas": 0,
        "minReplicas": 0,
        "maxReplicas": most_nodes,
        "idleTimeoutSeconds": _IDLE_SECONDS,
        # KubeRay pastes the value into a shell command, so it is quoted twice.
        "rayStartParams": {"num-cpus": "0", "resources": json.dumps(resources)},
        "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
    }
    return {
        "spec": {
            "enableInTreeAutoscaling": True,
            "autoscalerOptions": {"version": "v2"},
            "workerGroupSpecs": [group],
        }
    }


def launcher(vcores: int, memory_mb: int, most_nodes: int) -> dict[str, Any]:
    """Return the settings to merge into the file for `ray up`."""
    group = {
        "resources": {"CPU": 0, **pool_resources(vcores, memory_mb)},
        "node_config": {},
        "min_workers": 0,
        "max_workers": most_nodes,
        "idle_timeout_s": _IDLE_SECONDS,
    }
    return {"available_node_types": {"driver_pool": group}}


def as_yaml(form: str, vcores: int, memory_mb: int, most_nodes: int, image: str | None) -> str:
    import yaml

    if form == "kuberay":
        comment = "KubeRay: merge this into the RayCluster. The image needs minispark[ray]."
        group = kuberay(vcores, memory_mb, most_nodes, image)
    else:
        comment = (
            f"Cluster launcher: merge this into the cluster's file, and raise its max_workers by "
            f"{most_nodes}.\n# In node_config, name a machine with {vcores} cores and "
            f"{_machine_mb(vcores, memory_mb)} MB. The nodes need minispark[ray]."
        )
        group = launcher(vcores, memory_mb, most_nodes)
    return f"# {comment}\n{yaml.safe_dump(group, sort_keys=False, width=200)}"


def _machine_mb(vcores: int, memory_mb: int) -> int:
    return memory_mb + _NODE_MB + vcores * _JOB_MB
