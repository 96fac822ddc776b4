"""Finds out whether Ray's autoscaler will add a node for an executor that fits nowhere.

The autoscaler does not publish which nodes it may start, so we have to ask for one and watch.
"""

from __future__ import annotations

import enum
from collections.abc import Callable

import ray

from ...util.retry import wait_until
from .. import ray_private
from .fair_share import Resources

# The autoscaler looks at the demand every five seconds. If nothing has answered after this long,
# the cluster has no autoscaler.
ANSWER_SECONDS = 20.0
_POLL_SECONDS = 0.1


class AutoscalerResponse(enum.Enum):
    GROWING = enum.auto()
    REFUSED = enum.auto()
    SILENT = enum.auto()


def response(shape: Resources) -> AutoscalerResponse:
    """Return the autoscaler's response to a request of this shape that is waiting in Ray."""
    is_growing, requests = ray_private.autoscaler_state()
    if is_growing:
        return AutoscalerResponse.GROWING
    is_refused = shape in map(Resources.of, requests)
    return AutoscalerResponse.REFUSED if is_refused else AutoscalerResponse.SILENT


def provides(shape: Resources, has_come: Callable[[], bool]) -> bool:
    """Request these resources, and return True as soon as a node is on its way."""
    request = ray.remote(num_cpus=shape.cores, memory=shape.memory, num_gpus=shape.gpus)
    waiting = request(lambda: None).remote()

    def answer() -> AutoscalerResponse | None:
        seen = response(shape)
        return seen if seen is not AutoscalerResponse.SILENT or has_come() else None

    try:
        return wait_until(answer, ANSWER_SECONDS, _POLL_SECONDS) not in (
            None,
            AutoscalerResponse.REFUSED,
        )
    finally:
        ray.cancel(waiting)
