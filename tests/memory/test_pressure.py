"""Growing, collecting garbage, and making room for the driver."""

import gc

import numpy as np
import pytest

from arena import Arena, ArenaExhausted, Correlator, Registration, fft
from arena.backends.host.backend import HOST
from tests.support import GIB, KIB, MIB, driver_free, no_collector, random_array


@pytest.mark.parametrize(
    "sizes",
    [range(200, 297, 16), range(40, 400, 3), [300, 100, 310, 50, 320]],
    ids=["seven", "many", "mixed"],
)
def test_rising_sizes_leave_no_trail_of_slabs(backend, sizes, monkeypatch):
    monkeypatch.setattr("arena.memory.waiting._collect_garbage", lambda: None)
    Arena.current().close()
    with Arena.current() as pool:
        for size in sizes:
            pool.array(size * MIB, "uint8").release()
            assert pool.stats().capacity <= 2 * pool.stats().peak


def test_a_loop_stops_growing_its_arena(backend):
    with Arena(MIB, limit=GIB) as pool:
        reservations = []
        for _ in range(5):
            pair = pool.array(10 * MIB, "uint8"), pool.array(15 * MIB, "uint8")
            del pair
            pool.array(20 * MIB, "uint8")
            reservations.append(pool.stats().reservations)
        assert len(set(reservations)) == 1


def scatter(pool):
    """Small arrays that cut all of the arena into pieces of 1 MiB."""
    pool.array(8 * MIB, "uint8")
    both = [pool.array(size, "uint8") for _ in range(8) for size in (MIB - 256, 256)]
    return both[1::2]


@pytest.mark.parametrize("capacity", [8 * MIB, MIB], ids=["fixed", "grown to its limit"])
@pytest.mark.parametrize("job", ["correlate", "measure", "align"])
def test_no_garbage_is_collected_while_a_smaller_batch_fits(backend, capacity, job):
    frames = random_array((32, 128, 128), "float32")
    with Arena(capacity, limit=8 * MIB) as pool:
        _pieces = scatter(pool)
        correlator = Correlator(frames[0, :9, :9], (128, 128), arena=pool)
        registration = Registration(frames[0], method="fast", arena=pool)
        work = {
            "correlate": lambda: correlator(frames),
            "measure": lambda: registration.measure(frames).shift,
            "align": lambda: registration.align(frames, np.ones((32, 2))),
        }[job]
        with no_collector():
            before = gc.get_stats()[-1]["collections"]
            assert len(work()) == 32
            assert gc.get_stats()[-1]["collections"] == before


def test_batches_still_collect_before_an_arena_grows(backend):
    with Arena(MIB, limit=GIB) as pool, no_collector():
        frames = pool.asarray(random_array((16, 128, 128), "float32"))
        correlator = Correlator(np.ones((3, 3), "float32"), (128, 128), "same", arena=pool)
        for _ in range(40):
            garbage = [correlator(frames)]
            garbage.append(garbage)
        assert pool.stats().capacity < 20 * MIB


def test_one_arena_s_empty_slabs_make_room_for_another_s(monkeypatch):
    def reserve(nbytes, reserve=HOST.reserve):
        if sum(pool._allocator.pool._memory.capacity for pool in pools) + nbytes > 10 * MIB:
            raise MemoryError
        return reserve(nbytes)

    monkeypatch.setattr(HOST, "reserve", reserve)
    pools = []
    for _ in range(2):
        pools.append(Arena(MIB, limit=GIB, backend="host"))
    pools[0].array(7 * MIB, "uint8")
    kept = pools[1].array(6 * MIB, "uint8")
    assert [pool.stats().capacity for pool in pools] == [MIB, MIB + kept.nbytes]
    with pytest.raises(ArenaExhausted, match="no more memory"):
        pools[0].array(6 * MIB, "uint8")


def fill_the_card(pool):
    """Leave `pool` with an empty slab, and the driver with next to nothing."""
    held = []
    for size in (driver_free(pool) - 64 * MIB, *[2 * MIB] * 64):
        try:
            held.append(Arena(KIB, limit=1 << 50, backend="cuda"))
            held.append(held[-1].array(size, "uint8"))
        except ArenaExhausted:
            break
    assert driver_free(pool) < 8 * MIB
    return [each for each in held if isinstance(each, Arena)]


@pytest.mark.alone
@pytest.mark.parametrize("need", ["plan", "own plan", "arena", "slab"])
def test_empty_slabs_make_room_for_the_driver(gpu_pool, need):
    with Arena(MIB, limit=1 << 50, backend="cuda") as pool:
        if need == "own plan":
            pool.array(driver_free(pool) - 16 * MIB, "uint8")
        else:
            _idle = fill_the_card(pool)
        if "plan" in need:
            assert abs(fft.fftn(np.ones(30_000_001, "complex64"), arena=pool)[0] / 30_000_001 - 1) < 1e-4
        elif need == "arena":
            assert Arena(GIB, backend="cuda").stats().capacity == GIB
        else:
            assert int(pool.zeros(GIB, "uint8").max()) == 0
