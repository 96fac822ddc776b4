"""The datagram protocol alone, on a seeded network with its own clock."""

import random

import pytest
from lossy_network import Faults
from peers import Simulation, content, read

from minispark.transport.datagram import packets


@pytest.mark.parametrize("first_seed", range(0, 1000, 250))
def test_random_schedules(first_seed):
    resent = 0
    for seed in range(first_seed, first_seed + 250):
        rng = random.Random(seed)
        faults = Faults(
            loss=rng.choice([0.01, 0.05, 0.2, 0.2]),
            duplication=rng.choice([0, 0.1]),
            garbage=rng.choice([0, 0.2]),
            corruption=rng.choice([0, 0, 0.003]),
            delay=rng.choice([0.0002, 0.02]),
            jitter=rng.choice([0, 1, 10]),
        )
        mtus = rng.choices([512, 1024, 1472, 4096], k=rng.randint(1, 3))
        world = Simulation(seed, faults, mtus, rng.choice([1024, 4096]), rng.choice([2, 16, 200]))
        requests = [
            (f"{rng.choice([0, 1008, 9000, 30_000])}/a", rng.randrange(100), rng.randrange(30_000))
            for _ in range(rng.randint(1, 4))
        ]
        fetches = [world.fetch(rng.choice(world.peers), *request) for request in requests]
        world.run(fetches)
        assert [fetch.data for fetch in fetches] == [read(*request) for request in requests], seed
        assert world.leaks() == 0, seed
        resent += world.resent
    assert resent > 1000


@pytest.mark.parametrize("loss", [0, 0.2])
def test_64_senders_to_one_receiver(loss):
    world = Simulation(0, Faults(loss=loss), [1024] * 64, buffers=128)
    fetches = [world.fetch(peer, f"50000/{n}", 0, 50_000) for n, peer in enumerate(world.peers)]
    world.run(fetches)
    assert [fetch.data for fetch in fetches] == [content(f"50000/{n}") for n in range(64)]
    assert world.wire.overflows == 0
    assert world.wire.pool.held_bytes == 256 << 10
    assert world.leaks() == 0


@pytest.mark.parametrize("loss", [0, 0.1])
def test_only_what_is_missing_is_sent_again(loss):
    world = Simulation(1, Faults(loss=loss), [4096], 4096)
    fetch = world.fetch(world.peers[0], "3000000/a", 0, 3_000_000)
    world.run([fetch])
    [server] = world.servers
    assert fetch.data == content("3000000/a")
    assert server.sent_bytes < 3_000_000 * (1.03 if loss else 1.005) / (1 - loss)


def test_the_window_and_the_timeout_follow_the_path():
    world = Simulation(2, Faults(delay=0.15), [1024], buffers=1000)
    [peer] = world.peers
    world.run([world.fetch(peer, "3000000/a", 0, 3_000_000)])
    wide, resent = peer.path.window, world.resent
    assert wide > 500
    assert 0.3 < peer.path.timeout < 1
    world.run([world.fetch(peer, "3000000/a", 0, 1_000_000)])
    assert world.resent == resent
    world.network.faults = Faults(loss=0.05)
    world.run([world.fetch(peer, "3000000/a", 0, 3_000_000) for _ in range(5)])
    assert peer.path.window < wide / 8
    assert peer.path.timeout < 0.1


@pytest.mark.parametrize("secret", [b"secret", b"another"])
def test_a_restarted_server_is_greeted_again_and_drops_the_old_epoch(secret):
    world = Simulation(3, Faults(), [1024], patience=5.0)
    [peer], [wire] = world.peers, world.servers
    world.run([world.fetch(peer, "10/a", 0, 10)])
    old_key, before = peer.session.key, wire.sent_bytes
    world.start_server(wire, secret)
    fetch = world.fetch(peer, "10/a", 0, 10)
    while not peer.session.is_in_doubt:
        assert wire.sent_bytes == before
        world.step()
    world.run([fetch])
    if secret == b"secret":
        assert fetch.data == content("10/a")
        assert peer.session.key != old_key
    else:
        assert "not answered for 5 s" in fetch.error


def warmed_up(seed, buffers=1000):
    world = Simulation(seed, Faults(), [1024], buffers=buffers, patience=10.0)
    world.run([world.fetch(world.peers[0], "3000000/a", 0, 3_000_000)])
    return world, *world.peers, *world.servers


def test_the_window_keeps_its_size_through_a_pause_small_fetches_and_a_late_answer():
    world, peer, server = warmed_up(8)
    wide = peer.path.window
    assert wide > 500
    world.network.now += 60
    world.wire.close()  # As an idle wire does, it lets go of its buffers.
    world.network.wires[world.wire.address] = world.wire
    for _ in range(20):
        world.run([world.fetch(peer, "10/a", 0, 10)])
    world.stalled.add(server)
    fetch = world.fetch(peer, "3000000/a", 0, 400_000)
    while not peer.path.timeouts:
        world.step()
    world.stalled.clear()
    world.run([fetch])
    assert fetch.data == content("3000000/a")[:400_000]
    assert (peer.path.window >= wide, peer.resent) == (True, 0)


def test_the_window_stays_full_across_blocks():
    world, peer, _ = warmed_up(9, buffers=200)
    fetches = [world.fetch(peer, "3000000/a", n, 30_000) for n in range(60)]
    least, transmit = [], world.requester.transmit

    def watched(room, now):
        outgoing = transmit(room, now)
        if not fetches[-1].begun:
            least.append(peer.awaited)
        return outgoing

    world.requester.transmit = watched
    world.run(fetches)
    assert min(least) > 200 - 31


def test_small_blocks_share_an_ask_and_come_in_a_packet_each():
    world, peer, server = warmed_up(10)
    carried, carry = [], world.network.carry
    world.network.carry = lambda to, packet: (carried.append(to), carry(to, packet))
    fetches = [world.fetch(peer, "900/a", n, 800) for n in range(30)]
    world.run(fetches)
    assert [fetch.data for fetch in fetches] == [read("900/a", n, 800) for n in range(30)]
    assert carried == [server.address] + [world.wire.address] * 30


@pytest.mark.parametrize(("stall", "error"), [(50, None), (70, "no data has come for 60 s")])
def test_a_server_whose_disk_stalls_is_waited_for_but_not_for_ever(stall, error):
    world, peer, server = warmed_up(11)
    world.stalled.add(server)
    fetch, until = world.fetch(peer, "90000/a", 0, 90_000), world.network.now + stall
    while world.network.now < until and not fetch.has_ended():
        world.step()
    world.stalled.clear()
    world.run([fetch])
    assert error in fetch.error if error else fetch.data == content("90000/a")


def test_a_peer_that_never_answers_is_given_up_after_half_the_patience():
    world = Simulation(12, Faults(loss=1), [1024], patience=10.0)
    fetch = world.fetch(world.peers[0], "10/a", 0, 10)
    world.run([fetch])
    assert "nothing answered within 5 s" in fetch.error
    assert 5 < world.network.now < 7.5


def test_random_bytes_get_no_answer():
    world = Simulation(4, Faults(), [1024])
    [peer], [server], rng = world.peers, world.servers, random.Random(4)
    world.run([world.fetch(peer, "10/a", 0, 10)])
    before = server.sent_bytes
    for _ in range(3000):
        header = packets.HEADER.pack(rng.randrange(8), packets.VERSION, 0, 1, peer.session.number)
        junk = rng.choice([b"", header]) + rng.randbytes(rng.choice([0, 1, 16, 17, 60, 1000]))
        for address in (server.address, world.wire.address):
            world.network.carry(address, junk)
        world.step()
    assert server.sent_bytes == before
    fetch = world.fetch(peer, "9000/a", 0, 9000)
    world.run([fetch])
    assert fetch.data == content("9000/a")


def test_data_that_is_always_corrupted_is_never_delivered():
    world = Simulation(5, Faults(corruption=0.3), [1024])
    fetch = world.fetch(world.peers[0], "100000/a", 0, 100_000)
    world.run([fetch])
    assert (fetch.data, "checksum" in fetch.error) == (None, True)
    assert world.leaks() == 0


def test_a_loss_after_a_long_pause_is_no_failure():
    world = Simulation(6, Faults(), [1024], patience=10.0)
    [peer], [server] = world.peers, world.servers
    world.run([world.fetch(peer, "10/a", 0, 10)])
    before, fetch = server.sent_bytes, world.fetch(peer, "9000/a", 0, 9000)
    while server.sent_bytes == before:
        world.step()
    world.network.now += 60  # The receiver is stopped while the answer is on its way.
    world.network.advance(world.network.now)
    world.requester.receive(world.wire.receive(0), world.network.now)
    assert fetch.has_ended()
    world.network.faults = Faults(loss=1)
    fetch = world.fetch(peer, "9000/a", 0, 9000)
    world.step()
    world.network.faults = Faults()
    world.run([fetch])
    assert (fetch.error, fetch.data) == (None, content("9000/a"))


def test_blocks_of_many_messages_from_files_that_end_early(monkeypatch):
    monkeypatch.setattr(packets, "MAX_MESSAGE_BYTES", 4096)
    faults = Faults(loss=0.2, duplication=0.1, corruption=0.003, jitter=10)
    for seed in range(40):
        rng = random.Random(seed)
        world = Simulation(seed, faults, [512, 1024], buffers=rng.choice([1, 16, 200]))
        requests = [(f"{rng.choice([4032, 20_000])}/a", 0, rng.randrange(30_000)) for _ in range(3)]
        fetches = [world.fetch(rng.choice(world.peers), *request) for request in requests]
        world.run(fetches)
        assert [fetch.data for fetch in fetches] == [read(*request) for request in requests], seed
        assert world.leaks() == 0, seed


def test_dead_peers_do_not_take_the_living_with_them():
    world = Simulation(7, Faults(), [1024] * 6, buffers=8, patience=10.0)
    world.run([world.fetch(peer, "10/a", 0, 10) for peer in world.peers])
    for wire in list(world.servers)[:2]:
        wire.close()
    fetches = [world.fetch(peer, "200000/a", 0, 200_000) for peer in world.peers]
    world.run(fetches)
    assert [fetch.data for fetch in fetches] == [None] * 2 + [content("200000/a")] * 4
    assert world.network.now < 25


def test_sessions_take_turns_at_a_slow_server():
    world = Simulation(6, Faults(), [1024], buffers=200)
    [(wire, responder)] = world.servers.items()
    greedy, modest = world.peers[0], world.connect(wire.address)
    world.run([world.fetch(peer, "10/a", 0, 10) for peer in (greedy, modest)])
    for peer, count in [(greedy, 20), (modest, 1)]:
        for _ in range(count):
            world.fetch(peer, f"{count}/a", 0, count)
        for packet in world.requester.transmit(200, world.network.now):
            world.wire.send(*packet)
    world.network.advance(world.network.now + 1)
    responder.receive(wire.receive(0))
    sent = []
    wire.send = lambda to, packet: sent.append(packets.HEADER.unpack_from(packet)[-1])
    for _ in range(2):
        responder.answer(world.network.now)
    assert [world.requester._messages[token].peer for token in sent] == [greedy, modest]
