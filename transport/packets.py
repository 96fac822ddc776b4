"""The packets of the datagram protocol. docs/transport.md lays them out.

Data fragments are made and read a batch at a time. The others are few, and each is *sealed*: it
ends in a keyed hash, so that only a peer that knows the key can have written it.
"""

from __future__ import annotations

import hashlib
import hmac
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .wire import Arrivals, Bytes

VERSION = 1
DATA, HELLO, WELCOME, ASK, SUMMARY, DONE = range(1, 7)

HEADER = struct.Struct("<BBxxIQ")
"""Kind, version, a fragment's index, the ask's serial number, and the session or the token."""
HEADER_BYTES = HEADER.size
SEAL_BYTES = 16
GREETING = struct.Struct("<16sI")
"""A nonce and an MTU. In HELLO, the address to answer follows."""
QUESTION = struct.Struct("<QQI?B")
"""Token, offset, length, whether a summary is wanted, and the name's length."""
RANGE = struct.Struct("<HH")
SIZE_AND_CHECKSUM = struct.Struct("<I16s")
TOKEN = struct.Struct("<Q")

MIN_MTU = 512
MAX_MESSAGE_BYTES = 1 << 20
MAX_NAME_BYTES = 255
MAX_RANGES = (MIN_MTU - HEADER_BYTES - QUESTION.size - MAX_NAME_BYTES - SEAL_BYTES) // RANGE.size

_FIELDS = np.dtype([("kind", "<u2"), ("index", "<u2"), ("serial", "<u4"), ("token", "<u8")])
_DATA_OF_THIS_VERSION = DATA | VERSION << 8


class Sealed(NamedTuple):
    kind: int
    number: int
    subject: int
    packet: bytes

    def opened(self, key: bytes) -> bytes | None:
        """The body, if the seal was made with this key."""
        content, claimed = self.packet[:-SEAL_BYTES], self.packet[-SEAL_BYTES:]
        return content[HEADER_BYTES:] if hmac.compare_digest(claimed, _seal(key, content)) else None


class Run(NamedTuple):
    """Consecutive fragments of one message, all of one length."""

    token: int
    serial: int
    first: int
    payloads: Bytes


def key_of(*parts: bytes) -> bytes:
    return hmac.digest(parts[0], b"datagram" + b"".join(parts[1:]), "sha256")


def sealed(key: bytes, kind: int, number: int, subject: int, body: bytes) -> bytes:
    content = HEADER.pack(kind, VERSION, number, subject) + body
    return content + _seal(key, content)


def _seal(key: bytes, content: bytes) -> bytes:
    return hashlib.blake2s(content, key=key, digest_size=SEAL_BYTES).digest()


def data_headers(token: int, serial: int, first: int, count: int) -> Bytes:
    headers = np.empty(count, _FIELDS)
    headers["kind"], headers["serial"], headers["token"] = _DATA_OF_THIS_VERSION, serial, token
    headers["index"] = np.arange(first, first + count)
    return headers.view(np.uint8).reshape(count, HEADER_BYTES)


def read(arrivals: Arrivals) -> tuple[Sequence[Sealed], Sequence[Run]]:
    """What is of another version, or no packet at all, is dropped. Runs point into `arrivals`."""
    memory, offsets, lengths = arrivals
    is_long_enough = lengths > HEADER_BYTES
    if not is_long_enough.all():
        offsets, lengths = offsets[is_long_enough], lengths[is_long_enough]
    if not len(offsets):
        return (), ()
    everywhere = np.ndarray(len(memory) - HEADER_BYTES + 1, f"V{HEADER_BYTES}", memory, 0, (1,))
    headers = everywhere[offsets].view(_FIELDS)
    is_data = headers["kind"] == _DATA_OF_THIS_VERSION
    others = []
    if not is_data.all():
        for start, length in zip(
            offsets[~is_data].tolist(), lengths[~is_data].tolist(), strict=True
        ):
            packet = memory[start : start + length].tobytes()
            kind, version, number, subject = HEADER.unpack_from(packet)
            if version == VERSION and length >= HEADER_BYTES + SEAL_BYTES:
                others.append(Sealed(kind, number, subject, packet))
        headers, offsets, lengths = headers[is_data], offsets[is_data], lengths[is_data]
    return others, _runs(Arrivals(memory, offsets, lengths), headers) if len(headers) else ()


def _runs(arrivals: Arrivals, headers: np.typing.NDArray[np.void]) -> list[Run]:
    memory, offsets, lengths = arrivals
    # The first word of a header grows by one index from each fragment of an answer to the next.
    words = headers.view("<u8").reshape(-1, 2)
    strides = offsets[1:] - offsets[:-1]
    follows = (words[1:, 0] - words[:-1, 0] == 1 << 16) & (words[1:, 1] == words[:-1, 1])
    follows &= lengths[1:] == lengths[:-1]
    usual = int(strides[follows][:3].min(initial=1 << 62, where=strides[follows][:3] > 0))
    starts = np.flatnonzero(np.concatenate([[True], ~follows | (strides != usual)]))
    ends = [*starts[1:].tolist(), len(offsets)]
    runs = []
    for start, end, (_, first, serial, token), offset, length in zip(
        starts.tolist(),
        ends,
        headers[starts].tolist(),
        offsets[starts].tolist(),
        lengths[starts].tolist(),
        strict=True,
    ):
        shape, steps = (end - start, length - HEADER_BYTES), (usual if end > start + 1 else 0, 1)
        payloads: Bytes = np.ndarray(shape, np.uint8, memory, offset + HEADER_BYTES, steps)
        runs.append(Run(token, serial, first, payloads))
    return runs
