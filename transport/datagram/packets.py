"""The packets of the datagram protocol. docs/internals/transport.md lays them out.

Data fragments are made and read a batch at a time. The other packets are few, and each is *signed*:
it ends in a keyed hash, so that only a peer that knows the key can have written it.
"""

from __future__ import annotations

import hmac
import struct
from hashlib import blake2b

from .strided import copy_pieces
from .wire import Arrivals

VERSION = 2
DATA, HELLO, WELCOME, ASK, SUMMARY, DONE = range(1, 7)

HEADER = struct.Struct("<BBHIQ")
"""Kind, version, a fragment's index, the ask's serial number, and the session or the token."""
HEADER_BYTES = HEADER.size
SIGNATURE_BYTES = 16
GREETING = struct.Struct("<16sI")
"""A nonce and an MTU. In HELLO, the address to answer follows."""
QUESTION = struct.Struct("<QQIBB")
"""Token, offset, length, the name's length, and the number of ranges."""
RANGE = struct.Struct("<HH")
SIZE_AND_CHECKSUM = struct.Struct("<I16s")
TOKEN = struct.Struct("<Q")

MIN_MTU = 512
MAX_MESSAGE_BYTES = 2 << 20
MAX_NAME_BYTES = 255
MAX_RANGES = (
    MIN_MTU - HEADER_BYTES - QUESTION.size - MAX_NAME_BYTES - SIGNATURE_BYTES
) // RANGE.size

_MOST_FRAGMENTS = MAX_MESSAGE_BYTES // (MIN_MTU - HEADER_BYTES) + 1
_INDEXES = memoryview(struct.pack(f"<{_MOST_FRAGMENTS}H", *range(_MOST_FRAGMENTS))).cast("H")
_SUMMARY_BYTES = SIZE_AND_CHECKSUM.size + SIGNATURE_BYTES

Packet = tuple[int, int, int, int, memoryview, int, int, int]
"""Kind, index, serial number, subject, the memory from the packet on, step, count and length.

The count is above 1 only for consecutive fragments of one answer.
"""


def fragments_in(length: int, fragment_bytes: int) -> int:
    """Count a message's fragments. A rest that fits in its summary travels there."""
    return (length + _SUMMARY_BYTES - 1) // fragment_bytes


def key_of(*parts: bytes) -> bytes:
    return hmac.digest(parts[0], b"datagram" + b"".join(parts[1:]), "sha256")


def signed(key: bytes, kind: int, number: int, subject: int, body: bytes) -> bytes:
    content = HEADER.pack(kind, VERSION, 0, number & 0xFFFFFFFF, subject) + body
    return content + blake2b(content, key=key, digest_size=SIGNATURE_BYTES).digest()


def opened(key: bytes, packet: memoryview) -> memoryview | None:
    """Return the body, if the packet was signed with this key."""
    content = packet[:-SIGNATURE_BYTES]
    signature = blake2b(content, key=key, digest_size=SIGNATURE_BYTES).digest()
    is_valid = hmac.compare_digest(packet[-SIGNATURE_BYTES:], signature)
    return content[HEADER_BYTES:] if is_valid else None


def data_headers(token: int, serial: int, first: int, count: int) -> bytearray:
    headers = bytearray(HEADER.pack(DATA, VERSION, 0, serial & 0xFFFFFFFF, token)) * count
    memoryview(headers).cast("H")[1 :: HEADER_BYTES // 2] = _INDEXES[first : first + count]
    return headers


def read(arrivals: Arrivals) -> list[Packet]:
    """Parse packets, and drop any of another version or none. They point into `arrivals`."""
    memory, bursts = arrivals
    packets = []
    for start, step, left, length in bursts:
        while left and length > HEADER_BYTES:
            packet, count = memory[start:], 1
            kind, version, index, serial, subject = HEADER.unpack_from(packet)
            if version == VERSION:
                if kind == DATA and left > 1 and index + left <= _MOST_FRAGMENTS:
                    count = _matching(packet, step, data_headers(subject, serial, index, left))
                packets.append((kind, index, serial, subject, packet, step, count, length))
            start, left = start + count * step, left - count
    return packets


def _matching(packets: memoryview, step: int, expected: bytearray) -> int:
    """Count the packets, from the first on, that have the expected headers."""
    count, found = len(expected) // HEADER_BYTES, bytearray(len(expected))
    copy_pieces(memoryview(found), HEADER_BYTES, packets, step, count, HEADER_BYTES)
    if found == expected:
        return count
    differences = int.from_bytes(found) ^ int.from_bytes(expected)
    return (8 * len(found) - differences.bit_length()) // (8 * HEADER_BYTES)
