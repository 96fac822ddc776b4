"""A client's session with one server: the greeting, the key, and whether the server still lives.

It has no IO or clock. A server answers greetings even while its disk stalls, so a client that has
waited for a while greets it again, and can then tell a slow server from a lost one.
"""

from __future__ import annotations

from . import packets as p

# These are shares and multiples of the patience.
_TO_CONNECT, _TO_GREET_AGAIN, _TO_STALL = 0.5, 0.1, 6
# A longer gap between calls means that this process was busy or stopped.
_LONGEST_WAIT = 1.5


class Session:
    def __init__(
        self, own_address: str, secret: bytes, random: bytes, mtu: int, patience: float
    ) -> None:
        """`random` is 24 bytes."""
        self.number = int.from_bytes(random[:8])
        self.mtu = mtu
        self.key = b""
        """This is empty until the server has answered."""
        self._secret, self._nonce = secret, random[8:]
        self._patience = patience
        self._epochs: set[bytes] = set()
        self._silence = self._stall = 0.0
        greeting = p.GREETING.pack(self._nonce, mtu) + own_address.encode()
        self.hello = p.signed(p.key_of(secret), p.HELLO, 0, self.number, greeting)

    @property
    def is_in_doubt(self) -> bool:
        """Whether to greet again: the server may have stalled, restarted or dropped the session."""
        return self._stall > _TO_GREET_AGAIN * self._patience

    def welcomed(self, packet: memoryview) -> None:
        body = p.opened(p.key_of(self._secret, self._nonce), packet)
        if body is None or len(body) != p.GREETING.size:
            return
        epoch, mtu = p.GREETING.unpack(body)
        if self.key and mtu != self.mtu:
            return  # The open messages are cut for the earlier size.
        if not self.key:
            self._stall = 0.0
        self._silence = 0.0
        if epoch not in self._epochs:  # A late packet of an earlier server must not bring it back.
            self._epochs.add(epoch)
            self.mtu, self.key = mtu, p.key_of(self._secret, self._nonce, epoch)

    def answered(self) -> None:
        self._silence = self._stall = 0.0

    def waited(self, seconds: float) -> str | None:
        """Count time in which the server owed an answer. Return the reason to give up, if any."""
        seconds = min(seconds, _LONGEST_WAIT)
        self._silence += seconds
        self._stall += seconds
        if not self.key and self._silence > (limit := _TO_CONNECT * self._patience):
            return (
                f"nothing answered within {limit:g} s. The host is down, a firewall drops the "
                "packets, or the peer has another secret"
            )
        if self._silence > self._patience:
            return f"it has not answered for {self._patience:g} s"
        if self._stall > (limit := _TO_STALL * self._patience):
            return (
                f"it answers greetings, but no data has come for {limit:g} s. Its disk has "
                f"stalled, or the path drops packets of {self.mtu} bytes"
            )
        return None
