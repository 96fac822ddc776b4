import random
import resource

import pytest

from minispark.transport.datagram.buffer_pool import IDLE_SECONDS, SLAB_BYTES, BufferPool


class Pins(dict):
    """Stands where a card's registration would. The verbs tests use a real one."""

    def __bool__(self):
        return True

    def __call__(self, address, length):
        pins = self

        class Region:
            lkey = address % 1009

            def close(self):
                del pins[address]

        self[address] = length
        return Region()


def take_all(pool):
    return list(iter(lambda: pool.take(1000), range(0)))


def test_it_grows_by_slabs_pushes_back_and_shrinks_when_idle():
    pins = Pins()
    pool = BufferPool(4096, 4 * SLAB_BYTES, pins)
    assert pool.held_bytes == 0
    kept = pool.take(1)
    assert sum(pins.values()) == SLAB_BYTES
    rest = take_all(pool)
    assert list(map(len, rest)) == [63, 64, 64, 64]
    assert [pool.lkeys[some[-1]] for some in rest] == [address % 1009 for address in pins]
    pool.memory[:] = b"7" * len(pool.memory)
    for some in rest:
        pool.give_back(some)
    pool.shrink(100.0)
    assert pool.held_bytes == 4 * SLAB_BYTES
    pool.shrink(100.0 + IDLE_SECONDS)
    assert pool.held_bytes == sum(pins.values()) == SLAB_BYTES
    assert (pool.memory[kept.start * 4096], any(pool.memory[SLAB_BYTES:])) == (ord("7"), False)


def test_it_pins_less_than_the_memlock_limit():
    before = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    limit = 2 << 20 if before[1] == resource.RLIM_INFINITY else min(2 << 20, before[1])
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (limit, before[1]))
    try:
        pool = BufferPool(4096, 1 << 30, Pins())
    finally:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, before)
    assert sum(map(len, take_all(pool))) * 4096 == pool.held_bytes < max(limit, SLAB_BYTES + 1)


def test_no_buffer_is_out_twice():
    pool, rng, out = BufferPool(1064, 2 << 20), random.Random(0), []
    for now in range(2000):
        if out and rng.random() < 0.5:
            pool.give_back(out.pop(rng.randrange(len(out))))
        else:
            out.append(pool.take(rng.randrange(100)))
        pool.shrink(now)
        held = [buffer for some in out for buffer in some]
        assert len(set(held)) == len(held) == pool.taken
    for some in out:
        pool.give_back(some)
    pool.give_back(one := pool.take(1))
    with pytest.raises(ValueError, match="not taken"):
        pool.give_back(one)
