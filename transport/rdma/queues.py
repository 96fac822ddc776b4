"""The pyverbs objects behind a wire: a device, a queue pair and its completion queues."""

from __future__ import annotations

import contextlib
import os
import select
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from pyverbs.addr import AH, GID, AHAttr, GlobalRoute
from pyverbs.cq import CQ, CompChannel
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsError
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr

from .address import Address, gid_text
from .ports import Port

# Numbers from verbs.h. They are fixed by its ABI, whereas pyverbs has moved their names.
UD, SEND, SIGNALLED, SOLICITED = 4, 2, 2, 4
_LOCAL_WRITE, _STATE, _RESET, _GRH_REQUIRED = 1, 1, 0, 1

BATCH = 64
"""The most requests posted, or completions polled, in one call."""
_HOP_LIMIT = 64
_opening = threading.Lock()


class Route(NamedTuple):
    address: Address
    handle: Any


@contextlib.contextmanager
def as_os_error() -> Iterator[None]:
    try:
        yield
    except PyverbsError as error:
        raise OSError(str(error)) from None


def open_device(name: str) -> Any:
    try:
        with _opening:
            return Context(name=name)
    except PyverbsError as error:
        raise OSError(
            f"The RDMA device {name} cannot be opened ({error}). It needs its driver from "
            "ibverbs-providers, the ib_uverbs module, and access to /dev/infiniband."
        ) from None


class Completions:
    """A completion queue that can be slept on."""

    def __init__(self, context: Any, depth: int, solicited_only: bool) -> None:
        """With `solicited_only`, only a packet that its sender has marked ends a wait early."""
        self._solicited_only = solicited_only
        # pyverbs may hide the channel's descriptor, and its own wait holds the GIL.
        with _opening:
            before = _event_descriptors()
            self._channel = CompChannel(context)
            opened = _event_descriptors() - before
        if len(opened) != 1:
            raise OSError("cannot tell which descriptor is the completion channel's")
        self.queue = CQ(context, depth, None, self._channel, 0)
        self._poller = select.poll()
        self._poller.register(opened.pop(), select.POLLIN)
        self._is_armed = False

    def wait(self, timeout: float) -> None:
        """Wait for a completion. Poll before each call, which may also return early."""
        try:
            if not self._is_armed:
                # A completion from before this call raises no event, so the caller must poll again.
                self.queue.req_notify(self._solicited_only)
                self._is_armed = True
            elif self._poller.poll(timeout * 1000):
                self._channel.get_cq_event(self.queue)
                self.queue.ack_events(1)
                self._is_armed = False
        except PyverbsError as error:
            raise OSError(str(error)) from None


class Queues:
    """A queue pair with its completion queues. The methods raise OSError."""

    def __init__(self, port: Port, sends: int, receives: int) -> None:
        self.port = port
        self.context = context = open_device(port.device)
        with contextlib.ExitStack() as undo, as_os_error():
            undo.callback(self.close)
            self._domain = PD(context)
            self.sent = Completions(context, sends, solicited_only=False)
            self.received = Completions(context, receives, solicited_only=True)
            sizes = QPCap(max_send_wr=sends, max_recv_wr=receives, max_send_sge=1, max_recv_sge=1)
            queues = {"scq": self.sent.queue, "rcq": self.received.queue}
            self.pair = QP(self._domain, QPInitAttr(qp_type=UD, cap=sizes, sq_sig_all=0, **queues))
            # The card then drops what was meant for an earlier queue pair of the same number.
            qkey = int.from_bytes(os.urandom(4)) >> 1
            state = context.query_port(port.number)
            mtu = 128 << state.active_mtu
            self.address = Address(port.gid, port.lid, self.pair.qp_num, qkey, mtu)
            self._is_global = not port.lid or bool(getattr(state, "flags", 0) & _GRH_REQUIRED)
            self._start()
            undo.pop_all()

    def register(self, address: int, length: int) -> Any:
        with as_os_error():
            return MR(self._domain, length, _LOCAL_WRITE, address=address)

    def route(self, peer: Address) -> Route:
        """Make a route, whose handle must stay open until its sends have completed."""
        port = self.port
        if bool(peer.lid) != bool(port.lid):
            raise OSError("one end is on InfiniBand, and the other on Ethernet")
        with as_os_error():
            way = GlobalRoute(
                dgid=GID(gid_text(peer.gid)),
                sgid_index=port.gid_index,
                hop_limit=_HOP_LIMIT,
                traffic_class=port.traffic_class,
            )
            header = {"is_global": 1, "gr": way} if self._is_global else {}
            attributes = AHAttr(
                dlid=peer.lid, sl=port.service_level, port_num=port.number, **header
            )
            return Route(peer, AH(self._domain, attr=attributes))

    def restart(self) -> None:
        """Leave the error state, keeping the address. Every request is forgotten."""
        with as_os_error():
            self.pair.modify(QPAttr(qp_state=_RESET), _STATE)
            for completions in (self.sent, self.received):
                while completions.queue.poll(BATCH)[0]:
                    pass
            self._start()

    def close(self) -> None:
        """pyverbs closes all that was made from the device."""
        self.context.close()

    def _start(self) -> None:
        attributes = QPAttr(port_num=self.port.number)
        attributes.qkey, attributes.pkey_index = self.address.qkey, self.port.pkey_index
        self.pair.to_init(attributes)
        self.pair.to_rtr(attributes)
        self.pair.to_rts(attributes)


def _event_descriptors() -> set[int]:
    found = set()
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            if "infinibandevent" in os.readlink(f"/proc/self/fd/{name}"):
                found.add(int(name))
    return found
