"""Copies evenly spaced pieces of memory, such as the payloads of many packets, in one call."""

from __future__ import annotations

import numpy as np

# Describing the pieces to NumPy costs as much as copying this many one by one.
_FEW = 6


def copy_pieces(
    target: memoryview,
    target_step: int,
    source: memoryview,
    source_step: int,
    count: int,
    size: int,
) -> None:
    if count < _FEW:
        for piece in range(count):
            to, at = piece * target_step, piece * source_step
            target[to : to + size] = source[at : at + size]
    else:
        whole = np.dtype((np.void, size))
        pieces = np.ndarray(count, whole, source, 0, (source_step,))
        np.ndarray(count, whole, target, 0, (target_step,))[:] = pieces
