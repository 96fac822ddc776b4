"""What start-up says when RDMA cannot work, and which port it takes when it can."""

import resource
import sys
from ipaddress import IPv6Address

import pytest

import minispark
from minispark.errors import SettingError
from minispark.ports import TransportError
from minispark.transport.rdma import ports, transport
from minispark.transport.rdma.address import Address, gid_text

EMPTY = "0000:0000:0000:0000:0000:0000:0000:0000"
LINK_LOCAL = "fe80:0000:0000:0000:0002:c903:0000:0001"
IPV4 = "0000:0000:0000:0000:0000:ffff:c000:0201"
OTHER_IPV4 = "0000:0000:0000:0000:0000:ffff:c000:0202"
V1, V2 = "IB/RoCE v1", "RoCE v2"


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Lists a port in `tmp_path` as Linux does in /sys/class/infiniband."""
    monkeypatch.setattr(ports, "DEVICES", tmp_path)

    def card(name, gids, port=1, state="4: ACTIVE", lid=0, kind="1: CA", pkeys=(0xFFFF,)):
        files = {"state": state, "lid": hex(lid), "link_layer": "InfiniBand" if lid else "Ethernet"}
        for index, (gid, version) in enumerate(gids):
            files |= {f"gids/{index}": gid, f"gid_attrs/types/{index}": version}
        files |= {f"pkeys/{index}": f"{key:#06x}" for index, key in enumerate(pkeys)}
        for file, text in files.items():
            path = tmp_path / name / "ports" / str(port) / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{text}\n")
        (tmp_path / name / "node_type").write_text(f"{kind}\n")

    return card


@pytest.fixture
def choose():
    def choose(interface=None, **settings):
        settings = {f"MINISPARK_RDMA_{name.upper()}": value for name, value in settings.items()}
        return ports.choose_port(settings, interface)

    return choose


def test_a_context_says_all_that_is_missing_and_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyverbs.device", None)
    monkeypatch.setenv("MINISPARK_RDMA_DEVICE", "absent")
    assert not transport.is_available()
    with pytest.raises(SettingError) as raised:
        minispark.Context("local-cluster[2,1,512]", transport="rdma")
    assert raised.match("pyverbs cannot be imported.*apt install python3-pyverbs")
    assert raised.match("no InfiniBand or RoCE device|DEVICE=absent matches nothing")
    assert raised.match("transport='udp'")


def test_a_low_memlock_limit():
    before = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (16 << 10, before[1]))
    try:
        with pytest.raises(SettingError, match=r"memlock limit is 16 KiB.*ulimit -l"):
            transport.RdmaTransport()
    finally:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, before)


def test_no_device_that_has_datagrams(card, choose):
    card("iwarp0", [(LINK_LOCAL, V1)], kind="4: RNIC")
    with pytest.raises(OSError, match=r"no InfiniBand or RoCE device.*rdma link add"):
        choose()


def test_no_active_port(card, choose):
    card("a", [(LINK_LOCAL, V1)], state="1: DOWN")
    card("a", [(LINK_LOCAL, V1)], state="2: INIT", port=2)
    with pytest.raises(OSError, match=r"a/1 is DOWN, a/2 is INIT.*subnet manager"):
        choose()


def test_no_gid(card, choose):
    card("a", [(EMPTY, "")])
    with pytest.raises(OSError, match="IP address"):
        choose()


def test_roce_prefers_version_2_over_ipv4_and_the_named_interface(card, choose):
    card("a", [(IPV4, V2)], state="1: DOWN")
    card("b", [(LINK_LOCAL, V1), (LINK_LOCAL, V2), (IPV4, V1), (IPV4, V2), (EMPTY, "")])
    card("c", [(OTHER_IPV4, V2)])
    assert choose()[:3] == choose("127.0.0.1")[:3] == ("b", 1, 3)
    assert choose("192.0.2.2")[:3] == ("c", 1, 0)


def test_infiniband_goes_by_its_lid(card, choose):
    card("a", [(IPV4, V2)])
    card("b", [(LINK_LOCAL, V1), ("fe80" + EMPTY[4:], "")], lid=26)
    assert (choose().device, choose().gid_index, choose().lid) == ("b", 0, 26)


def test_settings_choose_and_a_wrong_one_lists_the_choices(card, choose):
    card("a", [(IPV4, V2)])
    card("b", [(IPV4, V2)])
    card("b", [(LINK_LOCAL, V1), (IPV4, V2), (EMPTY, "")], port=2)
    assert choose(device="b", port="2", gid_index="0")[:3] == ("b", 2, 0)
    for name, choices in {"device": "a, b", "port": "1, 2", "gid_index": "0, 1"}.items():
        with pytest.raises(OSError, match=f"{name.upper()}=7 .* choose from: {choices}"):
            choose(**{name: "7"})


@pytest.fixture
def rdma(monkeypatch):
    """The transport's choices need no pyverbs."""
    monkeypatch.setattr(transport, "missing_parts", list)
    return transport.RdmaTransport()


def address_of(port):
    return str(Address(port.gid, port.lid, 17, 1, 4096))


@pytest.mark.parametrize(("interface", "device"), [("192.0.2.1", "b"), ("203.0.113.1", "a")])
def test_with_two_cards_a_client_joins_the_servers_fabric(card, rdma, interface, device):
    card("a", [(LINK_LOCAL, V1)], lid=7)
    card("b", [(IPV4, V1), (IPV4, V2)])
    server = rdma.serving_end(interface)
    assert server.device == device
    assert rdma.local_end(address_of(server)) == server


def test_a_client_takes_the_card_on_each_servers_network(card, rdma):
    card("a", [(LINK_LOCAL, V1)], lid=7)
    card("b", [("fec0" + LINK_LOCAL[4:], V1)], lid=8)
    card("c", [(LINK_LOCAL, V2), (IPV4[:-9] + "c633:6401", V2)])
    card("d", [(IPV4, V1), (IPV4, V2)])
    peers = ["fe80::9/3", "fec0::9/3", "::ffff:198.51.100.9/0", "::ffff:192.0.2.9/0", "fe80::9/0"]
    ends = [rdma.local_end(f"{peer}/17/1/4096") for peer in peers]
    assert [f"{end.device}{end.gid_index}" for end in ends] == ["a0", "b0", "c1", "d1", "c0"]


def test_a_server_on_a_fabric_that_this_host_lacks(card, rdma):
    card("a", [(IPV4, V2)])
    cause = "LID 3 cannot be reached on InfiniBand.* only RoCE. Set MINISPARK_RDMA_DEVICE"
    with pytest.raises(TransportError, match=cause):
        rdma.connect("fe80::9/3/17/1/4096", b"secret")


def test_a_gid_is_written_in_hexadecimal_even_where_python_writes_dots(monkeypatch):
    monkeypatch.setattr(IPv6Address, "exploded", f"{IPV4[:30]}192.0.2.1")
    for text in (IPV4, LINK_LOCAL):
        assert gid_text(IPv6Address(text)) == text


def test_traffic_class_service_level_and_partition(card, choose):
    card("a", [(LINK_LOCAL, V1)], lid=7)
    card("b", [(LINK_LOCAL, V1)], lid=8, pkeys=(0xFFFF, 0, 0x8002, 0x0002))
    assert choose()[6:] == (0, 0, 0, 0xFFFF)
    port = choose(traffic_class="106", service_level="3", pkey="0x2")
    assert (port.device, *port[6:]) == ("b", 106, 3, 2, 0x8002)
    with pytest.raises(OSError, match=r"PKEY=0x8003 matches nothing.* 0x0002, 0x8002, 0xffff"):
        choose(pkey="0x8003")
    for name, value in [("traffic_class", "256"), ("service_level", "-1"), ("pkey", "red")]:
        with pytest.raises(OSError, match=f"{name.upper()}={value} is not a number from 0 to"):
            choose(**{name: value})
