"""Congestion control: how much to ask of one peer at a time, and how long to wait for it."""

from __future__ import annotations

_FIRST_WINDOW = 64
_LEAST_WINDOW = 8
_FIRST_TIMEOUT = 0.2
# A server that shares its cores with executors may wait this long for one.
_LEAST_TIMEOUT = 0.02
_MOST_TIMEOUT = 1.0
_LEAST_REORDERING = 0.001


class CongestionWindow:
    """The window, in packets, doubles until the first loss, halves at each, and grows slowly.

    Only a loss shrinks it. It keeps its size through pauses, and through small fetches.
    """

    def __init__(self) -> None:
        self.window = float(_FIRST_WINDOW)
        self.timeouts = 0
        """The number of time-outs since the last timely answer."""
        self.timeout = _FIRST_TIMEOUT
        """The time-out of RFC 6298, but bounded, so that a peer gets many tries."""
        self._threshold = float("inf")
        self._round_trip: float | None = None
        self._variation = 0.0
        self._last_cut = float("-inf")

    @property
    def reordering(self) -> float:
        """The time by which a packet may trail later ones before it counts as lost."""
        return max(_LEAST_REORDERING, (self._round_trip or 0) / 2)

    def measured(self, seconds: float) -> None:
        # A longer round trip only means that one of the processes was paused.
        seconds = min(seconds, _MOST_TIMEOUT)
        if self._round_trip is None:
            self._round_trip, self._variation = seconds, seconds / 2
        else:
            self._variation += (abs(seconds - self._round_trip) - self._variation) / 4
            self._round_trip += (seconds - self._round_trip) / 8
        margin = max(_LEAST_TIMEOUT, 4 * self._variation, self._round_trip / 2)
        self.timeout, self.timeouts = min(self._round_trip + margin, _MOST_TIMEOUT), 0

    def delivered(self, packets: int, most: int) -> None:
        """`most` is all that the receiver has room for; a larger window would hide a cut."""
        if self.window < most:
            is_doubling = self.window < self._threshold
            gain = packets if is_doubling else _LEAST_WINDOW * packets / self.window
            self.window = min(self.window + gain, most)

    def lost(self, asked_at: float, now: float) -> None:
        """A loss of something asked before the last cut belongs to the same congestion."""
        if asked_at >= self._last_cut:
            self._last_cut = now
            self.window = self._threshold = max(_LEAST_WINDOW, self.window / 2)

    def timed_out(self) -> None:
        self.timeout, self.timeouts = min(2 * self.timeout, _MOST_TIMEOUT), self.timeouts + 1
