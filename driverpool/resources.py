"""The Ray resources that mark a pool node. It has no `CPU`, which keeps executors out."""

POOL_VCORES = "minispark_driver_vcores"
POOL_MEMORY_MB = "minispark_driver_mb"
POOL_NODE = "minispark_pool_node"
"""One on each node. The queue takes it to keep the node, and gives it back to let the node go."""


def pool_resources(vcores: int, memory_mb: int) -> dict[str, int]:
    return {POOL_VCORES: vcores, POOL_MEMORY_MB: memory_mb, POOL_NODE: 1}
