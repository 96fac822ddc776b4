"""Mutual proof that both ends know the application's secret, with no IO in it.

    server -> client   a fresh nonce
    client -> server   a fresh nonce, and the client's proof over both
    server -> client   the server's proof over both

The secret never travels, and neither a replayed nor a reflected proof passes.
"""

from __future__ import annotations

import hmac
import os
from typing import Literal

NONCE_BYTES = 16
PROOF_BYTES = 32

Role = Literal[b"client", b"server"]


def nonce() -> bytes:
    return os.urandom(NONCE_BYTES)


def proof(secret: bytes, role: Role, nonces: bytes) -> bytes:
    return hmac.digest(secret, role + nonces, "sha256")


def is_valid(claimed: bytes, secret: bytes, role: Role, nonces: bytes) -> bool:
    return hmac.compare_digest(claimed, proof(secret, role, nonces))
